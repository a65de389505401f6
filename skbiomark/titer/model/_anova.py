"""Joint Wald tests of a titer model's terms."""

import numpy as np
import pandas as pd

from ._inputs import Term
from ._results import TiterResult


def anova(result: TiterResult) -> pd.DataFrame:
    terms = result.layout.model_terms
    return pd.DataFrame(
        [_test(result, term, terms) for term in terms],
        pd.Index([term.label for term in terms], name="term"),
        ["df", "residual_df", "statistic", "p_value", "flag"],
    )


def _test(
    result: TiterResult, term: Term, terms: list[Term]
) -> tuple[int, float, float, float, str]:
    """Test a term given all others but those that contain it, so that coding does not matter."""
    above = [at for other in terms if term.factors < other.factors for at in other.columns]
    own, above = (
        [at for at in columns if result.flags[at] != "aliased"] for columns in (term.columns, above)
    )
    flag = next(filter(None, (result.flags[at] for at in own + above)), "")
    if not own or _is_confounded(result, term, terms):
        flag = "aliased"
    if not flag and not result.inference.can_test(len(own + above)):
        flag = "too few clusters"
    if flag:
        return len(own), np.nan, np.nan, np.nan, flag
    # Taking out the regression on the containing terms leaves Wald(own + above) - Wald(above).
    covariance = result.inference.covariance
    weights = np.eye(len(covariance))[own]
    weights[:, above] = -np.linalg.solve(
        covariance[np.ix_(above, above)], covariance[np.ix_(above, own)]
    ).T
    return len(own), *result.inference.joint_test(weights, own), ""


def _is_confounded(result: TiterResult, term: Term, terms: list[Term]) -> bool:
    """Whether the term stands in for a dropped column of a term that does not contain it."""
    if "aliased" not in result.unbounded:
        return False
    dropped = 1 + np.flatnonzero(~result.model.basis.kept)
    containing = [at for other in terms if term.factors <= other.factors for at in other.columns]
    directions = result.unbounded["aliased"][:, ~np.isin(dropped, containing)]
    involved = np.flatnonzero(result.model.basis.involved(directions))
    return bool(np.isin(term.columns, involved).any())

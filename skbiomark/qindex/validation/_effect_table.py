"""The effects of ready-made biomarkers in an independent test set."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._core.blas import single_threaded_blas
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.outcomes import OutcomeLike
from ..._core.inputs.parameters import check_choice
from ..._core.inputs.tables import ColumnLike, TableLike
from ..._core.wald import chi_square_tail, critical_value
from .._glossary import QINDEX_TERMS, VALIDATION_TERMS
from ..solver._regression import Adjustment, Estimates
from ._hazards import proportional_hazards_p_value
from ._tables import BiomarkerStudy, contrasts, effect_columns, finish_table


@fill_docstrings(QINDEX_TERMS, VALIDATION_TERMS)
def effect_table(
    biomarkers: TableLike,
    y: OutcomeLike,
    covariates: TableLike | None = None,
    *,
    groups: ColumnLike | None = None,
    pos_label: Hashable | None = None,
    family: str = "auto",
    per: str = "iqr",
    level: float = 0.95,
) -> pd.DataFrame:
    """Regress the outcome on each biomarker in turn, in subjects that played no part in making it.

    Intervals and tests are Wald's, and Cox models use Efron's treatment of ties. They are not
    valid for biomarkers that were fitted to these subjects, even by cross-fitting: use
    `cross_fit_test` or `optimism_corrected_effect` for those.

    Parameters
    ----------
    {biomarkers, y, covariates, groups, pos_label, family}
    per : {"iqr", "unit"}, default="iqr"
        The change in a biomarker that its effect refers to. "iqr" is its IQR in these subjects
        (its standard deviation, if the IQR is under a quarter of that), or high against low if it
        has two values.
    {level}

    Returns
    -------
    DataFrame
        A row per biomarker: `effect`, `lower`, `upper`, `p_value`, the change `per`, the
        `measure`, `n_subjects`, `n_events` and a `flag`, which is empty if all is well. Cox
        models add `ph_p_value`, the test of proportional hazards. With covariates, the first four
        are adjusted, and appear unadjusted as `univariable_effect` and so on. A binary outcome
        adds its `event`.

    References
    ----------
    {grambsch}

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import mean_intensity
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> mean = mean_intensity(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> table = effect_table(mean, y, cohort.clinical["age"])
    >>> table[["effect", "lower", "upper"]].round(2).to_dict("index")
    {'marker_mean': {'effect': 1.09, 'lower': 0.88, 'upper': 1.35}}
    """
    check_choice("per", per, ("iqr", "unit"))
    study = BiomarkerStudy.read(biomarkers, y, covariates, groups, family, pos_label)
    values, outcome = study.values, study.outcome
    change = contrasts(values) if per == "iqr" else np.ones(len(values))

    def wald_table(estimates: Estimates) -> dict[str, Floats]:
        coef, se, df = estimates.coef * change, estimates.se * change, estimates.residual_df
        margin = critical_value(level, df) * se
        p_value = chi_square_tail((coef / se) ** 2, 1, df)
        return effect_columns(coef, coef - margin, coef + margin, p_value, outcome.family)

    with single_threaded_blas():
        adjustment = Adjustment.of(study.covariates)
        estimates = adjustment.regress(values, outcome)
        columns: dict[str, Any] = wald_table(estimates)
        if outcome.family == "cox":
            columns["ph_p_value"] = [
                proportional_hazards_p_value(adjustment.basis, x, estimates.predictor(k), outcome)
                if np.isfinite(estimates.se[k])
                else np.nan
                for k, x in enumerate(values)
            ]
        if covariates is not None:
            alone = wald_table(Adjustment(study.covariates[:, :0]).regress(values, outcome))
            columns |= {f"univariable_{name}": column for name, column in alone.items()}
    return finish_table({**columns, "per": change}, study.names, outcome, estimates.flags())

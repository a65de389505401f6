"""A test and an interval for a biomarker that is fitted and judged in one cohort."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..._core.arrays import Floats
from ..._core.blas import single_threaded_blas
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.outcomes import OutcomeLike
from ..._core.inputs.parameters import Seed, check_count, check_fraction, draw_seed
from ..._core.inputs.tables import ColumnLike, TableLike
from ..._core.wald import critical_value
from .._glossary import QINDEX_TERMS, VALIDATION_TERMS
from ._pipelines import read_steps
from ._procedure import Procedure
from ._resampling import monte_carlo_p_value, pivot_interval, resample
from ._tables import are_binary, contrasts, effect_columns, finish_table, join_flags


@fill_docstrings(QINDEX_TERMS, VALIDATION_TERMS)
def cross_fit_test(
    estimator: BaseEstimator,
    X: TableLike,
    y: OutcomeLike,
    *,
    groups: ColumnLike | None = None,
    pos_label: Hashable | None = None,
    n_resamples: int = 999,
    level: float = 0.95,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate and test each cross-fitted biomarker's effect, allowing for the fitting.

    The folds' models share training data, so a Wald test of ``fit_transform(X, y)`` rejects far
    too often. Here the whole procedure is repeated on outcomes that depend on the covariates
    alone. Subjects must be independent, and the covariates' effects about linear.

    Parameters
    ----------
    estimator : index estimator, OptimalQuantile, OptimalCutpoint or Pipeline
        Its `cv` and `random_state` give the folds. It is left unfitted. A pipeline starts with
        steps that need no outcome, such as `CellQuantiles`, and ends in one or more of these.
    X : DataFrame
        As the estimator takes it. The effects are adjusted for its covariates, but not for each
        other.
    {y, groups, pos_label}
    n_resamples : int, default=999
        The number of null outcomes. No p-value is below 1 / (n_resamples + 1).
    {level, random_state, n_jobs}

    Returns
    -------
    DataFrame
        A row per biomarker. `effect` is per IQR, or high against low, of the biomarker as
        `transform` signs it; `lower` and `upper` bound that effect in new subjects. `direction` is
        1 if the fit has risk rising with the biomarker, and otherwise -1. The one-sided `p_value`,
        its statistic `z` and the unadjusted `concordance` (the AUC, for two classes) ask whether
        it predicts in that direction. Also `measure`, `n_resamples`, `n_subjects`, `n_events`,
        a binary outcome's `event` and a `flag`, which is empty if all is well.

    References
    ----------
    {yi_index, phipson}

    Examples
    --------
    >>> from skbiomark import QuantileIndexRegressor
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> table = cross_fit_test(QuantileIndexRegressor(), Q, y, n_resamples=99)
    >>> table[["effect", "p_value"]].round(2).to_dict("index")
    {'marker_qi': {'effect': 0.66, 'p_value': 0.01}}
    """
    n_resamples = check_count("n_resamples", n_resamples, 2)
    level = check_fraction("level", level)
    steps, cohort = read_steps(estimator, X, y, groups, pos_label)
    if steps[-1].cv is False:
        raise ValueError("cross_fit_test needs folds, but the estimator has cv=False.")
    with single_threaded_blas():
        procedure = Procedure.of(steps, cohort)
        biomarkers, estimates, agreement = procedure.observe()
    seed = [draw_seed(random_state)]
    null = resample(procedure.null_z, n_resamples, procedure.batch_size, seed, n_jobs, "Resampling")

    change = contrasts(biomarkers) * procedure.signs
    bounds = np.sort(pivot_interval(estimates.coef, estimates.se, null, level) * change, axis=0)
    bounds = _allow_for_iqr(estimates.coef * change, bounds, biomarkers, level)
    p_value, outcome = monte_carlo_p_value(estimates.z, null), procedure.outcome
    columns = {
        **effect_columns(estimates.coef * change, bounds[0], bounds[1], p_value, outcome.family),
        "z": estimates.z,
        "concordance": agreement,
        "direction": procedure.signs.astype(int),
        "n_resamples": n_resamples,
    }
    flags = [join_flags(procedure.flag, flag) for flag in estimates.flags()]
    return finish_table(columns, procedure.names, outcome, flags)


def _allow_for_iqr(effect: Floats, bounds: Floats, biomarkers: Floats, level: float) -> Floats:
    """Add the sampling error of the IQR, which the null resamples cannot show.

    It is in proportion to each bound, so no bound changes sign.
    """
    # 1.166 / sqrt(n) is the relative standard error of a normal sample's IQR.
    share = min(critical_value(level) * 1.166 / np.sqrt(biomarkers.shape[1]), 0.9)
    with np.errstate(invalid="ignore"):
        gap, extra = np.abs(bounds - effect), share * np.abs(bounds) * ~are_binary(biomarkers)
        return bounds + np.array([[-1], [1]]) * np.nan_to_num(np.hypot(gap, extra) - gap)

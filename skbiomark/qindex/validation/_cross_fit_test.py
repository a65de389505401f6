"""A test and an interval for a biomarker that is fitted and judged in one cohort."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..._core.blas import single_threaded_blas
from ..._core.inputs.parameters import Floats, check_count, check_fraction
from ..._core.inputs.tables import as_table
from ..._core.jobs import draw_seed
from ..._core.wald import critical_value
from ._resampling import monte_carlo_p_value, pivot_interval, resample
from ._tables import are_binary, contrasts, effect_columns, finish_table, join_flags


def cross_fit_test(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_resamples: int = 999,
    level: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate and test each cross-fitted biomarker's effect, allowing for the fitting.

    The folds' models share training data, so a Wald test of ``fit_transform(X, y)`` rejects far
    too often. Here the whole procedure is repeated on outcomes that depend on the covariates
    alone. Subjects must be independent, and the covariates' effects about linear.

    Parameters
    ----------
    estimator : index estimator, OptimalQuantile or OptimalCutpoint
        Its `cv` and `random_state` give the folds. It is left unfitted. It may end a pipeline
        whose earlier steps need no outcome, such as `CellQuantiles`.
    X : DataFrame
        As the estimator takes it. The effects are adjusted for its covariates, but not for each
        other.
    y : structured array, DataFrame of (event, time), labels or numbers
        The outcome.
    n_resamples : int
        The number of null outcomes. No p-value is below 1 / (n_resamples + 1).
    level : float
        The intervals' coverage.
    random_state : int, RandomState, Generator or None
        Seeds the null outcomes. The result is the same at any `n_jobs`.
    n_jobs : int, optional
        The number of workers, as in joblib.

    Returns
    -------
    DataFrame
        A row per biomarker. `effect` is per IQR, or high against low, of the biomarker as
        `transform` signs it; `lower` and `upper` bound that effect in new subjects. `direction` is
        1 if the fit has risk rising with the biomarker, and otherwise -1. The one-sided `p_value`,
        its statistic `z` and the unadjusted `concordance` (the AUC, for two classes) ask whether
        it predicts in that direction. Also `measure`, `n_resamples`, `n_subjects`, `n_events`
        and a `flag`, which is empty if all is well.
    """
    n_resamples = check_count("n_resamples", n_resamples, 2)
    level = check_fraction("level", level)
    estimator, table = last_step(estimator, X)
    if estimator.cv is False:
        raise ValueError("cross_fit_test needs folds, but the estimator has cv=False.")
    with single_threaded_blas():
        procedure = estimator._procedure(table, y)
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


def last_step(estimator: Any, X: Any) -> tuple[Any, pd.DataFrame]:
    """Return a copy of the estimator that makes the biomarkers, and the table that it is given."""
    estimator = clone(estimator)
    steps = (
        [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    if not hasattr(steps[-1], "_procedure"):
        raise TypeError(
            "estimator must be a quantile index, OptimalQuantile or OptimalCutpoint, or a "
            f"pipeline that ends in one, not {type(steps[-1]).__name__}."
        )
    for step in steps[:-1]:
        if step not in (None, "passthrough") and get_tags(step).target_tags.required:
            raise ValueError(
                "A pipeline's earlier steps are run once, so they must need no outcome; "
                f"{type(step).__name__} does."
            )
    if len(steps) > 1:
        # These steps never see y, so they need not be repeated.
        X = estimator[:-1].set_output(transform="pandas").fit_transform(X)
    return steps[-1], as_table(X)

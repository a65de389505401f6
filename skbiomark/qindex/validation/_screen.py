"""Test each marker of a panel in a model of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control
from sklearn.base import clone

from ..._core.inputs.outcomes import Outcome, read_outcome
from ..._core.inputs.parameters import Floats, check_count
from ..._core.jobs import Monitor, draw_seed, run_jobs
from .._inputs import Marker, MarkerLayout
from ..cutpoints._cutpoint import OptimalCutpoint
from ..indices._base import BaseIndex
from ..indices._inference import IndexInference
from ..indices._model import IndexDesign
from ..solver._regression import Adjustment
from ._cross_fit_test import last_step
from ._resampling import NullModel, reaches
from ._tables import MEASURES, contrasts, join_flags, on_effect_scale

# Resampling stops after this many null statistics have reached the observed one.
_ENOUGH_EXCEEDANCES = 30
_RESAMPLES_PER_MARKER = 100
_DEFAULT_FOLDS = 5


def screen_markers(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_resamples: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit one model per marker, each with all the covariates, and control the false discovery rate.

    An index is tested by the term test of `summary`, calibrated by refitting on null outcomes.
    `OptimalQuantile` is tested as in `cross_fit_test`. Resampling stops early for a marker that
    is plainly not significant. A marker that cannot be fitted gets a flagged row.

    Parameters
    ----------
    estimator : index estimator or OptimalQuantile
        It may end a pipeline, as in `cross_fit_test`.
    X : DataFrame
        Quantiles named like ``Ki67@0.05``. Other columns are covariates.
    y : structured array, DataFrame of (event, time), labels or numbers
        The outcome.
    n_resamples : int, optional
        The most null outcomes per marker. By default 100 times the number of markers, and at
        least 999, so that a lone discovery can reach a q-value of 0.01.
    random_state : int, RandomState, Generator or None
        Seeds the null outcomes. The result is the same at any `n_jobs`.
    n_jobs : int, optional
        The number of workers, as in joblib. Each takes one marker at a time.

    Returns
    -------
    DataFrame
        A row per marker, in the order of X: `p_value`, the Benjamini-Hochberg `q_value`, the
        cross-fitted `effect` and `concordance`, `n_resamples`, `measure`, `n_subjects` and a
        `flag`, which is empty if all is well. Indices add `edf` and the uncalibrated
        `term_p_value`.
    """
    estimator, table = last_step(estimator, X)
    if isinstance(estimator, OptimalCutpoint):
        raise TypeError("To screen cutpoints, use optimism_corrected_effect.")
    if estimator.cv is False:
        estimator.set_params(cv=_DEFAULT_FOLDS)
    # What is wrong for every marker is an error, not a table of flags.
    layout = MarkerLayout.learn(table, estimator.grid)
    layout.coding.encode(table)
    outcome = read_outcome(y, table.index, getattr(estimator, "family", "binomial"))
    outcome.check_informative()
    if n_resamples is None:
        n_resamples = max(999, _RESAMPLES_PER_MARKER * len(layout.markers))
    limit, seed = check_count("n_resamples", n_resamples), draw_seed(random_state)
    covariates = table.columns.get_indexer([c.name for c in layout.coding.covariates])

    def test_marker(marker: Marker, monitor: Monitor) -> dict[str, Any]:
        own = table.iloc[:, np.append(marker.columns, covariates)]
        rng = np.random.default_rng([seed, *marker.name.encode()])
        try:
            row = _test_marker(clone(estimator), own, y, limit, rng, monitor)
        except ValueError as error:
            row = {"n_resamples": 0, "flag": str(error)}
        monitor.advance(1)
        return row

    rows = run_jobs(test_marker, layout.markers, n_jobs, "Screening", len(layout.markers))
    result = pd.DataFrame(rows, index=pd.Index([m.name for m in layout.markers], name="marker"))
    if len(rows) > 1 and "p_value" not in result and result["flag"].nunique() == 1:
        raise ValueError(rows[0]["flag"])
    extra = ["edf", "term_p_value"] if isinstance(estimator, BaseIndex) else []
    names = ["p_value", "q_value", "effect", "concordance", *extra, "n_resamples"]
    result = result.reindex(columns=[*names, "measure", "n_subjects", "flag"])
    if (tested := result["p_value"].notna()).any():
        result.loc[tested, "q_value"] = false_discovery_control(result.loc[tested, "p_value"])
    return result.assign(measure=MEASURES[outcome.family], n_subjects=len(table))


def _test_marker(
    estimator: Any,
    table: pd.DataFrame,
    y: Any,
    limit: int,
    rng: np.random.Generator,
    monitor: Monitor,
) -> dict[str, Any]:
    procedure = estimator._procedure(table, y)
    biomarkers, estimates, agreement = procedure.observe()
    effect = estimates.coef * contrasts(biomarkers) * procedure.signs
    row = {
        "effect": on_effect_scale(effect, procedure.outcome.family)[0],
        "concordance": agreement[0],
        "flag": join_flags(procedure.flag, estimates.flags()[0]),
    }
    if isinstance(estimator, BaseIndex):
        term_test, null_model = _term_test(estimator, table, y)
        found = term_test(procedure.outcome)
        row |= {"edf": found["edf"], "term_p_value": found["p_value"]}
        observed = -found["p_value"]

        def draw() -> Floats | float:
            return -term_test(null_model.draw(rng))["p_value"]
    else:
        observed = estimates.z[0]

        def draw() -> Floats | float:
            return procedure.null_z(rng, 1)[0, 0]

    if np.isnan(observed) or np.isnan(estimates.coef[0]):
        return {"n_resamples": 0, "flag": row["flag"] or "it repeats the covariates"}
    # Besag and Clifford's sequential test, which is exact.
    exceedances = 0
    for count in range(1, limit + 1):
        monitor.advance(0)
        exceedances += int(reaches(np.asarray(draw()), observed))
        if exceedances == _ENOUGH_EXCEEDANCES:
            return {**row, "p_value": exceedances / count, "n_resamples": count}
    return {**row, "p_value": (exceedances + 1) / (limit + 1), "n_resamples": limit}


def _term_test(
    estimator: BaseIndex, table: pd.DataFrame, y: Any
) -> tuple[Callable[[Outcome], dict[str, float]], NullModel]:
    recipe, layout, predictors, outcome = estimator._read(table, y)
    design = IndexDesign.build(recipe, layout.markers, predictors, outcome)
    null_model = NullModel(Adjustment.of(predictors.covariates), outcome)
    return lambda drawn: IndexInference(design.fit(drawn)[0]).marker_test(0), null_model

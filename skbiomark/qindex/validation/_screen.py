"""Test each marker of a panel in a model of its own."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control
from sklearn.base import BaseEstimator, clone

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.outcomes import MEASURES, OutcomeLike
from ..._core.inputs.parameters import Seed, check_count, draw_seed
from ..._core.inputs.tables import ColumnLike, TableLike
from ..._core.jobs import Monitor, run_jobs
from .._cohort import Cohort
from .._glossary import QINDEX_TERMS, VALIDATION_TERMS
from .._inputs import Marker
from .._transformer import MarkerTransformer
from ..cutpoints._cutpoint import OptimalCutpoint
from ..indices._base import BaseIndex
from ..indices._inference import IndexInference
from ..indices._warnings import about_constant, constant_markers
from ._pipelines import read_steps
from ._procedure import Procedure
from ._resampling import NullModel, reaches
from ._tables import contrasts, join_flags, on_effect_scale

# Resampling stops after this many null statistics have reached the observed one.
_ENOUGH_EXCEEDANCES = 30
_RESAMPLES_PER_MARKER = 100
_DEFAULT_FOLDS = 5


@fill_docstrings(QINDEX_TERMS, VALIDATION_TERMS)
def screen_markers(
    estimator: BaseEstimator,
    X: TableLike,
    y: OutcomeLike,
    *,
    groups: ColumnLike | None = None,
    pos_label: Hashable | None = None,
    n_resamples: int | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit one model per marker, each with all the covariates, and control the false discovery rate.

    An index is tested by the score test of `summary`, against resampled null outcomes.
    `OptimalQuantile` is tested as in `cross_fit_test`. Resampling stops early for a marker that
    is plainly not significant. A marker that cannot be fitted gets a flagged row.

    Parameters
    ----------
    estimator : index estimator, OptimalQuantile or Pipeline
        It is left unfitted. It may end a pipeline whose earlier steps need no outcome.
    {X, y, groups, pos_label}
    n_resamples : int, optional
        The most null outcomes per marker. By default 100 times the number of markers, and at
        least 999, so that a lone discovery can reach a q-value of 0.01.
    {random_state, n_jobs}

    Returns
    -------
    DataFrame
        A row per marker, in the order of X: `p_value`, the Benjamini-Hochberg `q_value`, the
        cross-fitted `effect` and `concordance`, `n_resamples`, `measure`, `n_subjects` and a
        `flag`, which is empty if all is well. Indices add `edf` and Wood's uncalibrated
        `term_p_value`, and a binary outcome its `event`.

    References
    ----------
    {wood, besag}

    Examples
    --------
    >>> from skbiomark import QuantileIndexRegressor
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> screen = screen_markers(QuantileIndexRegressor(), Q, y, n_resamples=99)
    >>> screen["q_value"].round(2).to_dict()
    {'marker': 0.02}
    """
    steps, cohort = read_steps(estimator, X, y, groups, pos_label)
    estimator, table, outcome = steps[-1], cohort.table, cohort.outcome
    if len(steps) > 1:
        raise ValueError(
            "Markers are screened by one estimator, so a pipeline's earlier steps must need no "
            f"outcome; {type(steps[0]).__name__} does."
        )
    if isinstance(estimator, OptimalCutpoint):
        raise TypeError("To screen cutpoints, use optimism_corrected_effect.")
    if estimator.cv is False:
        estimator.set_params(cv=_DEFAULT_FOLDS)
    # What is wrong for every marker is an error, not a table of flags.
    layout = estimator._learn_layout(table)
    layout.coding.encode(table)
    outcome.check_informative()
    if n_resamples is None:
        n_resamples = max(999, _RESAMPLES_PER_MARKER * len(layout.markers))
    limit, seed = check_count("n_resamples", n_resamples), draw_seed(random_state)
    covariates = table.columns.get_indexer([c.name for c in layout.coding.covariates])

    def test_marker(marker: Marker, monitor: Monitor) -> dict[str, Any]:
        own = replace(cohort, table=table.iloc[:, np.append(marker.columns, covariates)])
        rng = np.random.default_rng([seed, *marker.name.encode()])
        try:
            row = _test_marker(clone(estimator), own, limit, rng, monitor)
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
    return result.assign(
        measure=MEASURES[outcome.family], n_subjects=len(table), **outcome.event_column()
    )


def _test_marker(
    estimator: MarkerTransformer,
    cohort: Cohort,
    limit: int,
    rng: np.random.Generator,
    monitor: Monitor,
) -> dict[str, Any]:
    procedure = Procedure.of([estimator], cohort)
    biomarkers, estimates, agreement = procedure.observe()
    effect = estimates.coef * contrasts(biomarkers) * procedure.signs
    row = {
        "effect": on_effect_scale(effect, procedure.outcome.family)[0],
        "concordance": agreement[0],
        "flag": join_flags(procedure.flag, estimates.flags()[0]),
    }
    if isinstance(estimator, BaseIndex):
        if constant := constant_markers(estimator._layout.markers, estimator._model.terms):
            return {"n_resamples": 0, "flag": about_constant(constant)}
        wald = IndexInference(estimator._model).marker_test(0)
        row |= {"edf": wald["edf"], "term_p_value": wald["p_value"]}
        null_model = NullModel(procedure.adjustment, procedure.outcome)
        test = estimator._tests.lone_test()
        observed = -test(procedure.outcome)

        def draw() -> Floats | float:
            return -test(null_model.draw(rng))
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

"""Take a pipeline apart, and repeat in each fold those of its steps that see the outcome."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..._core.arrays import Floats, Positions
from ..._core.crossfit import Refit
from ..._core.inputs.outcomes import Outcome, OutcomeLike
from ..._core.inputs.quantile_names import find_markers
from ..._core.inputs.tables import ColumnLike, TableLike
from .._cohort import Cohort
from .._transformer import FoldWork, MarkerTransformer
from ..indices._base import BaseIndex
from ..indices._warnings import warn_about_empty


def read_steps(
    estimator: BaseEstimator,
    X: TableLike,
    y: OutcomeLike,
    groups: ColumnLike | None,
    pos_label: Hashable | None,
) -> tuple[list[MarkerTransformer], Cohort]:
    """Return copies of the steps that see the outcome, and the subjects that the first is given."""
    estimator = clone(estimator)
    is_pipeline = isinstance(estimator, Pipeline)
    steps = [step for _, step in estimator.steps] if is_pipeline else [estimator]
    if not isinstance(steps[-1], MarkerTransformer):
        raise TypeError(
            "estimator must be a quantile index, OptimalQuantile or OptimalCutpoint, or a "
            f"pipeline that ends in one, not {type(steps[-1]).__name__}."
        )
    start = len(steps) - 1
    while start and isinstance(steps[start - 1], MarkerTransformer):
        start -= 1
    for step in steps[:start]:
        if step not in (None, "passthrough") and get_tags(step).target_tags.required:
            raise ValueError(
                "A pipeline's earlier steps are run once, so they must need no outcome; "
                f"{type(step).__name__} does."
            )
    if start:
        X = estimator[:start].set_output(transform="pandas").fit_transform(X)
    if pos_label is not None:
        steps[start].set_params(pos_label=pos_label)
    cohort = steps[start]._read_cohort(X, y, None, groups).one_row_per_subject()
    cohort.outcome.event_column()  # an unstated event is refused before the work, not after
    if isinstance(steps[start], BaseIndex) and (markers := find_markers(cohort.table.columns)):
        quantiles = cohort.table.iloc[:, np.concatenate([at for _, at in markers.values()])]
        warn_about_empty(quantiles.isna().to_numpy().all(axis=1), cohort.labels)
    return steps[start:], cohort


def train_steps(steps: list[MarkerTransformer], cohort: Cohort) -> list[FoldWork]:
    """As in a pipeline, each step learns from the cross-fitted output of the one before."""
    works = [steps[0]._train(cohort)]
    for earlier, step in pairwise(steps):
        cohort = replace(cohort, table=_named(earlier, earlier._out_of_fold(cohort, works[-1])))
        works.append(step._train(cohort))
    return works


def prepare_steps(
    steps: list[MarkerTransformer], cohort: Cohort, train: Positions, test: Positions
) -> Refit[Outcome]:
    def biomarkers(outcome: Outcome) -> Floats:
        *earlier, last = copies = [clone(step) for step in steps]
        train_steps(copies, cohort.take(train, outcome))
        new = cohort.table.iloc[test]
        for step in earlier:
            new = _named(step, step._biomarkers(step._quantiles(new), False))
        return last._biomarkers(last._quantiles(new), True)

    return lambda outcomes: [biomarkers(outcome) for outcome in outcomes]


def _named(step: MarkerTransformer, biomarkers: Floats) -> pd.DataFrame:
    return pd.DataFrame(biomarkers, columns=step._biomarker_names())

"""What the tables of effects share: their inputs, their units and their columns."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._core.inputs.covariates import CovariateCoding
from ..._core.inputs.outcomes import MEASURES, Outcome, OutcomeLike, read_outcome
from ..._core.inputs.subjects import match_subjects, read_groups
from ..._core.inputs.tables import ColumnLike, TableLike, as_columns, finite_columns
from .._cohort import Cohort
from ..indices._model import median_and_spread


@dataclass(frozen=True)
class BiomarkerStudy:
    """Ready-made biomarkers, one per row of `values`, with their covariates and outcome."""

    names: list[Any]
    values: Floats
    covariates: Floats
    outcome: Outcome

    @classmethod
    def read(
        cls,
        biomarkers: TableLike,
        y: OutcomeLike,
        covariates: TableLike | None,
        groups: ColumnLike | None,
        family: str,
        pos_label: Hashable | None,
    ) -> Self:
        labels = match_subjects(
            {"biomarkers": biomarkers, "covariates": covariates, "y": y, "groups": groups}
        )
        outcome = read_outcome(y, labels, family, pos_label=pos_label)
        outcome.check_informative()
        outcome.event_column()  # an unstated event is refused before the work, not after
        given = Cohort(
            as_columns(biomarkers, "biomarker"), labels, outcome, read_groups(groups, labels)
        )
        cohort = given.one_row_per_subject()
        coded = np.empty((len(cohort.table), 0))
        if covariates is not None:
            others = (
                replace(given, table=as_columns(covariates, "covariate"))
                .one_row_per_subject()
                .table
            )
            coded = CovariateCoding.learn_and_encode(others, others.columns.tolist())[1]
        return cls(
            cohort.table.columns.tolist(), finite_columns(cohort.table).T, coded, cohort.outcome
        )


def contrasts(biomarkers: Floats) -> Floats:
    """Per row: the gap between its two values, or its IQR or, if tiny, its standard deviation."""
    spread = median_and_spread(biomarkers.T, np.ones(biomarkers.shape[1]))[1]
    return np.where(are_binary(biomarkers), np.ptp(biomarkers, axis=1), spread)


def are_binary(biomarkers: Floats) -> np.ndarray:
    low, high = biomarkers.min(axis=1, keepdims=True), biomarkers.max(axis=1, keepdims=True)
    return ((biomarkers == low) | (biomarkers == high)).all(axis=1) & (high > low)[:, 0]


def on_effect_scale(link: Floats, family: str) -> Floats:
    with np.errstate(over="ignore"):
        return link if family == "gaussian" else np.exp(link)


def effect_columns(
    estimate: Floats, lower: Floats, upper: Floats, p_value: Floats, family: str
) -> dict[str, Floats]:
    effects = on_effect_scale(np.array([estimate, lower, upper]), family)
    return {**dict(zip(("effect", "lower", "upper"), effects, strict=True)), "p_value": p_value}


def finish_table(
    columns: dict[str, Any], names: list[Any], outcome: Outcome, flags: list[str]
) -> pd.DataFrame:
    columns = {**columns, "measure": MEASURES[outcome.family], "n_subjects": len(outcome.weight)}
    if outcome.is_discrete:
        columns["n_events"] = int(outcome.response.sum())
    index = pd.Index(names, name="biomarker", tupleize_cols=False)
    return pd.DataFrame({**columns, **outcome.event_column(), "flag": flags}, index=index)


def join_flags(*flags: str) -> str:
    return "; ".join(filter(None, flags))

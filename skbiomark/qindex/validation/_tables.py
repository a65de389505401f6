"""What the tables of effects share: their inputs, their units and their columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.inputs.covariates import CovariateCoding
from ..._core.inputs.outcomes import Outcome, read_outcome
from ..._core.inputs.parameters import Floats, check_same_subjects
from ..._core.inputs.tables import as_table
from .._inputs import read_numbers
from ..indices._model import median_and_spread

MEASURES = {
    "cox": "hazard ratio",
    "binomial": "odds ratio",
    "poisson": "rate ratio",
    "gaussian": "difference in means",
}


@dataclass(frozen=True)
class BiomarkerStudy:
    """Ready-made biomarkers, one per row of `values`, with their covariates and outcome."""

    names: list[Any]
    values: Floats
    covariates: Floats
    outcome: Outcome

    @classmethod
    def read(cls, biomarkers: Any, y: Any, covariates: Any, family: str) -> Self:
        table = as_columns(biomarkers, "biomarker")
        outcome = read_outcome(y, table.index, family)
        outcome.check_informative()
        coded = np.empty((len(table), 0))
        if covariates is not None:
            check_same_subjects(table.index, covariates, "covariates")
            others = as_columns(covariates, "covariate")
            # Unlabelled biomarkers cannot vouch that the other two are in one order.
            if isinstance(y, pd.Series | pd.DataFrame):
                check_same_subjects(others.index, y, "y")
            coded = CovariateCoding.learn(others, others.columns.tolist()).encode(others)
        return cls(table.columns.tolist(), read_numbers(table).T, coded, outcome)


def as_columns(values: Any, name: str) -> pd.DataFrame:
    if np.ndim(values) != 1:
        return as_table(values)
    column = pd.Series(values)
    return as_table(column.to_frame(name if column.name is None else column.name))


def contrasts(biomarkers: Floats) -> Floats:
    """Per row: the gap between its two values, or else its IQR, or else its standard deviation."""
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
    return pd.DataFrame({**columns, "flag": flags}, index=index)


def join_flags(*flags: str) -> str:
    return "; ".join(filter(None, flags))

"""Find the markers, their grids and the covariates among the columns of X."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core.inputs.covariates import CovariateCoding
from .._core.inputs.parameters import Floats, as_floats, refuse_subjects
from .._core.inputs.quantile_names import probability_grid, split_quantile_name

_UNNAMED_MARKER = "marker"


@dataclass(frozen=True)
class Marker:
    """`columns` are the positions in X of the quantiles at the increasing `grid`."""

    name: str
    grid: Floats
    columns: NDArray[np.intp]


@dataclass(frozen=True)
class MarkerPredictors:
    """The numbers in X: a subjects-by-grid array per marker, and the coded covariates."""

    quantiles: list[Floats]
    covariates: Floats

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)([values[rows] for values in self.quantiles], self.covariates[rows])


@dataclass(frozen=True)
class MarkerLayout:
    """What each column of X is, as learned in `fit`."""

    columns: pd.Index
    markers: list[Marker]
    coding: CovariateCoding

    @classmethod
    def learn(cls, table: pd.DataFrame, grid: Any) -> Self:
        found: dict[str, list[tuple[float, int]]] = {}
        others: list[Hashable] = []
        for position, name in enumerate(table.columns.tolist()):
            if parts := split_quantile_name(name):
                found.setdefault(parts[0], []).append((parts[1], position))
            else:
                others.append(name)
        if not found:
            return cls(table.columns, [_declared_marker(table, grid)], CovariateCoding(()))

        for name in others:
            marker = str(name).rpartition("@")[0]
            if marker in found or name in found:
                raise ValueError(
                    f"Column {name!r} is named after a marker but is not one of its quantiles, "
                    "which end in '@' and a probability from 0 to 1. Rename or drop it."
                )
        markers = [_named_marker(name, points, grid) for name, points in found.items()]
        return cls(table.columns, markers, CovariateCoding.learn(table, others))

    def match(self, table: pd.DataFrame, estimator: str) -> pd.DataFrame:
        """Return the table with the fitted columns in the fitted order, or say how it differs."""
        if table.columns.equals(self.columns):
            return table
        has_names = [
            any(isinstance(name, str) for name in c) for c in (table.columns, self.columns)
        ]
        if not any(has_names) or (not has_names[0] and self.markers[0].name == _UNNAMED_MARKER):
            if table.shape[1] == len(self.columns):
                return table
            raise ValueError(
                f"X has {table.shape[1]} features, but {estimator} is expecting "
                f"{len(self.columns)} features as input."
            )
        if not has_names[0]:
            raise ValueError(f"X has no column names, but {estimator} was fitted with them.")
        missing = self.columns.difference(table.columns, sort=False).tolist()
        unseen = table.columns.difference(self.columns, sort=False).tolist()
        if missing or unseen:
            raise ValueError(
                "X must have the markers, the grid and the covariates that were fitted. "
                f"Missing columns: {missing}. Columns not seen in fit: {unseen}."
            )
        return table[self.columns]

    def quantiles(self, table: pd.DataFrame) -> list[Floats]:
        return [_read_quantiles(table, marker) for marker in self.markers]

    def predictors(self, table: pd.DataFrame) -> MarkerPredictors:
        return MarkerPredictors(self.quantiles(table), self.coding.encode(table))


def _declared_grid(grid: Any, size: int) -> Floats:
    if isinstance(grid, str) and grid != "uniform":
        raise ValueError(f"grid must be None, 'uniform' or a sequence, got {grid!r}.")
    return probability_grid(size if isinstance(grid, str) else grid, "grid")


def _declared_marker(table: pd.DataFrame, grid: Any) -> Marker:
    if grid is None:
        raise ValueError(
            "X has no columns named like 'Ki67@0.05', so its markers and grids are unknown. "
            "Make them with cell_quantiles, or with CellQuantiles from nested cells. If a "
            "pipeline step dropped the names, call .set_output(transform='pandas') on the "
            "pipeline. If all columns are one marker's quantiles, pass grid='uniform' or "
            "their probabilities."
        )
    probs = _declared_grid(grid, table.shape[1])
    if len(probs) != table.shape[1]:
        raise ValueError(f"grid has {len(probs)} probabilities but X has {table.shape[1]} columns.")
    return Marker(_UNNAMED_MARKER, probs, np.arange(len(probs)))


def _named_marker(name: str, points: list[tuple[float, int]], grid: Any) -> Marker:
    probs, columns = map(np.array, zip(*sorted(points), strict=True))
    if len(set(probs.tolist())) < len(probs):
        raise ValueError(f"Marker {name!r} has two columns for one probability.")
    if grid is not None:
        declared = _declared_grid(grid, len(probs))
        if len(declared) != len(probs) or not np.allclose(declared, probs, atol=1e-9):
            raise ValueError(f"grid={grid!r} contradicts the column names of marker {name!r}.")
    return Marker(name, probs, columns)


def _read_quantiles(table: pd.DataFrame, marker: Marker) -> Floats:
    if len(marker.columns) == table.shape[1]:
        raw = table.to_numpy()[:, marker.columns]
    else:
        raw = table.take(marker.columns, axis=1).to_numpy()
    return _finite(as_floats(raw, f"The quantiles of {marker.name!r}"), table, marker.columns)


def read_numbers(table: pd.DataFrame) -> Floats:
    """Return every column as finite numbers."""
    if not table.shape[1]:
        raise ValueError("There are no columns to analyse.")
    columns = [as_floats(column, f"Column {name!r}") for name, column in table.items()]
    return _finite(np.column_stack(columns), table, np.arange(len(columns)))


def _finite(values: Floats, table: pd.DataFrame, positions: NDArray[np.intp]) -> Floats:
    finite = np.isfinite(values)
    if not finite.all():
        point = np.argmin(finite.all(axis=0))
        name = table.columns.tolist()[positions[point]]
        refuse_subjects(~finite[:, point], table.index, f"Column {name!r} is NaN or infinite")
    return values

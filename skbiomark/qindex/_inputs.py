"""Find the markers, their grids and the covariates among the columns of X."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core.arrays import Floats, Positions
from .._core.inputs.covariates import CovariateCoding
from .._core.inputs.quantile_names import Grid, are_probabilities, find_markers, probability_grid
from .._core.inputs.tables import as_floats, finite_columns

DeclaredGrid: TypeAlias = Grid | str | None


@dataclass(frozen=True)
class Marker:
    """`columns` are the positions in X of the quantiles at the increasing `grid`."""

    name: str
    grid: Floats
    columns: NDArray[np.intp]

    def points(self, probs: Grid | None) -> Floats:
        """Read where a user wants the fitted function. A count is spread over a curve's range."""
        if probs is None:
            return self.grid
        if are_probabilities(self.grid):
            return probability_grid(probs)
        if isinstance(probs, Integral):
            return np.linspace(self.grid[0], self.grid[-1], len(probability_grid(probs)))
        points = as_floats(probs, "probs")
        if points.ndim != 1 or not len(points) or not np.isfinite(points).all():
            raise ValueError(f"probs must be a count or finite points, got {probs!r:.200}.")
        return points


@dataclass(frozen=True)
class MarkerPredictors:
    """The numbers in X: a subjects-by-grid array per marker, and the coded covariates."""

    quantiles: list[Floats]
    covariates: Floats

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)([values[rows] for values in self.quantiles], self.covariates[rows])


@dataclass(frozen=True)
class MarkerLayout:
    """What each column of X is, as learned in `fit`.

    With `allows_gaps`, a subject may lack a marker, which is then NaN in all its columns.
    """

    markers: list[Marker]
    coding: CovariateCoding
    allows_gaps: bool = False

    @classmethod
    def learn(cls, table: pd.DataFrame, grid: DeclaredGrid, allows_gaps: bool = False) -> Self:
        if not (found := find_markers(table.columns)):
            return cls([_declared_marker(table, grid)], CovariateCoding(()))
        markers = [Marker(name, probs, columns) for name, (probs, columns) in found.items()]
        taken = {at for marker in markers for at in marker.columns.tolist()}
        others = [name for at, name in enumerate(table.columns.tolist()) if at not in taken]
        for name in others:
            if str(name).rpartition("@")[0] in found or name in found:
                raise ValueError(
                    f"Column {name!r} is named after a marker but is not one of its quantiles, "
                    "which end in '@' and a number. Rename or drop it."
                )
        for marker in markers if grid is not None else ():
            _check_declared(marker, grid)
        return cls(markers, CovariateCoding.learn(table, others), allows_gaps)

    @classmethod
    def of_single_columns(cls, table: pd.DataFrame) -> Self:
        """Take each column for a marker of its own."""
        if not table.shape[1]:
            raise ValueError("There are no columns to analyse.")
        names = [name if isinstance(name, str) else f"x{name}" for name in table.columns.tolist()]
        markers = [Marker(name, np.empty(0), np.array([at])) for at, name in enumerate(names)]
        return cls(markers, CovariateCoding(()))

    def quantiles(self, table: pd.DataFrame) -> list[Floats]:
        used, positions = self._quantile_columns
        table = table if len(used) == table.shape[1] else table.take(used, axis=1)
        values = table.to_numpy()
        if values.dtype == float and np.isfinite(values).all():
            values = np.ascontiguousarray(values)
            return [values.take(own, axis=1) for own in positions]
        return [self._read_marker(table.take(own, axis=1)) for own in positions]

    def _read_marker(self, table: pd.DataFrame) -> Floats:
        present = table.notna().to_numpy().any(axis=1) | (not self.allows_gaps)
        values = np.full(table.shape, np.nan)
        values[present] = finite_columns(table[present])
        return values

    @property
    def quantile_columns(self) -> Positions:
        return self._quantile_columns[0]

    @cached_property
    def _quantile_columns(self) -> tuple[Positions, list[Positions]]:
        """The columns of X that hold quantiles, and each marker's positions among those."""
        used = np.sort(np.concatenate([marker.columns for marker in self.markers]))
        return used, [used.searchsorted(marker.columns) for marker in self.markers]

    def predictors(self, table: pd.DataFrame) -> MarkerPredictors:
        return MarkerPredictors(self.quantiles(table), self.coding.encode(table))


def _declared_grid(grid: Any, size: int) -> Floats:
    if isinstance(grid, str) and grid != "uniform":
        raise ValueError(f"grid must be None, 'uniform' or a sequence, got {grid!r}.")
    return probability_grid(size if isinstance(grid, str) else grid, "grid")


def _declared_marker(table: pd.DataFrame, grid: DeclaredGrid) -> Marker:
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
    return Marker("marker", probs, np.arange(len(probs)))


def _check_declared(marker: Marker, grid: DeclaredGrid) -> None:
    declared = _declared_grid(grid, len(marker.grid))
    if len(declared) != len(marker.grid) or not np.allclose(declared, marker.grid, atol=1e-9):
        raise ValueError(f"grid={grid!r} contradicts the column names of marker {marker.name!r}.")

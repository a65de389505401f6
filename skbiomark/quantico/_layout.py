"""The model's terms: which block of coefficients multiplies which functions in which slope."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core.arrays import Floats
from .._core.inputs.covariates import Covariate
from ._columns import Level1, Level2
from ._roles import LevelRoles, read_names

INTERCEPT = "(intercept)"


class Kind(IntEnum):
    CONSTANT = 0
    LINEAR = 1
    NONLINEAR = 2


@dataclass(frozen=True)
class SlopePredictors:
    """A column per subject. Row 0 of both arrays is all ones, for the intercept and constants."""

    level1: Floats
    basis: Floats

    def take(self, subjects: Any) -> Self:
        return type(self)(self.level1[:, subjects], self.basis[:, subjects])


@dataclass(frozen=True)
class SlopeLayout:
    """What `fit` learns from X alone. Slope 0 is the intercept.

    `blocks` has a row per block, in order of `slope`: its `kind`, the position of its `level2`
    column, its `size`, its first row of the `basis` and the `offset` of its first coefficient.
    """

    level1: list[Level1]
    level2: list[Level2]
    blocks: pd.DataFrame

    @classmethod
    def learn(
        cls, table: pd.DataFrame, roles: LevelRoles, linear_only: Any, lognormal_cdf: Any
    ) -> Self:
        coding = {name: Covariate.learn(table[name]) for name in [*roles.modifiers, *roles.level2]}
        numeric = [name for name in roles.modifiers if coding[name].levels is None]
        mapped = _chosen("lognormal_cdf", lognormal_cdf, numeric)
        straight = _chosen("linear_only", linear_only, roles.level2)
        level1 = [Level1.learn(table[j], coding[j], j in mapped) for j in roles.modifiers]
        level2 = [Level2.learn(table[k], coding[k], k not in straight) for k in roles.level2]

        starts = np.cumsum([1, *(column.size for column in level2)])
        slopes = [(True, roles.level2)] + [
            (scale > 0, roles.modifiers[column.covariate.name])
            for column in level1
            for scale in column.scale
        ]
        rows = []
        for slope, (varies, modifiers) in enumerate(slopes):
            rows.append((slope, Kind.CONSTANT, -1, int(varies), 0))
            for k in sorted(map(roles.level2.index, modifiers)) if varies else ():
                n_linear, n_nonlinear = level2[k].n_linear, level2[k].n_nonlinear
                rows.append((slope, Kind.LINEAR, k, n_linear, starts[k]))
                rows.append((slope, Kind.NONLINEAR, k, n_nonlinear, starts[k] + n_linear))
        blocks = pd.DataFrame(np.array(rows), columns=["slope", "kind", "level2", "size", "basis"])
        blocks = blocks[blocks["size"] > 0].reset_index(drop=True)
        return cls(level1, level2, blocks.assign(offset=blocks["size"].cumsum() - blocks["size"]))

    @property
    def slope_names(self) -> list[Any]:
        names: list[Any] = [INTERCEPT]
        for covariate in (column.covariate for column in self.level1):
            names += [covariate.name] if covariate.levels is None else covariate.column_names
        return names

    @property
    def level2_names(self) -> list[Any]:
        return [column.covariate.name for column in self.level2]

    @property
    def used_columns(self) -> list[Hashable]:
        return [*(column.covariate.name for column in self.level1), *self.level2_names]

    @property
    def per_unit(self) -> Floats:
        """For each slope, what one unit of its column is on the standard scale."""
        return np.concatenate([[1], *(column.per_unit for column in self.level1)])

    def block_names(self) -> list[str]:
        slopes, level2 = self.slope_names, self.level2_names
        return [
            f"{slopes[j]}: {Kind(kind).name.lower()}" + (f" in {level2[k]}" if k >= 0 else "")
            for j, kind, k in self.blocks[["slope", "kind", "level2"]].to_numpy()
        ]

    def coefficient_rows(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return, for each coefficient, its row of `level1` and its row of `basis`."""
        each = self.blocks.loc[self.blocks.index.repeat(self.blocks["size"])]
        within = np.arange(len(each)) - each["offset"].to_numpy()
        return each["slope"].to_numpy(), each["basis"].to_numpy() + within

    def predictors(self, table: pd.DataFrame) -> SlopePredictors:
        def stack(columns: list[Level1] | list[Level2]) -> Floats:
            rows = [column(table[column.covariate.name]).T for column in columns]
            return np.ascontiguousarray(np.vstack([np.ones(len(table)), *rows]))

        return SlopePredictors(stack(self.level1), stack(self.level2))

    def basis_along(self, position: int, values: pd.Series) -> Floats:
        """Return the basis as one Level 2 column varies, the others' effects being average."""
        parts = [np.zeros((column.size, len(values))) for column in self.level2]
        parts[position] = self.level2[position](values).T
        return np.vstack([np.ones(len(values)), *parts])

    def constant_columns(self) -> list[Hashable]:
        return [c.covariate.name for c in self.level1 if not c.scale.any()] + [
            c.covariate.name for c in self.level2 if not c.size
        ]

    def repeated_columns(self, predictors: SlopePredictors) -> list[tuple[Hashable, Hashable]]:
        """Return the pairs of columns of one level that are the same but for their units."""
        starts = np.cumsum([1, *(column.size for column in self.level2)])
        single = [k for k, column in enumerate(self.level2) if column.n_linear == 1]
        varying = np.flatnonzero(self.per_unit)[1:]
        pairs = []
        for names, rows in (
            ([self.slope_names[j] for j in varying], predictors.level1[varying]),
            ([self.level2_names[k] for k in single], predictors.basis[starts[single]]),
        ):
            if len(names) > 1:
                same = np.triu(np.abs(np.corrcoef(rows)) > 1 - 1e-12, 1)
                pairs += [(names[a], names[b]) for a, b in np.argwhere(same)]
        return pairs


def _chosen(parameter: str, choice: Any, eligible: list[Hashable]) -> list[Hashable]:
    if choice is None or isinstance(choice, bool | np.bool_):
        return eligible if choice else []
    return read_names(parameter, choice, eligible)

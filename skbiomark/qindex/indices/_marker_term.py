"""One marker's columns in a model, for subjects who may be wild or may lack the marker."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats, Positions
from ..._core.design import TermColumns
from ..solver._block_prior import LEVEL
from ._directions import DirectionsTerm
from ._terms import LinearTerm, SurfaceTerm
from ._wild import OrdinaryRange

# Lacking a marker, if half the subjects do, has the prior of its standardised level.
_ABSENCE_SIZE = 2


@dataclass(frozen=True)
class Recipe:
    """An estimator's validated settings."""

    term: type[LinearTerm] | type[SurfaceTerm]
    basis: str
    sizes: tuple[int, ...]
    ties: str
    standardize: bool
    select: bool


@dataclass(frozen=True)
class MarkerTerm:
    """A subject without the marker gets the `average` columns.

    If a share of the training subjects were `absent`, a last column tells such subjects apart.
    `ordinary` is None for a marker that is constant.
    """

    curve: LinearTerm | SurfaceTerm | DirectionsTerm
    ordinary: OrdinaryRange | None
    average: Floats
    absent: float

    @classmethod
    def learn(
        cls, recipe: Recipe, quantiles: Floats, grid: Floats, weight: Floats
    ) -> tuple[Self, TermColumns]:
        is_absent = np.isnan(quantiles[:, 0])
        absent = weight @ is_absent / weight.sum() if is_absent.any() else 0.0
        if absent:
            quantiles, weight = quantiles[~is_absent], weight[~is_absent]
        if (quantiles[-1:] == quantiles[:1]).all() and (quantiles == quantiles[:1]).all():
            nothing = DirectionsTerm.without_effect(grid, quantiles[:1].sum(axis=0))
            term = cls(nothing, None, np.zeros(1), absent)
            return term, TermColumns(np.zeros((len(is_absent), 1)))
        ordinary = OrdinaryRange.learn(quantiles, weight)
        curve, block = _learn_curve(recipe, quantiles, grid, weight, ordinary)
        if isinstance(curve, DirectionsTerm) and curve.scores is None:
            ordinary = ordinary.also_scaled(curve.inverse_spread, ordinary.tame_training(quantiles))
        term = cls(curve, ordinary, weight @ block.columns / weight.sum(), absent)
        if not absent:
            return term, block
        columns = term._with_gaps(block.columns, is_absent)
        if block.penalties is None:
            return term, TermColumns(columns)
        penalties = np.pad(block.penalties, (0, 1))
        penalties[-1, -1] = 1
        return term, TermColumns(columns, penalties)

    @property
    def had_odd_subjects(self) -> bool:
        return self.absent > 0 or (self.ordinary is not None and self.ordinary.excludes_some)

    @property
    def tames(self) -> bool:
        """Normal scores are bounded, so they need no guard against wild subjects."""
        is_bounded = isinstance(self.curve, DirectionsTerm) and self.curve.scores is not None
        return self.ordinary is not None and not is_bounded

    @property
    def range(self) -> tuple[Floats, Floats]:
        if self.ordinary is not None:
            return self.ordinary.lowest, self.ordinary.highest
        assert isinstance(self.curve, DirectionsTerm)
        return self.curve.centre, self.curve.centre

    @property
    def kinds(self) -> Positions:
        assert isinstance(self.curve, DirectionsTerm)
        return np.append(self.curve.kinds, LEVEL) if self._marks_absence else self.curve.kinds

    def is_wild(self, quantiles: Floats) -> NDArray[np.bool_]:
        """Tell which subjects' values `columns` holds at the edge of the range."""
        if self.ordinary is None or not self.tames:
            return np.zeros(len(quantiles), bool)
        return self.ordinary.is_wild(quantiles)

    def tame_training(self, quantiles: Floats) -> Floats:
        return quantiles if self.ordinary is None else self.ordinary.tame_training(quantiles)

    def columns(self, quantiles: Floats) -> Floats:
        is_absent = np.isnan(quantiles[:, 0])
        if has_gaps := is_absent.any():
            quantiles = quantiles[~is_absent]
        if self.ordinary is not None and self.tames:
            quantiles = self.ordinary.tame(quantiles)
        columns = self.curve.columns(quantiles)
        return self._with_gaps(columns, is_absent) if has_gaps or self.absent else columns

    @property
    def _marks_absence(self) -> bool:
        return self.absent > 0 and self.ordinary is not None

    def _with_gaps(self, present: Floats, is_absent: NDArray[np.bool_]) -> Floats:
        columns = np.tile(self.average, (len(is_absent), 1))
        columns[~is_absent] = present
        if not self._marks_absence:
            return columns
        return np.column_stack([columns, _ABSENCE_SIZE * (is_absent - self.absent)])


def _learn_curve(
    recipe: Recipe, quantiles: Floats, grid: Floats, weight: Floats, ordinary: OrdinaryRange
) -> tuple[LinearTerm | SurfaceTerm | DirectionsTerm, TermColumns]:
    curved = recipe.term is SurfaceTerm
    values = quantiles if curved and recipe.select else ordinary.tame_training(quantiles)
    if not recipe.select:
        return recipe.term.learn(values, grid, weight, recipe.basis, recipe.sizes)
    curve, columns = DirectionsTerm.learn(values, grid, weight, curved)
    return curve, TermColumns(columns)

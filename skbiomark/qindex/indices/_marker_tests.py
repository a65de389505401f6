"""Test each marker against a model of the covariates and, shrunken, the other markers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._core.inputs.outcomes import Outcome
from ..._core.jobs import Monitor, run_jobs
from .._inputs import Marker, MarkerPredictors
from ..solver._block_prior import CURVATURE, LEVEL
from ..solver._score_test import OwnDirections, combined_p_value
from ..solver._shrinkage import BlockDesign, fit_shrunken, starting_fit
from ._marker_term import Recipe
from ._model import IndexDesign
from ._terms import SurfaceTerm

_DEGREE = 3


@dataclass(frozen=True)
class MarkerTests:
    """The tests cost more than a fit, so they are only made when asked for."""

    recipe: Recipe
    markers: list[Marker]
    predictors: MarkerPredictors
    outcome: Outcome

    @cached_property
    def p_values(self) -> Floats:
        if len(self.markers) == 1:
            return np.array([self.lone_test()(self.outcome)])
        fit = fit_shrunken(self._design, self.outcome, self.recipe.ties)

        def test(position: int, monitor: Monitor) -> float:
            monitor.advance(1)
            others, weight = self._other_columns(position), self.outcome.weight
            own = self._panel_directions(position)
            directions = OwnDirections.of(own, self._design.keeping(others), weight)
            return combined_p_value(directions.scores(fit.refit(others).residuals()))

        count = len(self.markers)
        return np.array(run_jobs(test, range(count), None, "Testing", count))

    def lone_test(self) -> Callable[[Outcome], float]:
        """Return the only marker's p-value as a function of the subjects' outcome."""
        design = self._design.keeping(self._other_columns(0))
        directions = OwnDirections.of(self._lone_directions(), design, self.outcome.weight)

        def test(outcome: Outcome) -> float:
            null = starting_fit(design, outcome, self.recipe.ties)
            return combined_p_value(directions.scores(null.residuals()))

        return test

    @cached_property
    def _index_design(self) -> IndexDesign:
        recipe = replace(self.recipe, term=SurfaceTerm, select=True)
        return IndexDesign.build(recipe, self.markers, self.predictors, self.outcome)

    @property
    def _design(self) -> BlockDesign:
        assert isinstance(self._index_design.design, BlockDesign)
        return self._index_design.design

    def _other_columns(self, position: int) -> NDArray[np.bool_]:
        columns, others = self._index_design.columns, np.ones(self._design.matrix.shape[1], bool)
        offset = self._design.n_free - columns[0].start
        others[offset + columns[position].start : offset + columns[position].stop] = False
        return others

    def _panel_directions(self, position: int) -> Floats:
        """The leading direction of each kind comes first. A linear index has no curvature."""
        kinds = self._index_design.terms[position].kinds
        rank = np.tril(kinds[:, None] == kinds).sum(axis=1)
        order = np.lexsort((kinds, np.where(kinds == LEVEL, 1, rank)))
        if self.recipe.term is not SurfaceTerm:
            order = order[kinds[order] != CURVATURE]
        return self._index_design.blocks[position].columns[:, order]

    def _lone_directions(self) -> Floats:
        """Polynomials in p, of which the first two span what smoothing leaves unpenalised.

        The marker's absence and its leading curvature come between those two and the rest.
        """
        term, grid = self._index_design.terms[0], self.markers[0].grid
        quantiles = term.tame_training(self.predictors.quantiles[0])
        if term.ordinary is None:
            return np.zeros((len(quantiles), 1))
        values = np.nan_to_num(quantiles - term.ordinary.centre)
        place = np.interp(grid, grid[[0, -1]], [-1, 1])
        moments = values @ legvander(place, _DEGREE) / (len(grid) * np.abs(values).max())
        extra = np.flatnonzero(term.kinds == LEVEL)[1:]
        if self.recipe.term is SurfaceTerm:
            extra = np.append(extra, np.flatnonzero(term.kinds == CURVATURE)[:1])
        between = self._index_design.blocks[0].columns[:, extra]
        return np.hstack([moments[:, :2], between, moments[:, 2:]])

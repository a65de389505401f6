"""A marker as a few nearly uncorrelated directions: its level, its shape and its curvature."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from ..._core.arrays import Floats, Positions
from ..solver._block_prior import CURVATURE, INERT, LEVEL, SHAPE
from ..solver._weighted import column_quantiles

_N_DIRECTIONS = {SHAPE: 4, CURVATURE: 2}
# A direction's prior variance follows this power of its share in the marker's variance.
_POWER = 0.75
_FAINT_SHARE = 0.01
_KNOT_SCORES = np.linspace(-2.4, 2.4, 9)
# A spread below this share of the marker's largest is rounding error.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class NormalScores:
    """Per grid point, a broken line from intensities to their normal scores among the subjects.

    It is level beyond the outer knots. A value that several knots share gets their middle score.
    """

    middles: Floats
    slopes: Floats

    @classmethod
    def learn(cls, quantiles: Floats, weight: Floats) -> Self:
        knots = column_quantiles(quantiles, weight, ndtr(_KNOT_SCORES))
        gaps = np.diff(knots, axis=0)
        least = 1e3 * np.spacing(np.abs(knots).max(axis=0)) + _ROUNDING * gaps.max() + 1e-150
        return cls(knots[:-1] + gaps / 2, 1 / np.maximum(gaps, least))

    def __call__(self, quantiles: Floats) -> Floats:
        scores = np.zeros(quantiles.shape)
        for middle, slope in zip(self.middles, self.slopes, strict=True):
            scores += np.clip((quantiles - middle) * slope, -0.5, 0.5)
        return scores


@dataclass(frozen=True)
class DirectionsTerm:
    """Combinations of the standardised quantiles or, given `scores`, of those and their squares.

    `loadings` runs over power, grid point and direction. A direction's standard deviation
    reflects how much of the marker's variation lies along it.
    """

    grid: Floats
    scores: NormalScores | None
    centre: Floats
    inverse_spread: Floats
    loadings: Floats
    kinds: Positions

    @classmethod
    def learn(
        cls, quantiles: Floats, grid: Floats, weight: Floats, curved: bool
    ) -> tuple[Self, Floats]:
        scores = NormalScores.learn(quantiles, weight) if curved else None
        values, share = quantiles if scores is None else scores(quantiles), weight / weight.sum()
        # Subtracting a row first makes a constant column exactly zero.
        centre = values[0] + share @ (values - values[0])
        spread = np.sqrt(share @ (values - centre) ** 2)
        varies = spread > (1e-2 if curved else _ROUNDING * spread.max())
        inverse_spread = np.divide(1, spread, out=np.zeros(len(grid)), where=varies)
        features = _powers((values - centre) * inverse_spread, inverse_spread, curved)
        loadings, kinds = _find_directions(features * np.sqrt(share)[:, None], len(grid))
        by_power = loadings.reshape(-1, len(grid), len(kinds))
        return cls(grid, scores, centre, inverse_spread, by_power, kinds), features @ loadings

    @classmethod
    def without_effect(cls, grid: Floats, centre: Floats) -> Self:
        zeros = np.zeros(len(grid))
        return cls(grid, None, centre, zeros, np.zeros((1, len(grid), 1)), np.array([INERT]))

    def columns(self, quantiles: Floats) -> Floats:
        return self._features(quantiles) @ self.loadings.reshape(-1, len(self.kinds))

    def along_p(self, probs: Floats) -> Floats:
        """Each direction's weight function, which is a broken line through the grid."""
        on_grid = len(self.grid) * self.inverse_spread[:, None] * self.loadings[0]
        return self._interpolation(probs) @ on_grid

    def basis_at(self, probs: Floats, values: Floats) -> Floats:
        size = len(self.grid)
        features = self._features(np.repeat(values[:, None], size, axis=1))
        features *= size * np.tile(self._interpolation(probs), len(self.loadings))
        return features @ self.loadings.reshape(-1, len(self.kinds))

    def _features(self, quantiles: Floats) -> Floats:
        values = quantiles if self.scores is None else self.scores(quantiles)
        standardised = (values - self.centre) * self.inverse_spread
        return _powers(standardised, self.inverse_spread, self.scores is not None)

    def _interpolation(self, probs: Floats) -> Floats:
        points = np.arange(len(self.grid))
        return np.maximum(1 - np.abs(np.interp(probs, self.grid, points)[:, None] - points), 0)


def _powers(standardised: Floats, inverse_spread: Floats, curved: bool) -> Floats:
    if not curved:
        return standardised
    return np.hstack([standardised, standardised**2 - (inverse_spread > 0)])


def _find_directions(features: Floats, size: int) -> tuple[Floats, Positions]:
    """The mean of the first `size` features, then principal components of what is left."""
    level = np.zeros((features.shape[1], 1))
    level[:size] = 1 / size
    # Along a curve that does not rise, the features can cancel.
    spread = np.linalg.norm(features @ level)
    loadings, kinds = level / spread if spread > 1e-6 else 0 * level, [LEVEL]
    trust = np.ones(1)
    for kind, start in zip(_N_DIRECTIONS, range(0, features.shape[1], size), strict=False):
        own, found = features[:, start : start + size], features @ loadings
        explained = found.T @ own / np.maximum(np.vecdot(found.T, found.T), 1e-100)[:, None]
        # A regression on a faint direction would be wild for new subjects.
        explained *= trust[:, None]
        variance, axes = _principal_axes(own - found @ explained, _N_DIRECTIONS[kind])
        if len(variance):
            # Nor is a faint block magnified to the size of the others.
            total = max((variance**_POWER).sum(), (_FAINT_SHARE * size) ** _POWER)
            axes = axes * np.sqrt(variance ** (_POWER - 1) / total)
            added = -loadings @ explained @ axes
            added[start : start + size] += axes
            trust = np.append(trust, variance / (variance + _FAINT_SHARE * size))
            loadings, kinds = np.hstack([loadings, added]), kinds + [kind] * len(variance)
    return loadings, np.array(kinds)


def _principal_axes(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The leading variances and axes of standardised columns, without those of mere rounding."""
    is_wide = matrix.shape[1] > len(matrix)
    variance, axes = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    leading = np.flatnonzero(variance > 1e-8 * matrix.shape[1])[::-1][:count]
    variance, axes = variance[leading], axes[:, leading]
    return variance, matrix.T @ axes / np.sqrt(variance) if is_wide else axes

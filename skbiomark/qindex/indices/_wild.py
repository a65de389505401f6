"""Find the few subjects whose curve lies so far out that it alone would decide a fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats

# A wild subject is this many times as far from the mean curve as every ordinary one.
WILD_RATIO = 3
# More subjects than this beyond such a gap, or over a tenth of them, are a subgroup.
_MOST_WILD = 5
_FEWEST_ORDINARY = 5


@dataclass(frozen=True)
class OrdinaryRange:
    """The mean and the extremes of the ordinary curves. `limit` is a squared distance.

    `excludes_some` says that some of the training curves were wild. Given a `scale`, a curve is
    also wild if its distance passes `scaled_limit` once each point is multiplied by that.
    """

    centre: Floats
    limit: float
    lowest: Floats
    highest: Floats
    excludes_some: bool = False
    scale: Floats | None = None
    scaled_limit: float = np.inf

    @classmethod
    def learn(cls, quantiles: Floats, weight: Floats) -> Self:
        """Wild subjects pull the mean their way, so each removal is followed by another look."""
        centre = weight @ quantiles / weight.sum()
        distance = _squared_distances(quantiles, centre)
        distinct = np.unique(distance)
        count = min(_MOST_WILD, -(-len(distinct) // 10), len(distinct) - _FEWEST_ORDINARY)
        farthest = distinct[len(distinct) - max(count, 0) - 1 :]
        gaps = np.flatnonzero(farthest[1:] > WILD_RATIO**2 * farthest[:-1])
        if len(gaps):
            ordinary = distance <= farthest[gaps[0]]
            return replace(cls.learn(quantiles[ordinary], weight[ordinary]), excludes_some=True)
        by_point = np.ascontiguousarray(quantiles.T)
        return cls(centre, WILD_RATIO**2 * distinct[-1], by_point.min(axis=1), by_point.max(axis=1))

    def also_scaled(self, scale: Floats, tamed: Floats) -> Self:
        """Guard a term that magnifies the points at which the training curves hardly differ."""
        limit = WILD_RATIO**2 * _squared_distances(tamed * scale, self.centre * scale).max()
        return replace(self, scale=scale, scaled_limit=limit)

    def is_wild(self, quantiles: Floats) -> NDArray[np.bool_]:
        wild = _squared_distances(quantiles, self.centre) > self.limit
        if (scale := self.scale) is not None:
            wild |= _squared_distances(quantiles * scale, self.centre * scale) > self.scaled_limit
        return wild

    def tame_training(self, quantiles: Floats) -> Floats:
        return self.tame(quantiles) if self.excludes_some else quantiles

    def tame(self, quantiles: Floats) -> Floats:
        """Hold the wild subjects' values at the edge of the range."""
        if not (wild := self.is_wild(quantiles)).any():
            return quantiles
        return np.where(wild[:, None], np.clip(quantiles, self.lowest, self.highest), quantiles)


def _squared_distances(quantiles: Floats, centre: Floats) -> Floats:
    difference = quantiles - centre
    return np.einsum("ij,ij->i", difference, difference)

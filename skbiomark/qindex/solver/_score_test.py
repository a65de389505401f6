"""A score test of a few ordered directions, which adapts to how many of them matter.

docs/method.md describes it.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import chdtrc

from ..._core.arrays import Floats
from ._ridge_system import RidgeSystem
from ._shrinkage import BlockDesign, Residuals

# The ridge penalty per block with which the other markers predict the tested one.
_PENALTY_PER_BLOCK = 1.0
_FREE_PENALTY = 1e-7
# Directions have variances of about 1 at most, and one that is left with less than this is dropped.
_LEAST_OWN_VARIANCE = 1e-9
# Events added to the variance of a score, since a few far subjects make its tails heavy.
_PSEUDO_EVENTS = 0.3
# The prior odds that the first, second and later directions have an effect, and its variance in
# squared standard errors.
_ODDS = (3.0, 3.0, 0.3, 0.1)
_EFFECT_VARIANCE = 6.0
_GAIN = _EFFECT_VARIANCE / (1 + _EFFECT_VARIANCE) / 2
_STEP, _N_STEPS = 0.02, 3000


@dataclass(frozen=True)
class OwnDirections:
    """What a model's columns leave of the tested ones. Nothing here depends on the outcome.

    `left` is orthonormal, and its rows carry the roots of their weights. `freedom` is the expected
    sum of squares that the same regression leaves of standard noise.
    """

    system: RidgeSystem
    root: Floats
    left: Floats
    freedom: float

    @classmethod
    def of(cls, directions: Floats, others: BlockDesign, weight: Floats) -> Self:
        root, first = np.sqrt(weight)[:, None], int(others.has_intercept)
        matrix = root * np.hstack([np.ones_like(root), others.matrix[:, first:]])
        penalty = np.full(matrix.shape[1], _PENALTY_PER_BLOCK * len(np.unique(others.blocks)))
        free = matrix[:, : others.n_free - first + 1]
        penalty[: free.shape[1]] = _FREE_PENALTY * np.vecdot(free.T, free.T)
        system = RidgeSystem(matrix, penalty)
        left = system.residuals(root * directions)
        independent = np.linalg.qr(left)[1].diagonal() ** 2
        kept = np.flatnonzero(independent > _LEAST_OWN_VARIANCE * weight.sum())
        left = np.linalg.qr(left[:, kept])[0]
        return cls(system, root[:, 0], left, weight.sum() - system.explained_noise())

    def scores(self, residuals: Residuals) -> Floats:
        """Return a score per direction. They are independent standard normals under the null."""
        values, weight = self.root * residuals.values, self.root**2
        unexplained = self.system.residuals(values)
        if not (self.left.size and self.freedom > 1 and unexplained.any()):
            return np.empty(0)
        typical = np.average(residuals.variances, weights=weight)
        covariance = self.left.T @ (self.left * (residuals.variances + 1e-9 * typical)[:, None])
        covariance += np.diag(_PSEUDO_EVENTS * residuals.skew**2 * (1 / weight) @ self.left**4)
        covariance *= unexplained @ unexplained / self.freedom / typical
        score = values @ self.left
        z = np.linalg.solve(np.linalg.cholesky(covariance), score)
        return _as_normal(z, float(score @ score / (values @ values)))


def _as_normal(z: Floats, r_squared: float) -> Floats:
    """Scores are bounded, as correlations are. Turn each partial one into a normal deviate."""
    if r_squared < 1e-12:
        return z
    bound = z @ z / min(r_squared, 1 - 1e-12)
    remaining = bound - np.cumsum(z**2)
    freedom = np.maximum(bound - np.arange(len(z)) - 1.5, 0)
    return np.sign(z) * np.sqrt(freedom * np.log1p(z**2 / remaining))


def combined_p_value(scores: Floats) -> float:
    """The chance that independent standard normals give as large a Bayes factor as these."""
    if not len(scores):
        return np.nan
    odds = _odds(len(scores))
    statistic = (np.logaddexp(0, np.log(odds) + _GAIN * scores**2) - np.log1p(odds)).sum()
    points, log_tail = _null_distribution(len(scores))
    # Far out, the statistic is _GAIN times a chi-square, whose log tail falls at this rate.
    beyond = max(statistic - points[-1], 0) / (2 * _GAIN)
    return float(np.exp(np.interp(np.sqrt(max(statistic, 0)), np.sqrt(points), log_tail) - beyond))


def _odds(count: int) -> Floats:
    """Each includes the price of the effect's variance."""
    return np.take(_ODDS, np.arange(count), mode="clip") / np.sqrt(1 + _EFFECT_VARIANCE)


@cache
def _null_distribution(count: int) -> tuple[Floats, Floats]:
    """Convolve the terms on a grid. All sums are of positive numbers, so far tails stay exact."""
    points = _STEP * (np.arange(_N_STEPS) + 0.5)
    tail = np.zeros(_N_STEPS)
    for odds in _odds(count):
        own_tail = chdtrc(1, np.log(((1 + odds) * np.exp(points) - 1) / odds) / _GAIN)
        tail = own_tail + np.convolve(-np.diff(own_tail, prepend=1), tail)[:_N_STEPS]
    return np.r_[0, points], np.r_[0, np.log(tail)]

"""Learn the Laplace scales at which posterior and sampling variance agree.

That scale is tau (1 - tau) / f, where f is the density of a subject's y at its quantile.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from .._core.arrays import Floats
from .._core.jobs import Monitor
from .._ext.quantico.sampler import QuantileSampler

# Below this share of y's spread, noise is taken to be absent.
_LEAST_SPARSITY = 1e-3
# No subject's scale is more than this factor from the typical one.
_MAX_RELATIVE_SCALE = 5.0


def marginal_scale(quantile: float) -> float:
    """Return the scale for a standard normal y that nothing explains."""
    return float(quantile * (1 - quantile) / stats.norm.pdf(stats.norm.ppf(quantile)))


@dataclass(frozen=True)
class ScaleRule:
    """Gives the scale for some residuals, but no less than their winsorised mean check loss.

    Their density at 0 is estimated from the `rank`-th smallest in size.
    """

    quantile: float
    rank: int
    least_sparsity: float

    @classmethod
    def on(cls, y: Floats, quantile: float) -> Self:
        z, distinct = stats.norm.ppf(quantile), np.unique(y)
        # Hall and Sheather's bandwidth, on either side of the quantile.
        half = (1.96**2 * 1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1) / len(y)) ** (1 / 3)
        # A value shared by many subjects would have infinite density, so it is one step wide.
        step = np.median(np.diff(distinct)) * (1 - len(distinct) / len(y))
        return cls(quantile, max(round(min(2 * half, 0.5) * len(y)), 3), max(step, _LEAST_SPARSITY))

    def __call__(self, residuals: Floats) -> float:
        reach = np.partition(np.abs(residuals), self.rank - 1)[self.rank - 1]
        sparsity = max(2 * reach * (len(residuals) + 1) / self.rank, self.least_sparsity)
        # Mass far from the quantile is unseen by the density, but a new block can reach it. At a
        # scale below the mean loss, such blocks form narrow, spurious modes.
        ordered, tail = np.sort(residuals), len(residuals) // 20
        tamed = np.clip(ordered, ordered[tail], ordered[-1 - tail])
        loss = float(np.mean(tamed * (self.quantile - (tamed < 0))))
        return float(max(self.quantile * (1 - self.quantile) * sparsity, loss))


@dataclass(frozen=True)
class ScalePilot:
    """Averages over the later sweeps of a chain that follows its own estimate of the scale.

    The residuals of draws serve, as they do not pile up at 0 like those of a best fit.
    """

    scale: float
    residuals: Floats
    distances: Floats

    @classmethod
    def run(
        cls,
        sampler: QuantileSampler,
        rule: ScaleRule,
        n_sweeps: int,
        monitor: Monitor,
        share: float = 1,
    ) -> Self:
        """The chain runs at `share` of its estimate."""
        log_scales, totals = [], np.zeros((2, len(sampler.residuals)))
        for sweep in range(n_sweeps):
            sampler.warm_up(1)
            monitor.advance(1)
            residuals = sampler.residuals
            scale = rule(residuals)
            if not sampler.is_cooling:
                sampler.scale *= (share * scale / sampler.scale) ** 0.1
            if sweep >= n_sweeps // 2:
                log_scales.append(np.log(scale))
                totals += residuals, np.abs(residuals)
        return cls(float(np.exp(np.mean(log_scales))), *totals / len(log_scales))


def relative_scales(distances: Floats, covariates: Floats) -> Floats:
    """Model the size of residuals as log-linear in the ranks of covariates (rows).

    Covariates enter one at a time while they lower the BIC, so with even noise all scales are 1.
    """
    n_subjects, logs = len(distances), np.log(distances)
    left = logs - logs.mean()
    ranks = stats.rankdata(covariates, axis=1) - (n_subjects + 1) / 2
    for _ in range(min(len(ranks), n_subjects // 20)):
        # What earlier covariates explain has been removed, and rounding error is no direction.
        lengths = np.maximum((ranks**2).sum(axis=1), 1e-6)
        gains = (ranks @ left) ** 2 / lengths
        best = np.argmax(gains)
        if gains[best] <= (left @ left) * (1 - n_subjects ** (-1 / n_subjects)):
            break
        direction = ranks[best] / np.sqrt(lengths[best])
        left -= direction * (direction @ left)
        ranks -= np.outer(ranks @ direction, direction)
    limit = np.log(_MAX_RELATIVE_SCALE)
    return np.exp(np.clip(logs - logs.mean() - left, -limit, limit))

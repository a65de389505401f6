"""A NUTS chain that tunes its own metric and step size."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._core.arrays import Floats
from ..._ext.common.nuts import STATISTICS, LogDensity, Nuts

# The shares of warm-up after which the metric is estimated from the window just ended.
_WINDOW_ENDS = (0.06, 0.15, 0.35, 0.8)
# Until the metric is roughly right, long trajectories cost much and teach little.
_EARLY_DEPTH, _FULL_DEPTH = 5, 10


class NutsChain:
    """A `Chain` over a compiled log density.

    The parameters start with dense blocks of `block_sizes`, whose correlations are learned;
    the rest get only a scale each. `scales` is a first guess at all standard deviations.
    `sample` returns `report(positions)`, followed by the sampler's `statistics`.
    """

    statistics: Sequence[str] = STATISTICS

    def __init__(
        self,
        density: LogDensity,
        start: Floats,
        scales: Floats,
        block_sizes: Sequence[int],
        n_warmup: int,
        rng: np.random.Generator,
        report: Callable[[Floats], Floats] = np.asarray,
        target_acceptance: float = 0.8,
    ) -> None:
        self._sampler = Nuts(density, start, rng.bit_generator)
        self._sampler.set_metric([], scales)
        self._sampler.max_depth = _EARLY_DEPTH
        self._sampler.target_acceptance = target_acceptance
        self._scales, self._block_sizes, self._report = scales, block_sizes, report
        self._stops = sorted({max(round(share * n_warmup), 1) for share in (*_WINDOW_ENDS, 1)})
        self._n_done = 0
        self._window: list[tuple[Floats, Floats]] = []

    def warm_up(self, count: int) -> None:
        while count and self._stops:
            steps = min(count, self._stops[0] - self._n_done)
            self._window.append(self._sampler.run(steps, True)[:2])
            self._n_done, count = self._n_done + steps, count - steps
            if self._n_done == self._stops[0]:
                del self._stops[0]
                self._sampler.settle_step_size()
                if len(self._stops) <= 2:
                    self._sampler.max_depth = _FULL_DEPTH
                if self._stops:
                    self._update_metric(*map(np.concatenate, zip(*self._window, strict=True)))
                self._window = []

    def sample(self, count: int) -> Floats:
        positions, _, statistics = self._sampler.run(count, False)
        return np.hstack([self._report(positions), statistics])

    def _update_metric(self, positions: Floats, gradients: Floats) -> None:
        """Match the spread of the positions to the inverse spread of the gradients.

        For a normal target this is exact from very few draws (Seyboldt et al., nutpie).
        """
        moves, slopes = positions - positions.mean(axis=0), gradients - gradients.mean(axis=0)
        spread, steepness = (moves**2).mean(axis=0), (slopes**2).mean(axis=0)
        is_known = (np.ptp(positions, axis=0) > 0) & (steepness > 0)
        ratio = np.divide(spread, steepness, out=self._scales**4, where=is_known)
        self._scales = scales = ratio**0.25
        roots, start = [], 0
        for size in self._block_sizes:
            block = slice(start, start + size)
            root = _matched_root(moves[:, block] / scales[block], slopes[:, block] * scales[block])
            roots.append(scales[block, None] * root)
            start += size
        self._sampler.set_metric(roots, scales[start:])


def _matched_root(moves: Floats, slopes: Floats) -> Floats:
    """A root of the covariance C with C cov(slopes) C = cov(moves), shrunk to the identity."""
    count, size = moves.shape
    ridge = np.eye(size) * (size / count) ** 2 / 4
    lower = np.linalg.cholesky(moves.T @ moves / count + ridge)
    values, vectors = np.linalg.eigh(lower.T @ (slopes.T @ slopes / count + ridge) @ lower)
    return lower @ vectors * np.maximum(values, 1e-12 * values[-1]) ** -0.25

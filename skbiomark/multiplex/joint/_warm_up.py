"""Warm the chains up together, until their draws are enough to learn proposals from."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._core.arrays import Floats
from ..._core.jobs import Monitor
from ..._core.mcmc.chains import N_CHAINS, in_short_calls
from ..._core.mcmc.diagnostics import diagnose
from ..._ext.multiplex.assay_chain import AssayChain
from ._plates import PlateSet
from ._tuning import Blocks, PlateShapes, Schedule

# After windows of these many sweeps, each has as many rows, and twice the last one's sweeps a row,
_FIRST_WINDOWS, _N_ROWS = (20, 20, 40, 80), 160
# until the slowest parameters have this effective sample size in one.
_ENOUGH, _SLOWEST_SHARE = 60, 0.05
# A draw is made of at least this many sweeps, and of at most this many.
_LEAST_SWEEPS, _MOST_SWEEPS = 3, 16


def most_sweeps(max_draws: int) -> float:
    """In a draw. A low cap on the draws asks for a quick fit, so it lowers this too."""
    return min(_MOST_SWEEPS, max_draws / 100)


class WarmUp:
    """`start` makes a chain that adapts the step sizes it is given."""

    def __init__(
        self,
        plates: PlateSet,
        start: Callable[[Floats, np.random.Generator], AssayChain],
        rng: np.random.Generator,
        monitor: Monitor,
    ) -> None:
        self._plates, self._monitor, self._blocks = plates, monitor, Blocks.guess(plates)
        self._steps = np.full((N_CHAINS, len(plates.plates) + len(self._blocks.sizes)), 0.5)
        self.chains = list(map(start, self._steps, rng.spawn(N_CHAINS)))
        self._adopt(PlateShapes.guess(plates), is_slow=False)

    def run(self, report: Callable[[Floats], Floats], max_draws: int) -> int:
        """Return the sweeps that should make a draw. `report` gives the parameters to watch."""
        for n_rows in _FIRST_WINDOWS:
            self._learn(self._window(n_rows, 1), is_slow=False)
        n_sweeps = 1
        while True:
            rows = self._window(_N_ROWS, n_sweeps)
            watched = report(np.concatenate(rows)).T.reshape(-1, N_CHAINS, _N_ROWS)
            sizes = np.sort(diagnose(watched)[:, 1])
            is_enough = sizes[: max(int(_SLOWEST_SHARE * len(sizes)), 1)].mean() >= _ENOUGH
            self._learn(rows, is_slow=n_sweeps > 1 or not is_enough)
            if is_enough or n_sweeps >= most_sweeps(max_draws):
                return max(n_sweeps, _LEAST_SWEEPS)
            n_sweeps *= 2

    def _window(self, n_rows: int, n_sweeps: int) -> Floats:
        rate = 10 / (n_rows * n_sweeps)
        runs = [partial(chain.run, n_sweeps=n_sweeps, rate=rate) for chain in self.chains]
        return np.array(
            [np.concatenate(in_short_calls(run, n_rows, self._monitor)) for run in runs]
        )

    def _learn(self, rows: Floats, is_slow: bool) -> None:
        positions = np.concatenate(rows[:, rows.shape[1] // 8 :, : self._plates.n_with_pools])
        self._steps[:] = np.exp(np.log(self._steps).mean(axis=0))
        self._blocks = self._blocks.learn(positions)
        self._adopt(PlateShapes.learn(self._plates, positions), is_slow)

    def _adopt(self, shapes: PlateShapes, is_slow: bool) -> None:
        clarity = np.min([chain.wells.sample_information for chain in self.chains], axis=0)
        schedule = Schedule.plan(len(self._plates.plates), self._steps[0], clarity, is_slow)
        for chain in self.chains:
            chain.adopt(shapes, self._blocks, schedule)

"""Draw from one analyte's joint posterior."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._core.arrays import Floats
from ..._core.jobs import Monitor
from ..._core.mcmc.chains import N_CHAINS, Targets, sample_until_converged
from ..._core.mcmc.draws import Draws
from ..._ext.multiplex.assay_chain import AssayChain
from ._layout import ReadingLayout
from ._plates import LOG_BACKGROUND_CV, POWER, PlateSet, Points, curve_parameters
from ._population import PopulationModel
from ._regression import Regression
from ._warm_up import WarmUp, most_sweeps

_N_KEPT = 256


@dataclass(frozen=True)
class AnalyteRun:
    """`curves` holds evenly spaced draws of their position, and `population` all draws of its."""

    draws: Draws
    curves: Floats
    population: Floats
    seconds: float


@dataclass
class _ReportingChain:
    """A `Chain` that has been warmed up with the others."""

    kernel: AssayChain
    n_sweeps: int
    report: Callable[[Floats], Floats]
    statistics: Sequence[str] = ("lp",)

    def warm_up(self, count: int) -> None:
        self.kernel.run(count, self.n_sweeps, 0)

    def sample(self, count: int) -> Floats:
        rows = self.kernel.run(count, self.n_sweeps, 0)
        return np.hstack([self.report(rows), rows])


@dataclass(frozen=True)
class AnalyteSampler:
    """With no `regression` and no `points`, it samples the curves from standards and blanks."""

    plates: PlateSet
    points: Points
    regression: Regression | None
    df: float

    @cached_property
    def layout(self) -> ReadingLayout:
        return ReadingLayout.build(
            len(self.plates.plates), self.plates.standards, self.points, self.df
        )

    @cached_property
    def model(self) -> PopulationModel | None:
        if self.regression is None:
            return None
        reach = np.array(self.plates.span) - self.points.offset.mean()
        return self.regression.model(reach, self.layout.order)

    def sample(self, targets: Targets, rng: np.random.Generator, monitor: Monitor) -> AnalyteRun:
        began = time.perf_counter()
        warm_up = WarmUp(self.plates, self.start_chain, rng, monitor)
        n_sweeps = warm_up.run(self.report, targets.max_draws)
        chains = [_ReportingChain(kernel, n_sweeps, self.report) for kernel in warm_up.chains]
        names = self._names(warm_up.chains[0].run(1, 0, 0))
        targets = replace(targets, max_thinning=int(most_sweeps(targets.max_draws) / n_sweeps))
        draws = sample_until_converged(chains, names, targets, monitor)
        n_draws, split = draws.extras.shape[1], self.plates.n_with_pools
        chosen = np.divmod(np.linspace(0, N_CHAINS * n_draws - 1, _N_KEPT).astype(int), n_draws)
        return AnalyteRun(
            draws.without_extras(),
            draws.extras[chosen][:, :split],
            np.concatenate(draws.extras[:, :, split:]),
            time.perf_counter() - began,
        )

    def start_chain(self, steps: Floats, rng: np.random.Generator) -> AssayChain:
        population = None
        if self.model is not None:
            rough = self.plates.rough_concentrations(self.points)[self.layout.order]
            population = self.model.first_guess(rough, rng)
        curves = self.plates.first_guess()
        return AssayChain(
            self.plates, self.layout, self.model, self.df, curves, population, steps, rng
        )

    def report(self, rows: Floats) -> Floats:
        """Turn a chain's rows into the parameters of `summary`."""
        draws = self.plates.by_plate(rows)
        own = np.array(list(curve_parameters(self.plates, draws).values()))
        noise = np.exp(draws[0, :, LOG_BACKGROUND_CV]), draws[0, :, POWER]
        population = self._report_population(rows).values()
        return np.column_stack([own.T.reshape(len(rows), -1), *noise, *population])

    def _report_population(self, rows: Floats) -> dict[str, Floats]:
        if self.regression is None:
            return {}
        return self.regression.report(rows[:, self.plates.n_with_pools : -1])

    def _names(self, row: Floats) -> list[str]:
        plates = [plate.calibration.plate for plate in self.plates.plates]
        labels = [p if plates.count(p) == 1 else f"{p} #{k}" for k, p in enumerate(plates, 1)]
        own = curve_parameters(self.plates, self.plates.by_plate(row))
        names = [f"{name}[{label}]" for label in labels for name in own]
        return [*names, "background_cv", "power", *self._report_population(row)]

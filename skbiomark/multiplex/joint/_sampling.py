"""Draw from one analyte's joint posterior."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from ..._core.arrays import Floats, Positions
from ..._core.jobs import Monitor
from ..._core.mcmc.chains import N_CHAINS, Targets, sample_until_converged
from ..._core.mcmc.draws import TOLERATED_DIVERGENCE, Draws
from ..._core.mcmc.nuts import NutsChain
from ..._ext.multiplex.assay_posterior import AssayPosterior, unfold_means
from ._laplace import Laplace
from ._lattice import Lattice
from ._pilot import CurvePilot, fit_curves
from ._plates import LOG_BACKGROUND_CV, POWER, PlateSet, Points, curve_parameters
from ._regression import Regression

_N_KEPT = 400
_QUICK_DRAWS, _QUICK_ACCEPTANCE, _CAREFUL_ACCEPTANCE = 900, 0.8, 0.93
_GROUP_PRIOR_SD, _EFFECT_PRIOR_SD = 2.5, 2.0


@dataclass(frozen=True)
class Latents:
    """The population model, its priors and the pilot's summary, as the kernel takes them."""

    design: Floats
    group: Positions
    n_groups: int
    subject: Positions
    n_subjects: int
    coef_mean: Floats
    coef_precision: Floats
    guess: Floats
    guess_variance: Floats
    limits: Floats
    subject_prior_sd: float = 1.5

    @property
    def spread_prior(self) -> Floats:
        return np.array([-0.2, 1.0, 0.5])

    @classmethod
    def build(cls, regression: Regression, pilot: CurvePilot, reach: Floats) -> Self:
        """`reach` is the range of undiluted log concentrations that the standards cover."""
        count = regression.n_groups
        mean = np.zeros(regression.design.shape[1])
        covariance = np.eye(len(mean)) * _EFFECT_PRIOR_SD**2
        mean[:count] = reach.mean()
        covariance[:count, :count] = (np.ptp(reach) / 2 + 2) ** 2
        covariance[:count, :count] += np.eye(count) * _GROUP_PRIOR_SD**2 * (count > 1)
        for column in regression.unit_columns:
            covariance[column, column] = np.ptp(reach) ** 2
        return cls(
            regression.design,
            regression.group,
            count,
            regression.subject,
            regression.n_subjects,
            mean,
            np.linalg.inv(covariance).astype(float),
            pilot.guess,
            pilot.guess_variance,
            pilot.limits,
        )

    def first_guess(self, values: Floats) -> tuple[Floats, Floats]:
        """Return rough values and standard deviations of the population's parameters."""
        covariance = np.linalg.inv(self.design.T @ self.design + self.coef_precision)
        coef = covariance @ (self.design.T @ values + self.coef_precision @ self.coef_mean)
        sizes = np.bincount(self.group, minlength=self.n_groups)
        variance = (np.bincount(self.group, (values - self.design @ coef) ** 2) + 0.5) / (sizes + 1)
        n_spreads = self.n_groups + (self.n_subjects > 0)
        spreads = np.resize(np.log(variance / (1 + (self.n_subjects > 0))) / 2, n_spreads)
        coef_scales = np.sqrt(covariance.diagonal() * variance.mean())
        spread_scales = np.resize(1 / np.sqrt(2 * sizes + 4), n_spreads)
        folded = np.linspace(self.limits[0] - 2, self.limits[1] + 2, 2000)
        means = unfold_means(folded, self.limits)
        coef[: self.n_groups] = np.interp(coef[: self.n_groups], means, folded)
        return np.append(coef, spreads), np.append(coef_scales, spread_scales)


@dataclass(frozen=True)
class AnalyteRun:
    """`kept` holds evenly spaced positions, without the subjects' scores."""

    draws: Draws
    kept: Floats


@dataclass(frozen=True)
class AnalyteSampler:
    """With no `points`, it samples the curves from the standards and blanks alone."""

    plates: PlateSet
    df: float
    targets: Targets
    monitor: Monitor
    points: Points | None = None
    latents: Latents | None = None
    regression: Regression | None = None

    def sample(self, pilot: CurvePilot | None, rng: np.random.Generator) -> AnalyteRun:
        """Make a quick attempt and, if that struggles, a careful one that learns from it."""
        laplace = self._approximate(pilot)
        quick = replace(self.targets, max_draws=min(self.targets.max_draws, _QUICK_DRAWS))
        run = self._run(laplace, laplace.typical_draws(), quick, _QUICK_ACCEPTANCE, rng)
        if quick == self.targets or (
            run.draws.converged and run.draws.divergent_share < TOLERATED_DIVERGENCE
        ):
            return run
        careful = replace(self.targets, n_warmup=3 * self.targets.n_warmup, n_draws=_QUICK_DRAWS)
        self.monitor.expect(careful.n_steps)
        return self._run(laplace, run.kept[::4], careful, _CAREFUL_ACCEPTANCE, rng)

    def _approximate(self, pilot: CurvePilot | None) -> Laplace:
        if pilot is None or self.latents is None:
            return fit_curves(self.plates, self.df)[0]
        start, scales = self.latents.first_guess(pilot.mean)
        return Laplace.fit(
            self._densities(pilot.curves.typical_draws(), 1)[0],
            # The samples' replicates show the noise, and can overturn the standards' best mode.
            [np.append(curves, start) for curves in (pilot.curves.mode, *pilot.other_starts)],
            block_diag(pilot.curves.root, np.diag(scales)),
        )

    def _densities(self, rough_draws: Floats, count: int) -> list[AssayPosterior]:
        plates = self.plates
        lattice = None if self.points is None else Lattice.lay(plates, self.points, rough_draws)
        return [
            AssayPosterior(plates, plates.standards, lattice, self.latents, self.df)
            for _ in range(count)
        ]

    def _run(
        self,
        laplace: Laplace,
        rough_draws: Floats,
        targets: Targets,
        acceptance: float,
        rng: np.random.Generator,
    ) -> AnalyteRun:
        size, chains = len(laplace.mode), []
        for density, stream in zip(
            self._densities(rough_draws, N_CHAINS), rng.spawn(N_CHAINS), strict=True
        ):
            position = stream.standard_normal(density.size)
            position[:size] = laplace.mode + laplace.root @ position[:size]
            chains.append(
                NutsChain(
                    density,
                    position,
                    np.ones(density.size),
                    [size],
                    targets.n_warmup,
                    stream,
                    lambda positions: self._outputs(positions[:, :size]),
                    target_acceptance=acceptance,
                    roots=[laplace.root],
                )
            )
        names = list(self._report(laplace.mode[None]))
        draws = sample_until_converged(chains, names, targets, self.monitor)
        positions = draws.extras.reshape(-1, size)
        kept = positions[np.linspace(0, len(positions) - 1, _N_KEPT).astype(int)]
        return AnalyteRun(draws.without_extras(), kept)

    def _outputs(self, positions: Floats) -> Floats:
        """The reported parameters, and then the positions with the groups' means unfolded."""
        if self.latents is not None:
            for column in self.plates.n_parameters + np.arange(self.latents.n_groups):
                positions[:, column] = unfold_means(positions[:, column], self.latents.limits)
        return np.column_stack([*self._report(positions).values(), positions])

    def _report(self, positions: Floats) -> dict[str, Floats]:
        draws, report = self.plates.by_plate(positions), {}
        names = [plate.calibration.plate for plate in self.plates.plates]
        for k, (plate, frame) in enumerate(
            zip(self.plates.plates, self.plates.frames, strict=True)
        ):
            label = names[k] if names.count(names[k]) == 1 else f"{names[k]} #{k + 1}"
            for name, values in curve_parameters(plate, frame, draws[k]).items():
                report[f"{name}[{label}]"] = values
        report["background_cv"] = np.exp(draws[0, :, LOG_BACKGROUND_CV])
        report["power"] = draws[0, :, POWER]
        if self.regression is not None:
            report |= self.regression.report(positions[:, self.plates.n_parameters :])
        return report

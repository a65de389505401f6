"""Fit one analyte, and measure samples with that fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np

from ..._core.arrays import Floats, Positions
from ..._core.jobs import Monitor
from ..._core.mcmc.chains import Targets
from ..conventional._curve import fit_standard_curve
from ..wells._calibration import Calibration, Readings
from ._pilot import CurvePilot
from ._plates import Assumptions, Plate, PlateSet, Points, sample_readings
from ._quadrature import ConcentrationPosterior, Population, Quadrature
from ._regression import Regression, SampleDesign
from ._sampling import AnalyteRun, AnalyteSampler, Latents

# Samples are integrated this many at a time, to bound memory.
_BATCH = 256


@dataclass(frozen=True)
class Settings:
    assumptions: Assumptions
    targets: Targets
    seed: int

    def rng(self, *labels: str) -> np.random.Generator:
        """A stream named by content, so that it does not depend on what else is fitted."""
        return np.random.default_rng([self.seed, *(crc32(label.encode()) for label in labels)])


@dataclass(frozen=True)
class Curve:
    """A plate with draws of its curve and noise."""

    plate: Plate
    frame: Floats
    draws: Floats


def describe_plates(
    calibrations: Sequence[Calibration],
) -> tuple[list[Plate], dict[Calibration, str]]:
    """Return the usable plates, and why each other one is not."""
    curves = {calibration: fit_standard_curve(calibration) for calibration in calibrations}
    usable = [Plate.describe(c, curve) for c, curve in curves.items() if curve.status == "ok"]
    return usable, {c: curve.status for c, curve in curves.items() if curve.status != "ok"}


def calibrations_of(cells: Sequence[Readings]) -> list[Calibration]:
    return list(dict.fromkeys(c for cell in cells for c in cell.calibrations))


@dataclass(frozen=True)
class Measurement:
    """The posterior of the cells in `present`, and the prior that it used."""

    present: Positions
    posterior: ConcentrationPosterior
    prior: Population
    unit: Positions
    points: Points
    plates: list[Plate]


@dataclass(frozen=True)
class AnalyteFit:
    """`pooled` never sees groups, covariates or subjects, and gives curves and concentrations.

    `grouped` gives comparisons. They are one run when there is nothing to compare.
    """

    name: str
    settings: Settings
    plates: PlateSet
    units: list[str]
    limits: Floats
    pooled: AnalyteRun
    pooled_regression: Regression
    grouped: AnalyteRun
    regression: Regression

    @classmethod
    def fit(
        cls,
        name: str,
        cells: Sequence[Readings],
        usable: list[Plate],
        study: SampleDesign,
        settings: Settings,
        monitor: Monitor,
    ) -> Self:
        plates = PlateSet.assemble(usable, settings.assumptions)
        readings, present = sample_readings(cells, plates.plates)
        points = Points.gather(readings)
        units = sorted({plate.calibration.unit for plate in usable})
        unit = _sample_units(name, points, plates.plates, units)
        df = settings.assumptions.df
        pilot = CurvePilot.run(plates, points, df)
        reach = np.array(plates.span) - points.offset.mean()

        def run(study: SampleDesign, label: str) -> tuple[AnalyteRun, Regression]:
            regression = Regression.build(study, present, unit)
            latents = Latents.build(regression, pilot, reach)
            sampler = AnalyteSampler(
                plates, df, settings.targets, monitor, points, latents, regression
            )
            return sampler.sample(pilot, settings.rng(name, label)), regression

        pooled = run(SampleDesign.pooled(len(cells)), "pooled")
        grouped = pooled if study.is_pooled else run(study, "grouped")
        return cls(name, settings, plates, units, pilot.limits, *pooled, *grouped)

    @property
    def runs(self) -> dict[str, AnalyteRun]:
        return {"pooled": self.pooled} | (
            {} if self.grouped is self.pooled else {"grouped": self.grouped}
        )

    @property
    def curves(self) -> list[Curve]:
        draws = self.plates.by_plate(self.pooled.kept)
        return list(map(Curve, self.plates.plates, self.plates.frames, draws))

    def population_draws(self, run: AnalyteRun) -> Floats:
        return run.kept[:, self.plates.n_parameters :]

    def calibrate(self, plate: Plate, monitor: Monitor) -> tuple[Curve, AnalyteRun]:
        """Fit a new plate from its own standards and blanks."""
        if plate.calibration.unit not in self.units:
            raise ValueError(
                f"Plate {plate.calibration.plate!r} gives {self.name!r} in "
                f"{plate.calibration.unit!r}, but it was fitted in {self.units}. Restate its "
                "standards with read_plates(standards=...)."
            )
        plates = PlateSet.assemble([plate], self.settings.assumptions)
        plates = plates.informed_by(self.plates.by_plate(self.pooled.kept))
        monitor.expect(self.settings.targets.n_steps)
        sampler = AnalyteSampler(
            plates, self.settings.assumptions.df, self.settings.targets, monitor
        )
        run = sampler.sample(None, self.settings.rng(self.name, plate.calibration.digest))
        return Curve(plate, plates.frames[0], plates.by_plate(run.kept)[0]), run

    def measure(
        self, cells: Sequence[Readings], curves: list[Curve], monitor: Monitor
    ) -> Iterator[Measurement]:
        """Measure the cells that have readings on these curves' plates, a batch at a time."""
        plates = [curve.plate for curve in curves]
        frames, draws = np.array([c.frame for c in curves]), np.array([c.draws for c in curves])
        coef, sd, _ = self.pooled_regression.split(self.population_draws(self.pooled))
        means = coef[:, :1] + np.pad(coef[:, 1:], [(0, 0), (1, 0)])
        centres, spreads = means.mean(axis=0), np.sqrt(means.var(axis=0) + np.mean(sd**2))
        for start in range(0, len(cells), _BATCH):
            monitor.advance(0)
            readings, present = sample_readings(cells[start : start + _BATCH], plates)
            if len(present):
                points = Points.gather(readings)
                unit = _sample_units(self.name, points, plates, self.units)
                prior = Population(centres[unit, None], spreads[unit, None])
                quadrature = Quadrature(frames, points, self.settings.assumptions.df)
                posterior = quadrature.posterior(draws, prior, self.plates.span)
                yield Measurement(start + present, posterior, prior, unit, points, plates)

    def group_log_likelihood(self, measured: Measurement, covariates: Floats) -> Floats:
        """The log-likelihood of each of the study's groups, for new subjects, up to a constant.

        A group that had no readings of this analyte is taken to be like the pooled samples.
        """
        regression, posterior = self.regression, measured.posterior
        coef, sd, subject_sd = regression.split(self.population_draws(self.grouped))
        others = np.hstack(
            [covariates[measured.present], np.eye(len(self.units))[measured.unit, 1:]]
        )
        adjustment = others @ coef[:, regression.n_groups :].T
        pooled_density = measured.prior.log_density(posterior.nodes)
        result = np.zeros((len(others), len(regression.study.group_names)))
        for k, group in enumerate(regression.groups):
            means = adjustment + coef[:, k]
            variance = means.var(axis=1, keepdims=True) + np.mean(sd[:, k] ** 2 + subject_sd**2)
            prior = Population(means.mean(axis=1, keepdims=True), np.sqrt(variance))
            reweighted = posterior.reweighted(prior.log_density(posterior.nodes) - pooled_density)
            result[:, group] = reweighted.log_evidence - posterior.log_evidence
        return result


def _sample_units(
    name: str, points: Points, plates: Sequence[Plate], units: list[str]
) -> Positions:
    of_point = np.array([units.index(plate.calibration.unit) for plate in plates])[points.plate]
    unit = np.zeros(points.sample.max() + 1, np.intp)
    unit[points.sample] = of_point
    if (clash := unit[points.sample] != of_point).any():
        shared = points.plate[points.sample == points.sample[clash.argmax()]]
        stated = {plates[k].calibration.plate: plates[k].calibration.unit for k in shared}
        raise ValueError(
            f"A sample's {name!r} was read on plates with different units, {stated}. Restate "
            "their standards in one unit with read_plates(standards=...)."
        )
    return unit

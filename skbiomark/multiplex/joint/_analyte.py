"""Fit one analyte, and measure samples with that fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats, Positions
from ..._core.jobs import Monitor
from ..._core.mcmc.chains import Targets
from ..conventional._curve import fit_standard_curve
from ..wells._calibration import Calibration, Readings
from ._plates import Assumptions, Plate, PlateSet, Points, sample_readings
from ._quadrature import ConcentrationPosterior, Quadrature
from ._regression import Regression, SampleDesign
from ._sample_prior import PredictiveLaw, SamplePrior, TypicalCurve
from ._sampling import AnalyteRun, AnalyteSampler

# Samples are integrated this many at a time, to bound memory.
_BATCH = 64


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

    @cached_property
    def response(self) -> TypicalCurve:
        return TypicalCurve.tabulate(self.frame, self.draws, self.plate.log_concentration)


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
    prior: SamplePrior
    plates: list[Plate]
    quadrature: Quadrature
    draws: Floats

    def log_evidence(self) -> Floats:
        """Of each sample's signals, under the population alone."""
        prior = replace(self.prior, believes_wells=False)
        return self.quadrature.posterior(self.draws, prior).log_evidence

    @property
    def range_flags(self) -> NDArray[np.str_]:
        """A sample is "ok" if any of its dilutions is."""
        points = self.prior.points
        lowest, highest, hook = np.array(
            [[p.curve.lowest, p.curve.highest, p.curve.hook_signal + p.shift] for p in self.plates]
        )[points.plate].T
        in_well = np.exp(self.posterior.mean[points.sample] + points.offset)
        on_hook = np.maximum.reduceat(points.signal, points.bounds[:-1]) >= hook
        rank = np.select([in_well < lowest, in_well > highest, on_hook], [2, 3, 1], 0)
        best = np.full(len(self.present), 3)
        np.minimum.at(best, points.sample, rank)
        return np.array(["ok", "hook", "extrapolated_low", "extrapolated_high"])[best]


@dataclass(frozen=True)
class AnalyteFit:
    """`pooled` never sees groups, covariates or subjects, and gives curves and concentrations.

    `grouped` gives comparisons. They are one run when there is nothing to compare. `offsets` are
    minus the logs of the greatest and the least dilution.
    """

    name: str
    settings: Settings
    plates: PlateSet
    units: list[str]
    offsets: Floats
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

        def run(study: SampleDesign, label: str) -> tuple[AnalyteRun, Regression]:
            regression = Regression.build(study, present, unit)
            sampler = AnalyteSampler(plates, points, regression, settings.assumptions.df)
            return sampler.sample(settings.targets, settings.rng(name, label), monitor), regression

        pooled = run(SampleDesign.pooled(len(cells)), "pooled")
        grouped = pooled if study.is_pooled else run(study, "grouped")
        offsets = np.array([points.offset.min(), points.offset.max()])
        return cls(name, settings, plates, units, offsets, *pooled, *grouped)

    @property
    def runs(self) -> dict[str, AnalyteRun]:
        return {"pooled": self.pooled} | (
            {} if self.grouped is self.pooled else {"grouped": self.grouped}
        )

    @property
    def curves(self) -> list[Curve]:
        draws = self.plates.by_plate(self.pooled.curves)
        return list(map(Curve, self.plates.plates, self.plates.frames, draws))

    @cached_property
    def limits(self) -> Floats:
        """The undiluted log concentrations past which no plate's signal responds."""
        responsive = np.concatenate([curve.response.responsive for curve in self.curves])
        ends = [responsive.min(), responsive.max()] if len(responsive) else self.plates.span
        return np.array(ends) - self.offsets[::-1]

    def calibrate(self, plate: Plate, monitor: Monitor) -> tuple[Curve, AnalyteRun]:
        """Fit a new plate from its own standards and blanks."""
        if plate.calibration.unit not in self.units:
            raise ValueError(
                f"Plate {plate.calibration.plate!r} gives {self.name!r} in "
                f"{plate.calibration.unit!r}, but it was fitted in {self.units}. Restate its "
                "standards with read_plates(standards=...)."
            )
        plates = PlateSet.assemble([plate], self.settings.assumptions)
        plates = plates.informed_by(self.plates.by_plate(self.pooled.curves))
        no_points = Points.gather(np.empty((0, 5)))
        sampler = AnalyteSampler(plates, no_points, None, self.settings.assumptions.df)
        rng = self.settings.rng(self.name, plate.calibration.digest)
        run = sampler.sample(self.settings.targets, rng, monitor)
        return Curve(plate, plates.frames[0], plates.by_plate(run.curves)[0]), run

    def measure(
        self, cells: Sequence[Readings], curves: list[Curve], monitor: Monitor
    ) -> Iterator[Measurement]:
        """Measure the cells that have readings on these curves' plates, a batch at a time."""
        plates, responses = [curve.plate for curve in curves], [curve.response for curve in curves]
        frames, draws = np.array([c.frame for c in curves]), np.array([c.draws for c in curves])
        regression = self.pooled_regression
        law = regression.law(self.pooled.population, 0).predictive(len(regression.group))
        table = PredictiveLaw.tabulate(law)
        shifts = np.append(0, self.pooled.population[:, 1 : len(self.units)].mean(axis=0))
        for start in range(0, len(cells), _BATCH):
            monitor.advance(0)
            readings, present = sample_readings(cells[start : start + _BATCH], plates)
            if len(present):
                points = Points.gather(readings)
                unit = _sample_units(self.name, points, plates, self.units)
                prior = SamplePrior(table, shifts[unit], points, responses)
                quadrature = Quadrature(frames, points, self.settings.assumptions.df)
                posterior = quadrature.posterior(draws, prior)
                yield Measurement(start + present, posterior, prior, plates, quadrature, draws)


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

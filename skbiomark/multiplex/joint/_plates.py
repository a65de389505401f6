"""One analyte's plates and readings as the kernels take them, with priors scaled to the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats, Positions
from ..conventional._curve import StandardCurve
from ..wells._calibration import Calibration, Readings

# These orders are those of _ext/multiplex/assay.pxd.
LEVEL, LOG_SLOPE, LOG_BEND, LOG_ASYMMETRY, LOG_FLOOR, LOG_CV, BLANK_OFFSET = range(7)
PER_PLATE, LOG_BACKGROUND_CV, POWER = 7, 7, 8
ANCHOR, DIRECTION, LOG_REFERENCE, SWITCH_AT, ASYMMETRIC = range(5)

# The mean and standard deviation of a pool's average, and the typical scatter of its plates.
_PLATE_PRIOR = np.array(
    [
        [np.nan, 1.5, 0.25],
        [np.log(0.7), 0.7, 0.1],
        [-1.0, 1.5, 0.3],
        [0.0, 0.7, 0.25],
        [np.nan, 1.5, 0.3],
        [np.log(0.07), 1.0, 0.25],
        [0.0, 0.05, 0.03],
    ]
)
_NOISE_PRIOR = np.array([[np.log(0.1), 0.8], [0.85, 0.2]])
# The anchor is where the signal has made this share of its rise over the standards.
_ANCHOR_SHARE = 0.25
# A competitive assay's blanks are standards this far, in log units, below the lowest.
_ZERO_DEPTH = 25


@dataclass(frozen=True)
class Assumptions:
    """The estimator's validated choices about curves and errors."""

    is_asymmetric: bool
    switches_variance: bool
    df: float


@dataclass(frozen=True)
class Plate:
    """A usable calibration. `shift` is added to every signal if some would not be positive."""

    calibration: Calibration
    curve: StandardCurve
    shift: float
    floor: float
    blanks_are_floor: bool
    # Per level of the standards, ordered by rising signal.
    log_concentration: Floats
    log_net: Floats

    @classmethod
    def describe(cls, calibration: Calibration, curve: StandardCurve) -> Self:
        used = calibration.concentration <= curve.highest
        levels, level = np.unique(calibration.concentration[used], return_inverse=True)
        signal, blanks = calibration.signal[used], calibration.blank_signal
        typical = np.array([np.median(signal[level == k]) for k in range(len(levels))])
        step = 1 if curve.rising else -1
        levels, typical = levels[::step], np.maximum.accumulate(typical[::step])
        at_floor = bool(blanks.size) and (
            curve.rising or np.median(blanks) < typical[[0, -1]].mean()
        )
        low = np.sort(np.concatenate([signal, blanks]))[:4]
        shift = 0.0
        if low[0] <= 0:
            shift = 5 * max(np.ptp(low), np.ptp(signal) / 1e4) - low[0]
        floor = (
            min(np.median(blanks), typical[0]) + shift if at_floor else 0.7 * (typical[0] + shift)
        )
        net = np.maximum(typical + shift - floor, floor / 100)
        return cls(calibration, curve, shift, floor, at_floor, np.log(levels), np.log(net))

    @property
    def pool(self) -> tuple[str, str, bool]:
        return self.calibration.unit, self.calibration.curve, self.curve.rising

    @property
    def anchor(self) -> float:
        level = self.log_net[-1] + np.log(_ANCHOR_SHARE)
        return float(np.interp(level, self.log_net, self.log_concentration))

    def log_net_at(self, x: float) -> float:
        order = np.argsort(self.log_concentration)
        return float(np.interp(x, self.log_concentration[order], self.log_net[order]))


@dataclass(frozen=True)
class Points:
    """Readings, gathered into points that share a plate and a concentration.

    A standard has `sample` -1 and its log concentration as `offset`; an unknown's offset is minus
    its log dilution. Point k owns the readings from `bounds[k]` to `bounds[k + 1]`.
    """

    plate: Positions
    sample: Positions
    offset: Floats
    bounds: Positions
    signal: Floats
    n_wells: Floats

    @classmethod
    def gather(cls, readings: Floats) -> Self:
        """Take rows of (plate, sample, offset, signal, n_wells), with equal points adjacent."""
        plate, sample, offset, signal, n_wells = np.array(readings.T, order="C")
        is_first = np.ones(len(readings), bool)
        is_first[1:] = (readings[1:, :3] != readings[:-1, :3]).any(axis=1)
        starts = np.flatnonzero(is_first)
        bounds = np.append(starts, len(readings))
        plate, sample = plate[starts].astype(np.intp), sample[starts].astype(np.intp)
        return cls(plate, sample, offset[starts], bounds, signal, n_wells)

    @property
    def n_samples(self) -> int:
        return int(self.sample.max(initial=-1)) + 1

    @property
    def firsts(self) -> Positions:
        """Each sample's first point."""
        return np.flatnonzero(np.diff(self.sample, prepend=-1))

    @property
    def average_signal(self) -> Floats:
        return np.add.reduceat(self.signal, self.bounds[:-1]) / np.diff(self.bounds)


def sample_readings(
    cells: Sequence[Readings], plates: Sequence[Plate]
) -> tuple[Floats, NDArray[np.intp]]:
    """Return the readings on these plates as rows for `Points`, and the cells that have any.

    Samples are numbered among those cells.
    """
    position: Mapping[Calibration, int] = {plate.calibration: k for k, plate in enumerate(plates)}
    plate = np.array([position.get(c, -1) for cell in cells for c in cell.calibrations], np.intp)
    owner = np.repeat(np.arange(len(cells)), [len(cell.calibrations) for cell in cells])
    dilution, signal, n_wells = (
        np.concatenate([getattr(cell, name) for cell in cells])[plate >= 0]
        for name in ("dilution", "signal", "n_wells")
    )
    present, sample = np.unique(owner[plate >= 0], return_inverse=True)
    plate = plate[plate >= 0]
    signal = signal + np.array([each.shift for each in plates])[plate]
    readings = np.column_stack([plate, sample, -np.log(dilution), signal, n_wells])
    return readings[np.lexsort([signal, dilution, plate, sample])], present


@dataclass(frozen=True)
class PlateSet:
    """Plates that are fitted together. Those of a pool are adjacent."""

    plates: list[Plate]
    frames: Floats
    pool_bounds: Positions
    priors: Floats
    noise_prior: Floats
    standards: Points
    blank_plate: Positions
    log_blank: Floats
    blank_n_wells: Floats

    @classmethod
    def assemble(cls, plates: Sequence[Plate], assumptions: Assumptions) -> Self:
        plates = sorted(plates, key=lambda p: (p.pool, p.calibration.plate, p.calibration.digest))
        frames, priors, bounds = [], [], [0]
        for _, members in groupby(plates, key=lambda plate: plate.pool):
            pool = list(members)
            anchor = float(np.median([plate.anchor for plate in pool]))
            for plate in pool:
                switches = assumptions.switches_variance and plate.curve.rising
                switch_at = np.log(plate.curve.lowest) if switches else -np.inf
                direction = 1 if plate.curve.rising else -1
                frames.append(
                    [
                        anchor,
                        direction,
                        plate.log_net_at(anchor),
                        switch_at,
                        assumptions.is_asymmetric,
                    ]
                )
            prior = _PLATE_PRIOR.copy()
            prior[LEVEL, 0] = np.mean([plate.log_net_at(anchor) for plate in pool])
            prior[LOG_FLOOR, 0] = np.mean([np.log(plate.floor) for plate in pool])
            priors.append(prior)
            bounds.append(len(frames))

        standards, blanks = zip(
            *(_known_wells(k, plate) for k, plate in enumerate(plates)), strict=True
        )
        blank_plate, log_blank, blank_n_wells = np.concatenate(blanks, axis=1)
        return cls(
            plates,
            np.array(frames, float),
            np.array(bounds, np.intp),
            np.array(priors),
            _NOISE_PRIOR,
            Points.gather(np.concatenate(standards)),
            blank_plate.astype(np.intp),
            log_blank,
            blank_n_wells,
        )

    def informed_by(self, draws: Floats) -> Self:
        """Centre the priors on noise on other plates' `draws[plate, draw, parameter]`.

        A plate's two blanks and its duplicates say little about noise.
        """
        mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
        priors = self.priors.copy()
        priors[:, LOG_CV, :2] = mean[LOG_CV], np.hypot(sd[LOG_CV], _PLATE_PRIOR[LOG_CV, 2])
        return replace(
            self, priors=priors, noise_prior=np.column_stack([mean, 1.5 * sd])[PER_PLATE:]
        )

    @property
    def n_parameters(self) -> int:
        return len(self.plates) * PER_PLATE + 2

    @property
    def n_with_pools(self) -> int:
        """The length of a position, which ends with each pool's means and log scatters."""
        return self.n_parameters + 2 * PER_PLATE * len(self.priors)

    @property
    def span(self) -> tuple[float, float]:
        """The range of the standards' log concentrations."""
        curves = [plate.curve for plate in self.plates]
        return np.log(min(c.lowest for c in curves)), np.log(max(c.highest for c in curves))

    def first_guess(self) -> Floats:
        guess = np.repeat(self.priors[:, :, 0], np.diff(self.pool_bounds), axis=0)
        guess[:, LEVEL] = self.frames[:, LOG_REFERENCE]
        guess[:, LOG_FLOOR] = np.log([plate.floor for plate in self.plates])
        # Starting with wide errors keeps good wells from being taken for outliers.
        guess[:, LOG_CV] = np.log(0.3)
        pools = [
            [own.mean(axis=0), np.log(prior[:, 2])]
            for own, prior in zip(np.split(guess, self.pool_bounds[1:-1]), self.priors, strict=True)
        ]
        noise = [np.log(0.3), self.noise_prior[1, 0]]
        return np.concatenate([guess.ravel(), noise, np.ravel(pools)])

    def rough_concentrations(self, points: Points) -> Floats:
        """Each sample's log concentration, by interpolation between the standards."""
        found, signal = np.empty(len(points.plate)), points.average_signal
        for k, plate in enumerate(self.plates):
            own = points.plate == k
            log_net = np.log(np.maximum(signal[own] - plate.floor, plate.floor / 10))
            found[own] = np.interp(log_net, plate.log_net, plate.log_concentration)
        return np.bincount(points.sample, found - points.offset) / np.bincount(points.sample)

    def by_plate(self, positions: Floats) -> Floats:
        """Turn rows of sampler positions into `draws[plate, draw, parameter]`."""
        count = len(self.plates)
        draws = np.empty((count, len(positions), PER_PLATE + 2))
        own = positions[:, : count * PER_PLATE].reshape(len(positions), count, PER_PLATE)
        draws[:, :, :PER_PLATE] = own.transpose(1, 0, 2)
        draws[:, :, PER_PLATE:] = positions[:, count * PER_PLATE :][:, :2]
        return draws


def _known_wells(position: int, plate: Plate) -> tuple[Floats, Floats]:
    """Return the standards as rows for `Points`, and the blanks as (plate, log signal, count)."""
    calibration = plate.calibration
    used = calibration.concentration <= plate.curve.highest
    x = np.log(calibration.concentration[used])
    wells = np.array([x, calibration.signal[used] + plate.shift, calibration.n_wells[used]])
    blanks = np.array([calibration.blank_signal + plate.shift, calibration.blank_n_wells])
    if not plate.blanks_are_floor:
        zeros = np.vstack([np.full(blanks.shape[1], x.min() - _ZERO_DEPTH), blanks])
        wells, blanks = np.hstack([wells, zeros]), blanks[:, :0]
    standards = np.column_stack([np.tile([position, -1], (wells.shape[1], 1)), wells.T])
    return standards, np.array([np.full(blanks.shape[1], position), np.log(blanks[0]), blanks[1]])


def curve_parameters(plates: PlateSet, draws: Floats) -> dict[str, Floats]:
    """Return the 5PL in its usual form, lower + (upper - lower) / (1 + (x / midpoint)^slope)^g.

    `draws` and the results run over plates and then draws.
    """
    frame = plates.frames.T[:, :, None]
    log_asymmetry = frame[ASYMMETRIC] * draws[..., LOG_ASYMMETRY]
    asymmetry, logit = np.exp(log_asymmetry), draws[..., LOG_BEND] + log_asymmetry
    rate = frame[DIRECTION] * np.exp(draws[..., LOG_SLOPE]) * (1 + np.exp(logit)) / asymmetry
    lower = np.exp(draws[..., LOG_FLOOR]) - [[plate.shift] for plate in plates.plates]
    # A curve that never bends has an upper asymptote and a midpoint that are all but infinite.
    log_span = np.minimum(draws[..., LEVEL] + asymmetry * np.log1p(np.exp(-logit)), 80)
    parameters = {
        "lower": lower,
        "upper": lower + np.exp(log_span),
        "midpoint": np.exp(np.clip(frame[ANCHOR] - logit / rate, -80, 80)),
        "slope": -rate,
        "asymmetry": asymmetry,
        "cv": np.exp(draws[..., LOG_CV]),
    }
    if not frame[ASYMMETRIC].any():
        del parameters["asymmetry"]
    return parameters

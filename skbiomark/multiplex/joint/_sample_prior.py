"""The prior under which a sample's concentration is measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ..._core.arrays import Floats, Positions
from ..._ext.multiplex.assay import mean_and_variance
from ._plates import Points
from ._population import Mixture

# Where a well measures log concentration to better than this standard error, the prior's density
# is raised by this much, so that no population can overrule the well.
_USEFUL_ERROR, _BELIEF = 0.5, 0.1
# For a reading within the standards, the population's density is capped at this, and fades from
# this many log units beyond them. A cohort far past the curve's end then has no say.
_MOST_DENSITY, _REACH = 0.5, 1.0
# Curves are tabulated this far past their standards, in log units.
_MARGIN, _N_STEPS = 12, 400
_N_LAW_NODES = 200


@dataclass(frozen=True)
class TypicalCurve:
    """A plate's mean `signal`, and one well's `information`, at each `x`."""

    x: Floats
    signal: Floats
    variance: Floats
    information: Floats
    lowest: float
    highest: float

    @classmethod
    def tabulate(cls, frame: Floats, draws: Floats, standards: Floats) -> Self:
        x = np.linspace(standards.min() - _MARGIN, standards.max() + _MARGIN, _N_STEPS)
        (signal,), (variance,) = mean_and_variance(frame, draws.mean(axis=0, keepdims=True), x)
        information = np.gradient(signal, x[1] - x[0]) ** 2 / variance
        return cls(x, signal, variance, information, standards.min(), standards.max())

    def invert(self, signal: Floats) -> Floats:
        sign = np.sign(self.signal[-1] - self.signal[0])
        return np.interp(sign * signal, sign * self.signal, self.x)

    @property
    def responsive(self) -> Floats:
        """The values of `x` at which the signal is half an SD from both its ends."""
        gap = np.abs(self.signal - self.signal[[0, -1], None]).min(axis=0)
        return self.x[gap**2 > self.variance / 4]


@dataclass(frozen=True)
class PredictiveLaw:
    """The density of a new sample's log concentration at `nodes`, and some of its quantiles."""

    nodes: Floats
    log_density: Floats
    landmarks: Floats

    @classmethod
    def tabulate(cls, law: Mixture) -> Self:
        scores = 1.7 * ndtri((np.arange(9) + 0.5) / 9)
        points = np.sort(law.centre + law.sd * scores[:, None], axis=None)
        even = np.linspace(points[0] - 15, points[-1] + 15, _N_LAW_NODES // 4)
        nodes = np.sort(np.append(even, points[:: len(points) // _N_LAW_NODES]))
        return cls(nodes, law.log_density(nodes), np.quantile(points, np.linspace(0, 1, 24)))


@dataclass(frozen=True)
class SamplePrior:
    """The population's law, moved by each sample's `shift`, and kept from overruling its wells.

    That is by `believes_wells`, without which it is the law itself and integrates to 1.
    """

    law: PredictiveLaw
    shift: Floats
    points: Points
    responses: list[TypicalCurve]
    believes_wells: bool = True

    def log_density(self, nodes: Floats) -> Floats:
        """`nodes` has a row per sample."""
        law = np.interp(nodes - self.shift[:, None], self.law.nodes, self.law.log_density)
        if not self.believes_wells:
            return law
        in_well = nodes[self.points.sample] + self.points.offset[:, None]
        information, beyond = np.empty((2, *in_well.shape))
        for response, own in self._by_plate:
            information[own] = np.interp(in_well[own], response.x, response.information, 0, 0)
            beyond[own] = np.maximum(
                response.lowest - in_well[own], in_well[own] - response.highest
            )
        excess = np.maximum(np.minimum.reduceat(beyond, self.points.firsts) - _REACH, 0)
        restrained = np.minimum(law, np.log(_MOST_DENSITY)) - 2 * excess**2
        law = np.where(self._is_in_range[:, None], restrained, law)
        clarity = (np.maximum.reduceat(information, self.points.firsts) * _USEFUL_ERROR**2) ** 2
        return np.logaddexp(law, np.log(_BELIEF * clarity / (1 + clarity) + 1e-300))

    def landmarks(self) -> Floats:
        """Rising values for each sample, which come near every mode of its posterior."""
        points = self.points
        found, error = np.empty((2, len(points.plate), 2))
        ends = np.column_stack([points.bounds[:-1], points.bounds[1:] - 1])
        for response, own in self._by_plate:
            found[own] = response.invert(points.signal[ends[own]])
            error[own] = (np.interp(found[own], response.x, response.information) + 0.5) ** -0.5
        # Of a sample's points, the most precise speaks for it.
        best = np.lexsort([error.min(axis=1), points.sample])[self.points.firsts]
        steps = np.array([-12, -6, -3, -1.5, -0.5, 0.5, 1.5, 3, 6, 12])
        near = (found - points.offset[:, None])[best, :, None] + error[best, :, None] * steps
        marks = np.hstack([near.reshape(len(best), -1), self.law.landmarks + self.shift[:, None]])
        even = np.linspace(marks.min(axis=1) - 3, marks.max(axis=1) + 3, 52, axis=1)
        return np.sort(np.hstack([marks, even]))

    @cached_property
    def _is_in_range(self) -> NDArray[np.bool_]:
        signal, is_within = self.points.average_signal, np.empty(len(self.points.plate), bool)
        for response, own in self._by_plate:
            found = response.invert(signal[own])
            is_within[own] = (response.lowest <= found) & (found <= response.highest)
        return np.logical_or.reduceat(is_within, self.points.firsts)

    @cached_property
    def _by_plate(self) -> list[tuple[TypicalCurve, Positions]]:
        plate = self.points.plate
        return [(self.responses[k], np.flatnonzero(plate == k)) for k in np.unique(plate)]

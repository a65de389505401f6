"""The nodes over which the sampler sums out each sample's concentration."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Positions
from ..._ext.multiplex.assay import mean_and_variance
from ._plates import PlateSet, Points

# Nodes are this many standard errors of log concentration apart, under a low draw of the noise,
_SPACING = 1.3
# and no further than this where the signal says nothing.
_WIDEST = 0.4
# How far past the standards the lattice is fitted to the curves, and how far it goes on evenly.
_FITTED_MARGIN, _EVEN_MARGIN = 10, 30
_FINE_STEP = 0.1


@dataclass(frozen=True)
class Lattice:
    """A series is the set of dilutions, each on its plate, at which a sample was read.

    The samples of a series share its nodes, which are log concentrations in the wells of its
    first dilution: a sample's own plus its `shift`. `finest` is the least prior variance that the
    nodes can resolve, at each of them.
    """

    points: Points
    nodes: Floats
    log_widths: Floats
    node_bounds: Positions
    dilution_plate: Positions
    dilution_offset: Floats
    dilution_bounds: Positions
    series: Positions
    first_point: Positions
    shift: Floats
    finest: Floats

    @classmethod
    def lay(cls, plates: PlateSet, points: Points, positions: Floats) -> Self:
        """Space the nodes to suit these rough posterior draws."""
        first_point = np.flatnonzero(np.diff(points.sample, prepend=-1))
        shift = points.offset[first_point]
        relative = (points.offset - shift[points.sample]).round(9)
        dilutions = list(zip(points.plate.tolist(), relative.tolist(), strict=True))
        numbers: dict[tuple[tuple[int, float], ...], int] = {}
        ends = [*first_point[1:], len(dilutions)]
        series = np.array(
            [
                numbers.setdefault(tuple(dilutions[a:b]), len(numbers))
                for a, b in zip(first_point, ends, strict=True)
            ],
            np.intp,
        )

        low, high = plates.span
        x = np.arange(
            low - _FITTED_MARGIN + relative.min(),
            high + _FITTED_MARGIN - relative.min(),
            _FINE_STEP,
        )
        information = _information(plates, positions, x)
        n_wells = np.add.reduceat(points.n_wells, points.bounds[:-1])
        nodes = []
        for number, members in enumerate(numbers):
            own = series == number
            total = sum(
                np.median(n_wells[first_point[own] + k])
                * np.interp(x + offset, x, information[plate])
                for k, (plate, offset) in enumerate(members)
            )
            density = np.sqrt(total / _SPACING**2 + 1 / _WIDEST**2)
            nodes.append(_spread_nodes(x, density))
        widths = np.concatenate([np.gradient(each) for each in nodes])
        return cls(
            points,
            np.concatenate(nodes),
            np.log(widths),
            np.cumsum([0, *map(len, nodes)], dtype=np.intp),
            np.array([plate for members in numbers for plate, _ in members], np.intp),
            np.array([offset for members in numbers for _, offset in members]),
            np.cumsum([0, *map(len, numbers)], dtype=np.intp),
            series,
            first_point,
            shift,
            0.6 * widths**2,
        )

    def dilution_nodes(self) -> list[Floats]:
        """Each dilution's log concentrations in the well."""
        by_series = np.split(self.nodes, self.node_bounds[1:-1])
        owners = np.repeat(np.arange(len(by_series)), np.diff(self.dilution_bounds))
        return [
            by_series[k] + offset for k, offset in zip(owners, self.dilution_offset, strict=True)
        ]


def _information(plates: PlateSet, positions: Floats, x: Floats) -> Floats:
    """What one well of each plate says about log concentration, under a favourable draw."""
    draws = plates.by_plate(positions)
    information = np.empty((len(draws), len(x)))
    for k, frame in enumerate(plates.frames):
        mean, variance = mean_and_variance(frame, draws[k], x)
        slopes = np.gradient(np.array([mean, np.log(variance)]), _FINE_STEP, axis=2)
        information[k] = np.sort(slopes[0] ** 2 / variance + slopes[1] ** 2 / 2, axis=0)[-2]
    return information


def _spread_nodes(x: Floats, density: Floats) -> Floats:
    x = np.concatenate([[x[0] - _EVEN_MARGIN], x, [x[-1] + _EVEN_MARGIN]])
    density = np.concatenate([[1 / _WIDEST], density, [1 / _WIDEST]])
    count = np.append(0, np.cumsum(np.diff(x) * (density[1:] + density[:-1]) / 2))
    # The kernel takes nodes four at a time.
    return np.interp(np.arange(count[-1] // 4 * 4), count, x)

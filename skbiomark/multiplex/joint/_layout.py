"""An analyte's readings, laid out for the sampler's vector loops."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Positions
from ._plates import Points

# Each plate's standards, and its unknowns, are padded to a multiple of this many pairs.
_LANES = 4
# A pair of no weight, in the order of `_describe_pairs`.
_PADDING = np.array([0.0, 0, 0, 0, 0, 0, 1, 1, 0])


@dataclass(frozen=True)
class ReadingLayout:
    """Each column of `readings` is a pair of replicates, or a lone reading.

    Plate k owns the pairs from `pair_bounds[k]`, of which the unknowns start at `first_unknown[k]`.
    Samples are renumbered: `order` gives their numbers in `Points`. Those read on plate k alone
    start at `sample_bounds[k]`, and those read on several plates come last. Sample i's pairs are
    `own_pairs[own_bounds[i]:own_bounds[i + 1]]`. Standards and padding belong to one more sample.
    `first_plate` and `first_offset` describe each sample's first point.
    """

    readings: Floats
    pair_sample: Positions
    pair_bounds: Positions
    first_unknown: Positions
    order: Positions
    sample_bounds: Positions
    own_bounds: Positions
    own_pairs: Positions
    first_plate: Positions
    first_offset: Floats

    @classmethod
    def build(cls, n_plates: int, standards: Points, unknowns: Points, df: float) -> Self:
        count = unknowns.n_samples
        home = np.zeros(count, np.intp)
        home[unknowns.sample] = unknowns.plate
        home[unknowns.sample[home[unknowns.sample] != unknowns.plate]] = n_plates
        order = np.argsort(home, kind="stable")
        number = np.append(np.argsort(order), count)

        (known, known_point), (unknown, point) = (
            _describe_pairs(points, df) for points in (standards, unknowns)
        )
        segment = np.append(2 * standards.plate[known_point], 2 * unknowns.plate[point] + 1)
        sample = number[np.append(standards.sample[known_point], unknowns.sample[point])]
        n_padding = -np.bincount(segment, minlength=2 * n_plates) % _LANES
        segment = np.append(segment, np.repeat(np.arange(2 * n_plates), n_padding))
        sample = np.append(sample, np.full(n_padding.sum(), count))
        readings = np.hstack([known, unknown, np.tile(_PADDING[:, None], n_padding.sum())])

        columns = np.lexsort([sample, segment])
        bounds = np.searchsorted(segment[columns], np.arange(2 * n_plates + 1))
        own_pairs = np.argsort(sample[columns], kind="stable")
        return cls(
            np.ascontiguousarray(readings[:, columns]),
            sample[columns],
            bounds[::2].copy(),
            bounds[1::2].copy(),
            order,
            np.searchsorted(home[order], np.arange(n_plates + 1)),
            np.searchsorted(np.sort(sample), np.arange(count + 1)),
            own_pairs,
            unknowns.plate[unknowns.firsts][order],
            unknowns.offset[unknowns.firsts][order],
        )


def _describe_pairs(points: Points, df: float) -> tuple[Floats, Positions]:
    """Return the rows that _ext/multiplex/assay_wells.pyx names, and each pair's point."""
    owner = np.repeat(np.arange(len(points.plate)), np.diff(points.bounds))
    first = np.flatnonzero((np.arange(len(owner)) - points.bounds[owner]) % 2 == 0)
    point = owner[first]
    last = np.minimum(first + 1, points.bounds[point + 1] - 1)
    signals = points.signal[[first, last]]
    weights = np.array([points.n_wells[first], points.n_wells[last] * (last - first)])
    average = (weights * signals).sum(axis=0) / weights.sum(axis=0)
    # Under t errors, replicates that disagree leave their average less certain.
    error_share = 1 / (weights.sum(axis=0) * (1 + (last - first) / df))
    discord = (weights * (signals - average) ** 2).sum(axis=0) / df
    rows = [points.offset[point], signals, weights, last - first + 1, average, error_share, discord]
    return np.vstack(rows), point

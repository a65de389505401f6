"""Summarize each region's usable cells, and count the others."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray

from ..._ext.cells.order_statistics import all_finite_above
from ._intensities import Intensities, map_in_threads, starts_of
from ._scales import Scale

# Gives a row for each region, none of which is empty.
Summary: TypeAlias = Callable[[Intensities, Scale], NDArray[Any]]

USED, MISSING, INFINITE, TOO_LOW = range(4)


@dataclass(frozen=True)
class Tally:
    """One marker's summary, and its four counts of cells, for each region.

    Faults are counted and not raised, so that one message can cover a whole study.
    """

    rows: NDArray[Any]
    counts: NDArray[np.int64]

    def take(self, regions: NDArray[np.intp]) -> Self:
        return type(self)(self.rows[regions], self.counts[regions])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        rows, counts = zip(*((part.rows, part.counts) for part in parts), strict=True)
        return cls(np.concatenate(rows), np.concatenate(counts))


def tally_markers(
    markers: Sequence[Hashable],
    load: Callable[[Hashable], Intensities],
    summary: Summary,
    scale: Scale,
    n_cells: int,
    n_jobs: int | None,
) -> list[Tally]:
    """A marker is loaded only while a thread works on it, which bounds the memory used."""
    n_threads = effective_n_jobs(n_jobs)
    if len(markers) < n_threads:
        return [tally(load(marker), summary, scale, n_threads) for marker in markers]
    return map_in_threads(
        lambda marker: tally(load(marker), summary, scale), markers, n_jobs, n_cells * len(markers)
    )


def tally(cells: Intensities, summary: Summary, scale: Scale, n_threads: int = 1) -> Tally:
    counts = np.zeros((len(cells.sizes), 4), np.int64)
    if not all_finite_above(cells.values, scale.floor):
        cells = _without_faults(cells.packed(), scale.floor, counts)
    counts[:, USED] = cells.sizes

    filled = np.flatnonzero(cells.sizes)
    n_cells = int(cells.sizes.sum())
    shares = np.arange(1, n_threads) * n_cells // n_threads
    parts = np.split(filled, np.searchsorted(np.cumsum(cells.sizes[filled]), shares))
    found = np.concatenate(
        map_in_threads(lambda part: summary(cells.select(part), scale), parts, n_threads, n_cells)
    )
    rows = np.zeros((len(counts), *found.shape[1:]), found.dtype)
    rows[filled] = found
    return Tally(rows, counts)


def _without_faults(cells: Intensities, floor: float, counts: NDArray[np.int64]) -> Intensities:
    usable = (cells.values > floor) & (cells.values < np.inf)
    rows = np.flatnonzero(~usable)
    faulty = cells.values[rows]
    faults = np.select([np.isnan(faulty), np.isinf(faulty)], [MISSING, INFINITE], TOO_LOW)
    np.add.at(counts, (np.searchsorted(cells.starts, rows, side="right") - 1, faults), 1)
    sizes = cells.sizes - counts.sum(axis=1)
    return replace(cells, values=cells.values[usable], starts=starts_of(sizes), sizes=sizes)

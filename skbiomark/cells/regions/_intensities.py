"""One marker's intensities by region, and where the regions stand among the subjects."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import NDArray

from ..._core.messages import count_of
from ._scales import Scale

Item = TypeVar("Item")
Result = TypeVar("Result")

POOLS = ("mean", "weighted", "median", "min", "max")
_FEWEST_VALUES_FOR_THREADS = 500_000


@dataclass(frozen=True)
class Regions:
    """The regions of a result, by subject. Without regions, each subject is one."""

    subjects: pd.Index
    owners: NDArray[np.int64]  # positions in `subjects`, never decreasing
    labels: pd.Index | None = None
    batches: pd.Index | None = None

    def keep(self, mask: NDArray[np.bool_]) -> Self:
        labels, batches = (None if x is None else x[mask] for x in (self.labels, self.batches))
        return type(self)(self.subjects, self.owners[mask], labels, batches)

    def describe(self, mask: NDArray[np.bool_], sizes: NDArray[np.int64]) -> list[str]:
        chosen = self.keep(mask)
        names = [repr(subject) for subject in self.subjects[chosen.owners].tolist()]
        if chosen.labels is not None:
            labels = chosen.labels.tolist()
            names = [f"{name} region {label!r}" for name, label in zip(names, labels, strict=True)]
        counts = [count_of(size, "cell") for size in sizes[mask]]
        return [f"{name} ({count})" for name, count in zip(names, counts, strict=True)]

    def pool(
        self, rows: NDArray[np.float64], how: str, sizes: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """Combine the regions' rows into a row per subject, which is NaN if it has no region."""
        counts = np.bincount(self.owners, minlength=len(self.subjects))
        if (counts == 1).all():
            return rows
        if how == "weighted":
            shares = sizes / np.bincount(self.owners, sizes)[self.owners]
            rows, how = (rows.T * shares).T, "sum"
        firsts = np.cumsum(counts) - counts
        pooled = np.full((len(counts), *rows.shape[1:]), np.nan)
        for count in np.unique(counts[counts > 0]):
            alike = counts == count
            pooled[alike] = getattr(np, how)(rows[firsts[alike, None] + np.arange(count)], axis=1)
        return pooled


@dataclass(frozen=True)
class Intensities:
    """One marker's values. They may be the caller's own, and hold cells of no region."""

    marker: Hashable
    values: NDArray[np.floating]
    starts: NDArray[np.int64]
    sizes: NDArray[np.int64]

    def select(self, regions: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return replace(self, starts=self.starts[regions], sizes=self.sizes[regions])

    def arrays(self) -> list[NDArray[np.floating]]:
        """Return a view of each region's values."""
        bounds = zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        return [self.values[start : start + size] for start, size in bounds]

    def packed(self) -> Self:
        """Return a copy that holds just the regions' values, end to end."""
        values = np.concatenate([self.values[:0], *self.arrays()])
        return replace(self, values=values, starts=starts_of(self.sizes))


def cell_arrays(cells: Intensities, scale: Scale) -> NDArray[np.object_]:
    """The summary that keeps every cell."""
    packed = cells.packed()
    arrays = replace(packed, values=scale(packed.values)).arrays()
    return np.fromiter(arrays, dtype=object, count=len(arrays))


def starts_of(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.cumsum(sizes) - sizes


def float_dtype(dtype: np.dtype) -> type[np.floating]:
    """Return the narrower of the kernels' two types that holds this one's values."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, n_values: int
) -> list[Result]:
    if effective_n_jobs(n_jobs) == 1 or len(items) == 1 or n_values < _FEWEST_VALUES_FOR_THREADS:
        return [function(item) for item in items]
    # The data stay in this process, and joblib's 10 ms of polling can be as long as the work.
    with ThreadPoolExecutor(effective_n_jobs(n_jobs)) as pool:
        return list(pool.map(function, items))

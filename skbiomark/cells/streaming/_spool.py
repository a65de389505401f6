"""Bring together cells that arrive in any order, through a temporary file if they are many."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..._ext.cells.regroup import regroup
from ..regions._intensities import Intensities, starts_of

_MOST_BYTES_IN_MEMORY = 1 << 26
_BUCKET_CELLS = 1 << 21


@dataclass(frozen=True)
class _Delivery:
    regions: NDArray[np.int32]
    sizes: NDArray[np.int32]
    places: dict[Hashable, tuple[int, np.dtype]]  # where each marker's values begin in the file


class Spool:
    """Holds cells by region. `sizes` says how many each region will have in the end."""

    def __init__(self, sizes: NDArray[np.int64]) -> None:
        self._sizes = sizes
        self._deliveries: list[_Delivery] = []

    def __enter__(self) -> Self:
        self._file = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(
        self, regions: NDArray[np.int64], sizes: NDArray[np.int64], markers: Iterable[Intensities]
    ) -> None:
        """Store more cells of some regions, which are in increasing order and end to end."""
        places = {}
        for cells in markers:
            places[cells.marker] = self._file.tell(), cells.values.dtype
            self._file.write(cells.values.data)
        self._deliveries.append(_Delivery(regions.astype(np.int32), sizes.astype(np.int32), places))

    def gathered(self, markers: Sequence[Hashable]) -> Iterator[Intensities]:
        """Yield all the cells of the first few regions for each marker, then of the next few."""
        arrived = np.zeros_like(self._sizes)
        for delivery in self._deliveries:
            arrived[delivery.regions] += delivery.sizes
        if not np.array_equal(arrived, self._sizes):
            raise ValueError("The files changed while they were being read.")
        _, firsts = np.unique(starts_of(self._sizes) // _BUCKET_CELLS, return_index=True)
        for first, stop in pairwise([*firsts.tolist(), len(self._sizes)]):
            yield from self._bucket(first, stop, markers)

    def _bucket(self, first: int, stop: int, markers: Sequence[Hashable]) -> Iterator[Intensities]:
        slices, codes = [], []
        for delivery in self._deliveries:
            low, high = np.searchsorted(delivery.regions, [first, stop])
            if low < high:
                codes.append(
                    np.repeat(delivery.regions[low:high] - first, delivery.sizes[low:high])
                )
                slices.append((delivery.places, int(delivery.sizes[:low].sum()), len(codes[-1])))
        sizes, joined = self._sizes[first:stop], np.concatenate(codes)
        for marker in markers:
            parts = []
            for places, n_before, n_cells in slices:
                offset, dtype = places[marker]
                self._file.seek(offset + n_before * dtype.itemsize)
                parts.append(np.frombuffer(self._file.read(n_cells * dtype.itemsize), dtype))
            values = regroup(np.concatenate(parts), joined, starts_of(sizes))
            yield Intensities(marker, values, starts_of(sizes), sizes)

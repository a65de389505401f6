"""A column of written titers, with each distinct cell read once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.arrays import Floats, Positions
from ..._core.messages import name_some
from ._notation import read_cell
from ._series import DilutionSeries
from ._steps import STRAY_ADVICE
from ._tally import TiterTally


class WrittenCells:
    """Row i is the column `codes[i]` of `signs` and `numbers`, which have a row per repeat.

    NaN fills the repeats that a cell lacks, and the last column, which is for the code -1.
    """

    def __init__(self, column: pd.Series, series: DilutionSeries, name: str) -> None:
        self.column, self.name = column, name
        try:
            self.codes, cells = pd.factorize(column.values)
        except TypeError:  # a list or the like, which is refused with its row
            self.codes, cells = np.arange(len(column)), column
        if column.dtype.kind in "iuf":
            self._allocate(1, len(cells))
            self.numbers[0, :-1] = np.asarray(cells, float)
        else:
            self._read(np.asarray(cells, object), series)

    def _allocate(self, n_repeats: int, n_cells: int) -> None:
        self.signs = np.zeros((n_repeats, n_cells + 1), np.int8)
        self.numbers = np.full((n_repeats, n_cells + 1), np.nan)

    def _read(self, cells: NDArray[np.object_], series: DilutionSeries) -> None:
        readings = []
        faults: dict[str, list[int]] = {}
        for slot, cell in enumerate(cells):
            try:
                readings.append(read_cell(cell, series.holds))
            except ValueError as error:
                faults.setdefault(str(error), []).append(slot)
        for reason, slots in faults.items():
            self.refuse(np.isin(np.arange(len(cells) + 1), slots)[None], reason)
        self._allocate(max(map(len, readings), default=1), len(cells))
        for slot, repeats in enumerate(readings):
            for repeat, (sign, number) in enumerate(repeats):
                self.signs[repeat, slot], self.numbers[repeat, slot] = sign, number

    def refuse(self, faulty: NDArray[np.bool_], reason: str) -> None:
        """`faulty` has the shape of `numbers`."""
        if faulty.any():
            rows = np.flatnonzero(faulty[:, self.codes].any(axis=0))
            raise ValueError(
                f"Cannot read {name_some(self.column.iloc[rows[:1]])} in {self.name} as a titer "
                f"(row{'s' * (len(rows) > 1)} {name_some(self.column.index[rows])}): {reason}."
            )

    def refuse_strays(self, strays: Floats) -> None:
        if len(strays):
            self.refuse(np.isin(self.numbers, strays), STRAY_ADVICE)

    def independent_codes(self, groupings: Iterable[pd.Series | pd.Index]) -> Positions:
        """Return the codes, but once for each subject if a subject's rows only copy one titer."""
        for labels in groupings:
            is_known = self.codes >= 0
            codes, subjects = self.codes[is_known], labels.factorize()[0][is_known] + 1
            own = np.full(subjects.max(initial=0) + 1, -1)
            own[subjects] = codes
            if (own[subjects] == codes).all() and np.count_nonzero(own >= 0) < len(codes):
                return own
        return self.codes

    def tally(self, series: DilutionSeries, codes: Positions) -> TiterTally:
        """Count the rows with these codes. Repeats share their row's count."""
        if len(codes) < self.numbers.shape[1]:  # a small part costs no pass over every cell
            slots, counts = np.unique(codes, return_counts=True)
        else:
            counts = np.bincount(codes + 1)
            slots = np.arange(-1, len(counts) - 1)
        signs, numbers = self.signs.take(slots, axis=1), self.numbers.take(slots, axis=1)
        is_counted = (numbers >= 0) & (counts > 0)
        shares = is_counted * (counts / np.maximum(is_counted.sum(axis=0), 1))
        signs, numbers = signs[is_counted], numbers[is_counted]
        return TiterTally.of(signs, series.decode(signs, numbers), shares[is_counted])

    def intervals(self, series: DilutionSeries, slots: Any) -> Floats:
        """Return the span of each cell's repeats, and their geometric mean."""
        numbers = self.numbers[:, slots]
        lower, upper, reported = series.intervals(self.signs[:, slots], numbers)
        if len(numbers) == 1:
            return np.concatenate([lower, upper, reported])
        # Counted in steps and rounded, a mean cannot fall a hair short of a threshold.
        with np.errstate(all="ignore"):
            steps = (np.log(reported) - np.log(reported[0])) / np.log(series.fold)
            mean_step = np.nansum(steps, axis=0) / (numbers >= 0).sum(axis=0)
            mean = reported[0] * series.fold ** mean_step.round(12)
        return np.array([np.fmin.reduce(lower), np.fmax.reduce(upper), mean])

"""Gather a stream's tables into blocks of a size that is efficient to summarize."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._core.jobs import Monitor
from ..readers._columns import Kinds, Piece
from ..readers._files import reading
from ..readers._objects import as_frame, joined_frame
from ..regions._selection import Selection
from ..regions._table import CellTable

Key = tuple[object, ...]

_BLOCK_VALUES = 4_000_000
_MOST_BLOCK_ROWS = 1 << 19


@dataclass
class RowBlock:
    """Tables that have been read, and the number of the piece that each came from."""

    pieces: dict[int, Piece]
    tables: list[pa.Table] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    n_rows: int = 0
    is_last: bool = False

    def fill(self, kinds: Kinds, monitor: Monitor) -> Iterator[None]:
        """Read the pieces, pausing whenever there is enough. The caller then drops some rows.

        `kinds` may lose columns on the way.
        """
        n_left = 0
        for number, piece in self.pieces.items():
            for table in piece.tables(dict(kinds)):
                enough = min(_BLOCK_VALUES // len(kinds), _MOST_BLOCK_ROWS)
                # Doubling keeps a region that is larger than a block from being grouped often.
                if self.n_rows >= max(enough, 2 * n_left):
                    yield
                    n_left = self.n_rows
                if len(table):
                    self.tables.append(table)
                    self.numbers.append(number)
                    self.n_rows += len(table)
                monitor.advance(0)
            monitor.advance(1)
        self.is_last = True
        if self.n_rows:
            yield

    def group(self, kinds: Kinds, selection: Selection) -> CellTable:
        tables = [table.select(list(kinds)) for table in self.tables]
        try:
            return CellTable(joined_frame(tables), selection, 1)
        except ValueError:
            self._blame_file(tables, selection)
            raise

    def pieces_of(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        ends = np.cumsum([len(table) for table in self.tables])
        return np.array(self.numbers)[np.searchsorted(ends, rows, side="right")]

    def drop(self, n_rows: int) -> None:
        """Forget the first rows."""
        self.n_rows -= n_rows
        while self.tables and n_rows >= len(self.tables[0]):
            n_rows -= len(self.tables.pop(0))
            del self.numbers[0]
        if n_rows:
            self.tables[0] = self.tables[0][n_rows:]

    def _blame_file(self, tables: list[pa.Table], selection: Selection) -> None:
        for number, table in zip(self.numbers, tables, strict=True):
            if path := getattr(self.pieces[number], "path", None):
                with reading(path):
                    CellTable(as_frame(table), selection, 1)


def region_keys(table: CellTable) -> list[Key]:
    return list(zip(*(key.tolist() for key in table.keys), strict=True))

"""Whatever holds the cells, as a DataFrame or as pieces to stream."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .regions._selection import Selection

if TYPE_CHECKING:
    from .readers._columns import Kind, Piece


class HasShape(Protocol):
    """A table of polars, Arrow or AnnData, none of which need be installed."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class HasSchema(Protocol):
    """A lazy table, such as an Arrow data set."""

    @property
    def schema(self) -> object: ...


FilePath: TypeAlias = str | PathLike[str]
Cells: TypeAlias = pd.DataFrame | HasShape | HasSchema | FilePath | Iterable[FilePath]
Compensate: TypeAlias = bool | pd.DataFrame | ArrayLike

_PATHS = str, PathLike, list, tuple, Iterator


def check_compensate(compensate: Compensate) -> None:
    if not isinstance(compensate, bool | np.bool_) and np.ndim(compensate) != 2:
        raise ValueError(
            f"compensate must be True, False or a spillover matrix, got {compensate!r:.80}. Read a "
            "file of one with pandas.read_csv(path, index_col=0)."
        )


@dataclass(frozen=True)
class Stream:
    """`written` ids have no type of their own. `local` pieces cannot leave this process."""

    pieces: Sequence["Piece"]
    kinds: dict[str, "Kind"]
    written: bool = False
    local: bool = False


@dataclass(frozen=True)
class Source:
    cells: Any
    layer: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    compensate: Compensate = True

    def open(self, selection: Selection, n_jobs: int | None) -> pd.DataFrame | Stream:
        kinds: dict[Any, Kind] = dict.fromkeys(selection.labels, "label")
        kinds.update(dict.fromkeys(selection.markers, "number"))
        return self._open(kinds, str(selection.subject), n_jobs)

    def collect(self, labels: Sequence[Any], numbers: Sequence[Any]) -> pd.DataFrame:
        """Return the cells in memory, with at least these columns."""
        if isinstance(self.cells, pd.DataFrame):
            return self.cells
        from .readers._objects import joined_frame

        kinds: dict[Any, Kind] = dict.fromkeys(labels, "label")
        kinds.update(dict.fromkeys(numbers, "number"))
        cells = self._open(kinds, "image", None)
        if isinstance(cells, Stream):
            cells = joined_frame([t for piece in cells.pieces for t in piece.tables(kinds)])
        return cells.assign(**{name: np.asarray(cells[name]) for name in labels})

    def _open(
        self, kinds: dict[str, "Kind"], subject: str, n_jobs: int | None
    ) -> pd.DataFrame | Stream:
        cells = self.cells
        if self.layer is not None and not self._is("anndata", "AnnData"):
            raise ValueError("layer applies only to AnnData.")
        check_compensate(self.compensate)
        if np.ndim(self.compensate) and not isinstance(cells, _PATHS):
            raise ValueError("A matrix in `compensate` applies only to FCS files.")
        if isinstance(cells, pd.DataFrame):
            return cells
        if self._is("polars", "DataFrame", "LazyFrame") or self._is(
            "pyarrow", "Table", "RecordBatch"
        ):
            return self._frame(kinds)
        if self._is("anndata", "AnnData", "Raw"):
            from .readers._anndata import matrix_pieces

            return Stream(matrix_pieces(cells, kinds, self.layer), kinds, local=True)
        if self._is("pyarrow.dataset", "Dataset"):
            from .readers._objects import dataset_pieces

            return Stream(dataset_pieces(cells, kinds), kinds)
        return self._files(kinds, subject, n_jobs)

    def plain(self, keys: list[pd.Index]) -> list[pd.Index]:
        """Drop the categories that only Arrow's encoding gave the ids."""
        if isinstance(self.cells, pd.DataFrame):
            return keys
        return [pd.Index(key.tolist(), name=key.name) for key in keys]

    def _is(self, module: str, *classes: str) -> bool:
        loaded = sys.modules.get(module)
        return any(isinstance(self.cells, getattr(loaded, name, ())) for name in classes)

    def _frame(self, kinds: dict[str, "Kind"]) -> pd.DataFrame:
        from .readers._objects import as_frame, table_of

        return as_frame(table_of(self.cells, kinds))

    def _files(self, kinds: dict[str, "Kind"], subject: str, n_jobs: int | None) -> Stream:
        given = self.cells
        is_list = isinstance(given, list | tuple | Iterator)
        paths = list(given) if is_list else [given]
        if others := [path for path in paths if not isinstance(path, str | PathLike)]:
            kind = f"{type(others[0]).__module__.partition('.')[0]}.{type(others[0]).__name__}"
            raise TypeError(
                "cells must be a pandas, polars or Arrow table, an Arrow data set, AnnData or "
                f"paths, not {'a list of ' if is_list else ''}{kind}."
            )
        from .readers._columns import ReadOptions
        from .readers._repeats import without_repeats
        from .readers._study import open_files

        files = open_files(paths, ReadOptions(self.encoding, self.decimal, self.compensate))
        for file in files:
            file.pieces(kinds)  # refuses an absent column before anything is read
        files = without_repeats(files, kinds, n_jobs)
        pieces = [piece for file in files for piece in file.pieces(kinds)]
        return Stream(pieces, kinds, written=all(file.is_written(subject) for file in files))

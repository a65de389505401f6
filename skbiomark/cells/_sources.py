"""Whatever holds the cells, as a DataFrame or as pieces to stream."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import pandas as pd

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
    layer: str | None
    decimal: str | None
    encoding: str

    def open(self, selection: Selection) -> pd.DataFrame | Stream:
        cells = self.cells
        if self.layer is not None and not self._is("anndata", "AnnData"):
            raise ValueError("layer applies only to AnnData.")
        if isinstance(cells, pd.DataFrame):
            return cells
        kinds: dict[Any, Kind] = dict.fromkeys(selection.labels, "label")
        kinds.update(dict.fromkeys(selection.markers, "number"))
        if self._is("polars", "DataFrame", "LazyFrame") or self._is(
            "pyarrow", "Table", "RecordBatch"
        ):
            return self._frame(kinds)
        if self._is("anndata", "AnnData"):
            from .readers._objects import matrix_pieces

            return Stream(matrix_pieces(cells, kinds, self.layer), kinds, local=True)
        if self._is("pyarrow.dataset", "Dataset"):
            from .readers._objects import FragmentPiece, require_columns

            require_columns(cells.schema.names, kinds)
            return Stream([FragmentPiece(f, cells.schema) for f in cells.get_fragments()], kinds)
        return self._files(kinds, str(selection.subject))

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

    def _files(self, kinds: dict[str, "Kind"], subject: str) -> Stream:
        given = self.cells
        is_list = isinstance(given, list | tuple | Iterator)
        paths = list(given) if is_list else [given]
        if others := [path for path in paths if not isinstance(path, str | PathLike)]:
            kind = f"{type(others[0]).__module__.partition('.')[0]}.{type(others[0]).__name__}"
            raise TypeError(
                "cells must be a pandas, polars or Arrow table, an Arrow data set, AnnData or "
                f"paths, not {'a list of ' if is_list else ''}{kind}."
            )
        from .readers._files import open_files

        files = open_files(paths, self.encoding, self.decimal)
        pieces = [piece for file in files for piece in file.pieces(kinds)]
        return Stream(pieces, kinds, written=all(file.is_written(subject) for file in files))

"""Pieces of AnnData objects and Arrow data sets, and tables that are already in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from ..._core.inputs.columns import absent_column
from ._columns import Kinds, conform, rows_per_table

_MOST_VALUES_SLICED = 16_000_000  # of all variables, since rows on disk are read whole


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Wrap a conformed table. Its numbers are not copied."""
    columns = {
        name: pd.arrays.ArrowExtensionArray(column)
        if pa.types.is_floating(column.type)
        else column.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return pd.DataFrame(columns, copy=False)


def require_columns(names: list[str], kinds: Kinds) -> None:
    for name in kinds:
        if name not in names:
            raise absent_column(name, names)
        if names.count(name) > 1:
            raise ValueError(f"cells has {names.count(name)} columns named {name!r}.")


@dataclass(frozen=True)
class FragmentPiece:
    """One file of a ``pyarrow.dataset``, on whatever file system and partitioning it has."""

    fragment: Any
    schema: pa.Schema
    size: int = 1 << 24  # not known without opening it

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        for batch in self.fragment.to_batches(
            schema=self.schema,
            columns=list(kinds),
            batch_size=rows_per_table(len(kinds)),
            batch_readahead=1,
            use_threads=False,
        ):
            yield conform(pa.Table.from_batches([batch]), kinds)


@dataclass(frozen=True)
class MatrixPiece:
    """Rows of an AnnData object. `variables` gives the matrix's column for some names."""

    obs: pd.DataFrame
    matrix: Any
    variables: Mapping[str, int]
    start: int
    stop: int

    @property
    def size(self) -> int:
        return 4 * (self.stop - self.start) * (len(self.variables) + 1)

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        rows = slice(self.start, self.stop)
        columns = {name: pa.array(self.obs[name].iloc[rows]) for name in kinds if name in self.obs}
        if names := [name for name in kinds if name not in columns]:
            block = self.matrix[rows][:, [self.variables[name] for name in names]]
            block = block.toarray(order="F") if sparse.issparse(block) else np.asfortranarray(block)
            columns |= dict(zip(names, block.T, strict=True))
        yield conform(pa.table(columns), kinds)


def matrix_pieces(data: Any, kinds: Kinds, layer: str | None) -> list[MatrixPiece]:
    obs, names = data.obs, data.var_names.tolist()
    if layer is not None and layer not in data.layers:
        raise ValueError(f"cells has no layer {layer!r}. Its layers are {list(data.layers)}.")
    # Labels live in obs, so only a marker can be mistaken for a column there.
    labels = {name for name, kind in kinds.items() if kind == "label" and name in obs}
    require_columns([*obs.columns, *(name for name in names if name not in labels)], kinds)
    variables = {name: names.index(name) for name in kinds if name not in obs}
    matrix: Any = (data.X if layer is None else data.layers[layer]) if variables else None
    if variables and matrix is None:
        raise ValueError(f"cells has no X. Pass one of {list(data.layers)} as `layer`.")
    if getattr(matrix, "format", None) == "csc":  # slicing its rows would read it all, each time
        matrix = matrix[:, sorted(variables.values())].tocsr()
        variables = {name: at for at, name in enumerate(sorted(variables, key=names.index))}
    width = 1 if matrix is None else matrix.shape[1]
    step = min(rows_per_table(len(kinds)), max(_MOST_VALUES_SLICED // width, 1))
    return [
        MatrixPiece(obs, matrix, variables, start, min(start + step, len(obs)))
        for start in range(0, len(obs), step)
    ]


def table_of(cells: Any, kinds: Kinds) -> pa.Table:
    """Take the wanted columns of an Arrow or polars table."""
    if isinstance(cells, pa.Table | pa.RecordBatch):
        require_columns(cells.schema.names, kinds)
        return conform(pa.table(cells), kinds)
    require_columns(cells.collect_schema().names(), kinds)
    return conform(cells.lazy().select(list(kinds)).collect().to_arrow(), kinds)

"""Pieces of Arrow data sets, and tables that are already in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from ..._core.inputs.columns import absent_column
from ._columns import Kinds, conform, rows_per_table


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Wrap a conformed table. Its numbers are not copied."""
    columns = {
        name: pd.arrays.ArrowExtensionArray(column)
        if pa.types.is_floating(column.type)
        else column.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return pd.DataFrame(columns, copy=False)


def joined_frame(tables: list[pa.Table]) -> pd.DataFrame:
    if not tables:
        raise ValueError("cells has no rows.")
    try:
        return as_frame(pa.concat_tables(tables, promote_options="permissive"))
    except pa.ArrowTypeError:
        raise ValueError(
            "The files give one column different types, such as text and integers. "
            "Ids in text files are always text."
        ) from None


def require_columns(names: list[str], kinds: Kinds) -> None:
    for name in kinds:
        if name not in names:
            raise absent_column(name, names)
        if names.count(name) > 1:
            raise ValueError(f"cells has {names.count(name)} columns named {name!r}.")


@dataclass(frozen=True)
class ScannedPiece:
    """A ``pyarrow.dataset``, or one of its files, on whatever file system it has."""

    source: Any
    options: dict[str, Any]
    size: int = 1 << 24  # not known without opening it

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        for batch in self.source.to_batches(
            columns=list(kinds),
            batch_size=rows_per_table(len(kinds)),
            batch_readahead=1,
            fragment_readahead=1,
            use_threads=False,
            **self.options,
        ):
            yield conform(pa.Table.from_batches([batch]), kinds)


def dataset_pieces(dataset: Any, kinds: Kinds) -> list[ScannedPiece]:
    require_columns(dataset.schema.names, kinds)
    try:
        return [ScannedPiece(each, {"schema": dataset.schema}) for each in dataset.get_fragments()]
    except ValueError:  # Arrow does not split a filtered data set, nor tell its filter
        return [ScannedPiece(dataset, {})]


def table_of(cells: Any, kinds: Kinds) -> pa.Table:
    """Take the wanted columns of an Arrow or polars table."""
    if isinstance(cells, pa.Table | pa.RecordBatch):
        require_columns(cells.schema.names, kinds)
        return conform(pa.table(cells), kinds)
    require_columns(cells.collect_schema().names(), kinds)
    return conform(cells.lazy().select(list(kinds)).collect().to_arrow(), kinds)

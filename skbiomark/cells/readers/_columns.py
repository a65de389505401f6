"""What every source of cells offers, and the two kinds of column that it gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# "either" leaves a column as it is stored, which in a text file is unread text.
Kind: TypeAlias = Literal["number", "label", "either"]
Kinds: TypeAlias = Mapping[str, Kind]

LABELS = pa.dictionary(pa.int32(), pa.string())
_VALUES_PER_TABLE = 6_000_000
_MOST_ROWS_PER_TABLE = 1 << 19


class Piece(Protocol):
    """Consecutive rows that any worker can read by itself."""

    @property
    def size(self) -> int:
        """Roughly how many bytes it holds."""

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        """Yield the given columns, a bounded number of rows at a time."""


@dataclass(frozen=True)
class ReadOptions:
    encoding: str
    decimal: str | None
    compensate: Any


@dataclass(frozen=True)
class Contents:
    """What opening a file tells. `n_rows` is 0 if that is not known."""

    headings: list[str]
    parts: Sequence[Piece]
    aliases: dict[str, str] = field(default_factory=dict)
    n_rows: int = 0


def rows_per_table(n_columns: int) -> int:
    return max(min(_VALUES_PER_TABLE // n_columns, _MOST_ROWS_PER_TABLE), 1)


def is_text(dtype: pa.DataType) -> bool:
    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def number_labels(column: Any) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    """Return each row's code, and the labels as text. Missing is ""."""
    encoded = pc.dictionary_encode(column if is_text(column.type) else column.cast(pa.string()))
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    labels = np.append(encoded.dictionary.fill_null("").to_numpy(zero_copy_only=False), "")
    return encoded.indices.fill_null(len(labels) - 1).to_numpy(), labels


def group_rows(columns: Sequence[Any]) -> tuple[NDArray[np.intp], list[tuple[str, ...]]]:
    """Number the rows by their combination of labels, and return the combinations."""
    codes = np.zeros(len(columns[0]), np.intp)
    groups: list[tuple[str, ...]] = [()]
    for own, labels in map(number_labels, columns):
        codes, pairs = pd.factorize(codes * len(labels) + own)
        groups = [(*groups[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs]
    return codes, groups


def conform(table: pa.Table, kinds: Kinds) -> pa.Table:
    """Give each kind few types, so that tables from different writers can be joined."""
    return pa.table({name: _conformed(table[name], name, kind) for name, kind in kinds.items()})


def _conformed(column: pa.ChunkedArray, name: str, kind: Kind) -> pa.ChunkedArray:
    dtype = column.type
    if kind != "number" and is_text(dtype):
        if kind == "either" and not pa.types.is_dictionary(dtype):
            return column.cast(pa.string())
        return pc.dictionary_encode(column).cast(LABELS)
    if pa.types.is_dictionary(dtype):
        column, dtype = column.cast(dtype.value_type), dtype.value_type
    if kind != "number":
        return column.cast(pa.int64()) if pa.types.is_integer(dtype) else column
    real = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    if not any(test(dtype) for test in real) and column.null_count < len(column):
        example = column.drop_null()[0].as_py()
        raise ValueError(f"Column {name!r} holds {dtype} values, such as {example!r}, not numbers.")
    if dtype == pa.float32():
        return column
    return column.cast(pa.float64(), safe=False)

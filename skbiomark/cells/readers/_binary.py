"""Pieces of Parquet and Feather files, whose columns have types of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

from ._columns import Contents, Kinds, conform, is_text, rows_per_table

_PIECE_ROWS = 1 << 19
_PIECE_BYTES = 1 << 24
_BUFFER_BYTES = 1 << 16


@dataclass(frozen=True)
class ParquetPiece:
    path: Path
    texts: frozenset[str]
    row_groups: list[int]
    size: int

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        labels = [name for name, kind in kinds.items() if kind != "number" and name in self.texts]
        options = {"read_dictionary": labels, "buffer_size": _BUFFER_BYTES, "pre_buffer": False}
        with _trusting_metadata(), pq.ParquetFile(self.path, **options) as file:
            n_rows = rows_per_table(len(kinds))
            for batch in file.iter_batches(n_rows, self.row_groups, list(kinds), use_threads=False):
                yield _validated(batch, kinds)


def open_parquet(path: Path) -> Contents:
    with _trusting_metadata():
        metadata = pq.read_metadata(path)
        schema = metadata.schema.to_arrow_schema()
        headings, texts = _headings(schema), frozenset(f.name for f in schema if is_text(f.type))
    pieces, groups, n_rows = [], [], 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        n_rows += metadata.row_group(group).num_rows
        if n_rows >= _PIECE_ROWS or group == metadata.num_row_groups - 1:
            pieces.append(ParquetPiece(path, texts, groups, 4 * metadata.num_columns * n_rows))
            groups, n_rows = [], 0
    return Contents(headings, pieces, n_rows=metadata.num_rows)


@dataclass(frozen=True)
class FeatherPiece:
    path: Path
    batches: range
    size: int

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        with _trusting_metadata(), pa.OSFile(str(self.path)) as source:
            fields = sorted(map(pa.ipc.open_file(source).schema.names.index, kinds))
            options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
            file, n_rows = pa.ipc.open_file(source, options=options), rows_per_table(len(kinds))
            for batch in map(file.get_batch, self.batches):
                batch.validate()
                for start in range(0, len(batch), n_rows):
                    yield _validated(batch[start : start + n_rows], kinds)


def open_feather(path: Path) -> Contents:
    with _trusting_metadata(), pa.OSFile(str(path)) as source:
        file = pa.ipc.open_file(source)
        headings, n_batches = _headings(file.schema), file.num_record_batches
        n_rows = pyarrow.dataset.IpcFileFormat().make_fragment(source).count_rows()
    batch_bytes = path.stat().st_size // max(n_batches, 1) + 1
    step = max(_PIECE_BYTES // batch_bytes, 1)
    shares = [range(n_batches)[start : start + step] for start in range(0, n_batches, step)]
    pieces = [FeatherPiece(path, own, len(own) * batch_bytes) for own in shares]
    return Contents(headings, pieces, n_rows=n_rows)


def _headings(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if not name.startswith("__index_level_")]


def _validated(batch: pa.RecordBatch, kinds: Kinds) -> pa.Table:
    batch.validate(full=True)  # Arrow would follow a damaged offset out of bounds
    return conform(pa.Table.from_batches([batch]), kinds)


@contextmanager
def _trusting_metadata() -> Iterator[None]:
    """Arrow trusts the file's description of itself, and a wrong one fails in many ways."""
    try:
        yield
    except (pa.ArrowException, KeyError, UnicodeError) as error:
        raise ValueError(f"The file is damaged or cannot be read ({error}).") from error

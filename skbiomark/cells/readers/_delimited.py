"""Parse delimited text a few megabytes at a time.

A kernel converts plain lines. Lines that it refuses are read again as text by Arrow, then either
converted with more tolerance or reported by number.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, AnyStr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._ext.cells.delimited import read_fields
from ._cells import NULL_SPELLINGS, CellError, as_labels, as_numbers, as_text
from ._columns import LABELS, Kinds
from ._dialect import LONGEST_LINE, Dialect, open_text, undecodable

_PIECE_BYTES = 8 << 20
_TAIL_BYTES = 1 << 14
_TOTAL = re.compile(rb'(?i)[\r\n][",;\t]*((?:grand )?total|sum|mean|average):?"?[,;\t]')


def text_pieces(dialect: Dialect) -> list["TextPiece"]:
    size = dialect.path.stat().st_size
    if dialect.offset is None:
        return [TextPiece(dialect, 0, size)]
    starts = range(dialect.offset, size, _PIECE_BYTES)
    return [TextPiece(dialect, start, min(_PIECE_BYTES, size - start)) for start in starts]


@dataclass(frozen=True)
class TextPiece:
    """The lines that begin in a range of bytes, or all those of a file that cannot be split."""

    dialect: Dialect
    start: int
    size: int

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        twins = self.dialect.twins
        stored = {each: kind for name, kind in kinds.items() for each in twins.get(name, [name])}
        for chunk, position in self._chunks():
            try:
                table = _parse(chunk, self.dialect, stored)
            except _LineError as error:
                line = self._lines_before(position) + error.line
                raise ValueError(str(error).replace("{}", f"line {line:,}", 1)) from None
            except UnicodeError:
                raise undecodable(self.dialect.path, self.dialect.encoding) from None
            yield pa.table({name: _one_of(table, name, twins.get(name, [name])) for name in kinds})

    def _chunks(self) -> Iterator[tuple[bytes, int]]:
        """Yield whole lines as UTF-8, and how many bytes or characters come before them."""
        dialect = self.dialect
        if dialect.offset is not None:
            with dialect.path.open("rb") as file:
                file.seek(self.start + self.size - 1)
                stop = file.tell() + len(_rest_of_line(file))
                file.seek(self.start - 1)
                start = file.tell() + len(_rest_of_line(file))
                if start < stop:
                    yield file.read(stop - start), start
            return
        try:
            with open_text(dialect.path, dialect.encoding) as text:
                position = sum(map(len, islice(text, dialect.n_header_lines)))
                while chunk := text.read(_PIECE_BYTES) + _rest_of_line(text):
                    if dialect.multiline and chunk.count('"') % 2:
                        chunk += _rest_of_quote(text)
                    yield chunk.encode(), position
                    position += len(chunk)
        except UnicodeError:
            raise undecodable(dialect.path, dialect.encoding) from None

    def _lines_before(self, position: int) -> int:
        path, encoding = self.dialect.path, self.dialect.encoding
        with open_text(path, encoding) if self.dialect.offset is None else path.open("rb") as file:
            count = 0
            while position > 0:
                position -= len(file.readline())
                count += 1
        return count


class _LineError(ValueError):
    """`line` counts from the chunk's start. The first "{}" in the message stands for it."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def _rest_of_line(file: IO[AnyStr]) -> AnyStr:
    if len(line := file.readline(LONGEST_LINE)) == LONGEST_LINE:
        raise ValueError(f"A line has over {LONGEST_LINE:,} characters.")
    return line


def _rest_of_quote(text: io.TextIOWrapper) -> str:
    rest = ""
    while len(rest) < LONGEST_LINE and (line := _rest_of_line(text)):
        rest += line
        if line.count('"') % 2:
            break
    return rest


def _one_of(table: pa.Table, name: str, headings: list[str]) -> pa.ChunkedArray:
    """Return a column that may be written several times, if it is the same each time."""
    first, *others = (table[heading] for heading in headings)
    if not all(first.to_pandas().equals(other.to_pandas()) for other in others):
        raise ValueError(
            f"It has {len(headings)} columns named {name!r}, which differ. Rename them, or ask for "
            f"one as {headings[0]!r}."
        )
    return first


def _refuse_totals(chunk: bytes) -> None:
    """Refuse a spreadsheet's summary row among the last lines, unless other rows begin alike."""
    found = _TOTAL.search(chunk, max(len(chunk) - _TAIL_BYTES, 0))
    if found and not chunk.startswith(found[0][1:]) and chunk.count(found[0]) == 1:
        message = f"The row in {{}} is a summary ({found[1].decode()!r}), not a cell. Delete it."
        raise _LineError(len(chunk[: found.end()].splitlines()), message)


def _parse(chunk: bytes, dialect: Dialect, kinds: Kinds) -> pa.Table:
    _refuse_totals(chunk)
    with suppress(pa.ArrowInvalid, CellError):
        if (table := _read_plain(chunk, dialect, kinds)) is not None:
            table = _converted(table, dialect, kinds)
            if not _may_hide_filler(chunk, table, dialect):
                return table

    chunk = _blank_out_filler(chunk, dialect)
    if b'"' in chunk:
        _check_rows(chunk, dialect)
    try:
        return _converted(_read_as_text(chunk, dialect, kinds), dialect, kinds, chunk)
    except pa.ArrowInvalid:
        _check_rows(chunk, dialect)
        raise


def _read_plain(chunk: bytes, dialect: Dialect, kinds: Kinds) -> pa.Table | None:
    numbers = [n for n, kind in kinds.items() if kind == "number" and n not in dialect.percentages]
    texts = list(kinds.keys() - set(numbers))
    places = {name: at for at, name in enumerate(dialect.headings)}
    fields = read_fields(
        chunk,
        len(dialect.headings),
        [places[name] for name in numbers],
        [places[name] for name in texts],
        dialect.delimiter,
        # Where 1.234 could be either number, only whole ones are safe to convert unseen.
        dialect.decimal or ("." if dialect.delimiter == "," else None),
        NULL_SPELLINGS,
    )
    if fields is None:
        return None
    columns = dict(zip(numbers, fields[0], strict=True))
    for name, (offsets, content, runs) in zip(texts, fields[1], strict=True):
        cells = pa.StringArray.from_buffers(
            len(offsets) - 1, *map(pa.py_buffer, (offsets, content))
        )
        cells.validate(full=True)
        columns[name] = (cells.dictionary_encode() if kinds[name] == "label" else cells).take(runs)
    return pa.table(columns)


def _read_as_text(chunk: bytes, dialect: Dialect, kinds: Kinds) -> pa.Table:
    places = {name: str(at) for at, name in enumerate(dialect.headings)}
    types = {places[n]: LABELS if kind == "label" else pa.string() for n, kind in kinds.items()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(chunk),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=len(chunk) + 1,
            column_names=list(map(str, range(len(dialect.headings)))),
        ),
        pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
    )
    return table.rename_columns(list(kinds))


def _converted(table: pa.Table, dialect: Dialect, kinds: Kinds, chunk: bytes = b"") -> pa.Table:
    columns = {}
    for name, kind in kinds.items():
        column = table[name]
        if kind != "number":
            columns[name] = as_labels(column) if kind == "label" else as_text(column)
        elif column.type != pa.string():
            columns[name] = column
        else:
            try:
                columns[name] = as_numbers(column, dialect.decimal, dialect.delimiter)
            except CellError as error:
                at = dialect.headings.index(name)
                for line, row in _rows(chunk, dialect):
                    if row[at].strip().rstrip("% \xa0").strip('"') == error.cell.strip('"'):
                        message = f"In {{}}, {row[at]!r:.80} in column {name!r} {error}"
                        raise _LineError(line, message) from None
                raise
    return pa.table(columns)


def _may_hide_filler(chunk: bytes, table: pa.Table, dialect: Dialect) -> bool:
    """Suspect empty rows, or a repeated header."""
    gaps = []
    for column in table.columns:
        gaps.append(pc.is_null(column, nan_is_null=True))
        if not pc.any(gaps[-1]).as_py():
            break
    else:
        if np.logical_and.reduce([each.to_numpy() for each in gaps]).any():
            return True
    # A header among the rows cannot get past a column of numbers.
    return pa.float64() not in table.schema.types and dialect.header in chunk


def _blank_out_filler(chunk: bytes, dialect: Dialect) -> bytes:
    """Empty the rows with no value and the repeats of the header, keeping the lines' numbers."""
    chunk = b"\n" + chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n"
    header = b"(?:\xef\xbb\xbf)?" + re.escape(b"\n".join(dialect.header.splitlines()))
    chunk = re.sub(b"\n" + header + b"(?=\n)", lambda found: b"\n" * found[0].count(b"\n"), chunk)
    return re.sub(b'\n(?:[ \t,;]|"")++(?=\n)', b"\n", chunk)[1:]


def _rows(chunk: bytes, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(chunk.decode(), newline="")
    reader, line = csv.reader(lines, delimiter=dialect.delimiter, strict=True), 1
    try:
        for row in reader:
            if row:
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        message = "The file is truncated, or a quote is not closed, in {}."
        raise _LineError(line, message) from None


def _check_rows(chunk: bytes, dialect: Dialect) -> None:
    width = len(dialect.headings)
    for line, row in _rows(chunk, dialect):
        if len(row) != width:
            cause = "is truncated or is not a cell" if len(row) < width else "has too many fields"
            message = f"The row in {{}} {cause}: it has {len(row)}, and the header {width} fields."
            raise _LineError(line, message)

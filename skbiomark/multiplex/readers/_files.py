"""A text file or workbook as sheets of text cells."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ..._core.extras import import_extra
from ..._core.text.delimiters import find_delimiter
from ..._core.text.spelling import encoding_error, plain_text
from ..wells._table import as_label
from ._extents import OLE, ZIP, TooLargeError, check_size, check_workbook
from ._r_tables import without_r_labels
from ._sheets import HEAD_ROWS, Row, Sheet, trim


def read_sheets(path: Path, encoding: str, max_bytes: int) -> list[Sheet]:
    """Read a workbook's sheets, or a text file as one sheet with no name."""
    check_size(path.stat().st_size, max_bytes, "The file")
    content = path.read_bytes()
    if content.startswith((ZIP, OLE)):
        return list(map(without_r_labels, _workbook_sheets(content, max_bytes)))
    try:
        text = plain_text(content.decode(encoding))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise encoding_error(line, encoding) from None
    return [without_r_labels(_text_sheet(text))]


def _text_sheet(text: str) -> Sheet:
    delimiter = find_delimiter(islice(io.StringIO(text, newline=None), HEAD_ROWS))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    try:
        for row in reader:
            last_start = len(rows) + 1
            rows.append(list(map(str.strip, row)))
            while len(rows) < reader.line_num:
                rows.append([])
    except csv.Error as error:
        raise ValueError(f"Unknown format, or a stray quote, at line {len(rows) + 1}.") from error
    if rows and text.count('"') % 2 and any("\n" in cell for cell in row):
        raise ValueError(f"The file is truncated, or a quote on line {last_start} is not closed.")
    cut_at = len(rows[-1]) if rows and not text.endswith(("\n", "\r")) else None
    return Sheet("", trim(rows), cut_at, delimiter)


def _workbook_sheets(content: bytes, max_bytes: int) -> list[Sheet]:
    calamine = import_extra("python_calamine", extra="io")
    with _unpacking():
        check_workbook(content, max_bytes)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        merged = b"opendocument" not in content[:100]  # the library has none for OpenDocument
        loaded = [
            _load(book.get_sheet_by_name(each.name, load_merged_cells=merged), merged)
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        book.close()
    return [_workbook_sheet(*each) for each in loaded]


def _load(sheet: Any, merged: bool) -> tuple[str, list[list[Any]], list[Any]]:
    """Copy out a sheet's name, cells and merged ranges, so that the library's copy can go."""
    ranges = sheet.merged_cell_ranges if merged else None
    return sheet.name, sheet.to_python(skip_empty_area=False), ranges or []


@contextmanager
def _unpacking() -> Iterator[None]:
    """Word the many errors of the libraries that unpack a workbook as one."""
    try:
        yield
    except (TooLargeError, ImportError, MemoryError):
        raise
    except BaseException as error:
        # A panic in Rust is no Exception, and has no class that can be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise ValueError(
            f"The workbook is truncated, damaged, locked or of another kind ({error!s:.200})."
        ) from error


def _workbook_sheet(name: str, rows: list[list[Any]], merged_ranges: list[Any]) -> Sheet:
    for row in rows:  # in place, since a second copy of a large sheet may not fit
        row[:] = [cell if cell == "" else plain_text(as_label(cell)) for cell in row]
    # A merged range shows one value across all its cells, as over a layout's duplicate wells.
    for (top, left), (bottom, right) in merged_ranges:
        corner = rows[top][left : left + 1] if top < len(rows) else []
        # One that starts a row and runs across is a title or a note.
        if corner and (left == right or any(rows[top][:left])):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = corner * len(row[left : right + 1])
    return Sheet(name, trim(rows))

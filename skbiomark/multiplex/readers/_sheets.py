"""A text file or workbook as sheets of text cells, and the tables in them."""

import csv
import io
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ..._core.extras import import_extra
from ..._core.text.delimiters import find_delimiter
from ..._core.text.spelling import encoding_error, key, plain_text
from ..wells._addresses import split_wells
from ..wells._table import as_label

Row = list[str]

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_HEAD_ROWS = 200
_MOST_COMPRESSION = 4
_BYTES_PER_CELL = 10


@dataclass(frozen=True)
class Sheet:
    """Stripped cells. ``rows[i]`` is line i + 1, and ends with its last filled cell.

    ``cut_at`` is the number of cells in a text file's last line, if no line break ends it.
    """

    name: str
    rows: list[Row]
    cut_at: int | None = None
    delimiter: str = ""

    def where(self, index: int) -> str:
        """Locate a row for a message."""
        return f"sheet {self.name!r}, row {index + 1}" if self.name else f"line {index + 1}"

    @property
    def head(self) -> list[Row]:
        """The rows in which a format must show itself."""
        return self.rows[:_HEAD_ROWS]

    def find_headers(self, *names: str) -> list[int]:
        """List the rows that hold all of the given column keys, if the head has one."""

        def is_header(row: Row) -> bool:
            return names[0][:4] in "".join(row).lower() and set(names) <= set(map(key, row))

        if not any(map(is_header, self.head)):
            return []
        return [index for index, row in enumerate(self.rows) if is_header(row)]

    def setting(self, name: str, before: int) -> str:
        """Return the value of the nearest ``Name: value`` line above a row, or else ""."""
        for row in reversed(self.rows[:before]):
            label, _, value = " ".join(row).partition(":")
            if key(label) == name:
                return value.strip()
        return ""

    def table(self, header: int, stop: Callable[[Row], bool] = lambda row: False) -> pd.DataFrame:
        """Return the rows under a header, indexed by their place in the file.

        Empty rows, notes of one cell and repeats of the header are passed over.
        """
        names = self.rows[header]
        body = {}
        for index in range(header + 1, len(self.rows)):
            row = self.rows[index]
            if stop(row):
                break
            if index == len(self.rows) - 1 and 0 < (self.cut_at or 0) < len(names):
                raise ValueError(
                    f"The file is truncated: {self.where(index)} has {self.cut_at} of "
                    f"{len(names)} cells and no end."
                )
            if len(row) > len(names):
                raise ValueError(
                    f"There are {len(row)} cells in {self.where(index)}, but {len(names)} "
                    "columns in the header above it."
                )
            if len(row) - row.count("") > 1 and row != names:
                body[self.where(index)] = row + [""] * (len(names) - len(row))
        columns = pd.Index(names, dtype=object)
        return pd.DataFrame(list(body.values()), list(body), columns, dtype=object)


def pick(table: pd.DataFrame, columns: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """Select and rename the columns whose keys are listed, the earlier key winning."""
    keys = [key(str(name)) for name in table.columns]
    picked: dict[str, int] = {}
    for name, spellings in columns.items():
        if found := next((spelling for spelling in spellings if spelling in keys), None):
            if keys.count(found) > 1:
                raise ValueError(f"There are two {table.columns[keys.index(found)]!r} columns.")
            picked[name] = keys.index(found)
    return table.iloc[:, list(picked.values())].set_axis(list(picked), axis=1)


def require_addresses(wells: pd.Series) -> None:
    """Refuse rows, such as totals or units, whose well is no address."""
    for where, well in wells.drop_duplicates().items():
        if not split_wells(well):
            raise ValueError(f"{well!r} in {where} is not a well address.")


def read_sheets(path: Path, encoding: str, max_bytes: int) -> list[Sheet]:
    """Read a workbook's sheets, or a text file as one sheet with no name."""
    _check_size(path.stat().st_size, max_bytes, "The file")
    content = path.read_bytes()
    if content.startswith((_ZIP, _OLE)):
        return _workbook_sheets(content, max_bytes)
    try:
        return [_text_sheet(plain_text(content.decode(encoding)))]
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise encoding_error(line, encoding) from None


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise ValueError(
            f"{what} has {size:,} bytes, over the limit of {limit:,}. Raise max_bytes to read it."
        )


def _text_sheet(text: str) -> Sheet:
    delimiter = find_delimiter(islice(io.StringIO(text, newline=None), _HEAD_ROWS))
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
    return Sheet("", _trim(rows), cut_at, delimiter)


def _workbook_sheets(content: bytes, max_bytes: int) -> list[Sheet]:
    calamine = import_extra("python_calamine", extra="io")
    try:
        if content.startswith(_ZIP):
            unpacked = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).filelist)
            _check_size(unpacked, _MOST_COMPRESSION * max_bytes, "Unpacked, the workbook")
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        merged = b"opendocument" not in content[:100]  # the library has none for OpenDocument
        return [
            _workbook_sheet(book.get_sheet_by_name(each.name, load_merged_cells=merged), max_bytes)
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"The workbook is truncated, damaged, locked or too large ({error})."
        ) from error


def _workbook_sheet(sheet: Any, max_bytes: int) -> Sheet:
    height, width = (last + 1 for last in sheet.end or (0, 0))
    if height * width > max_bytes // _BYTES_PER_CELL:
        raise ValueError(
            f"Sheet {sheet.name!r} spans {height:,} rows and {width:,} columns, over the limit of "
            f"{max_bytes // _BYTES_PER_CELL:,} cells. Delete any stray cell, or raise max_bytes."
        )
    cells = sheet.to_python(skip_empty_area=False)
    rows = [[plain_text(as_label(cell)) for cell in row] for row in cells]
    # A merged range shows one value across all its cells, as over a layout's duplicate wells.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        corner = rows[top][left : left + 1] if top < len(rows) else []
        # One that starts a row and runs across is a title or a note.
        if corner and (left == right or any(rows[top][:left])):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = corner * len(row[left : right + 1])
    return Sheet(sheet.name, _trim(rows))


def _trim(rows: list[Row]) -> list[Row]:
    """Drop the padding after each row, and any empty columns to the left of all rows."""
    for row in rows:
        while row and not row[-1]:
            row.pop()
    if any(row and row[0] for row in rows):
        return rows
    margin = min((next(i for i, cell in enumerate(row) if cell) for row in rows if row), default=0)
    return [row[margin:] for row in rows]

"""The size that a workbook would have in memory, measured without loading it.

The library that loads a sheet makes room for every cell up to the last filled one, and aborts
the process if there is none. A sheet's own statement of its size is often wrong, so cells count.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from xml.parsers import expat

from ..._core.extras import import_extra

ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_MOST_COMPRESSION = 4
_BYTES_PER_CELL = 10
# About what a filled OpenDocument cell unpacks to, if it is written out and not repeated.
_BYTES_PER_WRITTEN_CELL = 100
# Record types of the .xls format.
_BEGIN, _DIMENSIONS, _STRINGS, _NUMBER_RUN = 0x809, 0x200, 0xFC, 0xBD
_CELLS = frozenset([0x6, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E, _NUMBER_RUN])


class TooLargeError(ValueError):
    """A file is past one of the limits that follow from ``max_bytes``."""


def check_size(size: int, limit: int, what: str) -> None:
    """Refuse a number of bytes that is over its limit."""
    if size > limit:
        raise TooLargeError(
            f"{what} has {size:,} bytes, over the limit of {limit:,}. Raise max_bytes to read it."
        )


def check_workbook(content: bytes, max_bytes: int) -> None:
    """Refuse a workbook whose sheets, taken together, are too large to load."""
    extent = _Extent(max_bytes)
    (_measure_archive if content.startswith(ZIP) else _measure_xls)(content, extent)


class _Extent:
    """A running count of the cells that the sheets span, and of their text."""

    def __init__(self, max_bytes: int) -> None:
        self.most_cells = max_bytes // _BYTES_PER_CELL
        self.most_text = _MOST_COMPRESSION * max_bytes
        self.earlier_cells = self.height = self.width = self.text = 0

    def next_sheet(self) -> None:
        self.earlier_cells += self.height * self.width
        self.height = self.width = 0

    def reach(self, row: int, column: int) -> None:
        if row <= self.height and column <= self.width:
            return
        self.height, self.width = max(row, self.height), max(column, self.width)
        if self.earlier_cells + self.height * self.width > self.most_cells:
            raise TooLargeError(
                f"A sheet reaches {self.height:,} rows and {self.width:,} columns, which takes the "
                f"workbook over its limit of {self.most_cells:,} cells. Delete any stray cell, or "
                "raise max_bytes."
            )

    def add_text(self, size: int) -> None:
        self.text += size
        check_size(self.text, self.most_text, "The workbook's text")


def _measure_archive(content: bytes, extent: _Extent) -> None:
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = archive.infolist()
    check_size(sum(each.file_size for each in members), extent.most_text, "Unpacked, the workbook")
    if any(each.filename.lower().endswith("workbook.bin") for each in members):
        raise ValueError("a binary .xlsb workbook must first be saved as .xlsx")
    strings = _SharedStrings(extent)
    for member in members:
        if member.filename.lower().endswith("sharedstrings.xml"):
            strings.parse(archive.read(member))
    for member in members:
        part = archive.read(member)
        if member.filename.lower() == "content.xml":
            _OpenDocument(extent).parse(part)
        elif b"sheetData" in part:
            extent.next_sheet()
            _Worksheet(extent, strings.sizes).parse(part)


class _Part:
    """Visits an XML part's elements, keeping none."""

    def __init__(self, extent: _Extent) -> None:
        self.extent = extent

    def parse(self, part: bytes) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self.start
        parser.CharacterDataHandler = self.text
        parser.Parse(part, True)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        raise NotImplementedError

    def text(self, text: str) -> None:
        raise NotImplementedError


class _SharedStrings(_Part):
    def __init__(self, extent: _Extent) -> None:
        super().__init__(extent)
        self.sizes: list[int] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] == "si":
            self.sizes.append(0)
        elif "uniqueCount" in attributes:
            self.extent.add_text(_BYTES_PER_CELL * int(attributes["uniqueCount"]))

    def text(self, text: str) -> None:
        if self.sizes:
            self.sizes[-1] += len(text)


class _Worksheet(_Part):
    def __init__(self, extent: _Extent, string_sizes: list[int]) -> None:
        super().__init__(extent)
        self.string_sizes = string_sizes
        self.row = self.column = 0
        self.is_shared = self.in_shared_value = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self.in_shared_value = self.is_shared and tag == "v"
        if tag == "c":
            self.is_shared = attributes.get("t") == "s"
            reference = attributes.get("r", "")
            letters = reference.rstrip("0123456789")
            self.column = _column_number(letters) if reference else self.column + 1
            self.row = int(reference[len(letters) :] or self.row)
        elif tag in ("v", "is"):  # a cell with only a format takes no room
            self.extent.reach(self.row, self.column)
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0

    def text(self, text: str) -> None:
        if self.in_shared_value and text.isdecimal() and int(text) < len(self.string_sizes):
            self.extent.add_text(self.string_sizes[int(text)])


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(f"{letters!r:.20} is no column")
    return sum(26**i * (ord(each) - 64) for i, each in enumerate(reversed(letters.upper())))


class _OpenDocument(_Part):
    """Here a row or a cell can stand for many copies of itself."""

    row = column = 0
    n_rows = n_columns = 1

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self.extent.next_sheet()
            self.row, self.n_rows, self.n_columns = 0, 1, 1
        elif tag == "table:table-row":
            self.n_rows = abs(int(attributes.get("table:number-rows-repeated", 1)))
            self.row, self.column = self.row + self.n_rows, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self.n_columns = abs(int(attributes.get("table:number-columns-repeated", 1)))
            self.column += self.n_columns
            if any("value" in name or "formula" in name for name in attributes):
                self.extent.reach(self.row, self.column)
                self.extent.add_text(_BYTES_PER_WRITTEN_CELL * self.n_copies)
                self.text(attributes.get("office:string-value", ""))
        elif tag == "text:s":
            self.extent.add_text(abs(int(attributes.get("text:c", 1))) * self.n_copies)

    @property
    def n_copies(self) -> int:
        return self.n_rows * self.n_columns

    def text(self, text: str) -> None:
        if not text.isspace():
            self.extent.add_text(len(text) * self.n_copies)


def _measure_xls(content: bytes, extent: _Extent) -> None:
    with import_extra("olefile", extra="io").OleFileIO(io.BytesIO(content)) as container:
        if container.exists("EncryptedPackage"):
            raise ValueError("it has a password")
        name = "Workbook" if container.exists("Workbook") else "Book"
        if container.get_size(name) > len(content):
            raise ValueError("it is shorter than it says")
        stream = container.openstream(name).read()
    for kind, record in _records(stream):
        if kind in _CELLS:
            row, column = struct.unpack_from("<HH", record)
            n_more = (len(record) - 12) // 6 if kind == _NUMBER_RUN else 0
            extent.reach(row + 1, column + 1 + n_more)
        elif kind == _BEGIN:
            extent.next_sheet()
        # In this format the library also makes room for the sizes that a file states.
        elif kind == _DIMENSIONS:
            top, bottom, left, right = struct.unpack_from(
                "<IIHH" if len(record) == 14 else "<HHHH", record
            )
            if top > bottom or left > right:
                raise ValueError("a sheet ends before it starts")
            extent.reach(bottom, right)
        elif kind == _STRINGS:
            extent.add_text(_BYTES_PER_CELL * struct.unpack_from("<II", record)[1])


def _records(stream: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, start)
        yield kind, stream[start + 4 : start + 4 + size]
        start += 4 + size

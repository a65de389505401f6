"""Learn from a text file's first lines where its header is and how its rows are written."""

import codecs
import csv
import io
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from ..._core.text.delimiters import DELIMITERS, find_delimiter
from ..._core.text.numbers import clean_number, decimal_mark
from ..._core.text.spelling import encoding_error, key, plain_text
from ._cells import is_number
from ._formats import names_an_id

_HEAD_LINES = 60
LONGEST_LINE = 4_000_000
_HEAD_CHARACTERS = 4 * LONGEST_LINE
_MOST_COLUMNS = 50_000
COMPRESSED = (".gz", ".bz2", ".zst")

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    """`decimal` is None until some number shows it. `offset` is None if bytes cannot be split.

    A heading that repeats is given its column's number, and `twins` lists those by their own name.
    """

    path: Path
    encoding: str
    delimiter: str
    decimal: str | None
    headings: list[str]
    twins: dict[str, list[str]]
    header: bytes
    n_header_lines: int
    offset: int | None
    percentages: frozenset[str]
    multiline: bool

    @property
    def names(self) -> list[str]:
        """The headings as they are written, with each repeated one once."""
        written = {each: name for name, own in self.twins.items() for each in own}
        return list(dict.fromkeys(written.get(heading, heading) for heading in self.headings))


def open_text(path: Path, encoding: str, errors: str = "strict") -> io.TextIOWrapper:
    """Open a file, compressed or not, leaving its line ends as they are."""
    return io.TextIOWrapper(pa.input_stream(path), encoding, errors, newline="")


def undecodable(path: Path, encoding: str) -> ValueError:
    """Return the error that names the first line that is not in this encoding."""
    try:
        with open_text(path, encoding, "replace") as text:
            lines = iter(partial(text.readline, LONGEST_LINE), "")
            line = next((i for i, each in enumerate(lines, 1) if "\ufffd" in each), 1)
    except UnicodeError:  # UTF-16 with no byte-order mark
        line = 1
    return encoding_error(line, encoding)


def sniff(path: Path, encoding: str, decimal: str | None) -> tuple[Dialect, dict[str, Row]]:
    """Return a file's dialect, and each column's first cells."""
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    encoding = "utf-8" if is_utf8 else encoding
    lines = _head(path, encoding)
    n_bytes = [len(line.encode()) for line in lines]
    lines[0] = lines[0].removeprefix("\ufeff")

    delimiter, rows, start = _find_table(lines)
    header, last = _joined_header(rows, start)
    body = [row for at, row in rows.items() if at > last and row not in (rows[start], rows[last])]
    stop = last + 1 + sum(cell.count("\n") for cell in rows[last])
    headings, twins = _told_apart(_headings(header, body))
    body = [row for row in body if len(row) == len(headings)]
    sample = {name: [row[i].strip() for row in body] for i, name in enumerate(headings)}
    if _starts_with_units(sample):
        line = min(at for at in rows if at > last) + 1
        raise ValueError(f"Line {line} holds units or notes, and is not a cell. Delete it.")
    sample |= {name: sample[own[0]] for name, own in twins.items()}
    percentages = frozenset(name for name, cells in sample.items() if "%" in "".join(cells))
    multiline = any("\n" in "".join(row) for row in body)
    seekable = is_utf8 and path.suffix not in COMPRESSED and lines[start].endswith("\n")
    dialect = Dialect(
        path,
        encoding,
        delimiter,
        decimal or _shown_mark(sample, percentages, delimiter),
        headings,
        twins,
        header="".join(lines[start:stop]).rstrip("\r\n").encode(),
        n_header_lines=stop,
        offset=sum(n_bytes[:stop]) if seekable and not multiline else None,
        percentages=percentages,
        multiline=multiline,
    )
    return dialect, sample


def _shown_mark(sample: dict[str, Row], percentages: frozenset[str], delimiter: str) -> str | None:
    """A spreadsheet may keep "0.15 %" as text while it gives the numbers decimal commas."""
    numbers = {name: cells for name, cells in sample.items() if not names_an_id(name)}
    shares = {name: [c.rstrip("% ") for c in numbers.pop(name, ())] for name in sorted(percentages)}
    mark, doubtful = decimal_mark(numbers, delimiter)
    mark = mark or decimal_mark(shares, delimiter)[0]
    return mark if mark and (not doubtful or mark in numbers[doubtful[0]][doubtful[1]]) else None


def _find_table(lines: list[str]) -> tuple[str, dict[int, Row], int]:
    """Return the delimiter, the rows by line, and the header's line."""
    delimiter = find_delimiter(lines)
    if max(line.count(delimiter) for line in lines) >= _MOST_COLUMNS:
        raise ValueError(f"The file has over {_MOST_COLUMNS:,} columns. Cells belong in rows.")
    rows = _split(lines, delimiter)
    if (start := _find_header(rows)) is None:  # a single column, or no header at all
        delimiter, rows = "\t", _split(lines, "\t")
        start = min(rows)
        if any(mark in lines[start] for mark in DELIMITERS) or is_number(lines[start].strip()):
            raise ValueError(f"None of the first {_HEAD_LINES} lines names every column.")
    return delimiter, rows, start


def _joined_header(rows: dict[int, Row], start: int) -> tuple[Row, int]:
    """CellProfiler may name the objects in one line and their measurements in the next."""
    below = min((at for at in rows if at > start), default=start)
    pairs = list(zip(rows[start], rows[below], strict=False))
    if ("image", "imagenumber") not in [(key(owner), key(name)) for owner, name in pairs]:
        return rows[start], start
    return ["_".join(filter(None, map(str.strip, pair))) for pair in pairs], below


def _told_apart(names: Row) -> tuple[Row, dict[str, Row]]:
    counts, headings = Counter(names), []
    twins: dict[str, Row] = {}
    for number, name in enumerate(names, 1):
        if name and counts[name] > 1:
            twins.setdefault(name, []).append(name := f"{name} (column {number})")
        headings.append(name)
    return headings, twins


def _head(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    try:
        with open_text(path, encoding) as text:
            while len(lines) < _HEAD_LINES and (line := text.readline(LONGEST_LINE)):
                if "\0" in line:
                    raise encoding_error(len(lines) + 1, encoding)
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"Line {len(lines) + 1} has over {len(line):,} characters.")
                lines.append(line)
                if sum(map(len, lines)) > _HEAD_CHARACTERS:
                    break
    except UnicodeError:
        raise undecodable(path, encoding) from None
    if not "".join("".join(lines).split()).strip(f'\ufeff"{DELIMITERS}'):
        raise ValueError(f"The file is empty, or its first {_HEAD_LINES} lines are.")
    return lines


def _split(lines: list[str], delimiter: str) -> dict[int, Row]:
    """Return the rows that are not empty, by the line on which they start."""
    rows, start = {}, 0
    if not any(delimiter in line for line in lines):
        return {at: [line.strip().strip('"')] for at, line in enumerate(lines) if line.strip()}
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if "".join(row).strip():
                rows[start] = row
            start = reader.line_num
    except csv.Error:  # a field too long, which is reported with the rows
        pass
    return rows or {0: [""]}


def _find_header(rows: dict[int, Row]) -> int | None:
    """Return the first row that has a name for the columns that most rows fill."""
    reach = {at: _reach(row) for at, row in rows.items()}
    usual = max(_commonest(list(reach.values())), 2)
    if _commonest([len(row) for row in rows.values()]) < 2:
        return None
    for at, row in rows.items():
        if reach[at] >= usual and 2 * len(names := [c.strip() for c in row if c.strip()]) >= usual:
            numbers = [name for name in names if is_number(name)]
            is_data = len(numbers) == len(names) or not all(map(str.isdigit, numbers))
            return None if is_data else at
    return None


def _starts_with_units(sample: dict[str, Row]) -> bool:
    """Tell whether the first row has words or dashes, but no number and no label."""
    firsts = [cells[0] for cells in sample.values() if len(cells) > 1]
    if not firsts or any(map(is_number, firsts)):
        return False
    words = [cells for cells in sample.values() if clean_number(cells[0])]
    is_marked = bool(words) or set(firsts) - {""} == {"-"}
    return (
        is_marked
        and any(is_number(cells[1]) for cells in sample.values())
        and all(is_number(rest) for cells in words if (rest := clean_number(cells[1].rstrip("% "))))
    )


def _headings(header: Row, body: list[Row]) -> Row:
    width = max(_reach(header), _commonest([len(row) for row in body or [header]]))
    names = [plain_text(" ".join(cell.split())) for cell in header]
    return (names + [""] * width)[:width]


def _reach(row: Row) -> int:
    return next((i + 1 for i in reversed(range(len(row))) if row[i].strip()), 0)


def _commonest(widths: list[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))

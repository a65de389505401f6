"""Columns of text as labels or numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ..._core.text.missing import NO_LABEL, NO_NUMBER
from ..._core.text.numbers import (
    NUMBER,
    TWO_READINGS,
    NumberError,
    clean_number,
    decimal_mark,
    read_numbers,
)
from ..._core.text.spelling import plain_text
from ._columns import LABELS

NULL_SPELLINGS = sorted({*NO_LABEL, *NO_NUMBER, *map(str.upper, NO_NUMBER)})
_NO_LABEL = pa.array(NO_LABEL)
CODE = re.compile(r"^(0\d+|\d{18,})$")
# Such as (0.5) or 1.5 px. It is refused by line, and must not turn its column into text.
_DRESSED_NUMBER = re.compile(r"\(?[+-]?\d+[.,]\d+(\)|-| \S{1,5})")


class CellError(ValueError):
    """A cell is not what its column needs. Whoever holds the file finds its line."""

    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(problem)
        self.cell = cell


def as_text(cells: pa.Array) -> pa.Array:
    """Strip the cells, and make the empty ones null."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        distinct = pc.unique(cells)
        plain = pa.array([plain_text(cell) for cell in distinct.to_pylist()])
        cells = plain.take(pc.index_in(cells, distinct))
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, '"')).as_py():  # a space before it hid the quote
        cells = pc.replace_substring_regex(cells, '^"(.*)"$', r"\1")
    return pc.if_else(pc.is_in(cells, _NO_LABEL), None, cells)


def as_labels(column: pa.ChunkedArray) -> pa.Array:
    """Clean a dictionary-encoded column through its distinct values."""
    labels = column.combine_chunks()
    cleaned = as_text(labels.dictionary)
    if cleaned.equals(labels.dictionary):
        return labels
    return pc.dictionary_encode(cleaned).take(labels.indices).cast(LABELS)


def as_numbers(cells: pa.ChunkedArray, decimal: str | None, delimiter: str) -> pa.ChunkedArray:
    """Convert text. A percentage keeps its figure: "97.5 %" is 97.5."""
    cells = pc.utf8_rtrim(pc.utf8_trim_whitespace(cells), "% \xa0")
    cells = pc.if_else(pc.is_in(cells, pa.array(NULL_SPELLINGS)), None, cells)
    with suppress(pa.ArrowInvalid):
        if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
            pointed = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
            return pointed.cast(pa.float64())

    distinct = pc.unique(cells).drop_null()
    written = distinct.to_pylist()
    clean = [_clean(cell) for cell in written]
    if decimal is None:
        decimal, doubtful = decimal_mark({"": clean}, delimiter)
        if doubtful:
            raise CellError(written[doubtful[1]], TWO_READINGS)
    try:
        numbers = read_numbers(clean, decimal or ".")
    except NumberError as error:
        raise CellError(written[error.position], str(error)) from None
    return pa.array(numbers).take(pc.index_in(cells, distinct))


def is_number(cell: str) -> bool:
    cell = clean_number(cell)
    return bool(NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell))


def holds_text(cells: Sequence[str]) -> bool:
    """Tell whether these are codes such as 007, or words more often than numbers."""
    filled = [clean for cell in cells if (clean := _clean(cell))]
    n_numbers = sum(is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell)) for cell in filled)
    return 2 * n_numbers < len(filled) or any(map(CODE.fullmatch, filled))


def _clean(cell: str) -> str:
    return clean_number(plain_text(cell).strip('"').rstrip("% "))

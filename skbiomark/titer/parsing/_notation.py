"""Read one titer as a laboratory writes it."""

import datetime
import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from enum import IntEnum
from numbers import Real

import numpy as np

from ..._core.text.missing import NO_NUMBER


class Sign(IntEnum):
    EQUAL = 0
    BELOW = 1
    AT_MOST = 2
    AT_LEAST = 3
    NEGATIVE = 4


Reading = tuple[Sign, float]

_MOST_REPEATS = 8
SPREADSHEET_ADVICE = (
    "it looks like a time or a date, which is what a spreadsheet makes of 1:40 or 10/20. Format "
    "the column as text and enter it again"
)
# "None" may as well mean that there was no antibody.
_MISSING = (NO_NUMBER - {"none"}) | {"nd", "nt", "n.d.", "n.t."}
_NEGATIVE = {"neg", "neg.", "negative", "<lod", "<llod", "<lloq"}
_SIGNS = {
    "": Sign.EQUAL,
    "=": Sign.EQUAL,
    "<": Sign.BELOW,
    "<=": Sign.AT_MOST,
    "=<": Sign.AT_MOST,
    # ">1280" is written both when the last well is positive and when 2560 is meant. The interval
    # from 1280 is true of both.
    ">": Sign.AT_LEAST,
    ">=": Sign.AT_LEAST,
    "=>": Sign.AT_LEAST,
}
_PLAIN_SIGNS = str.maketrans(
    dict.fromkeys("\u2264\u2266\u2a7d", "<=")
    | dict.fromkeys("\u2265\u2267\u2a7e", ">=")
    | dict.fromkeys("\u2044\u2215", "/")
    | dict.fromkeys("\u2013\u2014\u2212", "-")
    | dict.fromkeys("'\u2019\u200b\ufeff", "")
    | {"\u2236": ":"}
)
_NUMBER = r"\d+(?:[.,]\d+)*(?:e[+-]?\d+)?"
_TITER = re.compile(rf"(?:1:(?=[<>]))?([<>=]*) ?(?:1 ?[:/] ?(?!0))?({_NUMBER})")
_TIME_OR_DATE = re.compile(
    r"\d:\d\d|\d([-/.])\d+\1\d|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)


def read_cell(cell: object, is_dilution: Callable[[float], bool]) -> list[Reading]:
    """Return the one titer of a cell, or its repeats. NaN is missing.

    `is_dilution` tells whether a number is on the series, which settles what "1,280" and
    "10/20/40" mean.
    """
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | np.timedelta64):
        raise ValueError(SPREADSHEET_ADVICE)
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        try:
            return [(Sign.EQUAL, float(cell))]
        except OverflowError:
            raise ValueError("it is too large") from None
    if not isinstance(cell, str):
        raise ValueError(f"it is a {type(cell).__name__}, not a number or text")
    text = " ".join(unicodedata.normalize("NFKC", cell).translate(_PLAIN_SIGNS).lower().split())
    if text in _MISSING:
        return [(Sign.EQUAL, math.nan)]
    if _is_list_of_dilutions(text, is_dilution):
        raise ValueError(
            "it may be several repeats or one number. Write repeats like 40/80. For a "
            "continuous readout, set reading='exact'"
        )
    if whole := _read_titer(text, is_dilution):
        return [whole]
    if repeats := _read_repeats(text, is_dilution):
        return repeats
    if _TIME_OR_DATE.search(text):
        raise ValueError(SPREADSHEET_ADVICE)
    raise ValueError(
        "write titers like 40, 1:40, <10, >=1280, 20/40 or NEG, and missing ones as *, ND, NT or "
        "a blank"
    )


def _is_list_of_dilutions(text: str, is_dilution: Callable[[float], bool]) -> bool:
    parts = re.split(", ?| ", text, maxsplit=_MOST_REPEATS)
    return len(parts) > 1 and all(
        match and re.fullmatch(r"[1-9]\d*", match[2]) and is_dilution(float(match[2]))
        for match in map(_TITER.fullmatch, parts)
    )


def _read_repeats(text: str, is_dilution: Callable[[float], bool]) -> list[Reading]:
    parts = text.split("/")
    if not 2 <= len(parts) <= _MOST_REPEATS:
        return []
    repeats = [titer for part in parts if (titer := _read_titer(part.strip(), is_dilution))]
    # Three numbers are a date unless each is a dilution, and no dilution has a leading zero.
    is_date = len(parts) > 2 and (
        re.search(r"\b0\d", text) or not all(n == 0 or is_dilution(n) for _, n in repeats)
    )
    return [] if is_date or len(repeats) < len(parts) else repeats


def _read_titer(text: str, is_dilution: Callable[[float], bool]) -> Reading | None:
    if text.replace(" ", "") in _NEGATIVE:
        return Sign.NEGATIVE, 0.0
    match = _TITER.fullmatch(re.sub(r"(?<=\d) (?=\d{3}\b)", "", text))
    if not match or match[1] not in _SIGNS:
        return None
    digits = match[2]
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits):
        if re.fullmatch(r"\d+,\d+", digits) and not is_dilution(float(digits.replace(",", ""))):
            raise ValueError("its comma may mark thousands or decimals. Convert it to a number")
        digits = digits.replace(",", "")
    digits = digits.replace(",", ".")
    return (_SIGNS[match[1]], float(digits)) if digits.count(".") < 2 else None

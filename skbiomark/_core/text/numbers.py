"""Numbers as people and instruments write them, with either decimal mark."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from .missing import NO_NUMBER

Name = TypeVar("Name")

NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}

_ENOUGH_PROOFS = 20
_SPACES = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class NumberError(ValueError):
    """The cell at `position` in its column cannot be read. The message ends a sentence on it."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


TWO_READINGS = "can be read two ways. Pass decimal='.' or decimal=','."


def check_decimal(decimal: object) -> None:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}.")


def clean_number(cell: str) -> str:
    """Drop the spaces between thousands. Any word for a missing value becomes ""."""
    if cell.replace(".", "", 1).isdecimal():  # most cells, at a fraction of the cost
        return cell
    return "" if cell.lower() in NO_NUMBER else _SPACES.sub("", cell).replace("\u2212", "-")


def decimal_mark(
    columns: Mapping[Name, Sequence[str]], delimiter: str
) -> tuple[str | None, tuple[Name, int] | None]:
    """Return the mark that most clean cells prove, or else a cell whose value hangs on it."""
    # Workbooks and comma-separated files write 1.234 with a decimal point.
    suspect = ".," if delimiter in (";", "\t") else ","
    proofs = {".": 0, ",": 0}
    doubtful = None
    for name, cells in columns.items():
        for position, cell in enumerate(cells):
            if _AMBIGUOUS.fullmatch(cell):
                if not doubtful and cell[-4] in suspect:
                    doubtful = name, position
            elif "." in cell or "," in cell:
                for mark in proofs:
                    proofs[mark] += bool(NUMBER[mark].fullmatch(cell))
            if max(proofs.values()) >= _ENOUGH_PROOFS:
                break
    if proofs["."] or proofs[","]:
        return max(proofs, key=proofs.__getitem__), None
    return None, doubtful


def read_numbers(cells: Sequence[str], decimal: str) -> NDArray[np.float64]:
    """Convert one column's clean cells, whose thousands may be grouped by the other mark."""
    grouping = "," if decimal == "." else "."
    # Software that groups thousands does so throughout a column.
    ungrouped = any(grouping in cell for cell in cells) and any(
        re.match(r"[+-]?\d{4}", cell) for cell in cells
    )
    values = np.full(len(cells), np.nan)
    for position, cell in enumerate(cells):
        if not cell:
            continue
        if not NUMBER[decimal].fullmatch(cell) or (ungrouped and grouping in cell):
            hint = f" with {decimal!r} as the decimal mark" if grouping in cell else ""
            raise NumberError(position, f"is not a number{hint}.")
        values[position] = float(cell.replace(grouping, "").replace(decimal, "."))
    return values

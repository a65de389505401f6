"""Finding grids with a plate's columns across and its rows down."""

import re
from dataclasses import dataclass, field

import pandas as pd

from ..wells._addresses import ROW_INDEX
from ._sheets import Row, Sheet

# R puts an X before a heading that is a number.
_COLUMN = re.compile(r"X?(\d{1,3})(?:\.0)?")
_LAST_FIRST_COLUMN = 48


def grid_columns(row: Row) -> dict[int, int]:
    """Map cell positions to plate columns, if a row ends in consecutive numbers after a corner."""
    numbers: list[int] = []
    for cell in reversed(row):
        match = _COLUMN.fullmatch(cell)
        if not match or (numbers and (numbers[-1] == 1 or int(match[1]) != numbers[-1] - 1)):
            break
        numbers.append(int(match[1]))
    start = len(row) - len(numbers)
    if len(numbers) < 2 or not 1 <= numbers[-1] <= _LAST_FIRST_COLUMN:
        return {}
    corner = [cell for cell in row[:start] if cell]
    is_plate_row = bool(corner) and corner[0].upper() in ROW_INDEX and corner[0] != "X"
    has_gap = start > 1 and any(map(_COLUMN.fullmatch, corner))
    if len(corner) > 2 or is_plate_row or has_gap:
        return {}
    if start == 0 and numbers[-1] != 1:  # the corner holds the number before the first
        return dict(enumerate(reversed(numbers[:-1]), 1)) if len(numbers) > 2 else {}
    # With no corner, the numbers stand one cell left of their columns.
    return dict(enumerate(reversed(numbers), max(start, 1)))


@dataclass
class Grid:
    """A grid's header line, the columns under its cells, and the line of each row letter."""

    header: int
    columns: dict[int, int]
    lines: list[tuple[str, int]] = field(default_factory=list)

    def corner(self, sheet: Sheet) -> str:
        """Return the text before the column numbers."""
        row = sheet.rows[self.header]
        return " ".join(filter(None, row[: max(len(row) - len(self.columns), 0)]))

    def cells(self, sheet: Sheet) -> pd.DataFrame:
        """List each ``well`` and its ``text``, indexed by its place in the file."""
        found = [
            (sheet.where(line), f"{letter}{column}", "".join(sheet.rows[line][at : at + 1]))
            for letter, line in self.lines
            for at, column in self.columns.items()
        ]
        table = pd.DataFrame(found, columns=["where", "well", "text"], dtype=object)
        return table.set_index("where")

    def check(self, sheet: Sheet, may_have_label: bool = False) -> None:
        """Refuse cells that belong to no well. A reader may end every line with one label."""
        first, last = min(self.columns), max(self.columns)
        beyond = {line: tuple(sheet.rows[line][last + 1 :]) for _, line in self.lines}
        endings = set(beyond.values())
        is_label = len(beyond) > 1 and len(endings) == 1 and len(endings.pop()) == 1
        if (stray := [line for line in beyond if beyond[line]]) and not (
            may_have_label and is_label
        ):
            raise ValueError(f"There are cells beyond the grid in {sheet.where(stray[0])}.")
        letter, end = self.lines[-1]
        after = sheet.rows[end + 1] if end + 1 < len(sheet.rows) else []
        may_go_on = bool(after) and letter not in ("H", "P") and not any(after[:first])
        for line in range(self.lines[0][1], end + 1 + may_go_on):
            row = sheet.rows[line]
            if line not in beyond and any(row[first : last + 1]) and not grid_columns(row):
                raise ValueError(
                    f"The cells in {sheet.where(line)} have no row letter. A grid has one line "
                    "for each of the plate's rows."
                )


def find_grids(sheet: Sheet) -> list[Grid]:
    """List a sheet's grids, with or without rows that have letters."""
    grids: list[Grid] = []
    for index, row in enumerate(sheet.rows):
        place = min(grids[-1].columns) - 1 if grids else 0
        letter = "".join(row[place : place + 1]).upper()
        columns = grid_columns(row)
        if grids and letter in ROW_INDEX and not (columns and letter == "X"):
            grids[-1].lines.append((letter, index))
        elif columns:
            grids.append(Grid(index, columns))
    return _join_continued(grids)


def _join_continued(grids: list[Grid]) -> list[Grid]:
    """Pass over a header that is repeated part of the way down a grid, as on a new page."""
    joined: list[Grid] = []
    for grid in grids:
        last = joined[-1] if joined else None
        if (
            last is not None
            and last.lines
            and grid.lines
            and last.columns == grid.columns
            and grid.header == last.lines[-1][1] + 1
            and ROW_INDEX[grid.lines[0][0]] == ROW_INDEX[last.lines[-1][0]] + 1
        ):
            last.lines += grid.lines
        else:
            joined.append(grid)
    return joined

"""A bare grid of signals, as ELISA readers give it. A layout says what its wells hold."""

import re
from collections.abc import Iterator
from itertools import groupby

import pandas as pd

from ..wells._addresses import row_letters
from ._grids import Grid, find_grids
from ._sheets import Sheet

_ROWS_OF_COLUMNS = {12: 8, 24: 16, 48: 32}
_NUMBER = re.compile(r"[-+\u2212*>]?[\d.,][\d.,' ]*(e[-+]?\d+)?\*?", re.IGNORECASE)
_PLATE = re.compile(r"plate\W*\w.*", re.IGNORECASE)


def read_signal_grids(sheets: list[Sheet], analyte: str) -> pd.DataFrame | None:
    """Read each grid of numbers as a plate of one analyte, if there are any."""
    found = [(sheet, grids) for sheet in sheets if (grids := _signal_grids(sheet))]
    plates = []
    for sheet, grids in found:
        titles = [_title(sheet, grid) for grid in grids] if len(grids) > 1 else [""]
        if len(grids) > 1 and ("" in titles or len(set(titles)) < len(titles)):
            raise ValueError(
                f"There are {len(grids)} grids of numbers, the second at "
                f"{sheet.where(grids[1].lines[0][1])}, which may be plates or readings of one "
                "plate. Keep one, or title each with its plate, as in 'Plate 2'."
            )
        for grid, title in zip(grids, titles, strict=True):
            name = f"{sheet.name * (len(found) > 1)} {title}".strip()
            plates.append(grid.cells(sheet).assign(plate=name))
    if not plates:
        return None
    table = pd.concat(plates).rename(columns={"text": "signal"})
    return table.assign(analyte=analyte, role="unknown", sample=table["well"])


def _signal_grids(sheet: Sheet) -> list[Grid]:
    headed = find_grids(sheet)
    lettered = [grid for grid in headed if grid.lines and _holds_numbers(sheet, grid)]
    for grid in lettered:
        grid.check(sheet, may_have_label=len(grid.columns) in _ROWS_OF_COLUMNS)
    if not any(grid.lines for grid in headed):
        return [grid for grid in _whole_plates(sheet, headed) if _holds_numbers(sheet, grid)]
    last = len(sheet.rows) - 1
    for grid in lettered:
        if grid.lines[-1][1] == last and 0 < (sheet.cut_at or 0) <= max(grid.columns):
            raise ValueError(f"The file is truncated: the grid stops in {sheet.where(last)}.")
    return lettered


def _holds_numbers(sheet: Sheet, grid: Grid) -> bool:
    """Tell signals from the layout that a reader may print beside them."""
    first, last = min(grid.columns), max(grid.columns)
    cells = [cell for _, line in grid.lines for cell in sheet.rows[line][first : last + 1] if cell]
    names = sum(not _NUMBER.fullmatch(cell) and bool(re.search(r"\d", cell)) for cell in cells)
    return sum(map(bool, map(_NUMBER.fullmatch, cells))) > max(names, len(cells) / 10)


def _whole_plates(sheet: Sheet, headed: list[Grid]) -> Iterator[Grid]:
    """Find blocks that lack row letters or column numbers. Only their shape places their wells."""
    headers = {grid.header: grid for grid in headed}
    places = range(len(sheet.rows))
    for is_block, run in groupby(places, lambda i: len(sheet.rows[i]) >= 12 and i not in headers):
        lines = list(run)
        if not is_block or len(lines) not in _ROWS_OF_COLUMNS.values():
            continue
        rows = [sheet.rows[line] for line in lines]
        letters = list(map(row_letters, range(len(lines))))
        width, n_columns = max(map(len, rows)), len(lines) * 3 // 2
        if header := headers.get(lines[0] - 1):
            is_whole = list(header.columns.values()) == list(range(1, n_columns + 1))
            is_whole &= width == len(sheet.rows[header.header])
        else:
            has_letters = [row[0] for row in rows] == letters
            is_whole = width == n_columns + has_letters
            is_whole &= not any(len(row) > 2 for row in sheet.rows[max(lines[0] - 1, 0) : lines[0]])
        if is_whole:
            columns = dict(enumerate(range(1, n_columns + 1), width - n_columns))
            start = header.header if header else lines[0]
            yield Grid(start, columns, list(zip(letters, lines, strict=True)))


def _title(sheet: Sheet, grid: Grid) -> str:
    above = [
        " ".join(filter(None, row)) for row in sheet.rows[max(grid.header - 2, 0) : grid.header]
    ]
    return next(filter(_PLATE.fullmatch, [grid.corner(sheet), *reversed(above)]), "")

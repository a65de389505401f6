"""The text export of Meso Scale Discovery's readers: settings, then a grid with a line per spot."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from ..._core.text.spelling import key
from ..wells._addresses import ROW_INDEX
from ._grids import grid_columns
from ._sheets import Row, Sheet

# Each of these announces a grid.
_OPENINGS = ("barcode1", "spotsperwell", "spotid")
_MOST_SPOTS = 999

Settings = dict[str, str]


@dataclass(frozen=True)
class _PlateRow:
    """The lines from one row letter to the next, and the plate's columns under their cells."""

    letter: str
    lines: list[int]
    columns: dict[int, int]


def read_msd_grids(sheets: list[Sheet]) -> pd.DataFrame | None:
    """Read every plate of a reader's text export, if the file is one."""
    plates: list[tuple[str, list[pd.DataFrame]]] = []
    for sheet in sheets:
        if not any(_setting(row)[0] in _OPENINGS for row in sheet.head):
            continue
        for settings, header in _sections(sheet):
            barcode, table = _barcode(settings), _read_grid(sheet, header, settings)
            # Some exports give each spot of a plate a grid of its own.
            if plates and plates[-1][0] == barcode and _adds_a_spot(table, plates[-1][1], settings):
                plates[-1][1].append(table)
            else:
                plates.append((barcode, [table]))
    are_distinct = len(dict(plates)) == len(plates)
    tables = [
        table.assign(plate=barcode if are_distinct else f"{barcode} plate {number}".strip())
        for number, (barcode, grids) in enumerate(plates, 1)
        for table in grids
    ]
    if not tables:
        return None
    return pd.concat(tables).drop(columns="spot").assign(role="unknown", sample=lambda t: t["well"])


def _adds_a_spot(table: pd.DataFrame, earlier: list[pd.DataFrame], settings: Settings) -> bool:
    spots = {spot for each in earlier for spot in each["spot"].unique()}
    return settings.get("spotid", "").isdecimal() and table["spot"].iloc[0] not in spots


def _setting(row: Row) -> tuple[str, str]:
    label, colon, value = " ".join(row).partition(":")
    return (key(label), value.strip()) if colon else ("", "")


def _barcode(settings: Settings) -> str:
    return settings.get("barcode1", "").rpartition("<")[2].strip("<>* ")


def _sections(sheet: Sheet) -> Iterator[tuple[Settings, int]]:
    """Yield the settings in force at each grid, and the line of its header."""
    settings: Settings = {}
    opened, label = None, ""
    for index, row in enumerate(sheet.rows):
        if opened is not None and row and not row[0] and 1 in grid_columns(row):
            yield settings, index
            opened = None
        elif row and not row[0] and label == "legend":
            settings[label] += " ".join(row)
        elif row:
            label, value = _setting(row)
            if label == "barcode1":
                if opened is not None and label in settings:
                    break
                settings = {}
            if label == "spotsperwell" and not 0 < sum(_numbers(value)[:1]) <= _MOST_SPOTS:
                raise ValueError(
                    f"A well has 1 to {_MOST_SPOTS} spots, not {value:.20}, in "
                    f"{sheet.where(index)}."
                )
            settings[label] = value
            if label in _OPENINGS or (row[0].startswith("==") and key(row[0]) == "data"):
                opened = index
    if opened is not None:
        raise ValueError(
            f"The file is truncated or edited: plate {_barcode(settings)!r} has no grid under "
            f"consecutive column numbers after {sheet.where(opened)}."
        )


def _numbers(text: str) -> list[int]:
    return [int(digits[:9]) for digits in re.findall(r"\d+", text)]


def _read_grid(sheet: Sheet, header: int, settings: Settings) -> pd.DataFrame:
    rows = _plate_rows(sheet, header, settings)
    spots = _spots_of_lines(sheet, rows, settings)
    names = _assay_names(settings, sorted(set(spots.values())))
    records = []
    for row in rows:
        lines = [line for line in row.lines if line in spots]
        for position, column in row.columns.items():
            cells = ["".join(sheet.rows[line][position : position + 1]) for line in lines]
            if any(cells):
                records += [
                    (sheet.where(line), f"{row.letter}{column}", spots[line], cell)
                    for line, cell in zip(lines, cells, strict=True)
                ]
    if not records:
        raise ValueError(
            f"The grid of plate {_barcode(settings)!r}, at {sheet.where(header)}, has no signals."
        )
    table = pd.DataFrame(records, columns=["where", "well", "spot", "signal"], dtype=object)
    return table.assign(analyte=[names[spot] for spot in table["spot"]]).set_index("where")


def _plate_rows(sheet: Sheet, header: int, settings: Settings) -> list[_PlateRow]:
    rows: list[_PlateRow] = []
    columns = grid_columns(sheet.rows[header])
    for index in range(header + 1, len(sheet.rows)):
        row = sheet.rows[index]
        if row and row[0] and row[0] not in ROW_INDEX:
            return rows
        if row and not row[0] and _continues(grid_columns(row), columns):
            columns = grid_columns(row)
        elif len(row) > max(columns) + 1:
            raise ValueError(f"There are cells beyond the grid in {sheet.where(index)}.")
        elif row and row[0]:
            rows.append(_PlateRow(row[0], [index], columns))
        elif rows and rows[-1].columns is columns:
            rows[-1].lines.append(index)
        elif row:
            raise ValueError(f"The cells in {sheet.where(index)} have no row letter.")
    n_rows = len({row.letter for row in rows})
    is_whole = [n_rows] == _numbers(settings.get("wellspercol", ""))
    is_whole &= [max(columns.values())] == _numbers(settings.get("wellsperrow", "")) or (
        "wellsperrow" not in settings
    )
    if not is_whole or sheet.cut_at is not None:
        raise ValueError(
            f"The file is truncated: the grid of plate {_barcode(settings)!r} stops at "
            f"{sheet.where(len(sheet.rows) - 1)}."
        )
    return rows


def _continues(columns: dict[int, int], earlier: dict[int, int]) -> bool:
    """Whether a line heads a wide plate's next columns, or the same ones again."""
    numbers = list(columns.values()) if 1 in columns else []
    is_next = numbers[:1] == [max(earlier.values()) + 1]
    return len(numbers) == len(earlier) >= 6 and (is_next or columns == earlier)


def _declared_spots(settings: Settings) -> list[list[int]]:
    """List each statement of a grid's spots in the settings, the most specific first."""
    legend = settings.get("spot", "") + settings.get("legend", "")
    texts = [settings.get("spotid", ""), settings.get("visiblespots", ""), legend]
    kind = settings.get("type", "").lower().partition("spot")[2]
    count = min(sum(_numbers(settings.get("spotsperwell", kind))[:1]), _MOST_SPOTS)
    listed = [sorted(set(_numbers(text))) for text in texts]
    return [spots for spots in [*listed, list(range(1, count + 1))] if spots]


def _spots_of_lines(sheet: Sheet, rows: list[_PlateRow], settings: Settings) -> dict[int, int]:
    """Number each line that has signals. An unused spot has an empty line, or none."""
    filled = [(row, [line for line in row.lines if sheet.rows[line][1:]]) for row in rows]
    filled = [(row, lines) for row, lines in filled if lines]
    statements = _declared_spots(settings)
    for spots in statements:
        if all(len(lines) == len(spots) for _, lines in filled):
            return {line: n for _, lines in filled for line, n in zip(lines, spots, strict=True)}
    if not filled:
        return {}
    declared = max(statements, key=len, default=[])
    patterns = [tuple(row.lines.index(line) + 1 for line in lines) for row, lines in filled]
    usual = max(Counter(patterns).items(), key=lambda item: (item[1], len(item[0])))[0]
    for (row, lines), pattern in zip(filled, patterns, strict=True):
        fits = not declared or (set(pattern) <= set(declared) and len(row.lines) >= declared[-1])
        if pattern != usual or not fits:
            raise ValueError(
                f"Row {row.letter} of plate {_barcode(settings)!r}, from "
                f"{sheet.where(row.lines[0])}, has {len(lines)} lines for "
                f"{len(declared or usual)} spots, or its empty lines differ from other rows'."
            )
    return {line: spot for _, lines in filled for line, spot in zip(lines, usual, strict=True)}


def _assay_names(settings: Settings, spots: list[int]) -> dict[int, str]:
    listed = [name.strip() for name in settings.get("assays", "").split(",")]
    numbers = spots if len(listed) == len(spots) else range(1, len(listed) + 1)
    named = dict(zip(numbers, listed, strict=True)) if len(listed) >= len(spots) else {}
    return {
        spot: name if (name := named.get(spot)) and listed.count(name) == 1 else f"spot {spot}"
        for spot in spots
    }

"""Meso Scale Discovery: the reader's text export and Discovery Workbench's data table."""

import re
from itertools import takewhile

import numpy as np
import pandas as pd

from ..._core.text.spelling import key
from ..wells._addresses import ROW_INDEX
from ..wells._table import recode
from ._grids import grid_columns
from ._names import role_of_type, vendor_results
from ._sheets import Sheet, pick, require_addresses

_TABLE_COLUMNS = {
    "plate": ["platename"],
    "well": ["well"],
    "analyte": ["assay"],
    "sample": ["sample"],
    "group": ["samplegroup"],
    "concentration": ["concentration"],
    "signal": ["signal"],
    "dilution": ["dilution"],
    "unit": ["concentrationunit", "calcconcunit"],
    "result": ["calcconcentration"],
    "range": ["detectionrange"],
    "excluded": ["excluded"],
}
_RANGES = {
    "belowfitcurverange": "below_range",
    "abovefitcurverange": "above_range",
    "belowdetectionrange": "below_detection",
    "abovedetectionrange": "above_detection",
}


def read_msd_grids(sheets: list[Sheet]) -> pd.DataFrame | None:
    """Read every plate of a reader's text export, if the file is one."""
    plates = []
    for sheet in sheets:
        if not any(map(_is_spot_count, sheet.head)):
            continue
        starts = [i for i, row in enumerate(sheet.rows) if _is_spot_count(row)]
        for start, end in zip(starts, [*starts[1:], len(sheet.rows)], strict=False):
            plates.append(_read_grid(sheet, start, end))
        if (last := _barcode(sheet, len(sheet.rows))) != _barcode(sheet, starts[-1]):
            raise ValueError(f"The file is truncated: plate {last!r} has no data grid.")
    names = [plate["plate"].iloc[0] for plate in plates]
    if len(set(names)) < len(names):
        for number, plate in enumerate(plates, 1):
            plate["plate"] = f"{plate['plate'].iloc[0]} plate {number}".strip()
    return pd.concat(plates) if plates else None


def _is_spot_count(row: list[str]) -> bool:
    return bool(row) and key(row[0].partition(":")[0]) == "spotsperwell"


def _barcode(sheet: Sheet, before: int) -> str:
    return sheet.setting("barcode1", before).strip("<>* ")


def _read_grid(sheet: Sheet, start: int, end: int) -> pd.DataFrame:
    plate = _barcode(sheet, start)
    header = next((i for i in range(start, end) if grid_columns(sheet.rows[i])), None)
    spots = sheet.setting("spotsperwell", start + 1)
    if header is None or not spots.isdecimal():
        raise ValueError(
            f"The file is truncated: plate {plate!r} has no data grid after {sheet.where(start)}."
        )
    if len(spots) > 3 or not int(spots):
        raise ValueError(f"A well has 1 to 999 spots, not {spots:.20}, in {sheet.where(start)}.")
    columns = grid_columns(sheet.rows[header])
    assays = [name.strip() for name in sheet.setting("assays", header).split(",")]
    if len(assays) != int(spots):
        assays = [""] * int(spots)
    assays = [
        name if name and assays.count(name) == 1 else f"spot {number}"
        for number, name in enumerate(assays, 1)
    ]

    lines: dict[str, list[int]] = {}
    letter, closed = "", False
    for index in range(header + 1, end):
        row = sheet.rows[index]
        if row and row[0] and row[0] not in ROW_INDEX:
            closed = True
            break
        if row:
            letter = row[0] or letter
            lines.setdefault(letter, []).append(index)
    whole = str(len(lines)) == sheet.setting("wellspercol", header) and sheet.cut_at is None
    if not lines or not (closed or whole):
        raise ValueError(
            f"The file is truncated: the grid of plate {plate!r} stops at {sheet.where(end - 1)}."
        )
    records: list[tuple[str, str, str, str]] = []
    for letter, indices in lines.items():
        if len(indices) != len(assays):
            raise ValueError(
                f"Row {letter} of plate {plate!r}, from {sheet.where(indices[0])}, has "
                f"{len(indices)} lines for {len(assays)} spots."
            )
        for position, column in columns.items():
            cells = ["".join(sheet.rows[index][position : position + 1]) for index in indices]
            if any(cells):
                well = f"{letter}{column}"
                records += zip(
                    map(sheet.where, indices), [well] * len(cells), assays, cells, strict=True
                )
    if not records:
        raise ValueError(f"The grid of plate {plate!r}, at {sheet.where(header)}, has no signals.")
    table = pd.DataFrame(records, columns=["where", "well", "analyte", "signal"], dtype=object)
    return table.set_index("where").assign(plate=plate, role="unknown", sample=lambda t: t["well"])


def read_msd_table(sheets: list[Sheet]) -> pd.DataFrame | None:
    """Read the sheets that hold a Workbench data table, if there are any."""
    required = ("assay", "well", "signal", "sample")
    found = [
        _read_table(sheet, header) for sheet in sheets for header in sheet.find_headers(*required)
    ]
    return pd.concat(found) if found else None


def _read_table(sheet: Sheet, header: int) -> pd.DataFrame:
    table = pick(sheet.table(header, stop=lambda row: row == sheet.rows[header]), _TABLE_COLUMNS)
    require_addresses(table["well"])
    if "plate" not in table:
        above = takewhile(lambda row: len(row) <= 1, reversed(sheet.rows[:header]))
        titles = [row[0] for row in above if row]
        table["plate"] = min(titles, key=lambda title: key(title)[:5] != "plate", default="")
    table = table.reindex(columns=list(_TABLE_COLUMNS), fill_value="")

    role = recode(table["group"].where(table["group"] != "", table["sample"]), role_of_type)
    # Without a sample group, a patient called S12 or B7 must not pass for a reagent.
    default_name = recode(table["sample"], lambda name: bool(re.fullmatch(r"[SBC]0\d\d", name)))
    has_nominal = recode(table["concentration"], lambda cell: cell[:1].isdigit())
    trusted = (table["group"] != "").to_numpy() | (default_name | has_nominal).astype(bool)
    table = table.assign(role=np.where(trusted, role, "unknown"), **vendor_results(table["result"]))

    excluded = recode(table["excluded"], lambda cell: key(cell) in ("true", "yes", "1"))
    ranges = recode(table["range"], lambda cell: _RANGES.get(key(cell), ""))
    table["vendor_flag"] = np.select(
        [excluded.astype(bool), ranges != ""],
        ["outlier", ranges],
        table["vendor_flag"].to_numpy(object),
    )
    table["signal"] = np.where(excluded, "", table["signal"])
    return table.drop(columns=["group", "result", "range", "excluded"])

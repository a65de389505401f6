"""Plate layouts: what is in each well, as a grid or a list, joined by well address."""

import re

import numpy as np
import pandas as pd

from ..._core.messages import warn_user
from ..._core.text.spelling import plain_text
from ..wells._addresses import ROW_INDEX, normal_address
from ..wells._checks import PlateWarning
from ..wells._table import as_label, normal_role, recode
from ._grids import grid_columns
from ._names import role_of_name
from ._numbers import parse_numbers
from ._plain import SPELLINGS
from ._sheets import Sheet, pick, require_addresses

_FIELDS = ["sample", "role", "dilution", "concentration"]
_DILUTED = re.compile(r"(?:(.+?)(?<![\s_])[\s_]+)?\(?1\s*[:/]\s*(\d[\d.,' ]*)\)?")
_MARKERS = {
    "blank": re.compile("b", re.IGNORECASE),
    "standard": re.compile(r"(?i)s\d+|std|standard"),
}
# What a spreadsheet makes of 1/50, 1/4 and 1:20.
_MANGLED = re.compile(r"\d{4}-(01-\d\d|\d\d-01)|Jan-\d+|\d+-Jan|(\d+ days?, )?\d+:\d\d:\d\d")


def frame_as_sheet(frame: pd.DataFrame) -> Sheet:
    """Lay out a DataFrame as a spreadsheet would, its index first unless that just counts rows."""
    if not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index()
    rows = [frame.columns.tolist(), *frame.to_numpy(object).tolist()]
    return Sheet(
        "", [["" if pd.isna(cell) else plain_text(as_label(cell)) for cell in row] for row in rows]
    )


def parse_layouts(sheets: list[Sheet], decimal: str | None) -> dict[str, pd.DataFrame]:
    """Return each layout in a file by name, as a table indexed by well."""
    layouts: dict[str, pd.DataFrame] = {}
    for sheet in sheets:
        found = _lists(sheet) or _grids(sheet)
        for label, cells in found:
            name = sheet.name if len(found) == 1 and not label else label
            if name in layouts:
                raise ValueError(
                    f"There are two layouts called {name!r}. Give each its own sheet, or write "
                    "its plate's name in the corner of its grid."
                )
            layouts[name] = _interpret(cells, decimal, sheet)
    if not layouts:
        raise ValueError(
            "Unknown format: a layout is a grid with rows A, B, ... under columns 1, 2, ..., or a "
            "table with 'well' and 'sample' columns."
        )
    return layouts


def _lists(sheet: Sheet) -> list[tuple[str, pd.DataFrame]]:
    if not (headers := sheet.find_headers("well", "sample")):
        return []
    table = pick(sheet.table(headers[0]), {n: SPELLINGS[n] for n in ["plate", "well", *_FIELDS]})
    return list(table.groupby("plate", sort=False)) if "plate" in table else [("", table)]


def _grids(sheet: Sheet) -> list[tuple[str, pd.DataFrame]]:
    grids: list[tuple[str, list[tuple[str, str, str]]]] = []
    columns: dict[int, int] = {}
    for index, row in enumerate(sheet.rows):
        if across := grid_columns(row):
            columns = across
            grids.append((row[0], []))
        elif row and row[0].upper() in ROW_INDEX and columns:
            if any(row[max(columns) + 1 :]):
                raise ValueError(f"There are cells beyond the grid in {sheet.where(index)}.")
            grids[-1][1].extend(
                (sheet.where(index), f"{row[0].upper()}{columns[position]}", cell)
                for position, cell in enumerate(row[1:], 1)
                if cell
            )
    grids = [grid for grid in grids if grid[1]]
    return [
        (
            corner if len(grids) > 1 else "",
            pd.DataFrame(cells, columns=["where", "well", "sample"]).set_index("where"),
        )
        for corner, cells in grids
    ]


def _interpret(cells: pd.DataFrame, decimal: str | None, sheet: Sheet) -> pd.DataFrame:
    entries = []
    cells = cells.reindex(columns=["well", *_FIELDS], fill_value="")
    require_addresses(cells["well"])
    for where, well, text, role, dilution, concentration in cells.itertuples():
        if _MANGLED.fullmatch(text):
            raise ValueError(
                f"Well {well} in {where} holds {text!r}, a date or time that a spreadsheet may "
                "have made of a dilution. Format the cells as text and type it again."
            )
        name, marked = text, ""
        if diluted := _DILUTED.fullmatch(text):
            name, dilution = diluted[1] or text, dilution or diluted[2]
            marked = "" if diluted[1] else "standard"
        marked = marked or next(
            (role for role, pattern in _MARKERS.items() if pattern.fullmatch(name)), ""
        )
        # A study's "Control7" is a subject, so a layout marks no controls by name.
        if not marked and role_of_name(name) in ("blank", "standard"):
            marked = role_of_name(name)
        entries += [
            (where, address, name, normal_role(role) or marked, dilution, concentration)
            for address in normal_address(well).split(",")
        ]
    table = pd.DataFrame(entries, columns=["where", "well", *_FIELDS]).set_index("where")
    if (twice := table["well"].duplicated()).any():
        raise ValueError(f"Well {table['well'][twice].iloc[0]} recurs in {twice.idxmax()}.")
    return parse_numbers(table, decimal, sheet).set_index("well")


def apply_layout(wells: pd.DataFrame, layout: pd.DataFrame) -> pd.DataFrame:
    """Give one plate's wells the names, roles and dilutions of their addresses in a layout."""
    plate = wells["plate"].iloc[0]
    found = {well: _listed_address(layout, well, plate) for well in wells["well"].unique()}
    placed = {well: address for well, address in found.items() if address}
    if not placed:
        raise ValueError(f"The layout describes none of the wells of plate {plate!r}.")
    given = layout.reindex(recode(wells["well"], found.__getitem__))
    given = given.set_axis(wells.index).fillna({"sample": "", "role": ""})

    # The instrument's standards keep their names, which their concentrations are listed under.
    reagent = wells["role"].isin(["standard", "blank"])
    role = given["role"].where(given["role"] != "", wells["role"])
    keep_name = (given["sample"] == "") | (reagent & (role == wells["role"]))
    unexplained = reagent & (given["sample"] != "") & (given["role"] == "")
    if (disputed := wells.loc[unexplained & given["dilution"].isna(), "well"]).size:
        warn_user(
            f"On plate {plate!r} the layout names samples in wells {disputed.unique().tolist()}, "
            "which the instrument calls standards or blanks. They stay so; check the layout, or "
            "give the wells another role in a layout with a 'role' column.",
            PlateWarning,
        )
    gap = ~wells["well"].isin(list(placed)) & (wells["sample"] == wells["well"])
    nominal = wells["concentration"].where(role == wells["role"])
    return wells.assign(
        sample=np.where(keep_name, wells["sample"], given["sample"]),
        role=role.where(~gap, "empty"),
        dilution=given["dilution"].fillna(wells["dilution"]),
        concentration=given["concentration"].fillna(nominal),
    )


def _listed_address(layout: pd.DataFrame, wells: str, plate: str) -> str:
    """Return an address whose entry describes a well or a pool of wells, or else ""."""
    addresses = [well for well in wells.split(",") if well in layout.index]
    if len(addresses) > 1:
        pool = layout.loc[addresses]
        if len(pool.drop_duplicates()) > 1 and (pool["role"] != "blank").any():
            raise ValueError(f"Plate {plate!r} pools wells {wells}, which differ in the layout.")
    return addresses[0] if addresses else ""

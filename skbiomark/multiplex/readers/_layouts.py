"""Plate layouts: what is in each well, as a grid or a list, joined by well address."""

import re

import numpy as np
import pandas as pd

from ..._core.messages import warn_user
from ..._core.text.spelling import plain_text
from ..wells._addresses import normal_address
from ..wells._checks import PlateWarning
from ..wells._table import ROLES, as_label, normal_role, recode
from ._dilutions import WRITTEN, take_dilutions
from ._grids import find_grids
from ._layout_roles import marks_of_names, weigh_roles
from ._numbers import parse_numbers
from ._plain import SPELLINGS
from ._readings import EXCLUDED, exclusions
from ._sheets import Sheet, pick, require_addresses, trim, without_na

_FIELDS = ["sample", "role", "dilution", "concentration"]
# What a spreadsheet makes of 1/50, 1/4 and 1:20.
_MANGLED = re.compile(r"\d{4}-(01-\d\d|\d\d-01)|Jan-\d+|\d+-Jan|(\d+ days?, )?\d+:\d\d:\d\d")


def frame_as_sheet(frame: pd.DataFrame) -> Sheet:
    """Lay out a DataFrame as a spreadsheet would, its index first unless that just counts rows."""
    if not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index()
    rows = [frame.columns.tolist(), *frame.to_numpy(object).tolist()]
    cells = [["" if pd.isna(cell) else plain_text(as_label(cell)) for cell in row] for row in rows]
    return Sheet("", trim(cells))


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
    cells = sheet.table(headers[0])
    table = pick(cells, {name: SPELLINGS[name] for name in ["plate", "well", *_FIELDS]})
    table[EXCLUDED] = exclusions(cells)
    return list(table.groupby("plate", sort=False)) if "plate" in table else [("", table)]


def _grids(sheet: Sheet) -> list[tuple[str, pd.DataFrame]]:
    found = []
    for grid in find_grids(sheet):
        if grid.lines:
            grid.check(sheet)
            cells = grid.cells(sheet).rename(columns={"text": "sample"})
            if len(cells := cells[cells["sample"] != ""]):
                found.append((grid.corner(sheet), cells))
    return found if len(found) > 1 else [("", cells) for _, cells in found]


def _interpret(cells: pd.DataFrame, decimal: str | None, sheet: Sheet) -> pd.DataFrame:
    cells = cells.reindex(columns=["well", *_FIELDS, EXCLUDED], fill_value="").astype(object)
    cells = without_na(cells, "sample", "role")
    cells = cells[(cells.drop(columns="well") != "").any(axis=1) | (cells["well"] == "")]
    require_addresses(cells["well"])
    for where, well, text in cells[["well", "sample"]].itertuples():
        if _MANGLED.fullmatch(text):
            raise ValueError(
                f"Well {well} in {where} holds {text!r}, a date or time that a spreadsheet may "
                "have made of a dilution. Format the cells as text and type it again."
            )
    pools = [normal_address(wells).split(",") for wells in cells["well"]]
    table = cells.assign(
        role=recode(cells["role"], normal_role), mark=marks_of_names(cells["sample"].tolist())
    ).iloc[np.repeat(np.arange(len(cells)), list(map(len, pools)))]
    table["well"] = [well for pool in pools for well in pool]
    if (twice := table["well"].duplicated()).any():
        raise ValueError(f"Well {table['well'][twice].iloc[0]} recurs in {twice.idxmax()}.")
    return take_dilutions(parse_numbers(table, decimal, sheet), decimal, sheet).set_index("well")


def apply_layout(wells: pd.DataFrame, layout: pd.DataFrame) -> pd.DataFrame:
    """Give one plate's wells the names, roles and dilutions of their addresses in a layout."""
    plate = wells["plate"].iloc[0]
    found = {well: _listed_address(layout, well, plate) for well in wells["well"].unique()}
    placed = {well: address for well, address in found.items() if address}
    if not placed:
        raise ValueError(f"The layout describes none of the wells of plate {plate!r}.")
    given = layout.reindex(recode(wells["well"], found.__getitem__))
    given = given.set_axis(wells.index)
    given = given.fillna(dict.fromkeys(["sample", "role", "mark", EXCLUDED], ""))

    # The instrument's standards keep their names, which their concentrations are listed under.
    reagent = wells["role"].isin(["standard", "blank"])
    role = pd.Series(weigh_roles(wells, given, layout), wells.index)
    keep_name = (given["sample"] == "") | (reagent & (role == wells["role"]))
    unexplained = reagent & (given["sample"] != "") & (given["role"] == "") & (given["mark"] == "")
    if (disputed := wells.loc[unexplained & given["dilution"].isna(), "well"]).size:
        warn_user(
            f"On plate {plate!r} the layout names samples in wells {disputed.unique().tolist()}, "
            "which the instrument calls standards or blanks. They stay so; check the layout, or "
            "give the wells another role in a layout with a 'role' column.",
            PlateWarning,
        )
    gap = ~wells["well"].isin(list(placed)) & (wells["sample"] == wells["well"])
    nominal = wells["concentration"].where((role == wells["role"]) | ~role.isin(ROLES))
    excluded = given[EXCLUDED] != ""
    return wells.assign(
        sample=np.where(keep_name, wells["sample"], given["sample"]),
        role=role.where(~gap, "empty"),
        dilution=given["dilution"].fillna(wells["dilution"]),
        concentration=given["concentration"].fillna(nominal),
        signal=wells["signal"].mask(excluded),
        vendor_flag=wells["vendor_flag"].mask(excluded, "outlier"),
        **{WRITTEN: np.where(keep_name, wells[WRITTEN], given[WRITTEN])},
    )


def _listed_address(layout: pd.DataFrame, wells: str, plate: str) -> str:
    """Return an address whose entry describes a well or a pool of wells, or else ""."""
    addresses = [well for well in wells.split(",") if well in layout.index]
    if len(addresses) > 1:
        pool = layout.loc[addresses]
        is_blank = pool["role"].where(pool["role"] != "", pool["mark"]).isin(["blank", "B"])
        if len(pool.drop(columns=WRITTEN).drop_duplicates()) > 1 and not is_blank.all():
            raise ValueError(f"Plate {plate!r} pools wells {wells}, which differ in the layout.")
    return addresses[0] if addresses else ""

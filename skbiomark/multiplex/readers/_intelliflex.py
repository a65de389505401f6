"""Luminex INTELLIFLEX files in the flat layout: a row per well."""

import re

import numpy as np
import pandas as pd

from ..._core.text.missing import NO_NUMBER
from ..._core.text.spelling import key
from ..wells._table import recode
from ._readings import EXCLUDED, exclusions
from ._roles import roles_of_names, roles_of_types
from ._sheets import Sheet, pick, require_addresses, without_na

_MEASUREMENT = re.compile(r"r(\d+)(rp\d)(median|count|analytename)")
_WELL_COLUMNS = {
    "plate": ["platename"],
    "well": ["welllocation"],
    "sample": ["sampleid"],
    "role": ["welltype"],
    "dilution": ["dilution"],
}


def read_intelliflex(sheets: list[Sheet], channel: str) -> pd.DataFrame | None:
    """Read one reporter channel from the sheets that hold the flat table, if there are any."""
    found = [
        _read_table(sheet, headers[0], channel)
        for sheet in sheets
        if (headers := sheet.find_headers("welllocation", "sampleid"))
    ]
    return pd.concat(found) if found else None


def _read_table(sheet: Sheet, header: int, channel: str) -> pd.DataFrame:
    table = sheet.table(header, stop=lambda row: "documentsignature" in map(key, row[:1]))
    wells = without_na(pick(table, _WELL_COLUMNS), "plate", "sample")
    require_addresses(wells["well"])
    wells["sample"] = wells["sample"].where(wells["sample"] != "", wells["well"])
    if "role" in wells:
        wells["role"] = roles_of_types(wells["role"], wells["sample"])
    else:
        wells["role"] = roles_of_names(wells["sample"])
    wells[EXCLUDED] = exclusions(table)

    cells = table.to_numpy(object)
    columns = {
        (match[1], match[3]): cells[:, position]
        for position, name in enumerate(table.columns)
        if (match := _MEASUREMENT.fullmatch(key(name))) and match[2] == key(channel)
    }
    regions = [region for region, statistic in columns if statistic == "median"]
    if not regions:
        raise ValueError(f"There is no '{channel} MEDIAN' column in {sheet.where(header)}.")

    def statistic(name: str) -> np.ndarray:
        absent = np.full(len(table), "", dtype=object)
        return np.column_stack([columns.get((region, name), absent) for region in regions]).ravel()

    long = wells.iloc[np.repeat(np.arange(len(wells)), len(regions))]
    region = np.tile([f"R{region}" for region in regions], len(wells))
    # Dry wells have no analyte names, so they take those of their plate's other wells.
    names = pd.Series(recode(pd.Series(statistic("analytename")), _name_or_none), dtype=object)
    plates = long["plate"].to_numpy() if "plate" in long else np.zeros(len(long))
    names = names.groupby([plates, region]).transform("first")
    return long.assign(
        analyte=np.where(names.isna(), region, names),
        signal=statistic("median"),
        beads=statistic("count"),
    )


def _name_or_none(cell: str) -> str | None:
    return None if cell.lower() in NO_NUMBER else cell

"""The wells table itself, saved as CSV or Excel."""

from collections.abc import Mapping

import pandas as pd

from ..._core.text.missing import NO_NUMBER
from ..._core.text.spelling import key
from ..wells._table import COLUMNS, recode
from ._readings import EXCLUDED, exclusions
from ._roles import roles_of_names
from ._sheets import Sheet, pick

# The other spellings are those of the R packages nCal and drLumi.
_OTHER_SPELLINGS = {
    "plate": ["plateid", "assayid"],
    "role": ["wellrole"],
    "sample": ["sampleid"],
    "concentration": ["expectedconc", "ec"],
    "signal": ["mfi", "fi", "median"],
    "beads": ["beadct"],
}
SPELLINGS = {name: [key(name), *_OTHER_SPELLINGS.get(name, [])] for name in COLUMNS}


def read_plain(sheets: list[Sheet], columns: Mapping[str, str]) -> pd.DataFrame | None:
    """Read the sheets that have an analyte and a signal column, if there are any."""
    spellings = SPELLINGS | {name: [key(heading)] for name, heading in columns.items()}
    found = {}
    for sheet in sheets:
        for index, row in enumerate(sheet.head):
            keys = set(map(key, row))
            if all(keys.intersection(spellings[name]) for name in ("analyte", "signal")):
                if absent := [heading for heading in columns.values() if key(heading) not in keys]:
                    raise ValueError(f"columns names {absent}, not in {sheet.where(index)}.")
                found[sheet.name] = _read_table(sheet, index, spellings)
                break
    parts = [
        part.assign(plate=name) if "plate" not in part and len(found) > 1 else part
        for name, part in found.items()
    ]
    return pd.concat(parts) if parts else None


def _read_table(sheet: Sheet, header: int, spellings: dict[str, list[str]]) -> pd.DataFrame:
    cells = sheet.table(header)
    table = pick(cells, spellings)
    if "role" not in table and "sample" not in table:
        raise ValueError(f"The table in {sheet.where(header)} needs a 'sample' or 'role' column.")
    for name in table.columns.intersection(["plate", "analyte", "role"]):
        unnamed = table[name].to_numpy() == ""
        if unnamed.any() and not (name == "plate" and unnamed.all()):
            raise ValueError(f"The {name} is missing in {table.index[unnamed.argmax()]}.")
    found = {name: column.to_numpy() for name, column in table.items()}
    # R writes NA for a missing label, but a patient or a neuraminidase may be called that too.
    for name in found.keys() & {"well", "unit", "curve", "vendor_flag", "bead_role"}:
        found[name] = recode(table[name], lambda cell: "" if cell.lower() in NO_NUMBER else cell)
    if "role" not in found:
        found["role"] = roles_of_names(table["sample"])
    found[EXCLUDED] = exclusions(cells)

    taken = {spelling for known in spellings.values() for spelling in known} | {""}
    for position, name in enumerate(cells.columns):
        if key(name) not in taken and name not in COLUMNS:
            found.setdefault(name, cells.iloc[:, position].to_numpy())
    is_analyte = recode(table["analyte"], lambda name: key(name) != "totalevents").astype(bool)
    return pd.DataFrame(found, table.index, dtype=object)[is_analyte]

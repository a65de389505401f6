"""The data table of Meso Scale Discovery's Workbench: a row per well and spot."""

import re
from itertools import takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.text.spelling import key
from ..wells._table import recode
from ._dilutions import split_names
from ._names import vendor_results
from ._readings import EXCLUDED, exclusions
from ._roles import disputed, roles_of_names
from ._sheets import Row, Sheet, pick, require_addresses, without_na

_COLUMNS = {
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
}
_RANGES = {
    "belowfitcurverange": "below_range",
    "abovefitcurverange": "above_range",
    "belowdetectionrange": "below_detection",
    "abovedetectionrange": "above_detection",
}
_GROUPS = {
    "standard": re.compile(r"(standard|std|calibrator)s?\d*"),
    "blank": re.compile(r"(blank|background)s?\d*"),
    "control": re.compile(r"(control|qc)s?\d*"),
    "unknown": re.compile(r"unknowns?\d*"),
}
_DEFAULT_NAME = re.compile(r"([SBCU])0\d\d")
_LETTERS = {"S": "standard", "B": "blank", "C": "control", "U": "unknown"}
_CODED = re.compile(r"([SC])[\s_.-]*\d+", re.IGNORECASE)
_CONTROL = re.compile(r"(?<![a-z])(control|ctrl|qc)(?![a-z])", re.IGNORECASE)


def read_msd_table(sheets: list[Sheet]) -> pd.DataFrame | None:
    """Read the sheets that hold a Workbench data table, if there are any."""
    required = ("assay", "well", "signal", "sample")
    found = [
        _read_table(sheet, header) for sheet in sheets for header in sheet.find_headers(*required)
    ]
    return pd.concat(found) if found else None


def _heads_properties(row: Row) -> bool:
    return len(row) == 2 and list(map(key, row)) == ["name", "value"]


def _read_table(sheet: Sheet, header: int) -> pd.DataFrame:
    names = sheet.rows[header]
    cells = sheet.table(header, stop=lambda row: row == names or _heads_properties(row))
    table = pick(cells, _COLUMNS)
    require_addresses(table["well"])
    if "plate" not in table:
        table["plate"] = _plate_name(sheet, header)
    table = table.reindex(columns=list(_COLUMNS), fill_value="")
    table = without_na(table, "plate", "sample", "group", "unit")
    table["sample"] = table["sample"].where(table["sample"] != "", table["well"])
    table = table.assign(role=_roles(table), **vendor_results(table["result"]))
    ranges = recode(table["range"], lambda cell: _RANGES.get(key(cell), ""))
    table["vendor_flag"] = np.where(ranges != "", ranges, table["vendor_flag"])
    table[EXCLUDED] = exclusions(cells)
    return table.drop(columns=["group", "result", "range"])


def _plate_name(sheet: Sheet, header: int) -> str:
    """Prefer a title such as ``Plate_7``, then the barcode among the properties, then any title."""
    above = list(takewhile(lambda row: len(row) <= 2, reversed(sheet.rows[:header])))
    titles = [row[0] for row in takewhile(lambda row: len(row) <= 1, above) if row]
    barcodes = [row[1].strip("<>* ") for row in above if row[1:] and key(row[0]) == "barcode1"]
    nearby = [row[0] for row in reversed(sheet.rows[max(header - 2, 0) : header]) if len(row) == 1]
    plates = [title for title in nearby + titles if key(title).startswith("plate")]
    return next(filter(None, [*plates, *barcodes, *titles]), "")


def _roles(table: pd.DataFrame) -> NDArray[np.object_]:
    names = table["sample"].unique().tolist()
    stems = {name: stem for name, (stem, _) in split_names(names).items()}
    is_lettered = any(re.fullmatch(r"[AD]0\d\d", name) for name in names)
    groups = {key(group) for group in table["group"].unique()} - {""}
    has_nominal = recode(table["concentration"], lambda cell: bool(re.match(r"[.,]?\d", cell)))
    evidence = table[["sample", "group"]].assign(named=roles_of_names(table["sample"]))
    # One assay's concentration speaks for the well, which may have none for another.
    evidence["nominal"] = table["sample"].isin(table["sample"][has_nominal.astype(bool)])
    cases = list(evidence.itertuples(index=False, name=None))
    roles = {}
    for case in set(cases):
        sample, group, named, nominal = case
        named = _role_of_sample(stems.get(sample, sample), named, nominal, is_lettered)
        roles[case] = _weigh(sample, group, named, nominal, groups)
    return np.array([roles[case] for case in cases], dtype=object)


def _role_of_sample(name: str, named: str, has_nominal: bool, is_lettered: bool) -> str:
    """Return what a name shows, or "". Patient S12 or B7 must not pass for a reagent."""
    if default := _DEFAULT_NAME.fullmatch(name):
        role = _LETTERS[default[1]]
        if is_lettered and not has_nominal and role != "unknown":
            return disputed(f"that is a default name for a {role}, but others start with A or D")
        return role
    if has_nominal and (coded := _CODED.fullmatch(name)):
        return _LETTERS[coded[1].upper()]
    if has_nominal and _CONTROL.search(name):
        return "control"
    # Workbench's own controls are C001, C002, ..., so "Control1" is a name that someone typed.
    return "" if named in ("unknown", "control") else named


def _role_of_group(group: str) -> str:
    return next((role for role, form in _GROUPS.items() if form.fullmatch(key(group))), "")


def _weigh(sample: str, group: str, named: str, has_nominal: bool, groups: set[str]) -> str:
    """Combine a sample's group, which is free text, with the role that its name shows."""
    stated = _role_of_group(group)
    conflict = disputed(f"its name and its group, {group!r}, may mean different things")
    if not stated:
        is_coded = _DEFAULT_NAME.fullmatch(sample) or named == "standard"
        if group and is_coded and named != "unknown" and not has_nominal:
            return conflict
        return named or "unknown"
    if stated == "unknown":
        return conflict if has_nominal and named not in ("", "unknown") else "unknown"
    if stated == "control" and not has_nominal and not key(group).startswith("qc"):
        # A study has a control group too, beside groups that it named itself.
        if named == "control":
            return "control" if all(map(_role_of_group, groups)) else conflict
        are_defaults = {"unknowns", "controls"} <= groups <= {f"{role}s" for role in _GROUPS}
        return "control" if are_defaults and named != "unknown" else "unknown"
    if named == "unknown" and not has_nominal:
        return conflict
    return "blank" if (stated, named) == ("standard", "blank") else stated

"""The user's corrections to roles and to the standards' concentrations."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._core.messages import name_some, warn_user
from ..._core.text.spelling import key
from ..wells._addresses import normal_address
from ..wells._checks import PlateWarning
from ..wells._table import ROLES, as_label, normal_role, recode
from ._dilutions import WRITTEN
from ._names import reagent_key
from ._numbers import parse_numbers
from ._plain import SPELLINGS
from ._sheets import Sheet, pick

RoleOverrides = Mapping[str | tuple[str, str], str]

_MATCHED_BY = {
    "plate": as_label,
    "well": normal_address,
    "sample": reagent_key,
    "analyte": as_label,
}
_VALUES = ["concentration", "unit", "curve"]
_SPELLINGS = {name: SPELLINGS[name] for name in [*_MATCHED_BY, *_VALUES]} | {
    "sample": [*SPELLINGS["sample"], "standard", "reagent", "index"]
}


def apply_roles(wells: pd.DataFrame, roles: RoleOverrides) -> pd.DataFrame:
    """Set the role of the wells with a given name or, failing that, address."""
    wells = wells.copy()
    for target, role in roles.items():
        if normal_role(role) not in ROLES:
            raise ValueError(f"roles gives {target!r} the role {role!r}, not one of {ROLES}.")
        plate, label = target if isinstance(target, tuple) else (None, target)
        scope = wells["plate"] == as_label(plate) if plate is not None else True
        rows = scope & (wells[["sample", WRITTEN]] == as_label(label)).any(axis=1)
        if not rows.any():
            rows = scope & (wells["well"] == normal_address(as_label(label)))
        if not rows.any():
            raise ValueError(f"roles names {target!r}, which is neither a sample nor a well.")
        wells.loc[rows, "role"] = normal_role(role)
    return wells


def standards_from_mapping(standards: Mapping[Any, Any]) -> pd.DataFrame:
    """Tabulate ``{name: concentration}`` or ``{name: {analyte: concentration}}``."""
    rows = [
        (name, analyte, concentration)
        for name, value in standards.items()
        for analyte, concentration in (value if isinstance(value, Mapping) else {"": value}).items()
    ]
    return pd.DataFrame(rows, columns=["sample", "analyte", "concentration"])


def parse_standards(sheets: list[Sheet], decimal: str | None) -> pd.DataFrame:
    """Read a long table of concentrations, or a wide one with a column per analyte."""
    labels = {"well", *_SPELLINGS["sample"]}
    for sheet in sheets:
        for index, row in enumerate(sheet.rows):
            if len(row) > 1 and labels.intersection(map(key, row)):
                return parse_numbers(_long_standards(sheet.table(index)), decimal, sheet)
    raise ValueError("Unknown format: a table of standards needs a 'sample' or 'well' column.")


def _long_standards(cells: pd.DataFrame) -> pd.DataFrame:
    table = pick(cells, _SPELLINGS)
    if "concentration" in table:
        return table
    taken = {"", *(spelling for spellings in _SPELLINGS.values() for spelling in spellings)}
    analytes = [position for position, name in enumerate(cells) if key(name) not in taken]
    if "analyte" in table or not analytes:
        raise ValueError("A table of standards needs a 'concentration' column, or one per analyte.")
    return pd.concat(
        table.assign(analyte=cells.columns[i], concentration=cells.iloc[:, i]) for i in analytes
    )


def apply_standards(wells: pd.DataFrame, standards: pd.DataFrame) -> pd.DataFrame:
    """Set nominal concentrations. An entry that names a plate or analyte beats a general one."""
    standards = standards[standards["concentration"].notna()].reset_index(drop=True)
    if standards.empty:
        return wells
    standards = standards.reindex(columns=[*_MATCHED_BY, *_VALUES], fill_value="")
    if ((standards["sample"] == "") & (standards["well"] == "")).any():
        raise ValueError("Every row of standards needs a sample name or a well.")
    have, want = (
        pd.DataFrame({name: recode(table[name], spell) for name, spell in _MATCHED_BY.items()})
        for table in (wells, standards)
    )
    # "Pool 1:100" names one dilution of the sample "Pool".
    whole = pd.Series(recode(wells[WRITTEN], reagent_key))
    have["sample"] = have["sample"].mask(whole.isin(want["sample"]), whole)
    want["analyte"] = recode(want["analyte"], partial(_match_analyte, have["analyte"].unique()))
    source = np.full(len(wells), -1)
    used = np.zeros(len(standards), dtype=bool)
    patterns = (want != "").groupby(list(_MATCHED_BY)).indices
    for pattern in sorted(patterns, key=sum):
        on = [name for name, stated in zip(_MATCHED_BY, pattern, strict=True) if stated]
        entries = want.iloc[patterns[pattern]][on].join(standards["concentration"])
        used[entries.index[entries.duplicated()]] = True
        entries = entries.drop_duplicates()
        if (twice := entries.duplicated(on)).any():
            labels = standards.loc[twice.idxmax(), on].tolist()
            raise ValueError(f"standards gives {labels} more than one concentration.")
        found = have[on].merge(entries[on].assign(entry=entries.index), how="left")["entry"]
        source = np.where(found.isna(), source, found).astype(int)
        used[found.dropna().astype(int)] = True
    _report_unused(standards, used, have)

    wells = wells.copy()
    # Patient S1 must not become a standard on a plate that has its own Standard1.
    listed = source >= 0
    reagents = listed & (wells["role"] == "standard").to_numpy()
    namesake = pd.MultiIndex.from_frame(have[["plate", "sample"]])
    listed &= ~((wells["role"] == "unknown").to_numpy() & namesake.isin(namesake[reagents]))
    for name in _VALUES:
        values = standards[name].to_numpy()[source]
        wells[name] = np.where(listed & (values != ""), values, wells[name])
    promoted = listed & wells["role"].isin(["unknown", "empty"]).to_numpy()
    wells.loc[promoted, "role"] = "standard"
    # A unit given for the standards replaces the file's for the whole curve.
    units = pd.Series(standards["unit"].to_numpy()[source], index=wells.index)
    units = units.where(listed & (units != ""))
    units = units.groupby([wells["plate"], wells["analyte"]]).transform("first")
    unlisted_standard = ~listed & (wells["role"] == "standard")
    wells["unit"] = wells["unit"].where(units.isna() | listed | unlisted_standard, units)
    return wells


def _match_analyte(analytes: Iterable[str], name: str) -> str:
    """Take "il6" for "IL-6", if no other analyte could be meant."""
    similar = [analyte for analyte in analytes if key(analyte) == key(name)]
    return similar[0] if name and len(similar) == 1 else name


def _report_unused(standards: pd.DataFrame, used: np.ndarray, have: pd.DataFrame) -> None:
    if used.all():
        return
    unused = standards.loc[~used, list(_MATCHED_BY)].to_numpy(object)
    message = (
        f"{len(unused)} of the entries in standards match no well: "
        f"{name_some(' '.join(filter(None, row)) for row in unused)}. The plates are "
        f"{name_some(have['plate'].unique())}, and the analytes "
        f"{name_some(have['analyte'].unique())}."
    )
    if not used.any():
        raise ValueError(message)
    warn_user(message, PlateWarning)

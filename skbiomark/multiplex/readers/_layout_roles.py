"""Weighing what a layout's names suggest against the roles that the instrument recorded."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._dilutions import split_names
from ._roles import disputed, role_of_name

_REAGENTS = ("standard", "blank", "control")
# Marks that could as well be samples' names.
_B, _S = "B", "S"


def marks_of_names(names: list[str]) -> list[str]:
    """Return what each of a layout's names suggests: a role, a doubtful mark, or nothing."""
    parts = split_names(names)
    return [_mark(parts[name][0] or "standard" if name in parts else name) for name in names]


def _mark(name: str) -> str:
    if name.lower() in ("std", "standard"):
        return "standard"
    if re.fullmatch(r"b|s\d+", name, re.IGNORECASE):
        return name[0].upper()
    # A study's "Control7" is a subject, so a layout marks no controls by name.
    return role if (role := role_of_name(name)) in ("blank", "standard") else ""


@dataclass(frozen=True)
class _Plate:
    """What the rest of the plate and of its layout show."""

    recorded_roles: set[str]
    marks: set[str]
    letters: set[str]
    marks_standards_with_s: bool


def weigh_roles(wells: pd.DataFrame, given: pd.DataFrame, layout: pd.DataFrame) -> NDArray:
    """Return the role of each row of a plate, whose entry in the layout is that row of `given`."""
    # A calibrator of concentration 0 is both a standard and the blank.
    is_zero = (wells["role"] == "standard") & (wells["concentration"] == 0)
    recorded = wells["role"].mask(is_zero & given["mark"].isin(["blank", _B]), "blank")
    plate = _Plate(
        set(wells["role"].unique()),
        set(layout["mark"]),
        {name.upper() for name in layout["sample"]} & set("ACD"),
        bool(((given["mark"] == _S) & (recorded == "standard")).any()),
    )
    marks = given["mark"].mask((given["mark"] == _S) & given["concentration"].notna(), "standard")
    is_named = wells["sample"] != wells["well"]
    cases = list(zip(marks.tolist(), recorded.tolist(), is_named.tolist(), strict=True))
    roles = {case: _weigh(*case, plate) for case in set(cases)}
    weighed = np.array([roles[case] for case in cases], dtype=object)
    return np.where(given["role"] != "", given["role"], weighed)


def _weigh(mark: str, recorded: str, is_named: bool, plate: _Plate) -> str:
    suggested = {_B: "blank", _S: "standard"}.get(mark, mark)
    if suggested in ("", recorded):
        return recorded
    conflict = disputed(f"the layout marks a {suggested}, but the instrument's role is {recorded}")
    if recorded in _REAGENTS:
        return conflict
    if mark == "blank":
        return mark
    # An instrument that was told of no such wells calls them unknowns by default.
    was_told = suggested in plate.recorded_roles
    if mark == _B:
        return _weigh_b(is_named, plate) or (conflict if was_told else "blank")
    if mark == _S and not plate.marks_standards_with_s and (was_told or "standard" in plate.marks):
        return "unknown"
    return conflict if was_told else "standard"


def _weigh_b(is_named: bool, plate: _Plate) -> str:
    """Judge a B that stands among other letters."""
    if not plate.letters:
        return ""
    # A C alone may stand for a control.
    if "blank" in plate.marks or (is_named and plate.letters != {"C"}):
        return "unknown"
    return disputed(f"B marks a blank, but the layout also has {', '.join(sorted(plate.letters))}")

"""A well's role, from its name or its type. Where the evidence conflicts, the user must say."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.messages import name_some
from ..wells._table import recode
from ._dilutions import WRITTEN, split_names

# A role that starts like this holds the conflict, until a layout or roles= replaces it.
_DISPUTED = "disputed: "

_NAMES = {
    "blank": re.compile(r"(background|blank|bkg)[\s_-]*\d*", re.IGNORECASE),
    "standard": re.compile(r"(standard|std|calibrator|cal)[\s_.-]*\d+", re.IGNORECASE),
    "control": re.compile(r"Control\d+"),
}
_TYPES = {
    "standard": re.compile(r"(e?s|std|standards?|cal|calibrators?)[\s_.-]*\d*", re.IGNORECASE),
    "blank": re.compile(r"(b|blanks?|background)[\s_-]*\d*", re.IGNORECASE),
    "control": re.compile(r"(c|controls?)[\s_-]*\d*", re.IGNORECASE),
}
_CASE = re.compile(r"case[\s_-]*\d+", re.IGNORECASE)
_LETTERED = re.compile(r"[AD]\d*", re.IGNORECASE)


def disputed(reason: str) -> str:
    """Make the role of a well for which the evidence conflicts."""
    return _DISPUTED + reason


def refuse_disputes(wells: pd.DataFrame) -> None:
    """Refuse the conflicts that the user has not settled."""
    if not (roles := [role for role in wells["role"].unique() if role.startswith(_DISPUTED)]):
        return
    rows = wells[wells["role"] == roles[0]]
    rows = rows[rows["plate"] == rows["plate"].iloc[0]]
    raise ValueError(
        f"On plate {rows['plate'].iloc[0]!r} the role of {name_some(rows[WRITTEN].unique())} in "
        f"{name_some(rows['well'].unique(), quote=False)} is in doubt: "
        f"{roles[0].removeprefix(_DISPUTED)}. State it, as in "
        f"roles={{{rows[WRITTEN].iloc[0]!r}: 'unknown'}}, or in a layout with a 'role' column."
    )


def role_of_name(name: str) -> str:
    """Recognise the default names. They must match whole: "Normoxia Blank 1" is an unknown."""
    name = name.removesuffix(".")
    return next((role for role, pattern in _NAMES.items() if pattern.fullmatch(name)), "unknown")


def roles_of_names(names: pd.Series) -> NDArray[np.object_]:
    """Recognise a table's default names and bare dilutions, unless its other names cast doubt."""
    distinct = names.unique().tolist()
    stems = {name: stem for name, (stem, _) in split_names(distinct).items()}
    roles = {name: role_of_name(stems.get(name, name)) for name in distinct}
    series = "standard"
    if "standard" in roles.values():
        series = disputed("a bare dilution marks a standard, but other wells are named as those")
    for name, stem in stems.items():
        if stem.lower() in ("std", "standard"):
            roles[name] = "standard"
        elif not stem:
            roles[name] = series
    if any(map(_CASE.fullmatch, distinct)):
        doubt = disputed("that is a default name for an assay control, but other wells hold cases")
        roles = {name: doubt if role == "control" else role for name, role in roles.items()}
    return recode(names, roles.__getitem__)


def roles_of_types(types: pd.Series, names: pd.Series) -> NDArray[np.object_]:
    """Translate an instrument's well types, such as ``S3``, ``B`` or ``X12``."""
    is_lettered = any(map(_LETTERED.fullmatch, types.unique()))

    def translate(code: str) -> str:
        role = next((role for role, form in _TYPES.items() if form.fullmatch(code)), "unknown")
        if is_lettered and re.fullmatch(r"[BC]\d*", code, re.IGNORECASE):
            return disputed(f"its type is the code of a {role}, but other types are A or D")
        return role

    roles = recode(types, translate)
    bare = [name for name, (stem, _) in split_names(names.unique().tolist()).items() if not stem]
    series = "standard"
    if (roles == "standard").any():
        series = disputed("a bare dilution marks a standard, but its type is that of an unknown")
    roles[(roles == "unknown") & names.isin(bare).to_numpy()] = series
    return roles

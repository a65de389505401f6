"""What the names and marks that instruments write mean."""

import re

import pandas as pd

from ..._core.text.missing import NO_NUMBER
from ..wells._table import recode

_BLANK = re.compile(r"(background|blank|bkg)[\s_-]*\d*", re.IGNORECASE)
_STANDARD = re.compile(r"(?:standard|std)[\s_.-]*\d+", re.IGNORECASE)
_CONTROL = re.compile(r"Control\d+")
_TYPES = {
    "standard": re.compile(r"(e?s|std|standards?)[\s_.-]*\d*", re.IGNORECASE),
    "blank": re.compile(r"(b|blanks?|background)[\s_-]*\d*", re.IGNORECASE),
    "control": re.compile(r"(c|controls?)[\s_-]*\d*", re.IGNORECASE),
}
_BELOW = re.compile(r"OOR\s*<|<", re.IGNORECASE)
_ABOVE = re.compile(r"OOR\s*>|>", re.IGNORECASE)


def role_of_name(name: str) -> str:
    """Recognise the default names. They must match whole: "Normoxia Blank 1" is an unknown."""
    for role, pattern in [("blank", _BLANK), ("standard", _STANDARD), ("control", _CONTROL)]:
        if pattern.fullmatch(name):
            return role
    return "unknown"


def role_of_type(code: str) -> str:
    """Translate a well type such as ``S3``, ``B`` or ``X12``."""
    return next((role for role, pattern in _TYPES.items() if pattern.fullmatch(code)), "unknown")


def reagent_key(name: object) -> str:
    """Make ``Standard 1``, ``Std01`` and ``S1`` the same name."""
    squeezed = re.sub(r"\s+", "", str(name).lower())
    return re.sub(r"^(standard|std|s)[_.-]*0*(?=\d+$)", "s", squeezed)


def vendor_results(cells: pd.Series) -> dict[str, object]:
    """Split a vendor's results into the text of a concentration and a flag."""
    return {
        "vendor_concentration": recode(cells, lambda cell: _vendor_result(cell)[0]),
        "vendor_flag": recode(cells, lambda cell: _vendor_result(cell)[1]),
    }


def _vendor_result(cell: str) -> tuple[str, str]:
    if cell[:1].isdigit():
        return cell, ""
    if cell == "---":
        return "", "outlier"
    if cell.lower() in NO_NUMBER:
        return "", ""
    if _BELOW.match(cell):
        return "", "below_range"
    if _ABOVE.match(cell):
        return "", "above_range"
    if cell.startswith("*"):
        return cell[1:].strip(), "extrapolated"
    # Any other word is the vendor's reason for giving no number.
    return ("", cell) if cell[0].isalpha() else (cell, "")

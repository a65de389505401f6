"""What the names and marks that instruments write mean."""

import re

import pandas as pd

from ..._core.text.missing import NO_NUMBER
from ..wells._table import recode

_BELOW = re.compile(r"OOR\s*<|<", re.IGNORECASE)
_ABOVE = re.compile(r"OOR\s*>|>", re.IGNORECASE)


def reagent_key(name: object) -> str:
    """Make ``Standard 1``, ``Std01`` and ``S1`` one name, and ``CAL-01`` and ``Cal 1``."""
    squeezed = re.sub(r"\s+", "", str(name).lower())
    squeezed = re.sub(r"^(calibrator|cal)[_.-]*0*(?=\d+$)", "cal", squeezed)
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

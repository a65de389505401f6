"""Readings that are no measurement: those that someone excluded, and those past the detector."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.text.missing import NO_NUMBER
from ..._core.text.spelling import key
from ..wells._addresses import split_wells
from ..wells._table import SATURATED, recode

# A column that the readers pass on, in Bio-Plex's codes.
EXCLUDED = "_excluded"
WHOLLY, PARTLY = "1", "2"

EXCLUSION_HEADINGS = ("outlier", "excluded", "exclude", "wellexcluded")
_CODES = {
    **dict.fromkeys([*NO_NUMBER - {"*"}, "0", "false", "f", "no", "n", "included"], ""),
    **dict.fromkeys(["1", "true", "t", "yes", "y", "x", "*", *EXCLUSION_HEADINGS], WHOLLY),
    "2": PARTLY,
}
_STRUCK_OUT = re.compile(r"---|\*[\d.,]+\*|masked", re.IGNORECASE)
_OVERFLOW = re.compile(r"ovrflw|over|overflow|#?sat|saturated|>\s*[\d.,]+", re.IGNORECASE)


def exclusions(cells: pd.DataFrame) -> NDArray[np.object_]:
    """Combine the columns in which a table marks the rows to leave out."""
    codes = np.full(len(cells), "", dtype=object)
    for position, heading in enumerate(cells.columns):
        if key(heading) in EXCLUSION_HEADINGS:
            marks = _read_codes(cells.iloc[:, position])
            codes = np.where((codes == WHOLLY) | (marks == ""), codes, marks)
    return codes


def _read_codes(marks: pd.Series) -> NDArray[np.object_]:
    codes = recode(marks, lambda mark: _CODES.get(re.sub(r"(?<=\d)[.,]0+$", "", mark.lower()), "?"))
    if (strange := codes == "?").any():
        row = strange.argmax()
        raise ValueError(
            f"{marks.iloc[row]!r} in {marks.index[row]} does not say whether the reading is "
            "excluded. Write 1 or TRUE if it is, and 0, FALSE or nothing if it is not."
        )
    return codes


def mark_readings(table: pd.DataFrame) -> pd.DataFrame:
    """Replace excluded and saturated signals, which are still text, by a flag."""
    flag = recode(table["signal"], _flag_of_signal)
    if EXCLUDED in table:
        codes = _read_codes(table.pop(EXCLUDED))
        flag[codes == WHOLLY] = "outlier"
        if (partly := codes == PARTLY).any() and "well" in table:
            # A pool's signal is the mean of the wells that are left.
            left = recode(table["well"], lambda wells: len(split_wells(wells)) - 1)
            stated = table.get("n_wells", "")
            table["n_wells"] = np.where(partly & (left > 0), left.astype(str), stated)
            partly &= left < 1
        flag[partly] = "outlier"
    if not (marked := flag != "").any():
        return table
    return table.assign(
        signal=np.where(marked, "", table["signal"]),
        vendor_flag=np.where(marked, flag, table.get("vendor_flag", "")),
    )


def _flag_of_signal(cell: str) -> str:
    if cell[:1].isdigit():
        return ""
    return "outlier" if _STRUCK_OUT.fullmatch(cell) else SATURATED * bool(_OVERFLOW.fullmatch(cell))

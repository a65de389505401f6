"""Dilutions written into names, as in ``P17 1:100``, in exports and layouts alike."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..wells._table import recode
from ._numbers import parse_numbers
from ._sheets import Sheet

# A column that keeps each name whole, for roles= and standards= to match.
WRITTEN = "_written"

_RATIO = re.compile(
    r"(?:(.+?)(?<![\s_])(?:[\s_]+|(?=\()))?\(?(\d{1,4})\s*[:/]\s*(\d[\d.,' ]*)\)?", re.DOTALL
)
# Nobody types the decimals of 1:1.600, whatever mark the instrument uses.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})*[.,]\d00")


def split_names(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Map the names that end in a dilution to what comes before it, and its factor."""
    ratios = {
        name: match
        for name in names
        if (":" in name or "/" in name) and (match := _RATIO.fullmatch(name))
    }
    # Beside "Mouse 2/4", "Mouse 1/4" is a name.
    counted = {match.group(1, 3) for match in ratios.values() if match[2] != "1"}
    return {
        name: (match[1] or "", _ungrouped(match[3].strip()))
        for name, match in ratios.items()
        if match.group(1, 3) not in counted
    }


def _ungrouped(factor: str) -> str:
    return re.sub("[.,]", "", factor) if _THOUSANDS.fullmatch(factor) else factor


def take_dilutions(table: pd.DataFrame, decimal: str | None, sheet: Sheet) -> pd.DataFrame:
    """Move the dilutions out of the names of a table whose numbers have been parsed."""
    names = table["sample"]
    if not (parts := split_names(names.unique().tolist())):
        return table.assign(**{WRITTEN: names})
    factors = recode(names, lambda name: parts.get(name, ("", ""))[1])
    written = pd.DataFrame({"dilution": factors}, table.index, dtype=object)
    named = parse_numbers(written, decimal, sheet)["dilution"].to_numpy()
    stated = table["dilution"].to_numpy(float)
    # Instruments write 1 unless they are told otherwise, and a standard's is never applied.
    matters = ~((table["role"] == "standard") & table["concentration"].notna()).to_numpy()
    clash = matters & (stated != 1) & (np.abs(stated - named) > 1e-3 * named)
    if clash.any():
        row = clash.argmax()
        raise ValueError(
            f"{names.iloc[row]!r} in {table.index[row]} names one dilution, and its column gives "
            f"{stated[row]:g}. Correct one of them."
        )
    return table.assign(
        sample=recode(names, lambda name: parts.get(name, ("",))[0] or name),
        dilution=np.where(np.isnan(named), stated, named),
        **{WRITTEN: names},
    )

"""Finding nominal concentrations that break their dilution series."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from ..._core.arrays import Floats

# On the log scale. It lets through half-log series written as 1, 3, 10, 30.
_TOLERANCE = 0.1
_DECADE = np.log(10)
_NUMBERED = re.compile(r"[^/:]*?(\d+)")
COLUMNS = ["plate", "analyte", "sample", "stated", "concentration"]


def find_breaks(wells: pd.DataFrame) -> pd.DataFrame:
    """List the standards of a tidy table that are off their series, with the value it implies."""
    keys = ["plate", "analyte", "curve"]
    standards = wells.loc[
        (wells["role"] == "standard")
        & (wells["concentration"] > 0)
        & wells["bead_role"].isin(["", "analyte"]),
        [*keys, "sample", "concentration"],
    ].drop_duplicates()
    names, stated = standards["sample"].to_numpy(object), standards["concentration"].to_numpy()
    breaks = []
    for (plate, analyte, _), rows in standards.groupby(keys, sort=False).indices.items():
        implied = _implied_values(tuple(map(str, names[rows])), tuple(stated[rows]))
        breaks += [(plate, analyte, names[rows[i]], stated[rows[i]], x) for i, x in implied]
    return pd.DataFrame(breaks, columns=COLUMNS)


def describe_breaks(breaks: pd.DataFrame) -> str:
    """Word a table of breaks, leaving none out."""
    lines = [
        f"  plate {plate!r}, {analyte}, {'a standard' if pd.isna(name) else name}: "
        f"{stated:.10g}, where the series gives {implied:.10g}"
        for plate, analyte, name, stated, implied in breaks.itertuples(index=False)
    ]
    return "\n".join(
        [
            f"{len(breaks)} nominal concentration(s) break their dilution series:",
            *lines,
            "Correct them in the table or with read_plates(standards=...). To accept the values "
            "of the series, pass standards=series_breaks(wells). If a standard is not part of "
            "the series, give it a name without a number.",
        ]
    )


@lru_cache(maxsize=1024)
def _implied_values(names: tuple[str, ...], stated: tuple[float, ...]) -> list[tuple[int, float]]:
    logs = np.log(stated)
    numbers = np.array([float(m[1]) if (m := _NUMBERED.fullmatch(n)) else np.nan for n in names])
    implied = _by_number(numbers, logs, np.array([_rounding(value) for value in stated]))
    if implied is None:
        implied = _by_spacing(logs)
    return [(i, float(f"{np.exp(x):.10g}")) for i, x in enumerate(implied) if np.isfinite(x)]


def _rounding(value: float) -> float:
    """How far, on the log scale, rounding to the decimals shown may have moved a value."""
    decimals = len(np.format_float_positional(value, trim="-").partition(".")[2])
    return float(-np.log1p(-0.5 * 10.0**-decimals / value))


def _by_number(numbers: Floats, logs: Floats, rounding: Floats) -> Floats | None:
    """Compare each level with the geometric series that most numbered levels follow, if any."""
    numbered = np.flatnonzero(np.isfinite(numbers))
    if len(np.unique(numbers[numbered])) < 4 or len(numbered) > 64:
        return None
    numbered = numbered[np.argsort(numbers[numbered], kind="stable")]
    k, y, slack = numbers[numbered], logs[numbered], _TOLERANCE + rounding[numbered]

    # Of the lines through two levels, take the one that the most levels lie on.
    first, second = np.nonzero(k[:, None] < k)
    steps = (y[second] - y[first]) / (k[second] - k[first])
    lines = y[first, None] + steps[:, None] * (k - k[first, None])
    best = np.minimum(np.abs(y - lines), _TOLERANCE).sum(axis=1).argmin()
    step, error = steps[best], y - lines[best]
    on = np.abs(error) <= slack
    if on.sum() <= len(k) / 2 or abs(step) < _TOLERANCE:
        return None

    # A series may change its step at an end on purpose, so being off the line is not enough.
    out_of_order = np.sign(k[:, None] - k) * step * (y[:, None] - y) <= 0
    crossed = (out_of_order & (on | (k[:, None] != k))).any(axis=1)
    decades = np.round(error / _DECADE)
    slipped = (decades != 0) & (np.abs(error - decades * _DECADE) < 0.02)
    skipped = (np.abs(decades) == 1) & _has_decades(step)
    inside = (k > k[on].min()) & (k < k[on].max()) & (on.mean() >= 0.75)
    broken = ~on & (crossed | (slipped & ~skipped) | inside)
    implied = np.full(len(logs), np.nan)
    implied[numbered[broken]] = np.where(slipped, y - decades * _DECADE, lines[best])[broken]
    return implied


def _by_spacing(logs: Floats) -> Floats:
    """Find lone levels that would continue the series if their decimal point were moved."""
    implied = np.full(len(logs), np.nan)
    levels = np.unique(logs)
    if len(levels) < 5:
        return implied
    step = np.sort(np.diff(levels))[(len(levels) - 2) // 2]
    linked = (np.abs(np.abs(levels[:, None] - levels) - step) < 0.02).any(axis=1)
    if linked.mean() < 0.7 or _has_decades(step):
        return implied
    places = np.concatenate([levels[linked] - step, levels[linked] + step])
    vacant = places[np.abs(places[:, None] - levels).min(axis=1) > _TOLERANCE]
    for level in levels[~linked]:
        moved = level + _DECADE * np.array([-3, 3, -2, 2, -1, 1, -4, 4, -5, 5, -6, 6])
        fits = moved[(np.abs(moved[:, None] - vacant) < 0.005).any(axis=1)]
        if fits.size:
            implied[logs == level] = fits[0]
    return implied


def _has_decades(step: float) -> bool:
    """Whether one or two steps make tenfold, so that a skipped level looks like a slipped point."""
    return bool(np.isclose(abs(step), [_DECADE, _DECADE / 2], atol=0.02).any())

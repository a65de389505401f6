"""Column names of the form ``marker@probability``, and the grids they spell."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

Grid = int | Sequence[float] | NDArray[np.float64]


def probability_grid(probs: Grid, parameter: str = "probs") -> NDArray[np.float64]:
    """Return j / (m + 1) for a count m, or else the validated sequence itself."""
    if isinstance(probs, Integral) and not isinstance(probs, bool) and int(probs) >= 1:
        return np.arange(1, int(probs) + 1) / (int(probs) + 1)
    problem = ValueError(
        f"{parameter} must be a positive count or an increasing sequence of probabilities "
        f"from 0 to 1, got {probs!r}."
    )
    try:
        grid = np.array(probs, dtype=float)
    except (TypeError, ValueError):
        raise problem from None
    if grid.ndim != 1 or not grid.size or not np.all((grid >= 0) & (grid <= 1)):
        raise problem
    if np.any(np.diff(grid.round(10)) <= 0):
        raise problem
    return grid


def quantile_name(marker: object, probability: float) -> str:
    """Name a column. Ten decimals hide rounding noise such as 0.15000000000000002."""
    return f"{marker}@{np.format_float_positional(probability, precision=10, trim='-')}"


def split_quantile_name(name: object) -> tuple[str, float] | None:
    """Return the marker and probability that a column's name spells, if it does."""
    marker, _, suffix = str(name).rpartition("@")
    try:
        probability = float(suffix)
    except ValueError:
        return None
    return (marker, probability) if marker and 0 <= probability <= 1 else None

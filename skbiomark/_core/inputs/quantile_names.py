"""Column names of the form ``marker@probability`` or ``curve@point``, and the grids they spell."""

from collections.abc import Sequence
from math import isfinite
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Floats, Positions
from .tables import as_floats

Grid = int | Sequence[float] | NDArray[np.float64]

# Each probability becomes a column, and finer grids than this add nothing to an index.
MAX_PROBABILITIES = 10_000
# One point beyond this, among probabilities, is a percentage typed by mistake.
_STRAY_POINT = 10


def probability_grid(probs: Grid, parameter: str = "probs") -> NDArray[np.float64]:
    """Return j / (m + 1) for a count m, or else the validated sequence itself."""
    if isinstance(probs, Integral) and not isinstance(probs, bool) and int(probs) >= 1:
        _check_size(int(probs), parameter)
        return np.arange(1, int(probs) + 1) / (int(probs) + 1)
    problem = ValueError(
        f"{parameter} must be a positive count or an increasing sequence of probabilities "
        f"from 0 to 1, got {probs!r:.200}."
    )
    try:
        grid = as_floats(probs, parameter).reshape(np.shape(probs)).copy()
    except (TypeError, ValueError):
        raise problem from None
    if grid.ndim != 1 or not grid.size or not np.all((grid >= 0) & (grid <= 1)):
        raise problem
    if np.any(np.diff(grid.round(10)) <= 0):
        raise problem
    _check_size(len(grid), parameter)
    return grid


def _check_size(size: int, parameter: str) -> None:
    if size > MAX_PROBABILITIES:
        raise ValueError(
            f"{parameter} asks for {size:,} quantiles, and the limit is {MAX_PROBABILITIES:,}. "
            "A few dozen describe a distribution well."
        )


def quantile_name(marker: object, probability: float) -> str:
    """Name a column. Ten decimals hide rounding noise such as 0.15000000000000002."""
    return f"{marker}@{np.format_float_positional(probability, precision=10, trim='-')}"


def split_quantile_name(name: object) -> tuple[str, float] | None:
    """Return the marker and the point of its grid that a column's name spells, if it does."""
    marker, _, suffix = str(name).rpartition("@")
    try:
        point = float(suffix)
    except ValueError:
        return None
    return (marker, point) if marker and isfinite(point) else None


def are_probabilities(grid: Floats) -> bool:
    """Tell whether an increasing grid can be that of a quantile function."""
    return bool(grid[0] >= 0 and grid[-1] <= 1)


def find_markers(columns: pd.Index) -> dict[str, tuple[Floats, Positions]]:
    """Return each marker's increasing grid, and the positions of its columns.

    A lone column such as ``age@50`` is neither a quantile nor a curve.
    """
    points: dict[str, list[tuple[float, int]]] = {}
    for position, name in enumerate(columns.tolist()):
        if parts := split_quantile_name(name):
            points.setdefault(parts[0], []).append((parts[1], position))
    markers = {}
    for marker, found in points.items():
        spelled, positions = zip(*sorted(found), strict=True)
        if len(set(spelled)) < len(spelled):
            raise ValueError(f"Marker {marker!r} has two columns for one probability or point.")
        grid = np.array(spelled)
        if len(grid) > 2 and are_probabilities(grid[:-1]) and grid[-1] > _STRAY_POINT:
            raise ValueError(
                f"Column {columns[positions[-1]]!r} is named after a marker whose other columns "
                "are quantiles, which end in '@' and a probability from 0 to 1. Rename or drop it."
            )
        if len(grid) > 1 or are_probabilities(grid):
            markers[marker] = grid, np.array(positions)
    return markers

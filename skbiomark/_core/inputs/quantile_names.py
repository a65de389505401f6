"""Column names of the form ``marker@probability``, and the grids they spell."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Floats, Positions
from .tables import as_floats

Grid = int | Sequence[float] | NDArray[np.float64]

# Each probability becomes a column, and finer grids than this add nothing to an index.
MAX_PROBABILITIES = 10_000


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
    """Return the marker and probability that a column's name spells, if it does."""
    marker, _, suffix = str(name).rpartition("@")
    try:
        probability = float(suffix)
    except ValueError:
        return None
    return (marker, probability) if marker and 0 <= probability <= 1 else None


def find_markers(columns: pd.Index) -> dict[str, tuple[Floats, Positions]]:
    """Return each marker's increasing probabilities, and the positions of their columns."""
    points: dict[str, list[tuple[float, int]]] = {}
    for position, name in enumerate(columns.tolist()):
        if parts := split_quantile_name(name):
            points.setdefault(parts[0], []).append((parts[1], position))
    markers = {}
    for marker, found in points.items():
        probs, positions = zip(*sorted(found), strict=True)
        if len(set(probs)) < len(probs):
            raise ValueError(f"Marker {marker!r} has two columns for one probability.")
        markers[marker] = np.array(probs), np.array(positions)
    return markers

"""Estimates and their intervals in rows, as forest plots draw them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats, Positions
from ._canvas import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The share of its row that a label may fill, leaving some for the layout to shrink the axes.
_LABEL_FILL = 0.8
_SMALLEST_STACKED_POINTS = 6


def draw_intervals(
    tables: Mapping[str, pd.DataFrame],
    is_ratio: bool,
    ax: Axes | None,
    needs_interval: bool = True,
) -> Axes:
    """Each table has a colour, and three columns: the estimate and its interval's ends."""
    rows = pd.concat(tables.values(), keys=range(len(tables)))
    series = rows.index.get_level_values(0).to_numpy()
    # A name that one table repeats gets a row each time.
    repeat = rows.groupby(level=[0, 1], sort=False).cumcount()
    line, names = pd.MultiIndex.from_arrays([rows.index.get_level_values(1), repeat]).factorize()
    height = line + (series - (len(tables) - 1) / 2) * 0.8 / len(tables)
    numbers = rows.to_numpy(float)
    is_valid = np.isfinite(numbers) & ((numbers > 0) | (not is_ratio))
    has_interval = is_valid.all(axis=1)
    drawn = has_interval if needs_interval else is_valid[:, 0]

    ax = axes_or_new(ax, (6.5, 1.3 + len(names) * (0.12 + 0.18 * len(tables))))
    handles = []
    for number in range(len(tables)):
        shown, colour = drawn & (series == number), f"C{number}"
        ax.hlines(height[shown & has_interval], *numbers[shown & has_interval, 1:].T, color=colour)
        handles += ax.plot(numbers[shown, 0], height[shown], "s", color=colour, markersize=5)
    if len(tables) > 1:
        labels = [literal(label) for label in tables]
        above: dict[str, Any] = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 1),
            "ncols": min(len(tables), 2),
        }
        ax.legend(handles, labels, frameon=False, **above)
    ax.set_yticks(range(len(names)), [literal(name) for name, _ in names])
    ax.set(ylim=(len(names) - 0.5, -0.5))
    if is_ratio and not drawn.any():
        ax.set_xlim(0.5, 2)
    texts = pd.Series(map(_describe, numbers, drawn, has_interval), height)
    _fit_labels(ax, texts, line, len(tables))
    return ax


def _describe(row: Floats, is_drawn: bool, has_interval: bool) -> str:
    if has_interval:
        return "{} ({} to {})".format(*map(_three_figures, row))
    return f"{_three_figures(row[0])} (no interval)" if is_drawn else "not estimable"


def _fit_labels(ax: Axes, texts: pd.Series, line: Positions, n_series: int) -> None:
    """Write the texts at their heights. On short axes, a row's texts share a line, and shrink."""
    room = _LABEL_FILL * ax.bbox.height * 72 / ax.figure.dpi / (line.max() + 1)
    name_size = float(ax.get_yticklabels()[0].get_fontsize())
    text_room = 0.8 * room / n_series
    if text_room < _SMALLEST_STACKED_POINTS:
        texts, text_room = texts.groupby(line).agg("; ".join), 0.8 * room
    ax.tick_params(axis="y", labelsize=min(name_size, room))
    side = ax.secondary_yaxis("right")
    side.set_yticks(texts.index, texts.tolist())
    side.tick_params(length=0, labelsize=min(0.833 * name_size, text_room))


def _three_figures(number: float) -> str:
    return f"{number:,.0f}" if 99.95 <= abs(number) < 1e6 else f"{number:#.3g}"

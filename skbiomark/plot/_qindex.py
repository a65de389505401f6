"""Quantile functions, and the fitted weight function and surface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._core.inputs.outcomes import Outcome, read_outcome
from .._core.inputs.parameters import Floats, check_choice, check_count
from .._core.inputs.tables import as_table
from ..qindex._inputs import MarkerLayout
from ._canvas import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 120
_LINK_NAMES = {
    "cox": "log hazard",
    "binomial": "log odds",
    "gaussian": "mean",
    "poisson": "log mean",
}


def quantile_functions(
    Q: Any,
    y: Any = None,
    *,
    marker: str | None = None,
    max_curves: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Draw subjects' quantile functions, coloured by outcome, with each group's mean in bold.

    Parameters
    ----------
    Q : DataFrame
        As `cell_quantiles` returns it.
    y : optional
        Subjects are grouped by event, by class, or by thirds of a number.
    marker : str, optional
        Needed if `Q` has several.
    max_curves : int
        The most thin lines in a group, evenly spread over its subjects by mean intensity. The
        bold line always uses every subject.
    ax : Axes, optional
    """
    table = as_table(Q)
    layout = MarkerLayout.learn(table.filter(like="@"), None)
    names = [found.name for found in layout.markers]
    position = names.index(_one_marker(marker, names))
    grid, values = layout.markers[position].grid, layout.quantiles(table[layout.columns])[position]
    groups = {"All": np.ones(len(table), bool)} if y is None else _groups(y, table.index)
    check_count("max_curves", max_curves, 0)

    ax = axes_or_new(ax)
    handles, labels = [], []
    for number, (label, members) in enumerate(groups.items()):
        if not members.any():
            continue
        curves, colour = values[members], f"C{number}"
        ranks = np.linspace(0, len(curves) - 1, min(max_curves, len(curves))).round().astype(int)
        shown = curves[np.argsort(curves.mean(axis=1))[ranks]]
        # One line broken by gaps draws far faster than a line per subject.
        broken = np.column_stack([shown, np.full(len(shown), np.nan)]).ravel()
        x = np.tile(np.append(grid, np.nan), len(shown))
        ax.plot(x, broken, color=colour, alpha=0.25, linewidth=0.6)
        ax.plot(grid, curves.mean(axis=0), color="white", linewidth=4.5, zorder=3)
        handles += ax.plot(grid, curves.mean(axis=0), color=colour, linewidth=2.5, zorder=4)
        labels.append(f"{literal(label)} (n = {len(curves)})")
    ax.legend(handles, labels, frameon=False, loc="upper left")
    ax.set(xlabel="Probability p", ylabel=f"{literal(names[position])} quantile Q(p)")
    return ax


def weight_function(
    model: Any,
    *,
    marker: str | None = None,
    level: float = 0.95,
    unconditional: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fitted linear index's weight function, with its pointwise band.

    `marker` is needed if the model has several. `level` and `unconditional` go to the model's
    `weight_function`.
    """
    marker = _fitted_marker(model, marker, "weight_function", "QuantileIndexRegressor")
    band = model.weight_function(marker=marker, level=level)
    probs = _fine_grid(band["p"].to_numpy(), marker)
    band = model.weight_function(
        marker=marker, probs=probs, level=level, unconditional=unconditional
    )
    ax = axes_or_new(ax)
    ax.axhline(0, color="0.5", linewidth=0.8)
    shade = ax.fill_between(probs, band["lower"], band["upper"], color="C0", alpha=0.2, linewidth=0)
    ax.plot(probs, band["estimate"], color="C0", linewidth=2)
    ax.legend([shade], [f"{100 * level:g}% pointwise band"], frameon=False)
    ax.set(
        xlabel="Probability p",
        ylabel=f"Weight \N{GREEK SMALL LETTER BETA}(p), {_LINK_NAMES[model.family_]} per unit",
        title=literal(marker),
    )
    return ax


def surface(model: Any, *, marker: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw contours of a fitted nonlinear index's surface, where the training quantiles lie.

    `marker` is needed if the model has several.
    """
    marker = _fitted_marker(model, marker, "surface", "NonlinearQIndex")
    ranges = model.quantile_ranges_[marker]
    probs = _fine_grid(ranges.index.to_numpy(), marker)
    lowest, highest = (np.interp(probs, ranges.index, ranges[end]) for end in ranges)
    values = np.linspace(lowest.min(), highest.max(), _CURVE_POINTS)
    heights = model.surface(marker=marker, probs=probs, values=values)["estimate"].to_numpy()
    # A mesh that follows the data's edges leaves no staircase there.
    q = np.linspace(lowest, highest, _CURVE_POINTS, axis=1)
    rows = heights.reshape(len(probs), -1)
    z = np.array([np.interp(at, values, row) for at, row in zip(q, rows, strict=True)])
    p = np.broadcast_to(probs[:, None], q.shape)

    ax = axes_or_new(ax)
    limit = np.abs(z).max()
    filled = ax.contourf(p, q, z, levels=14, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.contour(p, q, z, levels=filled.levels, colors="0.25", linewidths=0.4, linestyles="solid")
    ax.plot(probs, np.column_stack([lowest, highest]), color="0.25", linewidth=0.8)
    ax.figure.colorbar(filled, ax=ax, label=f"F(p, q), {_LINK_NAMES[model.family_]}")
    ax.set(xlabel="Probability p", ylabel="Quantile q", title=literal(marker))
    return ax


def _one_marker(marker: str | None, names: list[str]) -> str:
    if marker is None and len(names) == 1:
        return names[0]
    check_choice("marker", marker, names)
    return str(marker)


def _fitted_marker(model: Any, marker: str | None, method: str, estimator: str) -> str:
    if not (hasattr(model, method) and hasattr(model, "markers_")):
        raise ValueError(
            f"{method} needs a fitted {estimator} or its classifier, not a whole pipeline."
        )
    return _one_marker(marker, model.markers_)


def _fine_grid(grid: Floats, marker: str) -> Floats:
    if len(grid) < 2:
        raise ValueError(f"Marker {marker!r} has one quantile, so there is no function to draw.")
    return np.linspace(grid[0], grid[-1], _CURVE_POINTS)


def _groups(y: Any, subjects: pd.Index) -> dict[Any, np.ndarray]:
    outcome: Outcome = read_outcome(y, subjects)
    if outcome.is_discrete:
        labels = ["Censored", "Event"] if outcome.classes is None else outcome.classes.tolist()
        name = getattr(y, "name", None)
        prefix = "" if name is None else f"{name}: "
        return {f"{prefix}{label}": outcome.response == k for k, label in enumerate(labels)}
    low, high = np.quantile(outcome.response, [1 / 3, 2 / 3])
    third = np.searchsorted([low, high], outcome.response)
    labels = [f"up to {low:.3g}", f"{low:.3g} to {high:.3g}", f"over {high:.3g}"]
    return {
        f"{getattr(y, 'name', None) or 'y'} {text}": third == k for k, text in enumerate(labels)
    }

"""Quantile functions, the fitted weight function and surface, and the markers' importance."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import false_discovery_control

from .._core.arrays import Floats
from .._core.docstrings import fill_docstrings
from .._core.inputs.outcomes import OutcomeLike
from .._core.inputs.parameters import check_count, check_fraction
from .._core.inputs.quantile_names import are_probabilities, find_markers
from .._core.inputs.subjects import read_table
from .._core.inputs.tables import TableLike, finite_columns
from ._canvas import axes_or_new, literal
from ._glossary import PLOT_TERMS
from ._subjects import one_marker, outcome_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..qindex import (
        NonlinearQIndex,
        NonlinearQIndexClassifier,
        QuantileIndexClassifier,
        QuantileIndexRegressor,
    )

_CURVE_POINTS = 120
_LINK_NAMES = {
    "cox": "log hazard",
    "binomial": "log odds",
    "gaussian": "mean",
    "poisson": "log mean",
}


@fill_docstrings(PLOT_TERMS)
def quantile_functions(
    Q: TableLike,
    y: OutcomeLike | None = None,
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
    {y, marker}
    max_curves : int, default=100
        The most thin lines in a group, evenly spread over its subjects by mean intensity. The
        bold line always uses every subject.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> ax = quantile_functions(Q, cohort.clinical["high_risk"])
    """
    table, subjects = read_table(Q, y=y)
    if not (markers := find_markers(table.columns)):
        raise ValueError("Q has no columns named like 'Ki67@0.05'. Make them with cell_quantiles.")
    marker = one_marker(marker, list(markers))
    grid, values = markers[marker][0], finite_columns(table.iloc[:, markers[marker][1]])
    groups = {"All": np.ones(len(table), bool)} if y is None else outcome_groups(y, subjects)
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
    height = " quantile Q(p)" if are_probabilities(grid) else ""
    ax.set(xlabel=_grid_label(grid), ylabel=f"{literal(marker)}{height}")
    return ax


@fill_docstrings(PLOT_TERMS)
def weight_function(
    model: QuantileIndexRegressor | QuantileIndexClassifier,
    *,
    marker: str | None = None,
    level: float = 0.95,
    unconditional: bool | str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw a fitted linear index's weight function, with its pointwise band.

    Parameters
    ----------
    model : QuantileIndexRegressor or QuantileIndexClassifier
        A fitted model.
    {marker, level, unconditional, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> from skbiomark import QuantileIndexRegressor
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> ax = weight_function(QuantileIndexRegressor().fit(Q, cohort.clinical["high_risk"]))
    """
    marker = _fitted_marker(model, marker, "weight_function", "QuantileIndexRegressor")
    band = model.weight_function(marker=marker, unconditional=False)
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
        xlabel=_grid_label(probs),
        ylabel=f"Weight \N{GREEK SMALL LETTER BETA}(p), {_LINK_NAMES[model.family_]} per unit",
        title=literal(marker),
    )
    return ax


@fill_docstrings(PLOT_TERMS)
def surface(
    model: NonlinearQIndex | NonlinearQIndexClassifier,
    *,
    marker: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw contours of a fitted nonlinear index's surface, where the training quantiles lie.

    Parameters
    ----------
    model : NonlinearQIndex or NonlinearQIndexClassifier
        A fitted model.
    {marker, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {yi_nonlinear}

    Examples
    --------
    >>> from skbiomark import NonlinearQIndex
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> ax = surface(NonlinearQIndex().fit(Q, cohort.clinical["high_risk"]))
    """
    marker = _fitted_marker(model, marker, "surface", "NonlinearQIndex")
    ranges = model.quantile_ranges_[marker]
    probs = _fine_grid(ranges.index.to_numpy(), marker)
    lowest, highest = (np.interp(probs, ranges.index, ranges[end]) for end in ranges)
    values = np.linspace(lowest.min(), highest.max(), _CURVE_POINTS)
    table = model.surface(marker=marker, probs=probs, values=values, unconditional=False)
    # A mesh that follows the data's edges leaves no staircase there.
    q = np.linspace(lowest, highest, _CURVE_POINTS, axis=1)
    rows = table["estimate"].to_numpy().reshape(len(probs), -1)
    z = np.array([np.interp(at, values, row) for at, row in zip(q, rows, strict=True)])
    p = np.broadcast_to(probs[:, None], q.shape)

    ax = axes_or_new(ax)
    if not (limit := np.abs(z).max()):
        raise ValueError(f"Marker {marker!r} has no effect, so there is no surface to draw.")
    filled = ax.contourf(p, q, z, levels=14, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.contour(p, q, z, levels=filled.levels, colors="0.25", linewidths=0.4, linestyles="solid")
    ax.plot(probs, np.column_stack([lowest, highest]), color="0.25", linewidth=0.8)
    ax.figure.colorbar(filled, ax=ax, label=f"F(p, q), {_LINK_NAMES[model.family_]}")
    height = "Quantile q" if are_probabilities(probs) else "Value q"
    ax.set(xlabel=_grid_label(probs), ylabel=height, title=literal(marker))
    return ax


@fill_docstrings(PLOT_TERMS)
def importance(
    model: QuantileIndexRegressor
    | QuantileIndexClassifier
    | NonlinearQIndex
    | NonlinearQIndexClassifier,
    *,
    max_markers: int = 30,
    false_discovery_rate: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """Draw each marker's importance in a fitted index model, largest first.

    A bar is the `importance` of `summary`: the standard deviation of the marker's part of the
    linear predictor.

    Parameters
    ----------
    model : index estimator
        A fitted model.
    max_markers : int, default=30
        The most bars to draw.
    false_discovery_rate : float, default=0.05
        A bar is dark if the marker's Benjamini-Hochberg q-value is at most this.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbiomark import NonlinearQIndex
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_marker_panel
    >>> panel = make_marker_panel(n_markers=10, random_state=0)
    >>> Q = cell_quantiles(panel.cells, markers=panel.markers, order=panel.clinical.index)
    >>> ax = importance(NonlinearQIndex().fit(Q, panel.clinical["response"]))
    """
    if not (hasattr(model, "coef_table") and hasattr(model, "markers_")):
        raise ValueError("importance needs a fitted quantile index, not a whole pipeline.")
    rate = check_fraction("false_discovery_rate", false_discovery_rate)
    table = model.summary().iloc[: len(model.markers_)]
    table = table.assign(found=false_discovery_control(table["p_value"].fillna(1)) <= rate)
    shown = table.nlargest(check_count("max_markers", max_markers), "importance")

    ax = axes_or_new(ax, (6.0, 1.4 + 0.22 * len(shown)))
    for found, colour, label in (
        (True, "C0", f"q \u2264 {rate:g}"),
        (False, "0.75", f"q > {rate:g}"),
    ):
        if len(rows := np.flatnonzero(shown["found"] == found)):
            ax.barh(rows, shown["importance"].iloc[rows], color=colour, label=label)
    ax.legend(frameon=False, loc="lower right")
    ax.set_yticks(range(len(shown)), [literal(name) for name in shown.index])
    ax.set(
        xlabel=f"Standard deviation of the marker's part of the {_LINK_NAMES[model.family_]}",
        ylim=(len(shown) - 0.4, -0.6),
        title=f"The leading {len(shown)} of {len(table)} markers" * (len(shown) < len(table)),
    )
    return ax


def _grid_label(grid: Floats) -> str:
    return "Probability p" if are_probabilities(grid) else "Point p of the curve"


def _fitted_marker(model: Any, marker: str | None, method: str, estimator: str) -> str:
    if not (hasattr(model, method) and hasattr(model, "markers_")):
        raise ValueError(
            f"{method} needs a fitted {estimator} or its classifier, not a whole pipeline."
        )
    return one_marker(marker, model.markers_)


def _fine_grid(grid: Floats, marker: str) -> Floats:
    if len(grid) < 2:
        raise ValueError(f"Marker {marker!r} has one quantile, so there is no function to draw.")
    return np.linspace(grid[0], grid[-1], _CURVE_POINTS)

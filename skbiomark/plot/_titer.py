"""Vaccine reports, distributions of titers, antibody landscapes, and a titer model's fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._core.docstrings import fill_docstrings
from .._core.inputs.outcomes import OutcomeLike
from .._core.inputs.parameters import check_choice, check_count
from .._core.inputs.subjects import match_subjects
from .._core.inputs.tables import ColumnLike, TableLike, as_column, label_codes
from ..titer import reverse_cumulative_distribution
from ._canvas import axes_or_new, literal, plain_log_axis
from ._glossary import PLOT_TERMS
from ._intervals import draw_intervals
from ._measures import describe_measure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from ..titer import CensoredTiterRegressor

_MOST_TICKS = 10
_GUIDE: dict[str, Any] = {"color": "0.4", "linestyle": ":", "linewidth": 1}


@fill_docstrings(PLOT_TERMS)
def titer_report(
    table: pd.DataFrame,
    *,
    measure: str | None = None,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one measure of a report with its intervals, a row per group. A margin is dotted.

    Parameters
    ----------
    table : DataFrame
        From `vaccine_response`, `geometric_mean_titer`, `seroprotection`, `gmt_ratio` or
        `non_inferiority`.
    measure : str, optional
        Needed if the table has several.
    method : {"conventional", "censored"}, optional
        By default, both.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark.titer import geometric_mean_titer
    >>> from skbiomark.datasets import make_titer_study
    >>> study = make_titer_study(n_strains=1, random_state=0)
    >>> ax = titer_report(geometric_mean_titer(study["post"], by=study["arm"]))
    """
    if table.index.names[-2:] != ["measure", "method"]:
        raise ValueError("titer_report needs a report, indexed by group, measure and method.")
    measures, methods = (table.index.unique(name).tolist() for name in ("measure", "method"))
    measure = measures[0] if measure is None and len(measures) == 1 else measure
    check_choice("measure", measure, measures)
    check_choice("method", method, [None, *methods])
    rows = table[table.index.get_level_values("measure") == measure]
    groups = [", ".join(map(str, label[:-2])) or "All" for label in rows.index]
    intervals = rows[["estimate", "lower", "upper"]].set_axis(groups)
    tables = {
        name.capitalize(): intervals[rows.index.get_level_values("method") == name]
        for name in (methods if method is None else [method])
    }
    label, is_ratio, no_effect = describe_measure(str(measure))
    ax = draw_intervals(tables, is_ratio, ax, needs_interval=False)
    if no_effect is not None:
        ax.axvline(no_effect, color="0.5", linewidth=0.8, zorder=0)
    if "bound" in rows:
        ax.axvline(rows["bound"].iloc[0], **_GUIDE)
    if "reference" in rows:
        label += f", against {literal(rows['reference'].iloc[0])}"
    if is_ratio:
        plain_log_axis(ax, "x")
    ax.set_xlabel(label)
    return ax


@fill_docstrings(PLOT_TERMS)
def reverse_cumulative(
    titers: TableLike,
    *,
    by: ColumnLike | list[pd.Series] | None = None,
    threshold: float | None = 40,
    ax: Axes | None = None,
    lod: float | None = None,
    fold: float = 2,
    uloq: float | None = None,
    reading: str = "floor",
    log2_codes: bool = False,
) -> Axes:
    """Draw the percentage of titers reported at or above each value, a curve per group.

    Parameters
    ----------
    titers : titers as written, or two columns of bounds
        Those below the limit stand at half of it.
    by : array-like or list of Series, optional
        Labels that form groups.
    {threshold, ax}
    lod : float, optional
        The first dilution. None assumes 10.
    fold : float, default=2
        The factor between dilutions.
    uloq : float, optional
        The last dilution.
    reading : {"floor", "nearest", "exact"}, default="floor"
        What a titer stands for, as in `parse_titers`.
    log2_codes : bool, default=False
        Whether the numbers count dilutions.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark.datasets import make_titer_study
    >>> study = make_titer_study(n_strains=1, random_state=0)
    >>> ax = reverse_cumulative(study["post"], by=study["arm"])
    """
    table = reverse_cumulative_distribution(
        titers, by=by, lod=lod, fold=fold, uloq=uloq, reading=reading, log2_codes=log2_codes
    )
    reported = table.index.get_level_values(-1).to_numpy()
    groups = pd.Index([", ".join(map(str, label[:-1])) or "All" for label in table.index])
    ax = axes_or_new(ax)
    handles, labels = [], []
    for label in groups.unique():
        rows, values = table[groups == label], reported[groups == label]
        x, y = [reported.min(), *values, values[-1]], [100, *100 * rows["share"], 0]
        handles += ax.step(x, y, where="pre", alpha=0.85)
        labels.append(f"{literal(label)} (n = {rows['n_titers'].iloc[0]:,})")
    if threshold is not None:
        ax.axvline(threshold, **_GUIDE)
    ax.set_xscale("log")
    _mark_dilutions(ax.xaxis, reported.min(), reported.max(), table.attrs["lod"], fold)
    ax.tick_params(axis="x", rotation=45 * (len(ax.get_xticks()) > 8))
    ax.set(xlabel="Titer", ylabel="At or above the titer (%)", ylim=(0, 103))
    ax.legend(handles, labels, frameon=False, fontsize="small")
    return ax


@fill_docstrings(PLOT_TERMS)
def landscape(
    landscapes: pd.DataFrame,
    *,
    by: ColumnLike | None = None,
    distance_range: tuple[float, float] | None = None,
    threshold: float | None = 40,
    max_curves: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Draw subjects' latent titers over antigenic distance, with each group's GMT in bold.

    Parameters
    ----------
    landscapes : DataFrame
        As `skbiomark.titer.antibody_landscapes` returns it.
    by : column, optional
        A label per subject, with the same index.
    distance_range : (float, float), optional
        The range that the landscapes were made for, which they remember unless saved to a file.
    {threshold}
    max_curves : int, default=100
        The most thin lines in a group, evenly spread by magnitude. The bold one uses all.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark.datasets import make_titer_study
    >>> from skbiomark.titer import antibody_landscapes
    >>> ax = landscape(antibody_landscapes(make_titer_study(40, slope_sd=1, random_state=0)))
    """
    check_count("max_curves", max_curves, 0)
    span = np.array(
        landscapes.attrs.get("distance_range") if distance_range is None else distance_range
    )
    if span.shape != (2,):
        raise ValueError("Pass the distance_range that the landscapes were made for.")
    match_subjects({"landscapes": landscapes, "by": by})
    labels = as_column(["All"] * len(landscapes) if by is None else by, "by").set_axis(
        landscapes.index
    )
    codes, names = label_codes(labels)
    ends = landscapes[["magnitude"]].to_numpy() + np.outer(landscapes["slope"], span - span[0])
    ax = axes_or_new(ax)
    handles = []
    for number in range(len(names)):
        lines = ends[codes == number]
        ranks = np.linspace(0, len(lines) - 1, min(max_curves, len(lines))).round().astype(int)
        shown, colour = lines[np.argsort(lines[:, 0])[ranks]], f"C{number}"
        ax.plot(span, 2**shown.T, color=colour, alpha=0.2, linewidth=0.6)
        handles += ax.plot(span, 2 ** lines.mean(axis=0), color=colour, linewidth=2.5, zorder=3)
    if threshold is not None:
        ax.axhline(threshold, **_GUIDE)
    ax.set_yscale("log")
    _mark_dilutions(ax.yaxis, 2 ** ends.min(), 2 ** ends.max(), 0, 2)
    ax.set(xlabel="Antigenic distance", ylabel="Latent titer", xlim=span)
    counts = np.bincount(codes)
    ax.legend(
        handles,
        [f"{literal(n)} (n = {c:,})" for n, c in zip(names, counts, strict=True)],
        frameon=False,
    )
    return ax


@fill_docstrings(PLOT_TERMS)
def titer_counts(
    model: CensoredTiterRegressor,
    X: TableLike,
    y: OutcomeLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often each titer was reported, as bars, and how often the model expects it.

    Parameters
    ----------
    model : CensoredTiterRegressor
        Fitted.
    {X}
    y : titers as written, or two columns of bounds, optional
        The observed titers, unless the model reads them from `X`.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark import CensoredTiterRegressor
    >>> from skbiomark.datasets import make_titer_study
    >>> study = make_titer_study(n_strains=1, random_state=0)
    >>> X, y = study[["arm"]], study["post"]
    >>> ax = titer_counts(CensoredTiterRegressor().fit(X, y), X, y)
    """
    counts = model.titer_counts(X, y)
    ax, positions = axes_or_new(ax), np.arange(len(counts))
    ax.bar(positions, counts["observed"], color="0.8", label="Observed")
    ax.plot(positions, counts["expected"], "o-", label=f"Expected ({model.distribution})")
    ax.set_xticks(
        positions, counts.index.str.replace(">=", "\u2265"), rotation=45 * (len(counts) > 9)
    )
    ax.set(xlabel="Titer", ylabel="Count")
    ax.legend(frameon=False)
    return ax


def _mark_dilutions(axis: Axis, least: float, most: float, limit: float, fold: float) -> None:
    """Put ticks on the series. With a limit, half of it is labelled as below it."""
    origin = limit or 10
    first, last = np.log(np.array([max(least, limit), max(most, limit)]) / origin) / np.log(fold)
    steps = np.arange(np.ceil(first - 1e-6), np.floor(last + 1e-6) + 1)
    stride = max(int(np.ceil(len(steps) / _MOST_TICKS)), 1)
    ticks = {tick: f"{tick:.6g}" for tick in origin * fold ** steps[stride - 1 :: stride]}
    if least <= limit / 2:
        ticks = {limit / 2: f"<{limit:g}"} | ticks
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_ticks([], minor=True)

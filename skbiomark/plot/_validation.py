"""Pictures of how biomarkers fare: survival curves, effects and comparisons."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sksurv.nonparametric import kaplan_meier_estimator

from .._core.inputs.outcomes import read_outcome
from .._core.inputs.parameters import check_fraction, check_same_subjects, refuse_subjects
from ..qindex._inputs import read_numbers
from ..qindex.validation._tables import MEASURES, as_columns
from ._canvas import axes_or_new, literal, plain_log_axis
from ._intervals import draw_intervals
from ._qindex import _groups, _one_marker

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 6
_LINE_POINTS = 13


def kaplan_meier(
    biomarker: Any,
    y: Any,
    *,
    cutoff: float | None = None,
    level: float | None = 0.95,
    at_risk: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw Kaplan-Meier curves by biomarker group, with ticks where subjects were censored.

    Parameters
    ----------
    biomarker : Series, one-column DataFrame or array
        Labels, or up to six distinct numbers, are groups. Other numbers are cut at `cutoff`.
    y : structured array or DataFrame of (event, time)
    cutoff : float, optional
        The lowest value of the high group. By default, the median.
    level : float or None
        The coverage of the pointwise log-log bands. None leaves them out.
    at_risk : bool
        Write the numbers at risk under the axis.
    ax : Axes, optional
    """
    values = _one_column(biomarker, "biomarker")
    outcome = read_outcome(y, values.index, "cox")
    assert outcome.time is not None
    groups = _biomarker_groups(values, cutoff)
    coverage = 0.95 if level is None else check_fraction("level", level)

    ax = axes_or_new(ax)
    handles, labels = [], []
    for number, (label, members) in enumerate(groups.items()):
        event, time, colour = outcome.response[members] > 0, outcome.time[members], f"C{number}"
        times, survival, (low, high) = kaplan_meier_estimator(
            event, time, conf_level=coverage, conf_type="log-log"
        )
        steps = np.append(0, times)
        handles += ax.step(steps, np.append(1, survival), where="post", color=colour)
        labels.append(f"{literal(label)} ({event.sum()} events in {len(event)})")
        censored = np.isin(times, time[~event])
        ax.plot(times[censored], survival[censored], "|", color=colour, markersize=5)
        if level is not None:
            ax.fill_between(times, low, high, step="post", color=colour, alpha=0.15, linewidth=0)
    ax.legend(handles, labels, title=literal(values.name), frameon=False, fontsize="small")
    time_name = y.columns[1] if isinstance(y, pd.DataFrame) else "Time"
    ax.set(xlabel=literal(time_name), ylabel="Share without an event", ylim=(0, 1.02))
    ax.set_xlim(left=0)
    if at_risk:
        _write_numbers_at_risk(ax, [outcome.time[members] for members in groups.values()])
    return ax


def forest(table: pd.DataFrame | Mapping[str, pd.DataFrame], *, ax: Axes | None = None) -> Axes:
    """Draw effects and their intervals, a row per biomarker, with the numbers beside them.

    `table` comes from `effect_table`, `cross_fit_test` or `optimism_corrected_effect`. Several, by
    name, are told apart by colour, as are the adjusted and univariable effects of one.
    """
    tables = {"": table} if isinstance(table, pd.DataFrame) else dict(table)
    needed = ["effect", "lower", "upper"]
    if not tables or not all({*needed, "measure"} <= set(t.columns) for t in tables.values()):
        raise ValueError(f"forest needs a table of effects, with the columns {needed} and measure.")
    if isinstance(table, pd.DataFrame) and "univariable_effect" in table:
        alone = table.assign(**{name: table[f"univariable_{name}"] for name in needed})
        tables = {"Univariable": alone, "Adjusted": table}
    rows = pd.concat(tables.values(), keys=range(len(tables)))
    if rows["measure"].nunique() != 1:
        raise ValueError(f"One axis cannot show {rows['measure'].unique().tolist()}.")
    measure = rows["measure"].iloc[0]
    is_ratio = not _is_additive(measure)
    intervals = {name: each[needed] for name, each in tables.items()}
    ax = draw_intervals(intervals, is_ratio, ax)
    ax.set_xlabel(measure.capitalize())
    _draw_no_effect(ax, "x", measure)
    return ax


def effect_by_quantile(model: Any, *, marker: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a fitted `OptimalQuantile`'s median held-out effect at each quantile.

    `marker` is needed if the model has several.
    """
    if not hasattr(model, "ranking_"):
        raise ValueError("effect_by_quantile needs a fitted OptimalQuantile, not a whole pipeline.")
    marker = _one_marker(marker, model.markers_)
    rows = model.ranking_[model.ranking_["marker"] == marker].sort_values("p")
    p, rank, measure = rows["p"].to_numpy(), rows["rank"].fillna(0), MEASURES[model.family_]
    effect = rows["effect"].to_numpy()
    effect = np.where(np.isfinite(effect) & ((effect > 0) | _is_additive(measure)), effect, np.nan)

    ax = axes_or_new(ax)
    ax.plot(p, effect, color="C0", linewidth=1)
    kinds: tuple[tuple[str, pd.Series, dict[str, Any]], ...] = (
        ("Eligible", rank > 1, {"color": "C0", "markersize": 4}),
        ("Not eligible", rank == 0, {"color": "0.5", "markersize": 4, "markerfacecolor": "white"}),
        (f"Chosen, p = {model.probs_[marker]:g}", rank == 1, {"color": "C3", "markersize": 8}),
    )
    for label, chosen, style in kinds:
        if (members := chosen.to_numpy(bool)).any():
            ax.plot(p[members], effect[members], "o", label=label, **style)
    _draw_no_effect(ax, "y", measure)
    ax.legend(frameon=False)
    ax.set(xlabel="Probability p", ylabel=f"Median {measure}, high against low")
    ax.set_title(literal(marker))
    return ax


def index_comparison(qi: Any, nlqi: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw each subject's nonlinear index against its linear one, coloured by outcome.

    `qi` and `nlqi` are one column each, as `transform` gives them. Subjects are grouped as in
    `quantile_functions`.
    """
    first, second = _one_column(qi, "QI"), _one_column(nlqi, "nlQI")
    check_same_subjects(first.index, nlqi, "nlqi")
    across, up = (read_numbers(column.to_frame())[:, 0] for column in (first, second))
    groups = {"All": np.ones(len(up), bool)} if y is None else _groups(y, first.index)

    ax = axes_or_new(ax)
    handles = [ax.scatter(across[m], up[m], s=12, alpha=0.6, linewidths=0) for m in groups.values()]
    if y is not None:
        ax.legend(handles, [literal(label) for label in groups], frameon=False)
    if np.ptp(across) and np.ptp(up):
        ax.set_title(f"Correlation {np.corrcoef(across, up)[0, 1]:.2f}")
    ax.set(xlabel=literal(first.name), ylabel=literal(second.name))
    return ax


def _one_column(values: Any, name: str) -> pd.Series:
    if not isinstance(values, pd.DataFrame) and np.shape(values)[1:] == (1,):
        values = np.asarray(values)[:, 0]
    table = as_columns(values, name)
    if table.shape[1] != 1:
        raise ValueError(f"{name} must be one column, but has {table.shape[1]}.")
    return table.iloc[:, 0]


def _biomarker_groups(values: pd.Series, cutoff: float | None) -> dict[Any, np.ndarray]:
    refuse_subjects(values.isna().to_numpy(), values.index, f"{values.name!r} is missing")
    if cutoff is None and values.nunique() <= _MOST_GROUPS:
        codes, labels = pd.factorize(values, sort=True)
        names = [f"{label:g}" if isinstance(label, float) else label for label in labels]
        return {name: codes == k for k, name in enumerate(names)}
    if not pd.api.types.is_numeric_dtype(values):
        raise ValueError(f"{values.name!r} must be numbers to cut, or at most six labels.")
    numbers = values.to_numpy(float)
    if cutoff is None:
        # The median may be the lowest value, as when most subjects have none of a marker.
        cutoff = max(np.median(numbers), np.unique(numbers)[1])
    high = numbers >= cutoff
    if high.all() or not high.any():
        raise ValueError(f"cutoff={cutoff:g} leaves every subject in one group.")
    return {f"below {cutoff:.3g}": ~high, f"{cutoff:.3g} or more": high}


def _write_numbers_at_risk(ax: Axes, times: list[np.ndarray]) -> None:
    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= ax.get_xlim()[1]]
    ax.set_xticks(ticks)
    style: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
    ax.annotate("At risk", (0, 0), (0, -36), ha="center", size="small", **style)
    for row, time in enumerate(times):
        offset, colour = (0, -36 - _LINE_POINTS * (row + 1)), f"C{row}"
        for tick in ticks:
            text = str((time >= tick).sum())
            ax.annotate(text, (tick, 0), offset, ha="center", size="small", color=colour, **style)


def _is_additive(measure: str) -> bool:
    return measure == MEASURES["gaussian"]


def _draw_no_effect(ax: Axes, direction: str, measure: str) -> None:
    """Mark the value of no effect, and put ratios on a log scale."""
    line = ax.axvline if direction == "x" else ax.axhline
    line(0 if _is_additive(measure) else 1, color="0.5", linewidth=0.8, zorder=0)
    if not _is_additive(measure):
        plain_log_axis(ax, direction)

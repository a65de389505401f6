"""Pictures of how biomarkers fare: survival curves, effects and comparisons."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sksurv.nonparametric import kaplan_meier_estimator

from .._core.docstrings import fill_docstrings
from .._core.inputs.outcomes import MEASURES, OutcomeLike, read_outcome
from .._core.inputs.parameters import check_choice, check_fraction
from .._core.inputs.subjects import RepeatedIds, match_subjects
from .._core.inputs.tables import ColumnLike, as_column, finite_columns
from .._core.messages import refuse_subjects
from ._canvas import axes_or_new, literal, plain_log_axis
from ._glossary import PLOT_TERMS
from ._intervals import draw_intervals
from ._measures import describe_measure
from ._subjects import one_marker, outcome_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..qindex import OptimalQuantile

_MOST_GROUPS = 6
_LINE_POINTS = 13
_ESTIMATES = ["estimate", "effect", "fold_change"]


@fill_docstrings(PLOT_TERMS)
def kaplan_meier(
    biomarker: ColumnLike,
    y: OutcomeLike,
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
        The survival outcome.
    cutoff : float, optional
        The lowest value of the high group. By default, the median.
    level : float or None, default=0.95
        The coverage of the pointwise log-log bands. None leaves them out.
    at_risk : bool, default=True
        Write the numbers at risk under the axis.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {kaplan}

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> ax = kaplan_meier(Q["marker@0.9"], y)
    """
    values = as_column(biomarker, "biomarker")
    subjects = match_subjects({"biomarker": biomarker, "y": y})
    outcome = read_outcome(y, subjects, "cox")
    if level is not None:
        RepeatedIds.among(subjects).refuse("Pass one row per subject, or level=None for no bands.")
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


@fill_docstrings(PLOT_TERMS)
def forest(
    table: pd.DataFrame | Mapping[str, pd.DataFrame],
    *,
    measure: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw any table of estimates with their intervals, and the numbers beside them.

    Parameters
    ----------
    table : DataFrame or dict of DataFrame
        It has `lower`, `upper`, and `estimate`, `effect` or `fold_change`, as the results of
        `effect_table`, `coef_table`, `contrasts` and most `summary` methods do. Several tables, by
        name, are told apart by colour, as are the adjusted and univariable effects of one.
    measure : str, optional
        Which to draw, if the table has several, as a vaccine report does.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbiomark.qindex import effect_table
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> ax = forest(effect_table(Q[["marker@0.5", "marker@0.9"]], y))
    """
    tables = {"": table} if isinstance(table, pd.DataFrame) else dict(table)
    if isinstance(table, pd.DataFrame) and "univariable_effect" in table:
        names = ["effect", "lower", "upper"]
        alone = table.assign(**{name: table[f"univariable_{name}"] for name in names})
        tables = {"Univariable": alone, "Adjusted": table}
    measures = list(dict.fromkeys(m for each in tables.values() for m in _measures_of(each)))
    if measure is None and len(measures) != 1:
        raise ValueError(f"One axis cannot show {measures}. Choose one with measure=.")
    measure = measures[0] if measure is None else measure
    check_choice("measure", measure, measures)
    intervals = {
        name: _labelled_intervals(each[_measures_of(each) == measure])
        for name, each in tables.items()
    }
    label, is_logarithmic, no_effect = describe_measure(measure)
    ax = draw_intervals(intervals, is_logarithmic, ax)
    ax.set_xlabel(literal(label))
    if no_effect is not None:
        ax.axvline(no_effect, color="0.5", linewidth=0.8, zorder=0)
    if is_logarithmic:
        plain_log_axis(ax, "x")
    return ax


def _labelled_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Rows are labelled by a named index, or else by the columns before the estimate."""
    name = next((name for name in _ESTIMATES if name in table), None)
    if name is None or not {"lower", "upper"} <= set(table.columns):
        raise ValueError(
            f"forest needs a table of effects, with lower, upper and one of {_ESTIMATES}."
        )
    keys = table.iloc[:, : table.columns.get_loc(name)]
    if table.index.names != [None] or keys.empty:
        keys = table.index.to_frame()
    if {"group", "reference"} <= set(keys.columns):
        keys = keys.assign(group=keys["group"].astype(str) + " vs " + keys["reference"].astype(str))
    keys = keys.drop(columns=["measure", "reference"], errors="ignore")
    labels = [", ".join(map(str, key)) for key in keys.itertuples(index=False)]
    return (
        table[[name, "lower", "upper"]]
        .set_axis(labels)
        .set_axis(["estimate", "lower", "upper"], axis=1)
    )


def _measures_of(table: pd.DataFrame) -> NDArray[np.object_]:
    """Each row's measure. Only a table that tests its estimates shows that 0 means no effect."""
    if "measure" in table:
        return table["measure"].to_numpy(object)
    if "measure" in table.index.names:
        return table.index.get_level_values("measure").to_numpy(object)
    is_tested = "se" in table and ("p_value" in table or "probability" in table)
    measure = (
        "fold_change" if "fold_change" in table else "coefficient" if is_tested else "estimate"
    )
    return np.full(len(table), measure, object)


@fill_docstrings(PLOT_TERMS)
def effect_by_quantile(
    model: OptimalQuantile, *, marker: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the median held-out effect of splitting at each quantile.

    Parameters
    ----------
    model : OptimalQuantile
        A fitted model.
    {marker, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {yi_optimal}

    Examples
    --------
    >>> from skbiomark.qindex import OptimalQuantile
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> ax = effect_by_quantile(OptimalQuantile().fit(Q, y))
    """
    if not hasattr(model, "cutoffs_") or not hasattr(type(model), "ranking_"):
        raise ValueError("effect_by_quantile needs a fitted OptimalQuantile, not a whole pipeline.")
    marker = one_marker(marker, model.markers_)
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
    _draw_no_effect(ax, measure)
    ax.legend(frameon=False)
    ax.set(xlabel="Probability p", ylabel=f"Median {measure}, high against low")
    ax.set_title(literal(marker))
    return ax


@fill_docstrings(PLOT_TERMS)
def index_comparison(
    qi: ColumnLike, nlqi: ColumnLike, y: OutcomeLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each subject's nonlinear index against its linear one, coloured by outcome.

    Parameters
    ----------
    qi : Series or one-column array
        The linear index.
    nlqi : Series or one-column array
        The nonlinear index.
    {y, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {yi_nonlinear}

    Examples
    --------
    >>> from skbiomark import NonlinearQIndex, QuantileIndexRegressor
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = cohort.clinical["high_risk"]
    >>> qi = QuantileIndexRegressor().fit_transform(Q, y)
    >>> ax = index_comparison(qi, NonlinearQIndex().fit_transform(Q, y), y)
    """
    first, second = as_column(qi, "QI"), as_column(nlqi, "nlQI")
    subjects = match_subjects({"qi": qi, "nlqi": nlqi, "y": y})
    across, up = (finite_columns(column.to_frame())[:, 0] for column in (first, second))
    groups = {"All": np.ones(len(up), bool)} if y is None else outcome_groups(y, subjects)

    ax = axes_or_new(ax)
    handles = [ax.scatter(across[m], up[m], s=12, alpha=0.6, linewidths=0) for m in groups.values()]
    if y is not None:
        ax.legend(handles, [literal(label) for label in groups], frameon=False)
    if np.ptp(across) and np.ptp(up):
        ax.set_title(f"Correlation {np.corrcoef(across, up)[0, 1]:.2f}")
    ax.set(xlabel=literal(first.name), ylabel=literal(second.name))
    return ax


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
    return not describe_measure(measure)[1]


def _draw_no_effect(ax: Axes, measure: str) -> None:
    """Mark the value of no effect, and put ratios on a log scale."""
    ax.axhline(0 if _is_additive(measure) else 1, color="0.5", linewidth=0.8, zorder=0)
    if not _is_additive(measure):
        plain_log_axis(ax, "y")

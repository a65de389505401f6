"""Fitted standard curves, and comparisons of groups."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core.docstrings import fill_docstrings
from .._core.inputs.parameters import check_choice, check_count, check_fraction
from ._canvas import axes_or_new, literal, plain_log_axis
from ._glossary import PLOT_TERMS
from ._intervals import draw_intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

    from ..multiplex import MultiplexConcentrationModel


@fill_docstrings(PLOT_TERMS)
def standard_curves(
    model: MultiplexConcentrationModel,
    X: pd.DataFrame,
    *,
    analyte: Hashable | None = None,
    plate: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw an analyte's curve on each plate with its band, the standards and the samples.

    Parameters
    ----------
    model : MultiplexConcentrationModel
        A fitted model.
    X : DataFrame
        Nested wells. Each reading is drawn at its sample's estimated concentration in the well.
    analyte : column name, optional
        Needed if the model has several.
    plate : str, optional
        By default, every plate.
    {level, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {hill_slate}

    Examples
    --------
    >>> from skbiomark.multiplex import MultiplexConcentrationModel, nest_wells
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> X = nest_wells(study.wells, order=study.clinical.index)
    >>> ax = standard_curves(MultiplexConcentrationModel().fit(X), X)
    """
    if analyte is None and len(model.analytes_) == 1:
        analyte = model.analytes_[0]
    check_choice("analyte", analyte, model.analytes_)
    curves = model.curves(X, analyte=analyte, level=level)
    plates = curves["plate"].unique().tolist() if len(curves) else []
    check_choice("plate", plate, [None, *plates])
    estimates = model.concentrations(X, analyte=analyte)["estimate"]
    readings = [
        (calibration, estimate / dilution, signal)
        for cell, estimate in zip(X[analyte], estimates, strict=True)
        for calibration, dilution, signal in zip(
            cell.calibrations, cell.dilution, cell.signal, strict=True
        )
    ]

    ax = axes_or_new(ax)
    handles, labels, unit = [], [], ""
    for number, name in enumerate(plates if plate is None else [plate]):
        colour, curve = f"C{number}", curves[curves["plate"] == name]
        x = curve["concentration"]
        ax.fill_between(x, curve["lower"], curve["upper"], color=colour, alpha=0.25, linewidth=0)
        handles += ax.plot(x, curve["estimate"], color=colour, linewidth=1.2)
        labels.append(literal(name))
        own = [reading for reading in readings if reading[0].plate == name]
        ax.plot(*np.array([r[1:] for r in own]).T, ".", color=colour, markersize=4, alpha=0.7)
        for calibration in {reading[0] for reading in own}:
            unit = calibration.unit
            ax.plot(
                calibration.concentration, calibration.signal, "o", color=colour, fillstyle="none"
            )
    if len(handles) > 8:
        handles, labels = [], []
    handles += ax.plot([], [], "ko", fillstyle="none") + ax.plot([], [], "k.")
    ax.legend(handles, [*labels, "Standards", "Samples"], frameon=False, fontsize="small")
    plain_log_axis(ax, "x")
    if ax.dataLim.y0 > 0:
        plain_log_axis(ax, "y")
    xlabel = f"Concentration in the well{f' ({literal(unit)})' if unit else ''}"
    ax.set(xlabel=xlabel, ylabel="Signal", title=literal(analyte))
    return ax


@fill_docstrings(PLOT_TERMS)
def contrasts(
    table: pd.DataFrame | MultiplexConcentrationModel,
    *,
    measure: str = "fold_change",
    max_rows: int | None = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forest plot of each analyte's comparisons, with the numbers beside them.

    Parameters
    ----------
    table : DataFrame or MultiplexConcentrationModel
        The result of `contrasts()`, or a fitted model for its default comparisons.
    measure : {"fold_change", "auc"}, default="fold_change"
        Which comparison to draw.
    max_rows : int or None, default=30
        The most intervals to draw; 30 fit a page. A larger panel is cut to the analytes with the
        smallest p-values, and the axis says so.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {hill_slate}

    Examples
    --------
    >>> from skbiomark.multiplex import MultiplexConcentrationModel, nest_wells
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> X = nest_wells(study.wells, order=study.clinical.index)
    >>> ax = contrasts(MultiplexConcentrationModel().fit(X, study.clinical["group"]))
    """
    check_choice("measure", measure, ("fold_change", "auc"))
    table = table if isinstance(table, pd.DataFrame) else table.contrasts()
    n_analytes = table["analyte"].nunique()
    if max_rows is not None:
        table = _strongest(table, check_count("max_rows", max_rows))
    ends = ["lower", "upper"] if measure == "fold_change" else ["auc_lower", "auc_upper"]
    tables = {
        label: rows.set_index("analyte")[[measure, *ends]]
        for label, rows in _by_comparison(table).items()
    }
    is_ratio = measure == "fold_change"
    ax = draw_intervals(tables, is_ratio, ax)
    ax.axvline(1 if is_ratio else 0.5, color="0.5", linewidth=0.8, zorder=0)
    if len(tables) == 1:
        ax.set_title(literal(*tables))
    n_shown = table["analyte"].nunique()
    cut = f"\nThe {n_shown} of {n_analytes} analytes with the smallest p" * (n_shown < n_analytes)
    ax.set_xlabel(("Fold change" if is_ratio else "AUC") + cut)
    if is_ratio:
        plain_log_axis(ax, "x")
    return ax


@fill_docstrings(PLOT_TERMS)
def volcano(
    table: pd.DataFrame | MultiplexConcentrationModel,
    *,
    fdr: float = 0.05,
    n_labels: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw each analyte's p-value against its fold change.

    Discoveries are in colour, and comparisons whose flag is not "ok" are hollow.

    Parameters
    ----------
    table : DataFrame or MultiplexConcentrationModel
        The result of `contrasts()`, or a fitted model for its default comparisons.
    fdr : float, default=0.05
        The false discovery rate: a discovery has a `q_value` of at most this.
    n_labels : int, default=10
        The most discoveries to name.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbiomark.multiplex import MultiplexConcentrationModel, nest_wells
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[1, 4], random_state=0)
    >>> X = nest_wells(study.wells, order=study.clinical.index)
    >>> ax = volcano(MultiplexConcentrationModel().fit(X, study.clinical["group"]))
    """
    fdr, n_labels = check_fraction("fdr", fdr), check_count("n_labels", n_labels, 0)
    table = table if isinstance(table, pd.DataFrame) else table.contrasts()
    table = table.dropna(subset="p_value")
    if table.empty:
        raise ValueError("No comparison has a p-value, so there is nothing to draw.")
    table = table.assign(height=-np.log10(np.maximum(table["p_value"], 1e-300)))
    ax, legend = axes_or_new(ax), {}
    for number, (label, rows) in enumerate(_by_comparison(table).items()):
        edges = np.where(rows["q_value"] <= fdr, f"C{number}", "0.65")
        faces = np.where(rows["flag"] == "ok", edges, "none")
        ax.scatter(
            rows["fold_change"], rows["height"], 24, faces.tolist(), edgecolors=edges.tolist()
        )
        (legend[f"{literal(label)}, q ≤ {fdr:g}"],) = ax.plot([], [], "o", color=f"C{number}")
    if (table["flag"] != "ok").any():
        (legend["Flagged"],) = ax.plot([], [], "o", color="0.4", fillstyle="none")
    ax.legend(
        legend.values(), legend, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2
    )
    ax.axvline(1, color="0.5", linewidth=0.8, zorder=0)
    ax.margins(0.12, 0.08)
    plain_log_axis(ax, "x")
    ax.set(xlabel="Fold change", ylabel="$-\\log_{10}$ p", ylim=(0, None))
    _name_points(ax, table[table["q_value"] <= fdr].nlargest(n_labels, "height"))
    return ax


def _name_points(ax: Axes, rows: pd.DataFrame) -> None:
    """Names go toward the middle. One that would overlap an earlier one is left out."""
    taken: list[Bbox] = []
    for analyte, x, y in rows[["analyte", "fold_change", "height"]].itertuples(index=False):
        side, shift = ("right", -5) if x > 1 else ("left", 5)
        name = ax.annotate(
            literal(analyte),
            (x, y),
            (shift, 0),
            textcoords="offset points",
            ha=side,
            va="center",
            size="small",
        )
        box = name.get_window_extent()
        if box.count_overlaps(taken):
            name.remove()
        else:
            taken.append(box)


def _by_comparison(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    keys = [key for key in ("group", "reference", "visit", "reference_visit") if key in table]
    comparisons = table.groupby(keys, sort=False, observed=True)
    return {_describe(*labels): rows for labels, rows in comparisons}


def _describe(group: Hashable, reference: Hashable, *visits: Hashable) -> str:
    groups = f"{group}" if group == reference else f"{group} vs {reference}"
    return f"{groups}, {' vs '.join(map(str, dict.fromkeys(visits)))}" if visits else groups


def _strongest(table: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Keep whole analytes, in the table's order."""
    if len(table) <= max_rows:
        return table
    least = table.groupby("analyte", sort=False, observed=True)["p_value"].min().fillna(2)
    kept = least.nsmallest(max(max_rows * len(least) // len(table), 1))
    return table[table["analyte"].isin(kept.index)]

"""Fitted standard curves, and comparisons of groups."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core.docstrings import fill_docstrings
from .._core.inputs.parameters import check_choice
from ._canvas import axes_or_new, literal, plain_log_axis
from ._glossary import PLOT_TERMS
from ._intervals import draw_intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    ax: Axes | None = None,
) -> Axes:
    """Draw a forest plot of each analyte's comparisons, with the numbers beside them.

    Parameters
    ----------
    table : DataFrame or MultiplexConcentrationModel
        The result of `contrasts()`, or a fitted model for its default comparisons.
    measure : {"fold_change", "auc"}, default="fold_change"
        Which comparison to draw.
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
    ends = ["lower", "upper"] if measure == "fold_change" else ["auc_lower", "auc_upper"]
    tables = {
        f"{group} vs {reference}": rows.set_index("analyte")[[measure, *ends]]
        for (group, reference), rows in table.groupby(
            ["group", "reference"], sort=False, observed=True
        )
    }
    is_ratio = measure == "fold_change"
    ax = draw_intervals(tables, is_ratio, ax)
    ax.axvline(1 if is_ratio else 0.5, color="0.5", linewidth=0.8, zorder=0)
    if len(tables) == 1:
        ax.set_title(literal(*tables))
    ax.set_xlabel("Fold change" if is_ratio else "AUC")
    if is_ratio:
        plain_log_axis(ax, "x")
    return ax

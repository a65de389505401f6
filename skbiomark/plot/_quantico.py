"""A fitted QuanticoRegressor: what it selects, its bands, and its patients' slopes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.utils.validation import check_is_fitted

from .._core.docstrings import fill_docstrings
from .._core.extras import import_extra
from .._core.inputs.parameters import check_choice
from .._core.inputs.quantile_names import quantile_name
from .._core.inputs.subjects import match_subjects
from .._core.inputs.tables import TableLike, as_floats, as_table
from ..quantico import QuanticoRegressor
from ._canvas import axes_or_new, literal
from ._glossary import PLOT_TERMS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Past these counts, the least probable lines go unnamed, and so do subjects.
_MAX_NAMED_LINES = 10
_MAX_NAMED_SUBJECTS = 30


@fill_docstrings(PLOT_TERMS)
def level1_selection(model: QuanticoRegressor, X: TableLike, *, ax: Axes | None = None) -> Axes:
    """Draw each Level 1 column's probability of an effect, averaged over the subjects of `X`.

    Parameters
    ----------
    {model, X, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark import QuanticoRegressor
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(n_level1=3, n_level2=2, random_state=0)
    >>> model = QuanticoRegressor(quantiles=[0.1, 0.3], level1=data.level1).fit(data.X, data.y)
    >>> ax = level1_selection(model, data.X)
    """
    means = _fitted(model).level1_probabilities(X).mean().to_numpy()
    lines = pd.DataFrame(means.reshape(len(model.level1_), -1).T, model.quantiles_, model.level1_)
    return _probability_lines(lines, "Level 1 columns", "Mean probability of an effect", ax)


@fill_docstrings(PLOT_TERMS)
def level2_selection(model: QuanticoRegressor, level1: Hashable, *, ax: Axes | None = None) -> Axes:
    """Draw the probability that each Level 2 column modifies the slope of `level1`.

    It is the larger of the linear and the nonlinear probability, as in `level2_table`.

    Parameters
    ----------
    {model, level1, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark import QuanticoRegressor
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(n_level1=3, n_level2=2, random_state=0)
    >>> model = QuanticoRegressor(quantiles=[0.1, 0.3], level1=data.level1).fit(data.X, data.y)
    >>> ax = level2_selection(model, "T1")
    """
    table = _fitted(model).level2_table(intercept=True)
    check_choice("level1", level1, [*model.level1_, "(intercept)"])
    table = table[table["level1"] == level1]
    if table.empty:
        raise ValueError(f"No Level 2 column can modify {level1!r}, so there is nothing to draw.")
    larger = table[["p_linear", "p_nonlinear"]].to_numpy().max(axis=1)
    lines = pd.DataFrame(
        larger.reshape(len(model.quantiles_), -1), model.quantiles_, table["level2"].unique()
    )
    return _probability_lines(lines, f"Modifiers of {literal(level1)}", "Probability", ax)


@fill_docstrings(PLOT_TERMS)
def coefficient_function(
    model: QuanticoRegressor,
    level1: Hashable,
    level2: Hashable,
    *,
    quantiles: float | Sequence[float] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw a slope against one Level 2 column, with its pointwise band.

    Parameters
    ----------
    {model, level1}
    level2 : column name
        The Level 2 column along the horizontal axis.
    quantiles : float or sequence of float, optional
        Some of those fitted. By default, all.
    {level, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark import QuanticoRegressor
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(n_level1=3, n_level2=2, random_state=0)
    >>> model = QuanticoRegressor(quantiles=[0.1, 0.3], level1=data.level1).fit(data.X, data.y)
    >>> ax = coefficient_function(model, "T1", "M1")
    """
    table = _fitted(model).coefficient_function(level1, level2, level=level)
    shown = np.atleast_1d(model.quantiles_ if quantiles is None else quantiles).tolist()
    for quantile in shown:
        check_choice("quantiles", round(quantile, 10), model.quantiles_.round(10).tolist())
    ax = axes_or_new(ax)
    ax.axhline(0, color="0.5", linewidth=0.8)
    for number, quantile in enumerate(shown):
        curve = table[np.isclose(table["quantile"], quantile, rtol=0, atol=1e-10)]
        colour = _colour_map("viridis")(0.85 * number / max(len(shown) - 1, 1))
        if pd.api.types.is_float_dtype(curve["value"]):
            x, style = curve["value"], "-"
            ax.fill_between(x, curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0)
        else:
            x, style = np.arange(len(curve)) + 0.5 * ((number + 0.5) / len(shown) - 0.5), "o"
            ax.vlines(x, curve["lower"], curve["upper"], color=colour)
            ax.set_xticks(range(len(curve)), map(literal, curve["value"]))
            ax.set_xlim(-0.5, len(curve) - 0.5)
        ax.plot(x, curve["estimate"], style, color=colour, label=f"{quantile:g}")
    ax.legend(title="Quantile", frameon=False)
    ax.set(xlabel=literal(level2), ylabel=_slope_label(level1))
    return ax


@fill_docstrings(PLOT_TERMS)
def quantile_band(
    model: QuanticoRegressor,
    X: TableLike,
    subject: Hashable,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw one subject's fitted quantiles, with the pointwise and the simultaneous band.

    Parameters
    ----------
    {model, X}
    subject : label
        A label in the index of `X`, or a row number if `X` is an array.
    {level, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark import QuanticoRegressor
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(n_level1=3, n_level2=2, random_state=0)
    >>> model = QuanticoRegressor(quantiles=[0.1, 0.3], level1=data.level1).fit(data.X, data.y)
    >>> ax = quantile_band(model, data.X, 0)
    """
    table = as_table(X)
    row = table.loc[[subject]] if subject in table.index else table.iloc[:0]
    if len(row) != 1:
        raise ValueError(f"subject must label one row of X, but {subject!r} labels {len(row)}.")
    fitted, ax = _fitted(model).predict(row).ravel(), axes_or_new(ax)
    for simultaneous, kind, alpha in ((True, "simultaneous", 0.15), (False, "pointwise", 0.35)):
        lower, upper = map(np.ravel, model.credible_band(row, level, simultaneous))
        style: dict[str, Any] = {"color": "C0", "alpha": alpha, "label": f"{100 * level:g}% {kind}"}
        if len(fitted) > 1:
            ax.fill_between(model.quantiles_, lower, upper, linewidth=0, **style)
        else:
            ax.vlines(model.quantiles_, lower, upper, linewidth=6, **style)
            ax.set_xlim(0, 1)
    ax.plot(model.quantiles_, fitted, "o-", color="C0", markersize=4)
    ax.legend(frameon=False)
    ax.set(xlabel="Quantile", ylabel="Response", title=f"Subject {literal(subject)}")
    return ax


@fill_docstrings(PLOT_TERMS)
def slope_heatmap(
    model: QuanticoRegressor,
    X: TableLike,
    level1: Hashable,
    *,
    annotations: pd.DataFrame | pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the slopes of `level1`, subjects by quantiles, with subjects clustered (Ward).

    Parameters
    ----------
    {model, X, level1}
    annotations : DataFrame or Series, optional
        A row per subject of `X`. Each column becomes a coloured strip.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark import QuanticoRegressor
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(n_level1=3, n_level2=2, random_state=0)
    >>> model = QuanticoRegressor(quantiles=[0.1, 0.3], level1=data.level1).fit(data.X, data.y)
    >>> ax = slope_heatmap(model, data.X, "T1")
    """
    slopes = _slopes(model, X, level1)
    match_subjects({"X": slopes, "annotations": annotations})
    order = leaves_list(linkage(slopes, "ward")) if len(slopes) > 1 else np.arange(1)
    values, ax = slopes.to_numpy()[order], axes_or_new(ax, (6.4, 5.4))
    limit = np.abs(values).max()
    colours: dict[str, Any] = {"cmap": "viridis"}
    if values.min() < 0 < values.max():
        colours = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    image = ax.imshow(values, aspect="auto", interpolation="nearest", **colours)
    ax.figure.colorbar(image, ax=ax, label=_slope_label(level1))
    ax.set_xticks(range(slopes.shape[1]), [f"{quantile:g}" for quantile in slopes])
    named = slopes.index[order] if len(order) <= _MAX_NAMED_SUBJECTS else []
    ax.set_yticks(range(len(named)), map(literal, named))
    ax.set(xlabel="Quantile", ylabel=f"{len(order)} subjects")
    if annotations is not None:
        _annotate(ax, pd.DataFrame(annotations).iloc[order], slopes.shape[1])
    return ax


@fill_docstrings(PLOT_TERMS)
def slope_outliers(
    model: QuanticoRegressor,
    X: TableLike,
    level1: Hashable,
    *,
    whisker: float = 1.5,
    ax: Axes | None = None,
) -> Axes:
    """Draw a box plot of the slopes of `level1` at each quantile, naming the model's `outliers`.

    Parameters
    ----------
    {model, X, level1, whisker, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark import QuanticoRegressor
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(n_level1=3, n_level2=2, random_state=0)
    >>> model = QuanticoRegressor(quantiles=[0.1, 0.3], level1=data.level1).fit(data.X, data.y)
    >>> ax = slope_outliers(model, data.X, "T1")
    """
    slopes, found = _slopes(model, X, level1), _outliers(model, X, level1, whisker)
    ax, labels = axes_or_new(ax), [f"{quantile:g}" for quantile in slopes]
    fliers = {"markersize": 3, "markeredgecolor": "0.5"}
    ax.boxplot(slopes.to_numpy(), whis=whisker, flierprops=fliers)
    ax.set_xticks(range(1, len(labels) + 1), labels)
    found = found.assign(x=model.quantiles_.searchsorted(found["quantile"]) + 1)
    ax.plot(found["x"], found["slope"], "o", color="C3", markersize=4)
    # Names that would overlap are left to the table, the most extreme subjects coming first.
    gap = np.ptp(ax.get_ylim()) / 30
    for x, column in found.groupby("x"):
        taken: list[float] = []
        ranked = column.iloc[np.argsort(-np.abs(column["slope"] - column["median"]).to_numpy())]
        for subject, slope in zip(ranked["subject"], ranked["slope"], strict=True):
            if all(abs(slope - other) > gap for other in taken):
                taken.append(slope)
                ax.text(x + 0.08, slope, literal(subject), va="center", fontsize="small")
    ax.set(xlabel="Quantile", ylabel=_slope_label(level1))
    return ax


@fill_docstrings(PLOT_TERMS)
def outlier_profile(
    model: QuanticoRegressor,
    X: TableLike,
    level1: Hashable,
    column: Hashable,
    *,
    whisker: float = 1.5,
    ax: Axes | None = None,
) -> Axes:
    """Draw a numeric `column` of `X` for the outliers in the slope of `level1`, beside its mean.

    Parameters
    ----------
    {model, X, level1}
    column : column name
        The numeric column of `X` to draw.
    {whisker, ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark import QuanticoRegressor
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(n_level1=3, n_level2=2, random_state=0)
    >>> model = QuanticoRegressor(quantiles=[0.1, 0.3], level1=data.level1).fit(data.X, data.y)
    >>> ax = outlier_profile(model, data.X, "T1", "M1")
    """
    table = as_table(X)
    check_choice("column", column, table.columns)
    values = pd.Series(as_floats(table[column], f"Column {column!r}"), table.index.to_flat_index())
    outlying = values[values.index.isin(_outliers(model, table, level1, whisker)["subject"])]
    ax = axes_or_new(ax)
    ax.bar(range(len(outlying)), outlying, color="C3")
    ax.bar(len(outlying), values.mean(), color="0.6")
    labels = [*map(literal, outlying.index), f"Mean of {values.count()}"]
    ax.set_xticks(range(len(labels)), labels, rotation=90 * (len(labels) > 6))
    title = f"{'Outliers' if len(outlying) else 'No outliers'} in the slope of {literal(level1)}"
    ax.set(xlabel="Subject", ylabel=literal(column), title=title)
    return ax


def _fitted(model: Any) -> QuanticoRegressor:
    if not isinstance(model, QuanticoRegressor):
        raise ValueError(f"This plot needs a QuanticoRegressor, not a {type(model).__name__}.")
    check_is_fitted(model)
    return model


def _slopes(model: QuanticoRegressor, X: TableLike, level1: Hashable) -> pd.DataFrame:
    """Return subjects by quantiles."""
    check_choice("level1", level1, _fitted(model).level1_)
    table = as_table(X)
    slopes = pd.DataFrame(
        np.asarray(model.transform(table)), table.index, model.get_feature_names_out()
    )
    names = [quantile_name(level1, quantile) for quantile in model.quantiles_]
    return slopes[names].set_axis(model.quantiles_, axis=1)


def _outliers(
    model: QuanticoRegressor, X: TableLike, level1: Hashable, whisker: float
) -> pd.DataFrame:
    check_choice("level1", level1, _fitted(model).level1_)
    found = model.outliers(X, whisker=whisker)
    return found[found["level1"] == level1]


def _slope_label(level1: Hashable) -> str:
    return "Intercept" if level1 == "(intercept)" else f"Slope of {literal(level1)}"


def _colour_map(name: str) -> Any:
    return import_extra("matplotlib", extra="plot").colormaps[name]


def _probability_lines(lines: pd.DataFrame, title: str, ylabel: str, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    ax.axhline(0.5, color="0.5", linewidth=0.8, linestyle="--")
    is_named = lines.max().rank(method="first", ascending=False) <= _MAX_NAMED_LINES
    handles: list[Any] = []
    for name, line in lines.items():
        if is_named[name]:
            # Shrinking markers keep lines that coincide at 0 or 1 visible.
            size = 9 - 6 * len(handles) / max(is_named.sum() - 1, 1)
            handles += ax.plot(line, "o-", color=f"C{len(handles)}", markersize=size)
        else:
            ax.plot(line, ".-", color="0.8", linewidth=0.6, zorder=1)
    labels = map(literal, lines.columns[is_named])
    ax.legend(handles, labels, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(xlabel="Quantile", ylabel=ylabel, title=title, ylim=(-0.04, 1.04))
    return ax


def _annotate(ax: Axes, annotations: pd.DataFrame, n_quantiles: int) -> None:
    """Add a strip per column on the right. Numbers with many values are cut at their quartiles."""
    width, palette = 0.06 * n_quantiles, [*_colour_map("Set2").colors, *_colour_map("Dark2").colors]
    handles: list[Any] = []
    labels, centres = [], []
    for number, (name, column) in enumerate(annotations.items()):
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 4:
            column = pd.qcut(column, 4, duplicates="drop")
        centres.append(n_quantiles - 0.5 + width * (number + 1))
        codes, levels = pd.factorize(column, sort=True)
        for code, label in enumerate(levels):
            colour, rows = palette[len(handles) % len(palette)], np.flatnonzero(codes == code)
            handles.append(ax.barh(rows, 0.9 * width, 1, centres[-1] - 0.45 * width, color=colour))
            labels.append(literal(f"{name}: {label}"))
    ax.set_xlim(-0.5, n_quantiles - 0.5 + width * (len(centres) + 0.5))
    ax.set_ylim(len(annotations) - 0.5, -0.5)
    top = ax.secondary_xaxis("top")
    top.set_xticks(centres, map(literal, annotations.columns), rotation=90, fontsize="small")
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.12), "ncols": 2}
    ax.legend(handles, labels, frameon=False, fontsize="small", **below)

"""A heat map of one plate."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core.docstrings import fill_docstrings
from ..multiplex import plate_map
from ._canvas import axes_or_new
from ._glossary import PLOT_TERMS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROLE_MARKS = {"standard": "S", "blank": "B", "control": "C", "empty": "E"}


@fill_docstrings(PLOT_TERMS)
def plate_heatmap(
    wells: pd.DataFrame,
    *,
    plate: str | None = None,
    analyte: str | None = None,
    value: str = "signal",
    log: bool | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one analyte's values where they lie on the plate, to show edge effects and bad wells.

    Standards, blanks, controls and empty wells are marked S, B, C and E. A missing value is a
    grey well with a cross, and a well that was not read is white.

    Parameters
    ----------
    wells : DataFrame
        A row per well and analyte, from `read_plates` or ``backfit(wells, per_well=True)``.
    plate, analyte : str, optional
        Which to draw. Each is needed only if the table has several.
    value : str, default="signal"
        The numeric column to colour by, such as ``"beads"`` or ``"estimate"``.
    log : bool, optional
        Use a logarithmic colour scale. By default, if the values are positive and span tenfold.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> ax = plate_heatmap(study.wells)
    """
    rows = plate_map(wells, plate=plate, analyte=analyte)
    numeric = rows.select_dtypes("number").columns.tolist()
    if value not in numeric:
        raise ValueError(f"value must be one of the numeric columns {numeric}, got {value!r}.")
    (row, column), shape = rows.index.codes, rows.index.levshape
    values = rows[value].to_numpy(float, na_value=np.nan)
    known = np.isfinite(values)
    positive = known.any() and values[known].min() > 0
    if log is None:
        log = bool(positive and values[known].max() > 10 * values[known].min())
    elif log and not positive:
        raise ValueError(f"A log scale needs positive values of {value}. Pass log=False.")

    grid, missing = np.full((2, *shape), np.nan)
    grid[row, column] = values
    missing[row[~known], column[~known]] = 0.15
    ax = axes_or_new(ax, (7, 4.2))
    ax.imshow(missing, cmap="Greys", vmin=0, vmax=1)
    image = ax.imshow(grid, norm="log" if log else "linear")
    if known.any():
        ax.figure.colorbar(image, ax=ax, shrink=0.85).set_label(value, parse_math=False)

    size = min(10, 150 / shape[1])
    light = ~known | (image.to_rgba(values)[:, :3] @ [0.3, 0.59, 0.11] > 0.5)
    for i, role in enumerate(rows["role"]):
        if mark := _ROLE_MARKS.get(role, "") + ("" if known[i] else "\N{MULTIPLICATION SIGN}"):
            color = "black" if light[i] else "white"
            ax.text(column[i], row[i], mark, ha="center", va="center", size=size, color=color)
    title = f"{rows['analyte'].iloc[0]} on {rows['plate'].iloc[0]}"
    ax.set_title(title, parse_math=False)
    _draw_frame(ax, rows.index.levels[0].tolist(), shape[1], size)
    return ax


def _draw_frame(ax: "Axes", letters: list[str], n_columns: int, size: float) -> None:
    shape = len(letters), n_columns
    ax.set_xticks(range(shape[1]), [str(column + 1) for column in range(shape[1])])
    ax.set_yticks(range(shape[0]), letters)
    ax.set_xticks(np.arange(1, shape[1]) - 0.5, minor=True)
    ax.set_yticks(np.arange(1, shape[0]) - 0.5, minor=True)
    ax.grid(visible=False)
    ax.grid(which="minor", color="white", linewidth=size / 6)
    ax.xaxis.tick_top()
    ax.tick_params(which="both", length=0, labelsize=size)

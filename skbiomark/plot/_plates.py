"""A heat map of one plate."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core.inputs.subjects import name_some
from ..multiplex.wells._addresses import ROW_INDEX, row_letters, split_wells
from ..multiplex.wells._table import as_label, refuse_rows, tidy_wells
from ._canvas import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLATE_SHAPES = [(8, 12), (16, 24), (32, 48)]
_ROLE_MARKS = {"standard": "S", "blank": "B", "control": "C", "empty": "E"}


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
    value : str, default "signal"
        The numeric column to colour by, such as ``"beads"`` or ``"estimate"``.
    log : bool, optional
        Use a logarithmic colour scale. By default, if the values are positive and span tenfold.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = _only(_only(tidy_wells(wells), "plate", plate), "analyte", analyte)
    numeric = rows.select_dtypes("number").columns.tolist()
    if value not in numeric:
        raise ValueError(f"value must be one of the numeric columns {numeric}, got {value!r}.")
    addresses = [[(ROW_INDEX[r], c - 1) for r, c in split_wells(well)] for well in rows["well"]]
    refuse_rows(rows, [not pool for pool in addresses], "A heat map needs well addresses like A1")
    row, column = np.concatenate(addresses).T
    sizes = [len(pool) for pool in addresses]
    values = np.repeat(rows[value].to_numpy(float, na_value=np.nan), sizes)
    known = np.isfinite(values)
    positive = known.any() and values[known].min() > 0
    if log is None:
        log = bool(positive and values[known].max() > 10 * values[known].min())
    elif log and not positive:
        raise ValueError(f"A log scale needs positive values of {value}. Pass log=False.")

    needed = (int(row.max()) + 1, int(column.max()) + 1)
    shape = next((s for s in _PLATE_SHAPES if s[0] >= needed[0] and s[1] >= needed[1]), needed)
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
    for i, role in enumerate(np.repeat(rows["role"].to_numpy(), sizes)):
        if mark := _ROLE_MARKS.get(role, "") + ("" if known[i] else "\N{MULTIPLICATION SIGN}"):
            color = "black" if light[i] else "white"
            ax.text(column[i], row[i], mark, ha="center", va="center", size=size, color=color)
    title = f"{rows['analyte'].iloc[0]} on {rows['plate'].iloc[0]}"
    ax.set_title(title, parse_math=False)
    _draw_frame(ax, shape, size)
    return ax


def _only(table: pd.DataFrame, column: str, wanted: str | None) -> pd.DataFrame:
    present = table[column].unique().tolist()
    if wanted is None and len(present) == 1:
        return table
    if wanted is None or as_label(wanted) not in present:
        raise ValueError(f"{column} must be one of {name_some(present, most=12)}; got {wanted!r}.")
    return table[table[column] == as_label(wanted)]


def _draw_frame(ax: "Axes", shape: tuple[int, int], size: float) -> None:
    ax.set_xticks(range(shape[1]), [str(column + 1) for column in range(shape[1])])
    ax.set_yticks(range(shape[0]), [row_letters(row) for row in range(shape[0])])
    ax.set_xticks(np.arange(1, shape[1]) - 0.5, minor=True)
    ax.set_yticks(np.arange(1, shape[0]) - 0.5, minor=True)
    ax.grid(visible=False)
    ax.grid(which="minor", color="white", linewidth=size / 6)
    ax.xaxis.tick_top()
    ax.tick_params(which="both", length=0, labelsize=size)

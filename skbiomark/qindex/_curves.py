"""Lay out a long table of curves as the columns that an index reads."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .._core.inputs.columns import absent_column
from .._core.inputs.order import Order, subject_positions
from .._core.inputs.parameters import check_count
from .._core.inputs.tables import TableLike, as_table, finite_columns
from .._core.messages import refuse_subjects


def curve_columns(
    curves: TableLike,
    values: str | Sequence[str] = ("mean", "variance"),
    *,
    subject: Hashable = "subject",
    along: Hashable = "r",
    order: Order | None = None,
    n_points: int = 21,
) -> pd.DataFrame:
    """Turn curves, such as the E(r) and V(r) of `conditional_mark_index`, into terms of an index.

    A subject's several curves, as of its images, are averaged.

    Parameters
    ----------
    curves : DataFrame
        A row per curve and point. All curves must share their points. A column ``marker``, if
        there is one, tells markers apart.
    values : str or list of str, default=("mean", "variance")
        The columns that hold the curves' heights.
    subject : str, default="subject"
        The column of the subjects' ids.
    along : str, default="r"
        The column of the points.
    order : sequence of ids, optional
        The rows to return, usually ``clinical.index``. By default, all subjects, sorted.
    n_points : int, default=21
        The most points to keep, evenly spread over those given.

    Returns
    -------
    DataFrame
        A row per subject, with columns named like ``Ki67_mean@10``. A subject without a marker
        has NaN in all its columns.

    Examples
    --------
    >>> curves = pd.DataFrame({"subject": list("aabb"), "r": [10, 20, 10, 20], "K": [1, 4, 2, 9]})
    >>> curve_columns(curves, "K").to_dict("list")
    {'K@10': [1.0, 2.0], 'K@20': [4.0, 9.0]}
    """
    table, names = as_table(curves), [values] if isinstance(values, str) else list(values)
    for name in (subject, along, *names):
        if name not in table:
            raise absent_column(name, table.columns, "curves")
    numbers = finite_columns(table[[along, *names]].set_axis(pd.Index(table[subject])))
    grid, point = np.unique(numbers[:, 0], return_inverse=True)
    row, found = pd.factorize(table[subject], use_na_sentinel=False)
    subjects, positions = subject_positions(found.rename(subject), order, content="curves")
    prefixes = table["marker"].map("{}_".format) if "marker" in table else np.full(len(table), "")
    marker, markers = pd.factorize(prefixes)

    shape = len(found), len(markers), len(grid)
    cell = np.ravel_multi_index((row, marker, point), shape)
    counts = pd.Series(cell).value_counts()
    by_curve = counts.groupby(counts.index // len(grid))
    is_uneven = (by_curve.size() < len(grid)) | (by_curve.nunique() > 1)
    faulty = np.isin(np.arange(len(found)), is_uneven.index[is_uneven] // len(markers))
    refuse_subjects(faulty, found, f"Curves must share their points, but {along!r} lacks some")

    count = min(check_count("n_points", n_points, 2), len(grid))
    kept = np.linspace(0, len(grid) - 1, count).round().astype(int)
    means = pd.DataFrame(numbers[:, 1:]).groupby(cell).mean().reindex(range(np.prod(shape)))
    heights = means.to_numpy().reshape(*shape, -1)[positions][:, :, kept].swapaxes(2, 3)
    columns = [f"{m}{name}@{r:.10g}" for m in markers for name in names for r in grid[kept]]
    return pd.DataFrame(heights.reshape(len(subjects), -1), subjects, columns)

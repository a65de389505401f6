"""The global envelope of one image."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core.docstrings import fill_docstrings
from ._canvas import axes_or_new, literal
from ._glossary import PLOT_TERMS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVES = ["k", "lower", "upper"]


@fill_docstrings(PLOT_TERMS)
def envelope(curves: pd.DataFrame, *, centred: bool = True, ax: Axes | None = None) -> Axes:
    """Draw a mark-weighted K function in its envelope, and mark where it leaves it.

    Parameters
    ----------
    curves : DataFrame
        One image's and marker's rows of ``random_labeling_test(..., return_curves=True)[1]``.
    centred : bool, default=True
        Subtract the expected curve, beside which the envelope is too thin to see.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    References
    ----------
    {myllymaki}

    Examples
    --------
    >>> from skbiomark.cells import random_labeling_test
    >>> rng = np.random.default_rng(0)
    >>> cells = pd.DataFrame(rng.random((200, 2)), columns=["x", "y"])
    >>> cells["Ki67"] = np.exp(-20 * (cells["x"] - 0.5) ** 2)
    >>> _, curves = random_labeling_test(cells, subject=None, markers="Ki67", return_curves=True)
    >>> ax = envelope(curves)
    """
    numbers = ["r", "expected", *_CURVES]
    if not isinstance(curves, pd.DataFrame) or not set(numbers) <= set(curves.columns):
        raise ValueError(
            "envelope needs the second table of random_labeling_test(..., return_curves=True)."
        )
    keys = curves.drop(columns=numbers).drop_duplicates()
    if curves.empty or curves["r"].duplicated().any():
        raise ValueError(
            f"curves holds {len(keys)} tests. Select the rows of one by {keys.columns.tolist()}."
        )
    r = curves["r"].to_numpy()
    k, lower, upper = curves[_CURVES].to_numpy().T - centred * curves["expected"].to_numpy()
    outside = (k < lower) | (k > upper)

    ax = axes_or_new(ax)
    ax.fill_between(r, lower, upper, color="0.85", linewidth=0, label="Random labelling")
    ax.plot(r, np.zeros(len(r)) if centred else curves["expected"], color="0.5", linewidth=0.8)
    ax.plot(r, k, color="C0", linewidth=2, label="Observed")
    if outside.any():
        ax.plot(r[outside], k[outside], "o", color="C3", markersize=3, label="Outside")
    ax.legend(frameon=False)
    ax.set(
        xlabel="Distance r",
        ylabel=f"Mark-weighted K(r){' minus expected' * centred}",
        title=literal(", ".join(map(str, keys.iloc[0]))),
    )
    return ax

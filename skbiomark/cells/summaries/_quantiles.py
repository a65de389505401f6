"""Each subject's quantile function, from a table of cells."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order
from ..._core.inputs.parameters import check_choice
from ..._core.inputs.quantile_names import Grid, probability_grid, quantile_name
from .._glossary import CELL_TERMS
from .._sources import Cells, Compensate, Source
from ..regions._intensities import POOLS, Intensities
from ..regions._scales import Scale
from ..regions._selection import Keep, Markers, Selection, SubjectMap
from ._definitions import METHODS, segment_quantiles
from ._summarize import MarkerSummary, Minimum, summarize_cells


@dataclass(frozen=True)
class QuantileSummary:
    """Turns one marker's intensities into a row of quantiles per region."""

    grid: NDArray[np.float64]
    method: str

    @classmethod
    def checked(cls, probs: Grid, method: str) -> Self:
        check_choice("method", method, METHODS)
        return cls(probability_grid(probs), method)

    def names(self, marker: Hashable) -> list[str]:
        return [quantile_name(marker, probability) for probability in self.grid]

    def __call__(self, cells: Intensities, scale: Scale) -> NDArray[np.floating]:
        return segment_quantiles(
            cells.values, cells.starts, cells.sizes, self.grid, self.method, scale
        )


def pooled(outcomes: list[MarkerSummary], pool: str, names: list[str]) -> pd.DataFrame:
    """Pool each marker's regions, and set the markers side by side."""
    rows = np.column_stack([outcome.pool(pool) for outcome in outcomes])
    return pd.DataFrame(rows, index=outcomes[0].regions.subjects, columns=names, copy=False)


def check_pool(pool: str, roi: Hashable | None) -> None:
    check_choice("pool", pool, POOLS)
    if roi is None and pool != "mean":
        raise ValueError(f"pool={pool!r} combines regions, so `roi` must name their column.")


@fill_docstrings(CELL_TERMS)
def cell_quantiles(
    cells: Cells,
    *,
    subject: Hashable = "subject",
    markers: Markers,
    order: Order | None = None,
    roi: Hashable | None = None,
    by: Hashable | None = None,
    probs: Grid = 19,
    pool: str = "mean",
    method: str = "inverted_cdf",
    min_cells: int = 1,
    too_few: str = "raise",
    keep: Keep = None,
    transform: str | None = None,
    cofactor: float = 1.0,
    subject_map: SubjectMap = None,
    layer: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    compensate: Compensate = True,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Tabulate each subject's quantile function of each marker.

    Missing intensities are left out, with one warning that counts them. Infinite ones are refused.

    Parameters
    ----------
    {cells, subject, markers, order, roi, by, probs, pool, method, min_cells, too_few, keep}
    {transform, cofactor, subject_map, layer, decimal, encoding, compensate, n_jobs}

    Returns
    -------
    DataFrame
        A row per subject, indexed by subject, with float64 columns named like ``Ki67@0.05`` or,
        with `by`, like ``Ki67[Tumor]@0.05``.

    See Also
    --------
    nest_cells, CellQuantiles : The same computation as a pipeline step.
    cell_counts : How many cells the quantiles rest on.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> cells = pd.DataFrame({"subject": list("abababab"), "Ki67": [1, 5, 2, 6, 3, 7, 4, 8]})
    >>> cell_quantiles(cells, markers="Ki67", order=["b", "a"], probs=3).to_dict("list")
    {'Ki67@0.25': [5.0, 1.0], 'Ki67@0.5': [6.0, 2.0], 'Ki67@0.75': [7.0, 3.0]}
    >>> cells["type"] = ["Treg", *["Tumor"] * 7]
    >>> cell_quantiles(cells, markers="Ki67", by="type", too_few="missing", probs=1).to_dict("list")
    {'Ki67[Treg]@0.5': [1.0, nan], 'Ki67[Tumor]@0.5': [3.0, 6.0]}
    """
    summary = QuantileSummary.checked(probs, method)
    check_pool(pool, roi)
    selection = Selection.checked(subject, roi, order, keep, subject_map, by=by).of_markers(markers)
    source, scale = Source(cells, layer, decimal, encoding, compensate), Scale(transform, cofactor)
    outcomes = summarize_cells(
        source, selection, summary, scale, Minimum(min_cells, too_few), n_jobs
    )
    names = [name for outcome in outcomes for name in summary.names(outcome.name)]
    return pooled(outcomes, pool, names)

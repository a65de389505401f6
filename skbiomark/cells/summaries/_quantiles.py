"""Each subject's quantile function, from a table of cells."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.inputs.quantile_names import Grid, probability_grid, quantile_name
from ..._core.inputs.subjects import Order
from .._sources import Cells, Source
from ..regions._intensities import POOLS, Intensities, check_choice
from ..regions._scales import Scale
from ..regions._selection import Keep, Markers, Selection, SubjectMap
from ._definitions import METHODS, segment_quantiles
from ._summarize import MarkerSummary, summarize_cells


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
    rows = np.column_stack([outcome.regions.pool(outcome.rows, pool) for outcome in outcomes])
    return pd.DataFrame(rows, index=outcomes[0].regions.subjects, columns=names, copy=False)


def check_pool(pool: str, roi: Hashable | None) -> None:
    check_choice("pool", pool, POOLS)
    if roi is None and pool != "mean":
        raise ValueError(f"pool={pool!r} combines regions, so `roi` must name their column.")


def cell_quantiles(
    cells: Cells,
    *,
    subject: Hashable = "subject",
    markers: Markers,
    order: Order | None = None,
    roi: Hashable | None = None,
    probs: Grid = 19,
    pool: str = "mean",
    method: str = "inverted_cdf",
    min_cells: int = 1,
    keep: Keep = None,
    transform: str | None = None,
    cofactor: float = 1.0,
    subject_map: SubjectMap = None,
    layer: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Tabulate each subject's quantile function of each marker.

    Missing intensities are left out, with one warning that counts them. Infinite ones are refused.

    Parameters
    ----------
    cells : table, AnnData, path or list of paths
        A row per cell, in any order: a pandas, polars or Arrow table, an Arrow data set, AnnData,
        or the files and folders that :func:`read_cells` takes. Files are streamed.
    subject : str, default="subject"
        The column, or index level, that holds the subjects' ids.
    markers : str or list of str
        The columns of intensities.
    order : sequence of ids, optional
        The rows to return, usually ``clinical.index``. Repeated ids, ids without cells and ids of
        another type are refused. By default, all subjects, sorted.
    roi : str, optional
        The column that tells a subject's regions (cores, images) apart. Quantiles are then taken
        in each region and pooled. By default a subject's cells form one sample.
    probs : int or sequence of float, default=19
        A count m, meaning j / (m + 1) for j = 1 ... m, or the increasing probabilities themselves.
    pool : {"mean", "median", "min", "max"}, default="mean"
        How the regions' quantiles are combined at each probability. Regions weigh equally.
    method : str, default="inverted_cdf"
        Any method of :func:`numpy.quantile`. The default is the ceil(n p)-th smallest of n values.
        Unlike NumPy's, the product n p is exact: 100 x 0.07 is 7, not 7.000000000000001.
    min_cells : int, default=1
        A subject with fewer measured cells is refused. With `roi`, a region with fewer is left
        out, with a warning that names it, and a subject left with no region is refused.
    keep : dict, optional
        The cells to use, such as ``{"phenotype": "Tumor"}``. A list allows several values, and a
        cell must match in every column. A value that no cell has is refused.
    transform : {"log", "log1p", "asinh"}, optional
        Applied to the intensities, in double precision. Values outside its domain are refused.
    cofactor : float, default=1
        With "asinh", the intensities are first divided by it.
    subject_map : dict or Series, optional
        The subject of each value in the `subject` column, which is then usually ``"image"``.
    layer : str, optional
        The layer of AnnData to read instead of ``X``.
    decimal, encoding
        For text files, as in :func:`read_cells`.
    n_jobs : int, optional
        The number of threads, as in joblib. Under its Dask backend, workers read the files.

    Returns
    -------
    DataFrame
        A row per subject, indexed by subject, with float64 columns named like ``Ki67@0.05``.

    See Also
    --------
    nest_cells, CellQuantiles : The same computation as a pipeline step.

    Examples
    --------
    >>> cells = pd.DataFrame({"subject": list("abababab"), "Ki67": [1, 5, 2, 6, 3, 7, 4, 8]})
    >>> cell_quantiles(cells, markers="Ki67", order=["b", "a"], probs=3).to_dict("list")
    {'Ki67@0.25': [5.0, 1.0], 'Ki67@0.5': [6.0, 2.0], 'Ki67@0.75': [7.0, 3.0]}
    """
    summary = QuantileSummary.checked(probs, method)
    check_pool(pool, roi)
    selection = Selection.checked(markers, subject, roi, order, keep, subject_map)
    source, scale = Source(cells, layer, decimal, encoding), Scale(transform, cofactor)
    outcomes = summarize_cells(source, selection, summary, scale, min_cells, n_jobs)
    names = [name for marker in selection.markers for name in summary.names(marker)]
    return pooled(outcomes, pool, names)

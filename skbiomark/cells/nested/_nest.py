"""Cells nested in a row per subject, and the pipeline step that reads them."""

from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order
from ..._core.inputs.parameters import check_choice
from ..._core.inputs.quantile_names import Grid
from ..._core.messages import name_some
from .._glossary import CELL_TERMS
from .._sources import Cells, Compensate, Source
from ..regions._intensities import POOLS, cell_arrays
from ..regions._scales import Scale
from ..regions._selection import Keep, Markers, Selection, SubjectMap
from ..regions._tally import tally_markers
from ..summaries._quantiles import QuantileSummary, pooled
from ..summaries._summarize import MarkerSummary, Minimum, checked_outcomes, summarize_cells
from ._entries import NestedColumn, NestedTransformer, count_cells, nest_rows, nested_markers


@fill_docstrings(CELL_TERMS)
def nest_cells(
    cells: Cells,
    *,
    subject: Hashable = "subject",
    markers: Markers,
    order: Order | None = None,
    roi: Hashable | None = None,
    by: Hashable | None = None,
    batch: Hashable | None = None,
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
    """Put each subject's cells in one row, so that scikit-learn can split by subject.

    Missing intensities are left out here, with one warning, so that no fold repeats it.

    Parameters
    ----------
    {cells, subject, markers, order, roi, by}
    batch : str, optional
        A column, such as ``"slide"``, to carry into the result for :class:`BatchNormalizer`. A
        subject whose regions lie in several batches gets a tuple, with a label for each region.
    {min_cells}
    too_few : {"raise", "missing"}, default="raise"
        What becomes of a subject with too few cells for a marker: an error, or an empty array,
        which :class:`CellQuantiles` accepts with the same option.
    {keep, transform, cofactor, subject_map, layer, decimal, encoding, compensate, n_jobs}

    Returns
    -------
    DataFrame
        A row per subject and a column per marker, or with `by` per marker and type. Each entry is
        an array of intensities or, with `roi`, a tuple of arrays in the order of the regions'
        labels. Ordinary columns added to it are covariates.

    See Also
    --------
    CellQuantiles : Turns this table into quantiles inside a pipeline.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> cells = pd.DataFrame({"subject": list("aabb"), "Ki67": [1, 3, 2, 8]})
    >>> nest_cells(cells, markers="Ki67").loc["b", "Ki67"].tolist()
    [2.0, 8.0]
    """
    selection = Selection.checked(subject, roi, order, keep, subject_map, batch, by)
    selection = selection.of_markers(markers)
    source, scale = Source(cells, layer, decimal, encoding, compensate), Scale(transform, cofactor)
    if batch in selection.markers:
        raise ValueError(f"Column {batch!r} cannot be both a marker and the batch.")
    minimum = Minimum(min_cells, too_few)
    outcomes = summarize_cells(source, selection, cell_arrays, scale, minimum, n_jobs)
    regions, shown = outcomes[0].regions, None
    if batch is not None:  # one tuple of batches must describe every column's regions
        shown = np.ones(len(regions.owners), bool)
        if by is None and too_few == "raise":
            shown = np.logical_and.reduce([outcome.usable for outcome in outcomes])
        regions = regions.keep(shown)
        if len(lost := regions.subjects.delete(regions.owners)):
            raise ValueError(f"No region has cells of every marker for {name_some(lost)}.")
    columns = {outcome.name: _entries(outcome, shown) for outcome in outcomes}
    nested = pd.DataFrame(columns, index=regions.subjects)
    if regions.batches is not None:
        labels = nest_rows(regions.batches.tolist(), regions.owners)
        nested[batch] = [each[0] if len(set(each)) == 1 else each for each in labels]
    return nested


def _entries(outcome: MarkerSummary, shown: NDArray[np.bool_] | None) -> NDArray[np.object_]:
    """Nest the regions `shown`, by default the usable ones. The others' arrays are empty."""
    rows, owners = outcome.rows, outcome.regions.owners
    for region in np.flatnonzero(~outcome.usable):
        rows[region] = np.empty(0, np.float32)
    if outcome.regions.labels is None:
        return rows
    if shown is None:
        is_first = np.diff(owners, prepend=-1) > 0
        shown = outcome.usable | (is_first & ~np.isin(owners, owners[outcome.usable]))
    return nest_rows(rows[shown], owners[shown])


@fill_docstrings(CELL_TERMS)
class CellQuantiles(NestedTransformer):
    """Turn nested cells into quantiles, as a pipeline step.

    Each column of arrays is replaced, where it stands, by its quantiles. Other columns pass
    through as they are. A row's result depends on that row alone. The result is a DataFrame
    whatever the default output is, because the next step reads markers and grids from its names.

    Parameters
    ----------
    {probs, pool, method, min_cells, too_few, n_jobs}

    Attributes
    ----------
    markers_ : list of str
        The columns that hold cells.
    probs_ : ndarray
        The grid of probabilities.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names.
    converged_ : bool
        Always True, since the quantiles are exact.

    See Also
    --------
    nest_cells : Builds the input from a table of cells.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> X = pd.DataFrame({"Ki67": [[4, 1, 3, 2], [9, 7, 8]], "age": [61, 48]})
    >>> CellQuantiles(probs=[0.5]).fit_transform(X).to_dict("list")
    {'Ki67@0.5': [2.0, 8.0], 'age': [61, 48]}
    """

    def __init__(
        self,
        *,
        probs: Grid = 19,
        pool: str = "mean",
        method: str = "inverted_cdf",
        min_cells: int = 1,
        too_few: str = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self.probs = probs
        self.pool = pool
        self.method = method
        self.min_cells = min_cells
        self.too_few = too_few
        self.n_jobs = n_jobs

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        """Note which columns hold cells.

        Parameters
        ----------
        X : DataFrame
            A row per subject, as from :func:`nest_cells`.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted step.
        """
        summary = QuantileSummary.checked(self.probs, self.method)
        check_choice("pool", self.pool, POOLS)
        Minimum(self.min_cells, self.too_few)
        X = self._validated(X, reset=True)
        markers = nested_markers(X)
        names = pd.Index(
            [
                new
                for name in X.columns.tolist()
                for new in (summary.names(name) if name in markers else [name])
            ]
        )
        if names.has_duplicates:
            raise ValueError(
                f"X already has columns named {name_some(names[names.duplicated()])}. Rename them."
            )
        self.markers_, self.probs_ = markers, summary.grid
        self._summary, self._names_out = summary, names
        self._counts = {marker: count_cells(X[marker]) for marker in markers}
        self.converged_ = True
        return self

    def summary(self) -> pd.DataFrame:
        """Count the training subjects' cells.

        Returns
        -------
        DataFrame
            A row per marker: `n_subjects` with any cells, `n_cells`, and a subject's `fewest` and
            `median`.
        """
        check_is_fitted(self)
        rows = [((n > 0).sum(), n.sum(), n.min(), np.median(n)) for n in self._counts.values()]
        columns = ["n_subjects", "n_cells", "fewest", "median"]
        return pd.DataFrame(rows, pd.Index(self.markers_, name="marker"), columns)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Compute the quantiles.

        Parameters
        ----------
        X : DataFrame
            A row per subject, with the columns seen in `fit`.

        Returns
        -------
        DataFrame
            The same index, with columns named like ``Ki67@0.05`` and the other columns of `X`.
        """
        X = self._validated(X, reset=False)
        covariates = X.columns.difference(self.markers_, sort=False)
        columns = {marker: NestedColumn.read(X[marker]) for marker in self.markers_}
        n_cells = int(columns[self.markers_[0]].sizes.sum())
        tallies = tally_markers(
            self.markers_, lambda m: columns[m].load(), self._summary, Scale(), n_cells, self.n_jobs
        )
        regions = [column.regions for column in columns.values()]
        names, minimum = [(m, None) for m in self.markers_], Minimum(self.min_cells, self.too_few)
        outcomes = checked_outcomes(names, tallies, regions, Scale(), minimum)
        is_quantile = ~self._names_out.isin(covariates)
        quantiles = pooled(outcomes, self.pool, self._names_out[is_quantile])
        if is_quantile.all():
            return quantiles
        return pd.concat([quantiles, X[covariates]], axis=1)[self._names_out]

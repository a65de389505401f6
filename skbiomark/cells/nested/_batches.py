"""Remove differences in staining between slides."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like
from sklearn.utils.validation import check_is_fitted

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.parameters import check_choice, check_fraction
from ..._core.messages import count_of, name_some
from .._glossary import CELL_TERMS
from ..regions._scales import Scale
from ..summaries._definitions import segment_quantiles
from ._entries import NestedColumn, NestedTransformer, nest_rows, nested_markers

_LOG_OFFSET = 1 / 2  # Harris et al. (2022): it gives intensities of 0 a logarithm


@fill_docstrings(CELL_TERMS)
class BatchNormalizer(NestedTransformer):
    """Put the intensities of several slides or runs on one scale, as a pipeline step.

    A batch's level is the mean, or a quantile, of all its cells in the training rows. That removes
    any real difference between batches too, so outcomes must be balanced across them.

    Parameters
    ----------
    batch : str
        The column of `X` that names each subject's batch, or has a tuple with one per region.
        It is left out of the result.
    method : {"mean", "quantile"}, default="mean"
        "mean" gives log10(x / mean + 1/2), the mean division with log10 of Harris et al. (2022).
        "quantile" moves each batch so that its `reference` quantile is the same.
    reference : float, default=0.75
        The probability of the quantile to align.
    align : {"ratio", "shift"}, default="ratio"
        How "quantile" moves a batch. "ratio" multiplies raw intensities, to reach the geometric
        mean of the batches' levels. "shift" adds to logged ones, to reach their mean.
    new_batches : {"refuse", "estimate"}, default="refuse"
        What `transform` does with a batch that `fit` did not see. "estimate" takes its level from
        the rows passed, so that their results depend on each other.
    force : bool, default=False
        Allow a batch of one subject, though that erases the subject's own level.

    Attributes
    ----------
    levels_ : DataFrame
        Each batch's mean or reference quantile, with a column per marker.
    targets_ : Series
        The level to which each marker is brought: 1 for "mean".
    n_subjects_ : Series
        The number of subjects in each batch.
    markers_ : list of str
        The columns that hold cells.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names.
    converged_ : bool
        Always True, since the levels are exact.

    See Also
    --------
    nest_cells : Builds the input, with its `batch` column.
    CellQuantiles : The usual next step.

    References
    ----------
    {harris}

    Examples
    --------
    >>> X = pd.DataFrame({"Ki67": [[1, 2], [3, 6], [10, 20], [30, 60]], "slide": list("aabb")})
    >>> BatchNormalizer(batch="slide").fit(X).levels_.to_dict()
    {'Ki67': {'a': 3.0, 'b': 30.0}}
    """

    def __init__(
        self,
        batch: str,
        *,
        method: str = "mean",
        reference: float = 0.75,
        align: str = "ratio",
        new_batches: str = "refuse",
        force: bool = False,
    ) -> None:
        self.batch = batch
        self.method = method
        self.reference = reference
        self.align = align
        self.new_batches = new_batches
        self.force = force

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        """Learn each batch's level.

        Parameters
        ----------
        X : DataFrame
            A row per subject, as from :func:`nest_cells`, with the `batch` column.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted step.
        """
        self._check_parameters()
        X = self._validated(X, reset=True)
        if self.batch not in X.columns:
            raise ValueError(
                f"X has no column {self.batch!r}. Pass batch={self.batch!r} to nest_cells."
            )
        markers = nested_markers(X.drop(columns=self.batch))
        levels = {}
        for marker in markers:
            column = NestedColumn.read(X[marker])
            levels[marker] = self._levels(column, _region_batches(X[self.batch], column))
        self.levels_ = pd.DataFrame(levels).rename_axis(self.batch)
        if self.method == "mean":
            self.targets_ = pd.Series(1.0, self.levels_.columns)
        elif self.align == "ratio":
            self.targets_ = np.exp(np.log(self.levels_).mean())
        else:
            self.targets_ = self.levels_.mean()
        members = _members(column, _region_batches(X[self.batch], column))
        self.n_subjects_ = members.reindex(self.levels_.index, fill_value=0)
        self.markers_, self._names_out = markers, X.columns.drop(self.batch)
        self.converged_ = True
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Normalize the cells.

        Parameters
        ----------
        X : DataFrame
            A row per subject, with the columns seen in `fit`.

        Returns
        -------
        DataFrame
            `X` without the `batch` column, and with new float64 arrays for its cells.
        """
        X = self._validated(X, reset=False, labels=self.batch)
        result = X.drop(columns=self.batch)
        for marker in self.markers_:
            column = NestedColumn.read(X[marker])
            batches = _region_batches(X[self.batch], column)
            levels = self._known_levels(column, batches).reindex(batches).tolist()
            target = self.targets_[marker]
            arrays = [
                self._normalized(np.asarray(cells, np.float64), level, target, marker)
                for cells, level in zip(column.arrays, levels, strict=True)
            ]
            entries = nest_rows(arrays, column.regions.owners)
            for row, entry in enumerate(X[marker].to_numpy()):
                if not (is_list_like(entry) and is_list_like(next(iter(entry), None))):
                    entries[row] = entries[row][0]
            result[marker] = entries
        return result

    def summary(self) -> pd.DataFrame:
        """Compare the batches' levels.

        Returns
        -------
        DataFrame
            Indexed by marker and batch: its `level`, the `target` and `n_subjects`.
        """
        check_is_fitted(self)
        tables = {
            marker: pd.DataFrame(
                {"level": levels, "target": self.targets_[marker], "n_subjects": self.n_subjects_}
            )
            for marker, levels in self.levels_.items()
        }
        return pd.concat(tables, names=["marker", self.batch])

    def _check_parameters(self) -> None:
        if not isinstance(self.batch, str):
            raise TypeError(f"batch must name a column of X, got {self.batch!r}.")
        check_choice("method", self.method, ("mean", "quantile"))
        check_choice("align", self.align, ("ratio", "shift"))
        check_choice("new_batches", self.new_batches, ("refuse", "estimate"))
        if self.method == "mean" and self.align != "ratio":
            raise ValueError("align='shift' needs method='quantile'.")
        check_fraction("reference", self.reference)

    def _known_levels(self, column: NestedColumn, batches: pd.Index) -> pd.Series:
        known = self.levels_[column.marker]
        new = batches.unique().difference(known.index, sort=False)
        if new.empty:
            return known
        if self.new_batches == "refuse":
            raise ValueError(
                f"fit saw no subject of batch {name_some(new)}. Stratify the folds by batch, or "
                "pass new_batches='estimate' to take a new batch's level from the rows given."
            )
        return pd.concat([known, self._levels(column, batches, new)])

    def _levels(
        self, column: NestedColumn, batches: pd.Index, wanted: pd.Index | None = None
    ) -> pd.Series:
        wanted = batches.unique().sort_values() if wanted is None else wanted
        members = _members(column, batches).reindex(wanted, fill_value=0)
        if len(empty := wanted[members == 0]):
            raise ValueError(f"Column {column.marker!r} has no cells in batch {name_some(empty)}.")
        if len(alone := wanted[members == 1]) and not self.force:
            raise ValueError(
                f"{len(alone):,} of {len(wanted):,} batches hold one subject each: "
                f"{name_some(alone)}. Normalizing a subject by its own cells erases its level, "
                "which is often the signal. Use larger batches, or pass force=True."
            )
        regions = pd.Series(np.arange(len(batches))).groupby(batches.to_numpy()).indices
        levels = pd.Series([self._level(column, regions[batch]) for batch in wanted], wanted)
        if self.align == "ratio" and len(low := wanted[levels <= 0]):
            level = "mean" if self.method == "mean" else f"{self.reference} quantile"
            raise ValueError(
                f"The {level} of {column.marker!r} is not positive in batch {name_some(low)}. "
                "For zeros, use a higher `reference` or the mean; for logs, method='quantile' with "
                "align='shift'."
            )
        return levels

    def _level(self, column: NestedColumn, regions: NDArray[np.intp]) -> float:
        values = np.concatenate([column.arrays[region] for region in regions], dtype=np.float64)
        if np.isinf(values).any():
            raise ValueError(f"Column {column.marker!r} has infinite values.")
        values = values[~np.isnan(values)]
        if self.method == "mean":
            return float(values.mean())
        start, size, grid = np.array([0]), np.array([len(values)]), np.array([self.reference])
        return segment_quantiles(values, start, size, grid, "inverted_cdf", Scale()).item()

    def _normalized(
        self, cells: NDArray[np.float64], level: float, target: float, marker: Hashable
    ) -> NDArray[np.float64]:
        if self.method == "quantile":
            return cells * (target / level) if self.align == "ratio" else cells + (target - level)
        ratios = cells / level + _LOG_OFFSET
        if (ratios <= 0).any():
            raise ValueError(
                f"Column {marker!r} has values at or below -1/2 of their batch's mean, such as "
                f"{np.nanmin(cells):g}, which have no log. Use method='quantile'."
            )
        return np.log10(ratios)


def _region_batches(labels: pd.Series, column: NestedColumn) -> pd.Index:
    """Return the batch of each of a column's regions."""
    batches: list[Any] = []
    for (subject, label), count in zip(
        labels.items(), np.bincount(column.regions.owners), strict=True
    ):
        own = list(label) if is_list_like(label) else [label] * count
        if len(own) != count:
            raise ValueError(
                f"Subject {subject!r} has {len(own)} labels in {labels.name!r}, but "
                f"{count_of(count, 'region')} in {column.marker!r}."
            )
        batches += own
    found = pd.Index(batches)
    if found.hasnans:
        lacking = labels.index[np.unique(column.regions.owners[found.isna()])]
        raise ValueError(
            f"Column {labels.name!r} is missing for {count_of(len(lacking), 'subject')}: "
            f"{name_some(lacking)}."
        )
    return found


def _members(column: NestedColumn, batches: pd.Index) -> pd.Series:
    """Count the subjects that have measured cells in each batch."""
    measured = np.array([not np.isnan(cells).all() for cells in column.arrays])
    subjects = pd.Series(column.regions.owners[measured])
    return subjects.groupby(batches[measured].to_numpy()).nunique()

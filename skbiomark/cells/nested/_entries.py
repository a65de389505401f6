"""Columns whose entries are arrays of cells, and what the steps that read them share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like, is_scalar
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._core.inputs.columns import check_input_features, match_columns, record_columns
from ..._core.inputs.tables import as_table
from ..._core.messages import name_some
from ..regions._intensities import Intensities, Regions, float_dtype, starts_of


class NestedTransformer(TransformerMixin, BaseEstimator):
    """A pipeline step whose input is nested cells."""

    markers_: list[Hashable]
    _names_out: pd.Index

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """Return the names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : sequence of str, optional
            If given, it must equal `feature_names_in_`.

        Returns
        -------
        ndarray of str
            A name per column.
        """
        check_input_features(self, input_features)
        return self._names_out.to_numpy(dtype=object, copy=True)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "markers_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.allow_nan = True
        return tags

    def _validated(
        self, X: pd.DataFrame, *, reset: bool, labels: str | None = None
    ) -> pd.DataFrame:
        if not reset:
            check_is_fitted(self)
        if isinstance(X, pd.Series) and X.name is not None:
            X = X.to_frame()
        if not isinstance(X, pd.DataFrame):
            raise TypeError(
                f"X must be a pandas DataFrame, as from nest_cells, not {type(X).__name__}. "
                "If an earlier step made it, call set_output(transform='pandas') on that step."
            )
        if not all(type(name) is str for name in X.columns.tolist()):
            X = X.rename(columns=str)
        if reset:
            record_columns(self, as_table(X))
            return X
        X = match_columns(self, X)
        others = X.columns.difference(self.markers_, sort=False)
        if nested := [name for name in others if name != labels and holds_cells(X[name])]:
            raise ValueError(f"Column {nested[0]!r} holds arrays, but did not in fit.")
        return X


@dataclass(frozen=True)
class NestedColumn:
    """Every region's array in one column."""

    marker: Hashable
    arrays: list[NDArray[np.number]]
    sizes: NDArray[np.int64]
    regions: Regions

    @classmethod
    def read(cls, column: pd.Series) -> Self:
        arrays: list[NDArray[np.number]] = []
        counts = []
        for row, entry in enumerate(column.to_numpy()):
            parts = _arrays_in(entry)
            if parts is None:
                raise ValueError(
                    f"Column {column.name!r} must hold an array of numbers, or one per region, for "
                    f"each subject. Subject {name_some([column.index[row]])} has {entry!r:.60}."
                )
            arrays += parts
            counts.append(len(parts))
        sizes = np.fromiter(map(len, arrays), np.int64, len(arrays))
        owners = np.repeat(np.arange(len(counts)), counts)
        labels = None
        if len(arrays) > len(counts):
            labels = pd.Index(np.arange(len(owners)) - np.searchsorted(owners, owners))
        return cls(column.name, arrays, sizes, Regions(column.index, owners, labels))

    def load(self) -> Intensities:
        values = np.concatenate(self.arrays)
        floats = np.asarray(values, float_dtype(values.dtype))
        return Intensities(self.marker, floats, starts_of(self.sizes), self.sizes)


def count_cells(column: pd.Series) -> NDArray[np.int64]:
    """Count each subject's cells. What is not cells counts as none, and is refused when read."""
    entries = column.to_numpy().tolist()
    if set(map(type, entries)) == {np.ndarray} and entries[0].dtype != object:
        return np.fromiter(map(len, entries), np.int64, len(entries))
    return np.array([sum(map(len, _arrays_in(entry) or ())) for entry in entries], np.int64)


def holds_cells(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and any(map(is_list_like, column.to_numpy()))


def nested_markers(X: pd.DataFrame) -> list[Hashable]:
    markers = [name for name, column in X.items() if holds_cells(column)]
    if not markers:
        raise ValueError(
            f"No column of X holds arrays of cells: {name_some(X.columns)}. "
            "Build X with nest_cells."
        )
    return markers


def nest_rows(rows: Any, owners: NDArray[np.int64]) -> NDArray[np.object_]:
    """Gather the regions' rows into a tuple for each subject."""
    bounds = [0, *np.cumsum(np.bincount(owners)).tolist()]
    entries = (tuple(rows[start:stop]) for start, stop in pairwise(bounds))
    return np.fromiter(entries, dtype=object, count=len(bounds) - 1)


def _arrays_in(entry: Any) -> list[NDArray[np.number]] | None:
    """Read one subject's entry, or return None if it is not one or more arrays of numbers."""
    if type(entry) is np.ndarray and entry.dtype.kind in "biuf":
        return [entry] if entry.ndim == 1 else None
    if is_scalar(entry):
        return [np.empty(0, np.float32)] if pd.isna(entry) else None  # as a join leaves it
    if not is_list_like(entry, allow_sets=False) or isinstance(entry, Mapping):
        return None
    parts = entry if is_list_like(next(iter(entry), None)) else [entry]
    try:
        arrays = [_unmasked(part) for part in parts]
    except ValueError:  # ragged
        return None
    return arrays if all(a.ndim == 1 and a.dtype.kind in "biuf" for a in arrays) else None


def _unmasked(values: Any) -> NDArray[np.number]:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    return np.asarray(values)

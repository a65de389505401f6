"""The titers, subjects and groups that a report is given, checked and lined up."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.inputs.subjects import count_of, name_some
from ..model._effects import Ints
from ..model._inputs import label_codes
from ..parsing._parse import as_pandas, complete_rows, read_column_or_bounds
from ..parsing._series import DilutionSeries, SeriesOptions, Titers
from ._measures import straddles

# From a method of Samples to the caller of a report.
_CALLER = 3


@dataclass(frozen=True)
class Samples:
    """Complete rows. `labels` holds the columns that form groups, an arm last."""

    titers: dict[str, Titers]
    subject: Ints
    labels: pd.DataFrame

    @classmethod
    def read(
        cls,
        columns: Mapping[str, Any],
        series: SeriesOptions,
        by: Any = None,
        subject: Any = None,
        key: Any = None,
        arm: Any = None,
    ) -> Self:
        dilutions = DilutionSeries(**series)
        if np.ndim(dilutions.lod):
            raise ValueError(
                "lod must be one number. For a limit per row, pass parse_titers' bounds."
            )
        given = [*columns.values(), *_columns(by), subject, *_columns(key), arm]
        labelled = (v.index for v in given if isinstance(v, pd.Series | pd.DataFrame))
        index = next(labelled, as_pandas(given[0]).index)
        titers = {}
        for name, values in columns.items():
            titers[name] = read_column_or_bounds(_aligned(values, index, name), dilutions, name)
        is_used = complete_rows(*titers.values(), stacklevel=_CALLER)

        def table_of(**parts: Any) -> pd.DataFrame:
            tables = [
                _labels(column, index, name)[is_used]
                for name, values in parts.items()
                for column in _columns(values)
            ]
            return pd.concat([pd.DataFrame(index=np.flatnonzero(is_used)), *tables], axis=1)

        labels = table_of(by=by, arm=arm)
        ids = (
            _row_codes(table_of(subject=subject))
            if subject is not None
            else np.arange(is_used.sum())
        )
        samples = cls({name: t.take(is_used) for name, t in titers.items()}, ids, labels)
        if key is not None:
            repeats = table_of(by=by, arm=arm, subject=subject, key=key).duplicated().to_numpy()
        elif subject is not None:
            repeats = samples._copies()
        else:
            repeats = samples._copies_of_labels(index[is_used])
        if repeats.any():
            warnings.warn(
                f"Found {count_of(repeats.sum(), 'duplicate row')} "
                f"({name_some(index[is_used][repeats])}), and counted each. Drop them, or, if "
                "they are separate measurements, pass subject= and the key= that tells them apart.",
                stacklevel=_CALLER,
            )
        return samples

    def _copies(self) -> np.ndarray:
        """Equal titers of a subject are common, so a group has copies only if none stands alone."""
        group = _row_codes(self.labels)
        rows = pd.DataFrame({name: t.reported for name, t in self.titers.items()})
        rows = rows.assign(group=group, subject=self.subject)
        is_alone = rows.duplicated(["group", "subject"], keep=False) & ~rows.duplicated(keep=False)
        return rows.duplicated().to_numpy() & ~np.isin(group, group[is_alone])

    def _copies_of_labels(self, index: pd.Index) -> np.ndarray:
        rows = pd.DataFrame({"group": _row_codes(self.labels), "label": index.factorize()[0]})
        return rows.duplicated().to_numpy()

    def groups(self) -> Iterator[tuple[tuple[Any, ...], Self]]:
        codes = _row_codes(self.labels)
        order = np.argsort(codes, kind="stable")
        for rows in np.split(order, np.bincount(codes).cumsum()[:-1]):
            titers = {name: t.take(rows) for name, t in self.titers.items()}
            label = tuple(column.iloc[rows[0]] for _, column in self.labels.items())
            yield label, type(self)(titers, self.subject[rows], self.labels.iloc[:0])

    def warn_of_thresholds(self, **thresholds: float) -> None:
        """The keywords name columns of titers."""
        inside = [
            f"{threshold:g} for {count_of(count, 'titer')} in {name}"
            for name, threshold in thresholds.items()
            if (count := straddles(self.titers[name], threshold).sum())
        ]
        if inside:
            warnings.warn(
                f"A threshold falls inside a dilution step: {' and '.join(inside)}. The "
                "conventional figure goes by the reported number, and the censored one by each "
                "titer's chance of lying above it.",
                stacklevel=_CALLER,
            )


def _columns(values: Any) -> list[Any]:
    """A list of Series is several columns, as in `groupby`. Any other list is one."""
    if isinstance(values, list) and values and isinstance(values[0], pd.Series | pd.Index):
        return values
    return [] if values is None else [values]


def _aligned(values: Any, index: pd.Index, name: str) -> pd.Series | pd.DataFrame:
    if isinstance(values, str):
        raise ValueError(f"{name} takes a column itself, such as table[{values!r}], not its name.")
    table = as_pandas(values)
    if len(table) != len(index):
        raise ValueError(f"{name} has {len(table):,} rows, but another column has {len(index):,}.")
    if table is values and not index.equals(table.index):
        raise ValueError(f"{name} and the titers must have the same index.")
    return table


def _labels(values: Any, index: pd.Index, name: str) -> pd.DataFrame:
    table = _aligned(values, index, name).reset_index(drop=True)
    if isinstance(table, pd.DataFrame):
        return table
    return table.to_frame(("group" if name == "by" else name) if table.name is None else table.name)


def _row_codes(table: pd.DataFrame) -> Ints:
    """Number the distinct rows in sorted order."""
    codes = np.zeros(len(table), np.intp)
    for _, column in table.items():
        own, levels = label_codes(column)
        codes = pd.factorize(codes * len(levels) + own, sort=True)[0]
    return codes

"""The titers, subjects and groups that a report is given, checked and lined up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from ..._core.arrays import Positions
from ..._core.inputs.subjects import RepeatedIds, match_subjects, subject_ids
from ..._core.inputs.tables import ColumnLike, as_pandas, label_codes
from ..._core.messages import count_of, name_some, warn_user
from ..parsing._parse import check_ends, complete_rows, read_column_or_bounds
from ..parsing._series import DilutionSeries, SeriesOptions, Titers
from ._measures import straddles

Labels: TypeAlias = ColumnLike | list[pd.Series] | pd.DataFrame


@dataclass(frozen=True)
class Samples:
    """Complete rows. `labels` holds the columns that form groups, an arm last."""

    titers: dict[str, Titers]
    subject: Positions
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
        counts_subjects: bool = True,
    ) -> Self:
        dilutions = DilutionSeries(**series)
        if np.ndim(dilutions.lod):
            raise ValueError(
                "lod must be one number. For a limit per row, pass parse_titers' bounds."
            )
        index = _matched_rows({**columns, "by": by, "subject": subject, "key": key, "arm": arm})
        subjects = [c for each in _columns(subject) for _, c in _labels(each, "subject").items()]
        titers = {}
        for name, values in columns.items():
            titers[name] = read_column_or_bounds(values, dilutions, name, subjects=subjects)
        check_ends(titers, dilutions)
        is_used = complete_rows(*titers.values())

        def table_of(**parts: Any) -> pd.DataFrame:
            tables = [
                _labels(column, name)[is_used]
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
        if subject is None and counts_subjects and not subject_ids(index).is_unique:
            repeated = RepeatedIds.among(index[is_used], within=_row_codes(table_of(by=by)))
            repeated.refuse("Pass the ids as subject=.")
        if key is not None:
            repeats = table_of(by=by, arm=arm, subject=subject, key=key).duplicated().to_numpy()
        elif subject is not None:
            repeats = samples._copies()
        else:
            return samples
        if repeats.any():
            warn_user(
                f"Found {count_of(repeats.sum(), 'duplicate row')} "
                f"({name_some(index[is_used][repeats])}), and counted each. Drop them, or, if "
                "they are separate measurements, pass subject= and the key= that tells them apart.",
            )
        return samples

    def _copies(self) -> np.ndarray:
        """Equal titers of a subject are common, so a group has copies only if none stands alone."""
        group = _row_codes(self.labels)
        rows = pd.DataFrame({name: t.reported for name, t in self.titers.items()})
        rows = rows.assign(group=group, subject=self.subject)
        is_alone = rows.duplicated(["group", "subject"], keep=False) & ~rows.duplicated(keep=False)
        return rows.duplicated().to_numpy() & ~np.isin(group, group[is_alone])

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
            warn_user(
                f"A threshold falls inside a dilution step: {' and '.join(inside)}. The "
                "conventional figure goes by the reported number, and the censored one by each "
                "titer's chance of lying above it.",
            )


def _columns(values: Any) -> list[Any]:
    """A list of Series is several columns, as in `groupby`. Any other list is one."""
    if isinstance(values, list) and values and isinstance(values[0], pd.Series | pd.Index):
        return values
    return [] if values is None else [values]


def _matched_rows(arguments: Mapping[str, Any]) -> pd.Index:
    columns: dict[str, Any] = {}
    for name, values in arguments.items():
        if isinstance(values, str):
            raise ValueError(
                f"{name} takes a column itself, such as table[{values!r}], not its name."
            )
        parts = _columns(values)
        columns |= {
            f"{name}[{k}]" if len(parts) > 1 else name: part for k, part in enumerate(parts)
        }
    return match_subjects(columns, strict=True)


def _labels(values: Any, name: str) -> pd.DataFrame:
    table = as_pandas(values).reset_index(drop=True)
    if isinstance(table, pd.DataFrame):
        return table
    return table.to_frame(("group" if name == "by" else name) if table.name is None else table.name)


def _row_codes(table: pd.DataFrame) -> Positions:
    """Number the distinct rows in sorted order."""
    codes = np.zeros(len(table), np.intp)
    for _, column in table.items():
        own, levels = label_codes(column)
        codes = pd.factorize(codes * len(levels) + own, sort=True)[0]
    return codes

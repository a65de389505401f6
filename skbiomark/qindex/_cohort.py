"""The rows that a biomarker is fitted on or judged in, and which of them are one subject."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._core.arrays import Positions
from .._core.crossfit import Fold, FoldsLike, make_folds
from .._core.inputs.outcomes import Outcome
from .._core.inputs.parameters import Seed
from .._core.inputs.subjects import RepeatedIds, subject_ids
from .._core.inputs.tables import as_floats, label_codes
from .._core.messages import refuse_subjects


@dataclass(frozen=True)
class Cohort:
    """`labels` name the rows. `groups` tie rows together, as those of a patient or a site."""

    table: pd.DataFrame
    labels: pd.Index
    outcome: Outcome
    groups: pd.Series | None = None

    @property
    def repeated_ids(self) -> RepeatedIds:
        """Groups with several outcomes may be sites or subjects, unless the index shows which."""
        in_index = RepeatedIds.among(self.labels)
        if self.groups is None:
            return in_index
        if in_index.count or self.outcome.is_shared_within(label_codes(self.groups)[0]):
            return RepeatedIds()
        return RepeatedIds.among(self.labels, self.groups)

    @cached_property
    def subject_codes(self) -> Positions:
        """Number the subjects. Without groups each row is one, as in a bootstrap sample."""
        if self.groups is None:
            return np.arange(len(self.labels))
        group = label_codes(self.groups)[0]
        if self.outcome.is_shared_within(group):
            return group
        ids = subject_ids(self.labels).factorize(use_na_sentinel=False)[0]
        return pd.factorize(group * len(ids) + ids)[0]

    @property
    def n_subjects(self) -> int:
        return int(np.count_nonzero(np.bincount(self.subject_codes, self.outcome.weight)))

    def counting_subjects_once(self) -> Self:
        """Share each subject's weight among its rows."""
        if self.groups is None:
            return self
        weight = self.outcome.weight / np.bincount(self.subject_codes)[self.subject_codes]
        return replace(self, outcome=replace(self.outcome, weight=weight))

    def one_row_per_subject(self) -> Self:
        """Average the rows of each group, for a test that needs independent rows."""
        if self.groups is None:
            self.repeated_ids.refuse(
                "Pass the ids as groups=, or pool regions with cell_quantiles(roi=...)."
            )
            return self
        codes, labels = label_codes(self.groups)
        if not self.outcome.is_shared_within(codes):
            raise ValueError(
                "groups must name each row's subject, but some group has several outcomes."
            )
        first = np.unique(codes, return_index=True)[1]
        table = average_rows(self.table, codes).set_axis(labels)
        return type(self)(table, labels, self.outcome.take(first))

    def take(self, rows: Positions, outcome: Outcome) -> Self:
        return type(self)(self.table.iloc[rows], self.labels[rows], outcome)

    def folds(self, cv: FoldsLike, random_state: Seed) -> list[Fold]:
        """Rows without weight are tested, but never trained on."""
        folds = make_folds(cv, self.table, self.labels, self.outcome, self.groups, random_state)
        return [(train[self.outcome.weight[train] > 0], test) for train, test in folds]


def average_rows(table: pd.DataFrame, codes: Positions) -> pd.DataFrame:
    """Return a row per code: the mean of numbers, and the label that its rows share."""
    first, counts = np.unique(codes, return_index=True, return_counts=True)[1:]
    columns = {}
    for name, column in table.items():
        if column.dtype.kind in "biuf":
            columns[name] = np.bincount(codes, as_floats(column, f"Column {name!r}")) / counts
            continue
        labels = column.factorize()[0]
        problem = f"Column {name!r} differs between the rows of a group"
        refuse_subjects(labels != labels[first[codes]], table.index, problem)
        columns[name] = column.array[first]
    return pd.DataFrame(columns)

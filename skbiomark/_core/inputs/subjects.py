"""Check that arguments describe the same subjects in the same order, and notice repeated ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Floats, Positions
from ..messages import count_of, name_some, refuse_subjects
from .tables import as_column, as_floats, as_pandas, as_table

_NAMES_A_SUBJECT = re.compile(r"(subject|patient|participant|donor|usubj)[ _.]?(id)?", re.I)


def read_table(X: Any, **others: Any) -> tuple[pd.DataFrame, pd.Index]:
    """Return X as a table, and the labels of the subjects that it shares with the `others`."""
    table = as_table(X)
    # Conversion numbers the rows of an array, but only a DataFrame's numbers can be labels.
    has_labels = isinstance(X, pd.DataFrame) or not counts_rows(table.index)
    return table, match_subjects({"X": table if has_labels else range(len(table)), **others})


def match_subjects(arguments: Mapping[str, Any], *, strict: bool = False) -> pd.Index:
    """Return the labels of the rows, after checking that all the arguments agree on them.

    None is passed over, and what has no index is paired by position. So is an index that merely
    counts the rows, as a pipeline leaves it, unless `strict` or a labelled argument precedes it.
    """
    given = [(name, values) for name, values in arguments.items() if values is not None]
    first, n_rows = given[0][0], _count_rows(given[0][1])
    owner, labels = first, None
    for name, values in given:
        if (count := _count_rows(values)) != n_rows:
            raise ValueError(
                f"Found inconsistent numbers of samples: {first} has {n_rows} rows and {name} "
                f"has {count}."
            )
        if not isinstance(values, pd.Series | pd.DataFrame):
            continue
        if labels is None or (not strict and _gives_way(labels, values.index)):
            owner, labels = name, values.index
        elif not labels.equals(values.index):
            _refuse_mismatch(owner, labels, name, values.index)
    return pd.RangeIndex(n_rows) if labels is None else labels


def counts_rows(index: object) -> bool:
    """Tell whether this is the index that pandas gives a table which has none."""
    return (
        isinstance(index, pd.RangeIndex)
        and index.name is None
        and (index.start, index.step) == (0, 1)
    )


def _count_rows(values: Any) -> int:
    if shape := getattr(values, "shape", ()):
        return shape[0]
    return len(values) if isinstance(values, range | list | tuple) else len(as_pandas(values))


def _gives_way(labels: pd.Index, other: pd.Index) -> bool:
    """Row numbers give way to labels, unless those are the same numbers in another order."""
    if not counts_rows(labels) or counts_rows(other):
        return False
    is_numeric = other.dtype.kind in "iuf" and not other.hasnans
    return not (is_numeric and np.array_equal(np.sort(other.to_numpy()), labels))


def _refuse_mismatch(owner: str, labels: pd.Index, name: str, other: pd.Index) -> None:
    for row, (ours, theirs) in enumerate(zip(labels.tolist(), other.tolist(), strict=True)):
        if ours is pd.NA or theirs is pd.NA or ours != theirs:
            raise ValueError(
                f"{owner} and {name} are labelled differently: row {row} is {ours!r} in {owner} "
                f"and {theirs!r} in {name}. To pair them by label, give both the same index, as "
                f"with {name}.loc[{owner}.index]. To pair them by position, as "
                f"permutation_test_score needs, pass {name} as an array: {name}.to_numpy(), or "
                "Surv.from_dataframe for a survival outcome."
            )


def names_a_subject(name: object) -> bool:
    return bool(_NAMES_A_SUBJECT.fullmatch(str(name)))


def subject_ids(labels: pd.Index, within: Positions | None = None) -> pd.Index:
    """Return the labels or, of several levels such as id and core, the one that names subjects.

    That is a level called "subject" or the like, or else the one that tells most rows apart
    `within` their groups.
    """
    if not isinstance(labels, pd.MultiIndex):
        return labels
    levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
    named = [level for level in levels if names_a_subject(level.name)]
    return min(named or levels, key=lambda level: _repeats(level, within).sum())


def _repeats(ids: pd.Index, within: Positions | None) -> NDArray[np.bool_]:
    if within is None:
        return ids.duplicated()
    return pd.Index(within * len(ids) + ids.factorize(use_na_sentinel=False)[0]).duplicated()


@dataclass(frozen=True)
class RepeatedIds:
    """The ids that label several rows. A fit may go ahead with them, as a bootstrap needs."""

    count: int = 0
    examples: str = ""
    are_groups: bool = False

    @classmethod
    def among(
        cls, labels: pd.Index, groups: pd.Series | None = None, within: Positions | None = None
    ) -> Self:
        """Look in the index, `within` each of some sets of rows, and then in the `groups`."""
        ids = subject_ids(labels, within)
        if not ids.is_unique and len(repeated := ids[_repeats(ids, within)].unique()):
            return cls(len(repeated), name_some(repeated))
        return cls() if groups is None else replace(cls.among(pd.Index(groups)), are_groups=True)

    def refuse(self, remedy: str) -> None:
        """Call this before any test or interval that takes each row for a subject."""
        if self.count:
            source = "groups" if self.are_groups else "The index"
            otherwise = "fit without groups" if self.are_groups else "use reset_index(drop=True)"
            raise ValueError(
                f"{source} repeats {count_of(self.count, 'id')} ({self.examples}), and a test or "
                f"interval would count each row as a subject of its own. {remedy} If the rows are "
                f"different subjects after all, {otherwise}."
            )


def read_groups(groups: Any, subjects: pd.Index) -> pd.Series | None:
    """Return the labels of dependent rows, under the subjects' index."""
    return None if groups is None else as_column(groups, "groups").set_axis(subjects)


def read_sample_weight(sample_weight: Any, subjects: pd.Index) -> Floats:
    if sample_weight is None:
        return np.ones(len(subjects))
    weight = as_floats(sample_weight, "sample_weight")
    if weight.shape != (len(subjects),):
        raise ValueError("sample_weight must be one-dimensional, with a weight per subject.")
    refuse_subjects(
        ~np.isfinite(weight) | (weight < 0), subjects, "sample_weight is negative or not finite"
    )
    if not weight.any():
        raise ValueError("Every sample weight is zero.")
    return weight

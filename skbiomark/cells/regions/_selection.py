"""Which cells a caller wants summarized, and by what."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_list_like

from ..._core.inputs.order import Order, order_index, refuse_near_misses, subject_positions
from ..._core.messages import count_of, name_some
from ._intensities import Regions
from ._types import RegionLayout

Markers: TypeAlias = Hashable | Sequence[Hashable]
Keep: TypeAlias = Mapping[Any, Any] | None
SubjectMap: TypeAlias = Mapping[Any, Any] | pd.Series | None

_MOST_EXAMPLES = 10


@dataclass(frozen=True)
class Selection:
    """`written` says that the ids come from text files, in which 7 and "7" are the same."""

    markers: list[Hashable]
    subject: Hashable
    roi: Hashable | None
    batch: Hashable | None
    order: Order | None
    keep: dict[Hashable, list[Any]]
    subject_map: pd.Series | None
    by: Hashable | None
    written: bool = False

    @classmethod
    def checked(
        cls,
        subject: Hashable,
        roi: Hashable | None,
        order: Order | None,
        keep: Keep,
        subject_map: SubjectMap,
        batch: Hashable | None = None,
        by: Hashable | None = None,
    ) -> Self:
        for name in (subject, roi, batch, by):
            if is_list_like(name):
                raise TypeError(f"subject, roi, by and batch each name one column, got {name!r}.")
        if order is not None:
            order_index(order, "subject")
        return cls([], subject, roi, batch, order, _kept_values(keep), _map_series(subject_map), by)

    def of_markers(self, markers: Markers) -> Self:
        return replace(self, markers=marker_list(markers))

    @property
    def keys(self) -> list[Hashable]:
        """The columns that tell regions apart."""
        return [self.subject, *(name for name in (self.roi, self.batch) if name is not None)]

    @property
    def labels(self) -> list[Hashable]:
        return [*self.keys, *([] if self.by is None else [self.by]), *self.keep]

    @property
    def subject_name(self) -> Hashable:
        return self.subject if self.subject_map is None else self.subject_map.name or "subject"

    def of_written_ids(self) -> Self:
        mapping = self.subject_map
        if mapping is None:
            return replace(self, written=True)
        if infer_dtype(mapping.index) == "integer":
            return replace(self, subject_map=mapping.set_axis(mapping.index.astype(str)))
        return self

    def map_subjects(
        self, codes: NDArray[np.int32], ids: pd.Index
    ) -> tuple[NDArray[np.int32], pd.Index]:
        """Renumber the codes of images as those of their subjects."""
        if self.subject_map is None:
            return codes, ids
        positions = self.subject_map.index.get_indexer(ids.tolist())
        if len(absent := ids[positions < 0]):
            raise ValueError(
                f"subject_map gives no subject for {name_some(absent)} in column "
                f"{self.subject!r}. Its keys are {name_some(self.subject_map.index, most=3)}."
            )
        numbers, subjects = self.subject_map.iloc[positions].factorize()
        return numbers.astype(np.int32)[codes], subjects.rename(self.subject_name)

    def matches(self, name: Hashable, values: pd.Index) -> tuple[NDArray[np.bool_], list[Any]]:
        """Tell which of a column's distinct values are kept, and return those and a few more."""
        wanted, found = set(self.keep[name]), values.tolist()
        kept = np.array([not wanted.isdisjoint(_readings(value)) for value in found], bool)
        refuse_near_misses(values[~kept], wanted, f"keep[{name!r}]")
        return kept, found[:_MOST_EXAMPLES] + values[kept].tolist()

    def check_kept(self, seen: Iterable[Mapping[Hashable, list[Any]]]) -> None:
        """Refuse a value of `keep` that no cell has, which is usually misspelt."""
        blocks = list(seen)
        for name, wanted in self.keep.items():
            found = dict.fromkeys(value for block in blocks for value in block[name])
            readings = {reading for value in found for reading in _readings(value)}
            if absent := [value for value in wanted if value not in readings]:
                raise ValueError(
                    f"No cell has {name_some(absent)} in column {name!r}, whose values include "
                    f"{name_some(list(found)[:_MOST_EXAMPLES], most=_MOST_EXAMPLES)}."
                )

    def wants(self, subjects: pd.Index) -> NDArray[np.bool_]:
        """Tell which subjects the result may need."""
        if self.order is None:
            return np.ones(len(subjects), bool)
        wanted = order_index(self.order, "subject")
        return subjects.isin(wanted.astype(str) if self.written else wanted)

    def arrange(self, keys: list[pd.Index]) -> RegionLayout:
        """Sort the groups of cells that `keys` describe into the regions of the result."""
        keys, types = (keys, None) if self.by is None else (keys[:-1], keys[-1])
        owners, subjects = keys[0].factorize()
        index, positions = subject_positions(self._typed(subjects).rename(keys[0].name), self.order)
        rows = np.full(len(subjects), -1)
        rows[positions] = np.arange(len(positions))
        owners = rows[owners]
        # Sorted regions make the pooled sums independent of the order of the rows.
        ranks = [pd.factorize(key, sort=True)[0] for key in keys[:0:-1]]
        chosen = np.lexsort((*ranks, owners))[np.count_nonzero(owners < 0) :]
        is_new = np.diff(np.array([*ranks, owners])[:, chosen], prepend=-1).any(axis=0)
        firsts = chosen[is_new]
        labels = None if self.roi is None else keys[1][firsts]
        batches = None if self.batch is None else keys[-1][firsts]
        if labels is None and len(firsts) > len(index):
            spread = index[np.bincount(owners[firsts]) > 1]
            raise ValueError(
                f"Column {self.batch!r} has several batches for {count_of(len(spread), 'subject')}"
                f": {name_some(spread)}. Pass roi={self.batch!r}, or the column of images."
            )
        regions, places = Regions(index, owners[firsts], labels, batches), np.cumsum(is_new) - 1
        return RegionLayout(regions, chosen, places, None if types is None else types[chosen])

    def _typed(self, subjects: pd.Index) -> pd.Index:
        """Read written ids as integers if `order` has those, and nothing is lost: not 007."""
        if self.written and self.order is not None:
            kind = infer_dtype(np.asarray(order_index(self.order, "subject")))
            with suppress(ValueError, OverflowError):
                if kind == "integer":
                    numbers = subjects.astype(np.int64)
                    if numbers.astype(str).tolist() == subjects.tolist():
                        return numbers
        return subjects


def _readings(value: Any) -> list[Any]:
    """A flag in a text file is spelled "1" or "True", and the caller may ask for 1 or True."""
    if isinstance(value, str):
        if value.lower() in ("true", "false"):
            return [value, value.lower() == "true"]
        with suppress(ValueError):
            return [value, float(value)]
    return [value]


def _kept_values(keep: Keep) -> dict[Hashable, list[Any]]:
    if keep is not None and not isinstance(keep, Mapping):
        raise TypeError(
            f"keep must map a column to its values, like {{'phenotype': 'Tumor'}}, got {keep!r}."
        )
    kept = {name: list(v) if is_list_like(v) else [v] for name, v in (keep or {}).items()}
    if empty := [name for name, values in kept.items() if not values]:
        raise ValueError(f"keep lists no value for {name_some(empty)}.")
    return kept


def _map_series(subject_map: SubjectMap) -> pd.Series | None:
    if subject_map is None:
        return None
    if not isinstance(subject_map, Mapping | pd.Series):
        raise TypeError(
            "subject_map must be a dict or a Series, such as images.set_index('image')['subject'], "
            f"not a {type(subject_map).__name__}."
        )
    mapping = subject_map if isinstance(subject_map, pd.Series) else pd.Series(dict(subject_map))
    mapping = mapping.dropna()
    mapping = mapping[~pd.MultiIndex.from_arrays([mapping.index, mapping]).duplicated()]
    if mapping.index.has_duplicates:
        twice = mapping.index[mapping.index.duplicated()].unique()
        raise ValueError(f"subject_map gives several subjects for {name_some(twice)}.")
    return mapping


def marker_list(markers: Markers) -> list[Hashable]:
    if not is_list_like(markers):
        return [markers]
    names = pd.Index(markers, tupleize_cols=False)
    if names.empty:
        raise ValueError("markers is empty. Name at least one column of intensities.")
    if names.has_duplicates:
        raise ValueError(f"markers repeats {name_some(names[names.duplicated()].unique())}.")
    return names.tolist()

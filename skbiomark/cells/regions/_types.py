"""Cell types: their names, and where each region's cells of each type were summarized."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.inputs.order import refuse_near_misses
from ..._core.messages import count_of, name_some, warn_user
from ._intensities import Regions

NO_TYPE = ""
_MOST_TYPES = 1_000
_WHOLE = re.compile(r"^(-?\d+)\.0$")  # a gap turns a column of integers into floats


def type_names(values: pd.Index, by: Hashable) -> list[str]:
    """Spell a column's distinct values as text, the same from a table as from its CSV file."""
    _check_count(values, by)
    names = [str(value) for value in values.tolist()]
    names = [name.title() if name.lower() in ("true", "false") else name for name in names]
    return [_WHOLE.sub(r"\1", name) if name.strip() else NO_TYPE for name in names]


def _check_count(types: pd.Index | list[str], by: Hashable) -> None:
    if len(types) > _MOST_TYPES:
        raise ValueError(
            f"Column {by!r} has over {_MOST_TYPES:,} values, such as {name_some(types[:3])}. "
            "`by` names a column of cell types."
        )


def typed_name(marker: Hashable, cell_type: str | None) -> Hashable:
    return marker if cell_type is None else f"{marker}[{cell_type}]"


@dataclass(frozen=True)
class RegionLayout:
    """The groups of cells that a result needs, each of one region and, with `by`, one type.

    `chosen` picks them among the groups found, and `places` gives the region of each.
    """

    regions: Regions
    chosen: NDArray[np.intp]
    places: NDArray[np.intp]
    types: pd.Index | None

    def by_type(self, sizes: NDArray[np.int64], by: Hashable) -> dict[str | None, NDArray[np.intp]]:
        """Return the groups of each type that has cells, and warn of cells with no type."""
        if self.types is None:
            return {None: np.arange(len(sizes))}
        filled = np.flatnonzero(sizes)
        groups = pd.Series(filled).groupby(self.types[filled].to_numpy()).indices
        untyped = groups.pop(NO_TYPE, None)
        if not groups:
            raise ValueError(f"None of the cells to be used has a type in column {by!r}.")
        names = _in_natural_order(map(str, groups))
        _check_count(names, by)
        for at, name in enumerate(names):
            refuse_near_misses([name], names[:at], f"column {by!r}, in other rows,")
        if untyped is not None:
            warn_user(
                f"Left out {count_of(sizes[filled[untyped]].sum(), 'cell')} with no type in column "
                f"{by!r}. Fill it in, or list the types in `keep`."
            )
        return {name: filled[groups[name]] for name in names}

    def spread(self, rows: NDArray[Any], groups: NDArray[np.intp]) -> NDArray[Any]:
        """Return one type's rows by region, with zeros for the regions that lack it."""
        if self.types is None:
            return rows
        by_region = np.zeros((len(self.regions.owners), *rows.shape[1:]), rows.dtype)
        by_region[self.places[groups]] = rows[groups]
        return by_region


def _in_natural_order(names: Iterable[str]) -> list[str]:
    """Put cluster 2 before cluster 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(20), name), name))

"""Read which columns are Level 1, and which Level 2 columns may modify each."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from .._core.messages import name_some


@dataclass(frozen=True)
class LevelRoles:
    """`modifiers` has a key per Level 1 column. All of `level2` modify the intercept."""

    modifiers: dict[Hashable, list[Hashable]]
    level2: list[Hashable]

    @classmethod
    def read(cls, columns: pd.Index, level1: Any, level2: Any) -> Self:
        """A level that is not given takes the columns that the other leaves."""
        first = None if level1 is None else read_names("level1", level1, columns)
        mapping = None
        if isinstance(level2, Mapping):
            keys = read_names("level2", list(level2), columns)
            mapping = {key: read_names(f"level2[{key!r}]", level2[key], columns) for key in keys}
            second = list(dict.fromkeys(name for names in mapping.values() for name in names))
        elif level2 is not None:
            second = read_names("level2", level2, columns)
        else:
            second = [] if first is None else [name for name in columns if name not in first]
        if first is None:
            first = [name for name in columns if name not in second]

        if both := [name for name in [*first, *(mapping or ())] if name in second]:
            raise ValueError(f"A column has one level, but {both[0]!r} is in Level 1 and Level 2.")
        if strays := [key for key in mapping or () if key not in first]:
            raise ValueError(f"The keys of level2 must be in level1, unlike {name_some(strays)}.")
        if not first:
            raise ValueError("At least one column of X must be Level 1, but none is.")
        return cls({j: second if mapping is None else mapping.get(j, []) for j in first}, second)


def read_names(parameter: str, names: Any, known: Iterable[Hashable]) -> list[Hashable]:
    """Return one name or several as a list, each of which must be known and stand once."""
    is_one = isinstance(names, str) or not isinstance(names, Iterable)
    listed, choices = [names] if is_one else list(names), list(known)
    if unknown := [n for n in listed if not isinstance(n, Hashable) or n not in choices]:
        raise ValueError(
            f"{parameter} names {name_some(unknown)}, not among the columns it can take: "
            f"{name_some(choices, most=12) or 'none'}."
        )
    if repeated := [name for at, name in enumerate(listed) if name in listed[:at]]:
        raise ValueError(f"{parameter} names {repeated[0]!r} more than once.")
    return listed

"""Turn covariate columns into numbers. Text and categories are treatment-coded."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from ..arrays import Floats
from ..messages import name_some, refuse_subjects
from .tables import as_floats, decoded

# Text with more distinct numbers than this is more likely a measurement than a category.
_MAX_NUMERIC_LEVELS = 10
# A category past MAX_LEVELS, or with many levels of few rows each, is taken for an id.
MAX_LEVELS = 100
_MANY_LEVELS, _FEW_ROWS_PER_LEVEL = 20, 4
_ADVICE_ON_IDS = (
    "If it identifies the subject, make it the index or, for repeated measures, name it in "
    "random_effects (for titers) or in subject (for plates)."
)


@dataclass(frozen=True)
class Covariate:
    """`levels` is None for a number; otherwise its first level is the reference."""

    name: Hashable
    levels: pd.Index | None

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        levels = _find_levels(decoded(column))
        if levels is not None:
            refuse_ids(f"Covariate {column.name!r}", levels, len(column))
        return cls(column.name, levels)

    @property
    def column_names(self) -> list[str]:
        if self.levels is None:
            return [str(self.name)]
        return [f"{self.name}[{level}]" for level in self.levels[1:]]

    def encode(self, column: pd.Series) -> Floats:
        column = decoded(column)
        if self.levels is None:
            values = as_floats(column, f"Covariate {self.name!r}")
            if not np.isfinite(values).all():
                _refuse_missing(column)
                refuse_subjects(
                    ~np.isfinite(values), column.index, f"Covariate {self.name!r} is infinite"
                )
            return values[:, None]
        codes = self.levels.get_indexer(column)
        if (codes < 0).any():
            _refuse_missing(column)
            unseen = column.iloc[[np.argmin(codes)]].tolist()[0]
            refuse_subjects(
                codes < 0,
                column.index,
                f"Covariate {self.name!r} was fitted with the levels {self.levels.tolist()} "
                f"(merge rare ones), but has another, such as {unseen!r},",
            )
        return (codes[:, None] == np.arange(1, len(self.levels))).astype(float)


def _find_levels(column: pd.Series) -> pd.Index | None:
    """Return the levels of a category or of text, and None for numbers."""
    if column.dtype.kind in "biuf":
        return None
    _refuse_missing(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.categories
    kind = types.infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "complex"):
        return None
    if kind != "string":
        raise ValueError(
            f"Covariate {column.name!r} holds {kind} values, such as a "
            f"{type(column.iloc[0]).__name__}. Give it as numbers, as text or as a category."
        )
    levels = pd.Index(column.unique()).sort_values()
    if len(levels) > _MAX_NUMERIC_LEVELS:
        _refuse_written_numbers(column.name, levels[: 10 * MAX_LEVELS])
    return levels


def _refuse_written_numbers(name: Hashable, levels: pd.Index) -> None:
    is_number = pd.to_numeric(levels.astype(str).str.replace(",", "."), errors="coerce").notna()
    if is_number.sum() > _MAX_NUMERIC_LEVELS:
        raise ValueError(
            f"Covariate {name!r} is text that mostly spells numbers (one value is "
            f"{levels[np.argmin(is_number)]!r}). Convert it with pd.to_numeric, or declare it with "
            f".astype('category'). {_ADVICE_ON_IDS}"
        )


def refuse_ids(name: str, levels: pd.Index, n_rows: int) -> None:
    """Refuse a category that would get a coefficient for nearly every subject."""
    count = len(levels)
    if count == n_rows > 2:
        problem = "a different label in every row"
    elif count > MAX_LEVELS:
        problem = f"{count:,} levels, over the limit of {MAX_LEVELS}"
    elif count > _MANY_LEVELS and n_rows < _FEW_ROWS_PER_LEVEL * count:
        problem = f"{count} levels in only {n_rows} rows"
    else:
        return
    raise ValueError(
        f"{name} has {problem}, such as {name_some(levels[:1])}. {_ADVICE_ON_IDS} If it is a real "
        "category, merge its rare levels, or code it with pd.get_dummies."
    )


def _refuse_missing(column: pd.Series) -> None:
    refuse_subjects(
        np.asarray(pd.isna(column.array)),
        column.index,
        f"Impute covariate {column.name!r} or drop its rows: it is missing (NaN)",
    )


@dataclass(frozen=True)
class CovariateCoding:
    """The coding of several columns, learned in `fit`."""

    covariates: tuple[Covariate, ...]

    @classmethod
    def learn(cls, table: pd.DataFrame, names: Sequence[Hashable]) -> Self:
        return cls(tuple(Covariate.learn(table[name]) for name in names))

    @classmethod
    def learn_and_encode(
        cls, table: pd.DataFrame, names: Sequence[Hashable]
    ) -> tuple[Self, Floats]:
        """Fetching a column costs more than coding it, so a small fit fetches each once."""
        columns = [table[name] for name in names]
        coding = cls(tuple(map(Covariate.learn, columns)))
        return coding, coding._encode_columns(columns, len(table))

    @property
    def column_names(self) -> list[str]:
        return [name for covariate in self.covariates for name in covariate.column_names]

    def columns_by_covariate(self, start: int = 0) -> dict[Hashable, slice]:
        columns = {}
        for covariate in self.covariates:
            columns[covariate.name] = slice(start, start + len(covariate.column_names))
            start += len(covariate.column_names)
        return columns

    def encode(self, table: pd.DataFrame) -> Floats:
        return self._encode_columns([table[each.name] for each in self.covariates], len(table))

    def _encode_columns(self, columns: list[pd.Series], n_rows: int) -> Floats:
        blocks = map(Covariate.encode, self.covariates, columns)
        return np.hstack([np.empty((n_rows, 0)), *blocks])

"""Turn covariate columns into numbers. Text and categories are treatment-coded."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from .parameters import Floats, as_floats, refuse_subjects

# Text with more distinct numbers than this is more likely a measurement than a category.
_MAX_NUMERIC_LEVELS = 10


@dataclass(frozen=True)
class Covariate:
    """`levels` is None for a number; otherwise its first level is the reference."""

    name: Hashable
    levels: pd.Index | None

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        name = column.name
        _refuse_missing(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return cls(name, column.cat.remove_unused_categories().cat.categories)
        if types.is_numeric_dtype(column.dtype):
            return cls(name, None)
        kind = types.infer_dtype(column)
        if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
            return cls(name, None)
        if kind != "string":
            raise ValueError(
                f"Covariate {name!r} holds {kind} values, such as a "
                f"{type(column.iloc[0]).__name__}. Give it as numbers, as text or as a category."
            )
        levels = pd.Index(column.unique()).sort_values()
        is_number = pd.to_numeric(levels.str.replace(",", "."), errors="coerce").notna()
        if is_number.sum() > _MAX_NUMERIC_LEVELS:
            example = levels[np.argmin(is_number)]
            raise ValueError(
                f"Covariate {name!r} is text that mostly spells numbers (one value is {example!r})."
                " Convert it with pd.to_numeric, or declare it with .astype('category')."
            )
        if len(levels) == len(column) > 2:
            raise ValueError(
                f"Covariate {name!r} has a different label in every row, such as {levels[0]!r}. "
                "If it identifies the subject, make it the index."
            )
        return cls(name, levels)

    @property
    def column_names(self) -> list[str]:
        if self.levels is None:
            return [str(self.name)]
        return [f"{self.name}[{level}]" for level in self.levels[1:]]

    def encode(self, column: pd.Series) -> Floats:
        _refuse_missing(column)
        if self.levels is None:
            values = as_floats(column, f"Covariate {self.name!r}")
            refuse_subjects(np.isinf(values), column.index, f"Covariate {self.name!r} is infinite")
            return values[:, None]
        codes = self.levels.get_indexer(column)
        if (codes < 0).any():
            unseen = column.iloc[[np.argmin(codes)]].tolist()[0]
            refuse_subjects(
                codes < 0,
                column.index,
                f"Covariate {self.name!r} was fitted with the levels {self.levels.tolist()} "
                f"(merge rare ones), but has another, such as {unseen!r},",
            )
        return (codes[:, None] == np.arange(1, len(self.levels))).astype(float)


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
        blocks = [covariate.encode(table[covariate.name]) for covariate in self.covariates]
        return np.hstack([np.empty((len(table), 0)), *blocks])

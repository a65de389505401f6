"""The role of each column of X: covariate, titer, grouping factor or cluster."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from ..._core.arrays import Floats
from ..._core.inputs.covariates import CovariateCoding
from ..._core.inputs.order import refuse_near_misses
from ..._core.inputs.tables import label_codes
from ..._core.messages import name_some
from ..formula._coding import FormulaCoding
from ..formula._syntax import TiterFormula, term_label
from ..parsing._series import Titers
from ._effects import Factor
from ._latent import MAX_LATENT
from ._model import TiterPredictors

INTERCEPT = "intercept"


def as_names(names: Any) -> list[Hashable]:
    if names is None:
        return []
    return list(dict.fromkeys(names)) if is_list_like(names) else [names]


@dataclass(frozen=True)
class ColumnRoles:
    """`slopes` maps each grouping column to the covariates whose slopes vary with it."""

    columns: list[Hashable]
    covariates: list[Hashable]
    titer_covariates: list[Hashable]
    slopes: dict[Hashable, list[Hashable]]
    formula: TiterFormula | None

    @classmethod
    def assign(
        cls,
        columns: pd.Index,
        random_effects: Any,
        titer: Any,
        titer_covariates: Any,
        cluster: Any,
        formula: TiterFormula | None = None,
    ) -> Self:
        slopes = {
            name: as_names(random_effects[name]) if isinstance(random_effects, Mapping) else []
            for name in as_names(random_effects)
        }
        named = {
            "random_effects": list(slopes),
            "titer": [] if titer is None else [titer],
            "titer_covariates": as_names(titer_covariates),
            "cluster": [] if cluster is None else [cluster],
        }
        if named["cluster"] and slopes:
            raise ValueError(
                "cluster and random_effects are two ways to allow for repeated measures. Set one; "
                "a cluster such as the site can be a further random effect."
            )
        titers = named["titer_covariates"]
        if formula is not None:
            if titers:
                raise ValueError(f"With a formula, write titer({titers[0]}) in it instead.")
            titers = [*formula.columns("titer")]
            named["formula"] = [*formula.covariates, *titers]
        if len(titers) > MAX_LATENT:
            raise ValueError(f"titer_covariates may name at most {MAX_LATENT} columns.")
        available = columns.tolist()
        taken = _with_one_role(named, available)
        covariates = [name for name in available if name not in taken]
        if formula is not None:
            available, covariates = [n for n in available if n in taken], [*formula.covariates]
        _check_slopes(slopes, covariates, formula)
        return cls(available, covariates, titers, slopes, formula)


def _with_one_role(named: dict[str, list[Hashable]], available: list[Hashable]) -> set[Hashable]:
    role_of: dict[Hashable, str] = {}
    for parameter, names in named.items():
        for name in names:
            if name not in available:
                raise ValueError(
                    f"{parameter} names {name!r}, which is not a column of X "
                    f"({name_some(available, most=12)}). If it is the index, use reset_index."
                )
            if name in role_of:
                raise ValueError(f"Column {name!r} is in both {role_of[name]} and {parameter}.")
            role_of[name] = parameter
    return set(role_of)


def _check_slopes(
    slopes: dict[Hashable, list[Hashable]], covariates: list[Hashable], formula: TiterFormula | None
) -> None:
    where = "in X"
    if formula is not None:
        labels = set(map(term_label, formula.terms))
        covariates, where = [n for n in covariates if n in labels], "that are terms of the formula"
    for group, names in slopes.items():
        if others := [name for name in names if name not in covariates]:
            raise ValueError(
                f"The random slopes by {group!r} must be on ordinary covariates {where}, but "
                f"{name_some(others)} is not one."
            )


@dataclass(frozen=True)
class Grouping:
    """A random factor. `to_user` takes effects on the standardised `columns` to their units."""

    name: Hashable
    levels: pd.Index
    columns: list[int]
    terms: list[str]
    to_user: Floats

    @classmethod
    def learn(
        cls, column: pd.Series, columns: list[int], names: list[str], coded: Floats, weight: Floats
    ) -> Self:
        name, levels = column.name, label_codes(column)[1]
        if len(levels) < 2 or len(levels) == len(column):
            raise ValueError(
                f"A random effect needs several levels and repeated rows, but {name!r} has "
                f"{len(levels):,} levels in {len(column):,} rows. Take it out of random_effects."
            )
        values, terms = coded[:, columns], [names[column] for column in columns]
        if (is_constant := np.ptp(values, axis=0) == 0).any():
            raise ValueError(f"{terms[np.argmax(is_constant)]!r} is constant, so has no slope.")
        means = np.average(values, axis=0, weights=weight)
        sds = np.sqrt(np.average((values - means) ** 2, axis=0, weights=weight))
        to_user = np.diag(np.append(1, 1 / sds))
        to_user[0, 1:] = -means / sds
        return cls(name, levels, columns, [INTERCEPT, *terms], to_user)

    @property
    def sd_names(self) -> list[Hashable]:
        return [self.name, *(f"{self.name}:{term}" for term in self.terms[1:])]

    def factor(self, column: pd.Series, coded: Floats) -> Factor:
        codes, levels = label_codes(column)
        if (infer_dtype(levels) == "string") != (infer_dtype(self.levels) == "string"):
            raise ValueError(
                f"{self.name!r} was fitted with labels like {name_some(self.levels[:1])} but has "
                f"ones like {name_some(levels[:1])}. Convert them with astype."
            )
        known = self.levels.get_indexer(levels)
        refuse_near_misses(levels[known < 0], self.levels, f"the fitted {self.name!r}")
        values = np.column_stack([np.ones(len(coded)), coded[:, self.columns]]) @ self.to_user
        return Factor(known[codes], len(self.levels), values, self.columns)


class Term(NamedTuple):
    """A covariate or an interaction, and the positions of its coefficients."""

    label: str
    factors: frozenset[Hashable]
    columns: range


@dataclass(frozen=True)
class TiterLayout:
    """What `fit` learned about X. `terms` names the coefficients in the model's own order."""

    roles: ColumnRoles
    coding: CovariateCoding | FormulaCoding
    groupings: list[Grouping]

    @classmethod
    def learn(cls, table: pd.DataFrame, roles: ColumnRoles, weight: Floats) -> tuple[Self, Floats]:
        """Also return the coded covariates."""
        coding, coded = (
            CovariateCoding.learn_and_encode(table, roles.covariates)
            if roles.formula is None
            else FormulaCoding.learn_and_encode(table, roles.formula, weight)
        )
        spans, names, groupings = coding.columns_by_covariate(), coding.column_names, []
        for group, slopes in roles.slopes.items():
            columns = [k for name in slopes for k in range(len(names))[spans[name]]]
            groupings.append(Grouping.learn(table[group], columns, names, coded, weight))
        return cls(roles, coding, groupings), coded

    @property
    def terms(self) -> list[str]:
        return [INTERCEPT, *self.coding.column_names, *map(str, self._titer_labels)]

    @property
    def _titer_labels(self) -> list[Hashable]:
        if self.roles.formula is None:
            return self.roles.titer_covariates
        return [term[0].label for term in self.roles.formula.terms if term[0].kind == "titer"]

    @property
    def model_terms(self) -> list[Term]:
        """In the order of the formula, or else of the columns of X."""
        spans = self.coding.columns_by_covariate(start=1)
        for at, name in enumerate(self._titer_labels, 1 + len(self.coding.column_names)):
            spans[name] = slice(at, at + 1)
        factors: dict[Hashable, frozenset[Hashable]]
        if self.roles.formula is None:
            factors = {name: frozenset([name]) for name in self.roles.columns if name in spans}
        else:
            factors = {term_label(term): frozenset(term) for term in self.roles.formula.terms}
        return [
            Term(str(name), own, range(spans[name].start, spans[name].stop))
            for name, own in factors.items()
        ]

    @property
    def order(self) -> list[int]:
        """The positions in `terms` that follow `model_terms`."""
        return [0, *(at for term in self.model_terms for at in term.columns)]

    def mean_columns(self, means: Floats, settings: Mapping[Hashable, Any]) -> Floats:
        """What the coded columns' `means` would be, had every training row these values."""
        blocks = {
            each.name: each.encode(pd.Series([settings[each.name]]))
            for each in self.coding.covariates
            if each.name in settings
        }
        if isinstance(self.coding, FormulaCoding):
            blocks = self.coding.means_given(blocks)
        means, spans = means.copy(), self.coding.columns_by_covariate()
        for term, block in blocks.items():
            means[spans[term]] = block.ravel()
        return means

    def predictors(
        self, table: pd.DataFrame, coded: Floats, titers: list[Titers]
    ) -> TiterPredictors:
        names = map(repr, self.roles.titer_covariates)
        return TiterPredictors(
            coded,
            {name: titer.log_bounds() for name, titer in zip(names, titers, strict=True)},
            [grouping.factor(table[grouping.name], coded) for grouping in self.groupings],
        )

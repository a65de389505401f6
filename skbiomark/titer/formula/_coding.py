"""The columns of a formula's terms. Covariates are read and coded as they are without one."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._core.inputs.covariates import Covariate
from ..._core.messages import count_of
from ._syntax import FUNCTIONS, FormulaFactor, TiterFormula, term_label

Blocks = Mapping[Hashable, Floats]


@dataclass(frozen=True)
class FactorCoding:
    """If `is_partition`, the columns in `names` sum to 1, and its block leaves out the first."""

    factor: FormulaFactor
    names: list[str]
    is_partition: bool
    state: dict[str, Any]

    @classmethod
    def learn(
        cls, factor: FormulaFactor, covariates: Mapping[Hashable, Covariate], blocks: Blocks
    ) -> tuple[Self, Floats]:
        """Also return the training rows' block."""
        if factor.kind != "computed":
            name, levels = factor.columns[0], covariates[factor.columns[0]].levels
            names = [name] if levels is None else [f"{name}[{level}]" for level in levels]
            return cls(factor, names, levels is not None, {}), blocks[name]
        if labels := [name for name in factor.columns if covariates[name].levels is not None]:
            raise ValueError(f"{factor.label!r} needs numbers, but {labels[0]!r} is a category.")
        state: dict[str, Any] = {}
        block = _compute(factor, blocks, state)
        if block.shape[1] == 1:
            return cls(factor, [factor.label], False, state), block
        names = [f"{factor.label}[{k + 1}]" for k in range(block.shape[1])]
        is_partition = np.allclose(block.sum(axis=1), 1, rtol=0, atol=1e-9)
        return cls(factor, names, is_partition, state), block[:, int(is_partition) :]

    def block(self, blocks: Blocks) -> Floats:
        if self.factor.kind != "computed":
            return blocks[self.factor.columns[0]]
        return _compute(self.factor, blocks, self.state)[:, int(self.is_partition) :]


def _compute(factor: FormulaFactor, blocks: Blocks, state: dict[str, Any]) -> Floats:
    """An empty `state` is filled with knots and centres, which later calls use."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    columns = np.broadcast_arrays(*(blocks[name][:, 0] for name in factor.columns))
    names = {name: TRANSFORMS[name] for name in FUNCTIONS}
    names |= {f"x{k}": column.copy() for k, column in enumerate(columns)}
    try:
        with np.errstate(all="ignore"):
            values = stateful_eval(factor.code, names, None, state, None)
        if isinstance(values, dict):
            values = np.column_stack(list(values.values()))
        block = np.asarray(values, float).reshape(len(columns[0]), -1)
    except (ValueError, TypeError, ArithmeticError, RuntimeError) as error:
        raise ValueError(f"Cannot compute {factor.label!r} in the formula: {error}") from error
    if count := int((~np.isfinite(block).all(axis=1)).sum()):
        raise ValueError(f"{factor.label!r} is not a finite number in {count_of(count, 'row')}.")
    return block


@dataclass(frozen=True)
class TermCoding:
    """A factor `is_whole`, with its first level, if the term without it is not in the model."""

    label: str
    factors: list[FactorCoding]
    is_whole: list[bool]

    @property
    def columns(self) -> set[str]:
        return {name for each in self.factors for name in each.factor.columns}

    @property
    def names(self) -> list[str]:
        names = [
            each.names[each.is_partition and not is_whole :]
            for each, is_whole in zip(self.factors, self.is_whole, strict=True)
        ]
        return [":".join(parts) for parts in product(*names)]

    def block(self, factor_blocks: Mapping[FormulaFactor, Floats]) -> Floats:
        parts = [factor_blocks[each.factor] for each in self.factors]
        for k in np.flatnonzero(self.is_whole):
            parts[k] = np.column_stack([1 - parts[k].sum(axis=1), parts[k]])
        return reduce(_row_products, parts)


def _row_products(left: Floats, right: Floats) -> Floats:
    products = left[:, :, None] * right[:, None, :]
    return products.reshape(len(products), left.shape[1] * right.shape[1])


@dataclass(frozen=True)
class FormulaCoding:
    """Stands in for `CovariateCoding`.

    `rows` and `weight` keep the training values of covariates that share a term with another,
    since a marginal mean averages over them.
    """

    covariates: tuple[Covariate, ...]
    terms: list[TermCoding]
    rows: Blocks
    weight: Floats

    @classmethod
    def learn_and_encode(
        cls, table: pd.DataFrame, formula: TiterFormula, weight: Floats
    ) -> tuple[Self, Floats]:
        columns = {name: table[name] for name in formula.covariates}
        columns |= {name: columns[name].astype("category") for name in formula.columns("C")}
        covariates: dict[Hashable, Covariate] = {
            name: Covariate.learn(column) for name, column in columns.items()
        }
        blocks: Blocks = {name: covariates[name].encode(columns[name]) for name in columns}
        plain = [term for term in formula.terms if term[0].kind != "titer"]
        factors, factor_blocks = {}, {}
        for factor in dict.fromkeys(factor for term in plain for factor in term):
            factors[factor], factor_blocks[factor] = FactorCoding.learn(factor, covariates, blocks)
        present = {frozenset(term) for term in [(), *plain]}
        terms = [
            TermCoding(
                term_label(term),
                [factors[each] for each in term],
                [factors[f].is_partition and frozenset(term) - {f} not in present for f in term],
            )
            for term in plain
        ]
        shared = {name for term in terms if len(term.columns) > 1 for name in term.columns}
        rows: Blocks = {name: blocks[name].copy() for name in shared}
        coding = cls(tuple(covariates.values()), terms, rows, weight / weight.sum())
        return coding, coding._join(factor_blocks, len(table))

    @property
    def column_names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    def columns_by_covariate(self, start: int = 0) -> dict[Hashable, slice]:
        """By term. A covariate on its own is a term of that name."""
        columns: dict[Hashable, slice] = {}
        for term in self.terms:
            columns[term.label] = slice(start, start := start + len(term.names))
        return columns

    def encode(self, table: pd.DataFrame) -> Floats:
        blocks = {each.name: each.encode(table[each.name]) for each in self.covariates}
        return self._join(_factor_blocks(self.terms, blocks), len(table))

    def means_given(self, settings: Blocks) -> dict[Hashable, Floats]:
        """The mean columns of each term that changes when every training row has the settings."""
        terms = [term for term in self.terms if not term.columns.isdisjoint(settings)]
        factor_blocks = _factor_blocks(terms, {**self.rows, **settings})
        blocks = {term.label: term.block(factor_blocks) for term in terms}
        return {
            label: block[0] if len(block) == 1 else self.weight @ block
            for label, block in blocks.items()
        }

    def _join(self, factor_blocks: Mapping[FormulaFactor, Floats], n_rows: int) -> Floats:
        return np.hstack([np.empty((n_rows, 0)), *(t.block(factor_blocks) for t in self.terms)])


def _factor_blocks(terms: list[TermCoding], blocks: Blocks) -> dict[FormulaFactor, Floats]:
    factors = {each.factor: each for term in terms for each in term.factors}
    return {factor: each.block(blocks) for factor, each in factors.items()}

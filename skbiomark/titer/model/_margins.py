"""Adjusted geometric mean titers and their ratios, as linear functions of the coefficients."""

from collections.abc import Hashable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from ..._core.arrays import Floats
from ..._core.inputs.parameters import check_choice, check_flag, check_fraction, check_number
from ..._core.messages import name_some
from .._margin import ratio_bound
from ..parsing._series import check_titer
from ._inputs import TiterLayout, as_names
from ._results import TiterResult

Settings = Mapping[Hashable, Any]
_MOST_CELLS = 10_000
_NUMBERS = ["estimate", "lower", "upper"]


def marginal_means(
    result: TiterResult, covariate: Hashable, by: Any, at: Settings | None, level: float
) -> pd.DataFrame:
    cells, weights = _grid(result, covariate, by, at)
    table = _estimates(result, weights, cells, level)
    return table.drop(columns="p_value").assign(measure="gmt")


def contrasts(
    result: TiterResult,
    covariate: Hashable,
    reference: Hashable | None,
    by: Any,
    margin: float | None,
    at: Settings | None,
    simultaneous: bool,
    level: float,
) -> pd.DataFrame:
    check_flag("simultaneous", simultaneous)
    cells, weights = _grid(result, covariate, by, at)
    values = cells.unique(-1).tolist()
    if len(values) < 2:
        raise ValueError(f"A contrast needs two or more values of {covariate!r}.")
    reference = values[0] if reference is None else reference
    check_choice("reference", reference, values)
    place = np.arange(len(cells)) % len(values) - values.index(reference)
    rows = np.flatnonzero(place)
    weights = weights[rows] - weights[rows - place[rows]]
    if simultaneous:
        level = 1 - (1 - check_fraction("level", level)) / len(rows)
    table = _estimates(result, weights, cells[rows], level)
    # A comparison that cannot be tested still belongs to the family that was asked for.
    p_values, is_tested = table["p_value"].fillna(1).to_numpy(), table["p_value"].notna()
    table.insert(4, "holm_p_value", np.where(is_tested, _holm(p_values), np.nan))
    table.insert(5, "q_value", np.where(is_tested, false_discovery_control(p_values), np.nan))
    table = table.assign(reference=[reference] * len(table), measure="gmt_ratio")
    if margin is not None:
        table["bound"] = ratio_bound("margin", margin)
        table["non_inferior"] = table["lower"] > table["bound"]
    return table


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return stepped.clip(max=1)[np.argsort(order)]


def _estimates(result: TiterResult, weights: Floats, cells: pd.Index, level: float) -> pd.DataFrame:
    columns = result.inference.geometric(result.model).combined(weights).columns(level)
    table = pd.DataFrame(columns, cells)[[*_NUMBERS, "p_value"]]
    table[_NUMBERS] = np.exp2(table[_NUMBERS])
    flags = np.full(len(table), "", object)
    for flag, directions in result.unbounded.items():
        flags[(np.abs(weights[:, : len(directions)] @ directions) > 1e-6).any(axis=1)] = flag
    table.loc[flags != ""] = np.nan
    return table.assign(flag=flags)


def _grid(
    result: TiterResult, covariate: Hashable, by: Any, at: Settings | None
) -> tuple[pd.Index, Floats]:
    """Label each combination of values, `covariate` changing fastest, and give its mean row."""
    if at is not None and not isinstance(at, Mapping):
        raise ValueError(f"at must map covariates to values, as in {{'age': 50}}, got {at!r}.")
    layout, at, groups = result.layout, at or {}, as_names(by)
    known = [*layout.roles.covariates, *layout.roles.titer_covariates]
    if unknown := [name for name in (covariate, *groups, *at) if name not in known]:
        raise ValueError(
            f"{unknown[0]!r} is not one of the model's covariates ({name_some(known, most=12)})."
        )
    if covariate in groups:
        raise ValueError(f"{covariate!r} cannot also be in by.")
    held = [name for name in at if name != covariate and name not in groups]
    values = {name: _values(layout, name, at) for name in (*groups, *held, covariate)}
    if np.prod([float(len(each)) for each in values.values()]) > _MOST_CELLS:
        raise ValueError(f"by and at make more than {_MOST_CELLS:,} combinations. Ask for fewer.")
    cells = list(product(*values.values()))
    weights = [_mean_row(result, dict(zip(values, cell, strict=True))) for cell in cells]
    index = pd.MultiIndex.from_tuples(cells, names=list(values))
    constant = [k for k, name in enumerate(held, len(groups)) if len(values[name]) == 1]
    index = index.droplevel(constant)
    return index.get_level_values(0) if index.nlevels == 1 else index, np.array(weights)


def _values(layout: TiterLayout, name: Hashable, at: Settings) -> list[Any]:
    levels = next((each.levels for each in layout.coding.covariates if each.name == name), None)
    if name not in at:
        if levels is None:
            raise ValueError(
                f"{name!r} is a number, so give its values, as in at={{{name!r}: [10, 40]}}. If "
                "it labels groups, fit it as a category."
            )
        return levels.tolist()
    values, parameter = as_names(at[name]), f"at[{name!r}]"
    if not values:
        raise ValueError(f"{parameter} has no values.")
    for value in values:
        if levels is not None:
            check_choice(parameter, value, levels)
        elif name in layout.roles.titer_covariates:
            check_titer(parameter, value)
        elif not isinstance(value, bool | np.bool_):
            check_number(parameter, value, -np.inf)
    return values


def _mean_row(result: TiterResult, settings: Settings) -> Floats:
    """The mean row of the model matrix, had every training row these values."""
    layout = result.layout
    titers = [
        np.log2(settings[name]) if name in settings else mean
        for name, mean in zip(layout.roles.titer_covariates, result.titer_means, strict=True)
    ]
    return np.concatenate([[1], layout.mean_columns(result.model.basis.means, settings), titers])

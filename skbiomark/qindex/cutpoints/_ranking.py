"""Rank a marker's quantiles by the held-out effect of dichotomising each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._core.inputs.outcomes import Outcome
from ..solver._regression import Adjustment
from ._splits import SortedColumns, cannot_split

_CONVINCING_Z = 2


@dataclass(frozen=True)
class SplitPlan:
    """`OptimalQuantile`'s validated settings."""

    n_splits: int
    test_size: float
    min_group_size: float
    share_range: tuple[float, float]
    seed: int


def rank_quantiles(
    name: str, quantiles: Floats, covariates: Floats, outcome: Outcome, plan: SplitPlan
) -> dict[str, Any]:
    """Return table columns with a row per quantile. `rank` is 1 for the best, NaN if ineligible."""
    columns = SortedColumns.of(quantiles.T)
    test_parts = _test_parts(quantiles, outcome, plan)
    fewest, most = plan.share_range
    # Chance alone can push every cutoff to an extreme. Then they are kept within the range.
    confined = max(fewest, 1 - most)
    for size, note in ((plan.min_group_size, ""), (min(confined, 0.5), "confined to share_range")):
        cutoffs, improvements = columns.split(outcome, size)
        share = columns.high(cutoffs).mean(axis=1)
        in_range = ~np.isnan(cutoffs) & (share >= fewest - 1e-9) & (share <= most + 1e-9)
        if not in_range.any():
            continue
        held_out = [_held_out(columns, covariates, outcome, test, size) for test in test_parts]
        effects, roots = np.stack(held_out, axis=1)
        median, n_usable = median_of_present(effects), (~np.isnan(effects)).sum(axis=0)
        eligible = in_range & (2 * n_usable >= plan.n_splits)
        if not eligible.any():
            continue
        rank = np.full(len(share), np.nan)
        # A small group has no events by chance, so an infinite effect wins only with evidence.
        by_chance = np.isinf(median) & (np.abs(median_of_present(roots)) < _CONVINCING_Z)
        order = np.lexsort((-improvements, -np.abs(median), by_chance, ~eligible))
        best_first = order[: eligible.sum()]
        rank[best_first] = 1 + np.arange(len(best_first))
        problems = {
            "too many ties to split": np.isnan(cutoffs),
            "high group outside share_range": ~in_range,
            "no effect in most splits": ~eligible,
            "separated in most splits": np.isinf(median),
        }
        return {
            "rank": rank,
            "effect": median,
            "cutoff": cutoffs,
            "share_high": np.where(np.isnan(cutoffs), np.nan, share),
            "n_splits": n_usable,
            "n_separated": np.isinf(effects).sum(axis=0),
            "flag": np.select(list(problems.values()), list(problems), note),
        }
    raise ValueError(
        f"No quantile of {name!r} puts {fewest:.0%} to {most:.0%} of subjects in a high group "
        f"whose effect can be estimated. It has {cannot_split(quantiles.T, plan.min_group_size)}."
    )


def median_of_present(values: Floats) -> Floats:
    """The median of each column, which may hold infinities. NaN is left out."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    low, high = np.take_along_axis(ordered, np.array([(count - 1) // 2, count // 2]), axis=0)
    return np.add(low, high, out=np.zeros(len(low)), where=low != -high) / 2


def _held_out(
    columns: SortedColumns,
    covariates: Floats,
    outcome: Outcome,
    test: NDArray[np.intp],
    min_group_size: float,
) -> Floats:
    """Return each quantile's effect in the test part, and its likelihood ratio's signed root."""
    in_training = outcome.weight.copy()
    in_training[test] = 0
    cutoffs = columns.split(replace(outcome, weight=in_training), min_group_size)[0]
    high = columns.values[:, test] >= cutoffs[:, None]
    found = Adjustment.of(covariates[test]).regress(high, outcome.take(test))
    return np.array([found.coef, found.signed_root])


def _test_parts(quantiles: Floats, outcome: Outcome, plan: SplitPlan) -> NDArray[np.intp]:
    """Return the test subjects of each split, stratified on the event or class."""
    # Drawing from an order that the data define makes the order of the rows irrelevant.
    time = outcome.response if outcome.time is None else outcome.time
    subjects = np.lexsort((*quantiles.T, time, outcome.response))
    strata = [subjects]
    if outcome.is_discrete:
        strata = [subjects[outcome.response[subjects] == value] for value in (0, 1)]
    if min(len(stratum) for stratum in strata[outcome.family == "cox" :]) < 2:
        raise ValueError("Splitting needs at least 2 events, or 2 subjects in each class.")
    rng, parts = np.random.default_rng(plan.seed), []
    for stratum in strata:
        size = min(max(round(plan.test_size * len(stratum)), 1), max(len(stratum) - 1, 0))
        parts.append(rng.permuted(np.tile(stratum, (plan.n_splits, 1)), axis=1)[:, :size])
    return np.hstack(parts)

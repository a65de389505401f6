"""Compare groups and visits, over a panel of analytes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special, stats

from ..._core.arrays import Floats, Positions
from ..._core.mcmc.draws import tail_probabilities
from ._analyte import AnalyteFit

KINDS = ("groups", "visits", "interaction")
_ESTIMATES = ["fold_change", "lower", "upper", "auc", "auc_lower", "auc_upper"]
# A comparison is flagged when more than this share of a group lies beyond the standards. Blanks
# fix the curve's lower end, whereas nothing but its shape fixes the upper one.
_TOLERATED = {"extrapolated_high": 0.1, "extrapolated_low": 0.5}
# Or when a group's mean has more than this chance of lying where the signal does not respond.
_TOLERATED_CHANCE = 0.25


@dataclass(frozen=True)
class Comparison:
    """`cells` against `reference_cells`. If each has two, it is their differences that compare."""

    labels: dict[str, Any]
    cells: tuple[int, ...]
    reference_cells: tuple[int, ...]


def list_comparisons(
    kind: str, groups: Sequence[Any], first: int, visits: Sequence[Any] | None, all_pairs: bool
) -> list[Comparison]:
    """A cell is a group at a visit, and cells are numbered group by group."""

    def pairs(count: int, first: int) -> list[tuple[int, int]]:
        order = [first, *(k for k in range(count) if k != first)]
        return [(b, a) for a, b in combinations(order, 2) if all_pairs or a == first]

    n_visits = 1 if visits is None else len(visits)
    group_pairs = (
        [(g, g) for g in range(len(groups))] if kind == "visits" else pairs(len(groups), first)
    )
    visit_pairs = [(v, v) for v in range(n_visits)] if kind == "groups" else pairs(n_visits, 0)
    comparisons = []
    for group, reference in group_pairs:
        for visit, baseline in visit_pairs:
            labels = {"group": groups[group], "reference": groups[reference]}
            if visits is not None:
                labels |= {"visit": visits[visit], "reference_visit": visits[baseline]}
            own = [visit, baseline] if kind == "interaction" else [visit]
            other = own if kind == "interaction" else [baseline]
            cells = [
                tuple(g * n_visits + v for v in at) for g, at in [(group, own), (reference, other)]
            ]
            comparisons.append(Comparison(labels, *cells))
    return comparisons


@dataclass(frozen=True)
class CellCounts:
    """One analyte's samples in each cell of the study: all with readings, and those by flag."""

    read: Positions
    flagged: dict[str, Positions]

    @classmethod
    def of(cls, fit: AnalyteFit, flags: NDArray[np.object_]) -> Self:
        regression, study = fit.regression, fit.regression.study
        size = len(study.group_names)
        return cls(
            np.bincount(regression.groups[regression.group], minlength=size),
            {flag: np.bincount(study.group[flags == flag], minlength=size) for flag in _TOLERATED},
        )


def contrast_table(
    analytes: Sequence[Hashable],
    fits: Mapping[Hashable, AnalyteFit],
    counts: Mapping[Hashable, CellCounts],
    skipped: Mapping[Hashable, str],
    comparisons: Sequence[Comparison],
    level: float,
) -> pd.DataFrame:
    probs, rows = np.append(0.5, tail_probabilities(level)), []
    for analyte in analytes:
        for comparison in comparisons:
            row = {"analyte": analyte, **comparison.labels, **dict.fromkeys(_ESTIMATES, np.nan)}
            row |= {"flag": skipped.get(analyte, "no_data"), "n_group": 0, "n_reference": 0}
            row |= {"n_extrapolated": 0, "p_value": np.nan, "q_value": np.nan}
            if analyte in fits:
                row |= _compare(fits[analyte], counts[analyte], comparison, probs)
            rows.append(row)
    table = pd.DataFrame(rows)
    tested = table["p_value"].dropna()
    by_comparison = tested.groupby(tested.index % len(comparisons))
    return table.assign(q_value=by_comparison.transform(stats.false_discovery_control))


def _compare(
    fit: AnalyteFit, counts: CellCounts, comparison: Comparison, probs: Floats
) -> dict[str, Any]:
    cells = [*comparison.cells, *comparison.reference_cells]
    row: dict[str, Any] = {
        "n_group": counts.read[list(comparison.cells)].sum(),
        "n_reference": counts.read[list(comparison.reference_cells)].sum(),
        "n_extrapolated": sum(flagged[cells].sum() for flagged in counts.flagged.values()),
    }
    if not counts.read[cells].all():
        return row
    regression, positions = fit.regression, fit.grouped.population
    own = np.searchsorted(regression.groups, cells)
    laws = [regression.law(positions, group) for group in own]
    means = np.column_stack([law.mean for law in laws])
    difference = means @ ([1, -1] if len(cells) == 2 else [1, -1, -1, 1])
    row |= zip(_ESTIMATES, np.exp(np.quantile(difference, probs)), strict=False)
    if len(cells) == 2:
        auc = laws[0].exceeds(laws[1], regression.subject_sd(positions))
        row |= zip(_ESTIMATES[3:], np.quantile(auc, probs), strict=True)
    subjects = regression.subject[np.isin(regression.group, own)]
    n_independent = len(np.unique(subjects) if regression.n_subjects else subjects)
    row["p_value"] = _p_value(difference, max(n_independent - 2, 1))
    return row | {"flag": _flag(fit, counts, cells, means)}


def _p_value(difference: Floats, df: int) -> float:
    """Two-sided, from the t that has the draws' median and their 2.5% tail on the side of zero.

    Counting draws could not give the small values that a panel's false discovery rate needs.
    """
    lower, middle, upper = np.quantile(difference, [0.025, 0.5, 0.975])
    margin = middle - lower if middle > 0 else upper - middle
    return float(2 * special.stdtr(df, special.stdtrit(df, 0.025) * abs(middle) / margin))


def _flag(fit: AnalyteFit, counts: CellCounts, cells: list[int], means: Floats) -> str:
    low, high = fit.limits
    faults = {
        "not_converged": not fit.grouped.draws.converged,
        "at_background": (means < low).mean(axis=0).max() > _TOLERATED_CHANCE,
        "saturated": (means > high).mean(axis=0).max() > _TOLERATED_CHANCE,
    }
    for flag, share in _TOLERATED.items():
        faults[flag] = (counts.flagged[flag][cells] > share * counts.read[cells]).any()
    return next((flag for flag, applies in faults.items() if applies), "ok")

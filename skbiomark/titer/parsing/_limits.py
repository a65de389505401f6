"""Check the two ends of a series for a limit that nobody stated.

Latent titers thin out towards their ends. A limit shows as a full step beside an empty one.
"""

import math
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..._core.arrays import Floats
from ..._core.messages import count_of, warn_user
from ._series import ROUNDING, DilutionSeries
from ._tally import TiterTally

# The populations that may explain an end: normal in log2 titer, with these SDs, and with means
# this many SDs inside it.
_SDS, _DEPTHS = (
    grid.reshape(-1, 1) for grid in np.meshgrid(np.geomspace(0.5, 6, 20), np.linspace(-2, 4, 41))
)
# The steps looked at, and the log-likelihood ratios that refuse. benchmarks/titer/refusals.py
# measures how often honest samples reach them.
_TOP_STEPS, _TOP_EVIDENCE = 3, 7.0
_BOTTOM_STEPS, _BOTTOM_EVIDENCE, _GAP_EVIDENCE = 5, 4.6, 6.0
# A smaller pile barely moves an estimate.
_PILE_SHARE, _PILE_COUNT = 0.05, 6


def check_limits(tallies: Mapping[str, TiterTally], series: DilutionSeries) -> None:
    """The columns share a series, so one that goes beyond another's end shows it to be no limit."""
    whole = reduce(TiterTally.joined, tallies.values())
    for name, tally in tallies.items():
        if not len(tally.titers) or tally.titers[-1] <= series.highest_negative:
            continue
        if series.is_assumed:
            _check_bottom(tally, whole, series, name)
        if series.uloq is None and whole.ceiling < tally.titers[-1] == whole.titers[-1]:
            _check_top(tally, series, name)


def _check_bottom(tally: TiterTally, whole: TiterTally, series: DilutionSeries, name: str) -> None:
    # Some write 1 for a negative, since its logarithm is 0. Half the limit names the limit.
    lowest = whole.titers[whole.titers.searchsorted(1, "right")]
    n_negative = tally.n_negative + tally.counts[tally.titers <= 1].sum()
    if not n_negative or min([lowest, *whole.limits]) < series.limit * series.fold * (1 - ROUNDING):
        return
    n_empty = int(series.position(lowest) + ROUNDING)
    is_positive = tally.titers > 1
    steps = np.floor(series.position(tally.titers[is_positive]) + ROUNDING) - n_empty
    counts = _count_steps(steps, tally.counts[is_positive], _BOTTOM_STEPS)
    problem = (
        f"Found {count_of(math.ceil(n_negative), 'negative')} with no limit in {name}, and no "
        f"titer between the assumed limit of {series.limit:g} and {lowest:g}. Set lod to the first "
        f"dilution, even if it is {series.limit:g}."
    )
    if whole.limits:
        raise ValueError(problem)
    if _gap_evidence(n_negative, n_empty, counts, series.fold) > _GAP_EVIDENCE:
        if _cut_evidence(counts[:-1], series.fold) > _BOTTOM_EVIDENCE:
            raise ValueError(problem)
        warn_user(problem)  # non-responders beside responders leave such a gap too


def _check_top(tally: TiterTally, series: DilutionSeries, name: str) -> None:
    titers, counts = tally.titers, tally.counts
    n_top = counts[-1]
    if n_top < _PILE_COUNT or n_top < _PILE_SHARE * counts.sum():
        return
    if series.reading == "exact":
        is_pile = len(titers) > 5 and n_top > counts[-6:-1].sum()
    elif series.position(titers[-1]) < _TOP_STEPS - 1 - ROUNDING:
        return  # no assay ends so near its first dilution
    elif titers[0] * series.fold >= titers[-1] and not (tally.n_negative or tally.limits):
        return  # titers within two steps show no spread to judge by
    else:
        depth = np.ceil(series.position(titers[-1]) - series.position(titers) - ROUNDING)
        by_step = _count_steps(depth, counts, _TOP_STEPS)
        is_pile = _pile_evidence(by_step[:-1], series.fold) > _TOP_EVIDENCE
    if is_pile:
        raise ValueError(
            f"{n_top:,.0f} titers in {name} pile up at {titers[-1]:g}, with none above. If the "
            f"assay ends there, set uloq={titers[-1]:g}, so that they count as that or more. If "
            "it has no upper limit, set uloq=np.inf."
        )


def _count_steps(steps: Floats, counts: Floats, n_steps: int) -> Floats:
    """Add up the counts of each of the first steps, and then of all the rest."""
    return np.bincount(steps.clip(0, n_steps).astype(int), counts, n_steps + 1).astype(float)


def _pile_evidence(counts: Floats, fold: float) -> float:
    """Return the log-likelihood ratio that `counts[0]` also holds the titers beyond it."""
    if 2 * counts[0] < counts[1]:  # thinning out already, as a gamma does faster than a normal
        return 0.0
    chances = _log_chances(len(counts), float(fold))
    return float((chances.piled @ counts).max() - (chances.whole @ counts).max())


def _cut_evidence(counts: Floats, fold: float) -> float:
    """Return the log-likelihood ratio that the titers beyond `counts[0]` were cut off."""
    if 4 * counts[0] < counts[1]:
        return 0.0
    chances = _log_chances(len(counts), float(fold))
    return float((chances.cut @ counts).max() - (chances.whole @ counts).max())


def _gap_evidence(n_negative: float, n_empty: int, counts: Floats, fold: float) -> float:
    """Return the log-likelihood ratio of one population whose negatives fill the gap, or do not."""
    below = _share_below(np.array([-n_empty, *range(len(counts)), np.inf]), fold)
    positives = _log(np.diff(below[:, 1:])) @ counts
    without, within = (n_negative * _log(below[:, :2].T) + positives).max(axis=1)
    return float(within - without)


class _LogChances(NamedTuple):
    """Of the steps at an end, for each population, given that a titer lies no further inside."""

    whole: Floats
    cut: Floats
    piled: Floats


@lru_cache(maxsize=16)
def _log_chances(n_steps: int, fold: float) -> _LogChances:
    below = _share_below(np.arange(n_steps + 1.0), fold)
    steps, total = np.diff(below), below[:, -1:]
    piled = np.column_stack([below[:, 1], steps[:, 1:]])
    return _LogChances(
        _log(steps / total), _log(steps / (total - below[:, :1])), _log(piled / total)
    )


def _share_below(steps: Floats, fold: float) -> Floats:
    return ndtr(steps * np.log2(fold) / _SDS - _DEPTHS)


def _log(chances: Floats) -> Floats:
    return np.log(np.maximum(chances, 1e-300))

"""Check that the numbers are the steps of their series, or means of repeats on it."""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from ..._core.arrays import Floats
from ._series import LARGEST_CODE, ROUNDING, DilutionSeries
from ._tally import TiterTally

# Fewer numbers than this say little about their series.
FEW_NUMBERS = 12
STRAY_ADVICE = (
    "the other titers lie on the series, and no repeats on it average to this. Make it blank if "
    "it is a code for missing, and enter it again if it is a date's serial number. If it is from "
    "another series, give parse_titers a lod per titer; for a continuous readout, set "
    "reading='exact'"
)
_WIDER_FOLDS = np.array([10, 8, 6, 5, 4, 3, 2])
# For each number of repeats, the most steps that they may lie apart.
_REPEAT_SPANS = {2: 4, 3: 4, 4: 4, 5: 2, 6: 2}
# The share of titers that may lie between the wider steps, as means of repeats do.
_MOST_BETWEEN = 0.15
_RARE = 1e-3


def check_steps(tally: TiterTally, series: DilutionSeries, name: str, few: int) -> Floats:
    """Refuse numbers of another series, and return those that stray from this one.

    Under `few` numbers are not held against the series, unless most of them lie on it.
    """
    if series.reading == "exact" or not len(tally.titers):
        return tally.titers[:0]
    titers, counts = _without_negative_code(tally, series)
    is_on = series.is_step(titers)
    n_all, n_on = counts.sum(), counts[is_on].sum()
    _check_not_codes(tally, series, name)
    if n_on < n_all and not series.log2_codes:
        is_odd = ~is_on & ~_is_mean(titers, series)
        if n_all >= few and _is_another_series(titers, counts, is_on, is_odd, tally, series):
            _refuse_series(titers, counts, series, name)
    # A count at or beyond a limit is that of many steps.
    inside = slice(*titers.searchsorted([series.highest_negative, series.uloq or np.inf]))
    _check_fold(titers[inside], counts[inside], series, name)
    if n_on == n_all or series.log2_codes or (n_all < few and 2 * n_on <= n_all):
        return titers[:0]
    return _strays(titers, counts, series)


def check_new_steps(
    tally: TiterTally, fitted: TiterTally, series: DilutionSeries, name: str
) -> Floats:
    """Return the strays of new rows, judged with the fitted ones as the whole data would be."""
    if series.reading == "exact" or series.log2_codes or series.holds(tally.titers).all():
        return tally.titers[:0]
    unseen = np.setdiff1d(tally.titers, fitted.titers)
    if len(unseen) > 1:
        _check_not_codes(tally, series, name)
    whole = fitted.joined(tally)
    return np.intersect1d(_strays(whole.titers, whole.counts, series), unseen)


def _without_negative_code(tally: TiterTally, series: DilutionSeries) -> tuple[Floats, Floats]:
    """Leave out the one number, such as 5 or 1, that stands for a titer below the limit."""
    titers, counts = tally.titers, tally.counts
    n_low = titers.searchsorted(series.highest_negative, "right")
    if n_low:
        at = counts[:n_low].argmax()
        if series.lod is not None or titers[at] in (1, series.limit / 2):
            is_kept = titers != titers[at]
            return titers[is_kept], counts[is_kept]
    return titers, counts


def _check_not_codes(tally: TiterTally, series: DilutionSeries, name: str) -> None:
    titers = tally.titers
    if series.log2_codes or titers[-1] > LARGEST_CODE or (titers * 2 % 1).any():
        return
    # Low titers run on too, as 2, 3, 4 or 5, 6, 7, if they are rounded means of repeats.
    if titers[0] >= series.limit / 2 and (
        titers[tally.counts.argmax()] == series.limit / 2 or _is_mean(titers, series, 2).all()
    ):
        return
    starts = np.append([0] * bool(tally.n_negative), titers[(titers < 7) & (titers % 1 == 0)])
    if (np.isin(starts + 1, titers) & np.isin(starts + 2, titers)).any():
        raise ValueError(
            f"The numbers in {name} run from {titers[0]:g} to {titers[-1]:g} like counts of "
            "dilutions. Set lod to the titer that 1 stands for, and log2_codes=True. For a "
            "continuous readout, set reading='exact'."
        )


def _is_another_series(
    titers: Floats,
    counts: Floats,
    is_on: NDArray[np.bool_],
    is_odd: NDArray[np.bool_],
    tally: TiterTally,
    series: DilutionSeries,
) -> bool:
    n_all, n_on = counts.sum(), counts[is_on].sum()
    if 10 * n_on >= 3 * n_all:
        return False
    # Even of means of four repeats, over 15% fall on a step.
    if 5 * counts[is_odd].sum() > n_all or bdtr(int(n_on), round(n_all), 0.15) < _RARE:
        return True
    if not n_on and is_odd.any():
        return True
    is_limit_known = (
        series.lod is not None
        or series.limit / 2 in tally.titers
        or series.holds(np.array(tally.limits)).any()
    )
    if n_on or (is_limit_known and n_all < FEW_NUMBERS):
        return False
    return bool(_lies_on(titers, titers[0], series.fold).all())


def _refuse_series(titers: Floats, counts: Floats, series: DilutionSeries, name: str) -> NoReturn:
    commonest = ", ".join(f"{t:g}" for t in np.sort(titers[np.argsort(-counts)[:5]]))
    raise ValueError(
        f"Only {counts[series.is_step(titers)].sum():,.0f} of the {counts.sum():,.0f} numbers in "
        f"{name} lie on {series}; the commonest are {commonest}. Set lod to the first dilution, "
        "and fold to the factor between dilutions. For counts of dilutions, also set "
        "log2_codes=True. For a continuous readout, set reading='exact'."
    )


def _check_fold(titers: Floats, counts: Floats, series: DilutionSeries, name: str) -> None:
    """Refuse titers that keep to wider steps than those of the series."""
    n_all = counts.sum()
    if n_all < FEW_NUMBERS:
        return
    at = counts.argmax()
    reach = series.fold * (1 + ROUNDING)
    start, stop = titers.searchsorted([titers[at] / reach, titers[at] * reach])
    if counts[start:stop].sum() - counts[at] > _MOST_BETWEEN * n_all:
        return
    folds = _WIDER_FOLDS[reach < _WIDER_FOLDS]
    # A population can fit within one step of a wide series, and leave the next one empty.
    if series.fold >= 3:
        folds = folds[~_lies_on(folds, 1, series.fold)]
    held = _lies_on(titers, titers[at], folds[:, None]) * counts
    for fold, row, n_held in zip(folds.tolist(), held, held.sum(axis=1).tolist(), strict=True):
        n_between, n_elsewhere = n_all - n_held, n_held - counts[at]
        if n_between > _MOST_BETWEEN * n_all or n_elsewhere <= max(2 * n_between, 1):
            continue
        # Up to 70% of a narrow population lie in one step, but half of a wide one in every other.
        share_between = 0.45 if np.count_nonzero(row) > 2 else 0.3
        if bdtr(int(n_between), round(n_all), share_between) < _RARE:
            steps = ", ".join(f"{titer:g}" for titer in titers[row > 0][:4])
            raise ValueError(
                f"{n_held:,.0f} of the {n_all:,.0f} numbers in {name} lie {fold}-fold apart "
                f"({steps}), unlike {series}. Set fold={fold} if that is the factor between "
                "dilutions, and lod to the first of them."
            )


def _strays(titers: Floats, counts: Floats, series: DilutionSeries) -> Floats:
    is_positive = titers > series.highest_negative
    titers, counts = titers[is_positive], counts[is_positive]
    is_on = series.is_step(titers)
    is_mean = ~is_on & _is_mean(titers, series)
    is_odd = ~is_on & ~is_mean
    n_odd = is_odd.sum()
    if not n_odd:
        return titers[is_odd]
    # A mean of many repeats can be any number. It comes among means of three or more, in
    # proportion to them, and within reach of the other titers.
    has_free_means = (
        not _is_mean(titers[is_mean], series, 2).all()
        and 2 * is_mean.sum() >= min(n_odd, 20)
        and (n_odd >= 4 or counts[is_mean].sum() <= 30 * n_odd)
    )
    return titers[is_odd & (titers > 8 * titers[~is_odd].max()) if has_free_means else is_odd]


def _lies_on(titers: Floats, first: float, fold: float | Floats) -> NDArray[np.bool_]:
    width, distance = np.log(fold), np.log(titers) - np.log(first)
    return np.abs(distance - np.rint(distance / width) * width) < ROUNDING


def _is_mean(titers: Floats, series: DilutionSeries, most_repeats: int = 6) -> NDArray[np.bool_]:
    """Tell which numbers are a mean of repeats, as cut off or rounded in writing."""
    fold, factors = float(series.fold), _mean_factors(float(series.fold), most_repeats)
    step_below = titers / fold ** (series.position(titers) % 1)
    above = factors.searchsorted(titers / step_below).clip(1, len(factors) - 1)
    error = np.abs(factors[[above - 1, above]] * step_below - titers).min(axis=0)
    third_digit = 10 ** np.floor(np.log10(titers) - 2).clip(min=0)
    whole_error = np.where(titers % third_digit, 0.99, np.maximum(third_digit / 2, 0.99))
    is_mean = error <= np.where(titers % 1, np.maximum(ROUNDING * titers, 0.051), whole_error)
    # Half the limit stands for a negative repeat, and is a step only of a two-fold series.
    return is_mean | (fold != 2) & (titers > series.limit / 2) & (titers < series.limit * fold)


@lru_cache(maxsize=16)
def _mean_factors(fold: float, most_repeats: int) -> Floats:
    """The arithmetic and geometric means of repeats, each over the step below it."""
    positions = [0.0, 1.0]
    for n_repeats in range(2, most_repeats + 1):
        span = _REPEAT_SPANS[n_repeats]
        steps = np.array(list(combinations_with_replacement(range(span + 1), n_repeats)))
        arithmetic = np.log((fold**steps).mean(axis=1)) / np.log(fold)
        positions += [*arithmetic % 1, *steps.mean(axis=1) % 1]
    return fold ** np.unique(positions)

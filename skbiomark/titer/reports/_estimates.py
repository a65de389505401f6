"""Means and shares with intervals that allow for several titers from one subject."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from ..._core.arrays import Floats, Positions
from ..._core.wald import critical_value

Interval = tuple[float, float, float]


@dataclass(frozen=True)
class Estimate:
    """A share or a mean of log titers, and how far each of the sorted `subjects` moves it."""

    value: float
    subjects: Positions
    moves: Floats
    n_titers: int
    is_share: bool = False
    flag: str = ""

    @classmethod
    def from_rows(
        cls, value: float, moves: Floats, subject: Positions, is_share: bool = False
    ) -> Self:
        subjects, codes = np.unique(subject, return_inverse=True)
        count = len(subjects)
        scale = np.sqrt(count / (count - 1)) if count > 1 else np.nan
        totals = np.asarray(scale * np.bincount(codes, moves), np.float64)
        return cls(value, subjects, totals, len(subject), is_share)

    @classmethod
    def mean(cls, values: Floats, subject: Positions, is_share: bool = False) -> Self:
        mean = float(values.mean())
        return cls.from_rows(mean, (values - mean) / len(values), subject, is_share)

    @classmethod
    def unknown(cls, subject: Positions, flag: str, is_share: bool = False) -> Self:
        return replace(cls.mean(np.full(len(subject), np.nan), subject, is_share), flag=flag)

    @property
    def variance(self) -> float:
        return float(self.moves @ self.moves)

    def less(self, other: Self) -> Self:
        """The difference from another mean of the same rows."""
        moves, flag = self.moves - other.moves, self.flag or other.flag
        return replace(self, value=self.value - other.value, moves=moves, flag=flag)

    def interval(self, level: float) -> Interval:
        """A t interval for the geometric mean, or Clopper and Pearson's for the share."""
        if not self.is_share:
            return _t_interval(self.value, self.variance, len(self.subjects) - 1, level)
        size, tail = self._effective_size(level), (1 - level) / 2
        hits, misses = size * self.value, size * (1 - self.value)
        lower = 0.0 if hits == 0 else special.betaincinv(hits, misses + 1, tail)
        upper = 1.0 if misses == 0 else special.betaincinv(hits + 1, misses, 1 - tail)
        return self.value, lower, upper

    def contrast(self, other: Self, level: float) -> Interval:
        """The ratio of geometric means (Welch or paired), or difference of shares (Newcombe)."""
        _, ours, theirs = np.intersect1d(self.subjects, other.subjects, True, return_indices=True)
        covariance = float(self.moves[ours] @ other.moves[theirs])
        gap, total = self.value - other.value, self.variance + other.variance
        if self.is_share:
            correlation = self._corrected_phi(other, covariance, level)
            a, b = self._wilson_reach(level), other._wilson_reach(level)[::-1]
            below, above = np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0))
            return gap, gap - below, gap + above
        df: float = min(len(self.subjects), len(other.subjects)) - 1
        if df and total > 0 and not len(ours):
            df = total**2 / sum(e.variance**2 / (len(e.subjects) - 1) for e in (self, other))
        return _t_interval(gap, total - 2 * covariance, df, level)

    def _corrected_phi(self, other: Self, covariance: float, level: float) -> float:
        """The correlation of two shares. Newcombe takes n / 2 off a positive phi's numerator."""
        if not min(self.variance, other.variance) > 1e-20:
            return 0.0
        phi = covariance / np.sqrt(self.variance * other.variance)
        ours, theirs = (e._effective_size(level) * e.value * (1 - e.value) for e in (self, other))
        return max(phi - 0.5 / np.sqrt(ours * theirs), 0) if phi > 0 else phi

    def _effective_size(self, level: float) -> float:
        """The number of independent titers that would be as precise (Korn and Graubard)."""
        count, spread = len(self.subjects), self.value * (1 - self.value)
        if not self.variance > 1e-20:
            return count
        if count == self.n_titers:
            return min(spread / self.variance * count / (count - 1), count)
        doubt = (critical_value(level, self.n_titers - 1) / critical_value(level, count - 1)) ** 2
        return min(spread / self.variance * doubt, self.n_titers)

    def _wilson_reach(self, level: float) -> Floats:
        """How far Wilson's interval reaches below and above the share."""
        share, prior_share = self.value, critical_value(level) ** 2 / self._effective_size(level)
        half = np.sqrt(prior_share * share * (1 - share) + prior_share**2 / 4)
        return np.abs(
            (share + prior_share / 2 + np.array([-half, half])) / (1 + prior_share) - share
        )


def _t_interval(value: float, variance: float, df: float, level: float) -> Interval:
    margin = critical_value(level, df) * np.sqrt(np.maximum(variance, 0)) if df else np.nan
    return np.exp(value), np.exp(value - margin), np.exp(value + margin)

"""Turn one quantile's draws into slopes and fitted quantiles, in the data's units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats
from .._core.mcmc.draws import summarize_draws, tail_probabilities
from ._layout import SlopeLayout, SlopePredictors
from ._sampling import QuantileRun

# Longer chains are thinned to this many draws in all, which loses little as they mix slowly.
MAX_DRAWS = 4000
# Subjects are taken this many at a time, so that draws by subjects stay small.
_CHUNK = 256

# Reduces draws (rows) by subjects to one or more rows by subjects.
Summary = Callable[[Floats], Floats]


@dataclass(frozen=True)
class _Slope:
    """The `draws` in which a slope has a block, and their `coefs` on some rows of the basis."""

    draws: NDArray[np.intp]
    basis_rows: NDArray[np.intp]
    coefs: Floats
    thresholds: Floats

    def thinned(self, step: int) -> Self:
        kept = self.draws % step == 0
        draws = self.draws[kept] // step
        return type(self)(draws, self.basis_rows, self.coefs[kept], self.thresholds[kept])

    def __call__(self, basis: Floats) -> Floats:
        values = self.coefs @ basis[self.basis_rows]
        values *= np.abs(values) > self.thresholds[:, None]
        return values


@dataclass(frozen=True)
class SlopePosterior:
    """`unit` is y's spread, and `inclusion` each block's probability."""

    centre: float
    unit: float
    per_unit: Floats
    slopes: list[_Slope]
    inclusion: Floats

    @classmethod
    def of(cls, run: QuantileRun, layout: SlopeLayout, unit: float) -> Self:
        inclusion = (run.coefs[:, layout.blocks["offset"].to_numpy()] != 0).mean(axis=0)
        n_draws = run.coefs.shape[0]
        kept = np.arange(min(n_draws, MAX_DRAWS)) * n_draws // min(n_draws, MAX_DRAWS)
        coefs, thresholds = run.coefs[kept].tocsc(), run.draws.values[..., -2].ravel()[kept]
        slope_of, basis_row = layout.coefficient_rows()
        is_used, slopes = np.diff(coefs.indptr) > 0, []
        for slope in range(len(layout.per_unit)):
            columns = np.flatnonzero(is_used & (slope_of == slope))
            values = coefs[:, columns].toarray()
            draws = np.flatnonzero(values.any(axis=1) | (slope == 0))
            cutoffs = thresholds[draws] * (slope > 0)
            slopes.append(_Slope(draws, basis_row[columns], values[draws], cutoffs))
        return cls(run.centre * unit, unit, layout.per_unit, slopes, inclusion)

    @property
    def n_draws(self) -> int:
        return len(self.slopes[0].draws)

    def thinned(self, n_draws: int) -> Self:
        step = -(-self.n_draws // n_draws)
        return replace(self, slopes=[slope.thinned(step) for slope in self.slopes])

    def slope_draws(self, slope: int, basis: Floats) -> Floats:
        """Return draws by subjects. Slope 0 is the fit with each Level 1 column at its origin."""
        values = np.zeros((self.n_draws, basis.shape[1]))
        values[self.slopes[slope].draws] = self.slopes[slope](basis)
        values *= self.unit * self.per_unit[slope]
        return values if slope else values + self.centre

    def fitted_draws(self, predictors: SlopePredictors) -> Floats:
        values = self.slopes[0](predictors.basis)
        for slope, column in zip(self.slopes[1:], predictors.level1[1:], strict=True):
            values[slope.draws] += slope(predictors.basis) * column
        return self.centre + self.unit * values

    def summarise_fitted(self, predictors: SlopePredictors, summary: Summary) -> Floats:
        parts = [summary(self.fitted_draws(chunk)) for chunk in _chunks(predictors)]
        return np.concatenate(parts, axis=-1)

    def describe_slope(self, slope: int, basis: Floats, level: float) -> dict[str, Floats]:
        parts = []
        for subjects in _subject_chunks(basis):
            draws = self.slope_draws(slope, basis[:, subjects])
            parts.append([draws.mean(0), *equal_tails(level)(draws), (draws != 0).mean(0)])
        names = ["estimate", "lower", "upper", "probability"]
        return dict(zip(names, np.hstack(parts), strict=True))

    def describe_average_slope(self, slope: int, basis: Floats, level: float) -> dict[str, float]:
        """Describe the mean of a slope over these subjects."""
        chunks = (basis[:, subjects] for subjects in _subject_chunks(basis))
        draws = sum(self.slope_draws(slope, chunk).sum(axis=1) for chunk in chunks)
        columns = summarize_draws(np.divide(draws, basis.shape[1]), level)
        return {name: float(value) for name, value in columns.items()} | {
            "probability": float(np.mean(draws != 0))
        }

    def _averages(self, predictors: SlopePredictors, total: Summary) -> Floats:
        parts = [[total(s(chunk.basis)) for s in self.slopes] for chunk in _chunks(predictors)]
        return np.hstack(parts) / self.n_draws

    def mean_fitted(self, predictors: SlopePredictors) -> Floats:
        slopes = self._averages(predictors, lambda values: values.sum(axis=0))
        return self.centre + self.unit * (slopes * predictors.level1).sum(axis=0)

    def mean_slopes(self, predictors: SlopePredictors) -> Floats:
        """Return Level 1 columns by subjects."""
        slopes = self._averages(predictors, lambda values: values.sum(axis=0))
        return (slopes * self.unit * self.per_unit[:, None])[1:]

    def slope_probabilities(self, predictors: SlopePredictors) -> Floats:
        return self._averages(predictors, lambda values: np.count_nonzero(values, axis=0))[1:]


def _subject_chunks(basis: Floats) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, basis.shape[1], _CHUNK))


def _chunks(predictors: SlopePredictors) -> Iterator[SlopePredictors]:
    return map(predictors.take, _subject_chunks(predictors.basis))


def equal_tails(level: float) -> Summary:
    return lambda draws: np.quantile(draws, tail_probabilities(level), axis=0)

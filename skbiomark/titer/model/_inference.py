"""Standard errors and intervals of a titer model's coefficients."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import digamma

from ..._core.arrays import Floats, Positions
from ..._core.mcmc.draws import summarize_draws
from ..._core.wald import chi_square_tail, wald_columns
from ._effects import Factor
from ._fixed import influences
from ._model import LOG_2, TiterFit, TiterModel, TiterPredictors


@dataclass(frozen=True)
class WaldInference:
    """Each coefficient's t distribution has `df` degrees of freedom, and scale `widening` x se.

    Maximum likelihood divides by the number of units, not by the degrees of freedom. Widening by
    the root of their ratio makes the intervals those of least squares when nothing is censored.
    """

    estimate: Floats
    covariance: Floats
    df: Floats
    widening: Floats
    parameter_covariance: Floats
    is_clustered: bool

    @classmethod
    def of(cls, fit: TiterFit, predictors: TiterPredictors, clusters: Positions | None) -> Self:
        model, covariance = fit.model, fit.maximum.covariance
        to_coef, weight = model.to_coef, fit.likelihood.response.weight
        units = np.full(len(to_coef), max(weight.sum(), len(weight)))
        df = units - model.dispersion_at
        if clusters is not None:
            moves = influences(fit.likelihood.rows(), fit.maximum, clusters)
            covariance = moves.T @ moves * len(moves) / (len(moves) - 1)
            units = df = np.full(len(to_coef), len(moves) - 1.0)
        for factor in predictors.factors:
            is_between, has_slope = _varies_between(factor, predictors.covariates)
            left = factor.n_levels - 1 - (is_between & model.basis.kept).sum()
            applies = np.concatenate([[True], is_between | has_slope, [False] * model.n_slopes])
            applies = applies.astype(bool) & (left < df)
            units, df = np.where(applies, factor.n_levels, units), np.where(applies, left, df)
        df = np.maximum(df, 1)
        return cls(
            to_coef @ model.parameters,
            to_coef @ covariance @ to_coef.T,
            df,
            np.sqrt(units / df),
            covariance,
            clusters is not None,
        )

    def geometric(self, model: TiterModel) -> Self:
        """Make the intercept that of the geometric mean, which for the gamma involves the shape."""
        estimate, to_coef = self.estimate.copy(), model.to_coef
        estimate[0] += model.family.mean / LOG_2
        to_coef[0, model.dispersion_at] = model.family.mean_slope / LOG_2
        covariance = to_coef @ self.parameter_covariance @ to_coef.T
        return replace(self, estimate=estimate, covariance=covariance)

    def combined(self, weights: Floats) -> "WaldEstimates":
        """A row of weights takes the fewest degrees of freedom among its coefficients."""
        weakest = np.where(weights != 0, self.df, np.inf).argmin(axis=1)
        variance = ((weights @ self.covariance) * weights).sum(axis=1).clip(min=0)
        return WaldEstimates(
            weights @ self.estimate, np.sqrt(variance), self.df[weakest], self.widening[weakest]
        )

    def can_test(self, count: int) -> bool:
        """A sandwich has no more rank than the clusters have degrees of freedom."""
        return not self.is_clustered or count <= self.df[0]

    def joint_test(self, weights: Floats, own: list[int]) -> tuple[float, float, float]:
        """The residual degrees of freedom of `own`, and Wald's statistic with its F test."""
        statistic = _wald_statistic(weights, self.estimate, self.covariance)
        weakest = own[self.df[own].argmin()]
        df, scale = self.df[weakest], self.widening[weakest] ** -2
        if self.is_clustered:
            # The whole covariance is estimated from the clusters, as in Hotelling's test.
            df, scale = df - len(own) + 1, (df - len(own) + 1) / df
        return df, statistic, float(chi_square_tail(statistic * scale, len(own), df))

    def columns(self, level: float) -> dict[str, Floats]:
        se = np.sqrt(self.covariance.diagonal())
        return WaldEstimates(self.estimate, se, self.df, self.widening).columns(level)


@dataclass(frozen=True)
class WaldEstimates:
    """Coefficients, or linear functions of them, each with its own t distribution."""

    estimate: Floats
    se: Floats
    df: Floats
    widening: Floats

    def columns(self, level: float) -> dict[str, Floats]:
        se = self.se
        table = {
            name: np.empty(len(se)) for name in ("estimate", "se", "lower", "upper", "p_value")
        }
        scale = np.where(se > 0, se * self.widening, np.nan)
        for df in np.unique(self.df):
            at = self.df == df
            for name, values in wald_columns(self.estimate[at], scale[at], level, df).items():
                table[name][at] = values
            table["p_value"][at] = chi_square_tail((self.estimate[at] / scale[at]) ** 2, 1, df)
        return table | {"se": se}


def _wald_statistic(weights: Floats, estimate: Floats, covariance: Floats) -> float:
    values = weights @ estimate
    return float(values @ np.linalg.solve(weights @ covariance @ weights.T, values))


def _varies_between(factor: Factor, covariates: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Mark the covariates that are constant within each level, and those with random slopes."""
    example = np.zeros(factor.n_levels, np.intp)
    example[factor.codes] = np.arange(len(factor.codes))
    is_between = (covariates == covariates[example[factor.codes]]).all(axis=0)
    has_slope = np.zeros(covariates.shape[1], bool)
    for slope in covariates.T[factor.slopes]:
        # So has a slope's interaction with anything that is constant within each level.
        order = np.argsort(np.abs(slope))
        example[factor.codes[order]] = order
        largest = example[factor.codes]
        scaled = covariates * slope[largest, None], covariates[largest] * slope[:, None]
        has_slope |= np.isclose(*scaled, rtol=1e-9, atol=0).all(axis=0)
    return is_between, has_slope


@dataclass(frozen=True)
class PosteriorInference:
    """`draws` has a row per draw and a column per coefficient. `dispersion` is sigma or shape."""

    draws: Floats
    dispersion: Floats

    @property
    def estimate(self) -> Floats:
        return self.draws.mean(axis=0)

    @property
    def covariance(self) -> Floats:
        return np.atleast_2d(np.cov(self.draws.T))

    def geometric(self, model: TiterModel) -> Self:
        """Make the intercept that of the geometric mean."""
        draws = self.draws.copy()
        if model.is_gamma:
            draws[:, 0] += (digamma(self.dispersion) - np.log(self.dispersion)) / LOG_2
        return replace(self, draws=draws)

    def combined(self, weights: Floats) -> Self:
        return replace(self, draws=self.draws @ weights.T)

    def can_test(self, count: int) -> bool:
        return True

    def joint_test(self, weights: Floats, own: list[int]) -> tuple[float, float, float]:
        """The mass beyond zero's contour in a normal approximation to the posterior."""
        statistic = _wald_statistic(weights, self.estimate, self.covariance)
        return np.inf, statistic, float(chi_square_tail(statistic, len(own)))

    def columns(self, level: float) -> dict[str, Floats]:
        rarer = np.minimum((self.draws >= 0).sum(axis=0), (self.draws <= 0).sum(axis=0))
        p_value = np.minimum(2 * (rarer + 1) / (len(self.draws) + 1), 1)
        return summarize_draws(self.draws, level) | {"p_value": p_value}

"""Standard errors and intervals of a titer model's coefficients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Positions
from ..._core.mcmc.draws import summarize_draws
from ..._core.wald import chi_square_tail, wald_columns
from ._effects import Factor
from ._fixed import influences
from ._model import TiterFit, TiterPredictors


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
            to_coef @ model.parameters, to_coef @ covariance @ to_coef.T, df, np.sqrt(units / df)
        )

    def columns(self, level: float) -> dict[str, Floats]:
        se = np.sqrt(self.covariance.diagonal())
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


def _varies_between(factor: Factor, covariates: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Mark the covariates that are constant within each level, and those with random slopes."""
    example = np.zeros(factor.n_levels, np.intp)
    example[factor.codes] = np.arange(len(factor.codes))
    is_between = (covariates == covariates[example[factor.codes]]).all(axis=0)
    return is_between, np.isin(np.arange(covariates.shape[1]), factor.slopes)


@dataclass(frozen=True)
class PosteriorInference:
    """`draws` has a row per draw and a column per coefficient."""

    draws: Floats

    @property
    def estimate(self) -> Floats:
        return self.draws.mean(axis=0)

    @property
    def covariance(self) -> Floats:
        return np.atleast_2d(np.cov(self.draws.T))

    def columns(self, level: float) -> dict[str, Floats]:
        rarer = np.minimum((self.draws >= 0).sum(axis=0), (self.draws <= 0).sum(axis=0))
        p_value = np.minimum(2 * (rarer + 1) / (len(self.draws) + 1), 1)
        return summarize_draws(self.draws, level) | {"p_value": p_value}

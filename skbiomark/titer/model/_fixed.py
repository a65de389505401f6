"""Regression of censored titers without random effects or latent covariates."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..._core.arrays import Floats
from ..._ext.titer.censored import interval_terms
from ..._ext.titer.rows import TiterRows
from ._basis import Separation
from ._optimize import Maximum, ParameterPrior, Point, maximize

# A log dispersion with a larger standard error is on its way to infinity.
_LARGEST_ERROR = 5.0


class UndeterminedError(ValueError):
    """The titers do not determine the model."""


@dataclass(frozen=True)
class Response:
    """Bounds on log titers, with frequency weights. `name` words the errors."""

    lower: Floats
    upper: Floats
    weight: Floats
    is_gamma: bool = False
    name: str = "y"

    def rows(self, matrix: Floats, latent: Any = None, **tables: float) -> TiterRows:
        return TiterRows(
            matrix, self.lower, self.upper, self.weight, self.is_gamma, latent, **tables
        )

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(
            self, lower=self.lower[rows], upper=self.upper[rows], weight=self.weight[rows]
        )

    def midpoints(self) -> Floats:
        """Rough log titers, to start from."""
        lower = np.where(np.isinf(self.lower), self.upper - 1.5, self.lower)
        return (lower + np.where(np.isinf(self.upper), lower + 1.5, self.upper)) / 2

    def check_informative(self) -> None:
        is_below, is_above = np.isinf(self.lower), np.isinf(self.upper)
        for is_open, side in ((is_below, "below"), (is_above, "above")):
            if is_open.all():
                raise UndeterminedError(
                    f"Every titer in {self.name} is censored {side} its limit, so there is "
                    "nothing to estimate. If that is unexpected, check lod, uloq and log2_codes."
                )
        # Only a titer below a limit that another exceeds can show how much they vary.
        if (is_below | is_above).all() and self.upper[is_below].max() <= self.lower[is_above].min():
            raise UndeterminedError(
                f"The titers in {self.name} do not determine their spread: every one is censored, "
                "below or above a limit."
            )

    def check_spread(self, fit: Maximum, position: int) -> None:
        """Refuse a fit whose log dispersion, at this position, has no finite estimate."""
        error = np.sqrt(fit.covariance[position, position] * self.weight.mean())
        spread = ErrorFamily(self.is_gamma, fit.parameters[position]).spread
        if error > _LARGEST_ERROR or spread < (1e-3 if self.is_gamma else 1e-7):
            raise UndeterminedError(
                f"The {len(self.lower):,} titers in {self.name} do not determine their spread: "
                "nearly all are censored, or the model can reach every interval exactly, as when "
                "they span at most two dilutions. Use more samples or fewer covariates."
            )


@dataclass(frozen=True)
class ErrorFamily:
    """The distribution of log titer less the linear predictor, with log sigma or log shape."""

    is_gamma: bool
    log_dispersion: float

    @classmethod
    def with_variance(cls, is_gamma: bool, variance: float) -> Self:
        # The gamma's is trigamma(k), which is about 1 / k + 1 / k^2.
        shape = (1 + np.sqrt(1 + 4 * variance)) / (2 * variance)
        return cls(is_gamma, np.log(shape) if is_gamma else np.log(variance) / 2)

    @property
    def dispersion(self) -> float:
        return float(np.exp(self.log_dispersion))

    @property
    def mean(self) -> float:
        return special.digamma(self.dispersion) - self.log_dispersion if self.is_gamma else 0.0

    @property
    def mean_slope(self) -> float:
        """The derivative of `mean` by the log dispersion."""
        return self.dispersion * special.polygamma(1, self.dispersion) - 1 if self.is_gamma else 0.0

    @property
    def sd(self) -> float:
        return np.sqrt(special.polygamma(1, self.dispersion)) if self.is_gamma else self.dispersion

    @property
    def spread(self) -> float:
        """The finest scale on which the likelihood varies."""
        return min(1, self.dispersion**-0.5) if self.is_gamma else self.dispersion

    def log_probability(self, lower: Floats, upper: Floats) -> Floats:
        """Equal bounds give the log density."""
        return self._terms(lower, upper)[:, 0]

    def mean_within(self, lower: Floats, upper: Floats) -> Floats:
        slope, by_dispersion = self._terms(lower, upper)[:, 1:3].T
        if self.is_gamma:
            return (slope + by_dispersion) / self.dispersion + self.mean
        return slope * self.dispersion**2

    def mean_exp_within(self, lower: Floats, upper: Floats) -> Floats:
        if self.is_gamma:
            return 1 + self._terms(lower, upper)[:, 1] / self.dispersion
        variance = self.dispersion**2
        tilted = self.log_probability(lower - variance, upper - variance)
        return np.exp(variance / 2 + tilted - self.log_probability(lower, upper))

    def _terms(self, lower: Floats, upper: Floats) -> Floats:
        return interval_terms(lower, upper, self.is_gamma, self.log_dispersion)


def separation_prior(separation: Separation | None, size: int) -> ParameterPrior:
    """The prior on `size` parameters, of which the separated matrix's come first."""
    if separation is None:
        return ParameterPrior.flat(size)
    return ParameterPrior.join(
        [separation.prior, ParameterPrior.flat(size - len(separation.prior.linear))]
    )


def fit_fixed(matrix: Floats, response: Response, separation: Separation | None) -> Maximum:
    """Parameters are the coefficients of `matrix`, whose first column is 1, then the dispersion.

    The response must have passed `check_informative`.
    """
    rough, weight, size = response.midpoints(), response.weight, matrix.shape[1]
    weighted = matrix.T * weight
    coef = np.linalg.lstsq(weighted @ matrix, weighted @ rough)[0]
    variance = weight @ (rough - matrix @ coef) ** 2 / weight.sum()
    family = ErrorFamily.with_variance(response.is_gamma, max(variance, 1e-4))
    coef[0] -= family.mean
    rows = response.rows(matrix)

    def likelihood(parameters: Floats) -> Point | None:
        return Point(*rows.newton_terms()) if rows.set_parameters(parameters) else None

    prior = None if separation is None else separation_prior(separation, size + 1)
    fit = maximize(likelihood, np.append(coef, family.log_dispersion), prior, weight.mean())
    response.check_spread(fit, size)
    return fit


def influences(rows: TiterRows, fit: Maximum, cluster: NDArray[np.intp]) -> Floats:
    """Return how far each cluster moves the parameters, to first order."""
    zeros = np.zeros(rows.n_rows)
    rows.set_parameters(fit.parameters)
    return rows.differentiate(zeros, 1, zeros, zeros, cluster)[0] @ fit.covariance

"""The distribution of each row's latent titer under a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import roots_hermitenorm

from ..._core.arrays import Floats
from ._effects import predict_effects
from ._fixed import ErrorFamily
from ._latent import Nodes
from ._model import TiterModel, TiterPredictors

_MOST_POINTS = 2000


@dataclass(frozen=True)
class Forecast:
    """A mixture over the nodes of any latent covariates, and over a normal random offset.

    `eta`, `sd` and `log_shares` run over the nodes. Bounds and results run over the rows.
    """

    family: ErrorFamily
    nodes: Nodes
    eta: Floats
    sd: Floats
    log_shares: Floats

    @classmethod
    def make(cls, model: TiterModel, predictors: TiterPredictors) -> Self:
        size = len(predictors.covariates)
        eta, variance = predict_effects(model.factor_fits, predictors.factors, size)
        eta += model.basis.matrix(predictors.covariates) @ model.parameters[: model.basis.size]
        if model.latent is None:
            nodes = Nodes(np.arange(size + 1), np.empty((size, 0)), *np.zeros((2, size)))
            return cls(model.family, nodes, eta, np.sqrt(variance), nodes.log_prior)
        matrix = model.latent.matrix(predictors.covariates, predictors.factors)
        nodes = model.latent.nodes(matrix, list(predictors.titers.values()))
        eta = eta[nodes.row] + nodes.values @ model.slopes
        return cls(model.family, nodes, eta, np.sqrt(variance)[nodes.row], nodes.log_shares())

    def mean_log(self) -> Floats:
        return self.nodes.sum(np.exp(self.log_shares) * self.eta) + self.family.mean

    def log_probability(self, lower: Floats, upper: Floats) -> Floats:
        """Equal bounds give the log density of the log titer."""
        return self.nodes.log_sum(self._mix(lower, upper)[0])

    def share_above(self, threshold: float, lower: Floats, upper: Floats) -> Floats:
        """The chance of reaching a log titer, given the bounds."""
        is_open = (lower < threshold - 1e-9) & (upper > threshold + 1e-9)
        share = (lower >= threshold - 1e-9).astype(float)
        if is_open.any():
            above = self.log_probability(np.where(is_open, threshold, lower), upper)
            share[is_open] = np.exp(above - self.log_probability(lower, upper))[is_open]
        return share.clip(max=1)

    def mean_log_within(self, lower: Floats, upper: Floats) -> Floats:
        mean = self._mean(lower, upper, lambda eta, a, b: eta + self.family.mean_within(a, b))
        return mean.clip(lower, upper)

    def mean_within(self, lower: Floats, upper: Floats) -> Floats:
        within = self.family.mean_exp_within
        mean = self._mean(lower, upper, lambda eta, a, b: np.exp(eta) * within(a, b))
        return mean.clip(np.exp(lower), np.exp(upper))

    def _mean(self, lower: Floats, upper: Floats, quantity: Callable[..., Floats]) -> Floats:
        log_mass, mean = self._mix(lower, upper, quantity)
        return self.nodes.sum(
            mean * np.exp(log_mass - self.nodes.log_sum(log_mass)[self.nodes.row])
        )

    def _mix(
        self, lower: Floats, upper: Floats, quantity: Callable[..., Floats] | None = None
    ) -> tuple[Floats, Floats]:
        """Each node's log mass between the bounds, and the mean of a quantity there."""
        row = self.nodes.row
        lower, upper = lower[row], upper[row]
        log_mass, mean = np.full(len(row), -np.inf), np.zeros(len(row))
        # Gauss-Hermite points must lie closer together than the likelihood's own spread.
        ratio = self.sd / self.family.spread
        counts = np.where(ratio > 0, 2 ** np.ceil(np.log2(6 + 16 * ratio**2)), 1)
        counts = counts.clip(max=_MOST_POINTS)
        for count in np.unique(counts):
            at = np.flatnonzero(counts == count)
            points, weights = roots_hermitenorm(int(count))
            is_used = np.abs(points) < 9
            for point, weight in zip(
                points[is_used], weights[is_used] / weights.sum(), strict=True
            ):
                eta = self.eta[at] + point * self.sd[at]
                bounds = lower[at] - eta, upper[at] - eta
                added = np.log(weight) + self.family.log_probability(*bounds)
                log_mass[at] = np.logaddexp(log_mass[at], added)
                if quantity is not None:
                    mean[at] += np.exp(added - log_mass[at]) * (quantity(eta, *bounds) - mean[at])
        return log_mass + self.log_shares, mean

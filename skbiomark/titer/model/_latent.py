"""Covariates that are censored titers themselves.

Each is log-normal given the ordinary covariates and the earlier such titers, and is integrated
over its interval by Gauss-Legendre quadrature.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import roots_legendre

from ..._core.arrays import Floats, Positions
from ._basis import Basis, Separation, find_separation
from ._effects import Factor, FactorFit, predict_effects
from ._fixed import ErrorFamily, Response, fit_fixed

MAX_LATENT = 3
_MOST_NODES = 96
# Nodes reach to where the density has fallen by this much, in log.
_REACH = 14


class Nodes(NamedTuple):
    """Row i has the nodes from `start[i]`. `log_prior` is `log_rule` plus the log density."""

    start: Positions
    values: Floats
    log_rule: Floats
    log_prior: Floats

    @property
    def row(self) -> Positions:
        return np.repeat(np.arange(len(self.start) - 1), np.diff(self.start))

    def sum(self, terms: Floats) -> Floats:
        return np.add.reduceat(terms, self.start[:-1])

    def log_sum(self, terms: Floats) -> Floats:
        """Sum over each row's nodes, on the log scale."""
        return np.logaddexp.reduceat(terms, self.start[:-1])

    def log_shares(self) -> Floats:
        return self.log_prior - self.log_sum(self.log_prior)[self.row]


@cache
def _rules() -> tuple[Floats, Floats]:
    """Nodes on (0, 1) and log weights, in a row for each number of nodes."""
    points, log_weights = np.zeros((2, _MOST_NODES + 1, _MOST_NODES))
    for count in range(1, _MOST_NODES + 1):
        x, w = roots_legendre(count)
        points[count, :count], log_weights[count, :count] = (x + 1) / 2, np.log(w / 2)
    return points, log_weights


@dataclass(frozen=True)
class LatentModel:
    """`parameters` holds, per titer: coefficients of `basis`, slopes on earlier titers, log SD.

    Log titers are held less their `centres`. With random effects, each titer has its own
    (`effect_fits`), whose predictions are further columns of the basis. `sharpness` is how fast
    the outcome's likelihood changes with each titer.
    """

    basis: Basis
    centres: Floats
    parameters: list[Floats]
    effect_fits: list[list[FactorFit]]
    sharpness: Floats

    @classmethod
    def start(
        cls, columns: Floats, titers: Sequence[Response], effect_fits: list[list[FactorFit]]
    ) -> tuple[Self, Floats, Floats, list[Separation | None]]:
        """Fit each titer alone. Also returns the matrix, the expected titers and separations."""
        basis, matrix = Basis.learn(columns, titers[0].weight)
        expected, centres, parameters, separations = matrix, [], [], []
        for titer in titers:
            titer.check_informative()
            centres.append(np.average(titer.midpoints(), weights=titer.weight))
            titer = replace(titer, lower=titer.lower - centres[-1], upper=titer.upper - centres[-1])
            separations.append(find_separation(matrix, titer.lower, titer.upper))
            parameters.append(fit_fixed(expected, titer, separations[-1]).parameters)
            mean = expected @ parameters[-1][:-1]
            mean += ErrorFamily(False, parameters[-1][-1]).mean_within(
                titer.lower - mean, titer.upper - mean
            )
            expected = np.column_stack([expected, mean])
        model = cls(basis, np.array(centres), parameters, effect_fits, np.zeros(len(titers)))
        return model, matrix, expected[:, basis.size :], separations

    def moved(self, parameters: Floats, slopes: Floats, family: ErrorFamily) -> Self:
        """Take the values of a joint fit."""
        ends = np.cumsum([len(own) for own in self.parameters])
        parts = np.split(parameters[: ends[-1]], ends[:-1])
        squares = (slopes / family.spread) ** 2
        for later, own in enumerate(parts):
            squares[:later] += (own[self.basis.size : -1] / np.exp(own[-1])) ** 2
        return replace(self, parameters=parts, sharpness=np.sqrt(squares))

    @property
    def resolution(self) -> Floats:
        """The SD of the narrowest integrand, for each titer."""
        return 1 / np.hypot(self.sharpness, np.exp([-own[-1] for own in self.parameters]))

    def matrix(self, covariates: Floats, factors: Sequence[Factor]) -> Floats:
        offsets = [predict_effects(fits, factors, len(covariates))[0] for fits in self.effect_fits]
        return self.basis.matrix(np.column_stack([covariates, *offsets]))

    def nodes(self, matrix: Floats, bounds: Sequence[tuple[Floats, Floats]]) -> Nodes:
        row = np.arange(len(matrix))
        values, log_rule, log_density = np.empty((len(row), 0)), *np.zeros((2, len(row)))
        points, log_weights = _rules()
        for own, (lower, upper), centre, resolution in zip(
            self.parameters, bounds, self.centres, self.resolution, strict=True
        ):
            sd = np.exp(own[-1])
            mean = (matrix @ own[: self.basis.size])[row] + values @ own[self.basis.size : -1]
            low, high = (lower[row] - centre - mean) / sd, (upper[row] - centre - mean) / sd
            reach = np.sqrt(np.clip(0, low, high) ** 2 + 2 * _REACH)
            low = np.maximum(low, -reach)
            width = np.minimum(high, reach) - low
            counts = np.ceil(2.5 + 1.6 * width * sd / resolution).clip(max=_MOST_NODES)
            counts = np.where(width > 0, counts, 1).astype(np.intp)
            parent = np.repeat(np.arange(len(row)), counts)
            at = counts[parent], np.arange(len(parent)) - (counts.cumsum() - counts)[parent]
            z = low[parent] + width[parent] * points[at]
            log_width = np.log(np.where(width > 0, width * sd, 1))
            row, values = row[parent], np.column_stack([values[parent], mean[parent] + sd * z])
            log_rule = (log_rule + log_width)[parent] + log_weights[at]
            log_density = log_density[parent] - z**2 / 2 - own[-1] - np.log(2 * np.pi) / 2
        start = np.searchsorted(row, np.arange(len(matrix) + 1))
        return Nodes(start, np.ascontiguousarray(values), log_rule, log_rule + log_density)

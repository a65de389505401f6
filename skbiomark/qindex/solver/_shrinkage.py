"""Expectation propagation for free covariates and blocks of shrunken coefficients.

docs/method.md describes the algorithm.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats, Positions
from ..._core.design import Design
from ..._core.inputs.outcomes import Outcome
from ..._ext.qindex.likelihood import Likelihood
from ._block_prior import BlockPrior
from ._penalized import SEPARATION_RIDGE, BaselineHazard, fit_penalized, make_likelihood
from ._ridge_system import RidgeSystem
from ._risk_sets import RiskSets

# The largest change in the linear predictor's standard deviation that counts as none.
_TOLERANCE = 1e-3
# Refits for a test only supply its residuals, so they can stop early.
_REFIT_TOLERANCE = 1e-2
_MAX_SWEEPS = 300
_MAX_HALVINGS = 30
_FIRST_STEP, _STEP_DECAY = 0.7, 0.985
# A site keeps this share of the precision that would give its mean, so it stays positive.
_LEAST_PRECISION = 0.1
# Covariates are held to their own fit by this much of one subject's information.
_FREE_PRECISION = 1e-5


@dataclass(frozen=True)
class BlockDesign:
    """`matrix` has the columns of `free`, then centred ones that each have a block and a kind."""

    free: Design
    matrix: Floats
    blocks: Positions
    kinds: Positions

    @property
    def has_intercept(self) -> bool:
        return self.free.has_intercept

    @property
    def n_free(self) -> int:
        return self.free.matrix.shape[1]

    @property
    def kept(self) -> NDArray[np.bool_]:
        return np.concatenate([self.free.kept, np.ones(len(self.blocks), bool)])

    @property
    def means(self) -> Floats:
        return np.concatenate([self.free.means, np.zeros(len(self.blocks))])

    def keeping(self, columns: NDArray[np.bool_]) -> Self:
        shrunken = columns[self.n_free :]
        matrix = self.matrix.compress(columns, axis=1)
        return type(self)(self.free, matrix, self.blocks[shrunken], self.kinds[shrunken])


class Residuals(NamedTuple):
    """Per subject, with variances up to a factor. `skew` is their third moment over the second."""

    values: Floats
    variances: Floats
    skew: float


@dataclass(frozen=True)
class ShrunkenFit:
    """The loss plus sum(precision b^2 / 2 - shift b) is least at `coef`.

    `scale` is the dispersion, and `unit` the variance in which the prior is stated.
    """

    design: BlockDesign
    outcome: Outcome
    ties: str
    coef: Floats
    precision: Floats
    shift: Floats
    unit: float
    scale: float
    separated: bool
    residual_df: float = np.inf
    converged: bool = False
    baseline: BaselineHazard | None = None

    @cached_property
    def hessian(self) -> Floats:
        return make_likelihood(self.design.matrix, self.outcome, self.ties).evaluate(self.coef)[2]

    @cached_property
    def inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.hessian + np.diag(self.precision)), float)

    def refit(self, columns: NDArray[np.bool_]) -> "ShrunkenFit":
        """Fit again from this state, with only these columns."""
        parts: dict[str, Any] = {
            name: getattr(self, name)[columns] for name in ("coef", "precision", "shift")
        }
        start = replace(self, design=self.design.keeping(columns), **parts)
        return Propagation(start).run(_REFIT_TOLERANCE)

    def residuals(self) -> Residuals:
        outcome, predictor = self.outcome, self.design.matrix @ self.coef
        rows, weight = _row_order(outcome), outcome.weight
        slope, curvature = np.empty((2, len(predictor)))
        likelihood = _likelihood_by_row(outcome, self.ties)
        _, slope[rows], curvature[rows] = likelihood.by_row(predictor[rows])
        skew = float(outcome.family != "gaussian")
        if outcome.family == "binomial":
            skew = 1 - 2 * weight @ outcome.response / weight.sum()
        return Residuals(-slope / weight, curvature / weight, skew)


def fit_shrunken(design: BlockDesign, outcome: Outcome, ties: str = "breslow") -> ShrunkenFit:
    """Fit the model. Weights are frequencies, and must be positive."""
    return Propagation(starting_fit(design, outcome, ties)).run(_TOLERANCE)


def starting_fit(design: BlockDesign, outcome: Outcome, ties: str) -> ShrunkenFit:
    """The covariates' own fit, beside shrunken coefficients of 0."""
    outcome.check_informative()
    coef, precision, shift = np.zeros((3, design.matrix.shape[1]))
    free, first = slice(design.n_free), int(design.has_intercept)
    unit, separated = 1.0, False
    if design.n_free:
        null = fit_penalized(design.free, outcome, ties)
        coef[free], unit, separated = null.coef, null.scale, null.separated
        variance = np.r_[np.ones(first), design.free.covariance.diagonal()[first:]]
        precision[free] = _FREE_PRECISION * variance
        shift[free] = precision[free] * coef[free]
        if separated:
            precision[first : free.stop] = SEPARATION_RIDGE * variance[first:]
            shift[first:] = 0
    precision[free.stop :] = 1 / BlockPrior.of(design.blocks, design.kinds).starting_variances()
    return ShrunkenFit(design, outcome, ties, coef, precision, shift, unit, unit, separated)


def _row_order(outcome: Outcome) -> Positions | slice:
    return slice(None) if outcome.time is None else RiskSets.of(outcome).order


def _likelihood_by_row(outcome: Outcome, ties: str) -> Likelihood:
    return make_likelihood(np.zeros((len(outcome.weight), 1)), outcome, ties)


class Propagation:
    """Alternates a Newton step under normal sites with a move of the sites towards the prior."""

    def __init__(self, start: ShrunkenFit) -> None:
        design, outcome = start.design, start.outcome
        self.start, self.prior = start, BlockPrior.of(design.blocks, design.kinds)
        self.rows = _row_order(outcome)
        self.matrix = design.matrix[self.rows]
        self.likelihood = _likelihood_by_row(outcome, start.ties)
        self.precision, self.shift = start.precision.copy(), start.shift.copy()
        self.scale, self.residual_df = start.scale, np.inf
        self._move_to(start.coef)

    def run(self, tolerance: float) -> ShrunkenFit:
        weight = self.start.outcome.weight[self.rows]
        share, step, converged = weight / weight.sum(), _FIRST_STEP, not self.matrix.size
        for sweep in range(0 if converged else _MAX_SWEEPS):
            before = self.predictor
            system = RidgeSystem(self._weighted_matrix(), self.precision)
            slope = self.residual @ self.matrix + self.precision * self.coef - self.shift
            influence, target = system.influence(), self.coef - system.solve(slope)
            self._approach(target)
            self._estimate_scale(weight.sum() - influence.sum())
            change = np.sqrt(share @ (self.predictor - before) ** 2 / self.start.unit)
            # The first sweep has not yet seen the sites move.
            if converged := change < tolerance * step and (
                sweep > 0 or not self.prior.members.size
            ):
                break
            self._move_sites(influence, target, step)
            step *= _STEP_DECAY
        return self._result(converged)

    def _weighted_matrix(self) -> Floats:
        """Return Z such that Z'Z is the information. A Cox model's is taken as a Poisson one's."""
        matrix = self.matrix
        if not self.start.design.has_intercept:
            matrix = matrix - self.curvature @ matrix / self.curvature.sum()
        return matrix * np.sqrt(self.curvature)[:, None]

    def _move_to(self, coef: Floats) -> None:
        self.coef, self.predictor = coef, self.matrix @ coef
        self.loss, self.residual, self.curvature = self.likelihood.by_row(self.predictor)

    def _objective(self) -> float:
        return self.loss + float(self.coef @ (self.precision * self.coef / 2 - self.shift))

    def _approach(self, target: Floats) -> None:
        origin, ceiling = self.coef, self._objective()
        ceiling += 1e-9 * (self.start.unit + abs(ceiling))
        for _ in range(_MAX_HALVINGS):
            self._move_to(target)
            if self._objective() <= ceiling:
                break
            target = (origin + target) / 2

    def _estimate_scale(self, residual_df: float) -> None:
        family = self.start.outcome.family
        if family in ("gaussian", "poisson"):
            pearson = float(self.residual @ (self.residual / self.curvature))
            # One more residual of the usual size keeps a wide model from claiming a perfect fit.
            self.scale = (pearson + self.start.unit) / (max(residual_df, 0) + 1)
            if family == "gaussian":
                self.residual_df = max(residual_df, 1)
            else:
                self.scale = max(self.scale, 1)

    def _move_sites(self, influence: Floats, mean: Floats, step: float) -> None:
        """Match each coefficient's moments under the true prior and the others' sites."""
        at, unit = slice(self.start.design.n_free, None), self.start.unit
        total = self.precision[at] / (1 - influence[at])
        information, score = total * influence[at], total * mean[at] - self.shift[at]
        ratio = unit / self.scale
        gain, variance = self.prior.moments(ratio * information, ratio * score / np.sqrt(unit))
        gain, variance = ratio * gain, ratio * variance
        least = _LEAST_PRECISION * (1 / gain - information)
        precision = np.maximum(1 / variance - information, least)
        shift = score * (gain * (information + precision) - 1)
        self.precision[at] += step * (precision - self.precision[at])
        self.shift[at] += step * (shift - self.shift[at])

    def _result(self, converged: bool) -> ShrunkenFit:
        return replace(
            self.start,
            coef=self.coef,
            precision=self.precision,
            shift=self.shift,
            scale=self.scale,
            residual_df=self.residual_df,
            converged=bool(converged),
            baseline=BaselineHazard.of(self.likelihood),
        )

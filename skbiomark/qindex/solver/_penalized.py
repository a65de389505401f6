"""Penalised likelihood, with smoothing parameters that maximise the marginal likelihood.

docs/method.md describes the algorithm.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats
from ..._core.design import Design
from ..._core.inputs.outcomes import Outcome
from ..._ext.qindex import likelihood as kernels
from ..._ext.qindex.search import Search
from ._risk_sets import RiskSets

TIES = ("breslow", "efron")

# Prior precisions for the spread of the linear predictor. The first only keeps the Hessian
# invertible; the second, a standard deviation of 5, takes over when the outcome is separated.
NEGLIGIBLE_RIDGE = 1e-9
SEPARATION_RIDGE = 1 / 25


@dataclass(frozen=True)
class BaselineHazard:
    """The hazard at a linear predictor of 0, which jumps at each of the increasing `times`."""

    times: Floats
    log_jumps: Floats

    @classmethod
    def of(cls, likelihood: kernels.Likelihood) -> Self | None:
        """The hazard at the likelihood's latest predictor, if it is a Cox model's."""
        if not isinstance(likelihood, kernels.Cox):
            return None
        return cls(likelihood.risk_sets.times[::-1], likelihood.log_hazard_jumps())

    def log_cumulative(self, times: Floats) -> Floats:
        steps = np.concatenate([[-np.inf], np.logaddexp.accumulate(self.log_jumps)])
        return steps[np.searchsorted(self.times, times, side="right")]


@dataclass(frozen=True)
class PenalizedFit:
    """Arrays run over the columns of `Design.matrix`.

    `residual_df` is infinite where the scale is known. `baseline` is for Cox models.
    """

    coef: Floats
    hessian: Floats
    inverse: Floats
    scale: float
    residual_df: float
    penalties: Floats
    log_smoothing: Floats
    criterion: float
    separated: bool
    converged: bool
    baseline: BaselineHazard | None


def make_likelihood(matrix: Floats, outcome: Outcome, ties: str) -> kernels.Likelihood:
    if outcome.time is not None:
        sets = RiskSets.of(outcome)
        ordered = matrix.take(sets.order, axis=0)
        return kernels.Cox(ordered, outcome.weight[sets.order], sets, ties == "efron")
    family = {
        "binomial": kernels.Binomial,
        "gaussian": kernels.Gaussian,
        "poisson": kernels.Poisson,
    }[outcome.family]
    return family(matrix, outcome.weight, outcome.response)


def fit_penalized(design: Design, outcome: Outcome, ties: str = "breslow") -> PenalizedFit:
    """Fit the model. Weights are frequencies, and must be positive."""
    outcome.check_informative()
    likelihood = make_likelihood(design.matrix, outcome, ties)
    penalties, total_weight = design.penalties, outcome.weight.sum()
    contrasts = 0.0
    if outcome.family == "gaussian":
        n_unpenalised = np.count_nonzero(~penalties.any(axis=0))
        contrasts = total_weight - n_unpenalised
        if contrasts <= 0:
            raise ValueError(
                f"{total_weight:g} subjects (the sum of their weights) are too few for "
                f"{n_unpenalised} unpenalised coefficients and a variance."
            )
    start = null_coefficients(design.matrix.shape[1], outcome)
    for separated, ridge in ((False, NEGLIGIBLE_RIDGE), (True, SEPARATION_RIDGE)):
        search = Search(likelihood, design.covariance * ridge, penalties, contrasts, separated)
        if found := search.run(start):
            break
    else:
        raise ValueError("The likelihood has no maximum; check X for extreme values.")

    coef, loss, hessian, inverse, log_smoothing, criterion, converged = found
    residual_df = total_weight - np.vdot(inverse, hessian) if contrasts else np.inf
    return PenalizedFit(
        coef=coef,
        hessian=hessian,
        inverse=inverse,
        scale=2 * loss / residual_df if contrasts else 1.0,
        residual_df=residual_df,
        penalties=penalties,
        log_smoothing=log_smoothing,
        criterion=criterion,
        separated=separated,
        converged=converged,
        baseline=BaselineHazard.of(likelihood),
    )


def null_coefficients(size: int, outcome: Outcome) -> Floats:
    """The fit in which no centred column matters. Every family but Cox has an intercept first."""
    coef = np.zeros(size)
    if outcome.family != "cox":
        mean = outcome.weight @ outcome.response / outcome.weight.sum()
        if outcome.family == "binomial":
            mean /= 1 - mean
        coef[0] = mean if outcome.family == "gaussian" else np.log(mean)
    return coef

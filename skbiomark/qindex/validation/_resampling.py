"""Outcomes drawn under the null hypothesis, and the p-values and intervals that they give."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from ..._core.arrays import Floats
from ..._core.crossfit import Fold
from ..._core.inputs.outcomes import Outcome
from ..._core.jobs import Monitor, run_jobs
from ..._ext.qindex.splits import deal_outcomes
from ..solver._regression import Adjustment


class NullModel:
    """Outcomes that depend on the covariates as the real one does, and on nothing else.

    Without covariates, each is a permutation. Outcomes stay within their test fold, so that
    folds which were balanced on the real outcome are balanced on the resampled ones too.
    """

    def __init__(
        self, adjustment: Adjustment, outcome: Outcome, folds: list[Fold] | None = None
    ) -> None:
        n = len(outcome.response)
        self.outcome, self.is_adjusted = outcome, bool(adjustment.basis.shape[1])
        self.predictor = adjustment.regress(np.empty((0, n)), outcome).predictor()
        if not np.isfinite(self.predictor).all():
            raise ValueError("The model of the covariates alone cannot be fitted. Use fewer.")
        self.strata = np.zeros(n, np.intp)
        for number, (_, test) in enumerate(folds or []):
            self.strata[test] = number
        # Earliest first, and events before censoring; or cases first.
        time = np.zeros(n) if outcome.time is None else outcome.time
        self.queue = np.lexsort((-outcome.response, time, self.strata))

    def draw(self, rng: np.random.Generator) -> Outcome:
        outcome, n = self.outcome, len(self.queue)
        if not self.is_adjusted:
            return outcome.take(self._matched(rng.random(n)))
        if outcome.family == "binomial":
            return outcome.take(self._matched(-rng.logistic(self.predictor)))
        if outcome.family == "cox":
            # Exponential clocks have no memory, so each event picks a survivor by hazard.
            failing = np.lexsort((-rng.gumbel(self.predictor), self.strata))
            leaving = np.lexsort((rng.random(n), self.strata))
            events = outcome.response[self.queue] > 0
            return outcome.take(self.queue[deal_outcomes(events, failing, leaving)])
        if outcome.family == "gaussian":
            residuals = (outcome.response - self.predictor)[self._matched(rng.random(n))]
            return replace(outcome, response=self.predictor + residuals)
        # Real counts vary more than Poisson ones, and a null that did not would reject too often.
        mean = np.exp(self.predictor)
        excess = max(((outcome.response - mean) ** 2 - mean).sum() / (mean @ mean), 1e-9)
        counts = rng.poisson(rng.gamma(1 / excess, excess * mean))
        return replace(outcome, response=counts.astype(float))

    def _matched(self, key: Floats) -> np.ndarray:
        """Per subject, the row whose outcome it gets if the lowest keys are served first."""
        rows = np.empty_like(self.queue)
        rows[np.lexsort((key, self.strata))] = self.queue
        return rows


def resample(
    statistics: Callable[[np.random.Generator, int], Floats],
    n_resamples: int,
    batch_size: int,
    seed: list[int],
    n_jobs: int | None,
    description: str,
) -> Floats:
    """Stack `statistics(rng, count)` over batches, whose streams do not depend on `n_jobs`."""

    def run_batch(start: int, monitor: Monitor) -> Floats:
        count = min(batch_size, n_resamples - start)
        monitor.advance(0)
        batch = statistics(np.random.default_rng([*seed, start]), count)
        monitor.advance(count)
        return batch

    starts = range(0, n_resamples, batch_size)
    return np.concatenate(run_jobs(run_batch, starts, n_jobs, description, n_resamples))


def reaches(null: Floats, observed: Floats | float) -> np.ndarray:
    """Tell which null statistics are as large as the observed ones, rounding aside."""
    return null >= observed * (1 - 1e-9 * np.sign(observed))


def monte_carlo_p_value(observed: Floats, null: Floats) -> Floats:
    """The upper tail, with a resample per row of `null`. One that gave no statistic counts as 0."""
    count = reaches(np.nan_to_num(null), observed).sum(axis=0)
    return np.where(np.isnan(observed), np.nan, (1 + count) / (1 + len(null)))


def pivot_interval(coef: Floats, se: Floats, pivots: Floats, level: float) -> tuple[Floats, Floats]:
    """Subtract from each estimate its standard error times the quantiles of a column of pivots."""
    tails = np.array([1 + level, 1 - level]) / 2
    quantiles = np.full((2, len(coef)), np.nan)
    for k, column in enumerate(pivots.T):
        finite = column[np.isfinite(column)]
        if (count := len(finite)) + 1 >= 1 / tails[1] - 1e-9:
            quantiles[:, k] = np.quantile(finite, tails, method="weibull")
        elif count > 1:
            # Too few to reach so far into the tails: take them as normal, and predict one more.
            spread = finite.std(ddof=1) * np.sqrt(1 + 1 / count)
            quantiles[:, k] = finite.mean() + stdtrit(count - 1, tails) * spread
    lower, upper = coef - se * quantiles
    return lower, upper

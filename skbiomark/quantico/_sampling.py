"""Calibrate the Laplace scale, then run one quantile's chains."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._core.arrays import Floats
from .._core.jobs import Monitor
from .._core.mcmc.chains import N_CHAINS, Targets, sample_until_converged
from .._core.mcmc.draws import Draws
from .._ext.quantico.sampler import QuantileSampler
from ._layout import Kind, SlopePredictors
from ._prior import SCALE_PRIOR, SLAB_SHAPE, THRESHOLD_SHAPE, SpikeSlabPrior
from ._scales import ScalePilot, ScaleRule, marginal_scale, relative_scales

N_WARMUP, N_DRAWS, THINNING = 200, 250, 3
PILOT_SWEEPS = (200, 300)
# The most coefficients that one draw can include.
CAPACITY = 1000
N_WATCHED = 25


@dataclass(frozen=True)
class Problem:
    """One fit on the standard scale. `threshold` is the prior mean if it is sampled."""

    y: Floats
    predictors: SlopePredictors
    prior: SpikeSlabPrior
    threshold: float
    samples_threshold: bool
    calibrates: bool
    watched: NDArray[np.intp]
    targets: Targets

    @property
    def n_steps(self) -> int:
        return self.targets.n_steps + sum(PILOT_SWEEPS) * self.calibrates

    def centre(self, quantile: float) -> float:
        return float(np.quantile(self.y, quantile))


@dataclass(frozen=True)
class QuantileRun:
    """`coefs` has a row per draw, chain by chain. Fits are measured from `centre`."""

    centre: float
    coefs: sparse.csr_array
    draws: Draws


class _Chain:
    """Gives the driver what it monitors, and keeps the coefficients, which are mostly zero."""

    statistics: Sequence[str] = ()

    def __init__(
        self, sampler: QuantileSampler, watched: NDArray[np.intp], relative: Floats
    ) -> None:
        self.sampler, self.watched, self.relative = sampler, watched, relative[watched]
        self.coefs: list[sparse.csr_array] = []

    def warm_up(self, count: int) -> None:
        self.sampler.warm_up(count)

    def sample(self, count: int) -> Floats:
        coefs, outputs = self.sampler.sample(count, THINNING, self.watched)
        self.coefs.append(sparse.csr_array(coefs))
        outputs[:, :-2] *= self.relative
        return outputs


def watched_subjects(predictors: SlopePredictors) -> NDArray[np.intp]:
    """Pick subjects from the typical to the most unusual, whose fits tend to mix slowest."""
    rows = np.vstack([predictors.level1, predictors.basis])
    order = np.argsort(-((rows - rows.mean(axis=1, keepdims=True)) ** 2).sum(axis=0), kind="stable")
    steps = np.arange(min(N_WATCHED, len(order)))
    return np.sort(order[steps + (len(order) - len(steps)) * steps**2 // max(steps[-1], 1) ** 2])


def make_sampler(
    problem: Problem, quantile: float, scale: float, relative: Floats, seed: np.random.SeedSequence
) -> QuantileSampler:
    """Start from the empty model, and a sampled threshold near 0 so that it hides no slope.

    Dividing a subject's y and Level 1 values by its `relative` scale gives all the same scale.
    """
    gamma = (THRESHOLD_SHAPE, problem.threshold / THRESHOLD_SHAPE)
    return QuantileSampler(
        (problem.y - problem.centre(quantile)) / relative,
        problem.predictors.level1 / relative,
        problem.predictors.basis,
        problem.prior.blocks,
        problem.prior.rates,
        quantile=quantile,
        slab_shape=SLAB_SHAPE,
        scale=scale,
        hot_scale=marginal_scale(quantile),
        scale_prior=None if problem.calibrates else SCALE_PRIOR,
        threshold=problem.threshold * (0.01 if problem.samples_threshold else 1),
        threshold_prior=gamma if problem.samples_threshold else None,
        capacity=CAPACITY,
        bit_generator=np.random.PCG64(seed),
    )


def calibrate(
    problem: Problem, quantile: float, seed: np.random.SeedSequence, monitor: Monitor
) -> tuple[float, Floats]:
    """Return the typical Laplace scale, and each subject's relative to it, from two pilots."""
    rule, (first_seed, second_seed) = ScaleRule.on(problem.y, quantile), seed.spawn(2)
    even = np.ones(len(problem.y))
    sampler = make_sampler(problem, quantile, marginal_scale(quantile) / 4, even, first_seed)
    # A large scale and an empty model confirm each other, so the first pilot errs on the low side.
    first = ScalePilot.run(sampler, rule, PILOT_SWEEPS[0], monitor, share=0.6)
    blocks = problem.prior.blocks
    linear = blocks[(blocks["slope"] == 0) & (blocks["kind"] == Kind.LINEAR)]
    covariates = [
        problem.y - first.residuals,
        problem.predictors.level1[1:],
        *(problem.predictors.basis[at : at + size] for at, size in linear[["basis", "size"]]),
    ]
    relative = relative_scales(first.distances, np.vstack(covariates))
    sampler = make_sampler(problem, quantile, first.scale, relative, second_seed)
    return ScalePilot.run(sampler, rule, PILOT_SWEEPS[1], monitor).scale, relative


def run_quantile(
    job: tuple[Problem, float, np.random.SeedSequence], monitor: Monitor
) -> QuantileRun:
    problem, quantile, seed = job
    pilot_seed, *seeds = seed.spawn(N_CHAINS + 1)
    scale, relative = marginal_scale(quantile), np.ones(len(problem.y))
    if problem.calibrates:
        scale, relative = calibrate(problem, quantile, pilot_seed, monitor)
    chains = [
        _Chain(make_sampler(problem, quantile, scale, relative, seed), problem.watched, relative)
        for seed in seeds
    ]
    monitored = pd.RangeIndex(len(problem.watched) + 2)
    draws = sample_until_converged(chains, monitored, problem.targets, monitor)
    coefs = sparse.vstack([part for chain in chains for part in chain.coefs], format="csr")
    return QuantileRun(problem.centre(quantile), coefs, draws)

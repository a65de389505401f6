"""Sample the posterior of a titer model, in coordinates shaped by its mode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._core.arrays import Floats
from ..._core.jobs import Monitor, run_jobs
from ..._core.mcmc.chains import N_CHAINS, Targets, sample_until_converged
from ..._core.mcmc.draws import Draws
from ..._ext.titer.posterior import TiterPosterior
from ._effects import EffectDesign, FactorFit
from ._model import TiterFit, TiterModel
from ._nuts import NutsChain

N_WARMUP, N_DRAWS = 150, 1000
_DIFFERENCE = 1e-4
# An SD that rests on fewer levels has a skewed posterior, which long steps overshoot.
_MANY_LEVELS = 100


@dataclass(frozen=True)
class TiterDraws:
    """`draws` holds the reported quantities.

    `effects` has an array per factor, over chains, draws, levels and columns.
    """

    model: TiterModel
    draws: Draws
    effects: list[Floats]


def density_factory(fit: TiterFit) -> Callable[[], TiterPosterior]:
    """Each chain needs a density of its own."""
    prior, design, mode = fit.prior, fit.likelihood.design, fit.model.parameters
    assert prior is not None
    unit = np.where(prior.powers > 0, mode, 1)
    root = np.linalg.cholesky(fit.maximum.covariance / np.outer(unit, unit))
    effects: Any = None
    if design is not None:
        marginal = fit.likelihood.objective(1)
        marginal.find_modes(mode)
        modes, evidence = marginal.modes, marginal.evidence()
        drift = np.empty((len(modes), len(mode)))
        for k, move in enumerate(np.diag(_DIFFERENCE * unit)):
            marginal.find_modes(mode + move)
            drift[:, k] = (marginal.modes - modes) / _DIFFERENCE
        scale_of = np.zeros(len(modes), np.intp)
        for span, own in zip(design.spans, design.effects, strict=True):
            scales = np.flatnonzero(prior.powers)[span]
            scale_of[own] = np.resize(scales, own.stop - own.start)
        # The kernel follows an effect's own scale by a formula.
        drift[np.arange(len(modes)), scale_of] = 0
        effects = design.columns, design.index, design.entries, scale_of, modes, drift, evidence
    # Coarse tables err by far less than sampling does.
    return lambda: TiterPosterior(
        fit.likelihood.rows(fineness=1),
        mode,
        root,
        prior.precision,
        prior.linear,
        prior.powers,
        effects,
    )


def sample_posterior(
    fit: TiterFit,
    describe: Callable[[Floats], Floats],
    names: Sequence[str],
    targets: Targets,
    seed: int,
    n_jobs: int | None,
) -> TiterDraws:
    """`describe` turns rows of parameters into the quantities `names`, which must converge."""
    design, size = fit.likelihood.design, len(fit.model.parameters)
    acceptance = 0.8
    if design is not None:
        acceptance = 0.7 if min(f.n_levels for f in design.factors) >= _MANY_LEVELS else 0.85

    def run(_: None, monitor: Monitor) -> Draws:
        make_density = density_factory(fit)

        def make_chain(rng: np.random.Generator) -> NutsChain:
            density = make_density()

            def report(positions: Floats) -> Floats:
                values = density.transform(positions)
                return np.hstack([describe(values[:, :size]), values])

            start, scales = rng.uniform(-2, 2, density.size), np.ones(density.size)
            return NutsChain(density, start, scales, [], targets.n_warmup, rng, report, acceptance)

        chains = [make_chain(rng) for rng in np.random.default_rng(seed).spawn(N_CHAINS)]
        return sample_until_converged(chains, names, targets, monitor)

    [draws] = run_jobs(run, [None], n_jobs, "Sampling", targets.n_steps)
    parameters, standardised = np.split(draws.extras, [size], axis=2)
    model = fit.model.at(parameters.mean(axis=(0, 1)))
    effects: list[Floats] = []
    if design is not None:
        effects, factor_fits = _effects(design, parameters, standardised)
        model = replace(model, factor_fits=factor_fits)
    return TiterDraws(model, draws.without_extras(), effects)


def _effects(
    design: EffectDesign, parameters: Floats, standardised: Floats
) -> tuple[list[Floats], list[FactorFit]]:
    roots = design.root(parameters[..., -design.entries.shape[1] :])
    effects, fits = [], []
    for factor, span, own in zip(design.factors, design.spans, design.effects, strict=True):
        root = roots[..., span, span]
        draws = standardised[..., own].reshape(*root.shape[:2], -1, factor.size) @ root.mT
        means = draws.mean(axis=(0, 1))
        gaps = (draws - means).reshape(-1, *means.shape)
        covariances = np.einsum("dla,dlb->lab", gaps, gaps) / len(gaps)
        effects.append(draws)
        fits.append(FactorFit((root @ root.mT).mean(axis=(0, 1)), means, covariances))
    return effects, fits

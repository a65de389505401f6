"""A quick fit that tells the sampler where to start."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._core.arrays import Floats
from ..._ext.multiplex.assay import mean_and_variance
from ..._ext.multiplex.assay_posterior import AssayPosterior
from ._laplace import Laplace, find_mode
from ._plates import PlateSet, Points
from ._quadrature import Population, Quadrature

# Typical posterior standard deviations of a plate's parameters, and of the noise parameters.
_PLATE_SCALES = np.array([0.025, 0.025, 0.1, 0.2, 0.05, 0.12, 0.04])
_NOISE_SCALES = np.array([0.2, 0.04])
_N_EM_STEPS = 15


def fit_curves(plates: PlateSet, df: float) -> tuple[Laplace, list[Floats]]:
    """Fit the standards and blanks alone, and also return other places to start a search.

    A wild well makes a second mode, in which it is believed and its partner is not. The other
    starts are fits without the higher wells, without the lower ones, and without the top standards.
    """
    root = np.diag(np.append(np.tile(_PLATE_SCALES, len(plates.plates)), _NOISE_SCALES))
    standards, guess = plates.standards, plates.first_guess()
    sizes, firsts = np.diff(standards.bounds), standards.bounds[:-1]
    versions = [
        replace(standards, signal=extreme.reduceat(standards.signal, firsts).repeat(sizes))
        for extreme in (np.minimum, np.maximum)
    ]
    highest = np.log([plate.curve.highest for plate in plates.plates])[standards.plate]
    is_kept = ~np.isclose(standards.offset, highest)
    versions.append(replace(standards, n_wells=standards.n_wells * is_kept.repeat(sizes)))
    starts = [find_mode(AssayPosterior(plates, v, None, None, df), guess, root) for v in versions]
    density = AssayPosterior(plates, standards, None, None, df)
    return Laplace.fit(density, [guess, *starts], root), starts


@dataclass(frozen=True)
class CurvePilot:
    """Each sample's rough log concentration, `mean`, and its wells as one normal observation.

    `limits` are those of detection and saturation, dilution undone.
    These only start and reparameterise the sampler, so poor ones cost time and not accuracy.
    """

    curves: Laplace
    other_starts: list[Floats]
    mean: Floats
    guess: Floats
    guess_variance: Floats
    limits: Floats

    @classmethod
    def run(cls, plates: PlateSet, points: Points, df: float) -> Self:
        (curves, starts), span = fit_curves(plates, df), plates.span
        draws = plates.by_plate(curves.mode[None])
        quadrature = Quadrature(plates.frames, points, df)
        vague = prior = Population(np.mean(span) - points.offset.mean(), np.ptp(span) / 2 + 1)
        first = posterior = quadrature.posterior(draws, vague, span)
        vague_density = vague.log_density(first.nodes)
        for _ in range(_N_EM_STEPS):
            spread = (posterior.variance + (posterior.mean - posterior.mean.mean()) ** 2).sum()
            # Two made-up samples keep the spread from collapsing when the wells say little.
            prior = Population(posterior.mean.mean(), np.sqrt((spread + 2) / (len(first.mean) + 2)))
            posterior = first.reweighted(prior.log_density(first.nodes) - vague_density)

        left = np.clip(posterior.variance / prior.sd**2, 1e-8, 0.95)
        guess = prior.mean + (posterior.mean - prior.mean) / (1 - left)
        limits = _responsive_range(plates, draws) - [points.offset.max(), points.offset.min()]
        return cls(curves, starts, posterior.mean, guess, prior.sd**2 * left / (1 - left), limits)


def _responsive_range(plates: PlateSet, draws: Floats) -> Floats:
    """The log concentrations at which some plate's signal is half an SD from both its ends."""
    x = np.linspace(plates.span[0] - 15, plates.span[1] + 15, 400)
    is_responsive = np.zeros(len(x), bool)
    for frame, own in zip(plates.frames, draws, strict=True):
        (mean,), (variance,) = mean_and_variance(frame, own, x)
        is_responsive |= np.minimum((mean - mean[0]) ** 2, (mean - mean[-1]) ** 2) > variance / 4
    return x[is_responsive][[0, -1]] if is_responsive.any() else np.array(plates.span)

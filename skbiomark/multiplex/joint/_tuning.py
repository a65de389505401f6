"""Learn the sampler's proposals from its warm-up. Poor ones cost time, and not accuracy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Positions
from ._plates import LOG_ASYMMETRY, LOG_CV, PER_PLATE, PlateSet

# The width of the kernels' blocks, from _ext/multiplex/assay_moves.pxd.
_MAX_BLOCK = 9
# Typical posterior standard deviations of a plate's parameters, and of the noise parameters.
_PLATE_SCALES = np.array([0.04, 0.04, 0.2, 0.3, 0.1, 0.2, 0.1])
_NOISE_SCALES = np.array([0.3, 0.05])
# Added to each variance, so that a chain that has barely moved still gives a proposal.
_RIDGE = 1e-6
# In a pool of fewer plates, draws of the means and scatters given the plates mix well enough.
_MANY_PLATES = 5
# A sample is faint if its wells give its log concentration with less precision than this.
_FAINT = 10


@dataclass(frozen=True)
class PlateShapes:
    """A normal approximation to each plate's likelihood.

    The log-likelihood is about `pull @ p - p @ information @ p / 2`. Here p is the parameters,
    less `cv_drift @ noise` in the log CV, and less `bow` times a hyperbola in the log asymmetry.
    `bow_frames` holds that hyperbola's centre, width and mean.
    """

    information: Floats
    pull: Floats
    cv_drift: Floats
    bow: Floats
    bow_frames: Floats

    @classmethod
    def guess(cls, plates: PlateSet) -> Self:
        start = plates.by_plate(plates.first_guess()[None])[:, 0, :PER_PLATE]
        information = np.tile(np.diag(_PLATE_SCALES**-2), (len(start), 1, 1))
        pull = start / _PLATE_SCALES**2
        return cls(information, pull, np.zeros(2), 0 * start, np.zeros((len(start), 3)))

    @classmethod
    def learn(cls, plates: PlateSet, positions: Floats) -> Self:
        bow, frames, straight = _straighten(plates.by_plate(positions))
        prior_slopes = _prior_slopes(plates, straight, positions)
        return cls(*_fit_likelihoods(straight, prior_slopes), bow, frames)


@dataclass(frozen=True)
class Blocks:
    """Normal approximations to blocks of the shared parameters, padded to one width.

    `roots` are the Cholesky factors of their precisions.
    """

    members: Positions
    sizes: Positions
    centres: Floats
    roots: Floats

    @classmethod
    def guess(cls, plates: PlateSet) -> Self:
        blocks = _shared_blocks(plates)
        members = np.array([np.resize(block, _MAX_BLOCK) for block in blocks])
        pool_scales = np.append(_PLATE_SCALES, np.full(PER_PLATE, 0.3))
        scales = np.append(_NOISE_SCALES, np.tile(pool_scales, len(plates.priors)))
        roots = np.eye(_MAX_BLOCK) / scales[members - (plates.n_parameters - 2)][:, None]
        sizes = np.array([len(block) for block in blocks], np.intp)
        return cls(members, sizes, plates.first_guess()[members], roots)

    def learn(self, positions: Floats) -> Self:
        centres, roots = self.centres.copy(), self.roots.copy()
        for k, (members, size) in enumerate(zip(self.members, self.sizes, strict=True)):
            centres[k, :size], roots[k, :size, :size] = _fit_normal(positions[:, members[:size]])
        return replace(self, centres=centres, roots=roots)


@dataclass(frozen=True)
class Schedule:
    """How a sweep spends its effort.

    `repeats` counts the steps of each plate and then each block. The population carries its
    samples `n_carries` times, and is redrawn given them `n_regroupings` more times. It follows
    the blocks' moves if there are weights for the samples in `trust`.
    """

    repeats: Positions
    faint: Positions
    n_carries: int
    n_regroupings: int
    trust: Floats

    @classmethod
    def plan(cls, n_plates: int, steps: Floats, clarity: Floats, is_slow: bool) -> Self:
        """`clarity` is the precision with which the wells give each log concentration."""
        n_large_pools = (len(steps) - n_plates - 1) // 2
        # In a large study that mixes slowly, the curves' shape and the population's are entangled.
        is_entangled = is_slow and n_large_pools > 0
        pool = [3 if is_entangled else 1, 1]
        least = np.array([*[2 if is_entangled else 3] * n_plates, 2, *pool * n_large_pools])
        faint = np.flatnonzero(clarity < _FAINT)
        return cls(
            # Short steps need more repeats.
            np.rint(least * np.clip(0.8 / steps, 1, 3)).astype(np.intp),
            faint,
            int(np.ceil(3 * len(faint) / max(len(clarity), 1))),
            4 if is_entangled else 0,
            clarity / (clarity + 4) if is_entangled else np.empty(0),
        )


def _shared_blocks(plates: PlateSet) -> list[Positions]:
    """The noise with the mean CVs; then each large pool's other means, and its scatters."""
    noise = plates.n_parameters - 2 + np.arange(2)
    pools = plates.n_parameters + 2 * PER_PLATE * np.arange(len(plates.priors))
    blocks = [np.append(noise, pools[: _MAX_BLOCK - 2] + LOG_CV)]
    for first, size in zip(pools, np.diff(plates.pool_bounds), strict=True):
        if size >= _MANY_PLATES:
            means = first + np.arange(PER_PLATE)
            blocks += [np.delete(means, LOG_CV), means + PER_PLATE]
    return blocks


def _fit_normal(draws: Floats) -> tuple[Floats, Floats]:
    """Return the mean, and the Cholesky factor of the precision."""
    moves = draws - draws.mean(axis=0)
    covariance = moves.T @ moves / len(moves) + _RIDGE * np.eye(draws.shape[1])
    return draws.mean(axis=0), np.linalg.cholesky(np.linalg.inv(covariance))


def _straighten(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Regress each plate's parameters on a hyperbola in its asymmetry, and take that part away.

    Returns the coefficients, the hyperbola's centre, width and mean, and the straightened draws.
    """
    asymmetry = draws[:, :, LOG_ASYMMETRY]
    centre, width = asymmetry.mean(axis=1), asymmetry.var(axis=1) + _RIDGE
    hyperbola = np.sqrt((asymmetry - centre[:, None]) ** 2 + width[:, None])
    level = hyperbola.mean(axis=1)
    terms = np.stack([asymmetry - centre[:, None], hyperbola - level[:, None]], axis=1)
    ridge = _RIDGE * draws.shape[1] * np.eye(2)
    bow = np.linalg.solve(terms @ terms.mT + ridge, terms @ (draws - draws.mean(axis=1)[:, None]))
    bow = bow[:, 1] * (np.arange(PER_PLATE + 2) < LOG_ASYMMETRY)
    straight = draws - terms[:, 1, :, None] * bow[:, None]
    return bow[:, :PER_PLATE].copy(), np.column_stack([centre, width, level]), straight


def _fit_likelihoods(draws: Floats, prior_slope: Floats) -> tuple[Floats, Floats, Floats]:
    """Match the moments that the posterior's gradient must have, by integration by parts.

    The gradient has mean 0, and its covariance with the parameters is minus the identity.
    """
    centre = draws.mean(axis=1)
    moves = draws - centre[:, None]
    covariance = moves.mT @ moves / draws.shape[1] + _RIDGE * np.eye(PER_PLATE + 2)
    moments = np.eye(PER_PLATE + 2, PER_PLATE) + moves.mT @ prior_slope / draws.shape[1]
    slopes = np.linalg.solve(covariance, moments)

    sd = np.sqrt(covariance.diagonal(axis1=1, axis2=2))[:, :PER_PLATE]
    scaled = slopes[:, :PER_PLATE] * sd[:, None] * sd[:, :, None]
    values, vectors = np.linalg.eigh((scaled + scaled.mT) / 2)
    vectors /= sd[:, :, None]
    information = vectors * np.maximum(values, 1e-3)[:, None] @ vectors.mT
    # One drift serves all plates, since the errors of separate ones would add up over them.
    cv_drift = -slopes[:, PER_PLATE:, LOG_CV].sum(axis=0) / information[:, LOG_CV, LOG_CV].sum()
    centre[:, LOG_CV] -= centre[:, PER_PLATE:] @ cv_drift
    pull = (information @ centre[:, :PER_PLATE, None])[:, :, 0] - prior_slope.mean(axis=1)
    return information, pull, cv_drift


def _prior_slopes(plates: PlateSet, draws: Floats, positions: Floats) -> Floats:
    """The gradient of each plate's log prior given the others, by plate, draw and parameter."""
    own = draws[:, :, :PER_PLATE]
    pools = positions[:, plates.n_parameters :].reshape(len(positions), -1, 2, PER_PLATE)
    slopes = []
    for pool, values in enumerate(np.split(own, plates.pool_bounds[1:-1])):
        variance, (mean, sd, _) = np.exp(2 * pools[:, pool, 1]), plates.priors[pool].T
        mean_variance = 1 / (sd**-2 + (len(values) - 1) / variance)
        expected = mean_variance * (mean / sd**2 + (values.sum(axis=0) - values) / variance)
        slopes.append((expected - values) / (variance + mean_variance))
    return np.concatenate(slopes)

"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), for many quantities.

They equal ArviZ's, which takes longer to compute them than a small model takes to sample.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from ..arrays import Floats

DIAGNOSTICS = ["r_hat", "ess_bulk", "ess_tail"]


def diagnose(draws: Floats) -> Floats:
    """Return a row of `DIAGNOSTICS` for each quantity of `draws[quantity, chain, draw]`."""
    count, _, n_draws = draws.shape
    half = n_draws // 2
    halves = np.concatenate([draws[:, :, :half], draws[:, :, n_draws - half :]], axis=1)
    values = halves.reshape(count, -1)
    ordered, scores = _normal_scores(values)
    middle = ordered[:, values.shape[1] // 2 - 1 :][:, :2].mean(axis=1, keepdims=True)
    folded = _normal_scores(np.abs(values - middle))[1]
    tails = np.quantile(np.sort(draws.reshape(count, -1)), [0.05, 0.95], axis=1)
    bulk = scores.reshape(halves.shape)
    # A quantity that rarely changes has constant tails, whose ratios are 0 / 0.
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.fmax(_r_hat(bulk), _r_hat(folded.reshape(halves.shape)))
        low, high = (_effective_size((halves <= end[:, None, None]) * 1.0) for end in tails)
        table = np.column_stack([r_hat, _effective_size(bulk), np.minimum(low, high)])
    table[ordered[:, 0] == ordered[:, -1], 0] = 1
    return table


def _normal_scores(values: Floats) -> tuple[Floats, Floats]:
    """Return each row sorted, and the normal scores of its ranks. Ties share their mean rank."""
    size = values.shape[1]
    order = (np.argsort(values) + size * np.arange(len(values))[:, None]).ravel()
    ordered = values.ravel()[order]
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    is_new[::size] = True
    starts = np.flatnonzero(is_new)
    lengths = np.diff(starts, append=len(ordered))
    by_half_rank = ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(len(ordered))
    scores[order] = by_half_rank[2 * (starts % size) + lengths - 1].repeat(lengths)
    return ordered.reshape(values.shape), scores.reshape(values.shape)


def _r_hat(chains: Floats) -> Floats:
    between = chains.mean(axis=2).var(axis=1, ddof=1)
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 - 1 / chains.shape[2] + between / within)


def _effective_size(chains: Floats) -> Floats:
    """Sum autocorrelations in pairs while those are positive, and make them fall (Geyer 1992)."""
    count, n_chains, length = chains.shape
    means, padded = chains.mean(axis=2), fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - means[:, :, None], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, padded)[:, : max((length - 1) // 2, 1) * 2] / length
    variance = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    correlation[:, 0] = 1

    pairs = correlation[:, ::2] + correlation[:, 1::2]
    is_summed = np.logical_and.accumulate(pairs > 0, axis=1)
    is_summed[:, -1] = False
    after = np.arange(count), is_summed.sum(axis=1)
    last = correlation[:, ::2][after]
    time = 2 * np.where(is_summed, np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) - 1
    time += np.where(pairs[after] >= 0, last, np.maximum(last, 0))
    size = n_chains * length
    return np.where(variance[:, 0] > 0, size / np.maximum(time, 1 / np.log10(size)), size)

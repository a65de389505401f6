"""The definitions of a sample quantile (Hyndman and Fan 1996), as ranks and weights."""

from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..._ext.cells.order_statistics import order_statistics
from ..regions._scales import Scale

# The continuous definitions put the k-th smallest of n at (k - alpha) / (n + 1 - alpha - beta).
_ALPHA_BETA = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "linear": (1, 1),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_STEPS_IN_N = ("inverted_cdf", "averaged_inverted_cdf", "closest_observation")
_ROUNDED_LINEAR = ("lower", "higher", "midpoint", "nearest")
METHODS = (*_STEPS_IN_N, *_ALPHA_BETA, *_ROUNDED_LINEAR)

_DECIMALS = 10**10  # as many as a column's name shows
MAX_CELLS = 900_000_000  # times _DECIMALS, this still fits in 64 bits


def segment_quantiles(
    values: NDArray[np.floating],
    starts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    grid: NDArray[np.float64],
    method: str,
    scale: Scale,
) -> NDArray[np.floating]:
    """Return a row of quantiles of `scale(values)` for each non-empty, finite segment."""
    if not len(sizes):
        return np.empty((0, len(grid)))
    distinct_sizes, size_rows = np.unique(sizes, return_inverse=True)
    n = distinct_sizes[:, None]
    if n[-1] > MAX_CELLS:
        raise ValueError(f"A subject or region may have at most {MAX_CELLS:,} cells.")
    position = np.clip(_positions(n, grid, method), 0, n - 1)
    below = position.astype(np.int64)
    weight = position - below
    if not weight.any():
        return scale(order_statistics(values, starts, sizes, below, size_rows))

    ranks = np.hstack([below, below + (weight > 0)])
    ascending = ranks.argsort(axis=1)
    found = scale(order_statistics(values, starts, sizes, np.sort(ranks, axis=1), size_rows))
    low, high = np.hsplit(np.take_along_axis(found, ascending.argsort(axis=1)[size_rows], 1), 2)
    return low + (high - low) * weight[size_rows]


def _positions(n: NDArray[np.int64], grid: NDArray[np.float64], method: str) -> NDArray[np.number]:
    """Return each quantile's place among n sorted values, from 0. A fraction interpolates."""
    numerators, denominators = _exact_grid(tuple(grid.tolist()))
    if method in _ALPHA_BETA:
        alpha, beta = _ALPHA_BETA[method]
        return (n + 1 - alpha - beta) * numerators / denominators + (alpha - 1)

    # The other definitions jump where the product is whole or half, so integers decide.
    whole, rest = np.divmod((n if method in _STEPS_IN_N else n - 1) * numerators, denominators)
    match method:
        case "inverted_cdf":
            return whole - (rest == 0)
        case "averaged_inverted_cdf":
            return whole - (rest == 0) / 2
        case "lower":
            return whole
        case "higher":
            return whole + (rest > 0)
        case "midpoint":
            return whole + (rest > 0) / 2
    half_to_even = whole + (2 * rest + whole % 2 > denominators)
    return half_to_even if method == "nearest" else half_to_even - 1


@lru_cache(maxsize=32)
def _exact_grid(grid: tuple[float, ...]) -> NDArray[np.int64]:
    """Return the numerators and denominators that the probabilities stand for.

    Each is read to ten decimals, so that equal column names mean equal quantiles, and is then the
    simple fraction that rounds to those decimals, if there is one: 0.6666666667 is 2/3.
    """
    fractions = []
    for probability in grid:
        decimal = round(Fraction(probability), 10)
        simple = decimal.limit_denominator(max(10_000, len(grid) + 1))
        fractions.append(simple if 2 * _DECIMALS * abs(simple - decimal) <= 1 else decimal)
    return np.array([fraction.as_integer_ratio() for fraction in fractions], dtype=np.int64).T

"""Wood's (2013) test that a penalised term is zero."""

from functools import cache

import numpy as np
from scipy import special

from ..._core.arrays import Floats
from ..._core.wald import chi_square_tail

_QUADRATURE_NODES = 64


def term_test(
    coef: Floats, covariance: Floats, information: Floats, rank: float, residual_df: float
) -> tuple[float, float]:
    """Return the statistic and p-value for a term being zero, on a possibly fractional rank.

    The fitted values, measured by `information`, are projected on the leading principal
    directions of their covariance. The last two directions share the fraction of the rank.
    """
    spread, axes = np.linalg.eigh(information)
    root = np.sqrt(np.maximum(spread, 0))[:, None] * axes.T
    variance, directions = np.linalg.eigh(root @ covariance @ root.T)
    usable = variance > variance[-1] * 1e-14
    z = ((coef @ root.T @ directions[:, usable]) / np.sqrt(variance[usable]))[::-1]
    whole, fraction = divmod(min(max(rank, 1), len(z)), 1)
    whole = int(whole)
    statistic = float(z[:whole] @ z[:whole])
    if not fraction:
        return statistic, float(chi_square_tail(statistic, whole, residual_df))

    statistic += fraction * z[whole] ** 2
    # Average over what is arbitrary in the last whole direction: its sign or, where the two
    # unpenalised directions have equal variance, its angle among them.
    last = z[whole - 1] * np.array([1, -1])
    if whole == 2 and variance[-2] > variance[-1] * (1 - 1e-6):
        last = np.hypot(z[0], z[1]) * np.cos((np.arange(8) + 0.5) * np.pi / 8)
    crosses = np.sqrt(2 * fraction * (1 - fraction)) * last * z[whole]
    tails = [_fractional_tail(statistic + cross, whole, fraction, residual_df) for cross in crosses]
    return statistic, float(np.mean(tails))


def _fractional_tail(statistic: float, whole: int, fraction: float, residual_df: float) -> float:
    """P(chi2[whole - 1] + a chi2[1] + b chi2[1] > statistic), by quadrature over directions."""
    larger = (1 + fraction + np.sqrt(1 - fraction**2)) / 2
    angle = (np.arange(_QUADRATURE_NODES) + 0.5) * np.pi / (2 * _QUADRATURE_NODES)
    stretch = larger * np.cos(angle) ** 2 + (1 + fraction - larger) * np.sin(angle) ** 2
    share, weight = _share_of_last_two(whole)
    stretch = 1 - share[:, None] * (1 - stretch)
    tail = chi_square_tail(max(statistic, 0) / stretch, whole + 1, residual_df)
    return float(weight @ tail.mean(axis=1))


@cache
def _share_of_last_two(whole: int) -> tuple[Floats, Floats]:
    """Quadrature for the Beta(1, (whole - 1) / 2) share of two among whole + 1 squares."""
    if whole == 1:
        return np.ones(1), np.ones(1)
    nodes, weight = special.roots_jacobi(_QUADRATURE_NODES // 2, (whole - 3) / 2, 0)
    return (nodes + 1) / 2, weight / weight.sum()

"""Spline bases, rotated so that their roughness penalty is diagonal."""

from dataclasses import dataclass
from math import factorial
from typing import Self

import numpy as np
from scipy.interpolate import BSpline

from .._ext.common.splines import evaluate_basis
from .arrays import Floats

BASES = ("cr", "ps")

# The four cubic B-splines (columns) on a unit interval of a uniform grid, by power of t (rows).
_UNIFORM_B_SPLINES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


@dataclass(frozen=True)
class Spline:
    """Cubic pieces that continue as straight lines beyond the outer breaks.

    The first function is the constant 1 and the second a straight line. `roughness` is the
    diagonal of the penalty, so it is 0 for those two.
    """

    breaks: Floats
    pieces: Floats
    roughness: Floats

    def __call__(self, x: Floats) -> Floats:
        return evaluate_basis(self.breaks, self.pieces, x)


@dataclass(frozen=True)
class RawSpline:
    """Functions that sum to one, the coefficients that give a straight line, and a penalty root."""

    breaks: Floats
    pieces: Floats
    line: Floats
    penalty_root: Floats

    def rotation(self, constraint: Floats | None = None) -> tuple[Floats, Floats]:
        """Return orthonormal combinations that diagonalise the penalty, and that diagonal.

        The unpenalised ones come first: the constant, then the straight line. Given a
        `constraint`, all are orthogonal to it, which removes the constant.
        """
        size = len(self.line)
        unpenalised = np.ones((size, 2))
        unpenalised[:, 1] = self.line
        if constraint is not None:
            unpenalised[:, 1] -= self.line @ constraint / constraint.sum()
            unpenalised[:, 0] = constraint
        rotation = np.linalg.qr(unpenalised[:, :size], mode="complete")[0]
        roughness = np.zeros(size)
        if size > 2:
            # The root's singular values keep digits that the penalty's eigenvalues would lose.
            _, singular, directions = np.linalg.svd(self.penalty_root @ rotation[:, 2:])
            rotation[:, 2:] = rotation[:, 2:] @ directions.T
            roughness[2:] = (singular / singular[0]) ** 2
        first = int(constraint is not None)
        return rotation[:, first:], roughness[first:]

    def combine(self, rotation: Floats, roughness: Floats) -> Spline:
        return Spline(self.breaks, self.pieces @ rotation, roughness)

    @classmethod
    def on(cls, values: Floats, basis: str, size: int) -> Self:
        """Build `size` functions over the range of `values`, or one per distinct value if fewer."""
        distinct = np.unique(values)
        size = min(size, len(distinct))
        if size == 1:
            return cls(
                distinct, np.array([[[1.0], [0], [0], [0]]] * 2), np.zeros(1), np.zeros((0, 1))
            )
        if basis == "ps" and size >= 4:
            return cls._p_spline(distinct[0], distinct[-1], size)
        return cls._natural_cubic(_quantile_knots(distinct, size))

    @classmethod
    def on_quantiles(cls, values: Floats, n_interior: int) -> Self:
        """Cubic B-splines with knots at quantiles, and a penalty on second differences."""
        distinct = np.unique(values)
        breaks = _quantile_knots(distinct, min(n_interior + 2, len(distinct)))
        gap, steps, size = np.diff(breaks), np.arange(1, 4), len(breaks) + 2
        knots = np.r_[breaks[0] - gap[0] * steps[::-1], breaks, breaks[-1] + gap[-1] * steps]
        functions = BSpline(knots, np.eye(size), 3)
        cubics = np.stack([functions(breaks[:-1], k) / factorial(k) for k in range(4)], axis=1)
        root = np.diff(np.eye(size), n=2, axis=0)
        return cls(breaks, _extend_linearly(breaks, cubics), np.linspace(0, 1, size), root)

    @classmethod
    def _natural_cubic(cls, knots: Floats) -> Self:
        """Coefficients are values at the knots; the penalty integrates the squared curvature."""
        size, gap = len(knots), np.diff(knots)[:, None]
        values = np.eye(size)
        slopes = (values[1:] - values[:-1]) / gap
        band = (values[:-2, :-2] * (gap[:-1] + gap[1:]) / 3) + (
            np.eye(size - 2, k=1) * gap[1:] + np.eye(size - 2, k=-1) * gap[:-1]
        ) / 6
        curvature = np.zeros((size, size))
        curvature[1:-1] = np.linalg.solve(band, slopes[1:] - slopes[:-1])
        cubics = np.empty((size - 1, 4, size))
        cubics[:, 0] = values[:-1]
        cubics[:, 1] = slopes - gap * (2 * curvature[:-1] + curvature[1:]) / 6
        cubics[:, 2] = curvature[:-1] / 2
        cubics[:, 3] = (curvature[1:] - curvature[:-1]) / (6 * gap)
        root = np.linalg.cholesky(band).T @ curvature[1:-1]
        line = (knots - knots[0]) / (knots[-1] - knots[0])
        return cls(knots, _extend_linearly(knots, cubics), line, root)

    @classmethod
    def _p_spline(cls, low: float, high: float, size: int) -> Self:
        """Evenly spaced cubic B-splines with a penalty on second differences."""
        margin = (high - low) / 1000
        breaks = np.linspace(low - margin, high + margin, size - 2)
        local = _UNIFORM_B_SPLINES / (breaks[1] - breaks[0]) ** np.arange(4)[:, None]
        cubics = np.zeros((size - 3, 4, size))
        for piece in range(size - 3):
            cubics[piece, :, piece : piece + 4] = local
        root = np.diff(np.eye(size), n=2, axis=0)
        return cls(breaks, _extend_linearly(breaks, cubics), np.linspace(0, 1, size), root)


def _quantile_knots(distinct: Floats, count: int) -> Floats:
    position = np.arange(count) * (len(distinct) - 1) / (count - 1)
    below = np.minimum(position.astype(int), len(distinct) - 2)
    knots = distinct[below] + (position - below) * (distinct[below + 1] - distinct[below])
    # Values that differ only by rounding would make knots that coincide.
    return knots[np.diff(knots, prepend=-np.inf) > 1e-9 * (knots[-1] - knots[0])]


def _extend_linearly(breaks: Floats, cubics: Floats) -> Floats:
    pieces = np.zeros((len(cubics) + 2, *cubics.shape[1:]))
    pieces[1:-1] = cubics
    pieces[0, :2] = cubics[0, :2]
    gap = breaks[-1] - breaks[-2]
    pieces[-1, :2] = np.array([[1, gap, gap**2, gap**3], [0, 1, 2 * gap, 3 * gap**2]]) @ cubics[-1]
    return pieces

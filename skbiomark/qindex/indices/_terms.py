"""The two kinds of index, each as design columns whose product with coefficients is the index."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from ..._core.arrays import Floats
from ..._core.design import TermColumns
from ..._core.splines import RawSpline, Spline
from ..._ext.common.splines import integrate_tensor

# The work of a fit grows with the cube of the number of basis functions.
MAX_KNOTS = 100


@lru_cache(maxsize=32)
def _grid_spline(grid: tuple[float, ...], basis: str, size: int) -> tuple[Spline, Floats]:
    """The basis in p, and the weights that integrate against it. Every fold shares them."""
    probs = np.array(grid)
    raw = RawSpline.on(probs, basis, size)
    spline = raw.combine(*raw.rotation())
    return spline, np.ascontiguousarray(spline(probs).T / len(grid))


@dataclass(frozen=True)
class LinearTerm:
    """The mean over the grid of beta(p) Q(p)."""

    along_p: Spline
    grid_weights: Floats
    centre: Floats

    @classmethod
    def learn(
        cls, quantiles: Floats, grid: Floats, weight: Floats, basis: str, sizes: tuple[int, ...]
    ) -> tuple[Self, TermColumns]:
        spline, grid_weights = _grid_spline(tuple(grid.tolist()), basis, sizes[0])
        term = cls(spline, grid_weights, weight @ quantiles / weight.sum())
        return term, TermColumns(term.columns(quantiles), spline.roughness[None])

    def columns(self, quantiles: Floats) -> Floats:
        return (quantiles - self.centre) @ self.grid_weights.T


@dataclass(frozen=True)
class SurfaceTerm:
    """The mean over the grid of F(p, Q(p)), where F is a tensor product of splines."""

    along_p: Spline
    grid_weights: Floats
    along_q: Spline

    @classmethod
    def learn(
        cls, quantiles: Floats, grid: Floats, weight: Floats, basis: str, sizes: tuple[int, ...]
    ) -> tuple[Self, TermColumns]:
        along_p, grid_weights = _grid_spline(tuple(grid.tolist()), basis, sizes[0])
        raw = RawSpline.on(quantiles, basis, sizes[1])
        integrals = integrate_tensor(raw.breaks, raw.pieces, quantiles, grid_weights)
        # The first function of p is constant, so its integrals are the q basis's sums.
        along_q = raw.combine(*(rotation := raw.rotation(weight @ integrals[:, 0])))
        columns = integrals.reshape(-1, integrals.shape[2]) @ rotation[0]
        penalties = np.empty((2, len(along_p.roughness), len(along_q.roughness)))
        penalties[0], penalties[1] = along_p.roughness[:, None], along_q.roughness
        block = TermColumns(columns.reshape(len(quantiles), -1), penalties.reshape(2, -1))
        return cls(along_p, grid_weights, along_q), block

    def columns(self, quantiles: Floats) -> Floats:
        spline = self.along_q
        integrals = integrate_tensor(spline.breaks, spline.pieces, quantiles, self.grid_weights)
        return integrals.reshape(len(quantiles), self.grid_weights.shape[0] * len(spline.roughness))

    def basis_at(self, probs: Floats, values: Floats) -> Floats:
        products = self.along_p(probs)[:, :, None] * self.along_q(values)[:, None, :]
        return products.reshape(len(probs), -1)

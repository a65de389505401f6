"""An orthonormal model matrix, and the directions in it that censored titers cannot bound."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog

from ..._core.arrays import Floats
from ..._core.design import Design, TermColumns
from ._linalg import symmetric_eigen, whitening
from ._optimize import ParameterPrior

# The SD, in log titer, of the prior that holds a separated group near its limit.
_SEPARATED_SD = 5 * np.log(2)


@dataclass(frozen=True)
class Basis:
    """`to_coef` takes parameters to an intercept and a coefficient per column, 0 if aliased."""

    to_coef: Floats
    means: Floats
    sds: Floats
    kept: NDArray[np.bool_]

    @classmethod
    def learn(cls, columns: Floats, weight: Floats) -> tuple[Self, Floats]:
        # NumPy is several times faster down the columns of a narrow matrix than along its rows.
        design = Design.assemble(
            [TermColumns(np.asfortranarray(columns))], weight, has_intercept=True
        )
        covariance = design.covariance.copy()
        covariance[0, 0] = 1
        sds = np.sqrt(covariance.diagonal())
        root = whitening(covariance / sds / sds[:, None]) / sds[:, None]
        to_coef = np.zeros((1 + columns.shape[1], len(root)))
        to_coef[np.append(True, design.kept)] = root
        to_coef[0] -= design.means @ to_coef[1:]
        all_sds = np.zeros(columns.shape[1])
        all_sds[design.kept] = sds[1:]
        return cls(to_coef, design.means, all_sds, design.kept), design.matrix @ root

    @property
    def size(self) -> int:
        return self.to_coef.shape[1]

    def matrix(self, columns: Floats) -> Floats:
        matrix = (columns - self.means) @ self.to_coef[1:]
        matrix[:, 0] = 1
        return matrix

    def aliased_directions(self, columns: Floats, weight: Floats) -> Floats:
        """For each dropped column, the change of coefficients that moves no training row."""
        dropped, share = columns[:, ~self.kept], weight / weight.sum()
        directions = -self.to_coef @ ((self.matrix(columns).T * share) @ dropped)
        directions[1:][~self.kept] = np.eye(dropped.shape[1])
        sizes = np.sqrt(share @ dropped**2)
        return directions / np.where(sizes > 0, sizes, 1)

    def involved(self, directions: Floats) -> NDArray[np.bool_]:
        """Mark the intercept and the columns whose coefficients change along their directions."""
        change = np.abs(directions).max(axis=1, initial=0)
        return change * np.append(1, self.sds) > 1e-6


@dataclass(frozen=True)
class Separation:
    """Along `directions` the likelihood rises for ever, and `prior` keeps the fit finite."""

    directions: Floats
    prior: ParameterPrior


def find_separation(matrix: Floats, lower: Floats, upper: Floats) -> Separation | None:
    """Look for coefficients that push censored rows further out and move no other row."""
    # A sample nearly always settles it.
    for stride in (1 + len(matrix) // (100 * matrix.shape[1]), 1):
        is_closed = np.isfinite(upper[::stride] - lower[::stride])
        free = _null_space(matrix[::stride][is_closed])
        if not free.size:
            return None
    rows = np.flatnonzero(~is_closed)
    outward = np.where(np.isinf(lower[rows]), -1, 1)[:, None] * (matrix[rows] @ free)
    patterns, pattern_of = np.unique(outward.round(8) + 0.0, axis=0, return_inverse=True)
    count, size = patterns.shape
    # Move as many patterns as possible outward by at least 1, and none inward.
    moved = linprog(
        np.append(np.zeros(size), -np.ones(count)),
        sparse.hstack([-sparse.csr_array(patterns), sparse.eye_array(count)]),
        np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    ).x[size:]
    rows = rows[moved[pattern_of.ravel()] > 0.5]
    if not len(rows):
        return None
    directions = _null_space(np.delete(matrix, rows, axis=0))
    limits = np.where(np.isinf(lower[rows]), upper[rows], lower[rows])
    sd = _SEPARATED_SD * np.sqrt(len(rows) / max(directions.shape[1], 1))
    return Separation(directions, ParameterPrior.normal(matrix[rows], limits, sd))


def _null_space(matrix: Floats) -> Floats:
    spread, axes = symmetric_eigen(matrix.T @ matrix)
    return axes[:, spread <= 1e-11 * max(spread[-1], 1)]

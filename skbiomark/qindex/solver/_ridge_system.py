"""Linear algebra of a ridge regression, at a cost linear in the longer side of its matrix."""

import numpy as np
from scipy.linalg import blas, lapack

from ..._core.arrays import Floats


class RidgeSystem:
    """Works with A = Z'Z + diag(precision), through the smaller of two Gram matrices."""

    def __init__(self, matrix: Floats, precision: Floats) -> None:
        self.root = precision**-0.5
        self.scaled = matrix * self.root
        self.is_wide = matrix.shape[1] > matrix.shape[0]
        gram = blas.dsyrk(1.0, self.scaled.T, trans=self.is_wide, lower=True)
        gram.flat[:: len(gram) + 1] += 1
        factor, failed = lapack.dpotrf(gram, lower=True, overwrite_a=True)
        if failed:
            raise ValueError("The likelihood has no maximum; check X for extreme values.")
        self.half = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        if self.is_wide:
            self.half = blas.dtrmm(1.0, self.half, self.scaled.T, side=1, lower=1, trans_a=1).T

    def influence(self) -> Floats:
        """The diagonal of A^-1 Z'Z: each coefficient's effective degrees of freedom."""
        squares = np.einsum("ij,ij->j", self.half, self.half)
        return squares if self.is_wide else 1 - squares

    def explained_noise(self) -> float:
        """The expected fall in the sum of squares when standard noise is regressed on Z."""
        square = self.half @ self.half.T
        unexplained = np.eye(len(square)) - square if self.is_wide else square
        return len(square) - float(np.vdot(unexplained, unexplained))

    def solve(self, vector: Floats) -> Floats:
        return self.root * self._solve_scaled(self.root * vector)

    def residuals(self, columns: Floats) -> Floats:
        """What the ridge regression of these columns on Z leaves of them."""
        return columns - self.scaled @ self._solve_scaled(self.scaled.T @ columns)

    def _solve_scaled(self, right: Floats) -> Floats:
        product = self.half.T @ (self.half @ right)
        return right - product if self.is_wide else product

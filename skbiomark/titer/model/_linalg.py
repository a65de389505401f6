"""LAPACK without NumPy's checks around it, which take longer than a small matrix does."""

import numpy as np
from scipy.linalg import lapack

from ..._core.arrays import Floats


def symmetric_eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues in ascending order, and their vectors as columns."""
    values, axes, failure = lapack.dsyevd(matrix, lower=True)
    if failure:
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return values, axes


def whitening(covariance: Floats) -> Floats:
    """Return the upper triangular W for which W' covariance W is the identity."""
    root, failure = lapack.dpotrf(covariance)
    if failure:
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return lapack.dtrtri(root)[0]

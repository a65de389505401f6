"""A normal approximation to a posterior, at its mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from ..._core.arrays import Floats
from ..._ext.common.nuts import LogDensity


@dataclass(frozen=True)
class Laplace:
    """The covariance is `root @ root.T`."""

    mode: Floats
    root: Floats

    @classmethod
    def fit(cls, density: LogDensity, starts: Sequence[Floats], root: Floats) -> Self:
        """Take the best mode found from `starts`. Parameters past theirs are held at zero."""
        modes = [find_mode(density, start, root) for start in starts]
        mode = min(modes, key=lambda mode: _objective(0 * mode, density, mode, root)[0])
        steps = np.vstack([np.zeros(len(mode)), np.eye(len(mode)) / 10])
        slopes = np.array([_objective(step, density, mode, root)[1] for step in steps])
        hessian = 10 * (slopes[1:] - slopes[0])
        curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        # No direction may be wider than five times the rough root says.
        return cls(mode, root @ axes / np.sqrt(np.maximum(curvature, 1 / 25)))

    def typical_draws(self) -> Floats:
        """Sixteen draws, always from the same scores."""
        scores = np.random.default_rng(0).standard_normal((8, len(self.mode)))
        return self.mode + np.vstack([scores, -scores]) @ self.root.T


def find_mode(density: LogDensity, start: Floats, root: Floats) -> Floats:
    options = {"gtol": 0.05, "ftol": 1e-8, "maxiter": 300}
    found = minimize(
        _objective, 0 * start, (density, start, root), "L-BFGS-B", jac=True, options=options
    )
    return start + root @ found.x


def _objective(
    step: Floats, density: LogDensity, start: Floats, root: Floats
) -> tuple[float, Floats]:
    position = np.zeros(density.size)
    position[: len(start)] = start + root @ step
    value, gradient = density(position)
    return (-value, -gradient[: len(start)] @ root) if np.isfinite(value) else (1e10, 0 * step)

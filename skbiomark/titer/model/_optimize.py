"""Maximise a smooth log-likelihood, with a prior if it has one, by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from ..._core.arrays import Floats
from ._linalg import symmetric_eigen

_MAX_ITERATIONS = 200
_MAX_HALVINGS = 30
# Parameters are in log titer, or logs themselves.
_LONGEST_STEP = 2.0
# The squared distance to the maximum, in standard errors, from which one last step is taken.
_TOLERANCE = 1e-6
# BFGS hands back after this many iterations, to start again from a fresh curvature.
_BFGS_ITERATIONS = 25


class Point(NamedTuple):
    """`information` is None if the objective has no second derivatives of its own."""

    value: float
    gradient: Floats
    information: Floats | None = None


Objective = Callable[[Floats], Point | None]


@dataclass(frozen=True)
class ParameterPrior:
    """The log density -p' precision p / 2 + linear' p + powers' log|p|."""

    precision: Floats
    linear: Floats
    powers: Floats

    @classmethod
    def flat(cls, size: int) -> Self:
        return cls(np.zeros((size, size)), np.zeros(size), np.zeros(size))

    @classmethod
    def normal(cls, rows: Floats, means: Floats | float, sds: Floats | float) -> Self:
        """Independent normal priors on the combinations `rows` of the parameters."""
        weighted = rows.T / np.square(sds)
        return cls(weighted @ rows, (weighted * means).sum(axis=1), np.zeros(rows.shape[1]))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(
            block_diag(*(part.precision for part in parts)),
            np.concatenate([part.linear for part in parts]),
            np.concatenate([part.powers for part in parts]),
        )

    def times(self, other: Self) -> Self:
        return type(self)(
            self.precision + other.precision, self.linear + other.linear, self.powers + other.powers
        )

    def at(self, parameters: Floats) -> Point:
        force = self.precision @ parameters
        scales = np.where(self.powers > 0, parameters, 1)
        return Point(
            float(parameters @ (self.linear - force / 2) + self.powers @ np.log(np.abs(scales))),
            self.linear - force + self.powers / scales,
            self.precision + np.diag(self.powers / scales**2),
        )


@dataclass(frozen=True)
class Maximum:
    """`covariance` is the inverse of the information, the prior's included."""

    parameters: Floats
    log_likelihood: float
    covariance: Floats
    converged: bool
    n_iterations: int


class _Step(NamedTuple):
    """Newton's step, with every curvature made positive.

    `root` is a square root of the covariance, and `decrement` the squared distance to the maximum
    in standard errors. At a saddle, `way_out` is a direction in which the objective curves upward.
    """

    move: Floats
    root: Floats
    decrement: float
    way_out: Floats | None

    @classmethod
    def of(cls, information: Floats, gradient: Floats) -> "_Step":
        curvature, axes = symmetric_eigen(information)
        size = np.abs(curvature)
        root = axes / np.sqrt(np.maximum(size, 1e-15 * size.max() + 1e-100))
        whitened = gradient @ root
        way_out = axes[:, 0] if curvature[0] <= 0 else None
        return cls(root @ whitened, root, float(whitened @ whitened), way_out)


def maximize(
    likelihood: Objective,
    start: Floats,
    prior: ParameterPrior | None,
    unit_weight: float,
    difference: float = 1e-5,
) -> Maximum:
    """The likelihood returns None where it cannot be computed.

    If it has no second derivatives, they come from differences of the gradient. Those are costly,
    so BFGS does most of the climb.
    """
    objective = likelihood if prior is None else _with_prior(likelihood, prior)
    position, point, tolerance = start, objective(start), _TOLERANCE * unit_weight
    if point is None:
        raise ValueError("The likelihood cannot be computed: the titers show no usable spread.")
    n_iterations = 0
    while True:
        n_iterations += 1
        step = _Step.of(_information(objective, position, point, difference), point.gradient)
        if n_iterations == _MAX_ITERATIONS:
            break
        if (higher := _climb(objective, position, point, step, tolerance)) is None:
            break
        position, point = higher

    value, converged = point.value, bool(step.decrement < 100 * tolerance)
    if converged and np.abs(step.move).max() < 0.01:
        # So near the maximum the objective is quadratic, and the last step needs no evaluation.
        position, value = position + step.move, value + step.decrement / 2
    if prior is not None:
        value -= prior.at(position).value
    return Maximum(position, float(value), step.root @ step.root.T, converged, n_iterations)


def _climb(
    objective: Objective, position: Floats, point: Point, step: _Step, tolerance: float
) -> tuple[Floats, Point] | None:
    """Return a higher point, or None at the maximum."""
    if step.decrement < tolerance:
        if step.way_out is None:
            return None
        # A saddle, such as a variance at zero that the data would rather raise.
        return _search(objective, position, point, 0.1 * step.way_out, tolerance)
    is_well_shaped = step.way_out is None and np.abs(step.move).max() <= _LONGEST_STEP
    higher = None
    if point.information is None and is_well_shaped:
        higher = _bfgs(objective, position, point, step, tolerance)
    return higher or _search(objective, position, point, step.move, 0)


def _bfgs(
    objective: Objective, position: Floats, point: Point, step: _Step, tolerance: float
) -> tuple[Floats, Point] | None:
    """Return the highest point that BFGS finds, in coordinates where Newton's step has length 1."""
    decrement, higher = step.decrement, []
    axes = step.root * np.sqrt(decrement)

    def loss(coordinates: Floats) -> tuple[float, Floats]:
        move, found = axes @ coordinates, None
        if np.abs(move).max() <= _LONGEST_STEP:
            found = objective(position + move) if move.any() else point
        if found is not None and found.value > point.value:
            higher.append((position + move, found))
        if found is None:
            return np.inf, np.zeros(len(move))
        return (point.value - found.value) / decrement, -(found.gradient @ axes) / decrement

    options = {"gtol": np.sqrt(tolerance / 2 / decrement), "norm": 2, "maxiter": _BFGS_ITERATIONS}
    with np.errstate(invalid="ignore"):
        minimize(loss, np.zeros(len(position)), jac=True, method="BFGS", options=options)
    return max(higher, key=lambda each: each[1].value, default=None)


def _with_prior(likelihood: Objective, prior: ParameterPrior) -> Objective:
    def objective(parameters: Floats) -> Point | None:
        if (point := likelihood(parameters)) is None:
            return None
        extra = prior.at(parameters)
        assert extra.information is not None
        information = None if point.information is None else point.information + extra.information
        return Point(point.value + extra.value, point.gradient + extra.gradient, information)

    return objective


def _information(objective: Objective, position: Floats, point: Point, step: float) -> Floats:
    if point.information is not None:
        return point.information
    rows = []
    for move in step * np.eye(len(position)):
        if (nearby := objective(position + move)) is None:
            raise ValueError("The fit ran to the edge of what can be computed. Simplify the model.")
        rows.append((point.gradient - nearby.gradient) / step)
    return (np.array(rows) + np.transpose(rows)) / 2


def _search(
    objective: Objective, position: Floats, point: Point, step: Floats, least_gain: float
) -> tuple[Floats, Point] | None:
    step = step * min(1, _LONGEST_STEP / np.abs(step).max())
    for _ in range(4 if least_gain else _MAX_HALVINGS):
        needed = point.value + least_gain + 0.05 * (point.gradient @ step)
        if (trial := objective(position + step)) is not None and trial.value > needed:
            return position + step, trial
        step = step / 2
    return None

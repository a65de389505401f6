"""Maximise a smooth log-likelihood, with a prior if it has one, by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from ..._core.inputs.parameters import Floats

_MAX_ITERATIONS = 200
_MAX_HALVINGS = 30
# Parameters are in log titer, or logs themselves.
_LONGEST_STEP = 2.0
# The squared distance to the maximum, in standard errors, from which one last step is taken.
_TOLERANCE = 1e-6


class Point(NamedTuple):
    """`information` is None if the objective has no second derivatives of its own."""

    value: float
    gradient: Floats
    information: Floats | None = None


Objective = Callable[[Floats], Point | None]


@dataclass(frozen=True)
class ParameterPrior:
    """The log density -p' precision p / 2 + pull' p + powers' log|p|."""

    precision: Floats
    pull: Floats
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
            np.concatenate([part.pull for part in parts]),
            np.concatenate([part.powers for part in parts]),
        )

    def times(self, other: Self) -> Self:
        return type(self)(
            self.precision + other.precision, self.pull + other.pull, self.powers + other.powers
        )

    def at(self, parameters: Floats) -> Point:
        force = self.precision @ parameters
        scales = np.where(self.powers > 0, parameters, 1)
        return Point(
            float(parameters @ (self.pull - force / 2) + self.powers @ np.log(np.abs(scales))),
            self.pull - force + self.powers / scales,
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


def maximize(
    likelihood: Objective,
    start: Floats,
    prior: ParameterPrior | None,
    unit_weight: float,
    difference: float = 1e-5,
) -> Maximum:
    """The likelihood returns None where it cannot be computed.

    Without second derivatives, they come from differences of the gradient at the start and at
    the end, and from BFGS updates between.
    """
    objective = likelihood if prior is None else _with_prior(likelihood, prior)
    position, point = start, objective(start)
    if point is None:
        raise ValueError("The likelihood cannot be computed: the titers show no usable spread.")
    information, is_fresh = _information(objective, position, point, difference), True
    converged, iteration = False, 0
    while iteration < _MAX_ITERATIONS:
        iteration += 1
        covariance, escape = _invert(information)
        step = covariance @ point.gradient
        decrement = float(point.gradient @ step)
        is_close = decrement < _TOLERANCE * unit_weight * (1 if is_fresh else 0.01)
        if is_close and is_fresh and escape is not None:
            # A saddle, such as a variance at zero that the data would rather raise.
            found = _search(objective, position, point, 0.1 * escape, _TOLERANCE * unit_weight)
        else:
            found = None if is_close else _search(objective, position, point, step, 0)
        if found is None:
            if is_fresh:
                converged = decrement < 100 * _TOLERANCE * unit_weight
                if converged and np.abs(step).max() < 0.01:
                    position, point = position + step, Point(point.value + decrement / 2, 0 * step)
                break
            information, is_fresh = _information(objective, position, point, difference), True
            continue
        moved, change = found[0] - position, point.gradient - found[1].gradient
        position, point = found
        is_fresh = point.information is not None
        if point.information is not None:
            information = point.information
        elif escape is not None or moved @ change <= 0 or iteration % 15 == 0:
            information, is_fresh = _information(objective, position, point, difference), True
        else:
            image = information @ moved
            information = information + np.outer(change, change) / (moved @ change)
            information -= np.outer(image, image) / (moved @ image)
    value = point.value - (0 if prior is None else prior.at(position).value)
    return Maximum(position, float(value), covariance, bool(converged), iteration)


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


def _invert(information: Floats) -> tuple[Floats, Floats | None]:
    """Invert with every curvature made positive, and return a direction where one was not."""
    curvature, axes = np.linalg.eigh(information)
    inverse = (
        axes / np.maximum(np.abs(curvature), 1e-15 * np.abs(curvature).max() + 1e-100) @ axes.T
    )
    return inverse, axes[:, 0] if curvature[0] <= 0 else None


def _search(
    objective: Objective, position: Floats, point: Point, step: Floats, least_gain: float
) -> tuple[Floats, Point] | None:
    step = step * min(1, _LONGEST_STEP / np.abs(step).max())
    for _ in range(4 if least_gain else _MAX_HALVINGS):
        trial = objective(position + step)
        if trial is not None and trial.value > point.value + least_gain + 0.05 * (
            point.gradient @ step
        ):
            return position + step, trial
        step = step / 2
    return None

"""Map Level 1 columns to a standard scale, and Level 2 columns to their basis functions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from .._core.arrays import Floats
from .._core.inputs.covariates import Covariate
from .._core.messages import refuse_subjects
from .._core.splines import RawSpline, Spline

# Fewer distinct values than this get no nonlinear part.
MIN_DISTINCT = 10
N_INTERIOR_KNOTS = 16
# The share of the nonlinear part's prior variance that its kept eigenvectors explain.
EXPLAINED = 0.995
# The origin of a Level 1 column is its minimum, but at most this many SDs below its mean.
ORIGIN_REACH = 2.0


def spread(values: Floats) -> Floats:
    """Return the standard deviation of each column, or 0 if it is no more than rounding error."""
    deviation = values.std(axis=0)
    return np.where(deviation > 1e-13 * np.abs(values).max(axis=0), deviation, 0)


@dataclass(frozen=True)
class Level1:
    """One Level 1 covariate. Its coded columns have slopes, and a `scale` of 0 marks a constant."""

    covariate: Covariate
    lognormal: tuple[float, float] | None
    origin: Floats
    scale: Floats

    @classmethod
    def learn(cls, column: pd.Series, covariate: Covariate, use_lognormal: bool) -> Self:
        values, lognormal = covariate.encode(column), None
        if use_lognormal:
            logs = _logarithm(values, column)
            lognormal = float(logs.mean()), float(spread(logs)[0]) or 1.0
            values = ndtr((logs - lognormal[0]) / lognormal[1])
        scale = spread(values)
        origin = values.min(axis=0)
        if covariate.levels is None:
            origin = np.maximum(origin, values.mean(axis=0) - ORIGIN_REACH * scale)
        return cls(covariate, lognormal, origin, scale)

    @property
    def per_unit(self) -> Floats:
        """What one unit of each column is on the standard scale."""
        return np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)

    def __call__(self, column: pd.Series) -> Floats:
        values = self.covariate.encode(column)
        if self.lognormal is not None:
            values = ndtr((_logarithm(values, column) - self.lognormal[0]) / self.lognormal[1])
        return (values - self.origin) * self.per_unit


def _logarithm(values: Floats, column: pd.Series) -> Floats:
    refuse_subjects(
        values[:, 0] <= 0,
        column.index,
        f"lognormal_cdf needs positive numbers, so leave {column.name!r} out of it or shift that "
        "column: it is zero or negative",
    )
    return np.log(values)


@dataclass(frozen=True)
class Level2:
    """One Level 2 covariate: `n_linear` functions, then `n_nonlinear` orthogonal to those.

    Over the training rows each part has mean 0 and a total mean square of 1. `to_basis` maps the
    centred raw functions, which are the coded columns and then any B-splines, to both parts.
    """

    covariate: Covariate
    spline: Spline | None
    centre: Floats
    to_basis: Floats
    n_linear: int
    limits: tuple[float, float]

    @classmethod
    def learn(cls, column: pd.Series, covariate: Covariate, may_bend: bool) -> Self:
        values = covariate.encode(column)
        size, limits = values.shape[1], (values.min(), values.max()) if values.size else (0, 0)
        if not spread(values).any():
            return cls(covariate, None, np.zeros(size), np.zeros((size, 0)), 0, limits)
        centre = values.mean(axis=0)
        # Whitened contrasts give every choice of reference level the same prior variance.
        _, singular, directions = np.linalg.svd(values - centre, full_matrices=False)
        whitening = directions.T / singular * np.sqrt(len(values) / size)
        if not may_bend or len(np.unique(values)) < MIN_DISTINCT:
            return cls(covariate, None, centre, whitening, size, limits)

        raw = RawSpline.on_quantiles(values[:, 0], N_INTERIOR_KNOTS)
        # With independent standard normal coefficients, these functions have covariance S K^- S'.
        root = np.asarray(np.linalg.pinv(raw.penalty_root), dtype=float)
        spline = raw.combine(root, np.ones(root.shape[1]))
        curves, line = spline(values[:, 0]), (values - centre) @ whitening
        curve_centre, trend = curves.mean(axis=0), line.T @ curves / len(values)
        _, singular, directions = np.linalg.svd(
            curves - curve_centre - line @ trend, full_matrices=False
        )
        variance = np.cumsum(singular**2)
        kept = int(np.searchsorted(variance, EXPLAINED * variance[-1])) + 1
        rotation = directions[:kept].T * np.sqrt(len(values) / variance[kept - 1])
        to_basis = np.block(
            [[whitening, -whitening @ trend @ rotation], [np.zeros((len(rotation), 1)), rotation]]
        )
        return cls(covariate, spline, np.r_[centre, curve_centre], to_basis, 1, limits)

    @property
    def size(self) -> int:
        return int(self.to_basis.shape[1])

    @property
    def n_nonlinear(self) -> int:
        return self.size - self.n_linear

    def grid(self) -> pd.Index:
        levels = self.covariate.levels
        return pd.Index(np.linspace(*self.limits, 100)) if levels is None else levels

    def __call__(self, column: pd.Series) -> Floats:
        values = self.covariate.encode(column)
        if self.spline is not None:
            values = np.hstack([values, self.spline(values[:, 0])])
        return (values - self.centre) @ self.to_basis

"""Regress an outcome on each of many biomarkers in turn, adjusting for the same covariates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._core.design import Design, TermColumns
from ..._core.inputs.outcomes import Outcome
from ..._ext.qindex.likelihood import Cox
from ..._ext.qindex.newton import fit_each_column
from ._penalized import NEGLIGIBLE_RIDGE, make_likelihood, null_coefficients

_TOLERANCE = 1e-14
# The share of a biomarker's variance that the covariates must leave unexplained.
_LEAST_OWN_VARIANCE = 1e-11
# Per standard deviation, only the ridge keeps a variance this large from being infinite.
_UNBOUNDED_VARIANCE = 1e5
_LEAST_DEVIANCE = 1e-4
_WALD_LAG = 2


@dataclass(frozen=True)
class Estimates:
    """Per biomarker, on the link scale.

    Where a biomarker separates the outcome, `coef` is infinite and `se` is NaN. Where it says
    nothing, `coef` is NaN too. `signed_root` is that of the likelihood ratio statistic, which
    separation leaves finite. Row 0 of `weights` is the model without a biomarker.
    """

    coef: Floats
    se: Floats
    signed_root: Floats
    residual_df: float
    basis: Floats
    columns: Floats
    weights: Floats

    @property
    def z(self) -> Floats:
        """Wald's statistic, which collapses near separation; the signed root then takes over."""
        wald = self.coef / self.se
        return np.where(np.abs(self.signed_root) - np.abs(wald) < _WALD_LAG, wald, self.signed_root)

    def predictor(self, biomarker: int | None = None) -> Floats:
        """The linear predictor of one biomarker's model, or of the covariates alone."""
        row = 0 if biomarker is None else biomarker + 1
        return self.basis @ self.weights[row, :-1] + self.columns[row] * self.weights[row, -1]

    def flags(self) -> list[str]:
        separated = "separated: it predicts part of the outcome perfectly"
        empty = "no information: it is constant, repeats the covariates or has too few subjects"
        return [
            separated if np.isinf(coef) else empty if np.isnan(se) else ""
            for coef, se in zip(self.coef, self.se, strict=True)
        ]


@dataclass(frozen=True)
class Adjustment:
    """The covariates, as centred and uncorrelated columns of unit variance."""

    basis: Floats

    @classmethod
    def of(cls, covariates: Floats) -> Self:
        if not covariates.shape[1]:
            return cls(covariates)
        matrix = Design.assemble([TermColumns(covariates)], np.ones(len(covariates)), False).matrix
        return cls(np.linalg.qr(matrix)[0] * np.sqrt(len(matrix)))

    def regress(self, biomarkers: NDArray[Any], outcome: Outcome) -> Estimates:
        """Fit a model per row of `biomarkers`. Cox models use Efron's treatment of ties."""
        columns, unit = self._own_parts(biomarkers)
        n, first = len(self.basis), int(outcome.family != "cox")
        matrix = np.ones((n, first + self.basis.shape[1] + 1))
        matrix[:, first:-1] = self.basis
        size = matrix.shape[1]
        ridge = np.diag([0.0] * first + [NEGLIGIBLE_RIDGE] * (size - first))
        is_gaussian = outcome.family == "gaussian"
        likelihood = make_likelihood(matrix, outcome, "efron")
        fits = fit_each_column(
            likelihood,
            ridge,
            columns.take(likelihood.risk_sets.order, axis=1)
            if isinstance(likelihood, Cox)
            else columns,
            null_coefficients(size, outcome),
            _TOLERANCE * (n * outcome.response.var() if is_gaussian else 1),
        )
        coef, variance, loss = fits[1:, -3:].T
        deviance = np.maximum(2 * (fits[0, -1] - loss), 0)
        residual_df = float(n - size) if is_gaussian else np.inf
        scale = 1.0
        if is_gaussian:
            scale = np.maximum(2 * loss / residual_df, 1e-200) if residual_df > 0 else np.nan
        bounded = variance < _UNBOUNDED_VARIANCE
        limit = np.where(deviance > _LEAST_DEVIANCE, np.copysign(np.inf, coef), np.nan)
        coef = np.where(bounded, coef / unit, np.nan if is_gaussian else limit)
        se = np.where(bounded, np.sqrt(variance * scale) / unit, np.nan)
        signed_root = np.sign(coef) * np.sqrt(deviance / scale)
        return Estimates(coef, se, signed_root, residual_df, matrix[:, :-1], columns, fits[:, :-2])

    def _own_parts(self, biomarkers: NDArray[Any]) -> tuple[Floats, Floats]:
        """Return a row of zeros, then what the covariates leave of each, in these units.

        That changes no biomarker's coefficient, and keeps every model well conditioned.
        """
        n = len(self.basis)
        columns = np.zeros((len(biomarkers) + 1, n))
        own = columns[1:]
        # Subtracting a subject first makes a constant biomarker exactly zero.
        np.subtract(biomarkers, biomarkers[:, :1], out=own, dtype=float)
        own -= own.sum(axis=1, keepdims=True) / n
        left = total = np.vecdot(own, own)
        if self.basis.shape[1]:
            own -= (own @ self.basis / n) @ self.basis.T
            left = np.vecdot(own, own)
        unit = np.where(left > _LEAST_OWN_VARIANCE * total, np.sqrt(left / n), np.inf)
        own /= unit[:, None]
        return columns, unit

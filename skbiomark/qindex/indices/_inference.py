"""Standard errors and tests for a fitted index model."""

from functools import cached_property

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._core.blas import single_threaded_blas
from ..._core.inputs.covariates import CovariateCoding
from ..._core.wald import chi_square_tail, wald_columns
from ..solver._shrinkage import ShrunkenFit
from ..solver._term_test import term_test
from ..solver._uncertainty import mean_squared_error, unshrunken_error
from ._model import IndexModel
from ._terms import SurfaceTerm


class IndexInference:
    """Matrices run over all of the model's columns, and are zero for aliased ones."""

    def __init__(self, model: IndexModel) -> None:
        self.model, self.fit = model, model.fit
        self.covariance = self._spread_out(self.fit.inverse * self.fit.scale)

    def _spread_out(self, matrix: Floats) -> Floats:
        kept, first = self.model.kept, int(self.model.has_intercept)
        full = np.zeros((len(kept), len(kept)))
        full[np.ix_(kept, kept)] = matrix[first:, first:]
        return full

    @cached_property
    def influence(self) -> Floats:
        return self._spread_out(self.fit.inverse @ self.fit.hessian)

    @cached_property
    def information(self) -> Floats:
        return self._spread_out(self.fit.hessian)

    def marker_test(self, position: int) -> dict[str, float]:
        columns = self.model.columns[position]
        edf = self.influence.diagonal()[columns].sum()
        rank = 2 * edf - np.vdot(self.influence[columns], self.influence[:, columns].T)
        information = self.information[columns, columns]
        if self.model.has_intercept and isinstance(self.model.terms[position].curve, SurfaceTerm):
            # A surface is identified by its own constraint, so its level is part of the test.
            with_intercept = np.zeros(len(self.model.kept))
            with_intercept[self.model.kept] = self.fit.hessian[0, 1:]
            means = (self.model.means * self.model.kept)[columns]
            cross = np.outer(means, with_intercept[columns] + means * self.fit.hessian[0, 0] / 2)
            information = information + cross + cross.T
        statistic = p_value = np.nan
        if edf > 1e-8:
            statistic, p_value = term_test(
                self.model.coef[columns],
                self.covariance[columns, columns],
                information,
                rank,
                self.fit.residual_df,
            )
        return {"edf": edf, "ref_df": rank, "statistic": statistic, "p_value": p_value}

    def covariate_test(self, columns: slice) -> dict[str, float]:
        kept = np.arange(len(self.model.kept))[columns][self.model.kept[columns]]
        statistic = p_value = np.nan
        if len(kept):
            coef = self.model.coef[kept]
            statistic = coef @ np.linalg.solve(self.covariance[np.ix_(kept, kept)], coef)
            p_value = float(chi_square_tail(statistic, len(kept), self.fit.residual_df))
        return {"edf": len(kept), "ref_df": len(kept), "statistic": statistic, "p_value": p_value}

    def covariate_table(self, coding: CovariateCoding, level: float) -> pd.DataFrame:
        count = len(coding.column_names)
        estimate = np.where(self.model.kept, self.model.coef, np.nan)[:count]
        se = np.sqrt(np.where(self.model.kept, self.covariance.diagonal(), np.nan))[:count]
        table = wald_columns(estimate, se, level, self.fit.residual_df)
        table["p_value"] = chi_square_tail((estimate / se) ** 2, 1, self.fit.residual_df)
        return pd.DataFrame(table, index=pd.Index(coding.column_names, name="term"))

    def band(
        self, position: int, basis: Floats, level: float, unconditional: bool | str
    ) -> dict[str, Floats]:
        """Pointwise intervals for the marker's function, where its basis takes these values."""
        is_auto = isinstance(unconditional, str) and unconditional == "auto"
        if not (is_auto or isinstance(unconditional, bool | np.bool_)):
            raise ValueError(f"unconditional must be 'auto', True or False, got {unconditional!r}.")
        columns = self.model.columns[position]
        kept = self.model.kept[columns]
        # A last column for subjects who lack the marker is no part of its function.
        basis = np.pad(basis, ((0, 0), (0, len(kept) - basis.shape[1])))
        estimate, basis = basis @ self.model.coef[columns], basis[:, kept]
        error = self.covariance[columns, columns][np.ix_(kept, kept)]
        if unconditional and kept.any():
            first = self.model.has_intercept + self.model.kept[: columns.start].sum()
            own = first + np.arange(kept.sum())
            with single_threaded_blas():
                if isinstance(self.fit, ShrunkenFit):
                    error = unshrunken_error(self.fit, own)
                else:
                    error = mean_squared_error(self.fit, own, prefers_smooth=is_auto)
        se = np.sqrt(((basis @ error) * basis).sum(axis=1))
        return wald_columns(estimate, se, level, self.fit.residual_df)

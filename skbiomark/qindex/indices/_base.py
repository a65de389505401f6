"""What the linear and nonlinear index estimators share."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..._core.arrays import Floats, Positions
from ..._core.crossfit import Refit
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.outcomes import Outcome, OutcomeLike
from ..._core.inputs.parameters import check_choice, check_flag
from ..._core.inputs.tables import ColumnLike, TableLike
from ..._core.messages import name_some, warn_user
from ..._core.splines import BASES
from .._glossary import QINDEX_TERMS
from .._inputs import DeclaredGrid, MarkerLayout, MarkerPredictors
from .._transformer import FoldWork, MarkerTransformer
from ..solver._metrics import score
from ..solver._penalized import TIES
from ._inference import IndexInference
from ._marker_term import Recipe
from ._marker_tests import MarkerTests
from ._model import IndexDesign, intensity_signs
from ._terms import LinearTerm, SurfaceTerm
from ._warnings import (
    about_constant,
    about_wild,
    constant_markers,
    problems_of,
    warn_about_aliasing,
    warn_about_empty,
    wild_subjects,
)


@fill_docstrings(QINDEX_TERMS)
class BaseIndex(MarkerTransformer):
    """Subclasses supply the kind of term and the kind of outcome."""

    _term: ClassVar[type[LinearTerm] | type[SurfaceTerm]]

    basis: str
    grid: DeclaredGrid
    adjust_sign: bool
    standardize: bool
    select: bool | str
    keep_covariates: bool

    def _spline_sizes(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _ties(self) -> str:
        return "breslow"

    def fit(
        self,
        X: TableLike,
        y: OutcomeLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Fit to all subjects. This never cross-fits; `fit_transform` does.

        Parameters
        ----------
        {X, y, sample_weight, groups}

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit(self._read_cohort(X, y, sample_weight, groups))
        return self

    def fit_transform(
        self,
        X: TableLike,
        y: OutcomeLike | None = None,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Floats:
        """Fit, and return out-of-fold biomarkers, so that none has seen its own outcome.

        This differs from ``fit(X, y).transform(X)`` unless ``cv=False``.

        Parameters
        ----------
        {X, y, sample_weight, groups}

        Returns
        -------
        ndarray
            A row per subject, and a column per marker and per covariate column that is kept.
        """
        return self._fit_transform(self._read_cohort(X, y, sample_weight, groups))

    def score(self, X: TableLike, y: OutcomeLike, sample_weight: ColumnLike | None = None) -> float:
        """Measure how well the whole model, covariates included, predicts the outcome.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            Harrell's concordance, the AUC, R2 or D2, for Cox, binomial, Gaussian or Poisson fits.
        """
        return score(self._outcome_to_score(X, y, sample_weight), self._linear_predictor(X))

    def summary(self) -> pd.DataFrame:
        """Test each marker and each covariate for any effect, given all the others.

        A marker's `p_value` is from an adaptive score test, which holds its level in small
        cohorts and large panels. A covariate's is from a Wald test.

        Returns
        -------
        DataFrame
            A row per marker and covariate: the effective degrees of freedom `edf`, `p_value`,
            `importance` (the standard deviation of its part of the linear predictor) and
            `n_subjects`, which leaves out those who lack the marker. `ref_df`, the chi-square
            `statistic` and `wald_p_value` are Wood's (2013) test, which rejects too often.
        """
        inference, coding, tests = self._inference(), self._layout.coding, self._tests
        weight, covariates = tests.outcome.weight, tests.predictors.covariates
        parts = list(self._model.indices(tests.predictors.quantiles).T)
        rows: dict[Any, dict[str, float]] = {
            name: inference.marker_test(k) for k, name in enumerate(self.markers_)
        }
        for name, columns in coding.columns_by_covariate().items():
            rows[name] = inference.covariate_test(columns)
            parts.append(covariates[:, columns] @ self._model.coef[columns])
        table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="term"))
        wald, n_markers = table["p_value"].to_numpy(), len(self.markers_)
        absent = np.pad([term.absent for term in self._model.terms], (0, len(rows) - n_markers))
        return table.assign(
            p_value=np.concatenate([tests.p_values, wald[n_markers:]]),
            n_subjects=np.rint(self.n_subjects_ * (1 - absent)).astype(int),
            wald_p_value=wald,
            importance=[np.sqrt(np.cov(part, aweights=weight, ddof=0)) for part in parts],
        )

    def coef_table(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the covariates' coefficients on the link scale.

        Parameters
        ----------
        {level}

        Returns
        -------
        DataFrame
            A row per number and per level other than the first: `estimate`, `se`, `lower`,
            `upper`, `p_value`, `n_subjects` and, for a binary outcome, its `event`.
        """
        return (
            self._inference()
            .covariate_table(self._layout.coding, level)
            .assign(**self._about_fit())
        )

    def _learn_layout(self, table: pd.DataFrame) -> MarkerLayout:
        check_choice("basis", self.basis, BASES)
        check_choice("ties", self._ties(), TIES)
        check_flag("adjust_sign", self.adjust_sign)
        check_flag("standardize", self.standardize)
        check_flag("keep_covariates", self.keep_covariates)
        is_auto = isinstance(self.select, str) and self.select == "auto"
        if not (is_auto or isinstance(self.select, bool | np.bool_)):
            raise ValueError(f"select must be 'auto', True or False, got {self.select!r}.")
        sizes, layout = self._spline_sizes(), MarkerLayout.learn(table, self.grid, allows_gaps=True)
        select = len(layout.markers) > 1 if is_auto else bool(self.select)
        self._recipe = Recipe(self._term, self.basis, sizes, self._ties(), self.standardize, select)
        return layout

    def _design(self, predictors: MarkerPredictors, outcome: Outcome) -> IndexDesign:
        return IndexDesign.build(self._recipe, self._layout.markers, predictors, outcome)

    def _learn(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        self._model, indices = self._design(predictors, outcome).fit(outcome)
        markers = self._layout.markers
        self._tests = MarkerTests(self._recipe, markers, predictors, outcome)
        if self.adjust_sign:
            pairs = zip(self._model.terms, predictors.quantiles, strict=True)
            tamed = [term.tame_training(quantiles) for term, quantiles in pairs]
            self._signs = intensity_signs(markers, tamed, indices, outcome.weight)
        else:
            outcome.event_column()  # an index that rises with risk needs a stated event
            self._signs = np.ones(len(self.markers_))
        self.separated_, self.converged_ = self._model.fit.separated, self._model.fit.converged
        self._record_outcome(outcome)

    def _record_outcome(self, outcome: Outcome) -> None:
        raise NotImplementedError

    def _warn(self, labels: pd.Index, predictors: MarkerPredictors) -> None:
        for message in problems_of(self._model.fit):
            warn_user(message.format(where=""), ConvergenceWarning)
        if constant := constant_markers(self._layout.markers, self._model.terms):
            warn_user(about_constant(constant))
        warn_about_aliasing(self._layout, self._model)
        if any(term.had_odd_subjects for term in self._model.terms):
            self._warn_about_subjects(labels, predictors)

    def _warn_about_subjects(self, labels: pd.Index, predictors: MarkerPredictors) -> None:
        if wild := wild_subjects(self.markers_, self._model.terms, predictors.quantiles, labels):
            warn_user(about_wild(wild))
        is_absent = np.isnan([each[:, 0] for each in predictors.quantiles])
        warn_about_empty(np.logical_and.reduce(is_absent), labels)

    def _flag(self, labels: pd.Index, predictors: MarkerPredictors) -> str:
        wild = wild_subjects(self.markers_, self._model.terms, predictors.quantiles, labels)
        flags = ["the outcome is separated"] * self.separated_
        flags += [f"wild curves are held at the edge: {name_some(wild, quote=False)}"] * bool(wild)
        return "; ".join(flags)

    def _passed_names(self) -> list[str]:
        return self._layout.coding.column_names if self.keep_covariates else []

    def _biomarkers(self, quantiles: list[Floats], towards_risk: bool) -> Floats:
        return self._model.biomarkers(quantiles) * (1 if towards_risk else self._signs)

    def _prepare_fold(self, work: FoldWork, train: Positions, test: Positions) -> Refit[Outcome]:
        design = self._design(work.predictors.take(train), work.outcome.take(train))
        new_columns = []
        for k, (term, whole) in enumerate(zip(design.terms, self._model.terms, strict=True)):
            new = work.predictors.quantiles[k][test]
            new_columns.append(term.columns(new))
            if term.ordinary is None and whole.ordinary is not None:
                work.constant.add(self.markers_[k])
            if (term.is_wild(new) > whole.is_wild(new)).any():
                work.wild.add(self.markers_[k])

        def refit(outcomes: Sequence[Outcome]) -> Floats:
            fits = [design.solve(each) for each in outcomes]
            work.problems.update(problems_of(fits[0]))
            biomarkers = design.biomarkers(new_columns, fits, outcomes[0].weight)
            return biomarkers if work.towards_risk else biomarkers * self._signs

        return refit

    def _warn_about_folds(self, work: FoldWork) -> None:
        if work.constant:
            warn_user(about_constant(sorted(work.constant), " of some training fold"))
        if work.wild:
            warn_user(about_wild(sorted(work.wild), " in some fold"))
        if not self.separated_:
            for message, count in work.problems.items():
                where = f" in {count} of {work.n_folds} folds"
                warn_user(message.format(where=where), ConvergenceWarning)

    def _batch_size(self) -> int:
        return int(np.clip(20_000 // self.n_subjects_, 1, 20))

    def _inference(self) -> IndexInference:
        check_is_fitted(self)
        self._repeated_ids.refuse(
            "Fit again with the ids as groups=, or pool each subject's regions with "
            "cell_quantiles(roi=...)."
        )
        return IndexInference(self._model)

    def _linear_predictor(self, X: TableLike) -> Floats:
        predictors = self._read_new(X, with_covariates=True)
        return self._model.linear_predictor(predictors)

    def _marker_positions(self, marker: str | None) -> list[int]:
        check_is_fitted(self)
        if marker is None:
            return list(range(len(self.markers_)))
        check_choice("marker", marker, self.markers_)
        return [self.markers_.index(marker)]

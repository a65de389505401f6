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
from ..._core.messages import warn_user
from ..._core.splines import BASES
from .._glossary import QINDEX_TERMS
from .._inputs import DeclaredGrid, MarkerLayout, MarkerPredictors
from .._transformer import FoldWork, MarkerTransformer
from ..solver._metrics import score
from ..solver._penalized import TIES, PenalizedFit, fit_penalized
from ._inference import IndexInference
from ._model import IndexDesign, IndexModel, Recipe, intensity_signs
from ._terms import LinearTerm, SurfaceTerm


@fill_docstrings(QINDEX_TERMS)
class BaseIndex(MarkerTransformer):
    """Subclasses supply the kind of term and the kind of outcome."""

    _term: ClassVar[type[LinearTerm] | type[SurfaceTerm]]

    basis: str
    grid: DeclaredGrid
    adjust_sign: bool
    standardize: bool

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
            A row per subject and a column per marker.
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
        """Test each marker (Wood 2013) and each covariate (Wald) for any effect.

        Returns
        -------
        DataFrame
            A row per marker and covariate: the effective degrees of freedom `edf`, those of the
            test `ref_df`, the chi-square `statistic`, `p_value` and `n_subjects`.
        """
        inference, layout = self._inference(), self._layout
        rows: dict[Any, dict[str, float]] = {
            marker.name: inference.marker_test(k) for k, marker in enumerate(layout.markers)
        }
        for name, columns in layout.coding.columns_by_covariate().items():
            rows[name] = inference.covariate_test(columns)
        table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="term"))
        return table.assign(n_subjects=self.n_subjects_)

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
        sizes = self._spline_sizes()
        self._recipe = Recipe(self._term, self.basis, sizes, self._ties(), self.standardize)
        return MarkerLayout.learn(table, self.grid)

    def _design(self, predictors: MarkerPredictors, outcome: Outcome) -> IndexDesign:
        return IndexDesign.build(self._recipe, self._layout.markers, predictors, outcome)

    def _learn(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        self._model, indices = self._design(predictors, outcome).fit(outcome)
        if self.adjust_sign:
            markers = self._layout.markers
            self.signs_ = intensity_signs(markers, predictors.quantiles, indices, outcome.weight)
        else:
            outcome.event_column()  # an index that rises with risk needs a stated event
            self.signs_ = np.ones(len(self.markers_))
        self.separated_, self.converged_ = self._model.fit.separated, self._model.fit.converged
        self._record_outcome(outcome)
        self._record_quantiles(predictors.quantiles)

    def _record_outcome(self, outcome: Outcome) -> None:
        raise NotImplementedError

    def _record_quantiles(self, quantiles: list[Floats]) -> None:
        pass

    def _warn(self) -> None:
        for message in _problems_of(self._model.fit):
            warn_user(message.format(where=""), ConvergenceWarning)
        _warn_about_aliasing(self._layout, self._model)

    def _biomarkers(self, quantiles: list[Floats], towards_risk: bool) -> Floats:
        return self._model.biomarkers(quantiles) * (1 if towards_risk else self.signs_)

    def _prepare_fold(self, work: FoldWork, train: Positions, test: Positions) -> Refit[Outcome]:
        design = self._design(work.predictors.take(train), work.outcome.take(train))
        parts = zip(design.terms, work.predictors.quantiles, strict=True)
        new_columns = [term.columns(quantiles[test]) for term, quantiles in parts]

        def refit(outcomes: Sequence[Outcome]) -> Floats:
            fits = [fit_penalized(design.design, each, self._recipe.ties) for each in outcomes]
            work.problems.update(_problems_of(fits[0]))
            biomarkers = design.biomarkers(new_columns, fits, outcomes[0].weight)
            return biomarkers if work.towards_risk else biomarkers * self.signs_

        return refit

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
        predictors = self._predictors(X)
        return self._model.linear_predictor(predictors)

    def _marker_positions(self, marker: str | None) -> list[int]:
        check_is_fitted(self)
        if marker is None:
            return list(range(len(self.markers_)))
        check_choice("marker", marker, self.markers_)
        return [self.markers_.index(marker)]


def _problems_of(fit: PenalizedFit) -> list[str]:
    separated = (
        "The outcome is separated{where}: a marker, or a covariate level with no events or one "
        "class, predicts part of it perfectly. A weak prior keeps the fit finite, but the tests "
        "and intervals of the terms involved are unreliable."
    )
    unconverged = "The smoothing parameters did not converge{where}."
    return [separated] * fit.separated + [unconverged] * (not fit.converged)


def _warn_about_aliasing(layout: MarkerLayout, model: IndexModel) -> None:
    if model.kept.all():
        return
    names = layout.coding.column_names
    aliased = [name for name, kept in zip(names, model.kept, strict=False) if not kept]
    # Only the loss of a marker's overall level says that another term repeats it.
    aliased += [
        m.name
        for m, at in zip(layout.markers, model.columns, strict=True)
        if not model.kept[at.start]
    ]
    if aliased:
        warn_user(
            f"The linear effects of {aliased} cannot be estimated and are set to 0: they are "
            "constant, or repeat other covariates or markers.",
        )

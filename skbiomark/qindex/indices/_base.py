"""What the linear and nonlinear index estimators share."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core.blas import single_threaded_blas
from ..._core.crossfit import Rows, cross_fit, make_folds
from ..._core.inputs.outcomes import Outcome, read_outcome
from ..._core.inputs.parameters import Floats, check_choice
from ..._core.inputs.tables import as_table, check_input_features, record_columns
from ..._core.splines import BASES
from .._inputs import MarkerLayout, MarkerPredictors
from ..solver._metrics import score
from ..solver._penalized import TIES
from ..validation._procedure import Procedure, Refit
from ._inference import IndexInference
from ._model import IndexDesign, IndexModel, Recipe, intensity_signs
from ._terms import LinearTerm, SurfaceTerm


class BaseIndex(TransformerMixin, BaseEstimator):
    """Subclasses supply the kind of term and the kind of outcome."""

    _term: ClassVar[type[LinearTerm] | type[SurfaceTerm]]
    _suffix: ClassVar[str]

    basis: str
    grid: Any
    adjust_sign: bool
    standardize: bool
    cv: Any
    random_state: Any

    def _spline_sizes(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _family_and_ties(self) -> tuple[str, str]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model to all subjects. This never cross-fits; `fit_transform` does.

        Parameters
        ----------
        X : DataFrame
            A row per subject. Columns named like ``Ki67@0.05`` are quantiles, and all others
            are covariates.
        y : structured array, DataFrame of (event, time), labels or numbers
            The outcome. If it has an index, that must equal the index of `X`.
        sample_weight : array, optional
            Frequency weights: a weight of 2 counts a subject twice.
        groups : array, optional
            Used only by `fit_transform`.
        """
        self._fit(as_table(X), y, sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Floats:
        """Fit the model, and return out-of-fold indices, so that none has seen its own outcome.

        This differs from ``fit(X, y).transform(X)`` unless ``cv=False``. The arguments are those
        of `fit`; subjects with the same value in `groups` stay in one fold.
        """
        table = as_table(X)
        recipe, predictors, outcome = self._fit(table, y, sample_weight)
        if self.cv is False:
            return self._model.biomarkers(predictors.quantiles) * self.signs_
        models = []

        def fit_fold(train: Rows, test: Rows) -> Floats:
            train = train[outcome.weight[train] > 0]
            known = outcome.take(train)
            design = IndexDesign.build(recipe, self._layout.markers, predictors.take(train), known)
            models.append(design.fit(known)[0])
            return models[-1].biomarkers(predictors.take(test).quantiles)

        folds = make_folds(self.cv, table, table.index, outcome, groups, self.random_state)
        with single_threaded_blas():
            biomarkers = cross_fit(fit_fold, folds)
        if not self.separated_:
            _warn_about_fits(models, f" in {{}} of {len(folds)} folds")
        return biomarkers * self.signs_

    def transform(self, X: Any) -> Floats:
        """Return an index per marker from the fit to all training subjects.

        Use it on new subjects. For the training subjects, `fit_transform` gives cross-fitted
        values.
        """
        quantiles = self._layout_of_fit().quantiles(self._matched(X))
        return self._model.biomarkers(quantiles) * self.signs_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the concordance, AUC, R2 or D2, for Cox, binomial, Gaussian or Poisson fits."""
        table = self._matched(X)
        classes = getattr(self, "classes_", None)
        outcome = read_outcome(y, table.index, self.family_, sample_weight, classes)
        return score(outcome, self._linear_predictor(table))

    def summary(self) -> pd.DataFrame:
        """Test each marker (Wood 2013) and each covariate (Wald) for any effect.

        Returns
        -------
        DataFrame
            A row per marker and covariate: the effective degrees of freedom `edf`, those of the
            test `ref_df`, the chi-square `statistic`, `p_value` and `n_subjects`.
        """
        layout, inference = self._layout_of_fit(), IndexInference(self._model)
        rows: dict[Any, dict[str, float]] = {
            marker.name: inference.marker_test(k) for k, marker in enumerate(layout.markers)
        }
        for name, columns in layout.coding.columns_by_covariate().items():
            rows[name] = inference.covariate_test(columns)
        table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="term"))
        return table.assign(n_subjects=self.n_subjects_)

    def coef_table(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the covariates' coefficients on the link scale.

        Returns
        -------
        DataFrame
            A row per number and per level other than the first: `estimate`, `se`, `lower`,
            `upper`, `p_value` and `n_subjects`.
        """
        coding = self._layout_of_fit().coding
        table = IndexInference(self._model).covariate_table(coding, level)
        return table.assign(n_subjects=self.n_subjects_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the columns of `transform`, one per marker."""
        check_input_features(self, input_features)
        return np.array([f"{name}_{self._suffix}" for name in self.markers_], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _recipe(self) -> Recipe:
        ties = self._family_and_ties()[1]
        check_choice("basis", self.basis, BASES)
        check_choice("ties", ties, TIES)
        check_choice("adjust_sign", self.adjust_sign, (True, False))
        check_choice("standardize", self.standardize, (True, False))
        return Recipe(self._term, self.basis, self._spline_sizes(), ties, self.standardize)

    def _read(
        self, table: pd.DataFrame, y: Any, sample_weight: Any = None
    ) -> tuple[Recipe, MarkerLayout, MarkerPredictors, Outcome]:
        recipe = self._recipe()
        layout = MarkerLayout.learn(table, self.grid)
        predictors = layout.predictors(table)
        outcome = read_outcome(y, table.index, self._family_and_ties()[0], sample_weight)
        return recipe, layout, predictors, outcome

    def _procedure(self, table: pd.DataFrame, y: Any) -> Procedure:
        recipe, layout, predictors, outcome = self._read(table, y)
        model, indices = IndexDesign.build(recipe, layout.markers, predictors, outcome).fit(outcome)
        signs = intensity_signs(layout.markers, predictors.quantiles, indices, outcome.weight)

        def prepare_fold(train: Rows, test: Rows) -> Refit:
            known = predictors.take(train)
            design = IndexDesign.build(recipe, layout.markers, known, outcome.take(train))
            parts = zip(design.terms, predictors.quantiles, strict=True)
            return partial(design.biomarkers_for_each, [t.columns(q[test]) for t, q in parts])

        return Procedure(
            names=[f"{marker.name}_{self._suffix}" for marker in layout.markers],
            covariates=predictors.covariates,
            outcome=outcome,
            folds=make_folds(self.cv, table, table.index, outcome, None, self.random_state),
            prepare_fold=prepare_fold,
            signs=signs if self.adjust_sign else np.ones_like(signs),
            batch_size=int(np.clip(20_000 // len(table), 1, 20)),
            flag="the outcome is separated" if model.fit.separated else "",
        )

    def _fit(
        self, table: pd.DataFrame, y: Any, sample_weight: Any
    ) -> tuple[Recipe, MarkerPredictors, Outcome]:
        recipe, layout, predictors, outcome = self._read(table, y, sample_weight)
        counted, known = predictors, outcome
        if not outcome.weight.all():
            counted, known = predictors.take(outcome.weight > 0), outcome.take(outcome.weight > 0)
        with single_threaded_blas():
            model, indices = IndexDesign.build(recipe, layout.markers, counted, known).fit(known)
            signs = intensity_signs(layout.markers, counted.quantiles, indices, known.weight)

        for stale in ("classes_", "unique_times_"):
            self.__dict__.pop(stale, None)
        self._layout, self._model = layout, model
        record_columns(self, table)
        self.markers_ = [marker.name for marker in layout.markers]
        self.signs_ = signs if self.adjust_sign else np.ones_like(signs)
        self.family_, self.n_subjects_ = outcome.family, len(known.weight)
        self.separated_ = model.fit.separated
        self._record_outcome(known)
        self._record_quantiles(counted.quantiles)
        _warn_about_fits([model], "")
        _warn_about_aliasing(layout, model)
        return recipe, predictors, outcome

    def _record_outcome(self, outcome: Outcome) -> None:
        if outcome.classes is not None:
            self.classes_ = outcome.classes

    def _record_quantiles(self, quantiles: list[Floats]) -> None:
        pass

    def _layout_of_fit(self) -> MarkerLayout:
        check_is_fitted(self)
        return self._layout

    def _matched(self, X: Any) -> pd.DataFrame:
        return self._layout_of_fit().match(as_table(X), type(self).__name__)

    def _linear_predictor(self, X: Any) -> Floats:
        predictors = self._layout_of_fit().predictors(self._matched(X))
        return self._model.linear_predictor(predictors)

    def _marker_positions(self, marker: str | None) -> list[int]:
        check_is_fitted(self)
        if marker is None:
            return list(range(len(self.markers_)))
        check_choice("marker", marker, self.markers_)
        return [self.markers_.index(marker)]


def _warn_about_fits(models: list[IndexModel], where: str) -> None:
    if count := sum(model.fit.separated for model in models):
        warnings.warn(
            f"The outcome is separated{where.format(count)}: a marker, or a covariate level with "
            "no events or one class, predicts part of it perfectly. A weak prior keeps the fit "
            "finite, but the tests and intervals of the terms involved are unreliable.",
            ConvergenceWarning,
            stacklevel=4,
        )
    if count := sum(not model.fit.converged for model in models):
        warnings.warn(
            f"The smoothing parameters did not converge{where.format(count)}.",
            ConvergenceWarning,
            stacklevel=4,
        )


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
        warnings.warn(
            f"The linear effects of {aliased} cannot be estimated and are set to 0: they are "
            "constant, or repeat other covariates or markers.",
            stacklevel=4,
        )

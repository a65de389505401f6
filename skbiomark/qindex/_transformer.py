"""What every estimator of a quantile biomarker does: read, fit, cross-fit and transform."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.arrays import Floats, Positions
from .._core.blas import single_threaded_blas
from .._core.crossfit import FoldsLike, Refit, cross_fit
from .._core.docstrings import fill_docstrings
from .._core.inputs.columns import check_input_features, match_columns, record_columns
from .._core.inputs.outcomes import Outcome, OutcomeLike, read_outcome
from .._core.inputs.parameters import Seed
from .._core.inputs.subjects import read_groups, read_table
from .._core.inputs.tables import ColumnLike, TableLike
from ._cohort import Cohort
from ._glossary import QINDEX_TERMS
from ._inputs import MarkerLayout, MarkerPredictors


@dataclass
class FoldWork:
    """What the folds of a fit share.

    With `towards_risk`, each fold's biomarkers rise with its own risk, instead of following the
    signs of `transform`. `problems` counts the folds that gave each warning. `constant` and
    `wild` name the markers that do not vary, or have a wild test subject, only within some fold.
    """

    predictors: MarkerPredictors
    outcome: Outcome
    towards_risk: bool
    n_folds: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    constant: set[str] = field(default_factory=set)
    wild: set[str] = field(default_factory=set)


@fill_docstrings(QINDEX_TERMS)
class MarkerTransformer(TransformerMixin, BaseEstimator):
    """Subclasses say how X is read, how biomarkers are learned, and how a fold repeats that."""

    cv: FoldsLike
    random_state: Seed
    pos_label: Hashable | None
    _columns_in: pd.Index
    markers_: list[str]
    _signs: Floats

    def _family(self) -> str:
        raise NotImplementedError

    def _suffix(self) -> str:
        raise NotImplementedError

    def _learn_layout(self, table: pd.DataFrame) -> MarkerLayout:
        """Check the parameters, and find the markers and covariates."""
        raise NotImplementedError

    def _learn(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        """Fit to rows of positive weight, and set `_signs`."""
        raise NotImplementedError

    def _biomarkers(self, quantiles: list[Floats], towards_risk: bool) -> Floats:
        raise NotImplementedError

    def _prepare_fold(self, work: FoldWork, train: Positions, test: Positions) -> Refit[Outcome]:
        raise NotImplementedError

    def _warn(self, labels: pd.Index, predictors: MarkerPredictors) -> None:
        """Say what is doubtful about the fit to all subjects."""

    def _warn_about_subjects(self, labels: pd.Index, predictors: MarkerPredictors) -> None:
        """Say which subjects' values are not used as they stand."""

    def _warn_about_folds(self, work: FoldWork) -> None:
        """Say what is doubtful about the folds' fits."""

    def _flag(self, labels: pd.Index, predictors: MarkerPredictors) -> str:
        """What a table of results must say about the fit, in place of warnings."""
        return ""

    def _batch_size(self) -> int:
        """How many outcomes a fold should be given at once."""
        return 1

    @property
    def signs_(self) -> Floats:
        """Per marker, 1 if the biomarker rises with risk and -1 if it falls."""
        check_is_fitted(self)
        self._about_fit()  # a direction needs a stated event
        return self._signs

    def transform(self, X: TableLike) -> Floats:
        """Return each marker's biomarker, from the fit to all training subjects.

        Use it on new subjects. For the training subjects, `fit_transform` gives cross-fitted
        values.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A row per subject, and a column per marker and per covariate column that is kept.
        """
        check_is_fitted(self)
        predictors = self._read_new(X, with_covariates=bool(self._passed_names()))
        return self._output(self._biomarkers(predictors.quantiles, False), predictors)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        {input_features}

        Returns
        -------
        ndarray of str
            Each marker's name with a suffix, such as ``Ki67_nlqi``.
        """
        check_input_features(self, input_features)
        return np.array(self._biomarker_names() + self._passed_names(), dtype=object)

    def _biomarker_names(self) -> list[str]:
        return [f"{name}_{self._suffix()}" for name in self.markers_]

    def _passed_names(self) -> list[str]:
        """The covariates' columns that follow the biomarkers in the output."""
        return []

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_subjects_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _read_cohort(
        self,
        X: TableLike,
        y: OutcomeLike | None,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Cohort:
        table, labels = read_table(X, y=y, sample_weight=sample_weight, groups=groups)
        outcome = read_outcome(y, labels, self._family(), sample_weight, pos_label=self.pos_label)
        return Cohort(table, labels, outcome, read_groups(groups, labels))

    def _fit(self, cohort: Cohort) -> FoldWork:
        work = self._train(cohort.counting_subjects_once())
        self._warn(cohort.labels, work.predictors)
        return work

    def _fit_transform(self, cohort: Cohort) -> Floats:
        work = self._fit(cohort)
        biomarkers = self._out_of_fold(cohort, work)
        self._warn_about_folds(work)
        return self._output(biomarkers, work.predictors)

    def _output(self, biomarkers: Floats, predictors: MarkerPredictors) -> Floats:
        return (
            np.hstack([biomarkers, predictors.covariates]) if self._passed_names() else biomarkers
        )

    def _train(self, cohort: Cohort) -> FoldWork:
        """Fit without a warning."""
        # A fit that fails must not leave old results beside a new reading of X.
        for stale in [name for name in vars(self) if name.endswith(("_", "_in"))]:
            delattr(self, stale)
        self._layout = self._learn_layout(cohort.table)
        predictors, outcome = self._layout.predictors(cohort.table), cohort.outcome
        self.markers_ = [marker.name for marker in self._layout.markers]
        self.family_, self._labels = outcome.family, outcome.labels
        with single_threaded_blas():
            if outcome.weight.all():
                self._learn(predictors, outcome)
            else:
                self._learn(predictors.take(outcome.weight > 0), outcome.take(outcome.weight > 0))
        record_columns(self, cohort.table)
        self.n_subjects_, self._repeated_ids = cohort.n_subjects, cohort.repeated_ids
        return FoldWork(predictors, outcome, towards_risk=False)

    def _out_of_fold(self, cohort: Cohort, work: FoldWork) -> Floats:
        if self.cv is False:
            return self._biomarkers(work.predictors.quantiles, False)
        folds = cohort.folds(self.cv, self.random_state)
        work.n_folds = len(folds)
        with single_threaded_blas():
            return cross_fit(partial(self._prepare_fold, work), folds, [work.outcome])[0]

    def _quantiles(self, X: TableLike) -> list[Floats]:
        return self._layout.quantiles(self._marker_table(X))

    def _marker_table(self, X: TableLike) -> pd.DataFrame:
        """Return X in the fitted layout. Covariates that it lacks are left empty."""
        check_is_fitted(self, "_columns_in")
        fitted = self._columns_in
        table = match_columns(self, X, fitted[self._layout.quantile_columns].tolist())
        return table if table.shape[1] == len(fitted) else table.reindex(columns=fitted)

    def _read_new(self, X: TableLike, with_covariates: bool) -> MarkerPredictors:
        if with_covariates:
            table = match_columns(self, X)
            predictors = self._layout.predictors(table)
        else:
            table = self._marker_table(X)
            predictors = MarkerPredictors(self._layout.quantiles(table), np.empty((len(table), 0)))
        self._warn_about_subjects(table.index, predictors)
        return predictors

    def _outcome_to_score(
        self, X: TableLike, y: OutcomeLike, sample_weight: ColumnLike | None
    ) -> Outcome:
        check_is_fitted(self)
        labels = read_table(X, y=y, sample_weight=sample_weight)[1]
        return read_outcome(y, labels, self.family_, sample_weight, labels=self._labels)

    def _about_fit(self) -> dict[str, Hashable]:
        """The columns that say how many subjects a table rests on, and which event it refers to."""
        event = {} if self._labels is None else {"event": self._labels.event}
        return {"n_subjects": self.n_subjects_, **event}

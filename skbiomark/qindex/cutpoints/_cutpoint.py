"""Dichotomise biomarkers where that best separates the outcome."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._core.blas import single_threaded_blas
from ..._core.crossfit import Rows, cross_fit, make_folds
from ..._core.inputs.outcomes import Outcome, read_outcome
from ..._core.inputs.parameters import Floats
from ..._core.inputs.tables import as_table, check_input_features, record_columns
from .._inputs import MarkerPredictors, read_numbers
from ..solver._regression import Adjustment
from ..validation._procedure import Procedure, Refit
from ._splits import SortedColumns, cannot_split, check_group_size


@dataclass(frozen=True)
class Rule:
    """One of a marker's columns, cut at `centre` or, given a `spread`, standardised around it.

    `direction` is 1 if risk rises with it. `details` are the columns of a table about its choice.
    """

    column: int
    centre: float
    spread: float | None
    direction: float
    details: dict[str, Any]

    def apply(self, values: Floats, towards_risk: bool) -> Floats:
        column, is_turned = values[:, self.column], towards_risk and self.direction < 0
        if self.spread is None:
            return ((column >= self.centre) != is_turned).astype(float)
        return (column - self.centre) / (-self.spread if is_turned else self.spread)


def apply_rules(rules: list[Rule], markers: list[Floats], towards_risk: bool = False) -> Floats:
    pairs = zip(rules, markers, strict=True)
    return np.column_stack([rule.apply(values, towards_risk) for rule, values in pairs])


class BaseSplit(TransformerMixin, BaseEstimator):
    """Subclasses say how X is read, and how a rule is learned for one marker."""

    family: str
    min_group_size: float
    cv: Any
    random_state: Any

    def _read(self, table: pd.DataFrame) -> tuple[list[str], MarkerPredictors]:
        """Return the markers' names and the numbers, and keep what `_markers_of` needs."""
        raise NotImplementedError

    def _markers_of(self, X: Any) -> list[Floats]:
        raise NotImplementedError

    def _learn_rule(self, name: str, values: Floats, covariates: Floats, outcome: Outcome) -> Rule:
        raise NotImplementedError

    def _record(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        raise NotImplementedError

    def _suffix(self) -> str:
        return "high"

    def _warn(self) -> None:
        pass

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from all subjects. This never cross-fits; `fit_transform` does.

        Parameters
        ----------
        X : DataFrame
            A row per subject.
        y : structured array, DataFrame of (event, time), labels or numbers
            The outcome. If it has an index, that must equal the index of `X`.
        groups : array, optional
            Used only by `fit_transform`.
        """
        self._fit(as_table(X), y)
        self._warn()
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> Floats:
        """Fit, and return out-of-fold values, so that none has seen its own outcome.

        This differs from ``fit(X, y).transform(X)`` unless ``cv=False``. Subjects with the same
        value in `groups` stay in one fold.
        """
        table = as_table(X)
        predictors, outcome = self._fit(table, y)
        self._warn()
        if self.cv is False:
            return apply_rules(self._rules, predictors.quantiles)

        def fit_fold(train: Rows, test: Rows) -> Floats:
            rules = self._learn(self.markers_, predictors.take(train), outcome.take(train))
            return apply_rules(rules, predictors.take(test).quantiles)

        folds = make_folds(self.cv, table, table.index, outcome, groups, self.random_state)
        return cross_fit(fit_fold, folds)

    def transform(self, X: Any) -> Floats:
        """Return a biomarker per marker from the fit to all training subjects.

        Use it on new subjects. For the training subjects, `fit_transform` gives cross-fitted
        values.
        """
        check_is_fitted(self)
        return apply_rules(self._rules, self._markers_of(X))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the columns of `transform`, one per marker."""
        check_input_features(self, input_features)
        return np.array([f"{name}_{self._suffix()}" for name in self.markers_], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _learn(
        self, names: list[str], predictors: MarkerPredictors, outcome: Outcome
    ) -> list[Rule]:
        with single_threaded_blas():
            if len(outcome.weight) == 1:
                raise ValueError("Cannot split 1 sample: X needs a row for each of many subjects.")
            outcome.check_informative()
            return [
                self._learn_rule(name, values, predictors.covariates, outcome)
                for name, values in zip(names, predictors.quantiles, strict=True)
            ]

    def _fit(self, table: pd.DataFrame, y: Any) -> tuple[MarkerPredictors, Outcome]:
        check_group_size(self.min_group_size)
        # A fit that fails must not leave old rules beside a new reading of X.
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        names, predictors = self._read(table)
        outcome = read_outcome(y, table.index, self.family)
        self._rules = self._learn(names, predictors, outcome)
        record_columns(self, table)
        self.markers_, self.family_, self.n_subjects_ = names, outcome.family, len(table)
        self._record(predictors, outcome)
        return predictors, outcome

    def _procedure(self, table: pd.DataFrame, y: Any) -> Procedure:
        predictors, outcome = self._fit(table, y)

        def prepare_fold(train: Rows, test: Rows) -> Refit:
            known, new = predictors.take(train), predictors.take(test).quantiles
            return lambda outcomes: np.stack(
                [apply_rules(self._learn(self.markers_, known, o), new, True) for o in outcomes],
                axis=1,
            )

        return Procedure(
            names=self.get_feature_names_out().tolist(),
            covariates=predictors.covariates,
            outcome=outcome,
            folds=make_folds(self.cv, table, table.index, outcome, None, self.random_state),
            prepare_fold=prepare_fold,
            signs=np.array([rule.direction for rule in self._rules]),
            batch_size=1,
        )


class OptimalCutpoint(BaseSplit):
    """Dichotomise each column at its best single split, as a tree of depth one would.

    The criterion is the exponential deviance for survival, Gini impurity for two classes, the
    squared error for numbers and the Poisson deviance for counts. A cutoff lies midway between
    two training values, and `transform` gives 1 at or above it. `fit_transform` is cross-fitted.

    Parameters
    ----------
    family : {"auto", "cox", "binomial", "gaussian", "poisson"}
        As in `QuantileIndexRegressor`.
    min_group_size : int or float
        The fewest subjects on either side, as a count or as a share of those being split.
    cv : int, splitter, iterable of (train, test) or False
        The folds of `fit_transform`. False turns cross-fitting off.
    random_state : int, RandomState or None
        Seeds the folds.

    Attributes
    ----------
    cutoffs_ : Series
        The cutoff of each column.
    markers_ : list of str
        The columns' names.
    family_ : str
        The kind of outcome that was fitted.
    n_subjects_ : int
        The number of training subjects.

    See Also
    --------
    optimism_corrected_effect : The effect of the split, with a valid test.
    """

    def __init__(
        self,
        *,
        family: str = "auto",
        min_group_size: float = 0.1,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.family = family
        self.min_group_size = min_group_size
        self.cv = cv
        self.random_state = random_state

    def summary(self) -> pd.DataFrame:
        """Describe each split.

        Returns
        -------
        DataFrame
            A row per column: `cutoff`, `n_low`, `n_high`, the `improvement` in the criterion, and
            `direction`, which is 1 if the high group has the higher risk or mean.
        """
        check_is_fitted(self)
        rows = [
            {"cutoff": rule.centre, **rule.details, "direction": int(rule.direction)}
            for rule in self._rules
        ]
        return pd.DataFrame(rows, index=pd.Index(self.markers_, name="marker"))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the columns' names, each followed by ``_high``."""
        check_input_features(self, input_features)
        names = self.markers_ if input_features is None else input_features
        return np.array([f"{name}_high" for name in names], dtype=object)

    def _read(self, table: pd.DataFrame) -> tuple[list[str], MarkerPredictors]:
        names = [name if isinstance(name, str) else f"x{name}" for name in table.columns.tolist()]
        return names, MarkerPredictors(
            list(read_numbers(table).T[:, :, None]), np.empty((len(table), 0))
        )

    def _markers_of(self, X: Any) -> list[Floats]:
        table = as_table(X)
        names = pd.Index(getattr(self, "feature_names_in_", []))
        if len(names) == table.shape[1] and names.isin(table.columns).all():
            table = table[names]
        validate_data(self, table, reset=False, skip_check_array=True)
        return self._read(table)[1].quantiles

    def _learn_rule(self, name: str, values: Floats, covariates: Floats, outcome: Outcome) -> Rule:
        columns = SortedColumns.of(values.T)
        cutoffs, improvements = columns.split(outcome, self.min_group_size)
        if np.isnan(cutoffs[0]):
            raise ValueError(f"Column {name!r} has {cannot_split(values.T, self.min_group_size)}.")
        high = columns.high(cutoffs)
        falls = Adjustment(covariates).regress(high, outcome).coef[0] < 0
        details = {"n_low": (~high).sum(), "n_high": high.sum(), "improvement": improvements[0]}
        return Rule(0, cutoffs[0], None, -1.0 if falls else 1.0, details)

    def _record(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        self.cutoffs_ = self.summary()["cutoff"]

"""Dichotomise biomarkers where that best separates the outcome."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ..._core.arrays import Floats, Positions
from ..._core.crossfit import FoldsLike, Refit
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.columns import check_input_features
from ..._core.inputs.outcomes import Outcome, OutcomeLike
from ..._core.inputs.parameters import Seed
from ..._core.inputs.tables import ColumnLike, TableLike
from .._glossary import QINDEX_TERMS
from .._inputs import MarkerLayout, MarkerPredictors
from .._transformer import FoldWork, MarkerTransformer
from ..solver._regression import Adjustment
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


@fill_docstrings(QINDEX_TERMS)
class BaseSplit(MarkerTransformer):
    """Subclasses say how a rule is learned for one marker."""

    family: str
    min_group_size: float

    def _learn_rule(self, name: str, values: Floats, covariates: Floats, outcome: Outcome) -> Rule:
        raise NotImplementedError

    def fit(self, X: TableLike, y: OutcomeLike, groups: ColumnLike | None = None) -> Self:
        """Fit to all subjects. This never cross-fits; `fit_transform` does.

        Parameters
        ----------
        {X, y, groups}

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit(self._read_cohort(X, y, None, groups))
        return self

    def fit_transform(
        self, X: TableLike, y: OutcomeLike | None = None, groups: ColumnLike | None = None
    ) -> Floats:
        """Fit, and return out-of-fold biomarkers, so that none has seen its own outcome.

        This differs from ``fit(X, y).transform(X)`` unless ``cv=False``.

        Parameters
        ----------
        {X, y, groups}

        Returns
        -------
        ndarray
            A row per subject and a column per marker.
        """
        return self._fit_transform(self._read_cohort(X, y, None, groups))

    def _family(self) -> str:
        return self.family

    def _learn(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        self._rules = self._learn_rules(predictors, outcome)
        self.signs_ = np.array([rule.direction for rule in self._rules])

    def _learn_rules(self, predictors: MarkerPredictors, outcome: Outcome) -> list[Rule]:
        if len(outcome.weight) == 1:
            raise ValueError("Cannot split 1 sample: X needs a row for each of many subjects.")
        outcome.check_informative()
        return [
            self._learn_rule(name, values, predictors.covariates, outcome)
            for name, values in zip(self.markers_, predictors.quantiles, strict=True)
        ]

    def _biomarkers(self, quantiles: list[Floats], towards_risk: bool) -> Floats:
        return apply_rules(self._rules, quantiles, towards_risk)

    def _prepare_fold(self, work: FoldWork, train: Positions, test: Positions) -> Refit[Outcome]:
        known, new = work.predictors.take(train), work.predictors.take(test).quantiles
        return lambda outcomes: [
            apply_rules(self._learn_rules(known, each), new, work.towards_risk) for each in outcomes
        ]


@fill_docstrings(QINDEX_TERMS)
class OptimalCutpoint(BaseSplit):
    """Dichotomise each column at its best single split, as a tree of depth one would.

    The criterion is the exponential deviance for survival, Gini impurity for two classes, the
    squared error for numbers and the Poisson deviance for counts. A cutoff lies midway between
    two training values, and `transform` gives 1 at or above it. `fit_transform` is cross-fitted.

    Parameters
    ----------
    {family}
    min_group_size : int or float, default=0.1
        The fewest subjects on either side, as a count or as a share of those being split.
    {pos_label, cv, random_state}

    Attributes
    ----------
    cutoffs_ : Series
        The cutoff of each column.
    {markers_, signs_, family_, n_subjects_, converged_, n_features_in_, feature_names_in_}

    See Also
    --------
    optimism_corrected_effect : The effect of the split, with a valid test.

    References
    ----------
    {yi_optimal}

    Examples
    --------
    >>> dose = pd.DataFrame({"Ki67": np.arange(20.0)})
    >>> OptimalCutpoint().fit(dose, dose["Ki67"] > 12).cutoffs_.to_dict()
    {'Ki67': 12.5}
    """

    def __init__(
        self,
        *,
        family: str = "auto",
        min_group_size: float = 0.1,
        pos_label: Hashable | None = None,
        cv: FoldsLike = 5,
        random_state: Seed = 0,
    ) -> None:
        self.family = family
        self.min_group_size = min_group_size
        self.pos_label = pos_label
        self.cv = cv
        self.random_state = random_state

    def summary(self) -> pd.DataFrame:
        """Describe each split.

        Returns
        -------
        DataFrame
            A row per column: `cutoff`, `n_low`, `n_high`, the `improvement` in the criterion,
            `direction`, which is 1 if the high group has the higher risk or mean, `n_subjects`
            and, for a binary outcome, its `event`.
        """
        check_is_fitted(self)
        rows = [
            {
                "cutoff": rule.centre,
                **rule.details,
                "direction": int(rule.direction),
                **self._about_fit(),
            }
            for rule in self._rules
        ]
        return pd.DataFrame(rows, index=self.cutoffs_.index)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the columns' names, each followed by ``_high``.

        Parameters
        ----------
        {input_features}

        Returns
        -------
        ndarray of str
            A name per column.
        """
        check_input_features(self, input_features)
        names = self.markers_ if input_features is None else np.asarray(input_features).tolist()
        return np.array([f"{name}_high" for name in names], dtype=object)

    def _learn_layout(self, table: pd.DataFrame) -> MarkerLayout:
        check_group_size(self.min_group_size)
        return MarkerLayout.of_single_columns(table)

    def _learn_rule(self, name: str, values: Floats, covariates: Floats, outcome: Outcome) -> Rule:
        columns = SortedColumns.of(values.T)
        cutoffs, improvements = columns.split(outcome, self.min_group_size)
        if np.isnan(cutoffs[0]):
            raise ValueError(f"Column {name!r} has {cannot_split(values.T, self.min_group_size)}.")
        high = columns.high(cutoffs)
        falls = Adjustment(covariates).regress(high, outcome).coef[0] < 0
        n_low, n_high = (round(outcome.weight[side[0]].sum()) for side in (~high, high))
        details = {"n_low": n_low, "n_high": n_high, "improvement": improvements[0]}
        return Rule(0, cutoffs[0], None, -1.0 if falls else 1.0, details)

    def _learn(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        super()._learn(predictors, outcome)
        index = pd.Index(self.markers_, name="marker")
        self.cutoffs_ = pd.Series([rule.centre for rule in self._rules], index, name="cutoff")
        self.converged_ = True  # every split is tried

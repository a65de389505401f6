"""How an index model predicts: as a regressor of any family, or as a classifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sksurv.functions import StepFunction

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.outcomes import Outcome
from ..._core.inputs.tables import TableLike
from .._glossary import QINDEX_TERMS
from ._base import BaseIndex


def inverse_link(predictor: Floats, family: str) -> Floats:
    if family == "binomial":
        return expit(predictor)
    return np.exp(predictor) if family == "poisson" else predictor


@fill_docstrings(QINDEX_TERMS)
class IndexRegressor(RegressorMixin, BaseIndex):
    family: str
    ties: str

    score = BaseIndex.score

    def predict(self, X: TableLike) -> Floats:
        """Return the log relative hazard, the probability of ``classes_[1]``, or the mean.

        The hazard is relative to a subject with the training subjects' mean log hazard.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A number per subject.
        """
        return inverse_link(self._linear_predictor(X), self.family_)

    def predict_cumulative_hazard_function(
        self, X: TableLike, return_array: bool = False
    ) -> NDArray[Any]:
        """Return each subject's cumulative hazard, as scikit-survival does.

        Parameters
        ----------
        {X, return_array}

        Returns
        -------
        ndarray
            A `StepFunction` per subject or, with `return_array`, a row of its values.
        """
        return self._as_functions(self._cumulative_hazard(X), return_array)

    def predict_survival_function(self, X: TableLike, return_array: bool = False) -> NDArray[Any]:
        """Return each subject's survival function, as scikit-survival does.

        Parameters
        ----------
        {X, return_array}

        Returns
        -------
        ndarray
            A `StepFunction` per subject or, with `return_array`, a row of its values.
        """
        # Subjects by times is large, so one array serves every step.
        values = self._cumulative_hazard(X)
        np.exp(np.negative(values, out=values), out=values)
        return self._as_functions(values, return_array)

    def _family(self) -> str:
        return self.family

    def _ties(self) -> str:
        return self.ties

    def _record_outcome(self, outcome: Outcome) -> None:
        if outcome.labels is not None:
            self.classes_ = outcome.labels.classes
        if outcome.time is not None:
            self.unique_times_ = np.unique(outcome.time)

    def _cumulative_hazard(self, X: TableLike) -> Floats:
        predictor = self._linear_predictor(X)
        if (baseline := self._model.fit.baseline) is None:
            raise ValueError(f"Only a Cox model has hazards; this one is {self.family_}.")
        values = predictor[:, None] + baseline.log_cumulative(self.unique_times_)
        with np.errstate(over="ignore"):
            return np.exp(values, out=values)

    def _as_functions(self, values: Floats, return_array: bool) -> NDArray[Any]:
        if return_array:
            return values
        return np.array([StepFunction(self.unique_times_, row) for row in values], dtype=object)


@fill_docstrings(QINDEX_TERMS)
class IndexClassifier(ClassifierMixin, BaseIndex):
    score = BaseIndex.score

    def decision_function(self, X: TableLike) -> Floats:
        """Return the log odds of ``classes_[1]``.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A number per subject.
        """
        return self._linear_predictor(X) * self._sign

    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probability of each of `classes_`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A row per subject and a column per class.
        """
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: TableLike) -> NDArray[Any]:
        """Return the more probable class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A label per subject.
        """
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _family(self) -> str:
        return "binomial"

    def _record_outcome(self, outcome: Outcome) -> None:
        assert outcome.labels is not None
        # scikit-learn's scorers expect sorted classes, whichever is the event.
        self.classes_ = np.sort(outcome.labels.classes)
        self._sign = 1 if self.classes_[-1] == outcome.labels.classes[-1] else -1

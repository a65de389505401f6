"""How an index model predicts: as a regressor of any family, or as a classifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sksurv.functions import StepFunction

from ..._core.inputs.outcomes import Outcome
from ..._core.inputs.parameters import Floats
from ._base import BaseIndex


def inverse_link(predictor: Floats, family: str) -> Floats:
    if family == "binomial":
        return expit(predictor)
    return np.exp(predictor) if family == "poisson" else predictor


class IndexRegressor(RegressorMixin, BaseIndex):
    family: str
    ties: str

    score = BaseIndex.score

    def predict(self, X: Any) -> Floats:
        """Return the log relative hazard, the probability of ``classes_[1]``, or the mean.

        The hazard is relative to a subject with the training subjects' mean log hazard.
        """
        return inverse_link(self._linear_predictor(X), self.family_)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False
    ) -> NDArray[Any]:
        """Return each subject's cumulative hazard, as scikit-survival does.

        The result holds a `StepFunction` per subject or, with `return_array`, a row of its values
        at `unique_times_`.
        """
        return self._as_functions(self._cumulative_hazard(X), return_array)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> NDArray[Any]:
        """Return each subject's survival function, as scikit-survival does.

        The result holds a `StepFunction` per subject or, with `return_array`, a row of its values
        at `unique_times_`.
        """
        # Subjects by times is large, so one array serves every step.
        values = self._cumulative_hazard(X)
        np.exp(np.negative(values, out=values), out=values)
        return self._as_functions(values, return_array)

    def _family_and_ties(self) -> tuple[str, str]:
        return self.family, self.ties

    def _record_outcome(self, outcome: Outcome) -> None:
        super()._record_outcome(outcome)
        if outcome.time is not None:
            self.unique_times_ = np.unique(outcome.time)
            self._event_times = np.unique(outcome.time[outcome.response > 0])

    def _cumulative_hazard(self, X: Any) -> Floats:
        predictor = self._linear_predictor(X)
        jumps = self._model.fit.log_hazard_jumps
        if jumps is None:
            raise ValueError(f"Only a Cox model has hazards; this one is {self.family_}.")
        steps = np.concatenate([[-np.inf], np.logaddexp.accumulate(jumps)])
        baseline = steps[np.searchsorted(self._event_times, self.unique_times_, side="right")]
        values = predictor[:, None] + baseline
        with np.errstate(over="ignore"):
            return np.exp(values, out=values)

    def _as_functions(self, values: Floats, return_array: bool) -> NDArray[Any]:
        if return_array:
            return values
        return np.array([StepFunction(self.unique_times_, row) for row in values], dtype=object)


class IndexClassifier(ClassifierMixin, BaseIndex):
    score = BaseIndex.score

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of ``classes_[1]``."""
        return self._linear_predictor(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each of `classes_`."""
        return expit(np.outer(self._linear_predictor(X), [-1, 1]))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the more probable class."""
        is_second = self._linear_predictor(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _family_and_ties(self) -> tuple[str, str]:
        return "binomial", "breslow"

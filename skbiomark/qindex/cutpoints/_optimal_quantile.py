"""The best single quantile of each marker, and its cutoff."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..._core.design import Design, TermColumns
from ..._core.inputs.outcomes import Outcome, read_outcome
from ..._core.inputs.parameters import Floats, check_choice, check_count, check_fraction
from ..._core.inputs.tables import as_table
from ..._core.jobs import draw_seed
from .._inputs import MarkerLayout, MarkerPredictors
from ..indices._model import median_and_spread
from ..indices._predictions import inverse_link
from ..solver._metrics import score
from ..solver._penalized import fit_penalized
from ..validation._tables import on_effect_scale
from ._cutpoint import BaseSplit, Rule, apply_rules
from ._ranking import SplitPlan, rank_quantiles


class OptimalQuantile(BaseSplit):
    """The single quantile of each marker whose split best predicts the outcome.

    Subjects are split at random many times. Each quantile's cutoff is found in the training part,
    as `OptimalCutpoint` finds it, and its effect is estimated in the test part, adjusted for any
    covariates in X. The quantile with the largest median effect, up or down, is chosen, and its
    cutoff is then found in all subjects. `fit_transform` is cross-fitted.

    Parameters
    ----------
    n_splits : int
        The number of splits, which are stratified on the event or class.
    test_size : float
        The share of subjects in each test part.
    share_range : (float, float)
        Only quantiles whose cutoff puts such a share of subjects in the high group compete. If
        there is none, the search is repeated with the cutoffs confined to that range.
    min_group_size : int or float
        The fewest subjects on either side of a cutoff, as a count or a share.
    dichotomize : bool
        `transform` gives 1 at or above the cutoff and 0 below it. If False, it gives the chosen
        quantile minus its training median, over its training IQR.
    family, grid, cv
        As in `QuantileIndexRegressor`.
    random_state : int, RandomState or None
        Seeds the splits and the folds.

    Attributes
    ----------
    ranking_ : DataFrame
        A row per marker and quantile, best first: `marker`, `p`, `rank` (missing if it did not
        compete), the median `effect` of high against low, `cutoff`, `share_high`, the `n_splits`
        that gave an effect, the `n_separated` among them whose effect was infinite, a `flag` and
        `n_subjects`. The winner's effect is optimistic: judge it with `cross_fit_test`.
    probs_, cutoffs_ : Series
        Per marker, the chosen quantile's probability and its cutoff.
    markers_ : list of str
        The markers, in the order of the columns of `transform`.
    family_ : str
        The family that was fitted.
    n_subjects_ : int
        The number of training subjects.
    """

    def __init__(
        self,
        *,
        n_splits: int = 100,
        test_size: float = 0.2,
        share_range: tuple[float, float] = (0.15, 0.85),
        min_group_size: float = 7,
        dichotomize: bool = True,
        family: str = "auto",
        grid: Any = None,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.n_splits = n_splits
        self.test_size = test_size
        self.share_range = share_range
        self.min_group_size = min_group_size
        self.dichotomize = dichotomize
        self.family = family
        self.grid = grid
        self.cv = cv
        self.random_state = random_state

    def predict(self, X: Any) -> Floats:
        """Return the log relative hazard, the probability of the second class, or the mean.

        The model is a regression on the chosen biomarkers and the covariates.
        """
        return inverse_link(self._linear_predictor(self._matched(X)), self.family_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the concordance, AUC, R2 or D2, for Cox, binomial, Gaussian or Poisson fits."""
        table = self._matched(X)
        outcome = read_outcome(y, table.index, self.family_, sample_weight, self._classes)
        return score(outcome, self._linear_predictor(table))

    def _suffix(self) -> str:
        return "oq"

    def _read(self, table: pd.DataFrame) -> tuple[list[str], MarkerPredictors]:
        check_choice("dichotomize", self.dichotomize, (True, False))
        shares = np.asarray(self.share_range, dtype=float)
        if shares.shape != (2,) or not 0 <= shares[0] < shares[1] <= 1:
            raise ValueError(
                f"share_range must be two increasing shares from 0 to 1, got {self.share_range!r}."
            )
        self._plan = SplitPlan(
            check_count("n_splits", self.n_splits),
            check_fraction("test_size", self.test_size),
            self.min_group_size,
            (shares[0], shares[1]),
            draw_seed(self.random_state),
        )
        self._layout = MarkerLayout.learn(table, self.grid)
        return [marker.name for marker in self._layout.markers], self._layout.predictors(table)

    def _matched(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._layout.match(as_table(X), type(self).__name__)

    def _markers_of(self, X: Any) -> list[Floats]:
        return self._layout.quantiles(self._matched(X))

    def _learn_rule(self, name: str, values: Floats, covariates: Floats, outcome: Outcome) -> Rule:
        ranking = rank_quantiles(name, values, covariates, outcome, self._plan)
        best = int(np.nanargmin(ranking["rank"]))
        direction = -1.0 if ranking["effect"][best] < 0 else 1.0
        if self.dichotomize:
            return Rule(best, ranking["cutoff"][best], None, direction, ranking)
        centre, spread = median_and_spread(values[:, [best]], outcome.weight)
        return Rule(best, centre[0], spread[0], direction, ranking)

    def _record(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        tables = []
        for marker, rule in zip(self._layout.markers, self._rules, strict=True):
            effect = on_effect_scale(rule.details["effect"], outcome.family)
            table = {"marker": marker.name, "p": marker.grid, **rule.details, "effect": effect}
            tables.append(pd.DataFrame(table).sort_values("rank", kind="stable"))
        ranking = pd.concat(tables, ignore_index=True).astype({"rank": "Int64"})
        self.ranking_ = ranking.assign(n_subjects=self.n_subjects_)
        best = ranking.drop_duplicates("marker").set_index("marker")
        self.probs_, self.cutoffs_ = best["p"], best["cutoff"]

        has_intercept = outcome.family != "cox"
        design = Design.assemble(
            [TermColumns(self._columns(predictors))], outcome.weight, has_intercept
        )
        fit = fit_penalized(design, outcome, "efron")
        self._coef, self._classes = np.zeros(len(design.kept)), outcome.classes
        self._coef[design.kept] = fit.coef[has_intercept:]
        self._offset = (fit.coef[0] if has_intercept else 0) - design.means @ self._coef

    def _warn(self) -> None:
        pairs = zip(self.markers_, self._rules, strict=True)
        if names := [name for name, r in pairs if np.isinf(r.details["effect"][r.column])]:
            warnings.warn(
                f"The outcome is separated in most test parts by the quantiles chosen for {names}, "
                "so their median effects are infinite. If events are few, raise test_size.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _columns(self, predictors: MarkerPredictors) -> Floats:
        return np.hstack([predictors.covariates, apply_rules(self._rules, predictors.quantiles)])

    def _linear_predictor(self, table: pd.DataFrame) -> Floats:
        return self._columns(self._layout.predictors(table)) @ self._coef + self._offset

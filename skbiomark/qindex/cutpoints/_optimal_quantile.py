"""The best single quantile of each marker, and its cutoff."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..._core.arrays import Floats
from ..._core.crossfit import FoldsLike
from ..._core.design import Design, TermColumns
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.outcomes import Outcome, OutcomeLike
from ..._core.inputs.parameters import Seed, check_count, check_flag, check_fraction, draw_seed
from ..._core.inputs.tables import ColumnLike, TableLike
from ..._core.messages import warn_user
from .._glossary import QINDEX_TERMS
from .._inputs import DeclaredGrid, MarkerLayout, MarkerPredictors
from ..indices._model import median_and_spread
from ..indices._predictions import inverse_link
from ..solver._metrics import score
from ..solver._penalized import fit_penalized
from ..validation._tables import on_effect_scale
from ._cutpoint import BaseSplit, Rule, apply_rules
from ._ranking import SplitPlan, rank_quantiles
from ._splits import check_group_size

MAX_SPLITS = 100_000


@fill_docstrings(QINDEX_TERMS)
class OptimalQuantile(BaseSplit):
    """The single quantile of each marker whose split best predicts the outcome.

    Subjects are split at random many times. Each quantile's cutoff is found in the training part,
    as `OptimalCutpoint` finds it, and its effect is estimated in the test part, adjusted for any
    covariates in X. The quantile with the largest median effect, up or down, is chosen, and its
    cutoff is then found in all subjects. `fit_transform` is cross-fitted.

    Parameters
    ----------
    n_splits : int, default=100
        The number of splits, at most 100,000. They are stratified on the event or class.
    test_size : float, default=0.2
        The share of subjects in each test part.
    share_range : (float, float), default=(0.15, 0.85)
        Only quantiles whose cutoff puts such a share of subjects in the high group compete. If
        there is none, the search is repeated with the cutoffs confined to that range.
    min_group_size : int or float, default=7
        The fewest subjects on either side of a cutoff, as a count or a share.
    dichotomize : bool, default=True
        `transform` gives 1 at or above the cutoff and 0 below it. If False, it gives the chosen
        quantile minus its training median, over its training IQR.
    {family, grid, pos_label, cv, random_state}

    Attributes
    ----------
    ranking_ : DataFrame
        A row per marker and quantile, best first: `marker`, `p`, `rank` (missing if it did not
        compete), the median `effect` of high against low, `cutoff`, `share_high`, the `n_splits`
        that gave an effect, the `n_separated` among them whose effect was infinite, a `flag` and
        `n_subjects`. The winner's effect is optimistic: judge it with `cross_fit_test`.
    probs_, cutoffs_ : Series
        Per marker, the chosen quantile's probability and its cutoff.
    {markers_, signs_, family_, classes_, n_subjects_, converged_}
    {n_features_in_, feature_names_in_}

    References
    ----------
    {yi_optimal}

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> OptimalQuantile().fit(Q, y).probs_.to_dict()
    {'marker': 0.9}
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
        grid: DeclaredGrid = None,
        pos_label: Hashable | None = None,
        cv: FoldsLike = 5,
        random_state: Seed = 0,
    ) -> None:
        self.n_splits = n_splits
        self.test_size = test_size
        self.share_range = share_range
        self.min_group_size = min_group_size
        self.dichotomize = dichotomize
        self.family = family
        self.grid = grid
        self.pos_label = pos_label
        self.cv = cv
        self.random_state = random_state

    def predict(self, X: TableLike) -> Floats:
        """Return the log relative hazard, the probability of ``classes_[1]``, or the mean.

        The model is a regression on the chosen biomarkers and the covariates.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A number per subject.
        """
        return inverse_link(self._linear_predictor(X), self.family_)

    def score(self, X: TableLike, y: OutcomeLike, sample_weight: ColumnLike | None = None) -> float:
        """Measure how well `predict` accounts for the outcome.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            Harrell's concordance, the AUC, R2 or D2, for Cox, binomial, Gaussian or Poisson fits.
        """
        return score(self._outcome_to_score(X, y, sample_weight), self._linear_predictor(X))

    @property
    def ranking_(self) -> pd.DataFrame:
        """Each marker's quantiles, best first."""
        check_is_fitted(self)
        return self._ranking.assign(**self._about_fit())

    def summary(self) -> pd.DataFrame:
        """Describe each marker's chosen quantile.

        Returns
        -------
        DataFrame
            A row per marker, with the columns of `ranking_`. Its `effect` is optimistic.
        """
        return self.ranking_.drop_duplicates("marker").set_index("marker").drop(columns="rank")

    def _suffix(self) -> str:
        return "oq"

    def _learn_layout(self, table: pd.DataFrame) -> MarkerLayout:
        check_group_size(self.min_group_size)
        check_flag("dichotomize", self.dichotomize)
        shares = np.asarray(self.share_range, dtype=float)
        if shares.shape != (2,) or not 0 <= shares[0] < shares[1] <= 1:
            raise ValueError(
                f"share_range must be two increasing shares from 0 to 1, got {self.share_range!r}."
            )
        self._plan = SplitPlan(
            check_count("n_splits", self.n_splits, 1, MAX_SPLITS),
            check_fraction("test_size", self.test_size),
            self.min_group_size,
            (shares[0], shares[1]),
            draw_seed(self.random_state),
        )
        return MarkerLayout.learn(table, self.grid)

    def _learn_rule(self, name: str, values: Floats, covariates: Floats, outcome: Outcome) -> Rule:
        ranking = rank_quantiles(name, values, covariates, outcome, self._plan)
        best = int(np.nanargmin(ranking["rank"]))
        direction = -1.0 if ranking["effect"][best] < 0 else 1.0
        if self.dichotomize:
            return Rule(best, ranking["cutoff"][best], None, direction, ranking)
        centre, spread = median_and_spread(values[:, [best]], outcome.weight)
        return Rule(best, centre[0], spread[0], direction, ranking)

    def _learn(self, predictors: MarkerPredictors, outcome: Outcome) -> None:
        super()._learn(predictors, outcome)
        if outcome.labels is not None:
            self.classes_ = outcome.labels.classes
        tables = []
        for marker, rule in zip(self._layout.markers, self._rules, strict=True):
            effect = on_effect_scale(rule.details["effect"], outcome.family)
            table = {"marker": marker.name, "p": marker.grid, **rule.details, "effect": effect}
            tables.append(pd.DataFrame(table).sort_values("rank", kind="stable"))
        self._ranking = pd.concat(tables, ignore_index=True).astype({"rank": "Int64"})
        best = self._ranking.drop_duplicates("marker").set_index("marker")
        self.probs_, self.cutoffs_ = best["p"], best["cutoff"]

        has_intercept = outcome.family != "cox"
        design = Design.assemble(
            [TermColumns(self._columns(predictors))], outcome.weight, has_intercept
        )
        fit = fit_penalized(design, outcome, "efron")
        self._coef, self.converged_ = np.zeros(len(design.kept)), fit.converged
        self._coef[design.kept] = fit.coef[has_intercept:]
        self._offset = (fit.coef[0] if has_intercept else 0) - design.means @ self._coef

    def _warn(self) -> None:
        pairs = zip(self.markers_, self._rules, strict=True)
        if names := [name for name, r in pairs if np.isinf(r.details["effect"][r.column])]:
            warn_user(
                f"The outcome is separated in most test parts by the quantiles chosen for {names}, "
                "so their median effects are infinite. If events are few, raise test_size.",
                ConvergenceWarning,
            )

    def _columns(self, predictors: MarkerPredictors) -> Floats:
        return np.hstack([predictors.covariates, apply_rules(self._rules, predictors.quantiles)])

    def _linear_predictor(self, X: TableLike) -> Floats:
        return self._columns(self._predictors(X)) @ self._coef + self._offset

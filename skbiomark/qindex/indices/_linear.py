"""The linear quantile index: the integral of beta(p) Q(p)."""

from collections.abc import Hashable

import pandas as pd

from ..._core.crossfit import FoldsLike
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.parameters import Seed, check_count
from ..._core.inputs.quantile_names import Grid
from .._glossary import QINDEX_TERMS
from .._inputs import DeclaredGrid
from ._base import BaseIndex
from ._predictions import IndexClassifier, IndexRegressor
from ._terms import MAX_KNOTS, LinearTerm


@fill_docstrings(QINDEX_TERMS)
class LinearIndex(BaseIndex):
    _term = LinearTerm

    n_knots: int

    def weight_function(
        self,
        *,
        marker: str | None = None,
        probs: Grid | None = None,
        level: float = 0.95,
        unconditional: bool | str = "auto",
    ) -> pd.DataFrame:
        """Return beta(p) with pointwise intervals.

        It is on the link scale and in the direction of risk, before any sign adjustment or
        scaling: the linear predictor holds the mean over the grid of beta(p) Q(p).

        Parameters
        ----------
        {marker}
        probs : int or sequence of float, optional
            Where to evaluate it. By default, on the fitted grid.
        {level, unconditional}

        Returns
        -------
        DataFrame
            `marker`, `p`, `estimate`, `se`, `lower`, `upper`, `n_subjects` and, for a binary
            outcome, its `event`.
        """
        tables, inference = [], self._inference()
        for k in self._marker_positions(marker):
            p, curve = self._layout.markers[k].points(probs), self._model.terms[k].curve
            band = inference.band(k, curve.along_p(p), level, unconditional)
            tables.append(pd.DataFrame({"marker": self.markers_[k], "p": p, **band}))
        return pd.concat(tables, ignore_index=True).assign(**self._about_fit())

    def _suffix(self) -> str:
        return "qi"

    def _spline_sizes(self) -> tuple[int, ...]:
        return (check_count("n_knots", self.n_knots, 4 if self.basis == "ps" else 2, MAX_KNOTS),)


@fill_docstrings(QINDEX_TERMS)
class QuantileIndexRegressor(IndexRegressor, LinearIndex):
    """The linear quantile index (QI) of each marker, for any kind of outcome.

    A subject's index is the integral of beta(p) Q(p), where Q is its quantile function and the
    weight function beta is a penalised spline. `fit_transform` is cross-fitted.

    Parameters
    ----------
    {family, basis}
    n_knots : int, default=10
        The number of basis functions in p, at most 100. It is lowered to the size of a smaller
        grid.
    {ties, grid, select, keep_covariates, adjust_sign, standardize, pos_label, cv, random_state}

    Attributes
    ----------
    {markers_, signs_, family_, classes_, unique_times_, n_subjects_, separated_, converged_}
    {n_features_in_, feature_names_in_}

    References
    ----------
    {yi_index, wood}

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> model = QuantileIndexRegressor().fit(Q[:100], y[:100])
    >>> model.transform(Q[100:]).shape
    (100, 1)
    >>> round(model.score(Q[100:], y[100:]), 2)
    0.58
    """

    def __init__(
        self,
        *,
        family: str = "auto",
        basis: str = "cr",
        n_knots: int = 10,
        ties: str = "breslow",
        grid: DeclaredGrid = None,
        select: bool | str = "auto",
        keep_covariates: bool = False,
        adjust_sign: bool = True,
        standardize: bool = True,
        pos_label: Hashable | None = None,
        cv: FoldsLike = 5,
        random_state: Seed = 0,
    ) -> None:
        self.family = family
        self.basis = basis
        self.n_knots = n_knots
        self.ties = ties
        self.grid = grid
        self.select = select
        self.keep_covariates = keep_covariates
        self.adjust_sign = adjust_sign
        self.standardize = standardize
        self.pos_label = pos_label
        self.cv = cv
        self.random_state = random_state


@fill_docstrings(QINDEX_TERMS)
class QuantileIndexClassifier(IndexClassifier, LinearIndex):
    """`QuantileIndexRegressor` for a binary outcome, as a scikit-learn classifier.

    `score` is the AUC.

    Parameters
    ----------
    {basis}
    n_knots : int, default=10
        The number of basis functions in p, at most 100. It is lowered to the size of a smaller
        grid.
    {grid, select, keep_covariates, adjust_sign, standardize, pos_label, cv, random_state}

    Attributes
    ----------
    classes_ : ndarray
        The two labels, sorted.
    {markers_, signs_, n_subjects_, separated_, converged_, n_features_in_, feature_names_in_}

    References
    ----------
    {yi_index, wood}

    Examples
    --------
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> model = QuantileIndexClassifier().fit(Q, cohort.clinical["response"])
    >>> model.predict_proba(Q[:2]).round(2)
    array([[0.61, 0.39],
           [0.54, 0.46]])
    """

    def __init__(
        self,
        *,
        basis: str = "cr",
        n_knots: int = 10,
        grid: DeclaredGrid = None,
        select: bool | str = "auto",
        keep_covariates: bool = False,
        adjust_sign: bool = True,
        standardize: bool = True,
        pos_label: Hashable | None = None,
        cv: FoldsLike = 5,
        random_state: Seed = 0,
    ) -> None:
        self.basis = basis
        self.n_knots = n_knots
        self.grid = grid
        self.select = select
        self.keep_covariates = keep_covariates
        self.adjust_sign = adjust_sign
        self.standardize = standardize
        self.pos_label = pos_label
        self.cv = cv
        self.random_state = random_state

"""The nonlinear quantile index: the integral of F(p, Q(p))."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._core.crossfit import FoldsLike
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.parameters import Seed, check_count
from ..._core.inputs.quantile_names import Grid
from ..._core.inputs.tables import as_floats
from .._glossary import QINDEX_TERMS
from .._inputs import DeclaredGrid
from ._base import BaseIndex
from ._predictions import IndexClassifier, IndexRegressor
from ._terms import MAX_KNOTS, LinearTerm, SurfaceTerm

_SURFACE_POINTS = 50


@fill_docstrings(QINDEX_TERMS)
class NonlinearIndex(BaseIndex):
    _term = SurfaceTerm

    n_knots: int | tuple[int, int]

    def surface(
        self,
        *,
        marker: str | None = None,
        probs: Grid | None = None,
        values: ArrayLike | None = None,
        level: float = 0.95,
        unconditional: bool | str = "auto",
    ) -> pd.DataFrame:
        """Return F(p, q) with pointwise intervals, at every pair of `probs` and `values`.

        It is on the link scale and in the direction of risk, before any sign adjustment or
        scaling: the linear predictor holds the mean over the grid of F(p, Q(p)). At each p, F
        averages to zero over all the training quantiles or, with `select`, over those at that p.

        Parameters
        ----------
        {marker}
        probs : int or sequence of float, optional
            By default, the fitted grid.
        values : sequence of float, optional
            Intensities. By default, 50 that span the training quantiles.
        {level, unconditional}

        Returns
        -------
        DataFrame
            `marker`, `p`, `q`, `estimate`, `se`, `lower`, `upper`, `n_subjects`, and `in_range`,
            which is False where q lies outside the training subjects' quantiles at p. A binary
            outcome adds its `event`.
        """
        tables, inference, ranges = [], self._inference(), self.quantile_ranges_
        for k in self._marker_positions(marker):
            grid, term = self._layout.markers[k].grid, self._model.terms[k].curve
            assert not isinstance(term, LinearTerm)
            lowest, highest = ranges[self.markers_[k]].to_numpy().T
            along_p = self._layout.markers[k].points(probs)
            along_q = np.linspace(lowest.min(), highest.max(), _SURFACE_POINTS)
            if values is not None:
                along_q = as_floats(values, "values").ravel()
            p, q = np.repeat(along_p, len(along_q)), np.tile(along_q, len(along_p))
            band = inference.band(k, term.basis_at(p, q), level, unconditional)
            in_range = (q >= np.interp(p, grid, lowest)) & (q <= np.interp(p, grid, highest))
            in_range &= (p >= grid[0]) & (p <= grid[-1])
            tables.append(
                pd.DataFrame(
                    {"marker": self.markers_[k], "p": p, "q": q, **band, "in_range": in_range}
                )
            )
        return pd.concat(tables, ignore_index=True).assign(**self._about_fit())

    @property
    def quantile_ranges_(self) -> dict[str, pd.DataFrame]:
        """Per marker, the `lowest` and `highest` training quantile at each p, wild ones aside."""
        check_is_fitted(self)
        ranges = {}
        for marker, term in zip(self._layout.markers, self._model.terms, strict=True):
            lowest, highest = term.range
            index = pd.Index(marker.grid, name="p")
            ranges[marker.name] = pd.DataFrame({"lowest": lowest, "highest": highest}, index=index)
        return ranges

    def _suffix(self) -> str:
        return "nlqi"

    def _spline_sizes(self) -> tuple[int, ...]:
        sizes = np.ravel(self.n_knots).tolist()
        if len(sizes) not in (1, 2):
            raise ValueError(f"n_knots must be one integer or two, got {self.n_knots!r}.")
        minimum = 4 if self.basis == "ps" else 2
        return tuple(
            check_count("n_knots", size, minimum, MAX_KNOTS) for size in (sizes[0], sizes[-1])
        )


@fill_docstrings(QINDEX_TERMS)
class NonlinearQIndex(IndexRegressor, NonlinearIndex):
    """The nonlinear quantile index (nlQI) of each marker, for any kind of outcome.

    A subject's index is the integral of F(p, Q(p)), where Q is its quantile function and the
    surface F is a penalised tensor-product spline. `fit_transform` is cross-fitted.

    Parameters
    ----------
    {family, basis}
    n_knots : int or (int, int), default=5
        The number of basis functions in p and in q, each at most 100. Each is lowered to the number
        of distinct values, if that is smaller.
    {ties, grid, select, keep_covariates, adjust_sign, standardize, pos_label, cv, random_state}

    Attributes
    ----------
    {markers_, signs_, family_, classes_, unique_times_, n_subjects_, separated_, converged_}
    {n_features_in_, feature_names_in_}

    References
    ----------
    {yi_nonlinear, wood}

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> model = NonlinearQIndex().fit(Q[:100], y[:100])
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
        n_knots: int | tuple[int, int] = 5,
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
class NonlinearQIndexClassifier(IndexClassifier, NonlinearIndex):
    """`NonlinearQIndex` for a binary outcome, as a scikit-learn classifier.

    `score` is the AUC.

    Parameters
    ----------
    {basis}
    n_knots : int or (int, int), default=5
        The number of basis functions in p and in q, each at most 100. Each is lowered to the number
        of distinct values, if that is smaller.
    {grid, select, keep_covariates, adjust_sign, standardize, pos_label, cv, random_state}

    Attributes
    ----------
    classes_ : ndarray
        The two labels, sorted.
    {markers_, signs_, n_subjects_, separated_, converged_, n_features_in_, feature_names_in_}

    References
    ----------
    {yi_nonlinear, wood}

    Examples
    --------
    >>> from skbiomark.cells import cell_quantiles
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> model = NonlinearQIndexClassifier().fit(Q, cohort.clinical["response"])
    >>> model.predict_proba(Q[:2]).round(2)
    array([[0.61, 0.39],
           [0.54, 0.46]])
    """

    def __init__(
        self,
        *,
        basis: str = "cr",
        n_knots: int | tuple[int, int] = 5,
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

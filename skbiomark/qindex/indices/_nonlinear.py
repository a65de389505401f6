"""The nonlinear quantile index: the integral of F(p, Q(p))."""

from typing import Any

import numpy as np
import pandas as pd

from ..._core.inputs.parameters import Floats, as_floats, check_count
from ..._core.inputs.quantile_names import Grid, probability_grid
from ._base import BaseIndex
from ._inference import IndexInference
from ._predictions import IndexClassifier, IndexRegressor
from ._terms import SurfaceTerm

_SURFACE_POINTS = 50


class NonlinearIndex(BaseIndex):
    _term = SurfaceTerm
    _suffix = "nlqi"

    n_knots: int | tuple[int, int]

    def surface(
        self,
        *,
        marker: str | None = None,
        probs: Grid | None = None,
        values: Any = None,
        level: float = 0.95,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """Return F(p, q) with pointwise intervals, at every pair of `probs` and `values`.

        It is on the link scale and in the direction of risk, before any sign adjustment or
        scaling: the linear predictor holds the mean over the grid of F(p, Q(p)). At each p, F
        averages to zero over all the training quantiles.

        Parameters
        ----------
        marker : str, optional
            By default, every marker.
        probs : int or sequence of float, optional
            By default, the fitted grid.
        values : sequence of float, optional
            Intensities. By default, 50 that span the training quantiles.
        level : float
            The intervals' coverage.
        unconditional : bool
            Also allow for doubt about the amount of smoothing. These wider bands are
            conservative, but hold even if a real curve was too weak to survive the smoothing.

        Returns
        -------
        DataFrame
            `marker`, `p`, `q`, `estimate`, `se`, `lower`, `upper`, `n_subjects`, and `in_range`,
            which is False where q lies outside the training subjects' quantiles at p.
        """
        tables = []
        for k in self._marker_positions(marker):
            grid, term = self._layout.markers[k].grid, self._model.terms[k]
            assert isinstance(term, SurfaceTerm)
            lowest, highest = self.quantile_ranges_[self.markers_[k]].to_numpy().T
            along_p = grid if probs is None else probability_grid(probs)
            along_q = np.linspace(lowest.min(), highest.max(), _SURFACE_POINTS)
            if values is not None:
                along_q = as_floats(values, "values").ravel()
            p, q = np.repeat(along_p, len(along_q)), np.tile(along_q, len(along_p))
            band = IndexInference(self._model).band(k, term.basis_at(p, q), level, unconditional)
            in_range = (q >= np.interp(p, grid, lowest)) & (q <= np.interp(p, grid, highest))
            in_range &= (p >= grid[0]) & (p <= grid[-1])
            tables.append(
                pd.DataFrame(
                    {"marker": self.markers_[k], "p": p, "q": q, **band, "in_range": in_range}
                )
            )
        return pd.concat(tables, ignore_index=True).assign(n_subjects=self.n_subjects_)

    @property
    def quantile_ranges_(self) -> dict[str, pd.DataFrame]:
        """Per marker, the `lowest` and `highest` training quantile at each p."""
        return {
            marker.name: pd.DataFrame(
                {"lowest": lowest, "highest": highest}, index=pd.Index(marker.grid, name="p")
            )
            for marker, (lowest, highest) in zip(
                self._layout_of_fit().markers, self._ranges, strict=True
            )
        }

    def _record_quantiles(self, quantiles: list[Floats]) -> None:
        self._ranges = [(values.min(axis=0), values.max(axis=0)) for values in quantiles]

    def _spline_sizes(self) -> tuple[int, ...]:
        sizes = np.ravel(self.n_knots).tolist()
        if len(sizes) not in (1, 2):
            raise ValueError(f"n_knots must be one integer or two, got {self.n_knots!r}.")
        minimum = 4 if self.basis == "ps" else 2
        return tuple(check_count("n_knots", size, minimum) for size in (sizes[0], sizes[-1]))


class NonlinearQIndex(IndexRegressor, NonlinearIndex):
    """The nonlinear quantile index (nlQI) of each marker, for any kind of outcome.

    A subject's index is the integral of F(p, Q(p)), where Q is its quantile function and the
    surface F is a penalised tensor-product spline. `fit_transform` is cross-fitted.

    Parameters
    ----------
    family : {"auto", "cox", "binomial", "gaussian", "poisson"}
        "auto" is Cox for a survival outcome, binomial for labels or two distinct numbers, and
        otherwise Gaussian.
    basis : {"cr", "ps"}
        Cubic regression splines, or P-splines (evenly spaced B-splines with a penalty on second
        differences).
    n_knots : int or (int, int)
        The number of basis functions in p and in q. Each is lowered to the number of distinct
        values, if that is smaller.
    ties : {"breslow", "efron"}
        How the Cox likelihood treats tied event times.
    grid : None, "uniform" or sequence of float
        Declares that columns without names like ``Ki67@0.05`` are one marker's quantiles, at
        j / (m + 1) or at these probabilities.
    adjust_sign : bool
        Make each index rise with the marker's median intensity. If False, it rises with risk.
    standardize : bool
        Subtract the training median and divide by the training IQR. If False, each index is its
        marker's centred part of the linear predictor.
    cv : int, splitter, iterable of (train, test) or False
        The folds of `fit_transform`. A number gives shuffled folds, stratified on the event or
        class. False turns cross-fitting off.
    random_state : int, RandomState or None
        Seeds the folds.

    Attributes
    ----------
    markers_ : list of str
        The markers, in the order of the columns of `transform`.
    signs_ : ndarray
        Per marker, 1 if the index rises with risk and -1 if it falls.
    family_ : str
        The family that was fitted.
    classes_ : ndarray
        The two labels of a binary outcome; the second is the one modelled.
    unique_times_ : ndarray
        The distinct times of a survival outcome.
    n_subjects_ : int
        The number of training subjects with positive weight.
    separated_ : bool
        Whether the outcome was separated, so that a weak prior had to keep the fit finite.
    """

    def __init__(
        self,
        *,
        family: str = "auto",
        basis: str = "cr",
        n_knots: int | tuple[int, int] = 5,
        ties: str = "breslow",
        grid: Any = None,
        adjust_sign: bool = True,
        standardize: bool = True,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.family = family
        self.basis = basis
        self.n_knots = n_knots
        self.ties = ties
        self.grid = grid
        self.adjust_sign = adjust_sign
        self.standardize = standardize
        self.cv = cv
        self.random_state = random_state


class NonlinearQIndexClassifier(IndexClassifier, NonlinearIndex):
    """`NonlinearQIndex` for a binary outcome, as a scikit-learn classifier.

    It has the same parameters, less `family` and `ties`. `score` is the AUC.
    """

    def __init__(
        self,
        *,
        basis: str = "cr",
        n_knots: int | tuple[int, int] = 5,
        grid: Any = None,
        adjust_sign: bool = True,
        standardize: bool = True,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.basis = basis
        self.n_knots = n_knots
        self.grid = grid
        self.adjust_sign = adjust_sign
        self.standardize = standardize
        self.cv = cv
        self.random_state = random_state

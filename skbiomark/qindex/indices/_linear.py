"""The linear quantile index: the integral of beta(p) Q(p)."""

from typing import Any

import pandas as pd

from ..._core.inputs.parameters import check_count
from ..._core.inputs.quantile_names import Grid, probability_grid
from ._base import BaseIndex
from ._inference import IndexInference
from ._predictions import IndexClassifier, IndexRegressor
from ._terms import LinearTerm


class LinearIndex(BaseIndex):
    _term = LinearTerm
    _suffix = "qi"

    n_knots: int

    def weight_function(
        self,
        *,
        marker: str | None = None,
        probs: Grid | None = None,
        level: float = 0.95,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """Return beta(p) with pointwise intervals.

        It is on the link scale and in the direction of risk, before any sign adjustment or
        scaling: the linear predictor holds the mean over the grid of beta(p) Q(p).

        Parameters
        ----------
        marker : str, optional
            By default, every marker.
        probs : int or sequence of float, optional
            Where to evaluate it. By default, on the fitted grid.
        level : float
            The intervals' coverage.
        unconditional : bool
            Also allow for doubt about the amount of smoothing. These wider bands are
            conservative, but hold even if a real curve was too weak to survive the smoothing.

        Returns
        -------
        DataFrame
            `marker`, `p`, `estimate`, `se`, `lower`, `upper` and `n_subjects`.
        """
        tables = []
        for k in self._marker_positions(marker):
            p = self._layout.markers[k].grid if probs is None else probability_grid(probs)
            band = IndexInference(self._model).band(
                k, self._model.terms[k].along_p(p), level, unconditional
            )
            tables.append(pd.DataFrame({"marker": self.markers_[k], "p": p, **band}))
        return pd.concat(tables, ignore_index=True).assign(n_subjects=self.n_subjects_)

    def _spline_sizes(self) -> tuple[int, ...]:
        return (check_count("n_knots", self.n_knots, 4 if self.basis == "ps" else 2),)


class QuantileIndexRegressor(IndexRegressor, LinearIndex):
    """The linear quantile index (QI) of each marker, for any kind of outcome.

    A subject's index is the integral of beta(p) Q(p), where Q is its quantile function and the
    weight function beta is a penalised spline. `fit_transform` is cross-fitted.

    Parameters
    ----------
    family : {"auto", "cox", "binomial", "gaussian", "poisson"}
        "auto" is Cox for a survival outcome, binomial for labels or two distinct numbers, and
        otherwise Gaussian.
    basis : {"cr", "ps"}
        Cubic regression splines, or P-splines (evenly spaced B-splines with a penalty on second
        differences).
    n_knots : int
        The number of basis functions in p. It is lowered to the size of a smaller grid.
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
        n_knots: int = 10,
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


class QuantileIndexClassifier(IndexClassifier, LinearIndex):
    """`QuantileIndexRegressor` for a binary outcome, as a scikit-learn classifier.

    It has the same parameters, less `family` and `ties`. `score` is the AUC.
    """

    def __init__(
        self,
        *,
        basis: str = "cr",
        n_knots: int = 10,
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

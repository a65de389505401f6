"""Biomarkers from each subject's quantile function of single-cell intensities, and their tests."""

from ._curves import curve_columns
from .cutpoints._cutpoint import OptimalCutpoint
from .cutpoints._optimal_quantile import OptimalQuantile
from .indices._linear import QuantileIndexClassifier, QuantileIndexRegressor
from .indices._nonlinear import NonlinearQIndex, NonlinearQIndexClassifier
from .validation._cross_fit_test import cross_fit_test
from .validation._effect_table import effect_table
from .validation._optimism import optimism_corrected_effect
from .validation._screen import screen_markers

__all__ = [
    "NonlinearQIndex",
    "NonlinearQIndexClassifier",
    "OptimalCutpoint",
    "OptimalQuantile",
    "QuantileIndexClassifier",
    "QuantileIndexRegressor",
    "cross_fit_test",
    "curve_columns",
    "effect_table",
    "optimism_corrected_effect",
    "screen_markers",
]

"""Matplotlib pictures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from ._multiplex import contrasts, standard_curves, volcano
from ._plates import plate_heatmap
from ._qindex import importance, quantile_functions, surface, weight_function
from ._quantico import (
    coefficient_function,
    level1_selection,
    level2_selection,
    outlier_profile,
    quantile_band,
    slope_heatmap,
    slope_outliers,
)
from ._spatial import envelope
from ._titer import landscape, reverse_cumulative, titer_counts, titer_report
from ._validation import effect_by_quantile, forest, index_comparison, kaplan_meier

__all__ = [
    "coefficient_function",
    "contrasts",
    "effect_by_quantile",
    "envelope",
    "forest",
    "importance",
    "index_comparison",
    "kaplan_meier",
    "landscape",
    "level1_selection",
    "level2_selection",
    "outlier_profile",
    "plate_heatmap",
    "quantile_band",
    "quantile_functions",
    "reverse_cumulative",
    "slope_heatmap",
    "slope_outliers",
    "standard_curves",
    "surface",
    "titer_counts",
    "titer_report",
    "volcano",
    "weight_function",
]

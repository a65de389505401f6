"""Simulated cohorts, and the real one that the quantile indices were developed on."""

from ._cell_cohort import make_cell_cohort
from ._ki67 import fetch_ki67
from ._marker_panel import make_marker_panel
from ._multiplex import make_multiplex_study
from ._quantico import make_quantico
from ._titer_study import make_titer_study

__all__ = [
    "fetch_ki67",
    "make_cell_cohort",
    "make_marker_panel",
    "make_multiplex_study",
    "make_quantico",
    "make_titer_study",
]

"""From tables of single cells to one row per subject."""

from ._read import read_cells
from .nested._batches import BatchNormalizer
from .nested._nest import CellQuantiles, nest_cells
from .spatial._conditional_marks import conditional_mark_index
from .spatial._envelope import random_labeling_test
from .summaries._comparators import mean_intensity, share_above
from .summaries._counts import cell_counts
from .summaries._quantiles import cell_quantiles

__all__ = [
    "BatchNormalizer",
    "CellQuantiles",
    "cell_counts",
    "cell_quantiles",
    "conditional_mark_index",
    "mean_intensity",
    "nest_cells",
    "random_labeling_test",
    "read_cells",
    "share_above",
]

"""Summaries under frequency weights."""

import numpy as np

from ..._core.arrays import Floats


def weighted_quantiles(values: Floats, weight: Floats, probs: Floats) -> Floats:
    """For whole-number weights, `np.quantile` of the values repeated that many times."""
    order = np.argsort(values)
    values, weight = values[order], weight[order]
    reached = np.cumsum(weight)
    width = min(1.0, reached[-1] / len(weight))
    start = (probs * (reached[-1] - width))[:, None]
    # Average the values over a window of one subject's width on the scale of cumulative weight.
    overlap = np.minimum(reached, start + width) - np.maximum(reached - weight, start)
    return np.maximum(overlap, 0) @ values / width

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


def column_quantiles(columns: Floats, weight: Floats, probs: Floats) -> Floats:
    """Return `weighted_quantiles` of each column, in a row per probability."""
    if (weight != 1).any():
        return np.array([weighted_quantiles(column, weight, probs) for column in columns.T]).T
    ordered, position = np.sort(columns, axis=0), probs * (len(columns) - 1)
    below, above = ordered[position.astype(int)], ordered[np.ceil(position).astype(int)]
    return below + (position % 1)[:, None] * (above - below)

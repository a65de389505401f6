"""Select Level 2 effects at a Bayesian false discovery rate, and find outlying slopes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core.arrays import Floats
from ._layout import Kind, SlopeLayout


def bayesian_fdr(probabilities: Floats, fdr: float) -> NDArray[np.bool_]:
    """Select the most probable effects, as many as keep their mean chance of being false <= fdr.

    Equal probabilities are selected together or not at all.
    """
    values, counts = np.unique(-probabilities, return_counts=True)
    rates = np.cumsum((1 + values) * counts) / np.cumsum(counts)
    passing = -values[(rates <= fdr + 1e-12) & (values < 0)]
    return probabilities >= passing.min(initial=np.inf)


def level2_effects(
    layout: SlopeLayout, inclusion: Floats, fdr: float, intercept: bool
) -> pd.DataFrame:
    """Return one quantile's rows of `QuanticoRegressor.level2_table`."""
    blocks = layout.blocks
    is_shown = (blocks["kind"] == Kind.LINEAR) & (intercept | (blocks["slope"] > 0))
    at = np.flatnonzero(is_shown)
    linear = inclusion[at]
    nonlinear = np.append(inclusion * (blocks["kind"] == Kind.NONLINEAR), 0)[at + 1]
    larger = np.maximum(linear, nonlinear)
    selected = bayesian_fdr(larger, fdr)
    kind = np.select(
        [~selected, np.minimum(linear, nonlinear) > 0.5, linear == larger],
        ["none", "both", "linear"],
        "nonlinear",
    )
    slope_names, level2_names = layout.slope_names, layout.level2_names
    return pd.DataFrame(
        {
            "level1": [slope_names[j] for j in blocks["slope"][at]],
            "level2": [level2_names[k] for k in blocks["level2"][at]],
            "p_linear": linear,
            "p_nonlinear": nonlinear,
            "kind": kind,
            "selected": selected,
        }
    )


def outside_whiskers(slopes: Floats, whisker: float) -> NDArray[np.int8]:
    """Apply the box-plot rule along the last axis: -1 below the fences, 1 above, else 0."""
    low, high = np.quantile(slopes, [0.25, 0.75], axis=-1, keepdims=True)
    # Slopes that differ only by rounding error are equal.
    reach = whisker * (high - low) + 1e-9 * np.abs(high)
    return (slopes > high + reach).astype(np.int8) - (slopes < low - reach)

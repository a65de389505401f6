"""The spike-and-slab prior, on the standard scale, in the form that the kernel reads."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core.arrays import Floats
from ._layout import Kind

# A block's variance t is inverse gamma with this shape, and the threshold gamma with that.
SLAB_SHAPE = 5.0
THRESHOLD_SHAPE = 4.0
# The shape and rate of the Laplace scale's inverse gamma prior, where it is sampled.
SCALE_PRIOR = (1.0, 0.01)
# The root mean square of an included block by kind, in the intercept and in a slope.
INTERCEPT_SIZES = (10.0, 0.5, 0.25)
SLOPE_SIZES = (0.5, 0.25, 0.125)


@dataclass(frozen=True)
class SpikeSlabPrior:
    """`blocks` holds the kernel's records, and `rates` the beta prior of each group's rate.

    A constant is the parent of its slope's linear blocks, and a linear block of its nonlinear
    sibling. A block's group depends on whether its parent is included.
    """

    blocks: NDArray[Any]
    rates: Floats

    @classmethod
    def on(cls, blocks: pd.DataFrame) -> Self:
        kind, slope, at = blocks["kind"].to_numpy(), blocks["slope"].to_numpy(), blocks.index
        is_linear, is_nonlinear = kind == Kind.LINEAR, kind == Kind.NONLINEAR
        in_slope = slope > 0
        n_pairs = max((is_linear & in_slope).sum(), 1)
        n_level2 = max((is_linear & ~in_slope).sum(), 1)
        per_slope = n_pairs / max(len(set(slope[is_linear & in_slope])), 1)
        # Each group's members, and the second parameter of its Beta(1, b) without and with parent.
        families = [
            (kind == Kind.CONSTANT, 3, 3),
            (is_linear & ~in_slope, n_level2, n_level2),
            (is_nonlinear & ~in_slope, 3 * n_level2, 2),
            (is_linear & in_slope, 10 * n_pairs, 2 * per_slope),
            (is_nonlinear & in_slope, 10 * n_pairs, 2),
        ]
        family = np.argmax([members for members, *_ in families], axis=0)
        size = np.where(in_slope, np.take(SLOPE_SIZES, kind), np.take(INTERCEPT_SIZES, kind))
        records = blocks[["slope", "basis", "size", "offset", "kind"]].assign(
            parent=np.select([is_linear, is_nonlinear], [slope.searchsorted(slope), at - 1], -1),
            sibling=np.select([np.roll(is_nonlinear, -1), is_nonlinear], [at + 1, at - 1], -1),
            group_without_parent=2 * family,
            group_with_parent=2 * family + 1,
            forced=at == 0,
        )
        # E(eta^2) is slab / (shape - 1), and E(xi^2) is 2.
        records = records.astype(np.intp).assign(slab=size**2 * (SLAB_SHAPE - 1) / 2)
        rates = np.array([(1.0, b) for _, *both in families for b in both])
        return cls(np.asarray(records.to_records(index=False)), rates)

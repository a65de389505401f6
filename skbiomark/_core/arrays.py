"""The arrays that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.intp]


def is_constant_within(values: NDArray[Any], units: Positions) -> bool:
    """Tell whether all the rows of each unit have one value."""
    example = np.zeros(units.max() + 1, np.intp)
    example[units] = np.arange(len(units))
    return np.array_equal(values, values[example[units]])

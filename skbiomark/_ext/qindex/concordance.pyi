import numpy as np
from numpy.typing import NDArray

def count_pairs(
    rank: NDArray[np.intp],
    first_event: NDArray[np.intp],
    size: NDArray[np.intp],
    weight: NDArray[np.float64],
) -> tuple[float, float]: ...

import numpy as np
from numpy.typing import NDArray

def count_pairs(
    rank: NDArray[np.intp],
    time: NDArray[np.float64],
    event: NDArray[np.bool_],
    weight: NDArray[np.float64],
) -> tuple[float, float]: ...

import numpy as np
from numpy.typing import NDArray

def order_statistics(
    values: NDArray[np.floating],
    starts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    ranks: NDArray[np.int64],
    rank_rows: NDArray[np.int64],
) -> NDArray[np.float64]: ...
def all_finite_above(values: NDArray[np.floating], floor: float) -> bool: ...

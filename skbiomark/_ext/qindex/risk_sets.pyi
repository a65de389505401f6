import numpy as np
from numpy.typing import NDArray

def find_risk_sets(
    time: NDArray[np.float64], event: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]: ...

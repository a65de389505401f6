import numpy as np
from numpy.typing import NDArray

def fit_logistic(
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    count: NDArray[np.float64],
    rising: bool,
    asymmetric: bool,
    least_power: float,
    most_power: float,
    floor: float,
) -> tuple[float, float, float, float, float, float]: ...

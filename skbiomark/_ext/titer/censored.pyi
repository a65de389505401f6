import numpy as np
from numpy.typing import NDArray

def interval_terms(
    lower: NDArray[np.float64], upper: NDArray[np.float64], is_gamma: bool, log_dispersion: float
) -> NDArray[np.float64]: ...

import numpy as np
from numpy.typing import NDArray

from .likelihood import Likelihood

_Floats = NDArray[np.float64]

def fit_each_column(
    likelihood: Likelihood, ridge: _Floats, columns: _Floats, start: _Floats, tolerance: float
) -> _Floats: ...

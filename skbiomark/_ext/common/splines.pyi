import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def evaluate_basis(breaks: _Floats, pieces: _Floats, x: _Floats) -> _Floats: ...
def integrate_tensor(
    breaks: _Floats, pieces: _Floats, quantiles: _Floats, grid_weights: _Floats
) -> _Floats: ...

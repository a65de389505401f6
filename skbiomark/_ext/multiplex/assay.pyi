import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def mean_and_variance(frame: _Floats, draws: _Floats, x: _Floats) -> tuple[_Floats, _Floats]: ...
def sample_log_likelihood(
    frames: _Floats, draws: _Floats, points: object, nodes: _Floats, df: float
) -> _Floats: ...

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Pairs = NDArray[np.int32]
_Weights = NDArray[np.float32]

N_LANES: int
CORRECTIONS: tuple[str, ...]

def measure_pairs(
    points: _Floats, pairs: _Pairs, width: float, height: float, correction: str
) -> tuple[_Floats, _Weights]: ...
def sum_products(
    pairs: _Pairs, distance: _Floats, weight: _Weights, radii: _Floats, marks: _Floats
) -> _Floats: ...
def bin_moments(
    pairs: _Pairs, distance: _Floats, weight: _Weights, radii: _Floats, marks: _Floats
) -> _Floats: ...

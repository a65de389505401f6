import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Rows = NDArray[np.intp]

def best_splits(
    ordered: _Floats,
    order: _Rows,
    count: _Floats,
    response: _Floats,
    exposure: _Floats,
    min_count: float,
    deviance: bool,
) -> _Floats: ...
def deal_outcomes(
    event: NDArray[np.bool_], failing_order: _Rows, leaving_order: _Rows
) -> _Rows: ...

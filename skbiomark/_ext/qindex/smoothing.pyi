import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class LocalCriterion:
    def __init__(self, penalties: _Floats, residual_df: float) -> None: ...
    def expand_at(
        self,
        coef: _Floats,
        loss: float,
        gradient: _Floats,
        hessian: _Floats,
        trace_gradient: _Floats,
    ) -> None: ...
    def value(self, log_smoothing: _Floats) -> tuple[float, _Floats]: ...
    def derivatives(self, log_smoothing: _Floats) -> tuple[_Floats, _Floats]: ...

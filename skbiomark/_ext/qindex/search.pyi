import numpy as np
from numpy.typing import NDArray

from .likelihood import Likelihood

_Floats = NDArray[np.float64]

def balance_points(information: _Floats, penalty: _Floats) -> _Floats: ...

class Search:
    def __init__(
        self,
        likelihood: Likelihood,
        ridge: _Floats,
        penalties: _Floats,
        residual_df: float,
        separated: bool,
    ) -> None: ...
    def run(
        self, null_coef: _Floats
    ) -> tuple[_Floats, float, _Floats, _Floats, _Floats, float, bool] | None: ...

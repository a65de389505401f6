import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class TiterRows:
    n_rows: int
    n_parameters: int
    def __init__(
        self,
        matrix: _Floats,
        lower: _Floats,
        upper: _Floats,
        weight: _Floats,
        is_gamma: bool,
        latent: tuple[_Floats, NDArray[np.intp], _Floats, _Floats] | None = None,
        uses: float = 1,
        fineness: float = 3,
    ) -> None: ...
    def set_parameters(self, parameters: _Floats) -> bool: ...
    def value_and_gradient(self) -> tuple[float, _Floats]: ...
    def newton_terms(self) -> tuple[float, _Floats, _Floats]: ...
    def offset_terms(self, offsets: _Floats) -> tuple[float, _Floats]: ...
    def differentiate(
        self,
        offsets: _Floats,
        c0: float,
        c1: _Floats,
        c2: _Floats,
        cluster: NDArray[np.intp] | None = None,
    ) -> tuple[_Floats, _Floats]: ...

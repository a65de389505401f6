from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.nuts import LogDensity
from .rows import TiterRows

_Floats = NDArray[np.float64]

class TiterPosterior(LogDensity):
    def __init__(
        self,
        rows: TiterRows,
        mode: _Floats,
        root: _Floats,
        precision: _Floats,
        linear: _Floats,
        powers: _Floats,
        effects: tuple[NDArray[Any], ...] | None = None,
    ) -> None: ...
    def transform(self, positions: _Floats) -> _Floats: ...

import numpy as np
from numpy.typing import NDArray

from .rows import TiterRows

_Floats = NDArray[np.float64]
_Ints = NDArray[np.intp]

class Curvature:
    def __init__(
        self,
        index: _Ints,
        size: int,
        pair: _Ints,
        pair_start: _Ints,
        pair_effect: _Ints,
        n_rest: int,
    ) -> None: ...
    def expand(self, z: _Floats, effects: _Floats) -> _Floats: ...
    def contract(self, z: _Floats, values: _Floats) -> _Floats: ...
    def factor(self, z: _Floats, weight: _Floats) -> float: ...
    def solve(self, vector: _Floats) -> _Floats: ...
    def invert(self, z: _Floats) -> tuple[_Floats, _Floats, _Floats]: ...

def integrate_groups(
    rows: TiterRows,
    members: _Ints,
    group_start: _Ints,
    z: _Floats,
    modes: _Floats,
    roots: _Floats,
    nodes: _Floats,
    log_rule: _Floats,
) -> tuple[float, _Floats, _Floats, _Floats]: ...

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

STATISTICS: tuple[str, ...]

class LogDensity:
    size: int
    def __call__(self, position: _Floats) -> tuple[float, _Floats]: ...

class CallableDensity(LogDensity):
    def __init__(self, function: Callable[[_Floats], tuple[float, _Floats]], size: int) -> None: ...

class Nuts:
    step_size: float
    target_acceptance: float
    max_depth: int
    def __init__(
        self, density: LogDensity, start: _Floats, bit_generator: np.random.BitGenerator
    ) -> None: ...
    def set_metric(self, roots: Sequence[_Floats], scales: _Floats) -> None: ...
    def settle_step_size(self) -> None: ...
    def run(self, count: int, tune: bool) -> tuple[_Floats, _Floats, _Floats]: ...

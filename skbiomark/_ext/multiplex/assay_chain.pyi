import numpy as np
from numpy.typing import NDArray

from .assay_wells import Wells

_Floats = NDArray[np.float64]

class AssayChain:
    wells: Wells
    def __init__(
        self,
        plates: object,
        layout: object,
        model: object,
        df: float,
        curve_start: _Floats,
        population_start: _Floats | None,
        steps: _Floats,
        rng: np.random.Generator,
    ) -> None: ...
    def adopt(self, shapes: object, blocks: object, schedule: object) -> None: ...
    def run(self, count: int, n_sweeps: int, rate: float) -> _Floats: ...

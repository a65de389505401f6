import numpy as np
from numpy.typing import NDArray

from ..common.nuts import LogDensity

class AssayPosterior(LogDensity):
    def __init__(
        self, plates: object, standards: object, lattice: object, population: object, df: float
    ) -> None: ...

def unfold_means(
    folded: NDArray[np.float64], limits: NDArray[np.float64]
) -> NDArray[np.float64]: ...

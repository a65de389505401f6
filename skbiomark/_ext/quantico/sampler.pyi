from typing import Any

import numpy as np
from numpy.typing import NDArray

class QuantileSampler:
    scale: float
    threshold: float
    def __init__(
        self,
        y: NDArray[np.float64],
        level1: NDArray[np.float64],
        basis: NDArray[np.float64],
        blocks: NDArray[Any],
        rate_prior: NDArray[np.float64],
        *,
        quantile: float,
        slab_shape: float,
        scale: float,
        hot_scale: float,
        scale_prior: tuple[float, float] | None,
        threshold: float,
        threshold_prior: tuple[float, float] | None,
        capacity: int,
        bit_generator: np.random.BitGenerator,
    ) -> None: ...
    @property
    def residuals(self) -> NDArray[np.float64]: ...
    @property
    def is_cooling(self) -> bool: ...
    def warm_up(self, n_sweeps: int) -> None: ...
    def sample(
        self, n_draws: int, thinning: int, watched: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...

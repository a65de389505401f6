"""The increasing functions that may be applied to intensities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core.inputs.parameters import check_choice, check_number

# Each function, the value that intensities must exceed, and what to use if they do not.
_FUNCTIONS = {
    "log": (np.log, 0, "transform='log1p' or 'asinh'"),
    "log1p": (np.log1p, -1, "transform='asinh'"),
    "asinh": (np.arcsinh, -np.inf, ""),
}


@dataclass(frozen=True)
class Scale:
    """Since it keeps order, it is applied to the few selected values, not to every cell."""

    transform: str | None = None
    cofactor: float = 1.0

    def __post_init__(self) -> None:
        if self.transform is not None:
            check_choice("transform", self.transform, list(_FUNCTIONS))
        check_number("cofactor", self.cofactor)
        if self.cofactor != 1 and self.transform != "asinh":
            raise ValueError("cofactor applies only to transform='asinh'.")

    @property
    def floor(self) -> float:
        return _FUNCTIONS[self.transform][1] if self.transform else -np.inf

    @property
    def alternatives(self) -> str:
        return _FUNCTIONS[self.transform][2] if self.transform else ""

    def __call__(self, values: NDArray[np.floating]) -> NDArray[np.floating]:
        if self.transform is None:
            return values
        return _FUNCTIONS[self.transform][0](np.divide(values, self.cofactor, dtype=np.float64))

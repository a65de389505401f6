from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def read_fields(
    chunk: bytes,
    width: int,
    numbers: Sequence[int],
    texts: Sequence[int],
    delimiter: str,
    decimal: str | None,
    missing: Sequence[str],
) -> (
    tuple[
        list[NDArray[np.float64]],
        list[tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[np.int32]]],
    ]
    | None
): ...

import numpy as np
from numpy.typing import NDArray

def regroup(
    values: NDArray[np.floating], codes: NDArray[np.int32], starts: NDArray[np.int64]
) -> NDArray[np.floating]: ...
def count_codes(codes: NDArray[np.int32], n_groups: int) -> NDArray[np.int64]: ...
def number_small_ids(
    ids: NDArray[np.int64], lowest: int, highest: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...

import numpy as np
from numpy.typing import NDArray

class Wells:
    @property
    def log_concentrations(self) -> NDArray[np.float64]: ...
    @property
    def sample_information(self) -> NDArray[np.float64]: ...

"""The simulation design of the QUANTICO paper."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._core.arrays import Floats
from .._core.docstrings import fill_docstrings
from .._core.inputs.parameters import Seed, check_count, check_fraction, make_generator
from .._core.inputs.quantile_names import quantile_name
from ._glossary import SIMULATOR_TERMS


@fill_docstrings(SIMULATOR_TERMS)
def make_quantico(
    n_subjects: int = 200,
    *,
    n_level1: int = 5,
    n_level2: int = 6,
    quantiles: float | Sequence[float] = (0.1, 0.3, 0.7, 0.9),
    random_state: Seed = None,
) -> Bunch:
    """Simulate a response whose slopes differ by patient and by quantile.

    All covariates are independent and uniform on (0, 1). M1 modifies the slope of T1, and M2 that
    of T2. T3 acts only above the median, where the quantile function jumps. The rest are noise.

    Parameters
    ----------
    n_subjects : int, default=200
        The number of rows.
    n_level1 : int, default=5
        The number of columns T1, T2 and so on, at least 3.
    n_level2 : int, default=6
        The number of columns M1, M2 and so on, at least 2.
    quantiles : float or sequence, default=(0.1, 0.3, 0.7, 0.9)
        Where to report the truth.
    {random_state}

    Returns
    -------
    Bunch
        `X`, `y`, the column names `level1` and `level2`, the `true_quantiles` with a column per
        quantile, and the `true_slopes` in columns such as ``T1@0.1``.

    References
    ----------
    {quantico}

    Examples
    --------
    >>> data = make_quantico(random_state=0)
    >>> data.X.shape, data.level1
    ((200, 11), ['T1', 'T2', 'T3', 'T4', 'T5'])
    """
    n_subjects = check_count("n_subjects", n_subjects)
    level1 = [f"T{j + 1}" for j in range(check_count("n_level1", n_level1, 3))]
    level2 = [f"M{k + 1}" for k in range(check_count("n_level2", n_level2, 2))]
    levels = [check_fraction("Each of quantiles", q) for q in np.atleast_1d(quantiles).tolist()]
    rng = make_generator(random_state)
    T, M = rng.random((n_subjects, n_level1)), rng.random((n_subjects, n_level2))

    def slopes(u: Floats | float) -> Floats:
        upper = np.greater(u, 0.5)
        values = np.zeros_like(T)
        values[:, 0] = 10 * M[:, 0] ** 2 + 3 * np.exp(M[:, 0]) + np.log1p(u**2)
        values[:, 1] = (7 + 2 * upper) * np.log1p(5 * M[:, 1])
        values[:, 1] += (1 + upper) * np.sin(np.pi * u / 2) + 1
        values[:, 2] = upper * (5 + 6 * u**2)
        return values

    def quantile(u: Floats | float) -> Floats:
        return 2 * u + (slopes(u) * T).sum(axis=1)

    true_slopes = np.stack([slopes(u) for u in levels], axis=2).reshape(n_subjects, -1)
    return Bunch(
        X=pd.DataFrame(np.hstack([T, M]), columns=level1 + level2),
        y=pd.Series(quantile(rng.random(n_subjects)), name="y"),
        level1=level1,
        level2=level2,
        true_quantiles=pd.DataFrame({u: quantile(u) for u in levels}),
        true_slopes=pd.DataFrame(
            true_slopes, columns=[quantile_name(name, u) for name in level1 for u in levels]
        ),
    )

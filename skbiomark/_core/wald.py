"""Wald tests and intervals."""

import numpy as np
from scipy import special

from .arrays import Floats
from .inputs.parameters import check_fraction


def critical_value(level: float, residual_df: float = np.inf) -> float:
    return float(special.stdtrit(residual_df, (1 + check_fraction("level", level)) / 2))


def wald_columns(
    estimate: Floats, se: Floats, level: float, residual_df: float = np.inf
) -> dict[str, Floats]:
    margin = critical_value(level, residual_df) * se
    return {"estimate": estimate, "se": se, "lower": estimate - margin, "upper": estimate + margin}


def chi_square_tail(statistic: Floats | float, df: int, residual_df: float = np.inf) -> Floats:
    """The chi-square tail, or the F tail if the scale was estimated."""
    if np.isinf(residual_df):
        return special.chdtrc(df, statistic)
    return special.fdtrc(df, residual_df, statistic / df)

"""The margin of a non-inferiority comparison."""

from .parsing._series import check_titer


def ratio_bound(parameter: str, margin: float) -> float:
    """The ratio that a lower limit must exceed. A margin of 1.5 may also be given as 1 / 1.5."""
    return min(check_titer(parameter, margin), 1 / margin)

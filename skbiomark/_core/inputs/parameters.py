"""Check the parameters of estimators and functions, and turn `random_state` into seeds."""

from collections.abc import Collection
from contextlib import suppress
from math import inf, isnan
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from ..messages import name_some

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
Closed: TypeAlias = Literal["neither", "left", "right", "both"]

_LARGEST_SEED = 2**31 - 1


def check_choice(parameter: str, value: object, choices: Collection[object]) -> None:
    if isinstance(value, np.ndarray) or value not in list(choices):
        raise ValueError(
            f"{parameter} must be one of [{name_some(choices, most=20)}], got {value!r}."
        )


def check_flag(parameter: str, value: object) -> None:
    check_choice(parameter, value, (True, False))


def check_count(parameter: str, value: Any, minimum: int = 1, maximum: float = inf) -> int:
    if not _is_within(value, Integral, minimum, maximum, "both"):
        limit = "" if maximum == inf else f" and at most {maximum:,}"
        raise ValueError(
            f"{parameter} must be an integer of at least {minimum}{limit}, got {value!r}."
        )
    return int(value)


def check_number(
    parameter: str, value: Any, low: float = 0, high: float = inf, closed: Closed = "neither"
) -> float:
    """Return a number between `low` and `high`: by default, a positive and finite one."""
    if not _is_within(value, Real, low, high, closed):
        raise ValueError(f"{parameter} must be {_describe(low, high, closed)}, got {value!r}.")
    return float(value)


def check_fraction(parameter: str, value: Any) -> float:
    return check_number(parameter, value, 0, 1)


def _is_within(value: Any, kind: type, low: float, high: float, closed: Closed) -> bool:
    with suppress(TypeError, ValueError, OverflowError):
        check_scalar(value, "value", kind, min_val=low, max_val=high, include_boundaries=closed)
        return not isinstance(value, bool) and not isnan(value)
    return False


def _describe(low: float, high: float, closed: Closed) -> str:
    has_low, has_high = closed in ("left", "both"), closed in ("right", "both")
    if (low, high, closed) == (0, inf, "neither"):
        return "a positive number"
    if high < inf and closed == "neither":
        return f"a number strictly between {low:g} and {high:g}"
    start = f"of at least {low:g}" if has_low else f"above {low:g}"
    if high == inf:
        return f"a number {start}, or np.inf" if has_high else f"a finite number {start}"
    return f"a number {start} and {'at most' if has_high else 'below'} {high:g}"


def draw_seed(random_state: Seed) -> int:
    """Turn `random_state` into one number, from which all of a fit's streams spawn."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_LARGEST_SEED))
    return int(check_random_state(random_state).randint(_LARGEST_SEED))


def as_splitter_seed(random_state: Seed) -> int | np.random.RandomState | None:
    """scikit-learn's splitters take any seed but a Generator."""
    if isinstance(random_state, np.random.Generator):
        return draw_seed(random_state)
    return random_state


def make_generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(draw_seed(random_state))
    return np.random.default_rng(random_state)

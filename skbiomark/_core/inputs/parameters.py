"""Checks of parameters and of per-subject arrays, with messages that name the subject."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def check_choice(parameter: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{parameter} must be one of {list(choices)}, got {value!r}.")


def check_count(parameter: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{parameter} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def check_fraction(parameter: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{parameter} must lie strictly between 0 and 1, got {value!r}.")
    return float(value)


def refuse_subjects(faulty: NDArray[np.bool_], subjects: pd.Index, problem: str) -> None:
    """Raise "<problem> for 2 subjects: 'a', 'b'." if any subject is at fault."""
    if faulty.any():
        labels = subjects[faulty].tolist()
        shown = ", ".join(map(repr, labels[:5])) + (", ..." if len(labels) > 5 else "")
        raise ValueError(f"{problem} for {len(labels)} subject{'s' * (len(labels) > 1)}: {shown}.")


def check_same_subjects(subjects: pd.Index, values: Any, name: str) -> None:
    """Refuse `values` unless they have one row per subject, under the same labels if any."""
    if len(values) != len(subjects):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(subjects)} rows and {name} "
            f"has {len(values)}."
        )
    if not isinstance(values, pd.Series | pd.DataFrame) or _is_default(subjects):
        return
    if not subjects.equals(values.index):
        for row, (ours, theirs) in enumerate(zip(subjects, values.index, strict=True)):
            if ours != theirs:
                raise ValueError(
                    f"X and {name} are labelled differently: row {row} is {ours!r} in X and "
                    f"{theirs!r} in {name}. Build X with order={name}.index, or pass "
                    f"{name}.loc[X.index]."
                )


def _is_default(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and (index.start, index.step, index.name) == (
        0,
        1,
        None,
    )


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Convert one column to floats, with NaN for what is missing."""
    array = np.asarray(values)
    if array.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    try:
        if array.dtype == object:
            array = np.where(pd.isna(array), np.nan, array)
        return np.ascontiguousarray(array, dtype=float)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def read_sample_weight(sample_weight: Any, subjects: pd.Index) -> Floats:
    if sample_weight is None:
        return np.ones(len(subjects))
    if np.ndim(np.asarray(sample_weight)) != 1:
        raise ValueError("sample_weight must be one-dimensional, with a weight per subject.")
    weight = as_floats(sample_weight, "sample_weight")
    check_same_subjects(
        subjects, sample_weight if isinstance(sample_weight, pd.Series) else weight, "sample_weight"
    )
    refuse_subjects(
        ~np.isfinite(weight) | (weight < 0), subjects, "sample_weight is negative or not finite"
    )
    if not weight.any():
        raise ValueError("Every sample weight is zero.")
    return weight

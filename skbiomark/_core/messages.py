"""Word errors and warnings, and point warnings at the user's own line."""

import sys
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Pipelines and parallel jobs call us on the user's behalf.
_LIBRARIES = ("skbiomark", "sklearn", "joblib")


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line of the user's code, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def name_some(labels: Iterable[object], *, most: int = 5, quote: bool = True) -> str:
    """List the first few labels."""
    items = list(labels)
    shown = [label.item() if isinstance(label, np.generic) else label for label in items[:most]]
    listed = ", ".join(map(repr if quote else str, shown))
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"


def count_of(count: int, noun: str) -> str:
    """Spell "1 subject" or "2 subjects"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def refuse_subjects(faulty: NDArray[np.bool_], subjects: pd.Index, problem: str) -> None:
    """Raise "<problem> for 2 subjects: 'a', 'b'." if any subject is at fault."""
    if faulty.any():
        labels = subjects[faulty].tolist()
        raise ValueError(f"{problem} for {count_of(len(labels), 'subject')}: {name_some(labels)}.")

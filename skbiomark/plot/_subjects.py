"""Pick a marker, and sort subjects into groups to colour."""

from typing import Any

import numpy as np
import pandas as pd

from .._core.inputs.outcomes import read_outcome
from .._core.inputs.parameters import check_choice


def one_marker(marker: str | None, names: list[str]) -> str:
    if marker is None and len(names) == 1:
        return names[0]
    check_choice("marker", marker, names)
    return str(marker)


def outcome_groups(y: Any, subjects: pd.Index) -> dict[Any, np.ndarray]:
    outcome = read_outcome(y, subjects)
    if outcome.is_discrete:
        labels = (
            ["Censored", "Event"] if outcome.labels is None else outcome.labels.classes.tolist()
        )
        name = getattr(y, "name", None)
        prefix = "" if name is None else f"{name}: "
        return {f"{prefix}{label}": outcome.response == k for k, label in enumerate(labels)}
    low, high = np.quantile(outcome.response, [1 / 3, 2 / 3])
    third = np.searchsorted([low, high], outcome.response)
    labels = [f"up to {low:.3g}", f"{low:.3g} to {high:.3g}", f"over {high:.3g}"]
    return {
        f"{getattr(y, 'name', None) or 'y'} {text}": third == k for k, text in enumerate(labels)
    }

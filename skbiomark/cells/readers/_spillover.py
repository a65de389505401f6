"""Spillover matrices, from an FCS file's keywords or from the caller."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.messages import name_some

_KEYWORDS = ("spillover", "spill")
_REMEDY = "Pass a matrix as `compensate`, or compensate=False for the values as stored."
# How FlowJo names a channel that it has compensated. It leaves the matrix in the file.
_COMPENSATED = re.compile(r"(?:FJ)?Comp-(.+)|<(.+)>")
_WORST_CONDITION = 1e8


@dataclass(frozen=True)
class Compensation:
    channels: list[int]
    inverse: NDArray[np.floating]

    def apply(self, events: NDArray[np.float64]) -> None:
        events[:, self.channels] = events[:, self.channels] @ self.inverse


def find_compensation(
    compensate: Any, text: Mapping[str, str], detectors: Sequence[str], headings: Sequence[str]
) -> Compensation | None:
    """`compensate` is a flag or a matrix, whose rows are dyes and whose columns are detectors."""
    if isinstance(compensate, pd.DataFrame):
        return _checked(*_labelled(compensate), detectors, headings)
    if np.ndim(compensate) == 0 and not compensate:
        return None
    names, numbers = stored_spillover(text)
    if np.ndim(compensate):
        if np.shape(compensate) != (len(names), len(names)):
            raise ValueError(
                f"compensate has the shape {np.shape(compensate)}, but the file lists spillover "
                f"for {len(names)} channels. Pass a DataFrame whose columns name its channels."
            )
        return _checked(names, compensate, detectors, headings)
    done = {m[1] or m[2] for m in map(_COMPENSATED.fullmatch, detectors) if m}
    if not numbers or (done and not set(names) <= set(detectors)):
        return None
    if len(numbers) != len(names) ** 2:
        raise ValueError(
            f"Its spillover matrix has {len(numbers)} values for {len(names)} channels. {_REMEDY}"
        )
    return _checked(names, np.reshape(numbers, (len(names), -1)), detectors, headings)


def stored_spillover(text: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the channels and the values, row by row. Some instruments write only the channels."""
    written = next(filter(None, (text.get(keyword, "").strip(" ,") for keyword in _KEYWORDS)), "0")
    count, *fields = (field.strip() for field in written.split(","))
    if not re.fullmatch("[0-9]{1,5}", count):
        raise ValueError(f"Its spillover matrix begins with {count!r:.40}, not a count. {_REMEDY}")
    return fields[: int(count)], fields[int(count) :]


def _labelled(matrix: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    if matrix.index.is_unique and set(matrix.index) == set(matrix.columns):
        matrix = matrix.loc[matrix.columns]
    # FlowJo writes "detector :: stain".
    return [str(name).partition(" :: ")[0].strip() for name in matrix.columns], matrix


def _checked(
    names: list[str], values: Any, detectors: Sequence[str], headings: Sequence[str]
) -> Compensation | None:
    try:
        matrix = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"The spillover matrix holds more than numbers. {_REMEDY}") from None
    if matrix.shape != (len(names), len(names)) or not names:
        raise ValueError(f"The spillover matrix has the shape {matrix.shape}, and must be square.")
    if np.array_equal(matrix, np.eye(len(names))):
        return None
    # Beckman Coulter's instruments number the channels instead of naming them.
    numbers = [str(at + 1) for at in range(len(detectors))]
    known = {n.strip(): at for each in (numbers, headings, detectors) for at, n in enumerate(each)}
    if absent := [name for name in names if name not in known]:
        raise ValueError(
            f"The spillover matrix names {name_some(absent)}, which the file's channels "
            f"({name_some(detectors, most=12)}) lack. {_REMEDY}"
        )
    channels = [known[name] for name in names]
    if len(set(channels)) < len(channels):
        raise ValueError(f"The spillover matrix names a channel twice. {_REMEDY}")
    if not np.allclose(np.diag(matrix), 1, atol=1e-3):
        raise ValueError(
            f"The spillover matrix has {name_some(np.diag(matrix))} on its diagonal. It must have "
            f"1 there: give fractions, not percentages, and not the inverse. {_REMEDY}"
        )
    if not (np.abs(matrix).max() < _WORST_CONDITION and np.linalg.cond(matrix) < _WORST_CONDITION):
        raise ValueError(f"The spillover matrix has no inverse. {_REMEDY}")
    return Compensation(channels, np.linalg.inv(matrix))

"""Read a survival outcome's event and time, and refuse the codings that can be read two ways."""

import re
from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..messages import name_some, refuse_subjects
from .tables import as_floats, as_pandas

NamedColumn = tuple[Hashable, Any]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# In CDISC's CNSR, 1 is the absence of an event. Some data sets call the event itself "cens".
_NO_EVENT = re.compile(
    r"(?!un|no)\w*(cnsr|cens(or(ed|ing|ship)?)?|alive)|(is)?(living|surviv(ed|or))"
)
_NEGATIONS = {"not", "non", "no", "un"}


def read_survival(
    first: NamedColumn, second: NamedColumn, subjects: pd.Index
) -> tuple[Floats, Floats]:
    """Return the event as 0 or 1, and the time. A duration is converted to days."""
    event = _indicator(first[1])
    if (
        event is None
        and _count_codes(second) <= 2
        and (_count_codes(first) > 2 or _indicator(second[1]) is not None)
    ):
        raise ValueError(
            f"y is read as (event, time) in that order, but its columns are {first[0]!r} and "
            f"{second[0]!r}, of which the second looks like the event. Swap them."
        )
    _refuse_censoring_name(first[0])
    if event is None:
        raise _coding_error(first, subjects)
    refuse_subjects(np.isnan(event), subjects, f"The event {first[0]!r} is missing")
    return event, _read_time(second, subjects)


def _count_codes(column: NamedColumn) -> int:
    return int(as_pandas(column[1]).nunique())


def _indicator(values: Any) -> Floats | None:
    """Return the column as 0, 1 and NaN, or None if it holds anything else."""
    if values.dtype.kind in "mM":
        return None
    try:
        numbers = as_floats(values, "y")
    except ValueError:
        return None
    return numbers if np.all((numbers == 0) | (numbers == 1) | np.isnan(numbers)) else None


def _refuse_censoring_name(name: Hashable) -> None:
    if _marks_the_censored(name):
        raise ValueError(
            f"The first column of y must be true for an event, but its name, {name!r}, suggests "
            f"that it marks the censored. If so, pass Surv.from_arrays(y[{name!r}] == 0, time), "
            "with Surv from sksurv.util. If 1 does mean an event, rename the column to 'event'."
        )


def _marks_the_censored(name: Hashable) -> bool:
    """True of "censored" and "no event", but not of "not censored" or "progression free event"."""
    words = [word.lower() for word in _WORD.findall(str(name))]
    if words[-1:] == ["free"] or words[-2:] in (["no", "event"], ["non", "event"]):
        return True
    return any(
        _NO_EVENT.fullmatch(word) and before not in _NEGATIONS
        for before, word in pairwise(["", *words])
    )


def _coding_error(column: NamedColumn, subjects: pd.Index) -> ValueError:
    name, values = column[0], as_pandas(column[1])
    codes = sorted(values.dropna().unique().tolist(), key=str)
    if len(codes) > 5:
        return ValueError(
            f"y is read as (event, time) in that order, but {name!r} is not True/False or 1/0: it "
            f"holds {name_some(codes)}."
        )
    others = values.notna() & ~values.astype(object).isin([0, 1])
    example = ", which is 2 in R's 1/2 coding" if codes == [1, 2] else ""
    return ValueError(
        f"The event {name!r} is not True/False or 1/0: it is coded {name_some(codes)}, with other "
        f"values for {name_some(subjects[others.to_numpy()], most=3)}. Pass "
        f"Surv.from_arrays(y[{name!r}] == code, time), with Surv from sksurv.util and the code of "
        f"an event{example}."
    )


def _read_time(column: NamedColumn, subjects: pd.Index) -> Floats:
    name, values = f"The time {column[0]!r}", column[1]
    if values.dtype == object:
        values = as_pandas(values).infer_objects()
    if values.dtype.kind == "M":
        raise ValueError(f"{name} holds dates. Subtract the date on which follow-up began.")
    if values.dtype.kind == "m":
        values = as_pandas(values) / pd.Timedelta(days=1)
    time = as_floats(values, name)
    refuse_subjects(~np.isfinite(time), subjects, f"{name} is missing or infinite")
    refuse_subjects(time < 0, subjects, f"{name} is negative")
    return time

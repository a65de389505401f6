"""Read `y` as a survival, binary, continuous or count outcome."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from .parameters import (
    Floats,
    as_floats,
    check_choice,
    check_same_subjects,
    read_sample_weight,
    refuse_subjects,
)

FAMILIES = ("cox", "binomial", "gaussian", "poisson")


@dataclass(frozen=True)
class Outcome:
    """`response` is the event indicator, the class as 0 or 1, or the number itself."""

    family: str
    response: Floats
    weight: Floats
    time: Floats | None = None
    classes: NDArray[Any] | None = None

    @property
    def is_discrete(self) -> bool:
        return self.family in ("cox", "binomial")

    def take(self, rows: NDArray[Any]) -> Self:
        time = None if self.time is None else self.time[rows]
        return replace(self, response=self.response[rows], weight=self.weight[rows], time=time)

    def by_falling_time(self) -> NDArray[np.intp]:
        """The order that risk-set kernels take: censored rows come first within a time."""
        assert self.time is not None
        return np.lexsort((self.response, -self.time))

    def check_informative(self) -> None:
        """Refuse an outcome from which nothing can be learned."""
        response = self.response[self.weight > 0]
        if self.family == "cox":
            if not response.any():
                raise ValueError("The event column of y has no events: every subject is censored.")
        elif response.min() == response.max():
            if self.classes is not None:
                only = self.classes.tolist()[int(response[0])]
                raise ValueError(f"y has only one class, {only!r}; two are needed.")
            raise ValueError(f"y is {response[0]:g} for every subject, so there is nothing to fit.")


def read_outcome(
    y: Any,
    subjects: pd.Index,
    family: str = "auto",
    sample_weight: Any = None,
    classes: NDArray[Any] | None = None,
) -> Outcome:
    """Validate `y` against the subjects of X. `classes` are those of an earlier fit."""
    check_choice("family", family, ("auto", *FAMILIES))
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = np.atleast_1d(np.asarray(y))
    check_same_subjects(subjects, y, "y")
    weight = read_sample_weight(sample_weight, subjects)

    columns = _survival_columns(y)
    if columns is not None:
        if family not in ("auto", "cox"):
            raise ValueError(f"y is a survival outcome, which family={family!r} cannot fit.")
        event, time = _read_survival(columns, subjects)
        return Outcome("cox", event, weight, time=time)
    if family == "cox":
        raise ValueError(
            "family='cox' needs y as a structured array or a DataFrame of (event, time)."
        )

    name = f"y ({y.name!r})" if isinstance(y, pd.Series) and y.name is not None else "y"
    if isinstance(y, pd.DataFrame):
        name, y = f"y ({y.columns[0]!r})", y.iloc[:, 0]
    values = np.asarray(y)
    if values.ndim != 1 or values.dtype.kind == "c":
        values = column_or_1d(values, warn=True)
    refuse_subjects(pd.isna(values), subjects, f"{name} is missing (NaN)")
    if values.dtype == object:
        values = pd.Series(values).infer_objects().to_numpy()
    if values.dtype.kind == "f":
        refuse_subjects(np.isinf(values), subjects, f"{name} is infinite")

    if family == "auto":
        is_labelled = values.dtype.kind not in "iuf" or isinstance(y.dtype, pd.CategoricalDtype)
        family = "binomial" if is_labelled or _has_two_values(values) else "gaussian"
    if family == "binomial":
        response, classes = _read_classes(values, subjects, name, classes)
        return Outcome(family, response, weight, classes=classes)
    response = as_floats(values, name)
    if family == "poisson":
        refuse_subjects(
            response < 0, subjects, f"family='poisson' needs counts; {name} is negative"
        )
    return Outcome(family, response, weight)


def _has_two_values(values: NDArray[Any]) -> bool:
    return bool(np.all((values == values.min()) | (values == values.max())))


def _survival_columns(y: Any) -> list[tuple[object, Any]] | None:
    if isinstance(y, pd.DataFrame):
        columns = list(y.items()) if y.shape[1] != 1 else None
    else:
        columns = [(name, y[name]) for name in y.dtype.names] if _is_structured(y) else None
    if columns is not None and len(columns) != 2:
        raise ValueError(
            f"A survival outcome has two columns, event and time; y has {len(columns)}."
        )
    return columns


def _is_structured(y: Any) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def _read_survival(columns: list[tuple[object, Any]], subjects: pd.Index) -> tuple[Floats, Floats]:
    event_name, time_name = f"The event {columns[0][0]!r}", f"The time {columns[1][0]!r}"
    event, time = as_floats(columns[0][1], event_name), as_floats(columns[1][1], time_name)
    refuse_subjects(np.isnan(event), subjects, f"{event_name} is missing")
    refuse_subjects(
        (event != 0) & (event != 1),
        subjects,
        f"y is read as (event, time) in that order, but {columns[0][0]!r} is not True/False or 1/0",
    )
    refuse_subjects(~np.isfinite(time), subjects, f"{time_name} is missing or infinite")
    refuse_subjects(time < 0, subjects, f"{time_name} is negative")
    return event, time


def _read_classes(
    values: NDArray[Any], subjects: pd.Index, name: str, classes: NDArray[Any] | None
) -> tuple[Floats, NDArray[Any]]:
    if classes is None:
        try:
            classes = np.unique(values)
        except TypeError:
            raise ValueError(f"{name} mixes text and numbers; give its labels one type.") from None
        if len(classes) > 2:
            is_continuous = classes.dtype.kind == "f" and np.any(classes % 1 != 0)
            raise ValueError(
                f"Only binary classification is supported, but {name} "
                f"{'is continuous, with' if is_continuous else 'has'} {len(classes)} values, "
                f"such as {classes[:3].tolist()}."
            )
    refuse_subjects(~np.isin(values, classes), subjects, f"{name} is not one of {classes.tolist()}")
    return (values != classes[0]).astype(float), classes

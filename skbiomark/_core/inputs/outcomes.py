"""Read `y` as a survival, binary, continuous or count outcome."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d

from ..arrays import Floats, Positions, is_constant_within
from ..messages import refuse_subjects
from .parameters import check_choice
from .subjects import read_sample_weight
from .survival import NamedColumn, read_survival
from .tables import as_floats, as_pandas, decoded

OutcomeLike: TypeAlias = pd.Series | pd.DataFrame | ArrayLike

MEASURES = {
    "cox": "hazard ratio",
    "binomial": "odds ratio",
    "gaussian": "difference in means",
    "poisson": "rate ratio",
}


class UnstatedEventError(ValueError, AttributeError):
    """A direction was asked for, but nothing says which label is the event."""


@dataclass(frozen=True)
class BinaryLabels:
    """`classes` ends with the event. Unless `is_stated`, that is only the later when sorted."""

    classes: NDArray[Any]
    is_stated: bool

    @property
    def event(self) -> Hashable:
        """The event's label, for a result that has a direction."""
        labels = self.classes.tolist()
        if not self.is_stated:
            raise UnstatedEventError(
                f"y has the labels {labels}, and the direction of an effect depends on which is "
                "the event. Pass that label as pos_label=, or give y as True and False."
            )
        return labels[-1]


@dataclass(frozen=True)
class Outcome:
    """`response` is the event indicator, the class as 0 or 1, or the number itself."""

    family: str
    response: Floats
    weight: Floats
    time: Floats | None = None
    labels: BinaryLabels | None = None

    @property
    def is_discrete(self) -> bool:
        return self.family in ("cox", "binomial")

    def take(self, rows: NDArray[Any]) -> Self:
        time = None if self.time is None else self.time[rows]
        return replace(self, response=self.response[rows], weight=self.weight[rows], time=time)

    def event_column(self) -> dict[str, Hashable]:
        """Name a binary outcome's event, for a table of directed effects."""
        return {} if self.labels is None else {"event": self.labels.event}

    def is_shared_within(self, units: Positions) -> bool:
        """Tell whether all the rows of each unit have one outcome."""
        parts = [self.response] if self.time is None else [self.response, self.time]
        return all(is_constant_within(part, units) for part in parts)

    def check_informative(self) -> None:
        """Refuse an outcome from which nothing can be learned."""
        response = self.response[self.weight > 0]
        if self.family == "cox":
            if not response.any():
                raise ValueError("The event column of y has no events: every subject is censored.")
        elif response.min() == response.max():
            if self.labels is not None:
                only = self.labels.classes.tolist()[int(response[0])]
                raise ValueError(f"y has only one class, {only!r}; two are needed.")
            raise ValueError(f"y is {response[0]:g} for every subject, so there is nothing to fit.")


def read_outcome(
    y: Any,
    subjects: pd.Index,
    family: str = "auto",
    sample_weight: Any = None,
    *,
    pos_label: Hashable | None = None,
    labels: BinaryLabels | None = None,
) -> Outcome:
    """Read a `y` whose rows have been matched to the subjects. `labels` are an earlier fit's."""
    check_choice("family", family, ("auto", *MEASURES))
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    weight = read_sample_weight(sample_weight, subjects)
    if (columns := _survival_columns(y)) is not None:
        if family not in ("auto", "cox"):
            raise ValueError(f"y is a survival outcome, which family={family!r} cannot fit.")
        event, time = read_survival(*columns, subjects)
        outcome = Outcome("cox", event, weight, time=time)
    elif family == "cox":
        raise ValueError(
            "family='cox' needs y as a structured array or a DataFrame of (event, time)."
        )
    else:
        outcome = _SingleColumn.read(y, subjects).outcome(family, weight, pos_label, labels)
    if pos_label is not None and outcome.labels is None:
        raise ValueError(f"pos_label is for a binary y, but this one is {outcome.family}.")
    return outcome


def _survival_columns(y: Any) -> tuple[NamedColumn, NamedColumn] | None:
    if isinstance(y, np.ndarray):
        columns = [(name, y[name]) for name in y.dtype.names or ()]
    elif isinstance(y, pd.DataFrame) or hasattr(y, "schema"):
        columns = list(as_pandas(y).items())
    else:
        return None
    if len(columns) > 2:
        raise ValueError(
            f"A survival outcome has two columns, event and time; y has {len(columns)}."
        )
    return (columns[0], columns[1]) if len(columns) == 2 else None


@dataclass(frozen=True)
class _SingleColumn:
    """`order` lists the levels of a categorical, if the user gave them that order."""

    name: str
    values: NDArray[Any]
    subjects: pd.Index
    is_categorical: bool
    order: list[Any] | None

    @classmethod
    def read(cls, y: Any, subjects: pd.Index) -> Self:
        column = as_pandas(y)
        is_from_pandas = isinstance(y, pd.Series | pd.DataFrame | pd.Index | pd.Categorical)
        if isinstance(column, pd.DataFrame):
            if not is_from_pandas:
                column_or_1d(np.empty(column.shape), warn=True)
            column = column.iloc[:, 0]
        is_declared = is_from_pandas and isinstance(column.dtype, pd.CategoricalDtype)
        column = decoded(column.infer_objects() if column.dtype == object else column)
        name = f"y ({column.name!r})" if isinstance(column.name, str) else "y"
        values = np.asarray(column.array)
        if values.dtype.kind == "c":
            column_or_1d(values)
        refuse_subjects(pd.isna(values), subjects, f"{name} is missing (NaN)")
        if values.dtype.kind == "f":
            refuse_subjects(np.isinf(values), subjects, f"{name} is infinite")
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        has_order = is_declared or (is_categorical and column.dtype.ordered)
        order = column.dtype.categories.tolist() if has_order else None
        return cls(name, values, subjects, is_categorical, order)

    def outcome(
        self, family: str, weight: Floats, pos_label: Hashable | None, labels: BinaryLabels | None
    ) -> Outcome:
        if family == "auto":
            family = "binomial" if self._holds_classes() else "gaussian"
        if family == "binomial":
            labels = labels or self._labels(pos_label)
            is_known = np.isin(self.values, labels.classes)
            problem = f"{self.name} is not one of {labels.classes.tolist()}"
            refuse_subjects(~is_known, self.subjects, problem)
            return Outcome(family, (self.values != labels.classes[0]) * 1.0, weight, labels=labels)
        response = as_floats(self.values, self.name)
        if family == "poisson":
            problem = f"family='poisson' needs counts; {self.name} is negative"
            refuse_subjects(response < 0, self.subjects, problem)
        return Outcome(family, response, weight)

    def _holds_classes(self) -> bool:
        values = self.values
        if self.is_categorical or values.dtype.kind not in "iufmM":
            return True
        return bool(np.all((values == values.min()) | (values == values.max())))

    def _labels(self, pos_label: Hashable | None) -> BinaryLabels:
        classes = self._sorted_classes()
        found = classes.tolist()
        if isinstance(pos_label, str) and found == [0, 1]:
            # Tools such as cross_val_predict number the labels, and want only predictions.
            return BinaryLabels(classes, is_stated=False)
        if pos_label is not None:
            check_choice("pos_label", pos_label, found)
            event = pos_label
        elif self.order is not None:
            event = max(found, key=self.order.index)
        else:
            # Of two numbers the larger is the event, but 1 and 2 are used both ways round.
            is_plain = len(found) == 1 or (classes.dtype.kind in "biuf" and found[0] != 1)
            return BinaryLabels(classes, is_plain)
        return BinaryLabels(classes if event == found[-1] else classes[::-1], True)

    def _sorted_classes(self) -> NDArray[Any]:
        try:
            classes = np.unique(self.values)
        except TypeError:
            message = f"{self.name} mixes text and numbers; give its labels one type."
            raise ValueError(message) from None
        if len(classes) > 2:
            is_continuous = classes.dtype.kind == "f" and np.any(classes % 1 != 0)
            raise ValueError(
                f"Only binary classification is supported, but {self.name} "
                f"{'is continuous, with' if is_continuous else 'has'} {len(classes)} values, "
                f"such as {classes[:3].tolist()}."
            )
        return classes

"""Find the analytes, groups, subjects and covariates in the model's input."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.arrays import Floats, Positions
from ..._core.inputs.columns import absent_column
from ..._core.inputs.covariates import CovariateCoding, refuse_ids
from ..._core.inputs.subjects import match_subjects
from ..._core.inputs.tables import as_column, as_pandas, as_table, decoded, label_codes
from ..._core.messages import refuse_subjects, warn_user
from ..wells._calibration import Readings
from ._regression import SampleDesign

# Numbers with more distinct values than this are a count or a measurement, not labels.
_MAX_NUMERIC_CLASSES = 10


def check_nested(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise ValueError(
            "X must be the DataFrame that nest_wells returns. After "
            "another pipeline step, call .set_output(transform='pandas') on the pipeline."
        )
    return as_table(X)


def read_cells(X: pd.DataFrame, analyte: Hashable) -> list[Readings]:
    cells = X[analyte].tolist()
    is_other = np.array([not isinstance(cell, Readings) for cell in cells])
    refuse_subjects(is_other, X.index, f"Column {analyte!r} has no nested wells")
    return cells


def _read_column(X: pd.DataFrame, name: Hashable) -> pd.Series:
    if name not in X.columns:
        raise absent_column(name, X.columns, "X")
    return decoded(X[name])


def read_labels(X: pd.DataFrame, y: Any, group: Hashable | None) -> pd.Series | None:
    """Return the groups, from their column or else from `y` if that holds class labels."""
    match_subjects({"X": X, "y": y})
    if group is not None:
        labels = _read_column(X, group)
    elif (
        y is None
        or (columns := as_pandas(y)).shape[1:] > (1,)
        or not _holds_classes(labels := as_column(columns, "y"))
    ):
        return None
    source = "y" if group is None else repr(group)
    refuse_subjects(labels.isna().to_numpy(), X.index, f"The group ({source}) is missing")
    return labels


def _holds_classes(labels: pd.Series) -> bool:
    if not pd.api.types.is_numeric_dtype(labels.dtype):
        return True
    return labels.nunique() <= max(min(_MAX_NUMERIC_CLASSES, len(labels) // 2), 2)


@dataclass(frozen=True)
class AssayColumns:
    """What each column of X is. `classes` are sorted, and `reference` is a position among them.

    `visits` are the levels of the column `visit`, the baseline first.
    """

    analytes: list[Hashable]
    coding: CovariateCoding
    centre: Floats
    scales: Floats
    classes: NDArray[Any] | None
    reference: int
    visit: Hashable | None
    visits: list[Any] | None

    @classmethod
    def learn(
        cls,
        X: pd.DataFrame,
        y: Any,
        group: Hashable | None,
        subject: Hashable | None,
        visit: Hashable | None,
    ) -> tuple[Self, SampleDesign]:
        analytes = [
            name
            for name, column in X.items()
            if column.dtype == object and any(isinstance(cell, Readings) for cell in column)
        ]
        if not analytes:
            raise ValueError("X has no column of nested wells. Make it with nest_wells(wells).")
        coding, coded = CovariateCoding.learn_and_encode(
            X, [c for c in X.columns if c not in (*analytes, group, subject, visit)]
        )
        is_constant = (coded == coded[0]).all(axis=0)
        centre, scales = coded.mean(axis=0), np.where(is_constant, 1, coded.std(axis=0))

        classes, reference, codes = _code_groups(read_labels(X, y, group), len(X))
        names, visits = ["all"] if classes is None else [str(label) for label in classes], None
        if visit is not None:
            visits = _list_visits(X, visit)
            codes = codes * len(visits) + _code_visits(X, visit, visits)
            names = [f"{name}, {level}" for name in names for level in visits]
        subjects = None if subject is None else label_codes(_read_column(X, subject))[0]
        study = SampleDesign(
            codes, names, (coded - centre) / scales, coding.column_names, scales, subjects
        )
        _warn_if_confounded(study)
        return cls(analytes, coding, centre, scales, classes, reference, visit, visits), study

    @property
    def n_visits(self) -> int:
        return 1 if self.visits is None else len(self.visits)

    @property
    def predictors(self) -> list[Hashable]:
        """The columns that prediction needs, besides the analytes."""
        names = [covariate.name for covariate in self.coding.covariates]
        return names if self.visits is None else [*names, self.visit]

    def covariates(self, X: pd.DataFrame) -> Floats:
        return (self.coding.encode(X) - self.centre) / self.scales

    def visit_codes(self, X: pd.DataFrame) -> Positions:
        if self.visits is None:
            return np.zeros(len(X), np.intp)
        return _code_visits(X, self.visit, self.visits)


def _code_groups(labels: pd.Series | None, size: int) -> tuple[NDArray[Any] | None, int, Positions]:
    """Return the sorted groups, the reference's position among them, and each sample's."""
    if labels is None:
        return None, 0, np.zeros(size, np.intp)
    try:
        classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    except TypeError:
        raise ValueError("The groups mix text and numbers; give them one type.") from None
    refuse_ids("The group", pd.Index(classes), size)
    is_ordered = isinstance(labels.dtype, pd.CategoricalDtype)
    return classes, int(codes[labels.cat.codes.argmin()]) if is_ordered else 0, codes


def _list_visits(X: pd.DataFrame, name: Hashable) -> list[Any]:
    labels = _read_column(X, name)
    refuse_subjects(labels.isna().to_numpy(), X.index, f"The visit ({name!r}) is missing")
    try:
        visits = labels.drop_duplicates().sort_values().tolist()
    except TypeError:
        raise ValueError("The visits mix text and numbers; give them one type.") from None
    refuse_ids("The visit", pd.Index(visits), len(X))
    return visits


def _code_visits(X: pd.DataFrame, name: Hashable, visits: list[Any]) -> Positions:
    codes = pd.Index(visits).get_indexer(pd.Index(_read_column(X, name).tolist()))
    refuse_subjects(codes < 0, X.index, f"The visit ({name!r}) is not one of {visits}")
    return codes


def _warn_if_confounded(study: SampleDesign) -> None:
    design = np.eye(len(study.group_names))[study.group][:, np.unique(study.group)]
    repeated = []
    for name, column in zip(study.covariate_names, study.covariates.T, strict=True):
        wider = np.column_stack([design, column])
        if np.linalg.matrix_rank(wider, tol=1e-6) == wider.shape[1]:
            design = wider
        else:
            repeated.append(name)
    if repeated:
        warn_user(
            f"The covariates {repeated} are constant, or repeat the groups or other covariates, "
            "so only the prior tells their effects apart. Drop them from X.",
        )

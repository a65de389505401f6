"""Cross-fitting: each subject's feature comes from a model that never saw its outcome."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from .inputs.outcomes import Outcome
from .inputs.parameters import Floats, check_count, check_same_subjects

Rows = NDArray[np.intp]
Fold = tuple[Rows, Rows]


def make_folds(
    cv: Any, X: Any, subjects: pd.Index, outcome: Outcome | None, groups: Any, random_state: Any
) -> list[Fold]:
    """Return (train, test) rows. A splitter's `y` is the event indicator, class or number."""
    if groups is not None:
        check_same_subjects(subjects, groups, "groups")
    if isinstance(cv, Integral):
        if outcome is not None and outcome.is_discrete:
            splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
        else:
            splitter = KFold if groups is None else GroupKFold
        cv = splitter(check_count("cv", cv, 2), shuffle=True, random_state=random_state)
    if hasattr(cv, "get_n_splits"):
        cv = cv.split(X, None if outcome is None else outcome.response, groups)
    elif isinstance(cv, str) or not isinstance(cv, Iterable):
        raise ValueError(
            f"cv must be False, a number of folds, a splitter or (train, test) pairs, got {cv!r}."
        )
    rows = np.arange(len(subjects))
    folds = [(rows[train], rows[test]) for train, test in cv]
    _check_folds(folds, rows, groups)
    return folds


def _check_folds(folds: list[Fold], rows: Rows, groups: Any) -> None:
    tested = np.concatenate([rows[:0], *(test for _, test in folds)])
    if not np.array_equal(np.sort(tested), rows):
        raise ValueError("To cross-fit, cv must put each row in exactly one test fold.")
    units = rows if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
    for number, (train, test) in enumerate(folds, 1):
        if np.isin(units[test], units[train]).any():
            raise ValueError(
                f"Fold {number} of cv has a {'row' if groups is None else 'group'} in both its "
                "training and its test part, which would leak outcomes."
            )


def cross_fit(fit_and_transform: Callable[[Rows, Rows], Floats], folds: list[Fold]) -> Floats:
    """Gather `fit_and_transform(train, test)` over the folds, in the order of the rows."""
    parts = []
    for number, (train, test) in enumerate(folds, 1):
        try:
            part = fit_and_transform(train, test)
            if not np.isfinite(part).all():
                raise ValueError("Its features are not finite.")
        except ValueError as error:
            raise ValueError(
                f"Cross-fitting failed in fold {number} of {len(folds)}, which trains on "
                f"{len(train)} subjects. {error}"
            ) from error
        parts.append(part)
    return np.concatenate(parts)[np.argsort(np.concatenate([test for _, test in folds]))]

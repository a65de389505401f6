"""Cross-fitting: each subject's feature comes from a model that never saw its outcome.

An estimator takes part by supplying a `PrepareFold`. Given a fold's rows, that does the work which
needs no outcome, and returns a `Refit`, which does the rest for any number of outcomes.
`fit_transform` refits to the real outcome, and a resampling test to null outcomes as well.
"""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
)

from .arrays import Floats, Positions
from .inputs.outcomes import Outcome
from .inputs.parameters import Seed, as_splitter_seed, check_count
from .inputs.subjects import subject_ids
from .inputs.tables import label_codes


class _HasRows(Protocol):
    def take(self, rows: Positions, /) -> Any: ...


Target = TypeVar("Target", bound=_HasRows)

FoldsLike: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]
Fold: TypeAlias = tuple[Positions, Positions]
# From the training rows' outcomes to the test rows' features, by outcome, row and feature.
Refit: TypeAlias = Callable[[Sequence[Target]], ArrayLike]
PrepareFold: TypeAlias = Callable[[Positions, Positions], Refit[Target]]


def cross_fit(
    prepare_fold: PrepareFold[Target], folds: list[Fold], outcomes: Sequence[Target]
) -> Floats:
    """Return the out-of-fold features by outcome, row and feature."""
    parts = []
    for number, (train, test) in enumerate(folds, 1):
        try:
            refit = prepare_fold(train, test)
            parts.append(np.asarray(refit([outcome.take(train) for outcome in outcomes])))
            if not np.isfinite(parts[-1]).all():
                raise ValueError("Its features are not finite.")
        except ValueError as error:
            raise ValueError(
                f"Cross-fitting failed in fold {number} of {len(folds)}, which trains on "
                f"{len(train)} subjects. {error}"
            ) from error
    in_row_order = np.argsort(np.concatenate([test for _, test in folds]))
    return np.concatenate(parts, axis=1)[:, in_row_order]


def make_folds(
    cv: Any,
    X: pd.DataFrame,
    subjects: pd.Index,
    outcome: Outcome | None,
    groups: pd.Series | None,
    random_state: Seed,
) -> list[Fold]:
    """Return (train, test) rows. Without `groups`, the rows of one subject form a group.

    A splitter's `y` is the event indicator, class or number.
    """
    ids = subject_ids(subjects)
    if groups is None and not ids.is_unique:
        groups = pd.Series(ids.factorize(use_na_sentinel=False)[0])
    rows = np.arange(len(subjects))
    units = rows if groups is None else label_codes(groups)[0]
    if isinstance(cv, Integral):
        if outcome is not None and outcome.is_discrete:
            splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
        else:
            splitter = KFold if groups is None else GroupKFold
        seed = as_splitter_seed(random_state)
        cv = splitter(check_count("cv", cv, 2), shuffle=True, random_state=seed)
    if hasattr(cv, "get_n_splits"):
        target = None if outcome is None else outcome.response
        cv = cv.split(X, target, None if groups is None else np.asarray(groups))
    elif isinstance(cv, str) or not isinstance(cv, Iterable):
        raise ValueError(
            f"cv must be False, a number of folds, a splitter or (train, test) pairs, got {cv!r}."
        )
    folds = [(rows[train], rows[test]) for train, test in cv]
    _check_folds(folds, units, "row" if groups is None else "subject or group")
    return folds


def _check_folds(folds: list[Fold], units: Positions, unit_name: str) -> None:
    tested = np.concatenate([units[:0], *(test for _, test in folds)])
    if not np.array_equal(np.sort(tested), np.arange(len(units))):
        raise ValueError("To cross-fit, cv must put each row in exactly one test fold.")
    for number, (train, test) in enumerate(folds, 1):
        if np.isin(units[test], units[train]).any():
            raise ValueError(
                f"Fold {number} of cv has a {unit_name} in both its training and its test part, "
                "which would leak outcomes. Give cv as a number, or as a splitter of groups."
            )

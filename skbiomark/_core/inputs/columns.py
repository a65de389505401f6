"""Record the columns that an estimator was fitted on, and match those of new data to them."""

from collections.abc import Collection, Hashable, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ..messages import name_some
from .tables import as_table


def record_columns(estimator: BaseEstimator, table: pd.DataFrame) -> None:
    """Set `n_features_in_`, and `feature_names_in_` if all the names are text."""
    # validate_data would refuse a mix of text and other names, and take a tenth of a small fit.
    names = table.columns.tolist()
    estimator._columns_in, estimator.n_features_in_ = table.columns, len(names)
    vars(estimator).pop("feature_names_in_", None)
    if names and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def match_columns(
    estimator: BaseEstimator, X: Any, needed: Collection[Hashable] | None = None
) -> pd.DataFrame:
    """Return the fitted columns of X in the fitted order. Other columns play no part.

    Columns are matched by name, and by position only if neither X nor the training data had
    names. Those outside `needed`, if that is given, may be absent.
    """
    if not hasattr(estimator, "_columns_in"):
        check_is_fitted(estimator, "_columns_in")
    table, fitted = as_table(X), estimator._columns_in
    if table.columns.equals(fitted):
        return table
    owner = type(estimator).__name__
    if _is_unnamed(table.columns) and _is_unnamed(fitted):
        validate_data(estimator, table, reset=False, skip_check_array=True)
    if _is_unnamed(table.columns):
        raise ValueError(
            f"X has no column names, but {owner} was fitted with them "
            f"({name_some(fitted, most=3)}). Pass a DataFrame. If a pipeline step dropped the "
            "names, call .set_output(transform='pandas') on the pipeline."
        )
    present = set(table.columns.tolist())
    missing = [name for name in (fitted if needed is None else needed) if name not in present]
    if missing and _is_unnamed(fitted):
        raise ValueError(
            f"X has column names, but {owner} was fitted without them. Fit on a DataFrame, or "
            "pass X.to_numpy() if its columns are in the fitted order."
        )
    if missing:
        unseen = table.columns.difference(fitted, sort=False)
        raise ValueError(
            f"X lacks feature names that {owner} was fitted with. Missing columns: "
            f"[{name_some(missing)}]. Columns not seen in fit: [{name_some(unseen)}]."
        )
    return table[[name for name in fitted.tolist() if name in present]]


def _is_unnamed(columns: pd.Index) -> bool:
    return len(columns) > 0 and columns.equals(pd.RangeIndex(len(columns)))


def check_input_features(estimator: BaseEstimator, input_features: Any) -> None:
    """Refuse an argument of `get_feature_names_out` that is not what was fitted."""
    check_is_fitted(estimator)
    if input_features is None:
        return
    if not np.array_equal(input_features, getattr(estimator, "feature_names_in_", input_features)):
        raise ValueError("input_features is not equal to feature_names_in_.")
    if len(input_features) != estimator.n_features_in_:
        raise ValueError(f"input_features should have length equal to {estimator.n_features_in_}.")


def absent_column(name: Hashable, columns: Iterable[Hashable], owner: str = "cells") -> ValueError:
    """Return the error for a column that is not there, which suggests the closest names."""
    by_spelling = {str(column).lower(): column for column in columns}
    spelling = str(name).lower()
    close = [each for each in by_spelling if spelling in each] if len(spelling) > 2 else []
    close = close or get_close_matches(spelling, by_spelling)
    hint = "The closest are" if close else "Its columns are"
    names = name_some([by_spelling[each] for each in close or by_spelling], most=10)
    return ValueError(f"{owner} has no column {name!r}. {hint} {names}.")

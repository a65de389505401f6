"""X as a table, and scikit-learn's record of its columns."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted


def as_table(X: Any) -> pd.DataFrame:
    """Return X as a DataFrame with at least one row and distinct column names."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "to_pandas"):
            return as_table(X.to_pandas())
        X = pd.DataFrame(check_array(X, dtype=np.float64, ensure_all_finite=False), copy=False)
    if not len(X):
        raise ValueError("X has no rows.")
    if X.columns.has_duplicates:
        repeated = X.columns[X.columns.duplicated()].tolist()
        raise ValueError(f"X has more than one column named {repeated[0]!r}.")
    return X


def record_columns(estimator: Any, table: pd.DataFrame) -> None:
    """Set `n_features_in_`, and `feature_names_in_` if all the names are text."""
    estimator.n_features_in_ = table.shape[1]
    vars(estimator).pop("feature_names_in_", None)
    if all(isinstance(name, str) for name in table.columns.tolist()):
        estimator.feature_names_in_ = np.asarray(table.columns, dtype=object)


def check_input_features(estimator: Any, input_features: Any) -> None:
    """Refuse an argument of `get_feature_names_out` that is not what was fitted."""
    check_is_fitted(estimator)
    if input_features is None:
        return
    if len(input_features) != estimator.n_features_in_:
        raise ValueError(f"input_features should have length equal to {estimator.n_features_in_}.")
    if not np.array_equal(input_features, getattr(estimator, "feature_names_in_", input_features)):
        raise ValueError("input_features is not equal to feature_names_in_.")

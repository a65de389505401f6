"""Turn any table, column or array into pandas, and its cells into numbers or codes."""

from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray
from sklearn.utils import check_array

from ..arrays import Floats, Positions
from ..messages import refuse_subjects

# The tables and columns of polars and Arrow count as array-like.
TableLike: TypeAlias = pd.DataFrame | ArrayLike
ColumnLike: TypeAlias = pd.Series | ArrayLike


def as_pandas(values: Any) -> pd.Series | pd.DataFrame:
    """Return one column as a Series and several as a DataFrame. What is masked becomes missing."""
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    if isinstance(values, pd.MultiIndex):
        return values.to_frame(index=False)
    if isinstance(values, pd.Index | ExtensionArray):
        return pd.Series(values)
    if (converted := _from_other_library(values)) is not None:
        return converted
    if not isinstance(values, np.ma.MaskedArray):
        # As objects, or NumPy would turn the numbers of a mixed list into text.
        values = np.asarray(values, None if hasattr(values, "__array__") else object)
    if values.dtype.names:
        return pd.DataFrame({name: values[name] for name in values.dtype.names})
    if values.ndim > 1:
        return pd.DataFrame(values)
    return pd.Series(np.atleast_1d(values), copy=False)


def as_table(X: Any) -> pd.DataFrame:
    """Return X as a DataFrame with at least one row and distinct column names."""
    table = X if isinstance(X, pd.DataFrame) else _from_other_library(X)
    if not isinstance(table, pd.DataFrame):
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(float), np.nan)
        table = pd.DataFrame(check_array(X, dtype=np.float64, ensure_all_finite=False), copy=False)
    if not len(table):
        raise ValueError("X has no rows.")
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].tolist()
        raise ValueError(f"X has more than one column named {repeated[0]!r}.")
    return table


def as_columns(values: Any, name: str) -> pd.DataFrame:
    """Return a table, or a single column as a table. Without a name of its own it gets `name`."""
    columns = as_pandas(values)
    if isinstance(columns, pd.Series):
        columns = columns.infer_objects().to_frame(name if columns.name is None else columns.name)
    return as_table(columns)


def as_column(values: Any, name: str) -> pd.Series:
    """Return one column, which may come as a table of that one."""
    column = as_pandas(values)
    if isinstance(column, pd.DataFrame):
        if column.shape[1] != 1:
            raise ValueError(f"{name} must be one column, but has {column.shape[1]}.")
        has_name = not isinstance(column.columns, pd.RangeIndex)
        column = column.iloc[:, 0].rename(column.columns[0] if has_name else None)
    column = decoded(column.infer_objects() if column.dtype == object else column)
    return column.rename(name) if column.name is None else column


def decoded(column: pd.Series) -> pd.Series:
    """Turn Arrow's dictionary encoding into a pandas categorical."""
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "ordered"):
        categories = column.array.__arrow_array__().to_pandas()
        return _in_meaningful_order(categories).set_axis(column.index).rename(column.name)
    return column


def _from_other_library(values: Any) -> pd.Series | pd.DataFrame | None:
    if isinstance(values, np.ndarray | list | tuple):
        return None
    wrapped = nw.from_native(values, pass_through=True, eager_only=True, allow_series=True)
    # Column by column, polars needs no pyarrow. Arrow's own conversion restores a stored index.
    if isinstance(wrapped, nw.DataFrame) and not wrapped.implementation.is_pyarrow():
        return pd.DataFrame({each.name: _from_narwhals(each) for each in wrapped.iter_columns()})
    if isinstance(wrapped, nw.Series) and not wrapped.implementation.is_pyarrow():
        return _from_narwhals(wrapped)
    if not hasattr(values, "to_pandas"):
        return None
    converted = values.to_pandas()
    if isinstance(converted, pd.Series):
        return _in_meaningful_order(converted)
    # A table that came from pandas remembers the order that the user gave its categories.
    if not getattr(getattr(values, "schema", None), "pandas_metadata", None):
        for name, column in converted.select_dtypes("category").items():
            converted[name] = _in_meaningful_order(column)
    return converted


def _from_narwhals(column: Any) -> pd.Series:
    values: Any = column.to_numpy()
    if isinstance(column.dtype, nw.Enum):
        values = pd.Categorical(values, column.dtype.categories, ordered=True)
    elif isinstance(column.dtype, nw.Categorical):
        values = pd.Categorical(values)
    return pd.Series(values if values.ndim == 1 else list(values), name=column.name or None)


def _in_meaningful_order(column: pd.Series) -> pd.Series:
    """An unordered dictionary lists its values as the rows happened to bring them, so sort it."""
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:
        return column.cat.reorder_categories(column.cat.categories.sort_values())
    return column


def as_floats(values: Any, name: str) -> Floats:
    """Convert a column or an array to floats, with NaN for what is missing."""
    array = np.asarray(values.array if isinstance(values, pd.Series) else values)
    if array.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    try:
        if isinstance(values, np.ma.MaskedArray):
            array = np.where(np.ma.getmaskarray(values), np.nan, array)
        if array.dtype == object:
            array = np.where(pd.isna(array), np.nan, array)
        return np.ascontiguousarray(array, dtype=float)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def finite_columns(table: pd.DataFrame) -> Floats:
    """Return every column as finite numbers."""
    if not table.shape[1]:
        raise ValueError("There are no columns to analyse.")
    values = table.to_numpy()
    if values.dtype.kind in "biuf":
        values = np.ascontiguousarray(values, dtype=float)
    else:
        values = np.column_stack([as_floats(c, f"Column {n!r}") for n, c in table.items()])
    is_finite = np.isfinite(values)
    if not is_finite.all():
        first = np.argmin(is_finite.all(axis=0))
        problem = f"Column {table.columns.tolist()[first]!r} is NaN or infinite"
        refuse_subjects(~is_finite[:, first], table.index, problem)
    return values


def label_codes(column: pd.Series) -> tuple[Positions, pd.Index]:
    """Number a column's labels in sorted or categorical order, and return the distinct ones."""
    codes, levels = pd.factorize(decoded(column), sort=True)
    refuse_subjects(
        codes < 0, column.index, f"Fill in {column.name!r} or drop its rows: it is missing"
    )
    levels = pd.Index(np.asarray(levels), name=column.name)
    if levels.dtype == object and levels.astype(str).has_duplicates:
        raise ValueError(
            f"{column.name!r} holds the same label as a number and as text. Use astype(str)."
        )
    return codes, levels

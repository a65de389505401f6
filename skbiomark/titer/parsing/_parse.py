"""Turn columns and tables of written titers into intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.tables import ColumnLike, TableLike, as_floats, as_pandas
from ..._core.messages import count_of, name_some, warn_user
from .._glossary import TITER_TERMS
from ._cells import WrittenCells
from ._limits import check_limits
from ._notation import SPREADSHEET_ADVICE, Sign
from ._series import LARGEST_CODE, LARGEST_TITER, DilutionSeries, Titers
from ._steps import FEW_NUMBERS, check_new_steps, check_steps
from ._tally import TiterTally

_FEW_ROWS = 20
_TOTALS = {"total", "totals", "grand total", "sum"}


@fill_docstrings(TITER_TERMS)
def parse_titers(
    values: TableLike | ColumnLike,
    *,
    lod: float | ArrayLike | None = None,
    fold: float = 2,
    uloq: float | None = None,
    reading: str = "floor",
    log2_codes: bool = False,
) -> pd.DataFrame:
    """Return the interval of latent titers that each written titer stands for.

    Titers that do not fit their dilution series are refused, with the keyword that settles it.

    Parameters
    ----------
    values : sequence, Series, 2-D array or DataFrame
        Numbers or text: ``40``, ``"1:40"``, ``"<10"``, ``">=1280"``, ``"20/40"``, ``"NEG"``.
        Zero and numbers up to half the limit mean below it. ``"*"``, ``"ND"``, ``"NT"`` and
        blanks are missing. In a wide table every column must hold titers.
    lod : float or array, optional
        The first dilution, or one per titer or per column. None assumes 10, except that the exact
        reading assumes no limit.
    {fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        `lower` and `upper`, with 0 and inf for open ends and NaN for missing titers. A wide table
        gives a row per cell, indexed by its row and column.

    References
    ----------
    {hai}

    Examples
    --------
    >>> parse_titers(["<10", "1:40", ">=1280"]).to_numpy().tolist()
    [[0.0, 10.0], [40.0, 80.0], [1280.0, inf]]
    """
    if np.ma.is_masked(lod):
        raise ValueError("lod has masked values. Every titer needs its limit.")
    series = DilutionSeries(
        None if lod is None else np.asarray(lod), fold, uloq, reading, log2_codes
    )
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and set(values.columns) == {"lower", "upper"}:
        titers, index = read_bounds(values, "values"), values.index
    else:
        if np.ndim(series.lod):
            series = replace(series, lod=_limit_per_cell(lod, values))
        column = _stack(values, series) if isinstance(values, pd.DataFrame) else values
        titers, index = read_titers(column, series, "values", few=FEW_NUMBERS), column.index
        check_ends({"values": titers}, series)
    return pd.DataFrame({"lower": titers.lower, "upper": titers.upper}, index=index)


def read_column_or_bounds(
    values: Any,
    series: DilutionSeries,
    name: str,
    fitted: TiterTally | None = None,
    subjects: Sequence[pd.Series] = (),
) -> Titers:
    """Read titers as written, or two columns of bounds."""
    values = as_pandas(values)
    if isinstance(values, pd.Series):
        return read_titers(values, series, name, fitted, subjects)
    if values.shape[1] == 1:
        return read_titers(values.iloc[:, 0], series, name, fitted, subjects)
    if values.shape[1] != 2:
        raise ValueError(
            f"{name} must be one column of titers or two of lower and upper bounds, but has "
            f"{values.shape[1]}. parse_titers turns a wide table into a row per titer."
        )
    return read_bounds(values, name)


def read_bounds(table: pd.DataFrame, name: str) -> Titers:
    if set(table.columns) == {"lower", "upper"}:
        table = table[["lower", "upper"]]
    elif any(isinstance(column, str) for column in table.columns):
        # Titers before and after vaccination can pass every other check on bounds.
        raise ValueError(
            f"{name} has the two columns {name_some(table.columns)}. If they are titers, pass one "
            "at a time. If they are bounds on one titer, name them 'lower' and 'upper'."
        )
    lower, upper = (as_floats(column, f"The bounds in {name}") for _, column in table.items())
    lower = np.where(lower == -np.inf, 0, lower)
    is_missing = (np.isnan(lower) & np.isnan(upper)) | ((lower == 0) & (upper == np.inf))
    is_valid = (lower >= 0) & (lower <= upper) & (upper > 0) & (lower < np.inf)
    if (faulty := ~is_valid & ~is_missing).any():
        row = np.argmax(faulty)
        raise ValueError(
            f"The two columns of {name} are read as lower and upper bounds on the titer, with 0 "
            f"and inf for open ends, but row {name_some(table.index[[row]])} holds "
            f"{lower[row]:g} and {upper[row]:g} ({count_of(faulty.sum(), 'such row')})."
        )
    lower, upper = np.where(is_missing, np.nan, [lower, upper])
    return Titers.of(lower, upper, np.where(lower > 0, lower, upper / 2))


def read_titers(
    column: pd.Series,
    series: DilutionSeries,
    name: str,
    fitted: TiterTally | None = None,
    subjects: Sequence[pd.Series] = (),
    few: int = 0,
) -> Titers:
    """Read a column, and check its numbers against the steps of the series.

    New rows are judged with the `fitted` ones. `subjects` are labels that may tie rows together, as
    a repeated index does. Under `few` numbers are not held against the series.
    """
    cells = WrittenCells(column, series, name)
    for faulty, reason in _implausible(cells.signs, cells.numbers, series):
        cells.refuse(faulty, reason)
    if np.ndim(series.lod):
        _check_each_limit(cells, series)
        return Titers(cells.intervals(series, cells.codes), np.arange(len(column)))
    groupings = subjects if column.index.is_unique else [*subjects, column.index]
    tally = cells.tally(series, cells.independent_codes(groupings))
    if fitted is None:
        cells.refuse_strays(check_steps(tally, series, name, few))
    else:
        cells.refuse_strays(check_new_steps(tally, fitted, series, name))
    return Titers(cells.intervals(series, slice(None)), cells.codes, tally)


def check_ends(columns: Mapping[str, Titers], series: DilutionSeries) -> None:
    """Refuse columns of one series that end at a limit which it lacks. Bounds are not checked."""
    if tallies := {name: each.tally for name, each in columns.items() if each.tally is not None}:
        check_limits(tallies, series)


def _check_each_limit(cells: WrittenCells, series: DilutionSeries) -> None:
    """The titers that share a limit form a series of their own."""
    order = np.argsort(series.lod, kind="stable")
    limits, starts, sizes = np.unique(series.lod[order], return_index=True, return_counts=True)
    for limit, start, size in np.column_stack([limits, starts, sizes])[sizes >= FEW_NUMBERS]:
        own, rows = replace(series, lod=limit), order[int(start) : int(start + size)]
        tally = cells.tally(own, cells.codes[rows])
        cells.refuse_strays(check_steps(tally, own, cells.name, FEW_NUMBERS))
        check_limits({cells.name: tally}, own)


def _implausible(
    signs: NDArray[Any], numbers: Floats, series: DilutionSeries
) -> list[tuple[NDArray[np.bool_], str]]:
    is_zero = numbers == 0
    has_sign = (signs != Sign.EQUAL) & (signs != Sign.NEGATIVE)
    faults = [
        ((numbers < 0) | np.isinf(numbers), "titers are positive and finite (NaN is missing)"),
        (numbers > LARGEST_TITER, f"it is above {LARGEST_TITER:g}"),
    ]
    if series.log2_codes:
        return [*faults, (numbers > LARGEST_CODE, "it is too large for a log2 code")]
    faults.append((is_zero & has_sign, "a limit is above 0"))
    if series.reading == "exact":
        return [*faults, (is_zero & (series.lod is None), "set lod to the limit that it is below")]
    with np.errstate(invalid="ignore", over="ignore"):
        if not (is_fraction := numbers % 1 > 0).any():
            return faults
        is_odd = is_fraction & ~series.holds(numbers, 1e-9)
        # A spreadsheet stores 1:40 as one hour and 40 minutes, in days.
        minutes = numbers * 1440 - 60
        is_time = (np.abs(minutes - minutes.round()) < 0.01) & series.holds(minutes.round(), 1e-9)
        is_time |= numbers < min(1, np.min(series.limit) / 2)
        is_grouped = (numbers > 1) & (numbers < 1000) & series.holds(numbers * 1000, 1e-9)
        is_grouped &= (numbers * 1000).round() % 100 > 0
    or_exact = ". For a continuous readout, set reading='exact'"
    return [
        *faults,
        (is_odd & is_time, SPREADSHEET_ADVICE + or_exact),
        (is_odd & is_grouped, f"its point seems to separate thousands. Remove it{or_exact}"),
    ]


def _stack(table: pd.DataFrame, series: DilutionSeries) -> pd.Series:
    """A row per cell. Unlike DataFrame.stack, this allows repeated labels."""
    for axis in table.axes:
        if totals := [name for name in axis.unique(0) if str(name).strip().lower() in _TOTALS]:
            raise ValueError(f"The table's {name_some(totals)} holds sums, not titers. Drop it.")
    if series.is_assumed and len(table) >= _FEW_ROWS:
        shares = {
            name: series.holds(column.to_numpy()).mean()
            for name, column in table.items()
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and column.all()
        }
        others = [name for name, share in shares.items() if share < 0.25]
        if 0 < len(others) < table.shape[1] / 2:
            raise ValueError(
                f"The columns {name_some(others)} hold numbers that are not on the series. If they "
                "identify the rows, move them to the index with set_index. Otherwise set lod."
            )
    rows, columns = np.divmod(np.arange(table.size), table.shape[1])
    levels, codes, names = [], [], []
    for axis, positions in ((table.index, rows), (table.columns, columns)):
        labels = axis if isinstance(axis, pd.MultiIndex) else pd.MultiIndex.from_arrays([axis])
        levels += labels.levels
        codes += [level[positions] for level in labels.codes]
        names += labels.names
    is_numeric = all(dtype == np.float64 or dtype == np.int64 for dtype in table.dtypes)
    cells = table.to_numpy(float if is_numeric else object).ravel()
    return pd.Series(cells, pd.MultiIndex(levels, codes, names=names), cells.dtype)


def _limit_per_cell(lod: Any, values: pd.Series | pd.DataFrame) -> Floats:
    if isinstance(lod, pd.Series | pd.DataFrame):
        axes = zip(lod.axes, values.axes[-lod.ndim :], strict=False)
        if not all(ours.equals(theirs) for ours, theirs in axes):
            raise ValueError("lod must have the labels of the titers, or of a table's columns.")
    try:
        return np.broadcast_to(np.asarray(lod, float), values.shape).ravel()
    except ValueError:
        raise ValueError(
            f"lod has the shape {np.shape(lod)}, but the titers have {values.shape}."
        ) from None


def complete_rows(*columns: Titers) -> NDArray[np.bool_]:
    """Mark the rows that have every titer, and warn once about the others."""
    is_missing = np.logical_or.reduce([titers.is_missing for titers in columns])
    if is_missing.all():
        raise ValueError("No row has its titers: all are missing.")
    if is_missing.any():
        warn_user(
            f"Left out {count_of(is_missing.sum(), 'row')} of {len(is_missing):,} with a missing "
            "titer.",
        )
    return ~is_missing

"""Exported files as one table of cells."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Literal

import pandas as pd

from .._core.docstrings import fill_docstrings
from .._core.inputs.columns import absent_column
from .._core.inputs.parameters import check_number
from ._glossary import CELL_TERMS
from ._sources import Compensate, check_compensate


@fill_docstrings(CELL_TERMS)
def read_cells(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    markers: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    text: str | Sequence[str] = (),
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    compensate: Compensate = True,
    max_gb: float = 1.0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Read the exports of imaging programs, and CSV, TSV, Parquet, Feather and FCS files.

    The result is held in memory. :func:`cell_quantiles` takes the same paths and streams them.
    Fields that were rejected in inForm are left out, and an image in two files is read once.

    Parameters
    ----------
    paths : path or list of paths
        Files, folders, or patterns such as ``"exports/*.csv"``.
    markers : str or list of str, optional
        Read only these measurements, beside the standard columns.
    columns : str or list of str, optional
        Read only these columns, and `markers` if given. By default, all are read.
    text : str or list of str, optional
        Columns of a text file that hold labels, though they look like numbers. Those named like
        ids (``subject``, ``Patient ID``) or holding codes like ``007`` need not be listed.
    {decimal, encoding, compensate}
    max_gb : float, default=1
        The largest table to return, in gigabytes: 8 bytes a value, plus the length of any text.
        Reading stops with an error as soon as it is passed. ``np.inf`` lifts the limit.
    {n_jobs}

    Returns
    -------
    DataFrame
        A row per cell. First come those of ``slide``, ``image``, ``tissue``, ``x``, ``y`` and
        ``phenotype`` that the files have, then the other columns under their own names. ``image``
        is the file's name if no column gives it.

    Examples
    --------
    >>> pd.DataFrame({"subject": ["007", "008"], "Ki67": [1.5, 2]}).to_csv("c.csv", index=False)
    >>> read_cells("c.csv")["subject"].tolist()
    ['007', '008']
    """
    from .readers._columns import ReadOptions
    from .readers._formats import ROLES
    from .readers._study import open_files
    from .readers._whole import read_whole

    check_compensate(compensate)
    check_number("max_gb", max_gb, closed="right")
    files = open_files(paths, ReadOptions(encoding, decimal, compensate))
    required = _listed(columns) + _listed(markers)
    if columns is not None and not required:
        raise ValueError("columns is empty. Name at least one, or leave it out to read them all.")
    for name in _listed(text):
        if not any(file.find(name) for file in files):
            raise absent_column(name, files[0].columns, f"{files[0].path}")
    optional = () if columns is not None else ROLES if markers is not None else None
    return read_whole(files, required, optional, _listed(markers), _listed(text), max_gb, n_jobs)


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)

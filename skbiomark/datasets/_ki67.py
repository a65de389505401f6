"""The Ki67 breast cancer cohort of the quantile-index papers."""

import hashlib
import time
from contextlib import suppress
from http.client import HTTPException
from os import PathLike
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen
from uuid import uuid4

import pandas as pd
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch

from .._core.docstrings import fill_docstrings
from .._core.extras import import_extra
from .._core.inputs.parameters import check_count, check_number
from .._core.messages import warn_user

URL = (
    "https://raw.githubusercontent.com/cran/Qindex.data/"
    "955065a9eb40aa6f672fbdc15153ebf91e3973ef/data/Ki67.rda"
)
SHA256 = "ffe1980eaa07a4729c628ec228159e42f1cdbd69e9c03649545afe673edb35b8"
_MOST_BYTES = 1 << 27  # far more than the file
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)

# Our name: the authors' name and our type. Columns with gaps are floats.
_COLUMNS = {
    "subject": ("PATIENT_ID", str),
    "core": ("tissueID", str),
    "x": ("inner_x", "int32"),
    "y": ("inner_y", "int32"),
    "Ki67": ("Marker", "float64"),
    "recurrence": ("RECURRENCE", "int64"),
    "months": ("RECFREESURV_MO", "int64"),
    "age": ("AGE_AT_DX", "int64"),
    "node_status": ("NodeSt", "int64"),
    "t_stage": ("Tstage", "int64"),
    "hr_positive": ("HRpos", "int64"),
    "grade": ("HistologicalGrade", "float64"),
    "her2": ("Her2_path_qIF", "float64"),
}
_PER_CELL = ["core", "x", "y", "Ki67"]
_DESCRIPTION = """\
Ki67 immunofluorescence in 366,812 cancer cells from 645 tissue cores of 622 breast cancer
patients, 118 of whom had a recurrence. From the R package Qindex.data (GPL-2) by Tingting Zhan,
Misung Yi and Inna Chervoneva. Cite Yi et al. (2023), doi:10.1016/j.labinv.2023.100158.
"""


@fill_docstrings()
def fetch_ki67(
    *,
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    n_retries: int = 3,
    delay: float = 1.0,
    timeout: float = 30.0,
) -> Bunch:
    """Load the Ki67 cohort of Yi et al. (2023), downloading it the first time.

    The file's SHA-256 is verified at every call. Reading it needs the ``io`` extra. The data are
    the authors', under GPL-2.

    Parameters
    ----------
    data_home : path, optional
        The cache, in which the file is ``skbiomark/Ki67.rda``. By default, scikit-learn's:
        ``~/scikit_learn_data``, or the environment variable ``SCIKIT_LEARN_DATA``.
    download_if_missing : bool, default=True
        If False, raise OSError instead of downloading.
    n_retries : int, default=3
        How often to try again after a dropped connection, a timeout or a busy server.
    delay : float, default=1.0
        Seconds between retries.
    timeout : float, default=30
        Seconds for which the server may stay silent.

    Returns
    -------
    Bunch
        ``cells`` has a row per cell: ``subject``, ``core``, ``x``, ``y`` and ``Ki67``, the raw
        intensity. ``clinical`` is indexed by subject: ``recurrence`` (0 or 1), ``months``,
        ``age``, ``node_status`` (-1 is unknown), ``t_stage``, ``hr_positive``, ``grade`` and
        ``her2``, the last two with gaps. ``DESCR`` describes and credits the data.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> clinical = fetch_ki67().clinical  # doctest: +SKIP
    """
    import_extra("rdata", extra="io")
    import_extra("pyarrow", extra="io")
    check_count("n_retries", n_retries, 0)
    check_number("delay", delay, closed="left")
    check_number("timeout", timeout)
    path = Path(get_data_home(data_home)) / "skbiomark" / "Ki67.rda"
    if not (path.exists() and _is_intact(path.read_bytes())):
        problem = "has the wrong SHA256 checksum" if path.exists() else "does not exist"
        if not download_if_missing:
            raise OSError(f"{path} {problem} and download_if_missing is False.")
        if path.exists():
            warn_user(f"{path} {problem}: re-downloading it.")
        path.parent.mkdir(exist_ok=True)
        try:
            content = _download(n_retries, delay, timeout)
        except (OSError, HTTPException) as error:
            raise OSError(
                f"Could not fetch {URL} ({error}). You can download it yourself to {path}."
            ) from error
        _store(content, path)
    table = _parsed(path)
    clinical = table.drop(columns=_PER_CELL).drop_duplicates("subject").set_index("subject")
    return Bunch(
        cells=table[["subject", *_PER_CELL]].copy(),
        clinical=clinical.sort_index(),
        DESCR=_DESCRIPTION,
    )


def _is_intact(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256


def _download(n_retries: int, delay: float, timeout: float) -> bytes:
    while True:
        try:
            with urlopen(URL, timeout=timeout) as response:
                content = response.read(_MOST_BYTES)
            if not _is_intact(content):  # which also shows a connection that was dropped
                raise OSError(f"the {len(content):,} bytes received have the wrong SHA256 checksum")
            return content
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError):
                error.close()
                if error.code not in _PASSING_STATUSES:
                    raise
            if not n_retries:
                raise
        n_retries -= 1
        time.sleep(delay)


def _store(content: bytes, path: Path) -> None:
    """Write all or nothing. A tempfile would do that too, but only its owner could read it."""
    partial = path.with_name(f"{path.name}.{uuid4().hex}.part")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _parsed(path: Path) -> pd.DataFrame:
    """Parsing R's format takes seconds, so the table is kept in a faster one beside it."""
    copy = path.with_name(f"Ki67-{SHA256[:8]}.parquet")
    with suppress(OSError, ValueError):  # absent or damaged
        return pd.read_parquet(copy, engine="pyarrow", page_checksum_verification=True)
    rdata = import_extra("rdata", extra="io")
    source = rdata.read_rda(path, default_encoding="utf-8")["Ki67"].reset_index(drop=True)
    table = pd.DataFrame(
        {name: source[theirs].astype(dtype) for name, (theirs, dtype) in _COLUMNS.items()}
    )
    with suppress(OSError):  # a shared cache may be read-only
        _store(table.to_parquet(engine="pyarrow", write_page_checksum=True), copy)
    return table

"""The Ki67 breast cancer cohort of the quantile-index papers."""

import hashlib
from contextlib import suppress
from os import PathLike
from pathlib import Path

import pandas as pd
from sklearn.datasets import fetch_file, get_data_home
from sklearn.utils import Bunch

from .._core.docstrings import fill_docstrings
from .._core.extras import import_extra

URL = (
    "https://raw.githubusercontent.com/cran/Qindex.data/"
    "955065a9eb40aa6f672fbdc15153ebf91e3973ef/data/Ki67.rda"
)
SHA256 = "ffe1980eaa07a4729c628ec228159e42f1cdbd69e9c03649545afe673edb35b8"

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
        How often to retry a failed download.
    delay : float, default=1.0
        Seconds between retries.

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
    rdata = import_extra("rdata", extra="io")
    import_extra("pyarrow", extra="io")
    path = Path(get_data_home(data_home)) / "skbiomark" / "Ki67.rda"
    if download_if_missing:
        path.parent.mkdir(exist_ok=True)
        try:
            fetch_file(URL, path.parent, path.name, SHA256, n_retries=n_retries, delay=delay)
        except OSError as error:
            raise OSError(
                f"Could not fetch {URL} ({error}). You can download it yourself to {path}."
            ) from error
    elif not path.exists():
        raise OSError(f"{path} does not exist and download_if_missing is False.")
    elif hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise OSError(f"{path} has the wrong SHA256 checksum and download_if_missing is False.")

    # Parsing R's format takes seconds, so the table is kept in a faster one beside it.
    parsed = path.with_name(f"Ki67-{SHA256[:8]}.parquet")
    try:
        table = pd.read_parquet(parsed, engine="pyarrow", page_checksum_verification=True)
    except (OSError, ValueError):  # absent or damaged
        source = rdata.read_rda(path, default_encoding="utf-8")["Ki67"].reset_index(drop=True)
        table = pd.DataFrame(
            {name: source[theirs].astype(dtype) for name, (theirs, dtype) in _COLUMNS.items()}
        )
        with suppress(OSError):  # a shared cache may be read-only
            table.to_parquet(parsed, engine="pyarrow", write_page_checksum=True)
    clinical = table.drop(columns=_PER_CELL).drop_duplicates("subject").set_index("subject")
    return Bunch(
        cells=table[["subject", *_PER_CELL]].copy(),
        clinical=clinical.sort_index(),
        DESCR=_DESCRIPTION,
    )

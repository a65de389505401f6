"""The reverse cumulative distribution of reported titers."""

from typing import Unpack

import numpy as np
import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.tables import TableLike
from .._glossary import TITER_TERMS
from ..parsing._series import DilutionSeries, SeriesOptions
from ._samples import Labels, Samples


@fill_docstrings(TITER_TERMS)
def reverse_cumulative_distribution(
    titers: TableLike, *, by: Labels | None = None, **series: Unpack[SeriesOptions]
) -> pd.DataFrame:
    """Return the share of each group's titers that were reported at or above each value.

    Parameters
    ----------
    {titers, by, lod, fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        `share` and the group's `n_titers`, indexed by group and `titer`. Titers below the limit
        stand at half of it, and ``attrs["lod"]`` holds that limit.

    References
    ----------
    {hai}

    Examples
    --------
    >>> reverse_cumulative_distribution(["<10", 10, 40, 40])["share"].tolist()
    [1.0, 0.75, 0.5]
    """
    samples = Samples.read({"titers": titers}, series, by, counts_subjects=False)
    rows = {}
    for label, group in samples.groups():
        values, counts = np.unique(group.titers["titers"].reported, return_counts=True)
        reaching = counts[::-1].cumsum()[::-1]
        for value, count in zip(values.tolist(), reaching.tolist(), strict=True):
            rows[(*label, value)] = count / reaching[0], reaching[0]
    index = pd.MultiIndex.from_tuples(list(rows), names=[*samples.labels, "titer"])
    table = pd.DataFrame(list(rows.values()), index, ["share", "n_titers"])
    table.attrs["lod"] = float(DilutionSeries(**series).limit)
    return table

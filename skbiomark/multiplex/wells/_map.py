"""One analyte's wells, by where they lie on the plate."""

import numpy as np
import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.messages import name_some
from .._glossary import MULTIPLEX_TERMS
from ._addresses import ROW_INDEX, split_wells
from ._table import as_label, refuse_rows, tidy_wells

_PLATE_SHAPES = [(8, 12), (16, 24), (32, 48)]


@fill_docstrings(MULTIPLEX_TERMS)
def plate_map(
    wells: pd.DataFrame, *, plate: str | None = None, analyte: str | None = None
) -> pd.DataFrame:
    """Locate one analyte's readings on a plate, to look for edge effects and bad wells.

    Parameters
    ----------
    {wells}
    plate : str, optional
        Needed if the table has several.
    analyte : str, optional
        Needed if the table has several.

    Returns
    -------
    DataFrame
        The columns of `wells`, indexed by `row` and `column`. The index's levels span the smallest
        standard plate that holds the wells. A reading that pools several wells stands at each.

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> plate_map(study.wells).loc[("C", 1), "sample"]
    'S1'
    """
    rows = _only(_only(tidy_wells(wells), "plate", plate), "analyte", analyte)
    pools = [split_wells(well) for well in rows["well"]]
    refuse_rows(rows, [not pool for pool in pools], "A plate's map needs well addresses like A1")
    addresses = [address for pool in pools for address in pool]
    n_rows = 1 + max(ROW_INDEX[row] for row, _ in addresses)
    n_columns = max(column for _, column in addresses)
    fitting = (shape for shape in _PLATE_SHAPES if n_rows <= shape[0] and n_columns <= shape[1])
    n_rows, n_columns = next(fitting, (n_rows, n_columns))
    index = pd.MultiIndex(
        [list(ROW_INDEX)[:n_rows], range(1, n_columns + 1)],
        np.transpose([(ROW_INDEX[row], column - 1) for row, column in addresses]),
        names=["row", "column"],
    )
    return rows.iloc[np.repeat(np.arange(len(rows)), list(map(len, pools)))].set_axis(index)


def _only(table: pd.DataFrame, column: str, wanted: str | None) -> pd.DataFrame:
    present = table[column].unique().tolist()
    if wanted is None and len(present) == 1:
        return table
    if wanted is None or as_label(wanted) not in present:
        raise ValueError(f"{column} must be one of {name_some(present, most=12)}; got {wanted!r}.")
    return table[table[column] == as_label(wanted)]

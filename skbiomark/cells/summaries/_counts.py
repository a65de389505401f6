"""How many cells each subject has, by region and by type."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order
from .._glossary import CELL_TERMS
from .._sources import Cells, Source
from ..regions._intensities import cell_arrays
from ..regions._scales import Scale
from ..regions._selection import Keep, Selection, SubjectMap
from ._summarize import tally_cells


@fill_docstrings(CELL_TERMS)
def cell_counts(
    cells: Cells,
    *,
    subject: Hashable = "subject",
    order: Order | None = None,
    roi: Hashable | None = None,
    by: Hashable | None = None,
    keep: Keep = None,
    subject_map: SubjectMap = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Count each subject's cells.

    Use it to choose `min_cells` and the types to study, and to report what the quantiles rest on.

    Parameters
    ----------
    {cells, subject, order}
    roi : str, optional
        The column that tells a subject's regions apart. Each region then has its own row.
    by : str, optional
        The column of cell types. Each type then has its own column. Cells with no type are left
        out, with a warning.
    {keep, subject_map, decimal, encoding, n_jobs}

    Returns
    -------
    DataFrame
        Integers, indexed by subject or, with `roi`, by subject and region. The column is
        ``n_cells`` or, with `by`, there is one named after each type, with 0 where it is absent.

    See Also
    --------
    cell_quantiles : Takes the same arguments, and summarizes the same cells.

    Examples
    --------
    >>> cells = pd.DataFrame({"subject": list("aaab"), "type": ["Tumor", "Treg", "Tumor", "Tumor"]})
    >>> cell_counts(cells, by="type").to_dict()
    {'Treg': {'a': 1, 'b': 0}, 'Tumor': {'a': 2, 'b': 1}}
    """
    selection = Selection.checked(subject, roi, order, keep, subject_map, by=by)
    source = Source(cells, decimal=decimal, encoding=encoding, compensate=False)
    layout, sizes, _ = tally_cells(source, selection, cell_arrays, Scale(), n_jobs)
    groups = layout.by_type(sizes, by)
    counts = np.column_stack([layout.spread(sizes, of_type) for of_type in groups.values()])
    regions = layout.regions
    index = regions.subjects
    if regions.labels is not None:
        index = pd.MultiIndex.from_arrays([index[regions.owners], regions.labels.rename(roi)])
    return pd.DataFrame(counts, index, pd.Index([name or "n_cells" for name in groups], name=by))

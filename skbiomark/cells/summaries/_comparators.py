"""The conventional one-number summaries that a quantile index is compared with."""

from collections.abc import Hashable, Mapping
from functools import partial
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order
from .._glossary import CELL_TERMS
from .._sources import Cells, Compensate, Source
from ..regions._intensities import Intensities
from ..regions._scales import Scale
from ..regions._selection import Keep, Markers, Selection, SubjectMap
from ._quantiles import check_pool, pooled
from ._summarize import Minimum, summarize_cells


@fill_docstrings(CELL_TERMS)
def mean_intensity(
    cells: Cells,
    *,
    subject: Hashable = "subject",
    markers: Markers,
    order: Order | None = None,
    roi: Hashable | None = None,
    by: Hashable | None = None,
    pool: str = "mean",
    min_cells: int = 1,
    too_few: str = "raise",
    keep: Keep = None,
    transform: str | None = None,
    cofactor: float = 1.0,
    subject_map: SubjectMap = None,
    layer: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    compensate: Compensate = True,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return each subject's mean signal intensity.

    Parameters
    ----------
    {cells, subject, markers, order, roi, by, pool, min_cells, too_few, keep, transform}
    {cofactor, subject_map, layer, decimal, encoding, compensate, n_jobs}

    Returns
    -------
    DataFrame
        A row per subject, with a column per marker named like ``Ki67_mean`` or, with `by`,
        ``Ki67[Tumor]_mean``.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> cells = pd.DataFrame({"subject": list("aabb"), "Ki67": [1, 3, 2, 8]})
    >>> mean_intensity(cells, markers="Ki67").to_dict()
    {'Ki67_mean': {'a': 2.0, 'b': 5.0}}
    """
    check_pool(pool, roi)
    selection = Selection.checked(subject, roi, order, keep, subject_map, by=by).of_markers(markers)
    source, scale = Source(cells, layer, decimal, encoding, compensate), Scale(transform, cofactor)
    outcomes = summarize_cells(
        source, selection, _average, scale, Minimum(min_cells, too_few), n_jobs
    )
    return pooled(outcomes, pool, [f"{outcome.name}_mean" for outcome in outcomes])


@fill_docstrings(CELL_TERMS)
def share_above(
    cells: Cells,
    *,
    subject: Hashable = "subject",
    markers: Markers,
    threshold: float | Mapping[Hashable, float],
    order: Order | None = None,
    roi: Hashable | None = None,
    by: Hashable | None = None,
    pool: str = "mean",
    min_cells: int = 1,
    too_few: str = "raise",
    keep: Keep = None,
    transform: str | None = None,
    cofactor: float = 1.0,
    subject_map: SubjectMap = None,
    layer: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    compensate: Compensate = True,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return the share of each subject's cells that lie strictly above a threshold.

    Parameters
    ----------
    {cells, subject, markers}
    threshold : float or mapping
        One threshold for all markers, or one for each by name, in the units that `transform` gives.
    {order, roi, by, pool, min_cells, too_few, keep, transform, cofactor, subject_map}
    {layer, decimal, encoding, compensate, n_jobs}

    Returns
    -------
    DataFrame
        A row per subject, with a column per marker named like ``Ki67_share`` or, with `by`,
        ``Ki67[Tumor]_share``. Shares run from 0 to 1.

    References
    ----------
    {yi_index}

    Examples
    --------
    >>> cells = pd.DataFrame({"subject": list("aabb"), "Ki67": [1, 3, 2, 8]})
    >>> share_above(cells, markers="Ki67", threshold=2.5).to_dict()
    {'Ki67_share': {'a': 0.5, 'b': 0.5}}
    """
    check_pool(pool, roi)
    selection = Selection.checked(subject, roi, order, keep, subject_map, by=by).of_markers(markers)
    source, scale = Source(cells, layer, decimal, encoding, compensate), Scale(transform, cofactor)
    limits = {marker: _threshold_of(marker, threshold) for marker in selection.markers}
    share = partial(_average, limits=limits)
    outcomes = summarize_cells(source, selection, share, scale, Minimum(min_cells, too_few), n_jobs)
    return pooled(outcomes, pool, [f"{outcome.name}_share" for outcome in outcomes])


def _threshold_of(marker: Hashable, threshold: float | Mapping[Hashable, float]) -> float:
    limit = threshold.get(marker) if isinstance(threshold, Mapping | pd.Series) else threshold
    if not isinstance(limit, Real) or not np.isfinite(float(limit)):
        raise ValueError(f"The threshold for {marker!r} must be a finite number, got {limit!r}.")
    # A Python float is compared at the column's precision, so a float32 0.1 is not above 0.1.
    return float(limit)


def _average(
    cells: Intensities, scale: Scale, limits: Mapping[Hashable, float] | None = None
) -> NDArray[np.floating]:
    """Return each region's mean or, given limits, its share of cells above the marker's."""
    packed = cells.packed()
    values = scale(packed.values)
    scores = values if limits is None else values > limits[cells.marker]
    return np.add.reduceat(scores, packed.starts, dtype=np.float64) / packed.sizes

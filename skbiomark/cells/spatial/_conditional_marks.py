"""Spatial biomarkers: a cell's mean and variance of intensity, given a neighbour at a distance."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order
from ..._core.inputs.parameters import check_choice, check_count, check_number
from ..._core.jobs import Monitor, run_jobs
from ..._core.messages import count_of
from ..._ext.cells.pairs import CORRECTIONS, bin_moments
from .._glossary import CELL_TERMS
from .._sources import Cells
from ..regions._selection import Markers
from ..summaries._quantiles import check_pool
from ._images import Image, Images, Window

_STEPS = 512
# Beyond this many bandwidths a normal kernel nears the smallest float.
_KERNEL_REACH = 30


@fill_docstrings(CELL_TERMS)
def conditional_mark_index(
    cells: Cells,
    *,
    subject: Hashable | None = "subject",
    markers: Markers,
    order: Order | None = None,
    roi: Hashable | None = None,
    x: Hashable = "x",
    y: Hashable = "y",
    max_distance: float | None = None,
    bandwidth: float | None = None,
    correction: str = "isotropic",
    window: Window | None = None,
    pool: str = "mean",
    min_cells: int = 10,
    duplicates: str = "raise",
    return_curves: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Return each subject's AUcMean and AUcVar.

    They average, over distances r from 0 to `max_distance`, the mean and the variance of a
    cell's intensity given that another cell lies at distance r.

    Parameters
    ----------
    cells : table, AnnData, path or list of paths
        A row per cell, in any order, as for :func:`cell_quantiles`. It is held in memory. AnnData's
        ``obsm["spatial"]`` gives the columns ``x`` and ``y``.
    subject : str or None, default="subject"
        The column of the subjects' ids. None takes the table for one image.
    {markers, order}
    roi : str, optional
        The column that tells a subject's images apart. It is needed if there are several.
    {x, y}
    max_distance : float, optional
        One distance serves all images. By default it is the median of their default distances in
        :func:`random_labeling_test`, and is kept in the result's ``attrs["max_distance"]``. Give
        it whenever the results of separate calls are to be compared.
    bandwidth : float, optional
        The standard deviation of the normal kernel that smooths over distance. By default,
        Silverman's rule on each image's distances.
    {correction, window, pool}
    min_cells : int, default=10
        An image with fewer cells is left out with a warning, and a subject left with none is
        refused.
    duplicates : {"raise", "keep"}, default="raise"
        What to do about cells at the same coordinates, which often mean that `roi` is missing.
    return_curves : bool, default=False
        Also return the curves.
    {n_jobs}

    Returns
    -------
    indices : DataFrame
        A row per subject, with columns named like ``Ki67_aucmean`` and ``Ki67_aucvar``.
    curves : DataFrame
        If asked for, a row per image, marker and distance `r`, with the `mean` and `variance`.

    References
    ----------
    {schlather}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> cells = pd.DataFrame(rng.random((200, 2)), columns=["x", "y"])
    >>> cells["Ki67"] = np.exp(-20 * (cells["x"] - 0.5) ** 2)
    >>> conditional_mark_index(cells, subject=None, markers="Ki67").round(2).to_dict("records")
    [{'Ki67_aucmean': 0.38, 'Ki67_aucvar': 0.13}]
    """
    for parameter, length in (("max_distance", max_distance), ("bandwidth", bandwidth)):
        if length is not None:
            check_number(parameter, length)
    check_choice("correction", correction, CORRECTIONS)
    check_choice("duplicates", duplicates, ("raise", "keep"))
    check_pool(pool, roi)
    min_cells = check_count("min_cells", min_cells, 2)
    found = Images.read(cells, subject, markers, order, roi, (x, y), window, min_cells)
    for image in found.images:
        if not image.size.all():
            raise ValueError(f"{image.name} has all its cells on one line.")
        if duplicates == "raise" and (count := image.n_duplicates()):
            raise ValueError(
                f"{image.name} has duplicate coordinates in {count_of(count, 'cell')}. If it is "
                "several images, name their column in `roi`. Otherwise remove repeated rows, or "
                "pass duplicates='keep'."
            )
    reach = max_distance or np.median([image.default_distance() for image in found.images])
    radii = np.linspace(0, reach, _STEPS + 1)
    job = partial(_conditional_moments, radii, bandwidth, correction)
    curves = np.array(run_jobs(job, found.images, n_jobs, "Pairing", len(found.images)))

    averages = np.trapezoid(curves, dx=1 / _STEPS).reshape(len(curves), -1)
    indices = pd.DataFrame(
        found.regions.pool(averages, pool, np.array([len(each.points) for each in found.images])),
        index=None if subject is None else found.regions.subjects,
        columns=[f"{name}_{kind}" for name in found.markers for kind in ("aucmean", "aucvar")],
    )
    indices.attrs["max_distance"] = float(reach)
    if not return_curves:
        return indices
    pairs = curves.reshape(-1, 2, len(radii))
    return indices, found.stack([{"r": radii, "mean": m, "variance": v} for m, v in pairs])


def _conditional_moments(
    radii: Floats, bandwidth: float | None, correction: str, image: Image, monitor: Monitor
) -> Floats:
    """Return the curves by marker, moment and radius."""
    pairs = image.close_pairs(radii[-1], correction)
    if not len(pairs.cells):
        raise ValueError(
            f"{image.name} has no two cells within {radii[-1]:g}. Raise max_distance or min_cells."
        )
    steps = max((bandwidth or _silverman(pairs.distance)) / radii[1], 1e-3)
    half = int(min(_KERNEL_REACH * steps, _STEPS))
    kernel = np.exp(-((np.arange(-half, half + 1) / steps) ** 2) / 2)
    curves = []
    for marks in image.marks:
        centre = marks.mean()
        binned = bin_moments(*pairs, radii, marks - centre)
        sums = np.array([np.convolve(row, kernel)[half : half + len(radii)] for row in binned.T])
        # Out of the kernel's reach of any pair, the curves bridge the gap.
        known = sums[0] > 0
        mean, square = sums[1:, known] / sums[0, known]
        moments = mean + centre, np.maximum(square - mean**2, 0)
        curves.append([np.interp(radii, radii[known], moment) for moment in moments])
    monitor.advance(1)
    return np.array(curves)


def _silverman(distance: Floats) -> float:
    """The rule of thumb, with each pair counted in both directions."""
    n = 2 * len(distance)
    # These are the places of the quartiles among the doubled distances.
    position = (n - 1) * np.array([0.25, 0.75])
    places = np.array([position // 2, np.ceil(position) // 2], dtype=int)
    below, above = np.partition(distance, places.ravel())[places]
    iqr = np.diff(below + position % 1 * (above - below))[0]
    deviation = distance.std() * np.sqrt(n / (n - 1))
    return 0.9 * (min(deviation, iqr / 1.34) or deviation or distance[0]) * n**-0.2

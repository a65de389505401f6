"""Test whether a marker's intensities are independent of where the cells lie."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order
from ..._core.inputs.parameters import (
    Seed,
    check_choice,
    check_count,
    check_fraction,
    check_number,
    draw_seed,
)
from ..._core.jobs import Monitor, run_jobs
from ..._core.messages import count_of
from ..._ext.cells.pairs import CORRECTIONS, N_LANES, sum_products
from .._glossary import CELL_TERMS
from .._sources import Cells
from ..regions._selection import Markers
from ._images import Image, Images, Pairs, Window

MAX_DISTANCES = 10_000


@fill_docstrings(CELL_TERMS)
def random_labeling_test(
    cells: Cells,
    *,
    subject: Hashable | None = "subject",
    markers: Markers,
    order: Order | None = None,
    roi: Hashable | None = None,
    x: Hashable = "x",
    y: Hashable = "y",
    max_distance: float | None = None,
    n_distances: int = 64,
    correction: str = "isotropic",
    window: Window | None = None,
    n_resamples: int = 999,
    level: float = 0.95,
    min_cells: int = 10,
    return_curves: bool = False,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Test, in each image, that intensities are scattered over the cells at random.

    This is the two-sided global envelope test, by extreme rank length, of the mark-weighted K
    function against permutations of the intensities.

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
        In the coordinates' units. By default, per image, a quarter of its shorter side, or less
        if that would reach over 1,000 neighbours a cell or 10 million pairs.
    n_distances : int, default=64
        The number of equal steps up to `max_distance`, at most 10,000.
    correction : {"isotropic", "translate", "none"}, default="isotropic"
        The edge correction. The test is exact with any.
    {window}
    n_resamples : int, default=999
        The number of permutations.
    level : float, default=0.95
        The share of curves that lie wholly within the envelope.
    min_cells : int, default=10
        An image with fewer cells is flagged and not tested.
    return_curves : bool, default=False
        Also return the curves.
    {random_state, n_jobs}

    Returns
    -------
    tests : DataFrame
        A row per image and marker: its subject, region and `marker`, then `p_value`,
        `max_distance`, `n_cells`, `n_pairs` and a `flag`, which is empty if all is well.
    curves : DataFrame
        If asked for, a row per test and distance `r`: the observed `k`, its `expected` value and
        the envelope from `lower` to `upper`.

    References
    ----------
    {myllymaki}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> cells = pd.DataFrame(rng.random((200, 2)), columns=["x", "y"])
    >>> cells["Ki67"] = np.exp(-20 * (cells["x"] - 0.5) ** 2)
    >>> random_labeling_test(cells, subject=None, markers="Ki67")["p_value"].item() < 0.05
    True
    """
    if max_distance is not None:
        check_number("max_distance", max_distance)
    check_choice("correction", correction, CORRECTIONS)
    test = _EnvelopeTest(
        max_distance,
        check_count("n_distances", n_distances, 1, MAX_DISTANCES),
        correction,
        check_count("n_resamples", n_resamples),
        check_fraction("level", level),
        check_count("min_cells", min_cells, 2),
        draw_seed(random_state),
    )
    found = Images.read(cells, subject, markers, order, roi, (x, y), window, 1)
    n_steps = len(found.images) * len(found.markers) * (n_resamples + 1)
    results = run_jobs(test.run, list(enumerate(found.images)), n_jobs, "Permuting", n_steps)
    rows, curves = zip(*(result for of_image in results for result in of_image), strict=True)
    tests = found.stack([{name: [value] for name, value in row.items()} for row in rows])
    return (tests, found.stack(list(curves))) if return_curves else tests


@dataclass(frozen=True)
class _EnvelopeTest:
    max_distance: float | None
    n_distances: int
    correction: str
    n_resamples: int
    level: float
    min_cells: int
    seed: int

    def run(self, item: tuple[int, Image], monitor: Monitor) -> list[tuple[dict, dict]]:
        """Return each marker's row and curves."""
        number, image = item
        n_cells, reach = len(image.points), self.max_distance or image.default_distance()
        radii, pairs, flag = np.linspace(0, reach, self.n_distances + 1), None, ""
        if n_cells < self.min_cells:
            flag = f"fewer than min_cells={self.min_cells} cells"
        elif not image.size.all():
            flag = "the cells lie on one line"
        elif not len((pairs := image.close_pairs(reach, self.correction)).cells):
            pairs, flag = None, "no two cells within max_distance"
        elif duplicates := image.n_duplicates():
            flag = f"duplicate coordinates in {count_of(duplicates, 'cell')}"

        results = []
        for marks in image.marks:
            row = {"p_value": np.nan, "max_distance": float(reach), "n_cells": n_cells}
            row |= {"n_pairs": 0 if pairs is None else len(pairs.cells)}
            curves = dict.fromkeys(("r", "k", "expected", "lower", "upper"), radii[:0])
            is_constant = marks.min() == marks.max()
            if pairs is None or is_constant:
                monitor.advance(self.n_resamples + 1)
            else:
                rng = np.random.default_rng([self.seed, number])
                k = self.k_functions(image, pairs, radii, marks, rng, monitor)
                p_values = extreme_rank_length(k[:, 1:])
                row["p_value"], central = p_values[0], k[p_values > 1 - self.level + 1e-12]
                summaries = radii, k[0], k.mean(axis=0), central.min(axis=0), central.max(axis=0)
                curves = dict(zip(curves, summaries, strict=True))
            problem = "the intensity is constant" if is_constant and pairs is not None else flag
            results.append(({**row, "flag": problem}, curves))
        return results

    def k_functions(
        self,
        image: Image,
        pairs: Pairs,
        radii: Floats,
        marks: Floats,
        rng: np.random.Generator,
        monitor: Monitor,
    ) -> Floats:
        """Return the observed mark-weighted K function, then one per permutation."""
        n_curves, scale = self.n_resamples + 1, np.abs(marks).mean()
        # K is relative to the squared mean, which for centred intensities is only rounding error.
        marks = marks / (marks.mean() if abs(marks.mean()) > 1e-6 * scale else scale)
        rings = np.zeros((n_curves + N_LANES, len(radii)))
        labellings = np.tile(marks, (N_LANES, 1))
        for start in range(0, n_curves, N_LANES):
            shuffled = labellings[int(start == 0) :]
            rng.permuted(shuffled, axis=1, out=shuffled)
            sums = sum_products(*pairs, radii, np.ascontiguousarray(labellings.T))
            rings[start : start + N_LANES, 1:] = sums.T
            monitor.advance(min(N_LANES, n_curves - start))
        return rings[:n_curves].cumsum(axis=1) * image.size.prod() / len(marks) ** 2


def extreme_rank_length(curves: Floats) -> Floats:
    """Return, for each row, the share of rows that are at least as extreme, high or low.

    A curve's pointwise ranks are sorted, most extreme first, and compared like words.
    """
    n = len(curves)
    ranks = rankdata(curves, axis=0)
    words = np.sort((2 * np.minimum(ranks, n + 1 - ranks)).astype(">u4", order="C"), axis=1)
    # Big-endian bytes sort as their numbers do.
    keys = words.view(f"S{words.itemsize * words.shape[1]}").ravel()
    return np.searchsorted(np.sort(keys), keys, side="right") / n

"""Split a table of cells into images, and find each image's close pairs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._core.arrays import Floats
from ..._core.inputs.order import Order
from ..._core.messages import count_of
from ..._ext.cells.pairs import measure_pairs
from .._sources import Cells, Source
from ..regions._intensities import Regions, cell_arrays
from ..regions._scales import Scale
from ..regions._selection import Markers, Selection, marker_list
from ..regions._table import marker_column
from ..summaries._summarize import Minimum, summarize_cells

Window = tuple[float, float, float, float]

# spatstat's default distance reaches about this many neighbours.
_DEFAULT_NEIGHBOURS = 1000
_DEFAULT_PAIRS = 10_000_000
_MOST_PAIRS = 200_000_000
_PROBE_CELLS = 200


class Pairs(NamedTuple):
    """The cells of each pair, their distance, and the edge weight as seen from either."""

    cells: NDArray[np.int32]
    distance: Floats
    weight: NDArray[np.float32]


@dataclass(frozen=True)
class Image:
    """`points` are measured from the corner of a window of this `size`. `marks` has a row each."""

    name: str
    points: Floats
    size: Floats
    marks: Floats

    def n_duplicates(self) -> int:
        return len(self.points) - len(np.unique(self.points.view(complex)))

    def default_distance(self) -> float:
        n = len(self.points)
        neighbours = min(_DEFAULT_NEIGHBOURS, 2 * _DEFAULT_PAIRS / n)
        return float(min(self.size.min() / 4, np.sqrt(neighbours * self.size.prod() / np.pi / n)))

    def close_pairs(self, max_distance: float, correction: str) -> Pairs:
        tree, n = KDTree(self.points), len(self.points)
        if n * n / 2 > _MOST_PAIRS:
            probes = self.points[:: n // _PROBE_CELLS]
            count = n / 2 * tree.query_ball_point(probes, max_distance, return_length=True).mean()
            if count > _MOST_PAIRS:
                raise ValueError(
                    f"{self.name} has about {count:,.0f} pairs of cells within {max_distance:g}, "
                    f"and the limit is {_MOST_PAIRS:,}. Lower max_distance."
                )
        cells = tree.query_pairs(max_distance, output_type="ndarray").astype(np.int32)
        width, height = self.size
        return Pairs(cells, *measure_pairs(self.points, cells, width, height, correction))


@dataclass(frozen=True)
class Images:
    """`keys` has a row per image, with its subject and region if the table has those."""

    markers: list[Hashable]
    regions: Regions
    keys: pd.DataFrame
    images: list[Image]

    @classmethod
    def read(
        cls,
        source: Cells,
        subject: Hashable | None,
        markers: Markers,
        order: Order | None,
        roi: Hashable | None,
        coordinates: tuple[Hashable, Hashable],
        window: Window | None,
        min_cells: int,
    ) -> Self:
        names, bounds = marker_list(markers), _checked_window(window)
        if subject is None and (roi is not None or order is not None):
            raise ValueError("subject=None means one image, so roi and order do not apply.")
        ids = [name for name in (subject, roi) if name is not None]
        cells = Source(source).collect(ids, [*names, *coordinates])
        is_single = subject is None
        if is_single:
            cells, subject = cells.assign(image_=0), "image_"
        selection = Selection.checked(subject, roi, order, None, None)
        selection = selection.of_markers([*names, *coordinates])
        for name in selection.markers:
            if missing := marker_column(cells, name).isna().sum():
                raise ValueError(
                    f"Column {name!r} is missing for {count_of(missing, 'cell')}. Spatial "
                    "statistics need each cell's position and intensities: remove those rows."
                )
        minimum = Minimum(min_cells, remedy="")
        columns = summarize_cells(Source(cells), selection, cell_arrays, Scale(), minimum, None)
        usable = columns[0].usable
        regions = columns[0].regions.keep(usable)
        keys = pd.DataFrame({subject: regions.subjects[regions.owners]})
        if regions.labels is not None:
            keys[roi] = regions.labels
        labels = regions.describe(np.ones(len(keys), bool), columns[0].sizes[usable])
        parts = zip(labels, *(column.rows[usable] for column in columns), strict=True)
        images = [
            _image("The image" if is_single else f"Image {label}", np.array(arrays, float), bounds)
            for label, *arrays in parts
        ]
        return cls(names, regions, keys.iloc[:, :0] if is_single else keys, images)

    def stack(self, tables: list[dict[str, Any]]) -> pd.DataFrame:
        """Join the columns of each image and marker, in that order, under their keys."""
        lengths = [len(next(iter(table.values()))) for table in tables]
        image, marker = np.divmod(np.repeat(np.arange(len(tables)), lengths), len(self.markers))
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        keys = self.keys.take(image).reset_index(drop=True)
        return keys.assign(marker=pd.Index(self.markers).take(marker), **columns)


def _checked_window(window: Window | None) -> Floats | None:
    if window is None:
        return None
    bounds = np.asarray(window, dtype=float)
    if bounds.shape != (4,) or not np.isfinite(bounds).all() or (bounds[::2] >= bounds[1::2]).any():
        raise ValueError(f"window must be (x_min, x_max, y_min, y_max), got {window!r}.")
    return bounds.reshape(2, 2).T


def _image(name: str, columns: Floats, bounds: Floats | None) -> Image:
    points = np.ascontiguousarray(columns[-2:].T)
    low, high = (points.min(axis=0), points.max(axis=0)) if bounds is None else bounds
    if outside := ((points < low) | (points > high)).any(axis=1).sum():
        raise ValueError(f"{name} has {count_of(outside, 'cell')} outside the window.")
    return Image(name, points - low, high - low, columns[:-2])

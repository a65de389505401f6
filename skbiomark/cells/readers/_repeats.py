"""Find the images that a study holds twice, such as in a merged file and in its parts.

A shared name is not enough: an image may span files, and "core 1" may recur. So each image is
sketched by its cells with the smallest hashes, which are the same cells in every copy and in any
order. Images whose sketches overlap are then compared in full.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..._core.jobs import Monitor, run_jobs
from ._columns import Kind, Kinds, group_rows, is_text, number_labels
from ._files import CellFile
from ._formats import names_a_subject

Key: TypeAlias = tuple[str, ...]
Hashes: TypeAlias = NDArray[np.uint64]
Sketches: TypeAlias = dict[Key, Hashes]

_SKETCH_SIZE = 64
_FEWEST_SHARED = 3  # cells in common that are no coincidence
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _Identity:
    """The columns that tell images apart, and those that tell an image's cells apart.

    Unless `is_sure`, two different images may agree in both.
    """

    image: list[str]
    cell: dict[str, Kind]
    is_sure: bool


def without_repeats(files: list[CellFile], kinds: Kinds, n_jobs: int | None) -> list[CellFile]:
    """Read once the copies that agree in the wanted columns, and refuse those that do not."""
    if (identity := _identity(files)) is None:
        return files
    files, images = _without_copies(files, identity, kinds, n_jobs)
    if "Cell ID" in identity.cell and "image" in identity.image and len(files) > 1:
        # A spreadsheet may have respelled the slide's id in one copy, though not the image's name.
        names = [image[identity.image.index("image")] for image in images]
        if len(set(names)) < len(names) and all(file.find("y") for file in files):
            by_position = _Identity(["image"], {"x": "number", "y": "number"}, True)
            files, _ = _without_copies(files, by_position, kinds, n_jobs)
    return files


def _without_copies(
    files: list[CellFile], identity: _Identity, kinds: Kinds, n_jobs: int | None
) -> tuple[list[CellFile], set[Key]]:
    """Return the files that are still needed, and all the images."""
    sketches = run_jobs(partial(_sketch, identity), files, n_jobs, "Listing images", len(files))
    for file, own in zip(files, sketches, strict=True):
        if file.is_inform and any(map(_is_doubled, own.values())):
            _refuse_doubled(file, identity)
    # The copy that is kept has the most columns, and then the most images.
    widths = [sum(file.find(name) is not None for name in kinds) for file in files]
    ranking = sorted(range(len(files)), key=lambda at: (-widths[at], -len(sketches[at])))
    digests = _Digests(files, identity, kinds)
    repeats: dict[int, set[Key]] = defaultdict(set)
    for image, original, copy in _overlaps(sketches, ranking):
        if digests.agree(image, original, copy):
            repeats[copy].add(image)
        elif identity.is_sure:
            raise ValueError(
                f"Image {' / '.join(image)!r} is in both {files[original].path} and "
                f"{files[copy].path}, but its cells differ. Pass only the files of one analysis."
            )
    needed = [
        file.without(identity.image, frozenset(repeats[at]))
        for at, file in enumerate(files)
        if not repeats[at] or len(repeats[at]) < len(sketches[at])
    ]
    return needed, {image for own in sketches for image in own}


def _identity(files: list[CellFile]) -> _Identity | None:
    """Return None if the files have nothing by which to know a repeat."""
    is_inform = all(file.is_inform for file in files)
    if len(files) == 1 and not is_inform:
        return None
    common = [name for name in files[0].columns if all(file.find(name) for file in files)]
    is_named = any(file.names_images for file in files)
    image = [name for name in common if names_a_subject(name) or (name == "image" and is_named)]
    if not image:
        return None
    if is_inform and all(file.find("Cell ID") for file in files):
        return _Identity(image, {"Cell ID": "either"}, is_named)
    if {"x", "y"} <= set(common):
        return _Identity(image, {"x": "number", "y": "number"}, is_named)
    others = [name for name in common if name not in image]
    return _Identity(image, dict.fromkeys(others[-3:], "either"), False) if is_named else None


def _hashed(
    file: CellFile, image: list[str], kinds: Kinds
) -> Iterator[tuple[NDArray[np.intp], list[Key], Hashes]]:
    """Yield the images of a table's rows, and each row's hash of the given columns."""
    kinds = {name: kind for name, kind in kinds.items() if name not in image}
    for table in file.tables({**kinds, **dict.fromkeys(image, "label")}):
        hashes = np.zeros(len(table), np.uint64)
        for name in kinds:
            hashes = hashes * _MIXER + _hash(table[name])
        yield *group_rows(table.select(image).columns), hashes


def _hash(column: pa.ChunkedArray) -> Hashes:
    if pa.types.is_floating(column.type):
        # One copy may have been stored in single precision, and NaN has many spellings.
        with np.errstate(all="ignore"):
            return pd.util.hash_array(np.fmax(column.to_numpy().astype(np.float32), -np.inf))
    if not (is_text(column.type) or pa.types.is_primitive(column.type)):
        return np.zeros(len(column), np.uint64)
    codes, labels = number_labels(column)
    return pd.util.hash_array(labels, categorize=False)[codes]


def _sketch(identity: _Identity, file: CellFile, monitor: Monitor) -> Sketches:
    sketches: Sketches = {}
    for codes, images, hashes in _hashed(file, identity.image, identity.cell):
        # Only a few times as many hashes as are needed get sorted.
        shares = 4 * _SKETCH_SIZE / np.bincount(codes)
        small = np.flatnonzero((hashes >> np.uint64(32)) < 2.0**32 * shares[codes])
        small = small[np.argsort(codes[small])]
        parts = np.split(hashes[small], np.searchsorted(codes[small], range(1, len(images))))
        for image, part in zip(images, parts, strict=False):
            sketches[image] = np.sort(np.append(sketches.get(image, part[:0]), part))[:_SKETCH_SIZE]
        monitor.advance(0)
    monitor.advance(1)
    return sketches


def _is_doubled(sketch: Hashes) -> bool:
    counts = np.unique(sketch, return_counts=True)[1]
    return int((counts > 1).sum()) >= max(_FEWEST_SHARED, len(counts) / 2)


def _refuse_doubled(file: CellFile, identity: _Identity) -> None:
    """Fields that share a name repeat the cells' numbers too, so their positions must confirm."""
    cell: dict[str, Kind] = {name: "number" for name in "xy" if file.find(name)}
    sketches = _sketch(_Identity(identity.image, identity.cell | cell, True), file, Monitor())
    if doubled := [image for image, sketch in sketches.items() if _is_doubled(sketch)]:
        raise ValueError(
            f"{file.path} has the cells of image {' / '.join(doubled[0])!r} twice. Merge the "
            "images again, from a folder that holds each once."
        )


def _overlaps(sketches: list[Sketches], ranking: list[int]) -> Iterator[tuple[Key, int, int]]:
    """Yield an image, the first file that has it, and another that has many of the same cells."""
    holders = defaultdict(list)
    for at in ranking:
        for image in sketches[at]:
            holders[image].append(at)
    for image, of_image in holders.items():
        owners: dict[int, int] = {}
        for at in of_image if len(of_image) > 1 else ():
            own = sketches[at][image]
            votes = Counter(owners[each] for each in own.tolist() if each in owners)
            first = max(votes, key=votes.__getitem__, default=None)
            if first is not None and _share_cells(own, sketches[first][image]):
                yield image, first, at
            else:
                owners = dict.fromkeys(own.tolist(), at) | owners


def _share_cells(one: Hashes, other: Hashes) -> bool:
    """Compare two sketches over the range of hashes in which both are complete."""
    limit = min((each[-1] for each in (one, other) if len(each) == _SKETCH_SIZE), default=np.inf)
    first, second = (set(each[each <= limit].tolist()) for each in (one, other))
    fewest = min(_FEWEST_SHARED, len(set(one)), len(set(other)))
    return len(first & second) >= max(fewest, min(len(first), len(second)) / 2)


class _Digests:
    """Each image's number of cells and sum of hashes, computed once per file and set of columns."""

    def __init__(self, files: list[CellFile], identity: _Identity, kinds: Kinds) -> None:
        self._files, self._identity, self._kinds = files, identity, kinds
        self._known: dict[tuple[Any, ...], dict[Key, tuple[int, int]]] = {}

    def agree(self, image: Key, original: int, copy: int) -> bool:
        file = self._files[copy]
        kinds = {name: kind for name, kind in self._kinds.items() if file.find(name)}
        if not self._identity.is_sure:
            kinds |= dict.fromkeys(file.columns.keys() - {"image", *kinds}, "either")
        kinds |= self._identity.cell
        if not all(map(self._files[original].find, kinds)):
            return False
        return self._of(original, kinds)[image] == self._of(copy, kinds)[image]

    def _of(self, at: int, kinds: Kinds) -> dict[Key, tuple[int, int]]:
        kinds = dict(sorted(kinds.items()))
        digests = self._known.setdefault((at, *kinds), {})
        if not digests:
            for codes, images, hashes in _hashed(self._files[at], self._identity.image, kinds):
                sums = np.zeros(len(images), np.uint64)
                np.add.at(sums, codes, hashes)
                for image, size, total in zip(images, np.bincount(codes), sums, strict=True):
                    n_cells, digest = digests.get(image, (0, 0))
                    digests[image] = n_cells + int(size), (digest + int(total)) % 2**64
        return digests

"""Open the files of a study, leaving out what inForm's operator rejected."""

import os
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from ..._core.text.numbers import check_decimal
from ..._core.text.spelling import key
from ._columns import ReadOptions, group_rows
from ._files import CellFile, open_file, reading
from ._formats import INFORM_REJECTED, is_bookkeeping, names_a_cell
from ._paths import FilePath, image_names, list_files, stem_of


def open_files(paths: FilePath | Iterable[FilePath], options: ReadOptions) -> list[CellFile]:
    """Read the headings of files, folders and patterns."""
    check_decimal(options.decimal)
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    listed = [p for p in list_files(given) if not _says_rejected(p) or p.stat().st_size]
    files = []
    for path, image in zip(listed, image_names(listed), strict=True):
        with reading(path):
            files += open_file(path, image, options, len(listed) > 1)
    is_named = all(Path(path).expanduser().is_file() for path in given)
    if not (files := _without_rejected(files) or (files if is_named else [])):
        raise ValueError("Every image in these files was rejected in inForm's review.")
    _refuse_two_formats(files)
    _refuse_split_tables(files)
    return files


def _says_rejected(path: Path) -> bool:
    return stem_of(path).lower().endswith(INFORM_REJECTED)


def _without_rejected(files: list[CellFile]) -> list[CellFile]:
    """A review moves fields to a merged file of their own, but leaves their single files."""
    rejected: dict[Path, frozenset[tuple[str, ...]]] = {}
    for file in files:
        if _says_rejected(file.path):
            tables = file.tables({"image": "label"})
            images = frozenset(each for t in tables for each in group_rows(t.columns)[1])
            # The word may also end the name of a sample, such as a graft.
            is_own = file.names_images and any(
                stem_of(file.path).startswith(image.rpartition(".")[0] or image)
                and "rejected" in image.lower()
                for (image,) in images
            )
            if not is_own:
                rejected[file.path] = images
    kept = [file for file in files if file.path not in rejected]
    for path, images in rejected.items():
        kept = [f.without(["image"], images) if path.parent in f.path.parents else f for f in kept]
    return kept


def _refuse_two_formats(files: list[CellFile]) -> None:
    seen: dict[tuple[Path, str], Path] = {}
    for file in files:
        if not file.names_images:
            other = seen.setdefault((file.path.parent, stem_of(file.path)), file.path)
            if other != file.path:
                raise ValueError(
                    f"{other} and {file.path} are named after one image, which would be counted "
                    f"twice. Pass one kind of file, with a pattern such as '*{other.suffix}'."
                )


def _refuse_split_tables(files: list[CellFile]) -> None:
    """steinbock, Imaris and CellProfiler write several tables that describe the same cells."""
    layouts = {frozenset(map(key, file.headings)): file.path for file in reversed(files)}
    numbered = [(names, path) for names, path in layouts.items() if any(map(names_a_cell, names))]
    for (names, path), (other_names, other) in combinations(numbered, 2):
        is_related = path.parent == other.parent and (
            _is_parent(path, other_names) or _is_parent(other, names)
        )
        if is_related or all(map(is_bookkeeping, names & other_names)):
            raise ValueError(
                f"{other} and {path} hold different measurements of the same cells, which would be "
                "counted twice. Pass one kind of table, or read each and join them on their ids."
            )


def _is_parent(path: Path, headings: frozenset[str]) -> bool:
    """Tell whether a CellProfiler table is named after the objects in a Parent column."""
    parents = [name.removeprefix("parent") for name in headings if name.startswith("parent")]
    return key(stem_of(path)).endswith(tuple(filter(None, parents)))

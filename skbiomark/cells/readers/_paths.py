"""Find the files of a study, and name the image that each stands for."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..._core.messages import name_some
from ._dialect import COMPRESSED
from ._formats import INFORM_CELLS

FilePath = str | os.PathLike[str]

_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".feather", ".arrow", ".fcs", ".lmd")


def list_files(given: Sequence[FilePath]) -> list[Path]:
    listed = [Path(os.path.abspath(path)) for each in given for path in _expand(each)]
    if not listed:
        raise ValueError("The list of files is empty.")
    counts = Counter(path.resolve() for path in listed)
    if repeated := [str(path) for path, count in counts.items() if count > 1]:
        raise ValueError(f"Some files are listed twice: {name_some(repeated)}.")
    return listed


def _expand(given: FilePath) -> list[Path]:
    path = Path(given).expanduser()
    if path.is_dir():
        found = [
            file
            for file in sorted(path.rglob("*"))
            if _bare(file).suffix.lower() in _SUFFIXES
            and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
            and file.is_file()
        ]
        found = [file for file in found if stem_of(file).lower().endswith(INFORM_CELLS)] or found
        if not found:
            raise FileNotFoundError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}.")
        return found
    if path.exists():
        return [path]
    if not (matches := sorted(glob.glob(str(path), recursive=True))):
        raise FileNotFoundError(f"No file matches {str(path)!r}.")
    return [file for match in matches for file in _expand(match)]


def _bare(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in COMPRESSED else path


def stem_of(path: Path) -> str:
    return _bare(path).stem


def image_names(paths: list[Path]) -> list[str]:
    """Name each file by its stem or, if stems repeat, by as much of its path as differs."""
    stems = list(map(stem_of, paths))
    if len(set(stems)) == len(paths):
        return stems
    root = os.path.commonpath(paths)
    return [_bare(path).with_suffix("").relative_to(root).as_posix() for path in paths]

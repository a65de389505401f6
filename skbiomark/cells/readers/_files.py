"""Find the files of a study, and give their columns the names that callers use."""

import glob
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.inputs.columns import absent_column
from ..._core.messages import name_some
from ..._core.text.numbers import check_decimal
from ..._core.text.spelling import key
from ._binary import open_fcs, open_parquet
from ._columns import LABELS, Kind, Kinds, Piece, conform
from ._delimited import text_pieces
from ._dialect import COMPRESSED, Dialect, sniff
from ._formats import FORMATS, NUMBERED_PER_FILE, find_roles

FilePath = str | os.PathLike[str]

_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".fcs")
_OTHER_FORMATS = {
    b"PK\x03\x04": "This is a workbook or a zip archive. Save or unpack it as CSV.",
    b"\xd0\xcf\x11\xe0": "This is a workbook. Save it as CSV.",
    b"\x89HDF": "This is HDF5. Open it with anndata.read_h5ad(path, backed='r') and pass that.",
}


@dataclass(frozen=True)
class Origin:
    """Where a column comes from: the mean of its headings or, where they give nothing, `fill`."""

    headings: tuple[str, ...] = ()
    fill: str | None = None
    prefix: str = ""


@dataclass(frozen=True)
class FilePiece:
    """Part of a file, under the callers' column names."""

    path: Path
    piece: Piece
    origins: Mapping[str, Origin]
    any_heading: str

    @property
    def size(self) -> int:
        return self.piece.size

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        stored: dict[str, Kind] = {}
        for name, kind in sorted(kinds.items(), key=lambda item: item[1] == "number"):
            stored |= dict.fromkeys(self.origins[name].headings, kind)
        with reading(self.path):
            for table in self.piece.tables(stored or {self.any_heading: "either"}):
                columns = {name: _derive(table, self.origins[name]) for name in kinds}
                yield conform(pa.table(columns), kinds)


@dataclass(frozen=True)
class CellFile:
    """`columns` is what a full reading gives. `aliases` are other names that callers may use."""

    path: Path
    headings: list[str]
    columns: dict[str, Origin]
    aliases: dict[str, Origin]
    parts: Sequence[Piece]
    dialect: Dialect | None
    _folded: dict[str, list[Origin]] = field(default_factory=dict)

    def find(self, name: str) -> Origin | None:
        """Look a name up as it is, and then in any letter case."""
        if origin := self.columns.get(name) or self.aliases.get(name):
            return origin
        if not self._folded:
            for spelling, each in (self.aliases | self.columns).items():
                self._folded.setdefault(fold(spelling), []).append(each)
        alike = set(self._folded.get(fold(str(name)), ()))
        return alike.pop() if len(alike) == 1 else None

    def pieces(self, names: Iterable[str]) -> list[FilePiece]:
        origins, counts = {}, Counter(self.headings)
        with reading(self.path):
            for name in names:
                if (origin := self.find(name)) is None:
                    raise absent_column(name, self.columns, "It")
                for heading in origin.headings:
                    if counts[heading] > 1:
                        raise ValueError(f"It has {counts[heading]} columns named {heading!r}.")
                origins[name] = origin
        return [FilePiece(self.path, part, origins, self.headings[0]) for part in self.parts]

    def is_written(self, name: str) -> bool:
        """Tell whether a column is spelled in a text file or a path, where ids have no type."""
        return self.dialect is not None or not (self.find(name) or Origin()).headings


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name on whatever goes wrong in it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except OSError as error:
        if error.errno is not None:
            raise
        raise ValueError(f"{path}: The file is truncated or damaged ({error}).") from None


def open_files(
    paths: FilePath | Iterable[FilePath], encoding: str, decimal: str | None
) -> list[CellFile]:
    """Read the headings of files, folders and patterns."""
    check_decimal(decimal)
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    listed = [Path(os.path.abspath(path)) for each in given for path in _expand(each)]
    if not listed:
        raise ValueError("The list of files is empty.")
    counts = Counter(path.resolve() for path in listed)
    if repeated := [str(path) for path, count in counts.items() if count > 1]:
        raise ValueError(f"Some files are listed twice: {name_some(repeated)}.")
    files = []
    for path, image in zip(listed, _image_names(listed), strict=True):
        with reading(path):
            files.append(_open(path, image, encoding, decimal, len(listed) > 1))
    return files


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
        endings = tuple(each.file_ending for each in FORMATS.values() if each.file_ending)
        found = [file for file in found if _bare(file).name.endswith(endings)] or found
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


def _image_names(paths: list[Path]) -> list[str]:
    """Name each file by its stem or, if stems repeat, by as much of its path as differs."""
    stems = [_bare(path).stem for path in paths]
    if len(set(stems)) == len(paths):
        return stems
    root = os.path.commonpath(paths)
    names = [_bare(path).with_suffix("").relative_to(root).as_posix() for path in paths]
    if len(set(names)) == len(paths):
        return names
    return [path.relative_to(root).as_posix() for path in paths]


def _open(path: Path, image: str, encoding: str, decimal: str | None, several: bool) -> CellFile:
    with path.open("rb") as file:
        magic = file.read(6)
    parts: Sequence[Piece]
    sample: dict[str, list[str]] = {}
    others: dict[str, str] = {}
    dialect, partitions = None, {}
    if magic.startswith(b"PAR1"):
        headings, parts = open_parquet(path)
        partitions = _partition_values(path)
    elif magic.startswith((b"FCS2.", b"FCS3.")):
        headings, others, parts = open_fcs(path)
    elif problem := _OTHER_FORMATS.get(magic[:4]):
        raise ValueError(problem)
    else:
        dialect, sample = sniff(path, encoding, decimal)
        headings, parts = dialect.headings, text_pieces(dialect)
    if not headings:
        raise ValueError("The file has no columns.")

    stored = {heading: Origin((heading,)) for heading in headings if heading}
    roles = {role: Origin(found) for role, found in find_roles(list(stored)).items()}
    named_by = roles["image"].headings[0] if "image" in roles else None
    if named_by is None or (named_by in sample and not any(sample[named_by])):
        roles["image"] = replace(roles.get("image", Origin()), fill=image)
    elif several and key(named_by) == NUMBERED_PER_FILE:
        roles["image"] = replace(roles["image"], prefix=f"{image}:")
    renamed = {origin.headings for origin in roles.values()}
    columns = roles | {name: each for name, each in stored.items() if each.headings not in renamed}
    columns |= {
        name: Origin(fill=value) for name, value in partitions.items() if name not in stored
    }
    aliases = stored | {other: stored[heading] for other, heading in others.items()}
    return CellFile(path, headings, columns, aliases, parts, dialect)


def _partition_values(path: Path) -> dict[str, str | None]:
    """Read the folders named ``column=value`` that a partitioned data set puts above a file."""
    values = {}
    for folder in path.parents:
        name, _, value = folder.name.partition("=")
        if not value:
            break
        values[unquote(name)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
    return values


def _derive(table: pa.Table, origin: Origin) -> pa.ChunkedArray:
    if not origin.headings:
        codes = pa.array(np.zeros(len(table), np.int32))
        if origin.fill is None:
            return pa.nulls(len(table), LABELS)
        return pa.DictionaryArray.from_arrays(codes, pa.array([origin.fill]))
    column = table[origin.headings[0]]
    if len(origin.headings) == 2:
        return pc.divide(pc.add(column, table[origin.headings[1]]), 2.0)
    if origin.fill is not None:
        return column.cast(pa.string()).fill_null(origin.fill)
    if origin.prefix:
        return pc.binary_join_element_wise(origin.prefix, column.cast(pa.string()), "")
    return column

"""Open a file of cells, and give its columns the names that callers use."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.inputs.columns import absent_column
from ..._core.text.spelling import key
from ._binary import open_feather, open_parquet
from ._columns import LABELS, Contents, Kind, Kinds, Piece, ReadOptions, conform, group_rows
from ._delimited import text_pieces
from ._dialect import Dialect, sniff
from ._fcs import open_fcs
from ._formats import NUMBERED_PER_FILE, find_roles, image_stand_in, is_summary
from ._paths import stem_of

# Some columns, and the combinations of their labels whose rows are left out.
Exclusion: TypeAlias = tuple[Sequence[str], frozenset[tuple[str, ...]]]

_OTHER_FORMATS = {
    b"PK\x03\x04": "This is a workbook or a zip archive. Save or unpack it as CSV.",
    b"\xd0\xcf\x11\xe0": "This is a workbook. Save it as CSV.",
    b"FEA1": "This is Feather version 1. Save it again with a current Arrow.",
    b"\x89HDF": "This is HDF5. Open it with anndata.read_h5ad(path, backed='r') and pass that.",
}


@dataclass(frozen=True)
class Origin:
    """Where a column comes from: a heading, or the mean of two.

    Its gaps are filled from the heading in `stand_in`, and then with `fill`.
    """

    headings: tuple[str, ...] = ()
    stand_in: tuple[str, ...] = ()
    fill: str | None = None
    prefix: str = ""


@dataclass(frozen=True)
class FilePiece:
    """Part of a file, under the callers' column names."""

    path: Path
    piece: Piece
    origins: Mapping[str, Origin]
    any_heading: str
    exclusions: Sequence[Exclusion]

    @property
    def size(self) -> int:
        return self.piece.size

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        labels: Kinds = {name: "label" for names, _ in self.exclusions for name in names}
        stored: dict[str, Kind] = {}
        for name, kind in sorted({**labels, **kinds}.items(), key=lambda item: item[1] == "number"):
            origin = self.origins[name]
            is_midpoint = len(origin.headings) == 2
            stored |= dict.fromkeys(
                origin.headings + origin.stand_in, "number" if is_midpoint else kind
            )
        with reading(self.path):
            for table in self.piece.tables(stored or {self.any_heading: "either"}):
                for names, excluded in self.exclusions:
                    codes, found = group_rows([_derive(table, self.origins[n]) for n in names])
                    if not excluded.isdisjoint(found):
                        table = table.filter(np.array([k not in excluded for k in found])[codes])
                columns = {name: _derive(table, self.origins[name]) for name in kinds}
                yield conform(pa.table(columns), kinds)


@dataclass(frozen=True)
class CellFile:
    """`columns` is what a full reading gives. `aliases` are other names that callers may use."""

    path: Path
    contents: Contents
    columns: dict[str, Origin]
    aliases: dict[str, Origin]
    dialect: Dialect | None
    exclusions: Sequence[Exclusion] = ()
    _folded: dict[str, list[Origin]] = field(default_factory=dict)

    @property
    def headings(self) -> list[str]:
        return self.contents.headings

    @property
    def names_images(self) -> bool:
        """Whether a column names the images in a way that holds beyond this file."""
        return bool(self.columns["image"].headings) and not self.columns["image"].prefix

    @property
    def is_inform(self) -> bool:
        return self.find("Cell X Position") is not None

    def without(self, names: Sequence[str], labels: frozenset[tuple[str, ...]]) -> Self:
        return replace(self, exclusions=[*self.exclusions, (names, labels)]) if labels else self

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
            for name in [*names, *(each for own, _ in self.exclusions for each in own)]:
                if (origin := self.find(name)) is None:
                    raise absent_column(name, self.columns, "It")
                for heading in origin.headings:
                    if counts[heading] > 1:
                        raise ValueError(f"It has {counts[heading]} columns named {heading!r}.")
                origins[name] = origin
        return [
            FilePiece(self.path, part, origins, self.headings[0], self.exclusions)
            for part in self.contents.parts
        ]

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        for piece in self.pieces(kinds):
            yield from filter(len, piece.tables(kinds))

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


def open_file(path: Path, image: str, options: ReadOptions, several: bool) -> list[CellFile]:
    """Return the file, or each of the samples that an FCS file holds. `image` is its own name."""
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith((b"FCS2.", b"FCS3.")):
        samples = open_fcs(path, options.compensate)
        names = [image] if len(samples) == 1 else [f"{image}:{i + 1}" for i in range(len(samples))]
        return [_named(path, *each, several) for each in zip(samples, names, strict=True)]
    if np.ndim(options.compensate):
        raise ValueError("A matrix in `compensate` applies only to FCS files.")
    if magic.startswith((b"PAR1", b"ARROW1")):
        contents = open_parquet(path) if magic.startswith(b"PAR1") else open_feather(path)
        cells = _named(path, contents, image, several)
        values = {n: v for n, v in _partition_values(path).items() if n not in cells.headings}
        cells.columns.update({name: Origin(fill=value) for name, value in values.items()})
        return [cells]
    if problem := _OTHER_FORMATS.get(magic[:4]):
        raise ValueError(problem)
    dialect, sample = sniff(path, options.encoding, options.decimal)
    if is_summary(stem_of(path), sample):
        raise ValueError("Its rows are summaries, not cells. Pass inForm's cell_seg_data.txt.")
    cells = _named(path, Contents(dialect.names, text_pieces(dialect)), image, several, sample)
    cells.aliases.update({name: Origin((name,)) for name in dialect.headings if name})
    return [replace(cells, dialect=dialect)]


def _named(
    path: Path,
    contents: Contents,
    image: str,
    several: bool,
    sample: Mapping[str, list[str]] | None = None,
) -> CellFile:
    """Find the standard columns. `sample` holds a text file's first cells."""
    stored = {heading: Origin((heading,)) for heading in contents.headings if heading}
    if not stored:
        raise ValueError("The file has no columns.")
    roles = {role: Origin(found) for role, found in find_roles(tuple(stored)).items()}
    origin = roles.get("image", Origin())
    if origin.headings:
        origin = replace(origin, stand_in=image_stand_in(list(stored), origin.headings[0]))
    sources = origin.headings + origin.stand_in
    if not any(sample is None or any(sample[heading]) for heading in sources):
        origin = replace(origin, fill=image)
    elif several and key(sources[0]) in NUMBERED_PER_FILE:
        origin = replace(origin, prefix=f"{image}:")
    roles["image"] = origin
    renamed = {origin.headings for origin in roles.values()}
    columns = roles | {name: each for name, each in stored.items() if each.headings not in renamed}
    aliases = stored | {other: stored[heading] for other, heading in contents.aliases.items()}
    return CellFile(path, contents, columns, aliases, None)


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
    for heading in origin.stand_in:
        if column.null_count:
            column = pc.coalesce(column.cast(pa.string()), table[heading].cast(pa.string()))
    if origin.fill is not None:
        return column.cast(pa.string()).fill_null(origin.fill)
    if origin.prefix:
        return pc.binary_join_element_wise(origin.prefix, column.cast(pa.string()), "")
    return column

"""Read files into one table, deciding which of their columns are numbers."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.jobs import Monitor, run_jobs
from ..._core.text.spelling import key
from ._cells import CODE, CellError, as_numbers, holds_text, is_number
from ._columns import Kind, Kinds, is_text
from ._dialect import sniff
from ._files import CellFile, FilePiece, fold
from ._formats import ROLES, names_an_id
from ._repeats import without_repeats

_MOST_JUDGED = 2_000  # distinct values that vote on whether a column is text
_VALUE_BYTES = 8  # a number, or the place of a string
_LEANER = (
    "cell_quantiles and the other summaries stream the same paths, whatever their size. Or read "
    "fewer columns with `markers`"
)
_TRUTH = {"true", "false"}


def read_whole(
    files: list[CellFile],
    required: Sequence[str],
    optional: Sequence[str] | None,
    numbers: Collection[str],
    text: Collection[str],
    max_gb: float,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Read `required` from every file and `optional`, by default all, from those that have it."""
    listed = _all_names(files) if optional is None else optional
    present = [name for name in listed if any(file.find(name) for file in files)]
    names = list(dict.fromkeys([*present, *required]))
    _check_units(files, names)
    kinds = _first_kinds(files, names, text)
    kinds.update(dict.fromkeys(numbers, "number"))
    for file in files:
        file.pieces(required)  # refuses an absent column before anything is read
    files, columns = without_repeats(files, kinds, n_jobs), {}
    try:
        parts = _read_parts(files, kinds, max_gb, n_jobs)
        for name in names:  # each column's pieces are freed as it is finished
            pieces = [(file, own.pop(name)) for file, own in parts]
            columns[name] = _joined(name, kinds[name], pieces).to_pandas()
    except MemoryError:
        raise ValueError(f"The table does not fit in memory. {_LEANER}.") from None
    return pd.DataFrame(columns, copy=False)


def _read_parts(
    files: list[CellFile], kinds: Kinds, max_gb: float, n_jobs: int | None
) -> list[tuple[CellFile, dict[str, pa.ChunkedArray]]]:
    spent: list[int] = []

    def check(n_bytes: int) -> None:
        if n_bytes > max_gb * 1e9:
            raise ValueError(
                f"The table would take over max_gb={max_gb:g} GB. {_LEANER}, or raise max_gb."
            )

    def read(item: tuple[CellFile, FilePiece], monitor: Monitor) -> list[dict[str, Any]]:
        tables = []
        for table in item[1].tables({n: kind for n, kind in kinds.items() if item[0].find(n)}):
            spent.append(len(table) * _VALUE_BYTES * len(kinds) + sum(map(_text_bytes, table)))
            check(sum(spent))
            gaps = dict.fromkeys(kinds, pa.chunked_array([pa.nulls(len(table))]))
            tables.append(gaps | dict(zip(table.column_names, table.columns, strict=True)))
            monitor.advance(0)
        monitor.advance(1)
        return tables

    n_known_rows = sum(file.contents.n_rows for file in files if not file.exclusions)
    check(n_known_rows * _VALUE_BYTES * len(kinds))
    items = [(file, piece) for file in files for piece in file.pieces(filter(file.find, kinds))]
    tables = run_jobs(read, items, n_jobs, "Reading cells", len(items))
    parts = [(file, table) for (file, _), own in zip(items, tables, strict=True) for table in own]
    if not any(len(column) for _, table in parts for column in table.values()):
        raise ValueError(f"{files[0].path}: There are no cells under the header.")
    return parts


def _text_bytes(column: pa.ChunkedArray) -> int:
    """Count the characters that a column has once each label is spelled out in each row."""
    if not is_text(column.type):
        return 0
    lengths = [
        pc.binary_length(chunk)
        if chunk.type == pa.string()
        else pc.binary_length(chunk.dictionary).take(chunk.indices)
        for chunk in column.chunks
    ]
    return sum(pc.sum(each, min_count=0).as_py() for each in lengths)


def _all_names(files: list[CellFile]) -> list[str]:
    """List the standard columns, then the others as the first file that has them spells them."""
    names, known = dict.fromkeys(ROLES), set(ROLES)
    for file in files:
        new = [name for name in file.columns if name not in names]
        new = [name for name in new if fold(name) not in known or fold(name) in file.columns]
        names |= dict.fromkeys(new)
        known |= set(map(fold, new))
    return list(names)


def _check_units(files: list[CellFile], names: list[str]) -> None:
    """Refuse QuPath positions that are pixels in one file and micrometres in another."""
    by_unit = {}
    for file in files:
        if "x" in names and (origin := file.columns.get("x")) and origin.headings:
            heading = origin.headings[0]
            if key(heading).startswith("centroidx"):
                by_unit[key(heading).endswith("px")] = f"{heading!r} in {file.path}"
    if len(by_unit) > 1:
        raise ValueError(f"Positions have two units: {' and '.join(by_unit.values())}.")


def _first_kinds(files: list[CellFile], names: list[str], text: Collection[str]) -> dict[str, Kind]:
    """Settle what the first rows can. Whole numbers may yet turn out to be codes."""
    kinds: dict[str, Kind] = dict.fromkeys(names, "either")
    samples: dict[str, list[str]] = {}
    for file in files:
        if file.dialect is not None and len(samples) < len(names):
            sample = sniff(file.path, file.dialect.encoding, ".")[1]
            for name in names:
                if name not in samples and (origin := file.find(name)) and origin.headings:
                    samples[name] = sample[origin.headings[0]]
    for name, cells in samples.items():
        fractions = [
            cell for cell in cells[:10] if ("." in cell or "," in cell) and is_number(cell)
        ]
        if name in ("x", "y") or 2 * len(fractions) > len(cells[:10]):
            kinds[name] = "number"
    for name in names:
        if name in text or names_an_id(name):
            kinds[name] = "label"
    return kinds


def _joined(
    name: str, kind: Kind, parts: list[tuple[CellFile, pa.ChunkedArray]]
) -> pa.ChunkedArray:
    columns = [column for _, column in parts]
    columns = [c.cast(pa.string()) if is_text(c.type) else c for c in columns]
    unread = [i for i, (f, _) in enumerate(parts) if f.dialect and columns[i].type == pa.string()]
    if kind == "either" and unread:
        cells = pa.chunked_array(
            [chunk for i in unread for chunk in columns[i].chunks], pa.string()
        )
        dtype = _type_of(cells)
        for i in unread:
            if pa.types.is_floating(dtype):
                columns[i] = _numbers(name, columns[i], parts[i][0])
            else:
                columns[i] = columns[i].cast(dtype)
    try:
        tables = [pa.table({name: column}) for column in columns]
        return pa.concat_tables(tables, promote_options="permissive")[name]
    except pa.ArrowException:
        by_type = {str(c.type): file.path for c, (file, _) in zip(columns, parts, strict=True)}
        where = " and ".join(f"{dtype} in {path}" for dtype, path in by_type.items())
        raise ValueError(f"Column {name!r} has different types: {where}.") from None


def _type_of(cells: pa.ChunkedArray) -> pa.DataType:
    def every(matches: pa.ChunkedArray) -> bool:
        return not cells.null_count and bool(pc.all(matches).as_py())

    if pc.any(pc.match_substring_regex(cells, CODE.pattern)).as_py():
        return pa.string()
    if every(pc.ascii_is_decimal(cells)):
        return pa.int64()
    distinct = pc.unique(cells.drop_null()[: 50 * _MOST_JUDGED])[:_MOST_JUDGED].to_pylist()
    if distinct and {cell.lower() for cell in distinct} <= _TRUTH:
        is_flag = every(pc.is_in(pc.ascii_lower(cells), pa.array(_TRUTH)))
        return pa.bool_() if is_flag else pa.string()
    return pa.string() if holds_text(distinct) else pa.float64()


def _numbers(name: str, cells: pa.ChunkedArray, file: CellFile) -> pa.ChunkedArray:
    assert file.dialect is not None
    try:
        return as_numbers(cells, file.dialect.decimal, file.dialect.delimiter)
    except CellError as error:
        try:  # Reading the column as numbers from the start finds the line.
            for piece in file.pieces([name]):
                list(piece.tables({name: "number"}))
        except ValueError as located:
            raise ValueError(f"{located} If it holds labels, pass text=[{name!r}].") from None
        raise ValueError(f"{file.path}: {error.cell!r} in column {name!r} {error}") from None

"""From files to the wells table."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.messages import warn_user
from ..._core.text.numbers import check_decimal
from ..._core.text.spelling import key
from .._glossary import MULTIPLEX_TERMS
from ..wells._addresses import normal_address
from ..wells._checks import PlateWarning, refuse_respelt_analytes, warn_of_control_beads
from ..wells._series import describe_breaks, find_breaks
from ..wells._table import COLUMNS, NUMBER_COLUMNS, ControlBeads, normal_role, recode, tidy_wells
from ._bioplex import read_bioplex
from ._dilutions import WRITTEN, take_dilutions
from ._files import read_sheets
from ._intelliflex import read_intelliflex
from ._layouts import apply_layout, frame_as_sheet, parse_layouts
from ._msd_grid import read_msd_grids
from ._msd_table import read_msd_table
from ._numbers import parse_numbers
from ._overrides import (
    RoleOverrides,
    apply_roles,
    apply_standards,
    parse_standards,
    standards_from_mapping,
)
from ._plain import read_plain
from ._readings import mark_readings
from ._roles import refuse_disputes
from ._sheets import Sheet
from ._signal_grid import read_signal_grids
from ._xponent import read_xponent

FilePath = str | PathLike[str]
LayoutSource: TypeAlias = FilePath | pd.DataFrame | tuple[FilePath, str]
Reader = Callable[[list[Sheet]], pd.DataFrame | None]


@fill_docstrings(MULTIPLEX_TERMS)
def read_plates(
    paths: FilePath | Iterable[FilePath] | Mapping[str, FilePath],
    *,
    layout: LayoutSource | Mapping[str, LayoutSource] | None = None,
    standards: FilePath | pd.DataFrame | Mapping[str, float | Mapping[str, float]] | None = None,
    roles: RoleOverrides | None = None,
    control_beads: ControlBeads = None,
    columns: Mapping[str, str] | None = None,
    channel: str = "RP1",
    analyte: str = "analyte",
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
    max_bytes: int = 50_000_000,
) -> pd.DataFrame:
    """Read immunoassay plates into a table with a row per well and analyte.

    It recognises Luminex xPONENT and INTELLIFLEX, Bio-Plex Manager and Meso Scale Discovery
    exports, the plain table, and a bare grid of signals, each as delimited text or a workbook.

    Parameters
    ----------
    paths : path, list of paths or dict
        The files. A dict's keys name the plates; otherwise a plate has the name that its file
        records or, failing that, the file's name.
    layout : path, (path, sheet), DataFrame or dict of these, optional
        What is in each well, as a grid or as a table with ``well`` and ``sample`` columns.
        A single layout applies to all plates. Several sheets, or a dict's keys, are matched to
        the names of the plates or of their files.
    standards : path, DataFrame or dict, optional
        Nominal concentrations, which replace the file's: ``{name: concentration}``,
        ``{name: {analyte: concentration}}``, or a table of ``sample`` (or ``well``) and
        ``concentration`` with, optionally, ``analyte``, ``plate``, ``unit`` and ``curve``.
    roles : dict, optional
        The role of a sample name, a well address, or a ``(plate, name or address)`` pair.
    {control_beads}
    columns : dict, optional
        A plain table's own headings, such as ``{"signal": "Median FI"}``.
    channel : str, default="RP1"
        The reporter channel to read from a flat INTELLIFLEX file.
    analyte : str, default="analyte"
        The name of what a bare grid of signals measures.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only if no number in a file shows which is meant.
    encoding : str, default="utf-8-sig"
        The encoding of text files. The default is UTF-8 with or without a byte-order mark.
    max_bytes : int, default=50,000,000
        A larger file is refused before it is read, and so is a workbook whose sheets together
        span more than a tenth as many cells.

    Returns
    -------
    DataFrame
        ``plate``, ``well``, ``analyte``, ``role``, ``sample``, ``concentration``, ``signal``
        and the optional columns of the wells table.

    Raises
    ------
    ValueError
        If a file cannot be read, or the evidence on a well's role conflicts.

    Warns
    -----
    PlateWarning
        If concentrations break their dilution series, or an analyte looks like a control bead.

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> study.wells.to_csv("plate.csv", index=False)
    >>> len(read_plates("plate.csv"))
    82
    """
    check_decimal(decimal)
    if unknown := [name for name in columns or {} if name not in COLUMNS]:
        raise ValueError(f"The keys of columns must be among {COLUMNS}, got {unknown}.")
    load = partial(read_sheets, encoding=encoding, max_bytes=max_bytes)
    readers = _readers(columns, channel, analyte)
    files = _list_files(paths)
    tables = []
    for _, path in files:
        with _reading(path):
            tables.append(_read_file(load(path), readers, decimal))
    file_of = _name_plates(files, tables)
    wells = pd.concat(tables, ignore_index=True)

    def parse(source: Any, parser: Callable[[list[Sheet], str | None], Any], what: str) -> Any:
        if isinstance(source, pd.DataFrame):
            with _reading(what):
                return parser([frame_as_sheet(source)], decimal or ".")
        with _reading(source):
            return parser(load(Path(source).expanduser()), decimal)

    if layout is not None:
        wells = _lay_out(wells, file_of, layout, lambda each: parse(each, parse_layouts, "layout"))
    if standards is not None:
        if isinstance(standards, Mapping | pd.Series):
            standards = standards_from_mapping(dict(standards))
        wells = apply_standards(wells, parse(standards, parse_standards, "standards"))
    if roles:
        wells = apply_roles(wells, roles)
    refuse_disputes(wells)
    # Instruments write 0 for a control whose concentration is not known.
    wells.loc[(wells["role"] == "control") & (wells["concentration"] == 0), "concentration"] = (
        np.nan
    )

    wells = tidy_wells(wells.drop(columns=WRITTEN), control_beads).infer_objects()
    if len(breaks := find_breaks(wells)):
        warn_user(describe_breaks(breaks), PlateWarning)
    warn_of_control_beads(wells)
    return wells


def _readers(columns: Mapping[str, str] | None, channel: str, analyte: str) -> list[Reader]:
    """List the formats to try, from the most distinctive to the least."""
    plain = partial(read_plain, columns=columns or {})
    if columns:
        return [plain]
    flat = partial(read_intelliflex, channel=channel)
    grids = partial(read_signal_grids, analyte=analyte)
    return [read_xponent, flat, read_bioplex, read_msd_table, plain, read_msd_grids, grids]


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _list_files(paths: Any) -> list[tuple[str, Path]]:
    if isinstance(paths, pd.DataFrame):
        raise TypeError("paths must be files. Pass a DataFrame to backfit or nest_wells directly.")
    if isinstance(paths, str | PathLike):
        paths = [paths]
    named = paths.items() if isinstance(paths, Mapping) else [("", path) for path in paths]
    files = [(str(name), Path(path).expanduser()) for name, path in named]
    if not files:
        raise ValueError("paths holds no files.")
    path, count = Counter(path.resolve() for _, path in files).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{path} is given {count} times.")
    return files


def _read_file(sheets: list[Sheet], readers: list[Reader], decimal: str | None) -> pd.DataFrame:
    table = next((found for read in readers if (found := read(sheets)) is not None), None)
    if table is None:
        first = next((row for sheet in sheets for row in sheet.rows if row), None)
        if first is None:
            raise ValueError("The file is empty.")
        raise ValueError(
            f"Unknown format: its first line, {', '.join(first)[:80]!r}, starts no xPONENT, "
            "INTELLIFLEX, Bio-Plex or MSD export, no line has the 'analyte' and 'signal' "
            "headings of a plain table, and there is no grid of signals. For other headings, pass "
            "columns=."
        )
    if table.empty:
        raise ValueError("The file is truncated or empty: it has a header but no wells.")
    table = parse_numbers(mark_readings(table), decimal, sheets[0])
    columns: dict[str, Any] = {name: column.to_numpy() for name, column in table.items()}
    for name in COLUMNS:
        if name in NUMBER_COLUMNS:
            columns.setdefault(name, np.nan)
        else:
            spell = {"well": normal_address, "role": normal_role}.get(name, str)
            cells = recode(table[name], spell) if name in table else [""] * len(table)
            columns[name] = pd.Series(cells, dtype=object)
    table = pd.DataFrame(columns).set_axis(table.index)
    refuse_respelt_analytes(table)
    return take_dilutions(table, decimal, sheets[0])


def _name_plates(files: list[tuple[str, Path]], tables: list[pd.DataFrame]) -> dict[str, Path]:
    """Give every plate a name of its own, in place, and return each one's file."""
    recorded = [table["plate"].unique().tolist() for table in tables]
    uses = Counter(plate for plates in recorded for plate in plates)
    stems = Counter(path.stem for _, path in files)
    file_of: dict[str, Path] = {}
    for (given, path), table, plates in zip(files, tables, recorded, strict=True):
        prefix = given or (path.stem if stems[path.stem] == 1 else path.as_posix())
        names = {}
        for plate in plates:
            if plate and not given and uses[plate] == 1:
                names[plate] = plate
            else:
                names[plate] = prefix if len(plates) == 1 else f"{prefix} {plate}".strip()
            if file_of.setdefault(names[plate], path) != path:
                raise ValueError(
                    f"Two files hold a plate called {names[plate]!r}. Name them with a dict."
                )
        table["plate"] = recode(table["plate"], names.__getitem__)
    return file_of


def _lay_out(
    wells: pd.DataFrame,
    file_of: dict[str, Path],
    layout: LayoutSource | Mapping[str, LayoutSource],
    parse: Callable[[Any], dict[str, pd.DataFrame]],
) -> pd.DataFrame:
    def choices(source: LayoutSource) -> dict[str, pd.DataFrame]:
        if not isinstance(source, tuple):
            return parse(source)
        found = parse(source[0])
        if source[1] not in found:
            raise ValueError(f"{source[0]} has the layouts {list(found)}, not {source[1]!r}.")
        return {source[1]: found[source[1]]}

    aliases = {plate: [plate, path.stem, path.name] for plate, path in file_of.items()}
    if isinstance(layout, Mapping):
        known = {alias for names in aliases.values() for alias in names}
        if stray := [name for name in layout if name not in known]:
            raise ValueError(f"layout names {stray}, but the plates are {list(file_of)}.")
        offered = {
            plate: choices(layout[name])
            for plate, names in aliases.items()
            if (name := next((each for each in names if each in layout), None)) is not None
        }
    else:
        offered = dict.fromkeys(file_of, choices(layout))

    parts = []
    for plate, rows in wells.groupby("plate", sort=False):
        if found := offered.get(plate):
            matches = [name for name in found if key(name) in map(key, aliases[plate])]
            if len(found) > 1 and len(matches) != 1:
                raise ValueError(
                    f"It is not clear which of the layouts {list(found)} is for plate {plate!r}. "
                    f"Pass layout={{{plate!r}: (path, sheet)}}, or name the plates after the "
                    "sheets with paths={name: path}."
                )
            rows = apply_layout(rows, found[(matches or list(found))[0]])
        parts.append(rows)
    return pd.concat(parts).sort_index()

"""Luminex xPONENT files, and INTELLIFLEX files in the same block layout."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._core.text.spelling import key
from ..wells._addresses import normal_address, split_wells
from ._dilutions import split_names
from ._names import vendor_results
from ._roles import roles_of_names
from ._sheets import Row, Sheet

_LOCATION = re.compile(r"(?:\d+\s*\(\s*)?(?:(\d+)\s*[,;.]\s*)?([A-Za-z]+\d+)\s*\)?")
_HALF_LOCATION = re.compile(r"\d+\s*\(\s*\d+")
_NAMED_STANDARD = re.compile(r"(.+?)(?<![\s_-])[\s_-]*(?:standard|std)[\s_-]*\d+", re.IGNORECASE)
_NOT_ANALYTES = ("", "totalevents", "notes")
_LISTED = ("standard", "control")
_PER_WELL = ("median", "count", "result", "dilutionfactor")

Well = tuple[str, str]


@dataclass(frozen=True)
class _Block:
    header: Row
    rows: dict[int, Row]


_NONE = _Block([], {})


def read_xponent(sheets: list[Sheet]) -> pd.DataFrame | None:
    """Read the sheets that hold result blocks, if there are any."""
    found = [
        _read_batch(replace(sheet, rows=list(map(_join_location, sheet.rows))))
        for sheet in sheets
        if any(
            _is_title(row) or list(map(key, row[:2])) == ["program", "xponent"]
            for row in sheet.head
        )
    ]
    return pd.concat(found) if found else None


def _join_location(row: Row) -> Row:
    """Mend ``13(1,E2)``, which its comma splits in two if it has no quotes."""
    is_split = len(row) > 1 and row[1].endswith(")") and _HALF_LOCATION.fullmatch(row[0])
    return [f"{row[0]},{row[1]}", *row[2:]] if is_split else row


def _is_title(row: Row) -> bool:
    return len(row) == 2 and key(row[0]) == "datatype"


def _read_batch(sheet: Sheet) -> pd.DataFrame:
    blocks = _split_blocks(sheet)
    if "median" not in blocks or not blocks["median"].rows:
        raise ValueError("There is no 'Median' block. Export the batch again with that statistic.")
    analytes = [name for name in blocks["median"].header[2:] if key(name) not in _NOT_ANALYTES]
    if list(map(key, blocks["median"].header[:2])) != ["location", "sample"] or not analytes:
        raise ValueError("The 'Median' block must have Location, Sample and analyte columns.")
    blocks = _match_analytes(blocks, analytes)
    lines = {name: _lines_by_well(sheet, blocks.get(name)) for name in _PER_WELL}
    # A well that only other blocks list has lost its signal, not its place on the plate.
    wells = lines["median"] | {
        well: line
        for name in _PER_WELL
        for well, line in lines[name].items()
        if well not in lines["median"]
    }

    def cells(name: str, rows: list[int | None], columns: list[str] = analytes) -> np.ndarray:
        header = blocks[name].header if name in blocks else []
        width = len(header)
        places = [header.index(column) if column in header else width for column in columns]
        grid = np.full((len(rows), width + 1), "", dtype=object)
        for position, line in enumerate(rows):
            if line is not None:
                if len(row := sheet.rows[line]) > width:
                    raise ValueError(f"There are more cells than columns in {sheet.where(line)}.")
                grid[position, : len(row)] = row
        return grid[:, places]

    def per_well(name: str, columns: list[str] = analytes) -> np.ndarray:
        return cells(name, [lines[name].get(well) for well in wells], columns)

    names = [(sheet.rows[line] + [""])[1] or well for (_, well), line in wells.items()]
    dilutions = per_well("dilutionfactor", blocks.get("dilutionfactor", _NONE).header[2:3] or [""])
    roles = roles_of_names(pd.Series(names, dtype=object)).tolist()
    nominal = np.full((len(wells), len(analytes)), "", dtype=object)
    for role in _LISTED:
        block = f"{role}expectedconcentration"
        listed = {row[0]: line for line, row in blocks.get(block, _NONE).rows.items()}
        # "Standard 1" is the listed "Standard1", unless other wells have that very name.
        similar = {key(name): line for name, line in listed.items() if name not in names}
        rows = [listed.get(name, similar.get(key(name))) for name in names]
        roles = [old if row is None else role for old, row in zip(roles, rows, strict=True)]
        nominal += cells(block, rows)
    curves = [""] * len(names)
    if "standard" not in roles:
        curves = _standard_materials(names, dilutions[:, 0].tolist())
        roles = ["standard" if curve else role for curve, role in zip(curves, roles, strict=True)]
    units = [
        line for line, row in blocks.get("units", _NONE).rows.items() if key(row[0]) == "units"
    ]

    batch = next((row[1] for row in sheet.rows if len(row) > 1 and key(row[0]) == "batch"), "")
    several = len({plate for plate, _ in wells}) > 1
    of_wells = {
        "plate": [f"{batch} plate {plate}".strip() if several else batch for plate, _ in wells],
        "well": [well for _, well in wells],
        "role": roles,
        "sample": names,
        "curve": curves,
        "dilution": dilutions[:, 0],
    }
    return pd.DataFrame(
        {
            **{name: np.repeat(np.array(v, object), len(analytes)) for name, v in of_wells.items()},
            "analyte": np.tile(np.array(analytes, object), len(wells)),
            "concentration": nominal.ravel(),
            "signal": per_well("median").ravel(),
            "beads": per_well("count").ravel(),
            "unit": np.tile(cells("units", [units[0] if units else None])[0], len(wells)),
            **vendor_results(pd.Series(per_well("result").ravel(), dtype=object)),
        },
        index=np.repeat([_describe(sheet, w, line) for w, line in wells.items()], len(analytes)),
        dtype=object,
    )


def _match_analytes(blocks: dict[str, _Block], analytes: list[str]) -> dict[str, _Block]:
    """Give every block the headings of 'Median', where one was edited and can mean only one."""
    matched = dict(blocks)
    for title in (*_PER_WELL[:3], "units", *(f"{role}expectedconcentration" for role in _LISTED)):
        header = blocks.get(title, _NONE).header
        headings = header[2 if title in _PER_WELL else 1 :]
        named = [name for name in headings if key(name) not in _NOT_ANALYTES]
        strange = [name for name in named if name not in analytes or named.count(name) > 1]
        if not strange:
            continue
        in_place = dict(zip(named, analytes, strict=False))
        if len(set(named)) == len(named) == len(analytes):
            changed = [name for name in named if key(name) != key(in_place[name])]
            if len(changed) <= 1:
                header = [in_place.get(name, name) for name in header]
                matched[title] = replace(blocks[title], header=header)
                continue
        raise ValueError(
            f"The blocks disagree on the analytes, or repeat one: 'Median' has {analytes}, "
            f"and {title!r} has {strange}. Give each analyte one heading in every block."
        )
    return matched


def _describe(sheet: Sheet, well: Well, line: int) -> str:
    return f"well {well[1]} (first listed in {sheet.where(line)})"


def _split_blocks(sheet: Sheet) -> dict[str, _Block]:
    blocks: dict[str, _Block] = {}
    title, block, ended = "", None, False
    for index, row in enumerate(sheet.rows):
        if not row:
            continue
        if _is_title(row):
            title, block, ended = key(row[1]), None, False
            if title == "median" and blocks.get(title, _NONE).rows:
                raise ValueError(
                    f"A second 'Median' block starts in {sheet.where(index)}. Keep one batch in "
                    "each file."
                )
        elif row[0].replace(" ", "") == "--CRC--" or row[0].startswith("CRC32:"):
            ended = True
        elif title and not ended and block is None:
            block = blocks[title] = _Block(row, {})
        elif block is not None and not ended and row[:2] != block.header[:2]:
            block.rows[index] = row
    # Without this, a file cut between two blocks would lose its dilutions unnoticed.
    if not ended and title != "warningserrors":
        raise ValueError(
            f"The file is truncated: it ends at {sheet.where(len(sheet.rows) - 1)} without its "
            "'-- CRC --' footer."
        )
    return blocks


def _lines_by_well(sheet: Sheet, block: _Block | None) -> dict[Well, int]:
    lines: dict[Well, int] = {}
    for index, row in (block or _NONE).rows.items():
        match = _LOCATION.fullmatch(row[0])
        if not match or not split_wells(match[2]):
            raise ValueError(f"{row[0]!r} in {sheet.where(index)} is not a well's location.")
        well = (match[1] or "1", normal_address(match[2]))
        if lines.setdefault(well, index) != index:
            raise ValueError(f"Well {well[1]} is listed a second time in {sheet.where(index)}.")
    return lines


def _standard_materials(names: list[str], dilutions: list[str]) -> list[str]:
    """Find serology standards: names such as ``Pool-Standard01`` that span a dilution series."""
    parts = split_names(names)
    split = [parts.get(name, (name, each)) for name, each in zip(names, dilutions, strict=True)]
    stems = [match[1] if (match := _NAMED_STANDARD.fullmatch(name)) else "" for name, _ in split]
    steps = pd.Series([dilution for _, dilution in split]).groupby(stems).nunique()
    return [stem if steps[stem] >= 3 else "" for stem in stems]

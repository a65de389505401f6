"""The row names and column names that R, or pandas, adds to a table that it saves."""

import re
from dataclasses import replace

from ..._core.text.spelling import key
from ..wells._addresses import split_wells
from ._sheets import Row, Sheet, trim

_ROW_NAME = re.compile(r"(\d+|NA)(\.\d+)?")


def without_r_labels(sheet: Sheet) -> Sheet:
    """Drop a column of row numbers, and the header V1, V2, ... of a file read without one."""
    rows, cut_at = sheet.rows, sheet.cut_at
    if not rows or not rows[0]:
        return sheet
    header, body = rows[0], [row for row in rows[1:] if row]
    if _are_row_names(body) and (not header[0] or _lacks_a_heading(header, body, sheet.delimiter)):
        rows = [header if header[0] else header[1:], *(row[1:] for row in rows[1:])]
        cut_at = cut_at and cut_at - 1
    if len(rows[0]) > 1 and all(name == f"V{i}" for i, name in enumerate(rows[0], 1)):
        rows = trim([[], *([cell if cell != "NA" else "" for cell in row] for row in rows[1:])])
    return replace(sheet, rows=rows, cut_at=cut_at)


def _are_row_names(body: list[Row]) -> bool:
    if not body or not all(_ROW_NAME.fullmatch(row[0]) for row in body):
        return False
    return len({row[0] for row in body}) == len(body)


def _lacks_a_heading(header: Row, body: list[Row], delimiter: str) -> bool:
    """Whether the rows are a cell longer than the header, as `write.table` leaves them."""
    if len(header) < 2 or max(map(len, body)) != len(header) + 1:
        return False
    keys = list(map(key, header))
    if "well" in keys:
        place = keys.index("well") + 1
        return bool(split_wells("".join(body[0][place : place + 1])))
    # Between commas, a decimal comma would also add a cell.
    return delimiter != ","

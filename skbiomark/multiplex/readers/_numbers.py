"""Cells of text as numbers, under the one decimal mark that a file uses."""

import re

import numpy as np
import pandas as pd

from ..._core.text.numbers import (
    TWO_READINGS,
    NumberError,
    clean_number,
    decimal_mark,
    read_numbers,
)
from ..wells._table import NUMBER_COLUMNS
from ._sheets import Sheet

_ONE_IN = re.compile(r"^1\s*[:/]\s*|(?<!\s)\s*[xX]$")


def parse_numbers(table: pd.DataFrame, decimal: str | None, source: Sheet) -> pd.DataFrame:
    """Convert the numeric columns of a table of text, whose index locates its rows."""
    columns = {}
    for name in NUMBER_COLUMNS:
        if name in table:
            codes, cells = pd.factorize(table[name].to_numpy(object))
            columns[name] = codes, [_clean(cell, name) for cell in cells.tolist()]

    def locate(name: str, code: int) -> str:
        row = int(np.argmax(columns[name][0] == code))
        return f"{name} {table[name].iloc[row]!r} in {table.index[row]}"

    if decimal is None:
        cleaned = {name: cells for name, (_, cells) in columns.items()}
        decimal, doubtful = decimal_mark(cleaned, source.delimiter)
        if doubtful:
            raise ValueError(f"The {locate(*doubtful)} {TWO_READINGS}")
    numbers = {}
    for name, (codes, cells) in columns.items():
        try:
            numbers[name] = np.append(read_numbers(cells, decimal or "."), np.nan)[codes]
        except NumberError as error:
            raise ValueError(f"The {locate(name, error.position)} {error}") from None
    return table.assign(**numbers)


def _clean(cell: str, column: str) -> str:
    return clean_number(_ONE_IN.sub("", cell) if column == "dilution" else cell)

"""Sheets of text cells, and the tables in them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from ..._core.text.spelling import key
from ..wells._addresses import split_wells

Row = list[str]

HEAD_ROWS = 200


@dataclass(frozen=True)
class Sheet:
    """Stripped cells. ``rows[i]`` is line i + 1, and ends with its last filled cell.

    ``cut_at`` is the number of cells in a text file's last line, if no line break ends it.
    """

    name: str
    rows: list[Row]
    cut_at: int | None = None
    delimiter: str = ""

    def where(self, index: int) -> str:
        """Locate a row for a message."""
        return f"sheet {self.name!r}, row {index + 1}" if self.name else f"line {index + 1}"

    @property
    def head(self) -> list[Row]:
        """The rows in which a format must show itself."""
        return self.rows[:HEAD_ROWS]

    def find_headers(self, *names: str) -> list[int]:
        """List the rows that hold all of the given column keys, if the head has one."""

        def is_header(row: Row) -> bool:
            return names[0][:4] in "".join(row).lower() and set(names) <= set(map(key, row))

        if not any(map(is_header, self.head)):
            return []
        return [index for index, row in enumerate(self.rows) if is_header(row)]

    def setting(self, name: str, before: int) -> str:
        """Return the value of the nearest ``Name: value`` line above a row, or else ""."""
        for row in reversed(self.rows[:before]):
            label, _, value = " ".join(row).partition(":")
            if key(label) == name:
                return value.strip()
        return ""

    def table(self, header: int, stop: Callable[[Row], bool] = lambda row: False) -> pd.DataFrame:
        """Return the rows under a header, indexed by their place in the file.

        Rows that are empty or NA, notes of one cell and repeats of the header are passed over.
        """
        names = self.rows[header]
        body = {}
        for index in range(header + 1, len(self.rows)):
            row = self.rows[index]
            if stop(row):
                break
            if index == len(self.rows) - 1 and 0 < (self.cut_at or 0) < len(names):
                raise ValueError(
                    f"The file is truncated: {self.where(index)} has {self.cut_at} of "
                    f"{len(names)} cells and no end."
                )
            if len(row) > len(names):
                raise ValueError(
                    f"There are {len(row)} cells in {self.where(index)}, but {len(names)} "
                    "columns in the header above it."
                )
            if len(row) - row.count("") - row.count("NA") > 1 and row != names:
                body[self.where(index)] = row + [""] * (len(names) - len(row))
        columns = pd.Index(names, dtype=object)
        return pd.DataFrame(list(body.values()), list(body), columns, dtype=object)


def pick(table: pd.DataFrame, columns: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """Select and rename the columns whose keys are listed, the earlier key winning."""
    keys = [key(str(name)) for name in table.columns]
    picked: dict[str, int] = {}
    for name, spellings in columns.items():
        if found := next((spelling for spelling in spellings if spelling in keys), None):
            if keys.count(found) > 1:
                raise ValueError(f"There are two {table.columns[keys.index(found)]!r} columns.")
            picked[name] = keys.index(found)
    return table.iloc[:, list(picked.values())].set_axis(list(picked), axis=1)


def require_addresses(wells: pd.Series) -> None:
    """Refuse rows, such as totals or units, whose well is no address."""
    for where, well in wells.drop_duplicates().items():
        if not split_wells(well):
            raise ValueError(f"{well!r} in {where} is not a well address.")


def without_na(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    """Empty the cells of some columns where R wrote NA for a missing label."""
    present = [name for name in names if name in table]
    return table.assign(**{name: table[name].mask(table[name] == "NA", "") for name in present})


def trim(rows: list[Row]) -> list[Row]:
    """Drop the padding after each row, and any empty columns to the left of all rows."""
    for row in rows:
        while row and not row[-1]:
            row.pop()
    if any(row and row[0] for row in rows):
        return rows
    margin = min((next(i for i, cell in enumerate(row) if cell) for row in rows if row), default=0)
    return [row[margin:] for row in rows]

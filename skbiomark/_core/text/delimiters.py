"""Find the character that separates the cells of a text file."""

import re
from collections.abc import Iterable
from itertools import groupby

# In a tie, the first wins: a tab is the least likely to stand inside a cell.
DELIMITERS = "\t;,"
_JUDGED_CHARACTERS = 10_000
_QUOTED = re.compile(r'"[^"]*"')
_COMMA_IN_NUMBER = re.compile(r"(?<=\d),(?=\d)")


def find_delimiter(lines: Iterable[str]) -> str:
    """Return the delimiter that is on the most consecutive lines, and then the commonest.

    A character that is in every row's cells, like a decimal comma, is not in the header above them.
    """
    bare = [_QUOTED.sub("", line[:_JUDGED_CHARACTERS]) for line in lines if line.strip()]
    if not any("\t" in line or ";" in line for line in bare):
        return ","
    bare = [_COMMA_IN_NUMBER.sub("", x) if "\t" in x or ";" in x else x for x in bare]

    def evidence(delimiter: str) -> tuple[int, int]:
        counts = [line.count(delimiter) for line in bare]
        runs = (len(list(run)) for is_present, run in groupby(counts, bool) if is_present)
        return max(runs, default=0), sum(counts)

    return max(DELIMITERS, key=evidence)

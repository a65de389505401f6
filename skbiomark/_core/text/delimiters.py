"""Find the character that separates the cells of a text file."""

import re
from collections.abc import Iterable
from itertools import groupby, pairwise

# In a tie, the first wins: a tab is the least likely to stand inside a cell.
DELIMITERS = "\t;,"
_JUDGED_CHARACTERS = 10_000
_QUOTED_CELL = re.compile(r'(?<![^\s,;])(?:"[^"]*+")++(?![^\s,;])')
_NUMBER_WITH_COMMA = re.compile(r"(?<![^\t;]) *[^\t;, ]*\d(?:,\d++|(?:,\d{3})++)[^\t;,]*+(?!,)")


def find_delimiter(lines: Iterable[str]) -> str:
    """Return the delimiter that is on the most consecutive lines, and then the most regular.

    A character that is in every row's cells, like a decimal comma, is not in the header above them.
    """
    text = "\n".join(line[:_JUDGED_CHARACTERS].rstrip("\r\n") for line in lines if line.strip())
    if "\t" not in text and ";" not in text:
        return ","
    bare = list(map(_without_false_marks, _QUOTED_CELL.sub("_", text).split("\n")))

    def evidence(delimiter: str) -> tuple[int, int, float]:
        counts = [_count(delimiter, *pair) for pair in pairwise([*bare, ""])]
        present = (len(list(run)) for is_present, run in groupby(counts, bool) if is_present)
        regular = (len(list(run)) for count, run in groupby(counts) if count)
        # Padding at a line's end separates nothing, and a space after a mark suggests prose.
        inner = [line.rstrip(DELIMITERS + " ") for line in bare]
        weight = sum(line.count(delimiter) - 0.75 * line.count(f"{delimiter} ") for line in inner)
        return max(present, default=0), max(regular, default=0), weight

    return max(DELIMITERS, key=evidence)


def _count(delimiter: str, line: str, next_line: str) -> int:
    """Count a line's delimiters. A title has none: it is prose, above a line split otherwise."""
    count = line.count(delimiter)
    rivals = {mark for mark in DELIMITERS if mark in next_line and mark not in line} - {delimiter}
    is_title = rivals and f"{delimiter} " in line and count != next_line.count(delimiter)
    return 0 if is_title else count


def _without_false_marks(line: str) -> str:
    """Drop the commas inside numbers, and tabs that only align cells after their delimiters."""
    if line.count("\t") in (line.count(",\t"), line.count(";\t")) and line.count("\t") > 1:
        line = line.replace("\t", "")
    return _NUMBER_WITH_COMMA.sub("0", line) if "\t" in line or ";" in line else line

import csv
import io
import random

import pytest

from skbiomark._core.text.delimiters import find_delimiter

TITLES = ["Run 7", "Smith, J., 2024", "a; b; c", "Date:\t1 May", "1,5 mL, 2,5 mL", '5" plate']
HEADINGS = ["well", "signal", "conc, pg/mL", "notes; remarks", "x (um)"]
CELLS = ["A1", "A1,A2", "Smith, J.", "a;b", "x; y; z", "1,5", "1.5", "7", "", "a\tb", 'say "hi"']
CELLS += ["two\nlines, or; so"]


def random_table(rng):
    """A table whose quirks are drawn by column, as they are in real files."""
    delimiter, width = rng.choice(",;\t"), rng.randint(3, 8)
    quirks = [rng.sample(CELLS, rng.choice([1, 2])) for _ in range(width)]
    header = [rng.choice(HEADINGS[:2]) for _ in range(width)]
    header[rng.randrange(width)] = rng.choice(HEADINGS)
    rows = [[rng.choice(each) for each in quirks] for _ in range(rng.choice([3, 10]))]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows([title] for title in rng.sample(TITLES, rng.choice([0, 0, 1, 3])))
    writer.writerows([header, *rows])
    return delimiter, text.getvalue()


def test_random_tables():
    rng = random.Random(0)
    tables = [random_table(rng) for _ in range(3000)]
    wrong = [text for mark, text in tables if find_delimiter(io.StringIO(text)) != mark]
    assert not wrong, (len(wrong), wrong[:6])


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("a;b\n1,5;2,5\n", ";"),
        ("1,5;2,5\n3,5;4,5\n", ";"),
        ("a\tb, c\n1\tx, y\n", "\t"),
        ("x,y,z\t\n1,2,3\t\n4,5,6\t\n", ","),
        ("x,\ty,\tz\n1,\t2,\t3\n", ","),
        ("x;\ty;\tz\n1;\t2;\t3\n", ";"),
        ("x,y,z;\n1,2,3;\n4,5,6;\n", ","),
        ("x,y,z;;\n1,2,3;;\n4,5,6;;\n", ","),
        ("x;;\n1,5;;\n2,5;;\n", ";"),
        ("x,y,a;b\n1,2,3;4\n5,6,7;8\n", ","),
        ("one column\n1\n", ","),
    ],
)
def test_small_files(text, delimiter):
    assert find_delimiter(io.StringIO(text)) == delimiter

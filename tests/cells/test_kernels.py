import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skbiomark._ext.cells.delimited import read_fields
from skbiomark._ext.cells.order_statistics import all_finite_above, order_statistics
from skbiomark._ext.cells.regroup import count_codes, mark_new_text, number_small_ids, regroup

SHAPES = {
    "normal": lambda rng, n, info: rng.normal(size=n),
    "skewed right": lambda rng, n, info: rng.lognormal(6, 3, n),
    "skewed left": lambda rng, n, info: -rng.lognormal(6, 3, n),
    "mostly zeros": lambda rng, n, info: rng.lognormal(size=n) * (rng.random(n) < 0.13),
    "saturated": lambda rng, n, info: np.minimum(rng.lognormal(11, 1, n), 65535),
    "counts": lambda rng, n, info: rng.geometric(0.3, n),
    "constant": lambda rng, n, info: np.full(n, 3.5),
    "signed zeros": lambda rng, n, info: rng.choice([-0.0, 0.0, -1, 1], n),
    "sorted": lambda rng, n, info: np.arange(n),
    "adjacent floats": lambda rng, n, info: 1 + info.eps * rng.integers(0, 5, n),
    "subnormal": lambda rng, n, info: info.smallest_subnormal * rng.integers(0, 99, n),
    "full range": lambda rng, n, info: info.max * rng.uniform(-1, 1, n),
    "every decade": lambda rng, n, info: 10 ** rng.uniform(-35, 35, n),
    "one outlier": lambda rng, n, info: np.append(rng.random(n - 1), -1e30),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_ranks", [1, 19, 400])
def test_order_statistics_equal_sorting(shape, dtype, n_ranks):
    rng = np.random.default_rng(n_ranks)
    sizes = rng.permutation([*range(1, 70), 97, 255, 256, 1000, 6145, 40_000])
    segments = [SHAPES[shape](rng, n, np.finfo(dtype)).astype(dtype) for n in sizes]
    ranks = np.sort(rng.integers(0, sizes[:, None], (len(sizes), n_ranks)))
    if n_ranks > 1:
        ranks[:, 0], ranks[:, -1] = 0, sizes - 1
    values = np.concatenate(segments)

    found = order_statistics(values, np.cumsum(sizes) - sizes, sizes, ranks, np.arange(len(sizes)))

    assert_array_equal(found, [np.sort(s)[r] for s, r in zip(segments, ranks, strict=True)])
    assert_array_equal(values, np.concatenate(segments))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regrouping_equals_a_stable_sort(dtype):
    rng = np.random.default_rng(0)
    values, codes = rng.random(5000).astype(dtype), rng.integers(0, 37, 5000, dtype=np.int32)
    counts = count_codes(codes, 37)
    assert_array_equal(counts, np.bincount(codes))
    regrouped = regroup(values, codes, np.cumsum(counts) - counts)
    assert_array_equal(regrouped, values[codes.argsort(kind="stable")])


@pytest.mark.parametrize("offset", [0, -50, 2**62])
def test_numbering_equals_pandas(offset):
    ids = 3 * np.random.default_rng(0).integers(0, 90, 200) + offset
    found = number_small_ids(ids, ids.min(), ids.max())
    for ours, theirs in zip(found, pd.factorize(ids), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, -1, -0.5])
def test_one_faulty_value_is_seen_anywhere(dtype, odd):
    for at in range(40):
        values = np.ones(40, dtype)
        values[at] = odd
        assert all_finite_above(values, -1) == (odd == -0.5)


@pytest.mark.parametrize("n", [1, 2, 64, 65, 66, 3000])
def test_changes_of_text_equal_comparing_neighbours(n):
    rng = np.random.default_rng(n)
    words = rng.choice(["", "a", "aa", "ab", "ba", "aaa"], n)
    words = np.repeat(words, rng.choice([1, 1, 70, 200], n))[:n]
    _, offsets, content = pa.array([*words.tolist(), "end"]).buffers()
    changes = np.zeros(n, np.uint8)
    mark_new_text(np.frombuffer(offsets, np.int32), np.frombuffer(content, np.uint8), changes)
    assert_array_equal(changes, [False, *(words[1:] != words[:-1])])


def written_numbers(rng, n):
    doubles = rng.normal(size=n) * 10.0 ** rng.choice([0, 0, 3, -4, 20, -30, 250, -250], n)
    yield from map(repr, doubles.tolist())
    yield from (f"{value:.18E}" for value in doubles)
    yield from map(repr, rng.lognormal(size=n).astype(np.float32).tolist())
    digits = rng.integers(0, 10**19, n, np.uint64) // 10 ** rng.integers(0, 19, n, np.uint64)
    yield from (f"{d}e{e}" for d, e in zip(digits, rng.integers(-40, 40, n), strict=True))
    # These lie halfway between two doubles, or next to that.
    for odd, shift in zip(rng.integers(2**52, 2**53, n).tolist(), range(n), strict=True):
        tie, places = 2 * odd + 1, shift % 4
        yield from (f"{tie * 5**places + step}e-{places}" for step in (-1, 0, 1))
        yield str(tie << shift % 9)
    yield from ["0", "-0.0", "0e99", ".5", "5.", "007", "0.000000000000000000000123", "1e23"]


def test_numbers_are_rounded_as_python_rounds_them():
    written = list(written_numbers(np.random.default_rng(0), 20_000))
    (found,), _ = read_fields("\n".join(written).encode(), 1, [0], [], ",", ".", [])
    assert found.tobytes() == np.array(list(map(float, written))).tobytes()


@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ",,", ";,", "\t."])
def test_fields_equal_the_csv_module_or_are_refused(delimiter, decimal):
    rng, n_read = np.random.default_rng(0), 0
    numbers = ["1", f"-2{decimal}5", f'"3{decimal}25"', " 4 ", "", "NA", '"NA"', "123456789012"]
    odd = ["a", '"a"', '"a,;\tb"', '"a""b"', 'a"b', '"', "\n", "1e", "-", "9" * 20, "1e999", "\0"]
    for _ in range(3000):
        pools = [numbers * 6 + odd, numbers + odd, numbers + odd]
        lines = [delimiter.join(p[rng.integers(len(p))] for p in pools) for _ in range(2)]
        text = rng.choice(["\n", "\r\n", "\r", "\n\n"]).join(lines) + rng.choice(["", "\n"])
        fields = read_fields(text.encode(), 3, [0], [2], delimiter, decimal, ["NA"])
        if fields is None:
            continue
        (values,), ((offsets, content, runs),) = fields
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        firsts, _, lasts = zip(*filter(None, reader), strict=True)
        firsts = [cell.replace(",", ".").replace("NA", "") or "nan" for cell in firsts]
        assert_array_equal(values, list(map(float, firsts)))
        assert tuple(bytes(content[offsets[r] : offsets[r + 1]]).decode() for r in runs) == lasts
        n_read += 1
    assert n_read > 500  # so that refusing everything cannot pass


def test_unwanted_fields_are_passed_over_but_counted():
    rng = np.random.default_rng(0)
    pool = ["", "", "1", "2.5", "a long word", "é¬", 'in"side', '"a,b"', '"a"",""b"']
    for _ in range(1000):
        width = int(rng.integers(2, 40))
        at, rows = int(rng.integers(width)), rng.choice(pool[: rng.choice([2, 6, 9])], (3, width))
        rows[:, at] = ["7", "8", "9"]
        lines = list(map(",".join, rows.tolist()))
        (found,), _ = read_fields("\n".join(lines).encode(), width, [at], [], ",", ".", [])
        assert found.tolist() == [7, 8, 9]
        for wrong in width + 1, *[width - 1] * (at < width - 1):
            assert read_fields("\n".join(lines).encode(), wrong, [at], [], ",", ".", []) is None

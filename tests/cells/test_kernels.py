import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skbiomark._ext.cells.order_statistics import order_statistics
from skbiomark._ext.cells.regroup import count_codes, number_small_ids, regroup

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

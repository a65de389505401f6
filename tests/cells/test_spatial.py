import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

from skbiomark.cells import conditional_mark_index, random_labeling_test
from skbiomark.cells.spatial._envelope import extreme_rank_length

ONE = {"subject": None, "markers": "m"}
FEW = {"n_resamples": 19, "random_state": 0}
# spatstat.explore 3.0: X <- ppp(x, y, range(x), range(y), marks = m), then
# f(X, correction = ...)[[3]][c(129, 257, 513)] for f in Kmark, Emark and Vmark.
FROM_SPATSTAT = {
    "translate": [
        [81.497908, 323.7156, 1288.4126],
        [2.045761, 1.9193128, 1.9930521],
        [1.2052925, 1.0286639, 1.0808282],
    ],
    "isotropic": [
        [82.699804, 332.27924, 1309.9334],
        [2.0449691, 1.9250693, 1.9779125],
        [1.1825403, 1.0227182, 1.065972],
    ],
}


def scatter(n=300, seed=0, trend=0.01):
    rng = np.random.RandomState(seed)  # its stream is frozen, as the stored R results need
    x, y = rng.uniform(0, 120, n), rng.uniform(0, 80, n)
    return pd.DataFrame({"x": x, "y": y, "m": rng.lognormal(trend * x, 0.4)})


@pytest.fixture
def cohort():
    keys = [("b", 1), ("b", 2), ("a", 1)]
    images = [scatter(80, k).assign(subject=s, core=c) for k, (s, c) in enumerate(keys)]
    return pd.concat(images).assign(twice=lambda t: 2 * t["m"]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("correction", FROM_SPATSTAT)
def test_curves_agree_with_spatstat(correction):
    options = {**ONE, "correction": correction, "return_curves": True}
    k, *moments = FROM_SPATSTAT[correction]
    curves = random_labeling_test(scatter(), **options, **FEW)[1]
    assert_allclose(curves["k"][[16, 32, 64]], k, rtol=1e-6)
    curves = conditional_mark_index(scatter(), **options)[1]
    assert_allclose(curves.loc[[128, 256, 512], ["mean", "variance"]].T, moments, rtol=3e-4)


def test_uncorrected_curves_agree_with_sums_over_all_pairs():
    image = scatter(60).round({"x": 0, "y": 0})
    marks, distance = image["m"].to_numpy(), squareform(pdist(image[["x", "y"]]))
    np.fill_diagonal(distance, np.inf)
    options = {**ONE, "correction": "none", "max_distance": 32, "return_curves": True}
    curves = random_labeling_test(image, window=(0, 200, 0, 100), **options, **FEW)[1]
    sums = [marks @ (distance < r) @ marks for r in curves["r"][:-1]]
    assert_allclose(curves["k"][:-1], np.array(sums) * 20_000 / marks.sum() ** 2)

    index, curves = conditional_mark_index(image, bandwidth=3, duplicates="keep", **options)
    near = np.where(distance <= 32, distance, np.inf)
    weights = np.exp(-((near - curves["r"].to_numpy()[:, None, None]) ** 2) / 18).sum(axis=2)
    mean, square = (weights @ marks**power / weights.sum(axis=1) for power in (1, 2))
    assert_allclose(curves[["mean", "variance"]].T, [mean, square - mean**2], rtol=1e-3)
    assert_allclose(index.iloc[0], np.trapezoid([mean, square - mean**2]) / 512, rtol=1e-4)


def test_extreme_rank_length_agrees_with_its_definition():
    curves = np.random.default_rng(0).integers(30, size=(300, 3)) * 1.0
    ranks = np.minimum(rankdata(curves, axis=0), rankdata(-curves, axis=0))
    words = [sorted(row) for row in ranks]
    expected = [np.mean([other <= word for other in words]) for word in words]
    assert_allclose(extreme_rank_length(curves), expected)


def test_the_test_holds_its_level_and_agrees_with_its_envelope():
    images = pd.concat(scatter(30, k, 0).assign(subject=k) for k in range(300))
    tests, curves = random_labeling_test(images, markers="m", level=0.8, return_curves=True, **FEW)
    rejects = tests["p_value"] <= 0.2
    assert 0.13 < rejects.mean() < 0.27
    leaves = ~curves["k"].between(curves["lower"], curves["upper"])
    assert not (leaves.groupby(curves["subject"]).any() & ~rejects).any()


def test_clustered_intensities_are_found_in_any_units():
    image = scatter()
    image["m"] += 3 * (np.hypot(image["x"] - 60, image["y"] - 40) < 20)
    moved = image.assign(x=1e3 * image["x"] - 5e6, y=1e3 * image["y"], m=1e-4 * image["m"])
    for table in (image, moved, image.assign(m=image["m"] - image["m"].mean())):
        assert random_labeling_test(table, **ONE, n_resamples=99)["p_value"].item() <= 0.03
    assert_allclose(
        conditional_mark_index(moved[::-1], **ONE),
        conditional_mark_index(image, **ONE) * [1e-4, 1e-8],
        rtol=1e-5,
    )


def test_images_are_kept_apart_and_pooled_in_the_order_asked(cohort):
    options = {"markers": ["m", "twice"], "roi": "core", "order": ["b", "a"], "max_distance": 20}
    table = conditional_mark_index(cohort, **options)
    each = cohort.groupby(["subject", "core"])[["x", "y", "m"]].apply(
        lambda image: conditional_mark_index(image, **ONE, max_distance=20).iloc[0]
    )
    assert_allclose(table[["m_aucmean", "m_aucvar"]], each.groupby("subject").mean()[::-1])
    assert_allclose(table["twice_aucvar"], 4 * table["m_aucvar"])
    tests = random_labeling_test(cohort, **options, **FEW)
    assert tests[["subject", "core"]][::2].to_numpy().tolist() == [["b", 1], ["b", 2], ["a", 1]]
    assert_array_equal(tests["p_value"][::2], tests["p_value"][1::2])
    assert_frame_equal(tests, random_labeling_test(cohort, **options, **FEW, n_jobs=2))


def test_hard_images_get_flagged_rows():
    good = scatter(40)
    images = {
        "": good,
        "fewer than min_cells=10 cells": good[:5],
        "duplicate coordinates in 2 cells": pd.concat([good, good[:2]]),
        "the intensity is constant": good.assign(m=0),
        "the cells lie on one line": good.assign(x=1),
        "no two cells within max_distance": good.assign(x=100 * np.arange(40)),
    }
    cells = pd.concat(image.assign(subject=k) for k, image in enumerate(images.values()))
    tests = random_labeling_test(cells, markers="m", max_distance=20, **FEW)
    assert tests["flag"].tolist() == list(images)
    assert tests["p_value"].notna().tolist() == [True, False, True, False, False, False]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (scatter(5), {}, "fewer than min_cells=10"),
        (pd.concat([scatter(20)] * 2), {}, "duplicate coordinates in 20 cells"),
        (scatter(20).assign(y=0), {}, "on one line"),
        (scatter(20), {"max_distance": 1e-3}, "no two cells"),
        (scatter(20).assign(x=np.nan), {}, "'x' is missing for 20 cells"),
        (scatter(20), {"window": (0, 50, 0, 50)}, "outside the window"),
        (scatter(20), {"x": "X"}, "no column 'X'"),
        (scatter(20), {"max_distance": -1}, "positive"),
        (scatter(25_000), {"max_distance": 500}, "Lower max_distance"),
    ],
)
def test_hard_images_get_clear_errors(image, options, message):
    with pytest.raises(ValueError, match=message):
        conditional_mark_index(image, **ONE, **options)


def test_a_tiny_region_is_left_out_with_a_warning(cohort):
    options = {"markers": "m", "roi": "core"}
    extra = scatter(5).assign(subject="a", core=9)
    with pytest.warns(UserWarning, match="'a' region 9"):
        table = conditional_mark_index(pd.concat([cohort, extra]), **options)
    assert_frame_equal(table, conditional_mark_index(cohort, **options))


def test_memory_follows_the_close_pairs():
    image = scatter(30_000)
    tracemalloc.start()
    tests = random_labeling_test(image, **ONE, max_distance=1, **FEW)
    conditional_mark_index(image, **ONE, max_distance=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * tests["n_pairs"].item() + 500 * len(image)

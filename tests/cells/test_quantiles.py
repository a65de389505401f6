import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from skbiomark.cells import cell_quantiles, mean_intensity, nest_cells, share_above
from skbiomark.cells.summaries._definitions import METHODS


def papers_quantiles(values, steps=20):
    return np.sort(values)[-(-len(values) * np.arange(1, steps) // steps) - 1]


def counting_cells(sizes):
    """Subject n has the cells 1 ... n, so that a quantile is its own rank."""
    ranks = np.concatenate([np.arange(n, 0, -1) for n in sizes])
    return pd.DataFrame({"subject": np.repeat(sizes, sizes), "a": ranks})


def test_ki67_reproduces_the_reference(shared):
    cells = pd.read_parquet(shared / "data/cells/ki67_cells.parquet").sample(frac=1, random_state=0)
    expected = pd.read_csv(shared / "reference/ki67_log_quantiles.csv", index_col="subject")
    expected = expected.sample(frac=1, random_state=1)
    Q = cell_quantiles(cells.assign(Ki67=np.log(cells.Ki67)), markers="Ki67", order=expected.index)
    assert_frame_equal(Q, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("cohort", "markers"),
    [("tnbc_mibi", ["Ki67", "H3K9ac"]), ("hiv_flow", ["CD3"]), ("melanoma_imc", ["MKI67"])],
)
def test_real_cohorts_equal_sorting(shared, cohort, markers):
    cells = pd.read_parquet(shared / f"data/cells/{cohort}_cells.parquet")
    subjects = pd.read_parquet(shared / f"data/cells/{cohort}_subjects.parquet")
    order = subjects.sample(frac=1, random_state=0).set_index("subject").index
    expected = [
        np.concatenate([papers_quantiles(cells[marker][cells.subject == s]) for marker in markers])
        for s in order
    ]
    assert_array_equal(cell_quantiles(cells, markers=markers, order=order), expected)


@pytest.mark.parametrize(
    ("probs", "steps"),
    [
        (19, 20),
        (99, 100),
        (2, 3),
        (6, 7),
        (np.arange(0.05, 0.99, 0.05), 20),
        (np.linspace(0.01, 0.99, 99), 100),
        (np.cumsum(np.full(99, 0.01)), 100),
        ([1 / 3, 1 - 1 / 3], 3),
        ([0.3333333333, 0.6666666667], 3),
    ],
)
def test_n_p_is_exact(probs, steps):
    sizes = np.arange(1, 301)
    Q = cell_quantiles(counting_cells(sizes), markers="a", probs=probs)
    assert_array_equal(Q, [papers_quantiles(np.arange(1, n + 1), steps) for n in sizes])


def test_a_probability_just_past_a_step_is_not_rounded_to_it():
    Q = cell_quantiles(counting_cells([20]), markers="a", probs=[0, 0.15, 0.1500000001, 1])
    assert Q.loc[20].to_dict() == {"a@0": 1, "a@0.15": 3, "a@0.1500000001": 4, "a@1": 20}


@pytest.mark.parametrize("method", METHODS)
def test_methods_equal_numpy(method):
    # NumPy's n p is exact for sixteenths, and the other two never fall on a step.
    probs = np.sort([*np.arange(17) / 16, 0.0123, 0.7071])
    cells = counting_cells(np.arange(1, 70))
    cells["a"] = np.random.default_rng(0).normal(size=len(cells))
    expected = [np.quantile(a, probs, method=method) for _, a in cells.groupby("subject").a]
    Q = cell_quantiles(cells, markers="a", probs=probs, method=method)
    assert_allclose(Q, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("pool", ["mean", "median", "min", "max"])
def test_regions_are_pooled_pointwise(cells, pool):
    regions = {key: papers_quantiles(a) for key, a in cells.groupby(["subject", "core"]).a}
    expected = pd.DataFrame(regions).T.groupby(level=0).agg(pool)
    assert_allclose(cell_quantiles(cells, markers="a", roi="core", pool=pool), expected)


@pytest.mark.parametrize("roi", [None, "core"])
@pytest.mark.parametrize("rows", ["grouped", "shuffled", "blocks", "grouped at first"])
@pytest.mark.parametrize("ids", [object, "string", "category", "int16", "Int64", "uint64", "wide"])
def test_neither_row_order_nor_id_type_matters(cells, roi, rows, ids, monkeypatch):
    expected = cell_quantiles(cells, markers=["a", "b"], roi=roi)
    monkeypatch.setattr("skbiomark.cells.regions._table._CHUNK_ROWS", 16)
    monkeypatch.setattr("skbiomark.cells.regions._table._PROBE_ROWS", 64)
    if ids in (object, "string", "category"):
        cells = cells.astype({"subject": ids, "core": ids})
    else:
        numbers = cells.subject.str[1:].astype("int64")
        cells["subject"] = numbers * 10**15 if ids == "wide" else numbers.astype(ids)
    cells = {
        "grouped": cells,
        "shuffled": cells.sample(frac=1, random_state=0),
        "blocks": cells.iloc[np.argsort(cells.index // 10 % 3, kind="stable")],
        "grouped at first": pd.concat([cells[:99], cells[99:].sample(frac=1, random_state=0)]),
    }[rows]
    before = cells.copy()

    Q = cell_quantiles(cells, markers=["a", "b"], roi=roi)

    assert_array_equal(Q, expected)
    assert Q.index.tolist() == sorted(set(cells.subject))
    assert_frame_equal(cells, before)


@pytest.mark.parametrize(
    "dtype",
    ["float16", "float32", "uint16", "int64", "bool", "Int32", "Float32", "double[pyarrow]"],
)
def test_any_numeric_type_is_read_exactly(cells, dtype):
    cells["a"] = (cells.a.round() % 2000).astype(dtype)
    expected = [papers_quantiles(a.to_numpy(float)) for _, a in cells.groupby("subject").a]
    Q = cell_quantiles(cells, markers="a")
    assert_array_equal(Q, expected)
    assert (Q.dtypes == np.float64).all()


def test_strided_columns_and_ids_in_the_index(cells):
    values = np.ascontiguousarray(cells[["a", "b"]])
    table = pd.DataFrame(values, index=cells.subject, columns=["a", "b"], copy=False)
    assert_frame_equal(cell_quantiles(table, markers="b"), cell_quantiles(cells, markers="b"))


def test_threads_change_nothing(cells, monkeypatch):
    monkeypatch.setattr("skbiomark.cells.regions._intensities._FEWEST_VALUES_FOR_THREADS", 0)
    monkeypatch.setattr("skbiomark.cells.regions._table._CHUNK_ROWS", 100)
    cells = cells.sample(frac=1, random_state=0)
    threaded = cell_quantiles(cells, markers=["a", "b"], n_jobs=2)
    assert_frame_equal(threaded, cell_quantiles(cells, markers=["a", "b"]), check_exact=True)


def test_order_picks_rows_and_other_subjects_do_not_matter(cells):
    expected = cell_quantiles(cells, markers="a", roi="core").loc[["s07", "s02"]]
    cells.loc[[0, len(cells) - 1], "a"] = [np.inf, np.nan]
    Q = cell_quantiles(cells, markers="a", roi="core", order=["s07", "s02"])
    assert_frame_equal(Q, expected)


def test_unused_categories_are_not_subjects(cells):
    cells = cells.astype({"subject": "category"}).query("subject != 's03'")
    assert len(cell_quantiles(cells, markers="a")) == 11
    with pytest.raises(ValueError, match="1 subject with no cells: 's03'"):
        cell_quantiles(cells, markers="a", order=["s02", "s03"])


@pytest.mark.parametrize("dtype", ["float64", "Float64", "double[pyarrow]"])
def test_missing_intensities_are_left_out_with_one_warning(cells, dtype):
    cells.loc[[0, 5, 400], "a"] = np.nan
    cells.loc[len(cells) - 1, "b"] = np.nan
    with pytest.warns(UserWarning, match="4 missing intensities: 3 of 'a', 1 of 'b'") as caught:
        Q = cell_quantiles(cells.astype({"a": dtype}), markers=["a", "b"])
    assert [warning.filename for warning in caught] == [__file__]
    parts = [cell_quantiles(cells.dropna(subset=m), markers=m) for m in "ab"]
    assert_frame_equal(Q, pd.concat(parts, axis=1))


def test_small_regions_are_left_out_by_name(cells):
    extra = pd.DataFrame({"subject": "s04", "core": "edge", "a": [1.0, 2.0], "b": 0.0})
    options = {"markers": ["a", "b"], "roi": "core", "min_cells": 3}
    with pytest.warns(UserWarning, match=r"1 region .*'s04' region 'edge' \(2 cells\)") as caught:
        Q = cell_quantiles(pd.concat([cells, extra]), **options)
    assert len(caught) == 1
    assert_frame_equal(Q, cell_quantiles(cells, **options))


def spoil(cells, column, value, subject="s05"):
    return cells.assign(**{column: cells[column].mask(cells.subject == subject, value)})


@pytest.mark.parametrize("function", [cell_quantiles, nest_cells, mean_intensity])
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda c: spoil(c, "a", -np.inf), {}, r"'a' has \d+ infinite .* 's05'.*log1p"),
        (lambda c: spoil(c, "a", np.nan), {}, "'a' has no cells for 1 subject: 's05'"),
        (lambda c: spoil(c, "a", np.nan), {"roi": "core"}, "no cells for 1 subject: 's05'"),
        (lambda c: spoil(c.astype({"a": object}), "a", "#N/A"), {}, "'a' holds .* '#N/A'"),
        (lambda c: spoil(c, "core", None), {"roi": "core"}, r"'core' is missing for \d+ cells"),
        (lambda c: c.assign(a=c.a * 1j), {}, "'a' holds complex128"),
        (lambda c: c[:3], {"min_cells": 4}, r"min_cells=4 .* 's00' \(3 cells\)"),
        (lambda c: c[:3], {"min_cells": 4, "roi": "core"}, "in each region for 1 subject"),
        (lambda c: c[:0], {}, "no rows"),
        (lambda c: c.rename(columns={"a": "A"}), {}, "no column 'a'. The closest are 'A'"),
        (lambda c: c.rename(columns={"b": "a"}), {}, "2 columns named 'a'"),
        (lambda c: c, {"markers": ["a", "a"]}, "repeats 'a'"),
        (lambda c: c, {"markers": []}, "markers is empty"),
        (lambda c: c, {"order": ["s01", "s99"]}, "no cells: 's99'"),
        (lambda c: c, {"min_cells": 0}, "min_cells must be"),
    ],
)
def test_bad_input_is_refused_by_name(cells, function, change, options, message):
    with pytest.raises(ValueError, match=message):
        function(change(cells), **{"markers": "a", **options})


@pytest.mark.parametrize("dtype", [object, "string", "category", "Int64", "float64"])
@pytest.mark.parametrize("step", [1, 40])
def test_cells_without_a_subject_are_refused(dtype, step, monkeypatch):
    monkeypatch.setattr("skbiomark.cells.regions._table._CHUNK_ROWS", 2)
    ids = pd.Series(np.arange(200) // step % 7).astype(dtype)
    ids[[50, 199]] = None
    with pytest.raises(ValueError, match="'subject' is missing for 2 cells"):
        cell_quantiles(pd.DataFrame({"subject": ids, "a": 1.0}), markers="a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "type7"}, "method must be one of .'inverted_cdf"),
        ({"pool": "sum", "roi": "core"}, "pool must be one of"),
        ({"pool": "max"}, "`roi` must name"),
        ({"probs": [5, 50]}, "probs must be"),
    ],
)
def test_bad_options_are_refused(cells, options, message):
    with pytest.raises(ValueError, match=message):
        cell_quantiles(cells, markers="a", **options)


def test_comparators_equal_pandas(cells):
    cells = cells.sample(frac=1, random_state=0)
    order = ["s09", "s03", "s06"]
    means = cells.groupby("subject")[["a", "b"]].mean().loc[order].add_suffix("_mean")
    assert_frame_equal(mean_intensity(cells, markers=["a", "b"], order=order), means)

    limits = {"b": 0, "a": 500}
    above = cells[["a", "b"]].gt(pd.Series(limits)[["a", "b"]])
    shares = above.groupby([cells.subject, cells.core]).mean().groupby("subject").max()
    ours = share_above(cells, markers=["a", "b"], threshold=limits, roi="core", pool="max")
    assert_frame_equal(ours, shares.add_suffix("_share"))


def test_a_cell_at_the_threshold_is_not_above_it():
    cells = pd.DataFrame({"subject": 1, "a": np.float32([0, 0.1, 0.1, 0.2])})
    assert share_above(cells, markers="a", threshold=np.float64(0.1)).a_share.tolist() == [0.25]


@pytest.mark.parametrize("threshold", [{"a": 1}, {"a": 1, "b": np.nan}, {"a": 1, "b": "1"}])
def test_every_marker_needs_a_threshold(cells, threshold):
    with pytest.raises(ValueError, match="threshold for 'b'"):
        share_above(cells, markers=["a", "b"], threshold=threshold)

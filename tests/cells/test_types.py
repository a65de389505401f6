"""Markers within cell types, gaps, counts and pooling by size."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skbiomark.cells import (
    CellQuantiles,
    cell_counts,
    cell_quantiles,
    mean_intensity,
    nest_cells,
    share_above,
)

BY = {"markers": ["a", "b"], "by": "type", "too_few": "missing"}


@pytest.fixture
def cells(cells):
    """Subject s03 has no Treg, and neither has any region r1."""
    types = np.random.default_rng(2).choice(["Tumor", "Treg", "B"], len(cells), p=[0.5, 0.2, 0.3])
    lacking = (types == "Treg") & ((cells.subject == "s03") | (cells.core == "r1"))
    return cells.assign(type=np.where(lacking, "Tumor", types))


@pytest.mark.parametrize("options", [{}, {"roi": "core"}, {"roi": "core", "pool": "weighted"}])
@pytest.mark.parametrize(
    "summarize",
    [cell_quantiles, mean_intensity, lambda *args, **kw: share_above(*args, threshold=0.5, **kw)],
)
def test_each_type_equals_its_own_table(cells, summarize, options):
    found = summarize(cells.sample(frac=1, random_state=0), **BY, **options)
    parts = [
        summarize(own.rename(columns={m: f"{m}[{name}]"}), markers=f"{m}[{name}]", **options)
        for m in "ab"
        for name, own in cells.groupby("type")
    ]
    assert_frame_equal(found, pd.concat(parts, axis=1).sort_index())
    assert found.columns[found.isna().any()].str.contains("[Treg]", regex=False).all()
    assert found.index[found.isna().any(axis=1)].tolist() == ["s03"]


def test_a_lacking_type_is_refused_by_default(cells):
    with pytest.raises(ValueError, match=r"'a\[Treg\]' has no cells .* 's03'.*too_few='missing'"):
        cell_quantiles(cells, markers="a", by="type")
    Q = cell_quantiles(cells, markers="a", by="type", keep={"type": ["Tumor", "B"]}, probs=1)
    assert list(Q) == ["a[B]@0.5", "a[Tumor]@0.5"]


def test_too_few_cells_are_missing_without_types_too(cells):
    Q = cell_quantiles(cells, markers="a", min_cells=100, too_few="missing")
    small = cells.groupby("subject").size() < 100
    assert Q[small].isna().all(axis=None)
    assert_frame_equal(Q[~small], cell_quantiles(cells, markers="a")[~small])
    assert mean_intensity(cells, markers="a", min_cells=999, too_few="missing").a_mean.isna().all()


def test_a_small_region_is_named_with_its_type():
    cells = pd.DataFrame({"subject": 1, "core": [1, 1, 2], "type": "T", "a": [1, 2, 9]})
    with pytest.warns(UserWarning, match=r"1 region 2 \(1 cell\) for 'T'"):
        found = mean_intensity(cells, markers="a", roi="core", by="type", min_cells=2)
    assert found.to_dict("list") == {"a[T]_mean": [1.5]}


def test_weighted_pooling(cells):
    options = {"markers": "a", "roi": "core", "pool": "weighted"}
    assert_frame_equal(mean_intensity(cells, **options), mean_intensity(cells, markers="a"))
    regions = cells.groupby(["subject", "core"]).a.agg(["max", "size"])
    expected = regions.prod(axis=1).groupby("subject").sum() / cells.groupby("subject").size()
    assert_allclose(cell_quantiles(cells, probs=[1], **options)["a@1"], expected)


@pytest.mark.parametrize("options", [{}, {"roi": "core"}, {"roi": "core", "batch": "core"}])
def test_nested_types_give_the_same_quantiles(cells, options):
    pool = "weighted" if options else "mean"
    X = nest_cells(cells, **BY, **options).drop(columns=options.get("batch", []))
    expected = cell_quantiles(cells, **BY, roi=options.get("roi"), pool=pool)
    assert_frame_equal(CellQuantiles(too_few="missing", pool=pool).fit_transform(X), expected)
    with pytest.raises(ValueError, match="too_few='missing'"):
        CellQuantiles().fit_transform(X)


def test_counts(cells):
    assert_frame_equal(cell_counts(cells, by="type"), pd.crosstab(cells.subject, cells.type))
    by_region = cells.groupby(["subject", "core"]).size().to_frame("n_cells")
    assert_frame_equal(cell_counts(cells, roi="core"), by_region)
    tregs = cell_counts(cells, keep={"type": "Treg"}, order=["s03", "s00"])
    assert tregs.n_cells.tolist() == [0, ((cells.subject == "s00") & (cells.type == "Treg")).sum()]


def test_types_are_spelled_and_sorted_alike_from_tables_and_files(tmp_path):
    cells = pd.DataFrame({"subject": "s", "cluster": [10, 2, None, 2], "flag": [True, False] * 2})
    cells.to_csv(tmp_path / "cells.csv", index=False)
    for source in cells, tmp_path / "cells.csv":
        with pytest.warns(UserWarning, match="1 cell with no type in column 'cluster'"):
            counts = cell_counts(source, by="cluster")
        assert list(counts.loc["s"].items()) == [("2", 2), ("10", 1)]
        assert list(cell_counts(source, by="cluster", keep={"cluster": 2})) == ["2"]
        assert list(cell_counts(source, by="flag")) == ["False", "True"]


@pytest.mark.parametrize(
    ("types", "message"),
    [
        (["Tumor", "tumor "] * 600, "'tumor ', .* spells differently: 'Tumor'"),
        (range(1200), "over 1,000 values"),
        (None, "None of the cells .* has a type"),
    ],
)
def test_bad_types_are_refused(types, message):
    cells = pd.DataFrame({"subject": 1, "a": np.ones(1200), "type": types})
    with pytest.raises(ValueError, match=message):
        cell_quantiles(cells, markers="a", by="type")


def test_the_tnbc_patients_without_tregs(shared):
    path = shared / "data/cells/tnbc_mibi_cells.parquet"
    Q = cell_quantiles(path, markers="Ki67", by="phenotype", too_few="missing")
    counts = cell_counts(path, by="phenotype")
    assert Q.filter(like="[Treg").isna().all(axis=1).sum() == 15
    assert Q.isna().sum().sum() == 19 * (counts == 0).sum().sum()

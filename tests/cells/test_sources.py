"""Every source of cells gives what the pandas table gives."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from skbiomark.cells import (
    cell_counts,
    cell_quantiles,
    conditional_mark_index,
    mean_intensity,
    nest_cells,
    share_above,
)

pytestmark = pytest.mark.filterwarnings("ignore:The .* option is deprecated")  # anndata sets some

MARKERS = ["a", "b"]


@pytest.fixture
def cells(cells):
    rng = np.random.default_rng(1)
    return cells.assign(
        image=cells.subject + "_" + cells.core,
        phenotype=rng.choice(["Tumor", "T cell", "B cell"], len(cells)),
        positive=rng.random(len(cells)) < 0.7,
        b=cells.b.clip(lower=0),
    )


def shrink(monkeypatch, rows=150):
    """Make a small table take many pieces, blocks, tasks and buckets, and a file on disk."""
    for name, value in {
        "streaming._blocks._MOST_BLOCK_ROWS": rows,
        "streaming._passes._FEWEST_BYTES_PER_TASK": 1,
        "streaming._spool._MOST_BYTES_IN_MEMORY": 1000,
        "streaming._spool._BUCKET_CELLS": 2 * rows,
        "readers._columns._MOST_ROWS_PER_TABLE": rows,
        "readers._binary._PIECE_ROWS": rows,
        "readers._binary._PIECE_BYTES": 60 * rows,
        "readers._delimited._PIECE_BYTES": 60 * rows,
    }.items():
        monkeypatch.setattr(f"skbiomark.cells.{name}", value)


def as_anndata(cells, matrix=np.array):
    def index(labels):
        return pd.Index(list(map(str, labels)), dtype=object)

    obs = pd.DataFrame({"positive": cells.positive.to_numpy()}, index(range(len(cells))))
    for name in ["subject", "core", "image", "phenotype"]:
        obs[name] = pd.Categorical(cells[name], index(cells[name].unique()))
    values = np.column_stack([cells.b, -cells.a, cells.a])
    return anndata.AnnData(matrix(values), obs, pd.DataFrame(index=index(["b", "other", "a"])))


def backed(matrix):
    def source(cells, folder):
        as_anndata(cells, matrix).write_h5ad(folder / "cells.h5ad")
        return anndata.read_h5ad(folder / "cells.h5ad", backed="r")

    return source


def csv_files(cells, folder):
    paths = [folder / f"{i}.csv" for i in range(3)]
    for path, rows in zip(paths, np.array_split(np.arange(len(cells)), 3), strict=True):
        cells.iloc[rows].to_csv(path, index=False)
    return paths


def parquet_file(cells, folder):
    cells.to_parquet(folder / "cells.parquet", row_group_size=130)
    return str(folder / "cells.parquet")


def partitioned(cells, folder):
    cells.to_parquet(folder, partition_cols=["core"], index=False)
    return folder


def feather_file(cells, folder):
    cells.astype({"core": "category"}).to_feather(folder / "cells.feather", chunksize=130)
    return folder


def filtered(cells, folder):
    partitioned(pd.concat([cells, cells.assign(a=-1.0)]), folder)
    return ds.dataset(folder, partitioning="hive").filter(ds.field("a") > 0)


SOURCES = {
    "polars": lambda cells, _: pl.from_pandas(cells.astype({"core": "category"})),
    "lazy polars": lambda cells, _: pl.from_pandas(cells).lazy(),
    "Arrow": lambda cells, _: pa.concat_tables([pa.table(cells[:99]), pa.table(cells[99:])]),
    "AnnData": lambda cells, _: as_anndata(cells),
    "CSR": lambda cells, _: as_anndata(cells, sparse.csr_matrix),
    "CSC": lambda cells, _: as_anndata(cells, sparse.csc_matrix),
    "backed": backed(np.array),
    "backed CSR": backed(sparse.csr_matrix),
    "backed CSC": backed(sparse.csc_matrix),
    "CSV files": csv_files,
    "Parquet": parquet_file,
    "Feather": feather_file,
    "filtered data set": filtered,
    "partitioned": partitioned,
    "data set": lambda cells, folder: ds.dataset(partitioned(cells, folder), partitioning="hive"),
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", SOURCES)
def test_all_sources_give_identical_quantiles(cells, tmp_path, monkeypatch, name, shuffled):
    source = SOURCES[name](cells.sample(frac=1, random_state=0) if shuffled else cells, tmp_path)
    chosen = {
        "subject": "image",
        "subject_map": cells.set_index("image").subject,
        "order": ["s07", "s02", "s11", "s03"],
        "keep": {"phenotype": ["Tumor", "B cell"], "positive": True},
        "roi": "core",
        "transform": "log1p",
        "n_jobs": 2,
    }
    by_type = {"by": "phenotype", "min_cells": 15, "too_few": "missing", "n_jobs": 2}
    for options in [{}, chosen, by_type]:
        expected = cell_quantiles(cells, markers=MARKERS, **options)
        found = cell_quantiles(source, markers=MARKERS, **options)
        assert_frame_equal(found, expected, check_exact=True)
        shrink(monkeypatch)
    options = {"by": "phenotype", "roi": "core"}
    assert_frame_equal(cell_counts(source, **options), cell_counts(cells, **options))


@pytest.mark.parametrize("seed", range(12))
def test_any_layout_streams_to_the_sorted_values(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    shrink(monkeypatch, rows=int(rng.integers(60, 400)))
    runs = rng.integers(0, rng.choice([3, 30, 300]), 40)
    ids = np.repeat(np.sort(runs) if seed % 3 == 0 else runs, rng.geometric(1 / 40, len(runs)))
    rng.shuffle(ids[len(ids) * (seed % 4) // 3 :])
    table = pd.DataFrame({"subject": ids, "a": rng.normal(size=len(ids)), "b": 1.0})
    path = parquet_file(table, tmp_path)

    nested = nest_cells(path, markers=MARKERS, n_jobs=1 + seed % 3)

    assert nested.index.tolist() == sorted(set(ids))
    for subject, values in table.groupby("subject").a:
        assert_array_equal(nested.a[subject], values)
    table["b"] = rng.geometric(0.7, len(table))
    path = parquet_file(table, tmp_path)
    typed = nest_cells(path, markers="a", by="b", too_few="missing", n_jobs=1 + seed % 3)
    for (subject, cell_type), values in table.groupby(["subject", "b"]).a:
        assert_array_equal(typed.loc[subject, f"a[{cell_type}]"], values)


@pytest.mark.parametrize("shuffled", [False, True])
def test_memory_does_not_follow_the_study(tmp_path, monkeypatch, shuffled):
    shrink(monkeypatch, rows=20_000)
    rng, peaks = np.random.default_rng(0), []
    for n_subjects in (10, 80):
        ids = np.repeat(np.arange(n_subjects), 10_000)
        table = pd.DataFrame({"subject": rng.permutation(ids) if shuffled else ids})
        table.assign(a=rng.random(len(ids))).to_parquet(tmp_path / "cells.parquet")
        tracemalloc.start()
        cell_quantiles(tmp_path / "cells.parquet", markers="a")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_comparators_stream(cells, tmp_path, monkeypatch):
    shrink(monkeypatch)
    paths, options = csv_files(cells, tmp_path), {"markers": MARKERS, "transform": "log1p"}
    logs = np.log1p(cells[MARKERS])
    means = logs.groupby(cells.subject).mean().add_suffix("_mean")
    assert_frame_equal(mean_intensity(paths, **options), means)
    shares = (logs > 0.5).groupby(cells.subject).mean().add_suffix("_share")
    assert_frame_equal(share_above(paths, threshold=0.5, **options), shares)


def test_a_layer_and_a_view(cells):
    data = as_anndata(cells)
    data.layers["double"] = 2 * data.X
    found = cell_quantiles(data[50:], markers="a", layer="double")
    assert_frame_equal(found, 2 * cell_quantiles(cells[50:], markers="a"))
    with pytest.raises(ValueError, match=r"no layer 'raw'.*'double'"):
        cell_quantiles(data, markers="a", layer="raw")


@pytest.mark.parametrize("method", ["inverted_cdf", "linear"])
@pytest.mark.parametrize(
    ("options", "function"),
    [
        ({"transform": "log"}, np.log),
        ({"transform": "log1p"}, np.log1p),
        ({"transform": "asinh", "cofactor": 5}, lambda values: np.arcsinh(values / 5)),
    ],
)
def test_transforms_equal_transforming_first(cells, method, options, function):
    cells = cells.astype({"a": np.float32})
    first = cells.assign(a=function(cells.a.astype(float)))
    common = {"markers": "a", "roi": "core"}
    expected = cell_quantiles(first, method=method, **common)
    assert_array_equal(cell_quantiles(cells, method=method, **common, **options), expected)
    nested = nest_cells(cells, markers="a", **options)
    assert_array_equal(np.concatenate(nested.a.tolist()), first.a)


def test_keeping_and_mapping_equal_doing_it_by_hand(cells):
    expected = cell_quantiles(cells[cells.phenotype == "Tumor"], markers="a", transform="log")
    cells.loc[cells.phenotype != "Tumor", "a"] = 0
    found = cell_quantiles(
        cells.drop(columns="subject"),
        subject="image",
        subject_map=dict(zip(cells.image, cells.subject, strict=True)),
        markers="a",
        keep={"phenotype": "Tumor"},
        transform="log",
    )
    assert_frame_equal(found, expected)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"transform": "log"},
            r"'b' has \d+ values at or below 0.* 12 subjects.*'log1p' or 'asinh'",
        ),
        ({"transform": "log2"}, "transform must be one of"),
        ({"cofactor": 5}, "only to transform='asinh'"),
        ({"keep": {"phenotype": "tumour"}}, "No cell has 'tumour' .* 'Tumor'"),
        ({"keep": {"phenotype": "tumor"}}, "'Tumor', which keep.* spells differently"),
        ({"keep": {"core": "r3"}}, "no cells for 9 subjects: 's00'"),
        ({"subject": "image", "subject_map": {"s00_r0": 1}}, "no subject for 's01_r0'"),
        ({"subject_map": pd.Series([1, 2], ["s00", "s00"])}, "several subjects for 's00'"),
        ({"order": [1, 2]}, "text in the data .* but integers"),
        ({"roi": "cores"}, "no column 'cores'"),
        ({"layer": "raw"}, "only to AnnData"),
    ],
)
def test_bad_requests_are_refused(cells, tmp_path, monkeypatch, streamed, options, message):
    shrink(monkeypatch, rows=600)
    source = csv_files(cells, tmp_path) if streamed else cells
    with pytest.raises(ValueError, match=message):
        cell_quantiles(source, markers=MARKERS, **options)


def test_faults_in_a_stream_are_counted_once(cells, tmp_path, monkeypatch):
    shrink(monkeypatch)
    cells.loc[::100, "a"] = np.nan
    with pytest.warns(UserWarning, match=f"{cells.a.isna().sum()} of 'a'") as caught:
        cell_quantiles(csv_files(cells, tmp_path), markers="a", n_jobs=2)
    assert len(caught) == 1
    cells.loc[len(cells) - 1, "subject"] = None
    with pytest.raises(ValueError, match=r"2\.csv: Column 'subject' is missing for 1 cell"):
        cell_quantiles(csv_files(cells, tmp_path), markers="a")


def test_written_ids_are_integers_only_if_nothing_is_lost(tmp_path):
    path = tmp_path / "cells.csv"
    path.write_text("subject,a\n7,1\n12,2\n")
    assert cell_quantiles(path, markers="a", probs=1, order=[12, 7])["a@0.5"].tolist() == [2, 1]
    path.write_text("subject,a\n007,1\n12,2\n")
    assert cell_quantiles(path, markers="a").index.tolist() == ["007", "12"]
    with pytest.raises(ValueError, match="text in the data"):
        cell_quantiles(path, markers="a", order=[12, 7])


def test_raw_values(cells, tmp_path):
    data = as_anndata(cells, sparse.csr_matrix)
    data.raw = data.copy()
    data = data[:, ["other", "b"]].copy()
    data.write_h5ad(tmp_path / "cells.h5ad")
    on_disk = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    expected = cell_quantiles(cells, markers=MARKERS)
    for source, layer in (data, "raw"), (data.raw, None), (on_disk, "raw"):
        assert_frame_equal(cell_quantiles(source, markers=MARKERS, layer=layer), expected)


def test_part_of_a_backed_sparse_matrix_is_read_or_clearly_refused(cells, tmp_path):
    view = backed(sparse.csr_matrix)(cells, tmp_path)[50:]
    try:
        view.X.sum()
    except AttributeError:  # this anndata and this SciPy do not work together
        with pytest.raises(ValueError, match="Pass the whole object"):
            cell_quantiles(view, markers="a")
    else:
        expected = cell_quantiles(cells[50:], markers="a")
        assert_frame_equal(cell_quantiles(view, markers="a"), expected)


def test_spatial_statistics_take_any_source(cells, tmp_path):
    data = as_anndata(cells)
    cells[["x", "y"]] = data.obsm["spatial"] = np.random.default_rng(0).random((len(cells), 2))
    options = {"markers": "a", "roi": "core", "pool": "weighted"}
    expected = conditional_mark_index(cells, **options)
    for source in data, pl.from_pandas(cells), csv_files(cells, tmp_path):
        assert_frame_equal(conditional_mark_index(source, **options), expected)

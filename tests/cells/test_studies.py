"""Folders of exports: no cell is counted twice, and none that was rejected."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skbiomark.cells import cell_counts, cell_quantiles, read_cells

HEADINGS = {
    "inForm": ["Sample Name", "Cell ID", "Cell X Position", "Cell Y Position"],
    "QuPath": ["Image", "Object ID", "Centroid X µm", "Centroid Y µm"],
    "MCMICRO": ["imageid", "CellID", "X_centroid", "Y_centroid"],
    "plain": ["image", "number", "x", "y"],
    "no positions": ["image", "number", "CD3", "CD4"],
}


def image(name, layout="inForm", n=300, seed=None):
    rng = np.random.default_rng(sum(name.encode()) if seed is None else seed)
    columns = [name, np.arange(n), *rng.integers(0, 1000, (2, n))]
    table = pd.DataFrame(dict(zip(HEADINGS[layout], columns, strict=True)))
    return table.assign(Ki67=rng.lognormal(size=n).round(4))


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setattr("skbiomark.cells.readers._delimited._PIECE_BYTES", 3000)

    def write(name, *tables):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        table = pd.concat(tables)
        if path.suffix == ".parquet":
            table.astype({"Ki67": np.float32}).to_parquet(path, index=False)
        else:
            table.to_csv(path, sep="\t" if path.suffix == ".txt" else ",", index=False)
        return path

    return write


def counts(source):
    whole = read_cells(source).image.value_counts().to_dict()
    assert cell_counts(source, subject="image", n_jobs=2).n_cells.to_dict() == whole
    return whole


@pytest.mark.parametrize("layout", HEADINGS)
def test_an_image_in_several_files_is_read_once(save, tmp_path, layout):
    a, b, c = (image(name, layout) for name in "abc")
    save("first.txt", a, b)
    save("second.csv", c, b.sample(frac=1, random_state=0))
    save("parts/a.csv.gz", a)
    assert counts(tmp_path) == {"a": 300, "b": 300, "c": 300}
    options = {"subject": "image", "markers": "Ki67"}
    expected = cell_quantiles(save("_all.csv", a, b, c), **options)
    save("parts/c.parquet", c)
    assert_frame_equal(cell_quantiles(tmp_path, **options), expected, rtol=1e-6)


@pytest.mark.parametrize("layout", HEADINGS)
def test_an_image_may_span_files(save, tmp_path, layout):
    a = image("a", layout)
    save("1.csv", a[:150])
    save("2.csv", a[150:])
    assert counts(tmp_path) == {"a": 300}


def test_a_label_may_recur(save, tmp_path):
    for patient in range(3):
        save(f"{patient}.csv", image("core 1", "plain", seed=patient))
        save(f"grid/{patient}.csv", image("core 1", "plain").assign(patient=patient, Ki67=patient))
    assert cell_counts(tmp_path / "*.csv", subject="image").n_cells.tolist() == [900]
    assert counts(tmp_path / "grid") == {"core 1": 900}


@pytest.mark.parametrize("layout", ["inForm", "QuPath", "plain"])
@pytest.mark.parametrize("change", [lambda a: a.assign(Ki67=a.Ki67 + 1), lambda a: a[::2]])
def test_two_analyses_of_an_image_are_refused(save, tmp_path, layout, change):
    save("old.csv", image("a", layout), image("b", layout))
    save("new.csv", change(image("a", layout)))
    with pytest.raises(ValueError, match=r"'a' is in both .*old\.csv and .*new\.csv"):
        cell_quantiles(tmp_path, subject="image", markers="Ki67")


def test_a_respelled_slide_does_not_hide_a_repeat(save, tmp_path):
    for name, slide, seed in ("part.txt", "007", 0), ("merge.txt", "7", 0), ("other.txt", "8", 1):
        save(name, image("a", seed=seed).assign(**{"Slide ID": slide}))
    assert cell_counts(tmp_path, subject="image").n_cells.tolist() == [600]


def test_columns_that_are_neither_numbers_nor_text_are_no_obstacle(save, tmp_path):
    for seed in range(2):
        table = image("a", "no positions", seed=seed)
        save(f"{seed}.parquet", table.assign(shape=b"\xff", neighbours=[[1]] * len(table)))
    assert counts(tmp_path) == {"a": 600}


def test_a_subject_in_two_files_is_read_once(save, tmp_path):
    a, b = (image(name, "plain").rename(columns={"image": "subject"}) for name in "ab")
    save("all.csv", a, b)
    save("a.csv", a)
    assert cell_counts(tmp_path).n_cells.tolist() == [300, 300]


def test_an_image_twice_in_a_merged_file_is_refused(save):
    with pytest.raises(ValueError, match="image 'a' twice"):
        read_cells(save("merge.txt", image("a"), image("b"), image("a")))
    assert counts(save("merge.txt", image("a"), image("a", seed=1))) == {"a": 600}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"a.csv": ["CD3"], "a.txt": ["CD3"]}, "named after one image"),
        ({"means/a.csv": ["Object", "CD3"], "shapes/a.csv": ["Object", "area"]}, "same cells"),
        ({"p.csv": ["Position X", "Time", "ID"], "v.csv": ["Volume", "Time", "ID"]}, "same cells"),
        (
            {
                "run_Nuclei.csv": ["ObjectNumber", "Area"],
                "run_Cells.csv": ["ObjectNumber", "Area", "Parent_Nuclei"],
            },
            "same cells",
        ),
    ],
)
def test_several_tables_of_one_image_are_refused(save, tmp_path, tables, message):
    for name, columns in tables.items():
        save(name, pd.DataFrame(1, [0, 1], columns))
    with pytest.raises(ValueError, match=message):
        read_cells(tmp_path)


def test_rejected_fields_are_left_out_wherever_they_lie(save, tmp_path):
    good, bad, graft = image("good.im3"), image("bad.im3"), image("graft_rejected.im3")
    rejected = save("Merge_rejected_cell_seg_data.txt", bad)
    with pytest.raises(ValueError, match="Every image in these files was rejected"):
        read_cells(tmp_path)
    save("batch/bad_cell_seg_data.txt", bad)
    save("batch/both_cell_seg_data.txt", bad, good)
    save("graft_rejected_cell_seg_data.txt", graft)
    (tmp_path / "Empty_rejected_cell_seg_data.txt").touch()
    for source in tmp_path, tmp_path / "**/*.txt", sorted(tmp_path.rglob("*.txt")):
        assert counts(source) == {"good.im3": 300, "graft_rejected.im3": 300}
    assert counts(rejected) == {"bad.im3": 300}


def test_annotation_ids_name_images_where_they_are_filled(save):
    fields = [image("a"), image("b"), image("b", seed=1).assign(**{"Annotation ID": "b_2"})]
    assert counts(save("merge.txt", *fields)) == {"a": 300, "b": 300, "b_2": 300}


def test_summaries_are_refused(save):
    renamed = save("table.txt", image("a").assign(**{"Cell ID": "all"}))
    for path in renamed, save("a_tissue_seg_data.txt", image("a")):
        with pytest.raises(ValueError, match="summaries, not cells"):
            read_cells(path)


def test_a_real_merged_file_beside_its_part(shared, tmp_path):
    merged = shutil.copy(shared / "data/cells/exports/inform_merge_cell_seg_data.txt", tmp_path)
    header, *rows = (tmp_path / merged).read_bytes().splitlines(True)
    part = header + b"".join(row for row in rows if b"IM3_0.im3" in row)
    (tmp_path / "0_cell_seg_data.txt.gz").write_bytes(gzip.compress(part))
    assert_frame_equal(read_cells(tmp_path), read_cells(merged))


def test_the_known_cases(shared):
    def medians(name):
        Q = cell_quantiles(shared / "cases" / name, subject="image", markers="Ki67 Mean", probs=1)
        return Q.iloc[:, 0].to_dict()

    assert medians("inform_rejected") == {"p1_a.im3": 2.5}
    assert medians("inform_empty_annotation.txt") == {"a.im3": 0.5, "b.im3": 9.5}
    sizes = {"inform_merged_twice": 3, "cells_xy_twice.csv": 2, "cellprofiler_two_headers.csv": 1}
    assert {name: len(read_cells(shared / "cases" / name)) for name in sizes} == sizes
    with pytest.raises(ValueError, match="summaries, not cells"):
        read_cells(shared / "cases/inform_cell_seg_data_summary.txt")

import csv
import gzip

import flowio
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from skbiomark.cells import cell_quantiles, read_cells

INFORM = {"x": "Cell X Position", "y": "Cell Y Position", "image": "Sample Name"} | {
    "slide": "Slide ID",
    "tissue": "Tissue Category",
    "phenotype": "Phenotype",
}
QUPATH = {"x": "Centroid X µm", "y": "Centroid Y µm", "image": "Image"} | {
    "tissue": "Parent",
    "phenotype": "Classification",
}
EXPORTS = {
    "inform_decimal_point_cell_seg_data.txt": (270, INFORM),
    "inform_decimal_comma_cell_seg_data.txt": (270, INFORM),
    "inform_merge_cell_seg_data.txt": (300, INFORM),
    "inform_v24_crlf_cell_seg_data.txt": (9, INFORM),
    "halo_object_data.csv": (10, {"tissue": "Classifier Label"}),
    "qupath_detections.txt": (300, QUPATH),
    "qupath_script_multiplex.tsv": (
        60,
        {"x": "Cell.X", "y": "Cell.Y", "phenotype": "Cell.classification"},
    ),
    "mcmicro_unmicst_cell.csv": (300, {"x": "X_centroid", "y": "Y_centroid"}),
    "cellprofiler_cell.csv": (
        239,
        {"image": "ImageNumber", "x": "Location_Center_X", "y": "Location_Center_Y"},
    ),
}
TEXT = {"slide", "image", "tissue", "phenotype", "Path", "Lab ID", "Analysis Region"} | {
    "Analysis Inputs",
    "Object ID",
    "Object type",
    "ROI",
    "Cell.ID",
}

CLEAN = "subject,phenotype,Ki67,Área\n007,Tumor,1.5,1200\n007,T cell,,31\n12,Tumor,1234.25,7\n"
EXPECTED = pd.DataFrame(
    {
        "image": "cells",
        "phenotype": ["Tumor", "T cell", "Tumor"],
        "subject": ["007", "007", "12"],
        "Ki67": [1.5, np.nan, 1234.25],
        "Área": [1200, 31, 7],
    }
)


@pytest.fixture
def save(tmp_path):
    def write(content, name="cells.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(params=[None, 16], ids=["whole", "in pieces"])
def _piece_size(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("skbiomark.cells.readers._delimited._PIECE_BYTES", request.param)


@pytest.mark.parametrize("name", EXPORTS)
def test_every_value_of_a_real_export(shared, name):
    path, (n_rows, roles) = shared / "data/cells/exports" / name, EXPORTS[name]
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file, delimiter="," if name.endswith(".csv") else "\t")
    written = dict(zip(header, zip(*rows, strict=True), strict=True))
    written |= {role: written.pop(heading) for role, heading in roles.items()}
    written.setdefault("image", [path.stem] * n_rows)
    if name.startswith("halo"):
        del written["Image Location"]
        for role in "xy":
            box = np.array([written[f"{role.upper()}{end}"] for end in ("Min", "Max")], float)
            written[role] = box.mean(axis=0).astype(str)

    cells = read_cells(path)

    assert len(cells) == n_rows
    assert set(cells) == set(written)
    for column, texts in written.items():
        texts = ["nan" if text in ("", "#N/A") else text for text in texts]
        if column in TEXT:
            assert cells[column].fillna("nan").tolist() == texts
        else:
            assert cells[column].dtype.kind in "if", column
            assert_array_equal(
                cells[column], [float(t.strip(" %").replace(",", ".")) for t in texts]
            )


def test_decimal_commas_equal_decimal_points(shared):
    point, comma = (
        read_cells(shared / f"data/cells/exports/inform_decimal_{mark}_cell_seg_data.txt")
        .select_dtypes("number")
        .iloc[:, :-1]  # named after the software's version
        for mark in ("point", "comma")
    )
    assert point.shape == (270, 37)
    assert point.Confidence[0] == 97.57
    assert_frame_equal(point, comma, check_exact=True)


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1234.25", '"1234,25"'),
    "thousands": SEMICOLONS.replace("1234,25", "1.234,25"),
    "CRLF and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "title": "Study 4, second export\n\n" + CLEAN,
    "padded title": "sep=;\nExported;1 May;;\n;;;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("31\n", "31\n\n,,,\n  \n") + ",,,\n\n",
    "header again": CLEAN.replace("31\n", "31\n" + CLEAN.splitlines(True)[0]),
    "#N/A": CLEAN.replace(",,", ",#N/A,"),
    "#DIV/0!": CLEAN.replace(",,", ", #DIV/0! ,"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "no-break space": CLEAN.replace("T cell", "T\xa0cell"),
    "capitals": CLEAN.replace("phenotype", "PHENOTYPE"),
    "decomposed accent": CLEAN.replace("Á", "A\u0301"),
}


@pytest.mark.usefixtures("_piece_size")
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(save, form):
    path = save(SAVED[form])
    assert_frame_equal(read_cells(path), EXPECTED)
    for column in EXPECTED:
        assert_frame_equal(read_cells(path, columns=column), EXPECTED[[column]])


@pytest.mark.usefixtures("_piece_size")
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_and_then_read(save, encoding):
    path = save(CLEAN.replace("\n", "\r\n").encode(encoding))
    with pytest.raises(ValueError, match=r"cells.csv: .* line 1 is not utf-8 .* encoding="):
        read_cells(path)
    assert_frame_equal(read_cells(path, encoding=encoding), EXPECTED)


@pytest.mark.usefixtures("_piece_size")
def test_compression_and_line_breaks_in_quotes(save):
    path = save(
        gzip.compress(CLEAN.replace("T cell", '"T\ncell,\n' + 30 * "x" + '"').encode()),
        "cells.csv.gz",
    )
    assert_frame_equal(read_cells(path), EXPECTED.replace("T cell", "T\ncell,\n" + 30 * "x"))


def test_late_rows_decide_a_column(save):
    rows = ["1,,,5,1,True\n"] * 2000 + ["2,0.5,late,007,2.5,False\n"]
    cells = read_cells(save("Patient ID,Ki67,note,code,count,positive\n" + "".join(rows)))
    assert cells.iloc[-1, 1:].tolist() == ["2", 0.5, "late", "007", 2.5, False]
    assert cells.Ki67.dtype == float
    assert cells.code[0] == "5"


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_numbers_with_two_readings_need_the_decimal_mark(save, delimiter):
    path = save(("subject;a\n" + "s;2\n" * 99 + "s;3,243\n").replace(";", delimiter))
    with pytest.raises(ValueError, match="line 101, '3,243' in column 'a' can be read two ways"):
        read_cells(path)
    assert read_cells(path, decimal=",").a.max() == 3.243
    assert cell_quantiles(path, markers="a", probs=[1], decimal=".").iloc[0, 0] == 3243


def test_a_percentage_does_not_turn_decimal_commas_into_thousands(save):
    assert read_cells(save("share\ta\n0.15 %\t2.480\n")).a[0] == 2.48
    with pytest.raises(ValueError, match="'2,480' in column 'a' can be read two ways"):
        read_cells(save("share\ta\n0.15 %\t2,480\n"))


LONG = "Title\nsubject,a,b\n" + "s1,1.5,2.5\n" * 3000


@pytest.mark.parametrize("read", [read_cells, cell_quantiles])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (b"s1,1.", "line 3,003 is truncated"),
        (b"\ns1", "line 3,004 is truncated"),
        (b"s1,1,2,3\n", "line 3,003 has too many fields"),
        (b's1,1,"2\ns1,1,2\n', "quote is not closed, in line 3,003"),
        (b"s1,n.d.,2\n", "line 3,003, 'n.d.' in column 'a' is not a number"),
        (b's1,"1,5",2\n', "line 3,003, '1,5' .* with '.' as the decimal mark"),
        (b"Total,9,9\n", "line 3,003 is a summary"),
        (b"s\xe9,1,2\n", "line 3003 is not utf-8"),
    ],
)
def test_faults_are_named_by_file_and_line(save, monkeypatch, read, line_end, ending, message):
    monkeypatch.setattr("skbiomark.cells.readers._delimited._PIECE_BYTES", 10_000)
    path = save((LONG.encode() + ending).replace(b"\n", line_end.encode()))
    with pytest.raises(ValueError, match=f"cells.csv: .*{message}"):
        read(path, **({"markers": "a"} if read is cell_quantiles else {}))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no cells under the header"),
        ("1.5,2\n3,4\n", {}, "names every column"),
        ("a,a\n1,2\n", {}, "2 columns named 'a'"),
        (CLEAN, {"markers": "Ki-67"}, "no column 'Ki-67'. The closest are 'Ki67'"),
        (CLEAN, {"markers": "phenotype"}, "line 2, 'Tumor' in column 'phenotype'"),
        ("a,b\n1,1\n2,2\n3,3b\n", {}, r"line 4, '3b' .* text=\['b'\]"),
        ("id,a\n-,-\nP1,2\n", {}, "Line 2 holds units"),
        ("id,a,b\n,px,\nP1,,2\n", {}, "Line 2 holds units"),
        ("id,a\nP1,(0.5)\nP1,(0.2)\n", {}, r"line 2, '\(0.5\)' in column 'a' is not a number"),
        (b"PK\x03\x04...", {}, "workbook"),
        (b"PAR1 cut short", {}, "Parquet"),
        (b"FCS3.1    58", {}, "FCS file is truncated"),
    ],
)
def test_bad_files_are_refused(save, content, options, message):
    with pytest.raises(ValueError, match=f"cells.csv: .*{message}"):
        read_cells(save(content), **options)


def test_only_the_columns_asked_for_are_read(save):
    path = save("X,Y,a,b,code\n1,2,0.5,1.5,1.10\n3,4,1.5,oops,1.2\n")
    assert list(read_cells(path, markers="A")) == ["image", "x", "y", "A"]
    chosen = read_cells(path, columns=["code", "a"], text="code")
    assert chosen.to_dict("list") == {"code": ["1.10", "1.2"], "a": [0.5, 1.5]}


def test_files_with_different_columns_are_aligned_by_name(save):
    paths = [save("Ki67,b\n1.5,2\n", "one.csv"), save("c;KI67\nx;2,5\n", "two.txt")]
    expected = {"image": ["one", "two"], "Ki67": [1.5, 2.5], "b": [2, 0], "c": ["", "x"]}
    assert read_cells(paths).fillna({"b": 0, "c": ""}).to_dict("list") == expected
    with pytest.raises(ValueError, match=r"two\.txt: It has no column 'b'"):
        read_cells(paths, markers="b")
    with pytest.raises(ValueError, match="listed twice"):
        read_cells([*paths, paths[0].parent])


def test_images_of_different_files_stay_apart(save, tmp_path):
    for run in "ab":
        save("ImageNumber,ObjectNumber\n1,1\n2,1\n", f"{run}/cell.csv")
    assert read_cells(tmp_path).image.tolist() == ["a/cell:1", "a/cell:2", "b/cell:1", "b/cell:2"]
    with pytest.raises(FileNotFoundError, match="No file matches"):
        read_cells(tmp_path / "*.csv")


def test_an_inform_folder_gives_only_its_cell_tables(save, tmp_path):
    for name in ["a_cell_seg_data.txt", "a_cell_seg_data_summary.txt", "._a_cell_seg_data.txt"]:
        save("Sample Name\tAnnotation ID\tCell X Position\nscan\tfield 1\t5\n", name)
    assert read_cells(tmp_path).image.tolist() == ["field 1"]


def test_positions_in_two_units_are_refused(save):
    paths = [save(f"Centroid X {unit}\ta\n1\t2\n", f"{unit}.txt") for unit in ("px", "µm")]
    with pytest.raises(ValueError, match="two units"):
        read_cells(paths)


def test_parquet_keeps_its_types_and_partitions(tmp_path):
    table = pd.DataFrame({"subject": ["007", "a b"], "core": [1, 2], "a": np.float32([0.1, 2])})
    table.to_parquet(tmp_path, partition_cols=["subject"])
    assert_frame_equal(read_cells(tmp_path)[list(table)], table)


def test_fcs_channels_by_stain_or_detector(tmp_path):
    events = np.random.default_rng(0).lognormal(size=(50, 3)).astype(np.float32)
    with (tmp_path / "007.fcs").open("wb") as file:
        flowio.create_fcs(
            file, events.ravel().tolist(), ["FSC-A", "FL1-A", "FL2-A"], ["", "CD3", "CD4"]
        )
    cells = read_cells(tmp_path)
    assert list(cells) == ["image", "FSC-A", "CD3", "CD4"]
    assert_array_equal(cells.iloc[:, 1:], events)
    Q = cell_quantiles(tmp_path, subject="image", markers=["FL1-A", "CD4"], probs=[1])
    assert_allclose(Q.loc["007"], events.max(axis=0)[1:])


@pytest.mark.parametrize(
    "content",
    [
        "Image,Object,centroid-0,centroid-1\na.tiff,1,2.5,1.5\n",
        "cell_id:cell_id,X:X,Y:Y,X_withinTile:X_withinTile\n1,1.5,2.5,9\n",
        " \nPosition\n ==================== \n"
        "Position X,Position Y,Position Z,Unit,Category,Time,ID,\n1.5,2.5,7,um,Spot,1,0,\n",
        "Cell Position X,Cell Position Y,Unit,ID\n1.5,2.5,µm,0\n",
        "Image,Cells,Cells,Cells\nImageNumber,ObjectNumber,Location_Center_X,Location_Center_Y\n"
        "1,1,1.5,2.5\n",
    ],
    ids=["steinbock", "CODEX", "Imaris", "Imaris cells", "CellProfiler"],
)
def test_positions_of_other_programs(save, content):
    assert read_cells(save(content))[["x", "y"]].to_dict("list") == {"x": [1.5], "y": [2.5]}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_two_header_lines_are_joined(save, line_end):
    content = "Image,Image,Nuclei,Cells\nImageNumber,Metadata_Patient,Mean,Mean\n1,7,0.2,0.3\n"
    path = save(2 * content.replace("\n", line_end))
    expected = {"image": "cells", "Image_ImageNumber": 1, "Image_Metadata_Patient": "7"}
    expected |= {"Nuclei_Mean": 0.2, "Cells_Mean": 0.3}
    assert read_cells(path).to_dict("records") == [expected] * 2


@pytest.mark.usefixtures("_piece_size")
def test_a_repeated_column_is_read_once_if_it_is_the_same(save):
    content = "X,a,b,X,a\n" + "1,,2,1,\n" * 99
    assert list(read_cells(save(content + "1,5,2,1,5\n"))) == ["image", "x", "a", "b"]
    path = save(content + "1,5,2,1,6\n")
    with pytest.raises(ValueError, match=r"2 columns named 'a', which differ.*'a \(column 2\)'"):
        read_cells(path)
    assert read_cells(path, markers="a (column 5)").iloc[-1].tolist() == ["cells", 1, 6]


@pytest.mark.parametrize("name", ["cells.csv.gz", "cells.parquet", "cells.feather"])
@pytest.mark.parametrize(("n_rows", "label"), [(200_000, "a"), (2_000, "a" * 2_000)])
def test_a_table_past_the_limit_is_refused_and_can_be_streamed(tmp_path, name, n_rows, label):
    table = pd.DataFrame({"subject": pd.Categorical([label] * n_rows), "a": 1.5})
    getattr(table, f"to_{name.split('.')[1]}")(path := tmp_path / name)
    with pytest.raises(ValueError, match=r"over max_gb=0\.003 GB\. cell_quantiles .* stream"):
        read_cells(path, max_gb=0.003)
    assert len(read_cells(path, max_gb=0.01)) == n_rows
    assert cell_quantiles(path, markers="a", probs=1).iloc[0, 0] == 1.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n" + "1,2\n" * 99 + "1" * 13_000_000, "over 4,000,000 characters"),
        ("a," * 60_000, "over 50,000 columns"),
    ],
    ids=["long", "wide"],
)
def test_endless_lines_are_refused(save, content, message):
    with pytest.raises(ValueError, match=message):
        read_cells(save(gzip.compress(content.encode(), 1), "cells.csv.gz"))


@pytest.mark.parametrize("text", [(), ["XMin"]])
def test_a_bounding_box_must_hold_numbers(tmp_path, text):
    path = tmp_path / "halo.csv"
    path.write_text("Image Location,Object Id,XMin,XMax,YMin,YMax,Ki67\na,1,left,right,2,4,1.5\n")
    with pytest.raises(ValueError, match="XM"):
        read_cells(path, text=text)

"""Flow cytometry files, written here byte by byte."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skbiomark.cells import cell_counts, cell_quantiles, mean_intensity, read_cells

DETECTORS = ["FSC-A", "FL1-A", "FL2-A"]
SPILL = np.array([[1, 0.25], [0.125, 1]])
VALUES = "1,0.25,0.125,1"
TRUE = 8.0 * np.random.default_rng(0).integers(1, 99, (40, 3))
STORED = np.column_stack([TRUE[:, 0], TRUE[:, 1:] @ SPILL])


def data_set(
    events=STORED,
    detectors=DETECTORS,
    stains=("", "CD3", "CD4"),
    *,
    version="3.1",
    dtype="<f4",
    has_next=False,
    header_slip=(0, 0),
    text_slip=(0, 0),
    **keywords,
):
    """The slips are errors in where the header and the text say that the events begin and end."""
    data, start = events.astype(dtype).tobytes(), 1024
    ends = np.array([start, start + len(data) - 1])
    text = {"$PAR": len(detectors), "$TOT": len(events), "$MODE": "L", "$BYTEORD": "1,2,3,4"}
    text |= {"$DATATYPE": "F" if "f" in dtype else "I", "$NEXTDATA": has_next * (ends[1] + 1)}
    text |= dict(zip(["$BEGINDATA", "$ENDDATA"], ends + text_slip, strict=True))
    for i, (detector, stain) in enumerate(zip(detectors, stains, strict=True), 1):
        text |= {f"$P{i}N": detector, f"$P{i}B": 8 * int(dtype[-1]), f"$P{i}R": 1024}
        text |= {f"$P{i}S": stain} if stain else {}
    written = "/" + "".join(f"{name}/{value}/" for name, value in (text | keywords).items())
    offsets = [58, 57 + len(written), *(ends + header_slip), 0, 0]
    header = f"FCS{version}    " + "".join(f"{offset:8}" for offset in offsets)
    return (header + written).encode().ljust(start) + data


@pytest.fixture
def save(tmp_path):
    def write(*data_sets, name="a.fcs"):
        (tmp_path / name).write_bytes(b"".join(data_sets) + b" ")
        return tmp_path / name

    return write


def events(path, **options):
    return read_cells(path, **options).drop(columns="image")


@pytest.mark.parametrize("keyword", ["$SPILLOVER", "SPILL"])
@pytest.mark.parametrize(
    "written", [f"2,FL1-A,FL2-A,{VALUES}", f"2,2,3,{VALUES}", "2, FL2-A, FL1-A, 1, 0.125, 0.25, 1"]
)
def test_spillover_is_compensated_by_default(save, keyword, written):
    path = save(data_set(**{keyword: written}))
    assert_allclose(events(path), TRUE)
    assert_array_equal(events(path, compensate=False), STORED)
    options = {"subject": "image", "markers": "CD4"}
    assert_allclose(cell_quantiles(path, probs=[1], **options), TRUE[:, 2].max())
    assert_allclose(mean_intensity(path, compensate=False, **options), STORED[:, 2].mean())


def test_a_matrix_overrides_the_files(save):
    path = save(data_set(SPILL="2,FL1-A,FL2-A,1,0.5,0.5,1"))
    labelled = pd.DataFrame(SPILL, DETECTORS[1:], DETECTORS[1:])
    for matrix in SPILL, labelled, labelled[::-1], pd.DataFrame(SPILL, columns=["CD3", "CD4"]):
        assert_allclose(events(path, compensate=matrix), TRUE)
    for matrix, message in [
        (100 * labelled, "not percentages"),
        (np.eye(3), "for 2 channels"),
        (labelled.add_suffix("x"), "'FL1-Ax', 'FL2-Ax', which the file's channels"),
        ("matrix.csv", "True, False or a spillover matrix"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_cells(path, compensate=matrix)


def test_a_matrix_is_refused_where_it_would_be_ignored(tmp_path):
    cells = pd.DataFrame({"subject": ["a"], "CD3": 1.5})
    cells.to_csv(tmp_path / "a.csv")
    for source in cells, tmp_path:
        with pytest.raises(ValueError, match="only to FCS files"):
            cell_quantiles(source, markers="CD3", compensate=SPILL)


@pytest.mark.parametrize("name", ["Comp-{}", "FJComp-{}", "<{}>"])
def test_compensated_exports_are_not_compensated_again(save, name):
    detectors = ["FSC-A", *map(name.format, DETECTORS[1:])]
    assert_array_equal(
        events(save(data_set(TRUE, detectors, SPILL=f"2,FL1-A,FL2-A,{VALUES}"))), TRUE
    )


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("2,FL1-A,FL2-A,1,0.25,1", "3 values for 2 channels"),
        (f"2,FL1-A,FL9-A,{VALUES}", "names 'FL9-A'"),
        (f"2,FL1-A,FL1-A,{VALUES}", "a channel twice"),
        ("2,FL1-A,FL2-A,1,1,1,1", "no inverse"),
        ("2,FL1-A,FL2-A,1,nan,1,1", "no inverse"),
        ("2,FL1-A,FL2-A,1,a,1,1", "more than numbers"),
    ],
)
def test_a_faulty_matrix_is_refused_with_a_way_round(save, written, message):
    path = save(data_set(SPILL=written))
    with pytest.raises(ValueError, match=f"a.fcs: .*{message}.*compensate=False"):
        read_cells(path)
    assert_array_equal(events(path, compensate=False), STORED)


@pytest.mark.parametrize(
    "slips",
    [
        {"header_slip": (0, 1), "text_slip": (0, 1)},
        {"header_slip": (0, -90)},
        {"text_slip": (12, 0)},
    ],
)
def test_offsets_are_settled_by_the_number_of_events(save, slips):
    assert_array_equal(events(save(data_set(**slips))), STORED)


@pytest.mark.parametrize("fault", [{"$TOT": 39}, {"header_slip": (-12, -12)}])
def test_offsets_that_cannot_be_settled_are_refused(save, fault):
    with pytest.raises(ValueError, match="offsets do not locate"):
        read_cells(save(data_set(**fault)))


def test_an_lmd_file_gives_each_event_once_at_full_resolution(save, tmp_path):
    detectors, stains = ["FS INT LIN", "FL2 INT LOG", "FL1 INT LOG"], ["", "CD4", "CD3"]
    options = {"version": "2.0", "dtype": "<u2", "has_next": True, "$DFC1TO2": 25}
    coarse = data_set(TRUE // 8, detectors, stains, **options)
    fine = {"stains": [""] * 3, "version": "3.0", "dtype": "<u4"}
    save(coarse, data_set(**fine, **{"$SPILLOVER": f"2,2,3,{VALUES}"}), name="a.LMD")
    assert list(events(tmp_path)) == ["FSC-A", "CD3", "CD4"]
    assert_allclose(events(tmp_path), TRUE)
    with pytest.raises(ValueError, match="acquired with compensation"):
        read_cells(save(coarse, data_set(**fine)))


def test_other_data_sets_are_samples_of_their_own(save):
    path = save(*(data_set(STORED[:n], has_next=n > 10) for n in (30, 20, 10)))
    assert cell_counts(path, subject="image").n_cells.to_dict() == {"a:1": 30, "a:2": 20, "a:3": 10}


def test_real_files(shared):
    diva, macsquant = sorted((shared / "data/cells/fcs").iterdir())
    assert round(read_cells(diva).CD38.median()) == 1209
    assert round(read_cells(diva, compensate=False).CD38.median()) == 3577
    stored = np.fromfile(macsquant, "<f4", 190_000, offset=127_605).reshape(-1, 19)
    assert_array_equal(events(macsquant), stored)

"""Each kind of damage that once escaped a parser as something other than a clear ValueError.

benchmarks/fuzz.py searches for more.
"""

import io
from decimal import Decimal

import flowio
import numpy as np
import pandas as pd
import pytest

from skbiomark import CensoredTiterRegressor
from skbiomark.cells import read_cells
from skbiomark.multiplex import read_plates
from skbiomark.titer import parse_titers

MSD = "Spots Per Well:\t{}\n\t1\t2\nA\t{}\n=====\n"
PLATE = "well,analyte,sample,signal\nA1,IL6,a,5\n"


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ([40], {}, r"\(row 1\): it is a list"),
        (Decimal("sNaN"), {}, r"\(row 1\)"),
        (10**400, {}, "too large"),
        (1e308, {}, r"above 1e\+30"),
        ("1e200", {"reading": "exact"}, r"above 1e\+30"),
        (40, {"lod": 1e300}, "lod must be .* at most"),
        (4, {"lod": 10, "fold": 1e300, "log2_codes": True}, "fold must be .* at most 1000"),
        (40, {"lod": [10, None]}, "lod must be a number"),
        (40, {"lod": []}, "lod must be a number"),
    ],
    ids=range(9),
)
def test_titers(cell, options, message):
    with pytest.raises(ValueError, match=message):
        parse_titers(pd.Series([20, cell], dtype=object), **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MSD.format(999_999_999, "1\t2"), "1 to 999 spots, not 999999999, in line 1"),
        (MSD.format(0, "1\t2"), "1 to 999 spots"),
        (MSD.format(1, ""), "at line 2, has no signals"),
    ],
)
def test_msd_grids(tmp_path, text, message):
    (path := tmp_path / "plate.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_plates(path)


def test_a_huge_number_heads_no_grid(tmp_path):
    (path := tmp_path / "plate.csv").write_text(PLATE)
    with pytest.raises(ValueError, match="a layout is a grid"):
        read_plates(path, layout=pd.DataFrame([["a", "b"]], ["A"], ["1", "9" * 5000]))


def test_a_long_gap_in_a_name_is_read(tmp_path):
    """A pattern that tried each space as the gap's start would take many minutes."""
    (path := tmp_path / "plate.csv").write_text(PLATE)
    name = f"a{' ' * 500_000}b"
    wells = read_plates(path, layout=pd.DataFrame({"well": ["A1"], "sample": [f"{name} 1:4"]}))
    assert wells.loc[0, ["sample", "dilution"]].tolist() == [name, 4]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({b"1,2,3,4": b"3,4,1,2"}, "byte order is '3,4,1,2'"),
        ({b"DATATYPE/F": b"DATATYPE/I", b"P1B/32": b"P1B/24"}, "integers have 24 bits"),
        ({b"MODE/L": b"MODE/C"}, "holds histograms"),
        ({b"PAR/2": b"PAR/0"}, "cannot be read"),
    ],
)
def test_fcs_keywords(tmp_path, edits, message):
    file = io.BytesIO()
    flowio.create_fcs(file, [1.0, 2.0, 3.0, 4.0], ["CD3", "CD4"])
    content = file.getvalue()
    for old, new in edits.items():
        content = content.replace(old, new)
    (path := tmp_path / "cells.fcs").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_cells(path)


def test_a_parquet_file_with_no_columns(tmp_path):
    pd.DataFrame(index=["a"]).to_parquet(path := tmp_path / "cells.parquet")
    with pytest.raises(ValueError, match="no columns"):
        read_cells(path)


def test_a_signalling_nan_in_an_fcs_file_is_missing(tmp_path):
    file = io.BytesIO()
    flowio.create_fcs(file, [1.0, 2.0], ["CD3"])
    content = file.getvalue().replace(b"\x00\x00\x80\x3f", b"\x01\x00\x80\x7f")
    (path := tmp_path / "cells.fcs").write_bytes(content)
    assert read_cells(path)["CD3"].isna().tolist() == [True, False]


def test_a_file_of_unusual_spaces_is_empty(tmp_path):
    (path := tmp_path / "cells.csv").write_text("\xa0\n\x0c\n", encoding="utf-8")
    with pytest.raises(ValueError, match="is empty"):
        read_cells(path)


def test_a_bound_too_large_for_a_float_is_refused():
    bounds = pd.DataFrame({"lower": [10, 10**400], "upper": [20, np.inf]})
    with pytest.raises(ValueError, match="must hold numbers"):
        CensoredTiterRegressor().fit(pd.DataFrame({"x": [0, 1]}), bounds)

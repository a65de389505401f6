"""Grids of signals, tables that passed through R, and the size of workbooks."""

import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

from skbiomark.multiplex import backfit, read_plates

SIGNALS = np.arange(1, 97).reshape(8, 12) / 40
ROWS = [[f"{value:.3f}" for value in row] for row in SIGNALS]
LETTERED = [[letter, *row] for letter, row in zip("ABCDEFGH", ROWS, strict=True)]
NUMBERS = [str(column) for column in range(1, 13)]
GRID = [["", *NUMBERS], *LETTERED]


def text_of(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def with_row_names(rows, corner=("",)):
    return [[*corner, *rows[0]], *([i, *row] for i, row in enumerate(rows[1:], 1))]


@pytest.mark.parametrize(
    "text",
    [
        text_of(GRID),
        text_of(GRID, ";").replace(".", ","),
        text_of([["Read 450 nm"], [], ["<>", *NUMBERS], *LETTERED, [], ["End:", "12:01"]], "\t"),
        text_of([["Results"], ["", "", *NUMBERS], *(["", *row, 450] for row in LETTERED)]),
        text_of([["Plate:"], ["", "Temperature", *NUMBERS], *(["", "", *row] for row in ROWS)]),
        text_of([["", *NUMBERS], ["A", *(f"SPL{i}" for i in NUMBERS)], [], *GRID]),
        text_of([NUMBERS, *LETTERED]),
        text_of([NUMBERS, *ROWS]),
        text_of(LETTERED),
        text_of(ROWS),
        text_of(with_row_names([["X", *(f"X{i}" for i in NUMBERS)], *LETTERED])),
        text_of(with_row_names([[f"V{i}" for i in NUMBERS], *ROWS])),
    ],
    ids=range(12),
)
def test_a_grid_of_signals(write, text):
    wells = read_plates(write(text), analyte="CRP")
    assert wells["well"].tolist() == [f"{row}{i}" for row in "ABCDEFGH" for i in NUMBERS]
    assert_allclose(wells["signal"], SIGNALS.ravel())
    assert set(wells["analyte"]) == {"CRP"}


def test_titled_grids_are_plates(write):
    wells = read_plates(write(text_of([["Plate 1"], *GRID, ["Plate 2"], *GRID])))
    assert wells["plate"].value_counts().to_dict() == {"Plate 1": 96, "Plate 2": 96}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (text_of([["450"], *GRID, ["570"], *GRID]), "2 grids of numbers"),
        (text_of([*GRID[:2], ["", *ROWS[0]], *GRID[2:]]), "line 3 have no row letter"),
        (text_of(GRID).replace(".", ","), "beyond the grid"),
        (text_of(GRID)[:-20], "truncated"),
        (text_of([["", 1, 2, 4, 5], ["A", 0.1, 0.2, 0.3, 0.4]]), "Unknown format"),
        (text_of(ROWS[1:]), "Unknown format"),
    ],
    ids=range(6),
)
def test_grids_that_place_no_well_for_sure(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_plates(write(text))


def test_an_elisa_with_saturated_wells(write):
    nominal = 1000 / 2.0 ** np.arange(8)
    curve = 0.05 + 3 * nominal / (nominal + 300)
    grid = pd.DataFrame({1: curve, 2: [curve[3], "OVRFLW", "OVRFLW", *curve[3:]]}, list("ABCDEFGH"))
    names = {1: [f"S{i}" for i in range(1, 9)], 2: ["p 1:10", "q", "r", "r", *[""] * 4]}
    wells = read_plates(
        write(grid.to_csv()),
        layout=pd.DataFrame(names, grid.index),
        standards=dict(zip(names[1], nominal, strict=True)),
    )
    assert wells.query("sample == 'q'")["vendor_flag"].item() == "saturated"
    found = backfit(wells)
    assert found["flag"].tolist() == ["ok", "above_range", "above_range"]
    assert_allclose(found["estimate"], [1250, np.nan, np.nan], rtol=1e-3)


def msd(settings, lines):
    return text_of([["Barcode1 :", "<P>"], *settings, ["===Data==="], *lines, ["===End"]], "\t")


LEGEND = [["Spot :", "<>"], ["Legend :", "<1> <>"], ["", "<3> <>"]]
HEADER = ["", 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        msd(LEGEND, [HEADER, ["A", 11, 12], ["", "", ""], ["", 31, 39], []]),
        msd(LEGEND, [HEADER, ["A", 11, 12], ["", 31, 39]]),
        msd([["Spots Per Well:", 4]], [HEADER, ["A", 11, 12], [], ["", 31, 39], []]),
        msd([], [HEADER, ["A", 11, 12], [], ["", 31, 39]]),
        msd([["SpotID :", 1]], [HEADER, ["A", 11, 12]])
        + msd([["SpotID :", 3]], [HEADER, ["A", 31, 39]]),
    ],
    ids=range(5),
)
def test_msd_spots_keep_their_numbers(write, text):
    signals = read_plates(write(text)).set_index(["plate", "analyte", "well"])["signal"]
    signals = signals.sort_index()
    assert signals["P", "spot 1"].to_dict() == {"A1": 11, "A2": 12}
    assert signals["P", "spot 3"].to_dict() == {"A1": 31, "A2": 39}
    assert len(signals) == 4


def test_msd_spots_that_are_not_visible_are_read(write):
    text = msd([["Spots Per Well:", 2], ["Visible Spots:", 2]], [HEADER, ["A", 7, 9], ["", 5, 8]])
    assert read_plates(write(text))["signal"].tolist() == [7, 5, 9, 8]


@pytest.mark.parametrize("width", [24, 12])
def test_msd_with_384_wells(write, width):
    lines = []
    for first in range(1, 25, width):
        columns = range(first, first + width)
        lines.append(["", *columns])
        for row, letter in enumerate("ABCDEFGHIJKLMNOP"):
            for spot in range(1, 5):
                lines.append([letter * (spot == 1), *(1000 * spot + 24 * row + c for c in columns)])
    wells = read_plates(write(msd([["Type :", "384 Multi-Spot 4"]], lines)))
    assert len(wells) == 4 * 384
    assert wells.set_index(["well", "analyte"])["signal"]["P24", "spot 4"] == 4384


def test_workbench_tables_under_plate_properties(write):
    table = (
        "Name,Value\nSpots Per Well,4\nBarcode1,{}\n\nExperiment Data Table\n"
        "Sample,Assay,Well,Signal\nU001,CRP,P24,7\n\n"
    )
    wells = read_plates(write(table.format("X") + table.format("Y")))
    assert wells[["plate", "well"]].to_numpy().tolist() == [["X", "P24"], ["Y", "P24"]]


XPONENT = (
    'DataType:,Median\nLocation,Sample,Spike,N\n"1(1,A1)",a,5,6\n'
    'DataType:,Count\nLocation,Sample,Spike,N\n"1(1,A1)",a,50,60\n-- CRC --\n'
)


@pytest.mark.parametrize(
    "text",
    [
        XPONENT.replace('"', ""),
        XPONENT.replace("Count\nLocation,Sample,Spike", "Count\nLocation,Sample,Spike (WT)"),
        '"",V1,V2,V3,V4\n1,DataType:,Median,NA,NA\n'
        + text_of(enumerate(XPONENT.splitlines()[1:], 2)),
    ],
    ids=range(3),
)
def test_edited_xponent_files(write, text):
    wells = read_plates(write(text))
    assert wells[["analyte", "signal", "beads"]].to_numpy().tolist() == [
        ["Spike", 5, 50],
        ["N", 6, 60],
    ]


@pytest.mark.parametrize(("corner", "delimiter"), [([""], ","), ([], "\t"), ([], ",")])
@pytest.mark.parametrize(
    "table",
    [
        "Analyte Type Well Description FI FI...Bkgd Exp.Conc|T S1 A1 NA 9 8 3|T X1 A2 NA 5 4 NA"
        "|U NA NA NA NA NA NA",
        "Sample.Group Sample Assay Well Concentration Signal|NA S1 T A01 3 9|NA X1 T A02 NA 5",
        "well analyte role sample expected.conc fi|A1 T standard S1 3 9|A2 T unknown X1 NA 5",
    ],
    ids=range(3),
)
def test_tables_from_r(write, table, corner, delimiter):
    rows = [line.split() for line in table.split("|")]
    rows = with_row_names([*rows, ["NA"] * len(rows[0])], corner)
    wells = read_plates(write(text_of(rows, delimiter)))
    assert wells[["well", "analyte", "role", "sample", "signal"]].to_numpy().tolist() == [
        ["A1", "T", "standard", "S1", 9],
        ["A2", "T", "unknown", "X1", 5],
    ]
    assert_equal(wells["concentration"].tolist(), [3, np.nan])


def test_a_wide_table_and_a_layout_from_r(write):
    path = write('"",Well,Type,IL.6..19.,X..Agg.Beads\n1,A1,X1,5,1\n2,A2,X2,6,1\n')
    wells = read_plates(path, layout=write('"",X,X1,X2\n1,A,p,NA\n', "layout.csv"))
    assert wells[["analyte", "sample"]].to_numpy().tolist() == [["IL.6", "p"], ["IL.6", "X2"]]


def test_a_decimal_comma_is_not_taken_for_row_names(write):
    with pytest.raises(ValueError, match="4 cells in line 2"):
        read_plates(write("sample,analyte,signal\n1,X,5,3\n2,X,6,1\n"))


def book_with(path, *stray_cells):
    book = openpyxl.Workbook()
    for row in GRID:
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"  # a format alone takes no room
    for cell in stray_cells:
        book.create_sheet()[cell] = 1
        book.worksheets[-1]["A1"] = 1
    book.save(path)
    return path


def test_a_workbook_is_measured_over_all_its_sheets(tmp_path, monkeypatch):
    assert len(read_plates(book_with(tmp_path / "a.xlsx", "CV1000"))) == 96
    monkeypatch.delattr("python_calamine.CalamineWorkbook")  # a refusal must not load anything
    for cells in [["XFD900000"], ["CV30000"] * 2]:
        with pytest.raises(ValueError, match="limit of 5,000,000 cells"):
            read_plates(book_with(tmp_path / "a.xlsx", *cells))


ODS_ROW = (
    '<table:table><table:table-row table:number-rows-repeated="900000"><table:table-cell '
    'table:number-columns-repeated="90" office:value="1"/></table:table-row></table:table>'
)
SHARED = "<sheetData><row>" + '<c t="s"><v>0</v></c>' * 10_000 + "</row></sheetData>"


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"content.xml": ODS_ROW}, "900,000 rows and 90 columns"),
        ({"content.xml": ODS_ROW.replace('"90"', '"4"')}, "text has"),
        (
            {"xl/s.xml": '<sheetData><row r="9000000"><c/><c><v>1</v></c></row></sheetData>'},
            "9,000,000 rows and 2 columns",
        ),
        ({"xl/sharedStrings.xml": f"<si>{'x' * 30_000}</si>", "xl/s.xml": SHARED}, "text has"),
        ({"xl/workbook.bin": ""}, r"saved as \.xlsx"),
    ],
    ids=range(5),
)
def test_other_ways_for_a_small_workbook_to_be_large(tmp_path, parts, message):
    with zipfile.ZipFile(tmp_path / "book", "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    with pytest.raises(ValueError, match=message):
        read_plates(tmp_path / "book")


def test_an_opendocument_workbook(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in GRID]
    rows.append(ODS_ROW.replace(' office:value="1"', "").replace("<table:table>", ""))
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{"".join(rows)}')
    assert_allclose(read_plates(tmp_path / "book.ods")["signal"], SIGNALS.ravel())


def test_a_stray_cell_in_an_xls_file(plates, tmp_path):
    content = (plates / "bioplex_iga_1.xls").read_bytes()
    place = content.index(struct.pack("<HHHH", 0xFD, 10, 0, 0)) + 4
    moved = content[:place] + struct.pack("<HH", 65_000, 255) + content[place + 4 :]
    (tmp_path / "book.xls").write_bytes(moved)
    with pytest.raises(ValueError, match="65,001 rows and 256 columns"):
        read_plates(tmp_path / "book.xls")

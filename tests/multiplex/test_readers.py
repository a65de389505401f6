import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

from skbiomark.multiplex import PlateWarning, backfit, check_wells, read_plates

XPONENT = """\
Program,xPONENT,,MAGPIX
Batch,Run 7
DataType:,Median
DataType:,Median
Location,Sample,IL-6,TNF,Total Events
"1(1,A1)",Background0,10,11,200
"2(1,B1)",Standard 1,500.5,600,200
"3(1,C1)",Hypoxia Control 1,NaN,70,200
"4(1,D1)",S1,80

DataType:,Count
Location,Sample,TNF,IL-6,Total Events
"3(1,C1)",Hypoxia Control 1,51,52,200
"5(1,E1)",Empty,53,54,200
DataType:,Result
Location,Sample,IL-6,TNF,Total Events
"3(1,C1)",Hypoxia Control 1,< 3.2,12.5,200
DataType:,Standard Expected Concentration
Reagent,IL-6,TNF
Standard1,100,200
DataType:,Dilution Factor
Location,Sample,Dilution Factor
"4(1,D1)",S1,4
-- CRC --
"""
BIOPLEX = """\
File Name: run.rbx
Analyte: IL-12(p70) (75)
Plate ID: P9

Type,Well,Description,FI,Obs Conc,Exp Conc,Dilution
S1,"A1,A2",,105,,50,1
X1,"B1,B2",serum,21,*0.28,,4

Type,Well,Description,FI,Obs Conc,Exp Conc,Dilution
S1,A1,,100,OOR >,50,1
S1,A2,,---,,50,1

1 - Low bead #, 2 - Agg beads, 3 - Classify %
"""
MSD = """\
Barcode1 :\t<*B1*>
Wells Per Col :\t8
Spots Per Well:\t2
Assays :\tIL-6,
=====Data=====
 \t1\t2\t3
A\t11\t12\t13
 \t21\t22\t23

C\t31\t\t33
 \t41\t\t43
=====Processing=====
"""
FLAT = """\
PLATE NAME,WELL LOCATION,WELL TYPE,SAMPLE ID,R5: RP1 ANALYTE NAME,R5: RP1 NET MEDIAN,\
R5: RP1 MEDIAN,R5: RP2 MEDIAN
P,A1,U1,dry,NaN,NaN,NaN,NaN
P,B1,S1,pool,HPV6,1,2,3
"""
PLAIN = "plate,well,analyte,role,sample,signal\n"


def test_xponent_blocks_join_by_well_and_analyte(write):
    wells = read_plates(write(XPONENT))
    rows = wells[wells["analyte"] == "IL-6"]
    assert set(wells["plate"]) == {"Run 7"}
    assert rows["role"].tolist() == ["blank", "standard", "unknown", "unknown", "empty"]
    nan = np.nan
    assert_equal(rows["signal"].tolist(), [10, 500.5, nan, 80, nan])
    assert_equal(rows["beads"].tolist(), [nan, nan, 52, nan, 54])
    assert_equal(rows["concentration"].tolist(), [nan, 100, nan, nan, nan])
    assert rows["dilution"].tolist() == [1, 1, 1, 4, 1]
    assert wells["vendor_flag"][4] == "below_range"
    assert wells["vendor_concentration"][5] == 12.5


def test_a_subject_called_like_a_listed_control_stays_an_unknown(write):
    listed = "DataType:,Control Expected Concentration\nReagent,IL-6,TNF\nControl1,5,6\n-- CRC --"
    text = XPONENT.replace("Hypoxia ", "").replace(",S1,", ",Control1,")
    rows = by_well(read_plates(write(text.replace("-- CRC --", listed))))
    assert rows.loc[["C1", "D1"], "role"].tolist() == ["unknown", "control"]


def test_bioplex_prefers_single_wells_to_their_pool(write):
    wells = read_plates(write(BIOPLEX)).set_index("well")
    assert wells["n_wells"].to_dict() == {"B1,B2": 2, "A1": 1, "A2": 1}
    assert wells["vendor_flag"].tolist() == ["extrapolated", "above_range", "outlier"]
    assert wells.loc["B1,B2", ["plate", "analyte", "sample"]].tolist() == [
        "P9",
        "IL-12(p70)",
        "serum",
    ]


def test_bioplex_samples_with_one_description_stay_apart(write):
    text = BIOPLEX.replace("S1,A1,,", "X2,C1,serum,30,,,4\nS1,A1,,")
    with pytest.warns(PlateWarning, match="several samples") as caught:
        wells = read_plates(write(text))
    assert wells["sample"][:2].tolist() == ["serum (X1)", "serum (X2)"]
    assert caught[0].filename == __file__


def save_book(path, sheets, merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def test_bioplex_wide_with_a_sheet_per_statistic(tmp_path):
    def sheet(statistic, first, second):
        header = [[None, None, "IL-6 (19)", "TNF (36)"], ["Type", "Well", statistic, statistic]]
        return [["File Name: x"], *header, ["S1", "A1", *first], ["X1", "B1", *second]]

    net = sheet("FI - Bkgd", [0, 1], [2, 3])
    sheets = {"a": net, "b": sheet("FI", [5, 6], [7, 8]), "c": sheet("Exp Conc", [50, 60], [])}
    wells = read_plates(save_book(tmp_path / "wide.xlsx", sheets))
    assert wells["signal"].tolist() == [5, 7, 6, 8]
    assert_equal(wells["concentration"].tolist(), [50, np.nan, 60, np.nan])
    with pytest.raises(ValueError, match="no table of 'FI'"):
        read_plates(save_book(tmp_path / "net.xlsx", {"a": net}))


def test_msd_grid(write):
    wells = read_plates(write(MSD + MSD.replace("B1", "B2")))
    assert wells["plate"].unique().tolist() == ["B1", "B2"]
    signals = wells[wells["plate"] == "B1"].pivot(index="well", columns="analyte", values="signal")
    assert signals["spot 2"].to_dict() == {"A1": 21, "A2": 22, "A3": 23, "C1": 41, "C3": 43}
    assert signals.loc["C3", "IL-6"] == 33


def test_msd_table(write):
    text = (
        "Plate Name,Sample,Assay,Well,Concentration,Signal,Excluded,Detection Range\n"
        "P,S001,A,A01,100,900,False,\nP,S008,A,B01,0,9,False,\n"
        "P,S12,A,C01,,8,False,Below Fit Curve Range\nP,U001,A,D01,,50,True,\n"
    )
    wells = read_plates(write(text))
    assert wells["role"].tolist() == ["standard", "blank", "unknown", "unknown"]
    assert wells["vendor_flag"].tolist() == ["", "", "below_range", "outlier"]
    assert np.isnan(wells["signal"][3])


def test_intelliflex_flat(write):
    wells = read_plates(write(FLAT))
    assert wells["analyte"].tolist() == ["HPV6", "HPV6"]
    assert wells.loc[1, ["role", "signal"]].tolist() == ["standard", 2]
    assert read_plates(write(FLAT), channel="RP2")["signal"][1] == 3


@pytest.mark.parametrize(
    "save",
    [
        lambda wells, path: wells.to_csv(path, index=False),
        lambda wells, path: wells.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda wells, path: wells.iloc[:, ::-1].to_csv(path, sep="\t", na_rep="NA", index=False),
        lambda wells, path: wells.to_excel(path, index=False, startrow=2, startcol=1),
    ],
)
def test_the_plain_table_round_trips(make_plate, tmp_path, save):
    wells = make_plate(samples={"007": 10.0, "NA": 100.0, 'a; "b", c': 50.0}, cv=0.05)
    save(wells, tmp_path / "wells.xlsx")
    pd.testing.assert_frame_equal(
        check_wells(read_plates(tmp_path / "wells.xlsx")), check_wells(wells)
    )


def test_own_headings(write):
    path = write("Target,ID,Median FI,arm\nIL6,Standard1,5,\nIL6,x,6,placebo\n", "day 1.csv")
    wells = read_plates(path, columns={"analyte": "Target", "sample": "ID", "signal": "Median FI"})
    assert wells.loc[1, ["plate", "role", "signal", "arm"]].tolist() == [
        "day 1",
        "unknown",
        6,
        "placebo",
    ]


def signals_file(write, cells, delimiter=";"):
    rows = [
        f'P;A{i + 1};X;unknown;s;"{cell}"'.replace(";", delimiter) for i, cell in enumerate(cells)
    ]
    return write(PLAIN.replace(",", delimiter) + "\n".join(rows) + "\n")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\u00a0234,5", "\u22121e2"], [1234.5, -100]),
    ],
)
def test_numbers_follow_the_files_decimal_mark(write, cells, values):
    assert read_plates(signals_file(write, cells))["signal"].tolist() == values


def test_ambiguous_numbers_are_refused(write):
    with pytest.raises(ValueError, match=r"'1\.234' in line 2 can be read two ways"):
        read_plates(signals_file(write, ["1.234", "7"]))
    assert read_plates(signals_file(write, ["1.234"]), decimal=",")["signal"][0] == 1234
    assert read_plates(signals_file(write, ["1.234"], ","))["signal"][0] == 1.234
    with pytest.raises(ValueError, match=r"'215\.625' in line 3 is not a number"):
        read_plates(signals_file(write, ["1725,5", "215.625"]))


def test_names_that_look_alike_are_alike(write):
    rows = ["P,A1,X,unknown,Zoe\u0308\u00a01,5", "P,A2,X,unknown,Zo\u00eb \uff11,6"]
    assert set(read_plates(write(PLAIN + "\n".join(rows)))["sample"]) == {"Zo\u00eb 1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("name,age\nx,3\n", "Unknown format: its first line, 'name, age'"),
        (XPONENT[: XPONENT.index("DataType:,Dilution")], "truncated.*line 20"),
        (XPONENT + XPONENT, "second 'Median' block"),
        (XPONENT.replace("500.5", "5oo"), "'5oo' in well B1"),
        (XPONENT.replace("Reagent,IL-6,TNF", "Reagent,TNFa,IL6"), "disagree.*one heading"),
        (XPONENT.replace("2(1,B1)", "2(1,A1)"), "A1 is listed a second time in line 7"),
        (BIOPLEX + "Analyte: TNF (36)\n", "truncated.*TNF.*line 14"),
        (MSD[: MSD.index("C\t")], "truncated.*plate 'B1'"),
        (MSD.replace(" \t21\t22\t23\n", ""), "Row A of plate 'B1'.*1 lines for 2 spots"),
        (MSD + "Barcode1 :\t<B2>\n", "truncated.*plate 'B2'"),
        (FLAT[:-5], "truncated: line 3"),
        (FLAT + "Total,,,,,,9,9\n", "line 4 is not a well address"),
        (PLAIN, "no wells"),
        (PLAIN + "P,A1,X,unknown,s,1,5\n", "7 cells in line 2"),
        (PLAIN + 'P,A1,X,unknown,"s,1\nP,A2,X,unknown,t,2\n', "quote on line 2"),
        (PLAIN + "P,A1,,unknown,s,1\n", "analyte is missing in line 2"),
    ],
    ids=lambda value: value[-25:],
)
def test_bad_files_are_named_and_located(write, text, message):
    with pytest.raises(ValueError, match=rf"(?s)plate\.csv: .*{message}"):
        read_plates(write(text))


def test_encoding(write):
    path = write(PLAIN + "P,A1,IFN-\u00df,unknown,s,1\n", encoding="cp1252")
    with pytest.raises(ValueError, match=r"line 2.*encoding='cp1252'"):
        read_plates(path)
    assert read_plates(path, encoding="cp1252")["analyte"][0] == "IFN-\u00df"


def test_size_limits(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(ValueError, match="over the limit of 50,000,000"):
        read_plates(tmp_path / "huge.csv")
    path = save_book(tmp_path / "packed.xlsx", {"a": [["x" * 30_000 + str(i)] for i in range(9)]})
    with pytest.raises(ValueError, match="Unpacked"):
        read_plates(path, max_bytes=20_000)
    path = save_book(tmp_path / "wide.xlsx", {"a": [["x"], *[[]] * 999, {"XFD": 1}]})
    with pytest.raises(ValueError, match="16,384 columns"):
        read_plates(path)


def test_plates_with_one_name_stay_apart(write):
    paths = [write(XPONENT, "a.csv"), write(XPONENT, "b.csv")]
    assert read_plates(paths)["plate"].unique().tolist() == ["a", "b"]
    assert read_plates({"x": paths[0], "y": paths[1]})["plate"].unique().tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="given 2 times"):
        read_plates([paths[0], paths[0]])


def by_well(wells):
    return wells.drop_duplicates("well").set_index("well")


def test_a_layout_joins_by_address(write):
    grid = ",1,2,3,4\nC,pat 7 1:500,unread,,\nA,B,1/100,1/400,unread\n"
    rows = by_well(read_plates(write(MSD), layout=write(grid, "layout.csv")))
    assert rows["role"].tolist() == ["blank", "standard", "standard", "unknown", "empty"]
    assert rows.loc[["A2", "A3"], "concentration"].tolist() == [1 / 100, 1 / 400]
    assert rows.loc["C1", ["sample", "dilution", "signal"]].tolist() == ["pat 7", 500, 31]


def test_other_forms_of_layout(write, tmp_path):
    path = write(MSD + MSD.replace("B1", "B2"))
    sheets = {f"B{i}": [[None, 1, 2, 3], ["A", 100 + i, None, "x"]] for i in (2, 1)}
    book = save_book(tmp_path / "layout.xlsx", sheets, merged=["B2:C2"])
    names = read_plates(path, layout=book).query("well == 'A2'").groupby("plate")["sample"].first()
    assert names.to_dict() == {"B1": "101", "B2": "102"}
    grid = pd.DataFrame([["u", "v"]], index=["A"], columns=[1, 2])
    listed = pd.DataFrame({"well": ["A02"], "sample": ["qc"], "role": ["control"]})
    wells = read_plates(path, layout={"B1": grid, "B2": listed}).query("well == 'A2'")
    assert wells["sample"].tolist() == ["v", "v", "qc", "qc"]
    assert wells["role"].tolist() == ["unknown"] * 2 + ["control"] * 2
    assert read_plates(path, layout=(book, "B2"))["sample"][0] == "102"


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (",1,2\nB,x,y\n", "pools wells B1,B2"),
        (",1,2\nH,x,y\n", "none of the wells of plate 'P9'"),
        (",1,2\nA,Jan-50,y\n", "Well A1 in line 2.*date"),
        (",1,2\nA,x,y\nA,x,y\n", "A1 recurs in line 3"),
        ("x,y\n", "Unknown format"),
    ],
)
def test_bad_layouts(write, grid, message):
    with pytest.raises(ValueError, match=message):
        read_plates(write(BIOPLEX), layout=write(grid, "layout.csv"))


def test_a_layout_that_names_a_sample_in_a_standards_well(write):
    with pytest.warns(PlateWarning, match=r"wells \['B1'\]") as caught:
        wells = read_plates(write(XPONENT), layout=write(",1,2\nB,patient\n", "layout.csv"))
    assert by_well(wells).loc["B1", "role"] == "standard"
    assert caught[0].filename == __file__


def test_roles(write):
    roles = {"Empty": "blank", "c01": "control", ("Run 7", "Standard 1"): "empty"}
    rows = by_well(read_plates(write(XPONENT), roles=roles))
    assert rows["role"].tolist() == ["blank", "empty", "control", "unknown", "blank"]
    for roles, message in [({"Z": "blank"}, "neither a sample"), ({"A1": "x"}, "not one of")]:
        with pytest.raises(ValueError, match=message):
            read_plates(write(XPONENT), roles=roles)


@pytest.mark.parametrize(
    ("standards", "expected"),
    [
        ({"Std01": 7}, [7, 7]),
        ({"Standard1": {"il6": 7}}, [7, 200]),
        (pd.DataFrame({"IL-6": [7], "TNF": [8]}, index=["S1"]), [7, 8]),
        (pd.DataFrame({"well": "B1", "analyte": ["TNF", None], "concentration": [8, 7]}), [7, 8]),
    ],
)
def test_standards_override_the_file(write, standards, expected):
    wells = read_plates(write(XPONENT), standards=standards)
    assert wells.query("well == 'B1'")["concentration"].tolist() == expected
    assert by_well(wells).loc["D1", "role"] == "unknown"


def test_standards_that_match_nothing(write):
    with pytest.raises(ValueError, match=r"match no well.*Cal9"):
        read_plates(write(XPONENT), standards={"Cal9": 1})
    with pytest.warns(PlateWarning, match="Standard2"):
        read_plates(write(XPONENT), standards={"Standard1": 1, "Standard2": 2})


def test_standards_supply_roles_and_units(make_plate, tmp_path):
    wells = make_plate()
    standards = wells.query("role == 'standard'")[["sample", "concentration"]].assign(unit="ng/mL")
    bare = wells.drop(columns="concentration").assign(role="unknown", unit="pg/mL")
    bare.to_csv(tmp_path / "bare.csv")
    read = read_plates(tmp_path / "bare.csv", standards=standards, roles={"Background0": "blank"})
    assert_allclose(backfit(read)["estimate"], np.repeat([10, 100, 1000], 2), rtol=1e-4)
    assert set(read["unit"]) == {"ng/mL"}

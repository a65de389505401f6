"""What was excluded stays excluded, and a well's role and dilution are never guessed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

from skbiomark.multiplex import PlateWarning, backfit, check_wells, read_plates

NAN = np.nan
BIOPLEX = "Analyte,Type,Well,Outlier,Description,FI,Exp Conc,Dilution\n"
WORKBENCH = "Sample Group,Sample,Assay,Well,Concentration,Signal\n"
GRID = ",1,2,3,4\nA,0.1,0.2,0.3,0.4\n"


def xponent(names, extra=""):
    rows = "".join(f'"{i}(1,A{i})",{name},{10 * i}\n' for i, name in enumerate(names, 1))
    return f"DataType:,Median\nLocation,Sample,X\n{rows}{extra}-- CRC --\n"


def workbench(*rows):
    return WORKBENCH + "".join(f"{g},{s},X,A{i},{c},5\n" for i, (g, s, c) in enumerate(rows, 1))


def layout(*names):
    return pd.DataFrame([names], ["A"], range(1, len(names) + 1))


@pytest.mark.parametrize(
    "text",
    [
        BIOPLEX + "X,X1,A1,0,a,5,,1\nX,X2,A2,1,b,6,,1\n",
        "Well,Type,Outlier,X (1)\nA1,X1,0,5\nA2,X2,1,6\n",
        ",,X (1),X (1)\nWell,Type,FI,Outlier\nA1,X1,5,0\nA2,X2,6,1\n",
        "Sample,Assay,Well,Signal,Excluded\na,X,A1,5,FALSE\nb,X,A2,6,TRUE\n",
        "WELL LOCATION,SAMPLE ID,EXCLUDED,R1: RP1 MEDIAN\nA1,a,no,5\nA2,b,yes,6\n",
        "well,analyte,sample,signal,outlier,exclude\nA1,X,a,5,0.0,NA\nA2,X,b,6,0.0,x\n",
        ",1,2\nA,5,*6.1*\n",
    ],
)
def test_an_excluded_reading_is_missing(write, text):
    wells = read_plates(write(text))
    assert_equal(wells["signal"].tolist(), [5, NAN])
    assert wells["vendor_flag"].tolist() == ["", "outlier"]


def test_a_layout_excludes_wells(write):
    listed = pd.DataFrame({"well": ["A1", "A2"], "sample": "a", "excluded": [False, True]})
    assert_equal(read_plates(write(GRID), layout=listed)["signal"][:2].tolist(), [0.1, NAN])


def test_a_pool_that_lost_a_well_counts_the_rest(write):
    rows = 'X,X1,"A1,A2",2,a,5,,1\nX,X2,"B1,B2",0,b,6,,1\nX,X3,"C1,C2",1,c,7,,1\n'
    wells = read_plates(write(BIOPLEX + rows))
    assert_equal(wells["signal"].tolist(), [5, 6, NAN])
    assert wells["n_wells"].tolist() == [1, 2, 2]


def test_an_unclear_mark_of_exclusion_is_refused(write):
    with pytest.raises(ValueError, match="'maybe' in line 2 does not say"):
        read_plates(write(BIOPLEX + "X,X1,A1,maybe,a,5,,1\n"))


def test_no_beads_give_no_signal(write, make_plate):
    counts = 'DataType:,Count\nLocation,Sample,X\n"1(1,A1)",a,0\n"2(1,A2)",b,1\n'
    for text in [xponent("ab", counts), "Well,Type,X (1)\nA1,X1,0 (0)\nA2,X2,20 (1)\n"]:
        assert_equal(read_plates(write(text))["signal"].tolist(), [NAN, 20])
    wells = make_plate(analytes=["X"]).assign(beads=50)
    wells.loc[wells.index[-1], ["signal", "beads"]] = 0
    assert_allclose(backfit(wells)["estimate"], [10, 100, 1000], rtol=1e-4)


@pytest.mark.parametrize(
    ("rows", "roles"),
    [
        ([("A", "p", ""), ("B", "q", ""), ("C", "r", ""), ("S", "s", "")], "uuuu"),
        ([("Case", "p", ""), ("Control", "q", ""), ("Controls", "Control1", "")], "uuu"),
        ([("Unknowns", "U001", ""), ("Control", "U002", "")], "uu"),
        ([("Unknowns", "S001", ""), ("Controls", "low", ""), ("Blanks", "diluent", "")], "ucb"),
        ([("Control", "C001", ""), ("Control", "low", 5), ("Standards", "top", 9)], "ccs"),
        ([("", "CAL-01", 9), ("", "Cal 8", 0), ("Curve", "S2", 3), ("", "QC high", 5)], "sbsc"),
        ([("", "S12", ""), ("", "B7", ""), ("", "B001", ""), ("", "Blank", "")], "uubb"),
    ],
)
def test_workbench_roles(write, rows, roles):
    assert "".join(read_plates(write(workbench(*rows)))["role"].str[0]) == roles


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (workbench(("Blanks", "U001", "")), "U001"),
        (workbench(("Unknowns", "CAL-01", 9)), "CAL-01"),
        (workbench(("Control", "C001", ""), ("Case", "P001", "")), "C001"),
        (workbench(("B", "B001", "")), "B001"),
        (workbench(("Placebo", "S001", "")), "S001"),
        (workbench(("", "B001", ""), ("", "A001", "")), "B001"),
        (xponent(["Control1", "Case1"]), "Control1"),
        (xponent(["1/100", "Standard1"]), "1/100"),
        ("Well,Type,X (1)\nA1,B,5\nA2,A,6\n", "B"),
    ],
)
def test_conflicts_in_a_file_are_refused_until_settled(write, text, name):
    with pytest.raises(ValueError, match=f"role of '{name}' in A1 is in doubt.*roles="):
        read_plates(write(text))
    assert read_plates(write(text), roles={name: "unknown"})["role"][0] == "unknown"


UNKNOWNS = xponent([f"Unknown{i}" for i in range(1, 5)])
REAGENTS = xponent(["Background0", "Standard1", "Unknown1", "Unknown2"])


@pytest.mark.parametrize(
    ("text", "names", "roles"),
    [
        (UNKNOWNS, "ABCD", "uuuu"),
        (UNKNOWNS, ["B", "S1", "CAL-02", "p"], "busu"),
        (UNKNOWNS, ["B", "S1", "S2", "p"], "bssu"),
        (REAGENTS, ["B", "S1", "A", "B"], "bsuu"),
        (REAGENTS, ["", "", "S1", "S2"], "bsuu"),
        (GRID, ["Blank", "A", "B", "C"], "buuu"),
        (GRID, ["Std1", "Std2", "S1", "S2"], "ssuu"),
        (workbench(("", "S001", 9), ("", "S008", 0)), ["S1", "B"], "sb"),
    ],
)
def test_a_layouts_marks(write, text, names, roles):
    assert "".join(read_plates(write(text), layout=layout(*names))["role"].str[0]) == roles


@pytest.mark.parametrize(
    ("text", "names", "well"),
    [
        (GRID, "ABCD", "A2"),
        (UNKNOWNS, "BCpq", "A1"),
        (REAGENTS, ["B", "S1", "B", "p"], "A3"),
        (REAGENTS, ["B", "S1", "S2", "p"], "A3"),
        (REAGENTS, ["B", "Blank", "p", "q"], "A2"),
        (REAGENTS, ["B", "S1", "p", "1:100"], "A4"),
    ],
)
def test_a_layout_in_conflict_is_refused_until_settled(write, text, names, well):
    with pytest.raises(ValueError, match=f"in {well} is in doubt"):
        read_plates(write(text), layout=layout(*names))
    wells = read_plates(write(text), layout=layout(*names), roles={well: "control"})
    assert wells.set_index("well").loc[well, "role"] == "control"


def test_calibrators_are_standards(write):
    wells = read_plates(write(xponent(["CAL-01", "Calibrator 2"])), standards={"Cal1": 9})
    assert wells["role"].tolist() == ["standard"] * 2
    assert wells["concentration"][0] == 9


NAMES = ["Pool 1:100", "Pool_1/400", "Pool (1:1.600)", "P1 1:100"]
EXPORTS = [
    xponent(NAMES),
    BIOPLEX + "".join(f"X,X{i},A{i},0,{name},5,,1\n" for i, name in enumerate(NAMES, 1)),
    workbench(*[("", name, "") for name in NAMES]),
    "WELL LOCATION,SAMPLE ID,R1: RP1 MEDIAN\n" + "".join(map("A{},{},5\n".format, "1234", NAMES)),
    "analyte,sample,signal\n" + "".join(map("X,{},5\n".format, NAMES)),
]


@pytest.mark.parametrize("text", [*EXPORTS, GRID])
def test_a_dilution_in_a_name_means_the_same_everywhere(write, text):
    given = layout(*NAMES) if text == GRID else None
    wells = read_plates(write(text), layout=given, roles={"Pool": "standard"})
    assert wells["sample"].tolist() == ["Pool"] * 3 + ["P1"]
    assert wells["dilution"].tolist() == [100, 400, 1600, 100]
    assert_equal(wells["concentration"].tolist(), [1 / 100, 1 / 400, 1 / 1600, NAN])


def test_names_that_mark_standards_by_dilution(write):
    pool = [f"Pool-Std{i} 1:{2**i}" for i in (1, 2, 3)]
    bioplex = BIOPLEX + "".join(f"X,S{i},A{i},0,Pool 1:{2**i},5,,1\n" for i in (1, 2, 3))
    for text in [xponent(["1/2", "1/4", "Standard 1:8"]), xponent(pool), bioplex]:
        assert read_plates(write(text))["concentration"].tolist() == [1 / 2, 1 / 4, 1 / 8]


def test_overrides_match_a_whole_name(write):
    wells = read_plates(write(EXPORTS[0]), standards={NAMES[0]: 7}, roles={NAMES[1]: "empty"})
    assert wells["role"].tolist() == ["standard", "empty", "unknown", "unknown"]


def test_a_count_is_no_dilution(write):
    names = ["Mouse 1/2", "Mouse 2/2", "1/2023", "2/2023"]
    wells = read_plates(write(xponent(names)))
    assert wells["sample"].tolist() == names
    assert set(zip(wells["role"], wells["dilution"], strict=True)) == {("unknown", 1)}


def test_two_dilutions_for_one_well_are_refused(write):
    assert read_plates(write(BIOPLEX + "X,X1,A1,0,a 1:4,5,,4\n"))["dilution"][0] == 4
    with pytest.raises(ValueError, match=r"'a 1:4' in line 2 names one dilution.*gives 2"):
        read_plates(write(BIOPLEX + "X,X1,A1,0,a 1:4,5,,2\n"))


def test_namesakes_keep_their_dilution(write):
    with pytest.warns(PlateWarning, match="several samples"):
        wells = read_plates(write(BIOPLEX + "X,X1,A1,0,a 1:4,5,,1\nX,X2,A2,0,a 1:4,5,,1\n"))
    assert wells[["sample", "dilution"]].to_numpy().tolist() == [["a (X1)", 4], ["a (X2)", 4]]


def test_one_analyte_in_two_spellings(write, make_plate):
    with pytest.raises(ValueError, match=r"\['X', 'x'\] look like one"):
        read_plates(write(WORKBENCH + ",a,X,A1,,5\n,b,x,A2,,5\n"))
    plates = [make_plate("P", analytes=["IL6"]), make_plate("Q", analytes=["Il6"])]
    with pytest.raises(ValueError, match="look like one"):
        check_wells(pd.concat(plates), across_plates="same")
    assert check_wells(make_plate(analytes=["Ab", "AB"]))["analyte"].nunique() == 2

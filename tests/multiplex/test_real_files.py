import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from skbiomark.multiplex import (
    PlateWarning,
    backfit,
    nest_wells,
    plate_quality,
    read_plates,
    series_breaks,
)

quiet = pytest.mark.filterwarnings("ignore::skbiomark.multiplex.PlateWarning")
TEXT_FILES = [
    "xponent_magpix_human_1.csv",
    "xponent_lx200_wheat.csv",
    "intelliflex_blocks_62plex.csv",
    "intelliflex_flat_named.csv",
    "msd_grid_multispot.txt",
    "msd_table_mock.csv",
    "tidy_ncal_il3.csv",
]


@quiet
def test_every_expected_fact(plates):
    expected = json.loads((plates / "expected.json").read_text())
    del expected["_notes"]
    assert len(expected) >= 20
    for name, facts in expected.items():
        wells = read_plates(plates / name)
        assert wells["plate"].nunique() == facts.get("n_plates", 1), name
        wells = wells[wells["plate"] == wells["plate"][0]]
        by_analyte = wells.groupby("analyte")["n_wells"]
        assert by_analyte.size().tolist() == [facts["n_rows"]] * facts["n_analytes"], name
        assert set(by_analyte.sum()) == {facts["n_wells"]}, name
        assert wells["analyte"][0] == facts["first_analyte"], name
        if "n_missing" in facts:
            assert wells["signal"].isna().sum() == facts["n_missing"], name
        signals = wells.set_index(["well", "analyte"])["signal"]
        for well, analyte, value in facts["values"]:
            found = signals[re.sub(r"(?<=[A-H])0", "", well), analyte]
            assert np.isnan(found) if value is None else found == value, (name, well)


@pytest.mark.parametrize("name", TEXT_FILES)
def test_resaved_by_a_spreadsheet(plates, write, name):
    text = (plates / name).read_text(encoding="utf-8-sig")
    rows = list(csv.reader(io.StringIO(text), delimiter="\t" if name.endswith("txt") else ","))
    width = max(map(len, rows)) + 2
    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows(
        [re.sub(r"^([<>]? ?-?\d+)\.(\d+)$", r"\1,\2", cell) for cell in row]
        + [""] * (width - len(row))
        for row in rows
    )
    again = read_plates(write(saved.getvalue(), encoding="utf-8-sig"))
    pd.testing.assert_frame_equal(again, read_plates(plates / name))


@pytest.mark.parametrize("name", [*TEXT_FILES[:3], "msd_grid_multispot.txt", "bioplex_27plex.xls"])
def test_a_file_cut_anywhere_is_refused_or_loses_nothing(plates, tmp_path, name):
    content = (plates / name).read_bytes()
    whole = read_plates(plates / name)
    path = tmp_path / name
    messages = []
    for size in np.linspace(0.1, 0.98, 25) * len(content):
        path.write_bytes(content[: int(size)])
        try:
            pd.testing.assert_frame_equal(read_plates(path), whole)
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) >= 10
    assert all(name in message and "truncated" in message for message in messages)


def test_the_human_plates_are_not_merged_silently(plates):
    wells = read_plates([plates / f"xponent_magpix_human_{i}.csv" for i in (1, 2)])
    with pytest.raises(ValueError, match="26 sample name"):
        nest_wells(wells)
    assert nest_wells(wells, across_plates="distinct").shape == (52, 3)
    first = wells[wells["sample"] == "Standard 1"]
    assert set(zip(first["role"], first["concentration"], strict=True)) == {("standard", 3.2)}


def test_roles_are_not_guessed_from_words_inside_names(plates):
    assert "Normoxia Blank 1" in nest_wells(read_plates(plates / "xponent_magpix_rat_2.csv")).index
    with pytest.warns(PlateWarning, match="BSA"):
        read_plates(plates / "xponent_magpix_serology.csv")
    X = nest_wells(read_plates(plates / "xponent_magpix_serology.csv", control_beads="BSA"))
    assert X.shape == (78, 9)
    assert "Empty" not in X.index
    standards = X.loc["Healthy-control-negative", "AMA1"].calibrations[0]
    assert (standards.unit, standards.curve) == ("relative", "African-Mix")
    assert standards.concentration[[0, -1]].tolist() == [1 / 6400, 1 / 100]


def test_lost_decimal_points_are_listed_and_repaired(plates):
    path = plates / "xponent_lx200_30plex.csv"
    with pytest.warns(PlateWarning, match="30 nominal"):
        damaged = read_plates(path)
    with pytest.raises(
        ValueError, match=r"FGF, Standard5: 215625, where the series gives 215\.625"
    ):
        backfit(damaged)
    repaired = read_plates(path, standards=series_breaks(damaged))
    truth = pd.read_csv(plates / "tidy_drlumi_expected.csv")
    both = repaired.query("role == 'standard'").merge(truth)
    assert len(both) == 510
    np.testing.assert_allclose(both["concentration"], both["ec"], rtol=1e-6)


@quiet
def test_a_tidy_export_gives_the_same_estimates_as_the_instrument_file(plates):
    standards = plates / "tidy_drlumi_expected.csv"
    tidy, native = (
        backfit(read_plates(plates / name, standards=standards).assign(dilution=1.0))
        .set_index(["sample", "analyte"])["estimate"]
        .sort_index()
        for name in ("tidy_drlumi_mfi.csv", "xponent_lx200_30plex.csv")
    )
    pd.testing.assert_series_equal(tidy, native)


def test_bioplex_tokens(plates):
    wells = read_plates(plates / "bioplex_27plex.xls")
    assert "Hu IL-12(p70)" in set(wells["analyte"])
    rows = wells.query("analyte == 'Hu IL-1b'").set_index("well")
    assert rows.loc["A1,A2", "vendor_flag"] == "outlier"
    assert rows.loc[
        "A3,A4", ["sample", "dilution", "vendor_concentration", "vendor_flag"]
    ].tolist() == [*("DON_A-01", 4, 3.42, "extrapolated")]
    assert (backfit(wells)["flag"] == "no_data").sum() == 10 * 27
    assert plate_quality(wells)["replicate_cv"].between(1, 15).all()


def test_layouts_of_real_plates(plates):
    wells = read_plates(
        plates / "intelliflex_blocks_62plex.csv", layout=plates / "layout_62plex.xlsx"
    )
    rows = wells.drop_duplicates("well").set_index("well")
    assert len(rows) == 37
    assert rows.loc[["A2", "A12"], "concentration"].tolist() == [1 / 50, 1 / 102400]
    assert rows.loc[["G6", "H11"], "sample"].tolist() == ["2-SERPR4424", "X14"]
    assert nest_wells(wells).shape == (25, 62)

    path, book = plates / "bioplex_wide_counts.xlsx", plates / "layout_three_plates.xlsx"
    with pytest.raises(ValueError, match="which of the layouts"):
        read_plates(path, layout=book)
    wells = read_plates({"plate1": path}, layout=book)
    row = wells.query("well == 'B1' and analyte == 'EBP'")
    assert row[["sample", "signal", "beads"]].iloc[0].tolist() == ["ABC013", 2712, 157]


def test_msd_grids_in_their_three_forms(plates):
    per_spot, unused, uncounted = (
        read_plates(plates / f"msd_grid_{name}.txt").pivot(
            index="well", columns="analyte", values="signal"
        )
        for name in ("table_per_spot", "unused_spots", "no_spot_count")
    )
    pd.testing.assert_series_equal(per_spot["spot 1"], unused["spot 1"])
    assert list(per_spot) == list(unused) == ["spot 1", "spot 10", "spot 3", "spot 8"]
    assert unused.loc["B2"].tolist() == [58327, 16492, 55202, 13818]
    assert uncounted.shape == (48, 10)
    assert uncounted.loc["C1", ["spot 1", "spot 10"]].tolist() == [555968, 3883]


def test_a_reading_from_no_beads(plates):
    wells = read_plates(plates / "intelliflex_flat_named.csv")
    assert wells.query("beads == 0")["signal"].isna().tolist() == [True] * 5


@quiet
def test_both_studies(shared):
    cdc = read_plates(sorted((shared / "data/studies/cdc").glob("*.csv")))
    paths = sorted((shared / "data/studies/seroped").glob("plate_??.csv"))
    layouts = {path.stem: path.with_stem(f"{path.stem}_layout") for path in paths}
    seroped = read_plates(paths, layout=layouts)
    assert cdc["plate"].nunique() == 32
    assert (
        seroped.query("role == 'standard'").groupby("plate")["well"].nunique().tolist() == [11] * 13
    )

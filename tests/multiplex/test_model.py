import pickle

import numpy as np
import pandas as pd
import pytest
from arviz_stats import ess
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from skbiomark import MultiplexConcentrationModel
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import PlateWarning, backfit, nest_wells, read_plates, series_breaks

pytestmark = pytest.mark.filterwarnings("ignore:Sampling stopped")


def quick(**options):
    return MultiplexConcentrationModel(**{"max_draws": 100, "n_jobs": 1, **options})


def simulate(n_plates=2, **options):
    study = make_multiplex_study(
        n_plates, **{"fold_changes": [4], "n_per_group": 10, "random_state": 0, **options}
    )
    study.clinical = study.clinical.sample(frac=1, random_state=0)
    study.y, study.latent = (
        study.clinical["group"],
        study.log_concentrations.loc[study.clinical.index],
    )
    study.X = nest_wells(study.wells, order=study.clinical.index)
    return study


@pytest.fixture(scope="module")
def fitted():
    study = simulate(3, n_per_group=15, fold_changes=[1, 4], random_state=3)
    return study, MultiplexConcentrationModel().fit(study.X, study.y)


def test_a_default_fit_converges_and_agrees_with_an_oracle(fitted):
    study, model = fitted
    assert (model.diagnostics_["r_hat"] <= 1.01).all()
    assert (model.diagnostics_[["ess_bulk", "ess_tail"]] >= 400).all(axis=None)
    table = model.contrasts().set_index("analyte")
    assert table[["group", "reference", "flag", "n_group"]].iloc[0].tolist() == [
        "disease",
        "control",
        "ok",
        45,
    ]
    groups = study.latent.groupby(study.y)
    assert_allclose(np.log(table["fold_change"]), groups.mean().diff().iloc[1], atol=0.12)
    assert_allclose(
        np.log(table["upper"] / table["lower"]), 4 * np.sqrt(groups.var().sum() / 45), rtol=0.25
    )
    assert_allclose(
        table["auc"], [roc_auc_score(study.y, study.latent[a]) for a in "AB"], atol=0.04
    )
    assert (table["auc_upper"] - table["auc_lower"] > 0.12).all()
    reverse = model.contrasts(reference="disease")
    assert_allclose(reverse["p_value"], table["p_value"])
    assert_allclose(reverse["fold_change"] * table["fold_change"].to_numpy(), 1)


def test_fold_change_agrees_with_jags():
    # From JAGS 4.3, by `python -m benchmarks.multiplex.speed jags`, which holds the model.
    study = make_multiplex_study(random_state=2027)
    X = nest_wells(study.wells, order=study.clinical.index)[["C"]]
    table = quick(max_draws=400).fit(X, study.clinical["group"]).contrasts()
    assert_allclose(table[["fold_change", "lower", "upper"]], [[2.129, 1.38, 3.303]], rtol=0.05)


def test_concentrations_are_the_features_and_cover_the_truth(fitted):
    study, model = fitted
    table = model.concentrations(study.X)
    assert table["sample"].tolist() == study.X.index.repeat(2).tolist()
    assert_allclose(np.log(table["estimate"]), model.transform(study.X).ravel())
    truth = np.exp(study.latent.to_numpy().ravel())
    assert ((table["lower"] < truth) & (truth < table["upper"])).mean() > 0.88
    assert_array_equal(table["flag"] == "extrapolated_low", table["estimate"] < 0.5)


def test_draws_reach_arviz(fitted):
    model = fitted[1]
    size = ess(model.to_datatree("B"))["log_fold_change[disease]"]
    assert_allclose(
        size, model.diagnostics_.loc[("B", "grouped", "log_fold_change[disease]"), "ess_bulk"]
    )
    assert set(model.to_datatree().children) == {"A", "B"}


def test_a_new_plate_is_calibrated_from_its_own_standards(fitted):
    study, model = fitted
    wells = study.wells.query("plate == 'plate1'")
    brighter = nest_wells(wells.assign(signal=7 * wells["signal"]))  # under a name that fit saw
    features = model.transform(brighter)
    assert np.median(np.abs(features - model.transform(nest_wells(wells)))) < 0.08
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(brighter[3:4]), features[3:4])
    with pytest.raises(ValueError, match=r"'plate1' gives '[AB]' in 'ng/mL'"):
        model.transform(nest_wells(wells.assign(unit="ng/mL")))


def test_groups_are_predicted_as_bayes_rule_would(fitted):
    study, model = fitted
    means = study.latent["B"].groupby(study.y).mean()
    log_odds = (study.latent["B"] - means.mean()) * means.diff().iloc[1]
    chance = model.predict_proba(study.X)
    assert np.mean(np.abs(chance[:, 1] - 1 / (1 + np.exp(-log_odds)))) < 0.07
    assert model.score(study.X, study.y) == np.mean(
        model.classes_[chance.argmax(axis=1)] == study.y
    )


def test_features_do_not_depend_on_labels_covariates_or_threads():
    study = simulate(fold_changes=[4, 1])
    expected = quick().fit_transform(study.X)
    labelled = study.X.assign(arm=study.y, age=np.arange(40.0))
    assert_array_equal(quick(n_jobs=2).fit_transform(study.X, study.y), expected)
    assert_array_equal(quick(group="arm").fit(labelled).transform(study.X), expected)
    assert_array_equal(quick(n_jobs=2).fit_transform(study.X[["B"]]), expected[:, 1:])
    assert not np.array_equal(quick(random_state=1).fit_transform(study.X), expected)


def test_units_and_order_do_not_matter():
    study = simulate()
    wells = study.wells.assign(
        signal=study.wells["signal"] * 1e3, concentration=study.wells["concentration"] / 1e4
    )
    X = nest_wells(wells.sample(frac=1, random_state=0), order=study.X.index[::-1])
    first, second = (
        quick(max_draws=300).fit(study.X, study.y),
        quick(max_draws=300).fit(X, study.y[::-1]),
    )
    assert_allclose(second.transform(X)[::-1] + np.log(1e4), first.transform(study.X), atol=0.1)
    assert_allclose(second.contrasts()["fold_change"], first.contrasts()["fold_change"], rtol=0.06)


@pytest.mark.parametrize("change", ["falling", "negative", "pooled", "diluted", "no blanks", "4pl"])
def test_other_assays_recover_the_concentrations(change):
    study = simulate(share_below=1e-4)
    wells, latent, options = study.wells, study.latent["A"], {}
    if change == "falling":
        wells["signal"] = 1e6 / (wells["signal"] + 100)
    elif change == "negative":
        wells["signal"] -= 40
    elif change == "pooled":
        wells = (
            wells.groupby(["plate", "analyte", "role", "sample"], as_index=False)
            .agg({"well": ",".join, "concentration": "first", "signal": "mean"})
            .assign(n_wells=2)
        )
    elif change == "diluted":
        wells["dilution"] = np.where(wells["plate"] == "plate1", 50, 1)
        latent = latent + np.log(50) * (latent.index <= "X0020")
    elif change == "no blanks":
        wells = wells.query("role != 'blank'")
    else:
        options = {"model": "4pl", "variance": "switch", "df": np.inf}
    features = quick(**options).fit_transform(nest_wells(wells, order=latent.index))[:, 0]
    assert np.median(np.abs(features - latent)) < 0.09


def test_a_sample_on_two_plates_uses_both():
    wells = simulate(share_below=0.01).wells.query("plate == 'plate1'")
    wells = pd.concat([wells, wells.assign(plate="again", signal=2 * wells["signal"])])
    same, apart = (nest_wells(wells, across_plates=how) for how in ("same", "distinct"))
    model = quick().fit(same)
    both, one = model.concentrations(same), model.concentrations(apart)[:20]
    assert (both["n_wells"] == 4).all()
    assert_allclose(both["estimate"], one["estimate"], rtol=0.15)
    assert (
        np.median(np.log(both["upper"] / both["lower"]) / np.log(one["upper"] / one["lower"])) < 0.9
    )


def test_three_groups_and_a_confounding_covariate():
    study = simulate(3, fold_changes=[1], share_below=0.01)
    latent, rng = study.latent["A"], np.random.default_rng(0)
    age = 60 + 10 * (latent + rng.normal(0, 0.5, 60))
    arm = pd.qcut(age, 3, labels=["young", "middle", "old"])
    model = quick(group="arm").fit(study.X.assign(arm=arm, age=age))
    table = model.contrasts(all_pairs=True)
    assert table[["group", "reference"]].to_numpy().tolist() == [
        ["middle", "young"],
        ["old", "young"],
        ["old", "middle"],
    ]
    expected = np.linalg.lstsq(pd.get_dummies(arm).assign(age=age).astype(float), latent)[0]
    assert_allclose(np.log(table["fold_change"][:2]), expected[1:3] - expected[0], atol=0.2)
    assert_allclose(model.summary().loc[("A", "coef[age]"), "estimate"], expected[3], rtol=0.2)


def test_subjects_widen_a_comparison_between_them_and_narrow_one_within():
    study = simulate(
        3, samples_per_subject=6, subject_share=0.85, share_below=0.01, fold_changes=[1]
    )
    X = study.X.join(study.clinical["subject"])
    within = study.clinical.groupby("subject").cumcount() % 2

    def width(X, y, **options):
        table = quick(**options).fit(X, y).contrasts()
        return np.log(table["upper"] / table["lower"]).item()

    assert width(X, study.y, subject="subject") > 1.6 * width(study.X, study.y)
    assert width(X, within, subject="subject") < 0.7 * width(study.X, within)


def test_one_bad_well_does_no_harm():
    def features(wells):
        return MultiplexConcentrationModel().fit_transform(nest_wells(wells))

    clean = simulate(1, share_below=0.001).wells
    expected = features(clean)
    for row in (4, 9, 30):
        wells = clean.copy()
        wells.loc[row, "signal"] *= 3
        assert np.median(np.abs(features(wells) - expected)) < 0.03


def test_a_sample_far_from_all_others_is_believed(fitted):
    study, model = fitted
    wells = study.wells.query("plate == 'plate1'").copy()
    high = wells.query("sample == 'S9'").groupby("analyte")["signal"].mean()
    is_changed = wells["sample"] == "X0001"
    wells.loc[is_changed, "signal"] = wells["analyte"].map(high)
    assert_allclose(np.exp(model.transform(nest_wells(wells))[0]), 0.5 * 3**8, rtol=0.2)


def test_missing_readings_and_flat_analytes_are_flagged():
    study = simulate(fold_changes=[4, 1])
    wells, is_flat = study.wells, study.wells["analyte"] == "B"
    wells.loc[is_flat, "signal"] = np.random.default_rng(0).normal(20, 1, is_flat.sum())
    wells.loc[(wells["sample"] == "X0001") | (wells["well"] == "A4"), "signal"] = np.nan
    X = nest_wells(wells, order=study.X.index)
    with pytest.warns(PlateWarning, match=r"'B' on 'plate1' \(flat_standards\)"):
        model = quick().fit(X, study.y)
    assert model.skipped_analytes_ == {"B": "flat_standards"}
    assert_array_equal(np.isnan(model.transform(X)), (X.index == "X0001")[:, None])
    table = model.concentrations(X).set_index(["sample", "analyte"])
    assert table.loc[("X0001", "A"), "flag"] == "no_data"
    assert table.loc[("X0002", "A"), "n_wells"] == 1
    assert table.loc[("X0002", "B"), "flag"] == "flat_standards"
    contrasts = model.contrasts()
    assert contrasts["n_reference"].tolist() == [19, 0]
    assert contrasts["fold_change"].notna().tolist() == [True, False]
    assert_allclose(model.predict_proba(X.loc[["X0001"]]), 0.5)


def test_plates_in_other_units_are_not_pooled():
    study = simulate(share_below=0.01)
    wells, is_second = study.wells, study.wells["plate"] == "plate2"
    wells["unit"] = np.where(is_second, "ng/mL", "pg/mL")
    wells.loc[is_second, "concentration"] /= 1000
    X = nest_wells(wells, order=study.X.index)
    model = quick().fit(X, study.y)
    table = model.concentrations(X)
    error = (
        np.log(table["estimate"] * np.where(table["unit"] == "ng/mL", 1000, 1))
        - study.latent["A"].to_numpy()
    )
    assert np.median(np.abs(error)) < 0.1
    assert_allclose(
        model.contrasts()["fold_change"],
        quick().fit(study.X, study.y).contrasts()["fold_change"],
        rtol=0.1,
    )
    with pytest.raises(ValueError, match="cannot share a column"):
        model.transform(X)


def test_other_outcomes_are_ignored_so_that_any_model_can_follow():
    study = simulate(1, n_per_group=20, share_below=0.01)
    time = np.exp(-study.latent["A"] + np.random.default_rng(0).normal(0, 0.5, 40))
    survival = Surv.from_arrays(np.ones(40, bool), time)
    pipeline = make_pipeline(quick(), CoxPHSurvivalAnalysis())
    assert cross_val_score(pipeline, study.X, survival, cv=2).mean() > 0.75
    model = quick().fit(study.X, np.arange(40))
    assert not hasattr(model, "classes_")
    assert model.score(study.X) > quick(df=1).fit(study.X, time).score(study.X)
    with pytest.raises(ValueError, match="without groups"):
        model.contrasts()


def test_the_cap_warns_and_flags():
    study = simulate(1)
    with pytest.warns(ConvergenceWarning, match="'A \\(pooled\\)'"):
        model = quick(max_draws=25).fit(study.X, study.y)
    assert model.contrasts()["flag"].tolist() == ["not_converged"]
    assert_frame_equal(model.contrasts(), quick(max_draws=25).fit(study.X, study.y).contrasts())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X, y: (X.to_numpy(), y), {}, "nest_wells"),
        (lambda X, y: (X.assign(A=1.0), y), {}, "no column of nested wells"),
        (lambda X, y: (X, y.sort_index()), {}, "labelled differently"),
        (lambda X, y: (X, y.mask(y.index == "X0003")), {}, "group .* is missing.*'X0003'"),
        (
            lambda X, y: (X.assign(A=X["A"].mask(X.index == "X0003")), y),
            {},
            "'A' has no nested.*'X0003'",
        ),
        (lambda X, y: (X.assign(age=np.nan), y), {}, "'age'.*20 subjects"),
        (lambda X, y: (X, y), {"subject": "id"}, "no column 'id'"),
        (lambda X, y: (X, y), {"df": 0}, "df must"),
        (lambda X, y: (X, y), {"variance": "constant"}, "variance must"),
    ],
)
def test_bad_input(change, options, message):
    study = simulate(1)
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(*change(study.X, study.y))


@pytest.mark.parametrize(
    "name", ["xponent_magpix_human_1.csv", "xponent_lx200_30plex.csv", "bioplex_27plex.xls"]
)
def test_real_plates_have_nothing_out_of_range(shared, name):
    path = shared / "data/plates" / name
    with pytest.warns(PlateWarning) if "30plex" in name else np.errstate():
        repairs = series_breaks(read_plates(path))
    wells = read_plates(path, standards=repairs)
    X = nest_wells(wells).iloc[:, :3]
    table = quick().fit(X).concentrations(X).merge(backfit(wells), on=["sample", "analyte"])
    read = table[table["flag_y"] != "no_data"]
    assert (read["flag_y"] == "below_range").any()
    assert (
        (read["lower"] > 0) & (read["lower"] < read["upper"]) & np.isfinite(read["upper"])
    ).all()
    in_range = read[read["flag_y"] == "ok"]
    assert np.median(np.abs(in_range["estimate_x"] / in_range["estimate_y"] - 1)) < 0.1


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_a_wild_top_standard_does_not_capture_the_fit(shared, factor):
    wells = read_plates(shared / "data/plates/xponent_magpix_human_2.csv").query(
        "analyte == 'IL-8'"
    )
    expected = quick().fit_transform(nest_wells(wells))
    is_wild = wells.index == wells.query("role == 'standard'")["signal"].idxmax()
    changed = nest_wells(wells.assign(signal=wells["signal"] * np.where(is_wild, factor, 1)))
    assert np.median(np.abs(quick().fit_transform(changed) - expected)) < 0.03


@pytest.mark.parametrize(("fold", "flag"), [(1e-4, "at_background"), (1e7, "saturated")])
def test_a_group_off_either_end_of_the_curve_converges_and_is_flagged(fold, flag):
    study = simulate(1, fold_changes=[fold], share_below=0.01)
    row = MultiplexConcentrationModel().fit(study.X, study.y).contrasts().iloc[0]
    assert row["flag"] == flag
    assert not row["lower"] < 1 < row["upper"]

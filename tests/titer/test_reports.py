import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from skbiomark.datasets import make_titer_study
from skbiomark.titer import (
    antibody_landscapes,
    geometric_mean_titer,
    gmt_ratio,
    non_inferiority,
    seroprotection,
    vaccine_response,
)

INTERVAL = ["estimate", "lower", "upper"]


def figures(table, *label):
    return table.loc[label, INTERVAL].to_numpy(float)


@pytest.fixture
def trial():
    return make_titer_study(120, n_strains=1, intercept=3, random_state=0)


def test_conventional_figures_are_the_textbook_ones(trial):
    pre, post = trial["pre"], trial["post"]
    table = vaccine_response(pre.replace(5, "<10"), post)
    for measure, values in (("gmt_pre", pre), ("gmt_post", post), ("fold_rise", post / pre)):
        expected = np.exp(stats.ttest_1samp(np.log(values), 0).confidence_interval())
        assert_allclose(figures(table, measure, "conventional"), [stats.gmean(values), *expected])
    converted = np.where(pre < 10, post >= 40, post >= 4 * pre)
    for measure, hits in (("seroprotection", post >= 40), ("seroconversion", converted)):
        expected = stats.binomtest(hits.sum(), 120).proportion_ci()
        assert_allclose(figures(table, measure, "conventional"), [hits.mean(), *expected])
    assert seroprotection(post).equals(table.loc[["seroprotection"]])


def test_contrasts_are_welch_s_and_newcombe_s(trial):
    table = non_inferiority(trial["pre"], trial["post"], trial["arm"], reference="test").loc[
        "control"
    ]
    ours, theirs = (rows["post"] for _, rows in trial.groupby("arm"))
    welch = stats.ttest_ind(np.log(ours), np.log(theirs), equal_var=False).confidence_interval()
    assert_allclose(figures(table, "gmt_ratio", "conventional")[1:], np.exp(welch))
    newcombe = confint_proportions_2indep(
        (ours >= 40).sum(), 60, (theirs >= 40).sum(), 60, method="newcomb"
    )
    assert_allclose(figures(table, "seroprotection_difference", "conventional")[1:], newcombe)
    assert_allclose(table["bound"], [2 / 3] * 2 + [-0.1] * 4)
    lower = np.exp(welch[0])
    for margin, verdict in ((1.01 / lower, True), (0.99 / lower, False), (0.99 * lower, True)):
        ratio = gmt_ratio(trial["post"], trial["arm"], reference="test", margin=margin)
        assert ratio["non_inferior"].iloc[0] == verdict


def test_arms_that_share_subjects_are_paired(trial):
    long = trial.melt("subject", ["pre", "post"])
    ratio = gmt_ratio(long["value"], long["variable"], reference="pre", subject=long["subject"])
    assert_allclose(
        ratio[INTERVAL], vaccine_response(trial["pre"], trial["post"]).loc["fold_rise"][INTERVAL]
    )


# Newcombe (1998), Statistics in Medicine 17, 2635-2650, Table III, method 10.
@pytest.mark.filterwarnings("ignore:.*cannot be estimated")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ((20, 12, 2, 16), (0.0562, 0.3292)),
        ((36, 12, 2, 0), (0.0569, 0.3404)),
        ((35, 14, 0, 1), (0.1461, 0.4175)),
        ((36, 14, 0, 0), (0.1528, 0.4167)),
        ((1, 98, 0, 1), (0.9171, 0.9916)),
        ((53, 0, 0, 1), (-0.0729, 0.0729)),
        ((30, 0, 0, 24), (-0.0358, 0.0358)),
    ],
)
def test_paired_shares_have_newcombe_s_corrected_interval(cells, expected):
    post = np.repeat([[40, 40, 20, 20], [40, 20, 40, 20]], cells, axis=1).ravel()
    size = sum(cells)
    table = non_inferiority(
        np.full(2 * size, 10),
        post,
        np.repeat(["new", "old"], size),
        reference="old",
        subject=np.tile(np.arange(size), 2),
        uloq=np.inf,
    )
    interval = figures(table, "new", "seroprotection_difference", "conventional")[1:]
    assert_allclose(interval, expected, atol=6e-5)


def test_censored_figures_recover_the_latent_truth():
    table = make_titer_study(20_000, n_strains=1, intercept=3, arm_effect=0, random_state=1)
    pre, post = table["latent_pre"], table["latent_post"]
    with pytest.warns(UserWarning, match="inside a dilution step: 60 for"):
        report = vaccine_response(table["pre"], table["post"], threshold=60)
    truth = [*map(stats.gmean, (pre, post, post / pre)), np.mean(post >= 60)]
    truth.append(np.where(pre < 10, post >= 60, post >= 4 * pre).mean())
    assert_allclose(report.xs("censored", level="method")["estimate"], truth, rtol=0.02)
    uncensored = geometric_mean_titer(table["post"] * 64)["estimate"]
    assert_allclose(uncensored.iloc[1] / uncensored.iloc[0], 2**0.5, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*cannot be estimated", "ignore:A threshold")
@pytest.mark.parametrize(
    ("pre", "post", "options", "converts"),
    [
        (5, 20, {}, 0),
        ("<10", 40, {}, 1),
        (10, 40, {}, 1),
        (40, 80, {}, 0),
        (5, 20, {"threshold": 20}, 1),
        (40, 80, {"rise": 2}, 1),
        (10, 40, {"seronegative": 20, "threshold": 80}, 0),
        (45.3, 181, {"lod": 8}, 1),
    ],
)
def test_the_rule_of_seroconversion(pre, post, options, converts):
    table = vaccine_response([pre] * 3, [post] * 3, **options)
    assert table.loc[("seroconversion", "conventional"), "estimate"] == converts


def test_repeating_a_subject_s_rows_warns_and_adds_no_precision(trial):
    once = vaccine_response(trial["pre"], trial["post"])
    table = pd.concat([trial] * 3)
    with pytest.warns(UserWarning, match="240 duplicate rows") as caught:
        thrice = vaccine_response(table["pre"], table["post"], subject=table["subject"])
    assert caught[0].filename == __file__
    assert_allclose(thrice[INTERVAL][:-1], once[INTERVAL][:-1], rtol=0.005)
    # Chances vary less than coin tosses, but a share never counts more trials than it has rows.
    assert_allclose(thrice[INTERVAL][-1:], once[INTERVAL][-1:], atol=0.01)
    assert thrice[["n_subjects", "n_titers"]].iloc[0].tolist() == [120, 360]
    with pytest.raises(ValueError, match=r"repeats 120 ids.*subject="):
        geometric_mean_titer(table["post"])


def test_panels_are_not_taken_for_duplicates(study):
    table = geometric_mean_titer(
        study["post"], by=study[["arm", "season"]], subject=study["subject"]
    )
    assert table.index.names == ["arm", "season", "measure", "method"]
    naive = geometric_mean_titer(study["post"], by=study["arm"])
    assert (table["lower"].to_numpy() < naive["lower"]).all()
    extra = pd.concat([study, study[:1]])
    with pytest.warns(UserWarning, match="1 duplicate row"):
        geometric_mean_titer(extra["post"], subject=extra["subject"], key=extra["strain"])


def test_groups_that_say_little_are_flagged():
    with pytest.warns(UserWarning, match="1 of the 6 figures"):
        table = geometric_mean_titer([5, 5, 40, 80, 20], by=list("aabbc"))
    assert_allclose(table["estimate"], [5, np.nan, 40 * 2**0.5, 80, 20, 20 * 2**0.5])
    assert (table["flag"] != "").tolist() == [False, True] * 3
    assert table.loc["c", "lower"].isna().all()
    assert_allclose(seroprotection([80] * 10)[INTERVAL], [[1, 0.025**0.1, 1]] * 2)


def test_bad_input_to_reports(study):
    post, arm = study["post"], study["arm"]
    for call, message in [
        (
            lambda: vaccine_response(study["pre"].sort_index().rename_axis("row"), post),
            "same index",
        ),
        (
            lambda: vaccine_response(study["pre"].sort_index().reset_index(drop=True), post),
            "same index",
        ),
        (lambda: geometric_mean_titer(post, by=arm[1:]), "by has 439"),
        (lambda: geometric_mean_titer(post, by="arm"), "column itself"),
        (lambda: geometric_mean_titer(post, by=arm.mask(arm == "test")), "missing"),
        (lambda: geometric_mean_titer(post, level=95), "level"),
        (lambda: gmt_ratio(post, arm, reference="placebo"), "reference 'placebo'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.warns(UserWarning, match="Left out 1 row"):
        assert (
            geometric_mean_titer([10, "ND", 80, 20], by=["a", None, "a", "a"])["n_titers"].iloc[0]
            == 3
        )


def test_landscapes_follow_each_subject_s_line():
    options = {"pre_slope": 0, "intercept": 6.5, "slope": -4, "sigma": 0.3, "subject_sd": 1.5}
    table = make_titer_study(40, slope_sd=1.5, missing=0.1, random_state=0, **options)
    order = pd.Index(table["subject"].unique()[::-1][:30])
    features = antibody_landscapes(table, order=order)
    assert features.index.equals(order)
    for name, row in features.iterrows():
        rows = table[table["subject"] == name]
        assert (
            abs(row["magnitude"] - np.polyfit(rows["distance"], np.log2(rows["latent_post"]), 1)[1])
            < 0.8
        )
        line = row["magnitude"] + row["slope"] * np.linspace(0, 1, 2001)
        expected = np.mean(line >= np.log2(40)), np.maximum(line - np.log2(5), 0).mean()
        assert_allclose(row[["breadth", "area"]], expected, atol=2e-3)
    rescaled = antibody_landscapes(table.assign(distance=7 * table["distance"]), order=order)
    assert_allclose(rescaled * [1, 7, 1, 1], features, atol=1e-4)
    with pytest.raises(ValueError, match="no titers"):
        antibody_landscapes(table, order=["S01", "nobody"])


def test_groups_may_be_a_list_of_series_or_an_index():
    study = make_titer_study(20, n_strains=2, random_state=0)
    expected = geometric_mean_titer(study["post"], by=study[["arm", "strain"]])
    index = pd.MultiIndex.from_frame(study[["arm", "strain"]])
    for by in (
        [study["arm"], study["strain"]],
        index,
        [index.get_level_values(0), study["strain"]],
    ):
        pd.testing.assert_frame_equal(geometric_mean_titer(study["post"], by=by), expected)
    with pytest.raises(ValueError, match="same index"):
        geometric_mean_titer(study["post"], by=[study["arm"], study["strain"][::-1]])


def test_two_columns_of_titers_are_not_taken_for_bounds():
    pairs = pd.DataFrame({"pre": [10, 20, 40, 10], "post": [40, 80, 320, 20]})
    with pytest.raises(ValueError, match="name them 'lower' and 'upper'"):
        geometric_mean_titer(pairs)

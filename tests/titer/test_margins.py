"""Adjusted means, contrasts and joint tests."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from skbiomark import CensoredTiterRegressor, plot
from skbiomark.datasets import make_titer_study

INTERVAL = ["estimate", "lower", "upper"]


@pytest.fixture
def exact():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": rng.choice(list("abcd"), 90), "age": rng.normal(50, 10, 90)})
    return X, 2 ** (8 + 0.8 * (X["arm"] == "b") + 0.02 * X["age"] + rng.normal(size=90))


def test_uncensored_titers_give_least_squares(exact):
    X, y = exact
    model = CensoredTiterRegressor(reading="exact").fit(X, y)
    ols = smf.ols("z ~ arm + age", X.assign(z=np.log2(y))).fit()
    grid = pd.DataFrame({"arm": list("abcd"), "age": X["age"].mean()})
    expected = ols.get_prediction(grid).summary_frame()[["mean", "mean_ci_lower", "mean_ci_upper"]]
    assert_allclose(model.marginal_means("arm")[INTERVAL], 2**expected, rtol=1e-6)
    assert_allclose(model.anova()["p_value"], anova_lm(ols, typ=2)["PR(>F)"][:2], rtol=1e-4)
    table = model.contrasts("arm", simultaneous=True, margin=1.5)
    assert table.index.tolist() == list("bcd")
    assert_allclose(table[["lower", "upper"]], 2 ** ols.conf_int(0.05 / 3)[1:4], rtol=1e-6)
    assert table["non_inferior"].tolist() == (table["lower"] > 1 / 1.5).tolist()
    for column, method in (("holm_p_value", "holm"), ("q_value", "fdr_bh")):
        assert_allclose(table[column], multipletests(ols.pvalues[1:4], method=method)[1], rtol=1e-4)


def test_by_at_and_reference(exact):
    model = CensoredTiterRegressor(reading="exact").fit(*exact)
    means = model.marginal_means("arm", at={"age": [30, 60]})
    assert_allclose(means["estimate"], model.predict(means.index.to_frame()))
    assert model.marginal_means("arm", at={"age": 30}).equals(means.loc[30])
    ratios = model.contrasts("arm", "c", by="age", at={"age": [30, 60]})
    assert_allclose(ratios.loc[(60, "a"), "estimate"], np.divide(*means["estimate"].iloc[[4, 6]]))
    assert plot.forest(ratios).get_xlabel() == "Ratio of geometric mean titers"


@pytest.mark.parametrize(
    "options", [{"cluster": "subject"}, {"random_effects": ["subject"]}, {"method": "bayes"}]
)
def test_they_agree_with_summary_and_predict(study, distribution, options):
    X = study[["arm", "distance", "pre"] + ["subject"] * ("method" not in options)]
    model = CensoredTiterRegressor(distribution=distribution, titer_covariates=["pre"], **options)
    row = model.fit(X, study["post"]).summary().loc["arm[test]"]
    assert_allclose(model.contrasts("arm")[INTERVAL].iloc[0], 2 ** row[INTERVAL].astype(float))
    assert_allclose(
        model.anova().loc["arm", "p_value"],
        row["p_value"],
        atol=0.01 * ("method" in options) + 1e-9,
    )
    doubling = model.contrasts("pre", at={"pre": [20, 40]})["estimate"]
    assert_allclose(doubling, 2 ** model.coef_[2])
    if "random_effects" not in options:
        expected = stats.gmean(model.predict(X.assign(arm="test")))
        assert_allclose(model.marginal_means("arm").loc["test", "estimate"], expected, rtol=0.02)


def test_a_gamma_mean_allows_for_the_uncertain_shape():
    y = np.random.default_rng(0).gamma(0.7, 1e6, 1500)
    X = pd.DataFrame({"arm": ["a", "b", "c"] * 500})
    tables = [
        CensoredTiterRegressor(distribution="gamma", reading="exact", lod=1e-3, method=method)
        .fit(X, y)
        .marginal_means("arm")[INTERVAL]
        for method in ("mle", "bayes")
    ]
    assert_allclose(*tables, rtol=0.012)


def test_weights_count_as_copies(exact):
    (X, y), weight = exact, np.arange(90) % 3
    weighted = CensoredTiterRegressor(reading="exact").fit(X, y, sample_weight=weight)
    rows = X.index.repeat(weight)
    copied = CensoredTiterRegressor(reading="exact").fit(
        X.loc[rows].reset_index(drop=True), y[rows].to_numpy()
    )
    assert_allclose(*(m.marginal_means("arm")[INTERVAL] for m in (weighted, copied)), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The effects of", "ignore:The data do not", "ignore:In 'pre'")
def test_what_the_data_leave_open_is_flagged(study):
    X, y = study[["arm", "distance"]], study["post"]
    model = CensoredTiterRegressor().fit(X.assign(site=X["arm"]), y)
    assert model.contrasts("arm")["flag"].tolist() == ["aliased"]
    assert model.anova()["flag"].tolist() == ["aliased", "", "aliased"]
    assert model.marginal_means("arm", by="site")["estimate"].isna().tolist() == [0, 1, 1, 0]
    model.fit(X, y.where(X["arm"] == "control", 5))
    assert model.marginal_means("arm")["flag"].tolist() == ["", "separated"]
    assert not model.contrasts("arm", "test", margin=1.5)["non_inferior"].any()
    assert model.anova()["p_value"].isna().tolist() == [True, False]
    X = X.assign(pre=study["pre"], negative=study["pre"] < 10)
    model.set_params(titer_covariates=["pre"]).fit(X, y)
    assert model.contrasts("negative", at={"negative": [False, True]})["flag"].item() == "prior"
    assert model.contrasts("arm")["flag"].item() == ""


def test_few_clusters_cannot_test_many_coefficients():
    study = make_titer_study(6, random_state=0)
    model = CensoredTiterRegressor(cluster="subject")
    model.fit(study[["strain", "subject"]], study["post"])
    assert model.anova()["flag"].item() == "too few clusters"


@pytest.mark.parametrize(
    ("covariate", "options", "message"),
    [
        ("sex", {}, "not one of the model's covariates"),
        ("age", {}, "give its values"),
        ("arm", {"by": "arm"}, "cannot also be in by"),
        ("arm", {"reference": "z"}, "reference must be one of"),
        ("arm", {"at": {"arm": "a"}}, "two or more values"),
        ("arm", {"at": {"arm": ["a", "z"]}}, "must be one of"),
        ("arm", {"at": {"age": np.nan}}, "finite number"),
        ("arm", {"at": {"age": []}}, "no values"),
        ("arm", {"at": {"age": range(5000)}}, "combinations"),
        ("arm", {"at": 3}, "must map"),
        ("arm", {"margin": 0}, "margin must"),
    ],
)
def test_bad_requests(exact, covariate, options, message):
    with pytest.raises(ValueError, match=message):
        CensoredTiterRegressor(reading="exact").fit(*exact).contrasts(covariate, **options)

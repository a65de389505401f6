"""Model formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from statsmodels.stats.anova import anova_lm

from skbiomark import CensoredTiterRegressor


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    columns = {"arm": rng.choice(list("abc"), 150), "season": rng.choice([2015, 2016], 150)}
    table = pd.DataFrame(columns).assign(age=rng.uniform(20, 80, 150), dose=rng.uniform(1, 4, 150))
    return table.assign(z=8 + 0.01 * table["age"] * (table["arm"] == "b") + rng.normal(size=150))


def fit_exact(formula, table, **options):
    model = CensoredTiterRegressor(formula=formula, reading="exact")
    return model.fit(table, 2 ** table["z"], **options)


@pytest.mark.parametrize(
    "formula",
    [
        "arm * age * C(season)",
        "arm / age",
        "arm / C(season)",
        "arm:age + np.log(dose)",
        "arm * bs(age, df=4)",
        "arm * center(age) + I(age * dose) + I(dose > 2)",
        "1",
    ],
)
def test_uncensored_titers_give_least_squares(table, formula):
    model, ols = fit_exact(formula, table), smf.ols(f"z ~ {formula}", table).fit()
    assert len(model.coef_) == ols.df_model
    assert_allclose(np.log2(model.predict(table[:7])), ols.fittedvalues[:7], rtol=1e-7)
    if "*" in formula:
        expected = anova_lm(ols, typ=2)["PR(>F)"][:-1]
        assert_allclose(model.anova()["p_value"], expected[model.anova().index], rtol=1e-4)


@pytest.mark.parametrize(
    "term", ["cr(age, df=4)", "cc(age, df=4)", "poly(age, 2)", "I(age / dose)"]
)
def test_means_average_the_predictions_of_the_training_rows(table, term):
    weight = 1 + np.arange(150) % 3
    model = fit_exact(f"arm * {term} + C(season) * scale(dose)", table, sample_weight=weight)
    assert len(model.terms_) == len(set(model.terms_))
    for by, at in (("season", None), ("age", {"age": [30, 90]})):
        for (value, arm), mean in model.marginal_means("arm", by, at)["estimate"].items():
            predicted = model.predict(table.assign(arm=arm, **{by: value}))
            assert_allclose(mean, stats.gmean(predicted, weights=weight))


def test_an_empty_cell_leaves_only_its_own_means_open(table):
    with pytest.warns(UserWarning, match="cannot be estimated"):
        model = fit_exact("arm * C(season)", table.query("arm != 'a' or season != 2016"))
    assert model.marginal_means("arm")["flag"].tolist() == ["aliased", "", ""]
    assert model.contrasts("arm", by="season")["estimate"].isna().tolist() == [0, 0, 1, 1]
    assert model.anova()["df"].tolist() == [2, 1, 1]
    assert model.anova()["p_value"].notna().all()


def test_a_formula_equals_its_columns(study):
    options = {"random_effects": {"subject": ["distance"]}}
    model = CensoredTiterRegressor(formula="titer(pre) + arm * distance", **options)
    model.fit(study, study["post"])
    assert model.terms_ == ["titer(pre)", "arm[test]", "distance", "arm[test]:distance"]
    X = study[["pre", "arm", "distance", "subject"]].eval("both = (arm == 'test') * distance")
    plain = CensoredTiterRegressor(titer_covariates=["pre"], **options).fit(X, study["post"])
    assert_allclose(model.coef_, plain.coef_)
    assert_allclose(model.predict(X), plain.predict(X))
    assert model.anova()["residual_df"].tolist() == [435, 38, 38, 38]


@pytest.mark.parametrize("spline", ["cr", "bs"])
def test_it_clones_pickles_and_cross_validates(study, spline):
    model = CensoredTiterRegressor(formula=f"arm * {spline}(distance, df=4) + titer(pre)")
    y, folds = study["post"], GroupKFold(3)
    scores = cross_val_score(model, study, y, groups=study["strain"], cv=folds, error_score="raise")
    assert np.isfinite(scores).all()
    assert clone(model).fit_transform(study, y).shape == (len(study), 2)
    copy = pickle.loads(pickle.dumps(model.fit(study, y)))
    assert_allclose(copy.predict(study[:1]), model.predict(study)[:1])
    assert copy.marginal_means("arm").equals(model.marginal_means("arm"))


@pytest.mark.parametrize("name", ["dose (mg)", "1 / 0", "log", "x1", "a:b", "class", "âge"])
def test_column_names_are_data(table, name):
    model = fit_exact(f"arm * `{name}` + log(`{name}`)", table.rename(columns={"dose": name}))
    assert_allclose(model.coef_, fit_exact("arm * dose + log(dose)", table).coef_)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("arm * titer(pre)", {}, "only be a term on its own"),
        ("cr(titer(pre), df=3)", {}, "inside another function"),
        ("titer(pre) + arm:log2(pre)", {}, "both inside titer"),
        ("arm", {"titer_covariates": ["pre"]}, r"write titer\(pre\)"),
        ("C(arm, Sum)", {}, "one column"),
        ("post ~ arm", {}, "right-hand side"),
        ("arm + (1 | subject)", {}, "random_effects"),
        ("arm - 1", {}, "intercept"),
        ("arm +* (", {}, "Cannot read"),
        ("2:arm", {}, "uses no column"),
        ("sex", {}, "formula names 'sex'"),
        ("log(arm)", {}, "needs numbers"),
        ("log(distance)", {}, "not a finite number in 40 rows"),
        ("cr(distance)", {}, "Cannot compute"),
        ("I(distance - distance.mean())", {}, "not one of"),
        ("I(distance[0])", {}, "more than arithmetic"),
        ("post", {"titer": "post"}, "in both titer and formula"),
        ("exp(distance)", {"random_effects": {"subject": ["distance"]}}, "terms of the formula"),
        (["arm"], {}, "must be text"),
    ],
)
def test_refusals(study, formula, options, message):
    with pytest.raises(ValueError, match=message):
        CensoredTiterRegressor(formula=formula, **options).fit(study, study["post"])


def test_new_rows_are_checked(table):
    model = fit_exact("C(season) * cr(age, df=3)", table)
    with pytest.raises(ValueError, match="fitted with the levels"):
        model.predict(table.assign(season=2017))
    with pytest.raises(ValueError, match="missing"):
        model.predict(table.assign(age=np.nan))

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skbiomark import QuanticoRegressor


def assert_near_truth(model, X, atol=0.3):
    assert np.sqrt(np.mean((model.predict(X) - X["a"] * (2 + X["m"])) ** 2)) < atol


def test_constant_columns_are_named_and_have_no_effect(small, model):
    X, y = small
    X = X.assign(b=0.1, k=7, site="A")
    with pytest.warns(UserWarning, match="Constant columns have no effect: 'b', 'site', 'k'"):
        model.fit(X, y)
    assert (model.transform(X)[:, 1] == 0).all()
    assert_near_truth(model, X.assign(b=5.0, k=0))


def test_repeated_columns_are_named_and_share_the_effect(small, model):
    X, y = small
    X = X.assign(b=X["a"], k=1 - 3 * X["m"])
    with pytest.warns(UserWarning, match=r"\('a', 'b'\), \('m', 'k'\)"):
        model.fit(X, y)
    assert_near_truth(model, X)
    assert_allclose(model.level1_probabilities(X).mean(), 0.6, atol=0.3)


def test_more_terms_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 60))
    model = QuanticoRegressor(level2=range(56, 60), random_state=0)
    chance = model.fit(X, 3 * X[:, 7] + rng.normal(size=40)).level1_probabilities(X).mean()
    assert chance.index[chance > 0.5].tolist() == ["7@0.5"]


def test_tied_responses(small, model):
    X, y = small
    assert_near_truth(model.fit(X, y.round()), X)
    mostly_zero = (y - y.quantile(0.7)).clip(lower=0)
    assert_allclose(model.set_params(quantiles=0.2).fit(X, mostly_zero).predict(X), 0, atol=0.02)


def test_a_response_without_noise_or_with_a_wild_value(small, model):
    X, y = small
    slopes = model.fit(X, 2 * X["a"] + 0.02 * X["b"]).transform(X)
    assert_allclose(slopes.mean(axis=0), [2, 0.02], atol=0.002)
    assert_near_truth(model.fit(X, y.mask(y.index == 3, 1e9)), X)


def test_units_and_order_do_not_matter(small, model):
    X, y = small
    fitted, slopes = model.fit(X, y).predict(X), model.transform(X)
    error = np.ptp(model.credible_band(X), axis=0) / 4
    rescaled = X * [1e5, 1e-5, -1e5, 1e-5] + [7e5, 0, 3, 1]
    rows = np.random.default_rng(0).permutation(len(X))
    model.fit(rescaled.iloc[rows, ::-1], (1e6 + 1e3 * y).iloc[rows])
    assert (np.abs((model.predict(rescaled) - 1e6) / 1e3 - fitted) < 0.4 * error).all()
    assert_allclose(model.transform(rescaled)[:, 1] * 1e5 / 1e3, slopes[:, 0], atol=0.05)


def test_new_patients_beyond_the_training_range_get_a_wider_band(small, model):
    X, y = small
    new = pd.DataFrame({"a": [1.0, 4, 1], "b": 1.0, "m": [1.0, 1, 3], "k": 1.0})
    assert_near_truth(model.fit(X, y), new, atol=0.5)
    width = np.ptp(model.credible_band(new), axis=0)
    assert width[1:].min() > 2 * width[0]


def test_the_lung_data_run_as_they_are(shared):
    X = pd.read_csv(shared / "data/quantico/lung_synthetic.csv").sample(frac=1, random_state=0)
    y = X.pop("CD8")
    model = QuanticoRegressor(
        quantiles=[0.25, 0.5, 0.75], level1=["tcr1", "tcr2", "tcr3", "tcr4"], random_state=0
    ).fit(X, y)
    below = (y.to_numpy()[:, None] < model.predict(X)).mean(axis=0)
    assert_allclose(below, model.quantiles, atol=2 * np.sqrt(0.25 * 0.75 / len(y)))
    assert model.level1_probabilities(X).mean().idxmax().startswith("tcr3")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"quantiles": q}, "strictly between 0 and 1") for q in (0, 1, [0.5, 90], np.nan, "a")),
        *(({"quantiles": q}, "increasing list") for q in ([], [0.9, 0.1], [0.5, 0.5])),
        ({"level1": ["a", "z"]}, "level1 names 'z'"),
        ({"level2": "z"}, "level2 names 'z'"),
        ({"level2": {"a": ["z"]}}, r"level2\['a'\] names 'z'"),
        ({"level1": ["a"], "level2": {"b": ["m"]}}, "keys of level2 must be in level1"),
        ({"level1": ["a", "m"]}, "'m' is in Level 1 and Level 2"),
        ({"level1": ["a", "a"]}, "'a' more than once"),
        ({"level2": list("abmk")}, "must be Level 1"),
        ({"lognormal_cdf": ["m"]}, "lognormal_cdf names 'm'"),
        ({"linear_only": ["a"]}, "linear_only names 'a'"),
        *(({"threshold": value}, "threshold must") for value in (-1, "auto", True, np.inf)),
        ({"threshold_mean": 0}, "threshold_mean must be positive"),
        ({"laplace_scale": 1}, "laplace_scale must"),
        ({"max_draws": 2}, "max_draws must"),
    ],
)
def test_bad_parameters(small, model, options, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(*small)


def test_bad_data(small, model):
    X, y = small
    for table, response, message in [
        (X.assign(m=X["m"].mask(X.index < 2)), y, "'m' .* missing .* for 2 subjects"),
        (X.assign(a=X["a"].astype("Float64").mask(X.index < 1)), y, "'a' .* missing"),
        (X.assign(a=np.inf), y, "'a' is infinite"),
        (X, y.mask(y.index == 4), "y is missing"),
        (X, y * 0 + 3, "y is 3 for every subject"),
        (X[:4], y[:4], "At least 5 subjects"),
        (X.rename(index=str), y.rename(index=str)[::-1], "labelled differently"),
        (X.rename(columns={"b": "a"}), y, "more than one column named 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(table, response)
    with pytest.raises(ValueError, match=r"leave 'b' out .* zero or negative"):
        model.set_params(lognormal_cdf=True).fit(X.assign(b=X["b"] - 1), y)


def test_bad_new_data(paper):
    model, X = paper.model, paper.X
    for call, message in [
        (lambda: model.predict(X.drop(columns="M2")), "Missing columns: .'M2'"),
        (lambda: model.predict(X.to_numpy()), "no column names"),
        (lambda: model.transform(X.assign(T1=np.nan)), "'T1' .* missing"),
        (lambda: model.credible_band(X, level=95), "level must be"),
        (lambda: model.level2_table(fdr=20), "fdr must be"),
        (lambda: model.coefficient_function("M1", "T1"), "level1 must be one of"),
        (lambda: model.coefficient_function("T1", "M1", values=[]), "values is empty"),
        (lambda: model.outliers(X, whisker=-1), "whisker must"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_cap_and_a_quantile_beyond_the_data_give_warnings(small, model):
    with pytest.warns(ConvergenceWarning, match="cap of 20 draws"):
        model.set_params(max_draws=20).fit(*small)
    assert not model.converged_
    with pytest.warns(ConvergenceWarning), pytest.warns(UserWarning, match="beyond quantile 0.999"):
        model.set_params(quantiles=0.999).fit(*small)

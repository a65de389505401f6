import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skbiomark import CensoredTiterRegressor
from skbiomark.datasets import make_titer_study
from skbiomark.titer import parse_titers


def test_missing_titers_are_left_out_with_one_warning(study):
    X, y = study[["distance", "pre"]].astype({"pre": object}), study["post"].astype(object)
    y.iloc[:3], X.iloc[2:5, 1], X.iloc[0, 0] = ["ND", None, "*"], "NT", np.nan
    model = CensoredTiterRegressor(titer_covariates=["pre"])
    with pytest.warns(UserWarning, match="Left out 5 rows of 440") as caught:
        coef = model.fit(X, y).coef_
    assert [warning.filename for warning in caught] == [__file__]
    assert model.n_titers_ == 435
    assert_allclose(coef, model.fit(X[5:], y[5:]).coef_)
    with pytest.warns(UserWarning, match="lack 3 titers"):
        assert np.isfinite(model.predict(X[1:])).all()


@pytest.mark.filterwarnings("ignore:.*draws diverged")  # the posterior is a ridge
@pytest.mark.parametrize("options", [{}, {"random_effects": ["subject"]}, {"method": "bayes"}])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["<10"], "Every titer in y is censored below"),
        ([">=1280"], "censored above"),
        (["<10", ">=1280", "<10"], "do not determine"),
        (["<10", ">=10", "<10"], "do not determine"),
        ([40], "do not determine"),
        ([40, 80, 80], "do not determine"),
        ([5, 5, 10], "do not determine"),
        (["ND"], "all are missing"),
    ],
)
def test_titers_that_determine_nothing(study, distribution, options, values, message):
    X = study[["distance", *options.get("random_effects", [])]]
    with pytest.raises(ValueError, match=message):
        CensoredTiterRegressor(distribution=distribution, **options).fit(
            X, np.resize(np.array(values, object), len(X))
        )


@pytest.mark.parametrize(
    "options", [{}, {"random_effects": ["subject"]}, {"titer_covariates": ["pre"]}]
)
@pytest.mark.parametrize(
    ("arm", "value"), [("test", "<10"), ("control", "<10"), ("test", ">=1280")]
)
def test_a_group_wholly_beyond_a_limit(study, distribution, options, arm, value):
    others = [name for names in options.values() for name in names]
    y = study["post"].astype(object).mask(study["arm"] == arm, value)
    model = CensoredTiterRegressor(distribution=distribution, **options)
    with pytest.warns(ConvergenceWarning, match=r"do not bound.*arm\[test\]"):
        table = model.fit(study[["distance", "arm", *others]], y).summary()
    assert model.separated_
    assert table.index[table["flag"] == "separated"].tolist() == ["intercept"] * (
        arm == "control"
    ) + ["arm[test]"]
    assert table["p_value"].isna().equals(table["flag"] == "separated")
    assert abs(table["estimate"]).max() < 20
    rest = study[study["arm"] != arm]
    slope = model.fit(rest[["distance", *others]], rest["post"]).coef_[0]
    assert_allclose(table.loc["distance", "estimate"], slope, rtol=0.03)


def test_pre_titers_wholly_below_the_limit(study):
    model, X = CensoredTiterRegressor(titer_covariates="pre"), study[["arm", "pre"]]
    with pytest.raises(ValueError, match="column 'pre' is censored below"):
        model.fit(X.assign(pre=5), study["post"])
    with pytest.warns(ConvergenceWarning, match="In 'pre', a group"):
        model.fit(X.assign(pre=X["pre"].mask(X["arm"] == "test", 5)), study["post"])
    assert abs(model.coef_).max() < 10


def test_collinear_columns(study):
    X = study[["distance"]].assign(twice=2 * study["distance"] + 1, constant=3)
    with pytest.warns(UserWarning, match="'twice', 'constant' cannot be estimated"):
        model = CensoredTiterRegressor().fit(X, study["post"])
    assert model.summary()["flag"].tolist() == ["", "", "aliased", "aliased"]
    assert_allclose(
        model.predict(X),
        CensoredTiterRegressor().fit(X[["distance"]], study["post"]).predict(X[["distance"]]),
    )


@pytest.mark.parametrize("structure", [["copy"], {"copy": ["distance"]}, ["copy", "twin"]])
def test_a_variance_at_zero(study, distribution, structure):
    table = pd.concat(
        [study[:60].assign(copy=k // 2, twin=k % 2) for k in range(8)], ignore_index=True
    )
    model = CensoredTiterRegressor(distribution=distribution, random_effects=structure, uloq=np.inf)
    with pytest.warns(UserWarning, match="zero variance"):
        model.fit(table[["distance", *structure]], table["post"])
    plain = CensoredTiterRegressor(distribution=distribution, uloq=np.inf).fit(
        table[["distance"]], table["post"]
    )
    assert model.singular_
    assert not any(model.random_sd_.values())
    assert_allclose(
        model.summary()[["estimate", "se"]], plain.summary()[["estimate", "se"]], rtol=1e-3
    )


def test_units_orders_and_spellings_do_not_matter(distribution):
    options = {
        "random_effects": {"subject": ["distance"], "strain": []},
        "titer_covariates": ["pre"],
    }
    study = make_titer_study(30, slope_sd=2, strain_sd=1, random_state=0)
    X, y = study[["distance", "arm", "pre", "subject", "strain"]], study["post"]
    model = CensoredTiterRegressor(distribution=distribution, **options)
    expected = model.fit(X, y).predict(X)
    other = X.assign(distance=1e6 * X["distance"] + 1e9, pre="1:" + X["pre"].astype(str)).iloc[
        ::-1, ::-1
    ]
    assert_allclose(
        model.fit(other, parse_titers(y[::-1])).predict(other)[::-1], expected, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distribution": "weibull"}, "distribution"),
        ({"method": "map"}, "method"),
        ({"lod": [10, 20]}, "one number"),
        ({"threshold": 0}, "threshold"),
        ({"random_effects": ["donor"]}, "not a column"),
        (
            {"random_effects": {"subject": ["pre"]}, "titer_covariates": ["pre"]},
            "ordinary covariates",
        ),
        ({"random_effects": ["subject"], "cluster": "arm"}, "Set one"),
        ({"random_effects": ["latent_pre"]}, "repeated rows"),
        ({"random_effects": ["season"]}, "several levels"),
        ({"random_effects": ["subject", "arm"], "n_nodes": 5}, "Laplace"),
        ({"random_effects": ["subject"], "n_nodes": 10**6}, "too many"),
        ({"cluster": "season"}, "more than one cluster"),
        ({"cluster": "subject", "method": "bayes"}, "random_effects instead"),
        ({"titer": "pre", "titer_covariates": ["pre"]}, "in both"),
    ],
)
def test_bad_parameters(study, options, message):
    with pytest.raises(ValueError, match=message):
        CensoredTiterRegressor(**options).fit(
            study[["subject", "arm", "season", "pre", "latent_pre"]], study["post"]
        )


def test_bad_data(study):
    X, y = study[["distance", "subject"]], study["post"]
    model = CensoredTiterRegressor(random_effects=["subject"])
    for bad_X, bad_y, message in [
        (X, y.sort_index(), "labelled differently"),
        (X, y.to_numpy()[1:], "inconsistent"),
        (X, study[["pre", "post"]], "name them 'lower' and 'upper'"),
        (X, study[["pre", "post"]].to_numpy(), "lower and upper bounds"),
        (X, study[["pre", "post", "post"]], "one column"),
        (X, y.astype(object).mask(y.index == 7, datetime.time(1, 40)), r"row 7\).*time"),
        (X, y * 0.8, "Set lod"),
        (X.assign(distance=X["distance"].mask(X.index < 2)), y, "missing.*2 subjects"),
        (X.assign(subject=X["subject"].mask(X.index < 2)), y, "missing for 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad_X, bad_y)
    with pytest.raises(ValueError, match="astype"):
        model.fit(X, y).predict(X.assign(subject=1))
    with pytest.raises(ValueError, match=r"Missing columns: \['subject'\]"):
        model.predict(X[["distance"]])


def test_too_many_crossed_effects_are_refused():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.arange(12000) // 2, "b": np.arange(12000) % 6000})
    with pytest.raises(ValueError, match="5,000 effects"):
        CensoredTiterRegressor(random_effects=["a", "b"], uloq=np.inf).fit(
            X, 10 * 2 ** rng.integers(6, size=12000)
        )


@pytest.mark.filterwarnings("ignore:.*draws diverged")  # the posterior is a ridge
@pytest.mark.parametrize("options", [{}, {"random_effects": ["subject"]}, {"method": "bayes"}])
def test_a_seronegative_indicator_beside_its_titer_is_flagged(study, options):
    X = study[["distance", "pre", *options.get("random_effects", [])]]
    X = X.assign(seronegative=study["pre"] < 10)
    with pytest.warns(ConvergenceWarning, match="flags it as 'prior'"):
        model = CensoredTiterRegressor(titer_covariates=["pre"], **options).fit(X, study["post"])
    table = model.summary()
    assert table["flag"].tolist() == ["", "", "", "prior"]
    for column in ("lower", "upper", "p_value"):
        assert table[column].isna().tolist() == [False, False, False, True]

"""Agreement with R, and the eight public data sets."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skbiomark import CensoredTiterRegressor
from skbiomark.titer import geometric_mean_titer, parse_titers, vaccine_response

COVARIATES = ["d_cartographic", "age"]


@pytest.fixture(scope="module")
def uga(read_titer_file):
    return read_titer_file("ugafluvac.csv.gz")


@pytest.fixture(scope="module")
def rows(uga):
    return uga.query("subtype == 'H3N2' and season == 2016").sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def references(shared):
    return json.loads((shared / "reference/titer_fits.json").read_text())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lognormal", {}),
        ("gamma", {"distribution": "gamma"}),
        ("lognormal_subject_intercept", {"random_effects": ["subject"]}),
        ("lognormal_crossed_laplace", {"random_effects": ["subject", "strain"], "uloq": 2560}),
    ],
)
def test_reference_fits(rows, references, name, options):
    X, expected = rows[COVARIATES + options.get("random_effects", [])], references[name]
    model = CensoredTiterRegressor(**options).fit(X, rows["post"])
    table = model.summary()
    assert (abs(table["estimate"] - expected["coef"]) < 0.001 * table["se"]).all()
    assert_allclose(table["se"], expected.get("se", table["se"]), rtol=1e-3)
    assert_allclose(model.log_likelihood_, expected["log_likelihood"], rtol=0, atol=1e-3)
    spread = "shape" if name == "gamma" else "sigma"
    assert_allclose(getattr(model, f"{spread}_"), expected[spread], rtol=1e-4)
    for factor in options.get("random_effects", []):
        assert_allclose(model.random_sd_[factor], expected[f"{factor}_sd"], rtol=1e-4)


def test_cluster_robust_errors(rows, references):
    named = CensoredTiterRegressor(cluster="subject").fit(
        rows[[*COVARIATES, "subject"]], rows["post"]
    )
    passed = CensoredTiterRegressor().fit(rows[COVARIATES], rows["post"], groups=rows["subject"])
    expected = references["lognormal"]["se_clustered_by_subject"]
    assert_allclose(named.summary()["se"], expected, rtol=0.005)
    assert named.summary().equals(passed.summary())
    assert named.n_subjects_ == 328


def test_influenza_b_measurements_that_appear_twice(uga):
    with pytest.warns(UserWarning, match="1,112 duplicate rows"):
        vaccine_response(
            uga["pre"], uga["post"], subject=uga["subject"], key=uga[["season", "strain"]]
        )


@pytest.mark.parametrize(
    ("name", "index", "counts"),
    [
        ("smith_h3n2_wide.csv", 0, (17352, 937, 0)),
        ("hanam_h3n2_wide.csv", [0, 1], (6871, 3046, 93)),
        ("innsbruck_sars2_wide.csv", 0, (808, 881, 0)),
    ],
)
def test_wide_data_sets_fit(read_titer_file, name, index, counts, distribution):
    options = {"reading": "exact"} if "innsbruck" in name else {}
    bounds = parse_titers(read_titer_file(name, index_col=index), **options)
    lower, upper = bounds["lower"], bounds["upper"]
    assert (lower.isna().sum(), (lower == 0).sum(), np.isinf(upper).sum()) == counts
    X = pd.DataFrame({"row": bounds.index.codes[0], "column": bounds.index.codes[-1]})
    model = CensoredTiterRegressor(distribution=distribution, random_effects=["row", "column"])
    with pytest.warns(UserWarning, match=f"Left out {counts[0]:,} rows") as caught:
        model.fit(X, bounds)
    assert len(caught) == 1
    assert model.converged_
    assert 2 < model.intercept_ < 10


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    ("name", "titer", "columns", "options"),
    [
        (
            "bedford_h3n2_long.csv.gz",
            "titer",
            ["virusYear", "source"],
            {"random_effects": "source"},
        ),
        ("yale_hai.csv", "post", ["age_group", "pre"], {"lod": 8, "titer_covariates": ["pre"]}),
        ("hk_polio_neut.csv", "pv3", ["years_since_dose"], {"lod": 8}),
        ("fox_lepto_log2.csv", "pomona", ["day"], {"lod": 100, "log2_codes": True}),
        ("fox_lepto_log2.csv", "autumnalis", ["day"], {"lod": 100, "log2_codes": True}),
    ],
)
def test_long_data_sets_fit_once_stated(
    read_titer_file, name, titer, columns, options, distribution
):
    table = read_titer_file(name)
    model = CensoredTiterRegressor(distribution=distribution, **options)
    assert model.fit(table[columns], table[titer]).converged_
    assert np.isfinite(model.summary()["p_value"]).all()
    if "lod" in options:
        for call in (
            parse_titers,
            geometric_mean_titer,
            lambda y: CensoredTiterRegressor().fit(table[[]], y),
        ):
            with pytest.raises(ValueError, match=r"Set lod.*log2_codes=True"):
                call(table[titer])


def test_continuous_data_and_id_columns_are_refused(read_titer_file):
    with pytest.raises(ValueError, match="reading='exact'"):
        parse_titers(read_titer_file("innsbruck_sars2_wide.csv", index_col=0))
    with pytest.raises(ValueError, match="'subject', 'year'"):
        parse_titers(read_titer_file("hanam_h3n2_wide.csv"))


def test_formula_means_and_tests_equal_survreg_s(uga):
    """The R code is in benchmarks/titer/margins.py."""
    formula = "sex * age + C(season) + subtype * cr(d_cartographic, df=4)"
    model = CensoredTiterRegressor(formula=formula).fit(uga, uga["post"])
    assert_allclose(model.log_likelihood_, -99965.1235734, rtol=1e-10)
    table = pd.concat([model.marginal_means("sex"), model.contrasts("sex")])
    expected = [
        [56.28570995, 55.50937710, 57.07290029],
        [65.78268065, 64.47023593, 67.12184331],
        [1.168727919, 1.140370296, 1.197790712],
    ]
    assert_allclose(table[["estimate", "lower", "upper"]], expected, rtol=1e-6)
    wald = [157.340256, 1314.636435, 263.736449, 3471.967005, 18522.66514, 18.47533958, 451.4131474]
    assert_allclose(model.anova()["statistic"], wald, rtol=1e-6)

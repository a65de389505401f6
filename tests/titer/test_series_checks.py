"""Titers must fit their dilution series, in the estimator, the reports and the parser alike."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from skbiomark import CensoredTiterRegressor
from skbiomark.titer import geometric_mean_titer, parse_titers, seroprotection, vaccine_response


def dilute(mean, sd=1.5, n=300, *, lod=10, fold=2, negative=0, top=np.inf, seed=0):
    """`mean` and `sd` are in doublings from a titer of 10."""
    latent = 10 * 2 ** np.random.default_rng(seed).normal(mean, sd, n)
    titers = np.minimum(lod * float(fold) ** np.floor(np.log(latent / lod) / np.log(fold)), top)
    return pd.Series(titers, dtype=object).mask(latent < lod, negative)


def fit(titers, **options):
    return CensoredTiterRegressor(**options).fit(covariate(titers), titers)


def covariate(titers):
    return pd.DataFrame({"x": np.cos(np.arange(len(titers)))}, titers.index)


def fit_as_covariate(titers, **options):
    bounds = parse_titers(dilute(3, n=len(titers), seed=1))
    model = CensoredTiterRegressor(titer_covariates=["pre"], **options)
    return model.fit(titers.to_frame("pre"), bounds)


def with_cells(titers, *cells):
    return pd.concat([titers, pd.Series(cells, dtype=object)], ignore_index=True)


def means_of(n_repeats, is_geometric, n=400):
    rng = np.random.default_rng(n_repeats)
    steps = np.floor(rng.normal(rng.normal(2, 2, n), 0.5, (n_repeats, n))).clip(-1)
    return pd.Series(10 * (2 ** steps.mean(0) if is_geometric else (2**steps).mean(0)))


CODES = pd.Series(np.random.default_rng(0).normal(4.5, 2, 300).astype(int).clip(0))
CONTINUOUS = pd.Series(10 * 2 ** np.random.default_rng(0).normal(5, 1.5, 300))
# The titers, the keywords given, the refusal, and the keywords that settle it.
FAULTS = {
    **{
        f"{negative} below 40": (dilute(2, lod=40, negative=negative), {}, "Set lod", {"lod": 40})
        for negative in ("NEG", 0, "<LLOQ", 1)
    },
    "NEG below 20": (dilute(1, lod=20, negative="NEG"), {}, "Set lod", {"lod": 20}),
    "NEG beside <40": (with_cells(dilute(6, 1), "NEG", "<40"), {}, "Set lod", {"lod": 40}),
    "four-fold": (dilute(4, 2, fold=4), {}, "fold=4", {"fold": 4}),
    "four-fold, stated": (dilute(4, 2, fold=4), {"lod": 10, "fold": 2}, "fold=4", {"fold": 4}),
    "four-fold with means": (with_cells(dilute(4, 2, fold=4), 20, 80), {}, "fold=4", {"fold": 4}),
    "three-fold": (dilute(4, 2, fold=3), {"lod": 10}, "fold", {"fold": 3}),
    "three-fold, low": (dilute(0, fold=3, negative=5), {"lod": 10}, "fold=3", {"fold": 3}),
    "two-fold as three": (dilute(4), {"lod": 10, "fold": 3}, "fold", {"fold": 2}),
    "another lod": (dilute(3, lod=8), {"lod": 10}, "Set lod", {"lod": 8}),
    "codes": (CODES, {"lod": 10}, "log2_codes=True", {"log2_codes": True}),
    "codes below lod": (CODES, {"lod": 100}, "log2_codes=True", {"log2_codes": True}),
    "continuous": (CONTINUOUS, {"lod": 10}, "reading='exact'", {"reading": "exact"}),
    "pile": (dilute(5.8, 2, top=1280), {}, "uloq=1280.*np.inf", {"uloq": 1280}),
    "pile, no limit": (dilute(5.8, 2, top=1280), {}, "uloq=1280", {"uloq": np.inf}),
    "pile of codes": (CODES.clip(0, 5), {"lod": 10, "log2_codes": True}, "uloq=160", {"uloq": 160}),
    "exact pile": (CONTINUOUS.clip(0, 900), {"reading": "exact"}, "uloq=900", {"uloq": 900}),
}


@pytest.mark.parametrize("read", [parse_titers, geometric_mean_titer, fit, fit_as_covariate])
@pytest.mark.parametrize(("titers", "given", "message", "remedy"), FAULTS.values(), ids=FAULTS)
def test_a_refusal_names_the_keyword_that_settles_it(read, titers, given, message, remedy):
    with pytest.raises(ValueError, match=message):
        read(titers, **given)
    read(titers, **given | remedy)


@pytest.mark.parametrize("read", [parse_titers, geometric_mean_titer, fit])
@pytest.mark.parametrize(
    "titers", [dilute(2, n=30), dilute(2), means_of(2, True), means_of(3, False)]
)
@pytest.mark.parametrize("strays", [[999], [999] * 20, ["9999"], [14611, 29221, 45585], [40.8]])
def test_numbers_that_no_repeats_average_to(read, titers, strays):
    with pytest.raises(ValueError, match=rf"{strays[0]}.*rows? {len(titers)}.*no repeats"):
        read(with_cells(titers, *strays))


def test_a_limit_per_titer_makes_a_series_of_each():
    titers, lod = with_cells(dilute(2), 1024, 4096), [10] * 300 + [8] * 2
    assert parse_titers(titers, lod=lod)["upper"].tolist()[-2:] == [2048, 8192]
    with pytest.raises(ValueError, match="fold=4"):
        parse_titers(with_cells(dilute(4, fold=4), 1024, 4096), lod=lod)


@pytest.mark.parametrize("n_repeats", [2, 3, 4])
@pytest.mark.parametrize("is_geometric", [True, False])
@pytest.mark.parametrize("written", ["{}", "{:.0f}", "{:.1f}", "{:.3g}"])
def test_means_of_repeats_read(n_repeats, is_geometric, written):
    titers = means_of(n_repeats, is_geometric).map(written.format)
    numbers = titers.astype(float)
    assert_allclose(parse_titers(titers)["lower"], numbers.where(numbers > 5, 0))


def test_the_mean_of_three_repeats_reaches_its_threshold():
    titers = ["20/40/80", "20/20/160", "10/80/80", "20/20/40", "<10", 10, 160, 640]
    with pytest.warns(UserWarning, match="inside a dilution step"):
        assert seroprotection(titers)["estimate"].iloc[0] == 5 / 8


def test_honest_samples_are_seldom_refused():
    rng, n_refused = np.random.default_rng(0), 0
    for seed in range(1000):
        titers = dilute(
            rng.uniform(-1, 6),
            rng.uniform(0.7, 3),
            int(12 * 400 ** rng.random()),
            negative=5,
            seed=seed,
        )
        try:
            parse_titers(titers)
        except ValueError:
            n_refused += 1
    assert n_refused < 5


def test_non_responders_read_but_draw_a_warning_without_a_limit():
    responders = dilute(6, 1)
    with pytest.warns(UserWarning, match="50 negatives with no limit"):
        assumed = parse_titers(with_cells(responders, *["NEG"] * 50))
    assert assumed.equals(parse_titers(with_cells(responders, *["NEG"] * 50), lod=10))
    assert assumed.equals(parse_titers(with_cells(responders, *["<10"] * 50)))


def test_one_column_shows_the_limits_of_another():
    low, high = dilute(2, top=40), dilute(2, lod=40, seed=1)
    for column in (low, high):
        with pytest.raises(ValueError, match=r"Set lod|set uloq"):
            parse_titers(column)
    model = CensoredTiterRegressor(titer_covariates=["pre"]).fit(low.to_frame("pre"), high)
    assert model.n_titers_ == 300
    assert vaccine_response(low, high)["n_titers"].eq(300).all()


def test_limits_may_be_narrower_than_the_assay_s():
    titers = dilute(1, 1, n=2000)
    assert (parse_titers(titers, lod=40)["upper"] == 40).equals(titers < 40)
    assert np.isinf(parse_titers(titers, uloq=20)["upper"]).equals(titers >= 20)


def test_a_marked_ceiling_needs_no_keyword():
    bounds = parse_titers(dilute(5.8, 2, top=1280).replace(1280, ">=1280"))
    assert 0.2 < np.isinf(bounds["upper"]).mean() < 0.35


def test_copies_of_a_subject_s_titer_count_once():
    titers = pd.Series([10, 20, 20, 40, 40, 40, 80, 80, 160, 160]).repeat(30)
    ids, plain = titers.index.to_numpy(), titers.reset_index(drop=True)
    with pytest.raises(ValueError, match="pile up"):
        parse_titers(plain)
    assert len(parse_titers(titers)) == 300
    model = CensoredTiterRegressor().fit(covariate(plain), plain, groups=ids)
    assert model.n_subjects_ == 10


def test_new_rows_are_judged_with_the_fitted_ones():
    model = fit(dilute(3, 2))
    for cells in ([160] * 30 + [80, 40] * 9, [10, 40, 160] * 9, [0, 80, 160] * 20, [28.3] * 30):
        titers = pd.Series(cells)
        assert np.isfinite(model.score(covariate(titers), titers))
    for titers, message in [(pd.Series([999]), "no repeats"), (CODES, "log2_codes")]:
        with pytest.raises(ValueError, match=message):
            model.score(covariate(titers), titers)


def test_no_limit_lists_the_titers_that_were_seen():
    titers = dilute(2)
    chances = fit(titers, uloq=np.inf).titer_probabilities(covariate(titers))
    assert chances.equals(fit(titers).titer_probabilities(covariate(titers)))


def test_cross_validation_over_sources_with_their_own_series(read_titer_file):
    table = read_titer_file("bedford_h3n2_long.csv.gz")
    folds = [(table.index.drop(rows), rows) for rows in table.groupby("source").groups.values()]
    scores = cross_val_score(
        CensoredTiterRegressor(),
        table[["virusYear"]],
        table["titer"],
        cv=folds,
        error_score="raise",
    )
    assert np.isfinite(scores).all()


def test_the_right_values_once_the_series_is_stated(shared):
    table = pd.read_csv(shared / "cases/titers_neg_from_40.csv")
    with pytest.raises(ValueError, match="Set lod"):
        CensoredTiterRegressor().fit(table[["x"]], table["titer"])
    model = CensoredTiterRegressor(lod=40).fit(table[["x"]], table["titer"])
    assert_allclose(model.coef_, 0.50, atol=0.005)

    titers = pd.read_csv(shared / "cases/titers_fourfold.csv")["titer"]
    with pytest.raises(ValueError, match="fold=4"):
        geometric_mean_titer(titers)
    assert_allclose(geometric_mean_titer(titers, fold=4)["estimate"].iloc[1], 121.0, atol=0.05)

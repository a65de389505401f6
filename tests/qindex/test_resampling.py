import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import false_discovery_control
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from skbiomark import QuantileIndexRegressor
from skbiomark._core.inputs.outcomes import Outcome, read_outcome
from skbiomark._ext.qindex.splits import deal_outcomes
from skbiomark.cells import CellQuantiles, cell_quantiles, nest_cells
from skbiomark.datasets import make_cell_cohort
from skbiomark.qindex import (
    OptimalCutpoint,
    OptimalQuantile,
    QuantileIndexClassifier,
    cross_fit_test,
    effect_table,
    optimism_corrected_effect,
    screen_markers,
)
from skbiomark.qindex.solver._regression import Adjustment
from skbiomark.qindex.validation._procedure import Procedure
from skbiomark.qindex.validation._resampling import NullModel, monte_carlo_p_value, pivot_interval

FEW = {"n_resamples": 19, "random_state": 0}


def test_the_effect_is_that_of_the_cross_fitted_index(Index, cohort, family):
    X, y = cohort.Q.join(cohort.other).join(cohort.covariates), cohort.y[family]
    model = Index(family=family)
    table = cross_fit_test(model, X, y, **FEW)
    assert not hasattr(model, "markers_")
    features = model.set_output(transform="pandas").fit_transform(X, y)
    expected = effect_table(features, y, cohort.covariates, family=family)
    assert_array_equal(table.index, expected.index)
    assert_allclose(table["effect"], expected["effect"], rtol=1e-6)
    assert_array_equal(table["direction"], model.signs_)
    first = table.iloc[0]
    if Index is not QuantileIndexRegressor:  # the cohort's signal is not linear
        assert first["p_value"] == 0.05
        assert first["concordance"] > 0.6
    assert first["lower"] < first["effect"] < first["upper"]


def test_a_protective_marker_mirrors_a_harmful_one(cohort):
    y = cohort.y["binomial"]
    folds = list(KFold(5).split(y))
    up, down = (
        cross_fit_test(QuantileIndexClassifier(cv=folds), cohort.Q, labels, **FEW).iloc[0]
        for labels in (y, ~y)
    )
    assert_allclose([up["z"], up["effect"]], [down["z"], 1 / down["effect"]], rtol=1e-5)
    assert up["direction"] == -down["direction"]
    assert down["lower"] < down["effect"] < down["upper"]


def test_batches_are_refitted_as_single_outcomes_are(Index, cohort):
    procedure = Procedure.of([Index()], Index()._read_cohort(cohort.Q, cohort.y["cox"]))
    outcomes = [procedure.null_model.draw(np.random.default_rng(seed)) for seed in range(3)]
    for found, outcome in zip(procedure.out_of_fold(outcomes), outcomes, strict=True):
        y = np.rec.fromarrays([outcome.response, outcome.time])
        expected = Index(cv=procedure.folds, adjust_sign=False).fit_transform(cohort.Q, y)
        assert_allclose(found.T, expected, atol=1e-9)
        for _, test in procedure.folds:
            assert sorted(outcome.time[test]) == sorted(procedure.outcome.time[test])


@pytest.mark.parametrize("model", [OptimalCutpoint(), OptimalQuantile(n_splits=3)])
def test_splits_are_tested_too(cohort, model):
    x = cohort.Q[["A@0.5"]]
    y = cohort.y["gaussian"] / 4 - 2 * (x["A@0.5"] > 0)
    row = cross_fit_test(model, x, y, **FEW).iloc[0]
    assert (row["p_value"], row["direction"]) == (0.05, -1)
    assert row["lower"] < row["effect"] < row["upper"] < -1


def test_null_outcomes_keep_the_covariate_and_lose_the_marker(make_cohort, family):
    cohort, rng = make_cohort(400), np.random.default_rng(0)
    outcome = read_outcome(cohort.y[family], cohort.Q.index, family)
    known, marker = cohort.signal + rng.normal(size=400) / 2, cohort.signal[None]
    adjustment, alone = Adjustment.of(known[:, None]), Adjustment.of(np.empty((400, 0)))
    null = NullModel(adjustment, outcome)
    draws = [null.draw(rng) for _ in range(100)]
    kept = np.mean([alone.regress(known[None], drawn).coef for drawn in draws])
    assert_allclose(kept, alone.regress(known[None], outcome).coef[0], rtol=0.07)
    z = np.array([adjustment.regress(marker, drawn).z for drawn in draws])
    assert abs(z.mean()) < 0.4 < 3 < adjustment.regress(marker, outcome).z[0]


def test_null_counts_are_as_dispersed_as_the_real_ones():
    rng = np.random.default_rng(0)
    counts = Outcome("poisson", rng.negative_binomial(2, 0.2, 3000) * 1.0, np.ones(3000))
    drawn = NullModel(Adjustment.of(rng.normal(size=(3000, 1))), counts).draw(rng)
    assert_allclose(drawn.response.var(), counts.response.var(), rtol=0.2)


def test_dealing_agrees_with_a_plain_loop():
    rng = np.random.default_rng(0)
    event, queues = rng.random(40) < 0.5, [rng.permutation(40) for _ in range(2)]
    expected = {}
    for k, is_event in enumerate(event):
        expected[next(s for s in queues[int(not is_event)] if s not in expected)] = k
    assert deal_outcomes(event, *queues).tolist() == [expected[s] for s in range(40)]


def test_p_values_count_ties_and_the_observation():
    null = np.array([[1.0, 1], [2 - 1e-13, 1], [np.nan, 1]])
    assert_array_equal(monte_carlo_p_value(np.array([2, np.nan]), null), [0.5, np.nan])


@pytest.mark.parametrize("count", [9, 39, 199])
def test_pivot_intervals_cover(count):
    pivots = np.random.default_rng(0).normal(-0.5, 1.3, (count + 1, 1500))
    lower, upper = pivot_interval(2 * pivots[0], np.full(1500, 2), pivots[1:], 0.95)
    assert 0.93 < np.mean((lower < 0) & (upper > 0)) < 0.97


def test_results_do_not_depend_on_the_workers(cohort):
    X, y = cohort.Q.join(cohort.other), cohort.y["cox"]
    for function, arguments in {
        cross_fit_test: (QuantileIndexRegressor(), X, y),
        screen_markers: (QuantileIndexRegressor(), X, y),
        lambda *a, **k: optimism_corrected_effect(*a, n_bootstraps=60, **k): (X.iloc[:, -2:], y),
    }.items():
        one, two, other = (
            function(*arguments, n_resamples=49, random_state=seed, n_jobs=n_jobs)
            for seed, n_jobs in ((0, 1), (0, 2), (1, 1))
        )
        assert_frame_equal(one, two, check_exact=True)
        assert not one.equals(other)


def test_a_pipeline_may_start_from_cells():
    data = make_cell_cohort(80, n_cells=30, random_state=0)
    options = {"markers": ["marker"], "order": data.clinical.index}
    y, index = data.clinical["response"], QuantileIndexRegressor()
    pipeline = make_pipeline(CellQuantiles(), index)
    assert_frame_equal(
        cross_fit_test(pipeline, nest_cells(data.cells, **options), y, **FEW),
        cross_fit_test(index, cell_quantiles(data.cells, **options), y, **FEW),
    )


def test_what_cannot_be_resampled_is_refused(cohort):
    Q, y = cohort.Q, cohort.y["gaussian"]
    for model, error, message in [
        (LinearRegression(), TypeError, "not LinearRegression"),
        (QuantileIndexRegressor(cv=False), ValueError, "cv=False"),
        (QuantileIndexRegressor(cv=LeaveOneOut()), ValueError, "Lower cv"),
        (make_pipeline(TargetEncoder(), QuantileIndexRegressor()), ValueError, "need no outcome"),
    ]:
        with pytest.raises(error, match=message):
            cross_fit_test(model, Q, y)


def test_separation_is_flagged_and_still_tested(cohort):
    y = cohort.Q.mean(axis=1) > 0
    row = cross_fit_test(QuantileIndexRegressor(), cohort.Q, y, **FEW).iloc[0]
    assert "separated" in row["flag"]
    assert row["p_value"] == 0.05


def test_the_optimism_is_that_of_a_plain_bootstrap(cohort, family):
    x, y, age = cohort.Q[["A@0.6"]], cohort.y[family], cohort.covariates[["age"]]
    options = {"family": family, "n_bootstraps": 5, **FEW}
    row = optimism_corrected_effect(x, y, age, **options).iloc[0]
    link = (lambda value: value) if family == "gaussian" else np.log

    def effect(cut, rows):
        high = cut.transform(x.iloc[rows])
        drawn = (each.iloc[rows].reset_index(drop=True) for each in (y, age))
        return link(effect_table(high, *drawn, family=family)["effect"].item())

    everyone, optimism = np.arange(150), []
    rng = np.random.default_rng([np.random.RandomState(0).randint(2**31 - 1), 1, 0])
    for rows in rng.integers(150, size=(5, 150)):
        cut = OptimalCutpoint(family=family).fit(x.iloc[rows], y.iloc[rows])
        optimism.append(effect(cut, rows) - effect(cut, everyone))
    cut = OptimalCutpoint(family=family).fit(x, y)
    apparent = effect(cut, everyone)
    assert row["cutoff"] == cut.cutoffs_.item()
    assert_allclose(link(row["apparent_effect"]), apparent)
    assert_allclose(link(row["effect"]), apparent - np.median(optimism))


def test_cutpoint_tests_hold_their_level_and_agree_with_their_intervals(cohort):
    noise = np.random.default_rng(0).normal(size=(150, 300)) + cohort.signal[:, None]
    options = {"n_resamples": 99, "n_bootstraps": 39, "random_state": 0}
    table = optimism_corrected_effect(noise, cohort.y["gaussian"], cohort.signal, **options)
    rejects = table["p_value"] <= 0.05
    assert 0.02 < rejects.mean() < 0.09
    assert (table["lower"] * table["upper"] <= 0)[~rejects].all()
    assert table["effect"].abs().mean() < table["apparent_effect"].abs().mean()


def test_hard_cutpoints_are_flagged(cohort):
    y = cohort.y["cox"]
    markers = pd.DataFrame(
        {"good": cohort.Q["A@0.2"], "tied": np.arange(150) < 3, "no_events": ~y["event"]}
    )
    table = optimism_corrected_effect(markers, y, n_bootstraps=30, **FEW)
    assert table["flag"].str[:9].tolist() == ["", "too many ", "separated"]
    assert_array_equal(table["p_value"], [0.05, np.nan, 0.05])
    assert_array_equal(table["effect"][1:], [np.nan, 0])


@pytest.mark.parametrize("model", [QuantileIndexRegressor(cv=False), OptimalQuantile(n_splits=2)])
def test_bad_markers_do_not_stop_a_screen(cohort, model):
    Q, other = cohort.Q.iloc[:, 1::5], cohort.other.iloc[:, 1::5]
    bad = {
        "flat@0.5": 1.0,
        "gaps@0.5": Q.iloc[:, 0].mask(np.arange(150) < 2),
        "gaps@0.9": 1,
        "text@0.5": "n/a",
    }
    X = Q.assign(**bad).join(other).join(cohort.covariates["age"])
    table = screen_markers(model, X, cohort.y["gaussian"], **FEW)
    assert table.index.tolist() == ["A", "flat", "gaps", "text", "B"]
    assert (table["flag"] == "").tolist() == [True, False, False, False, True]
    assert "2 subjects" in table.loc["gaps", "flag"]
    tested = table.dropna(subset="p_value")
    assert tested["p_value"].iloc[0] == 0.05 < tested["p_value"].iloc[1]
    assert_allclose(tested["q_value"], false_discovery_control(tested["p_value"]))


def test_a_screen_reports_the_term_test_and_stops_early(Index, cohort):
    X, y = cohort.other.join(cohort.covariates), cohort.y["cox"]
    row = screen_markers(Index(), X, y, random_state=0).loc["B"]
    summary = Index().fit(X, y).summary().loc["B"]
    assert_allclose(row["term_p_value"], summary["wald_p_value"])
    assert row["p_value"] == 30 / row["n_resamples"]
    assert abs(row["p_value"] - summary["p_value"]) < 0.1


def test_faults_of_the_whole_screen_are_errors(cohort):
    X, y = cohort.Q.join(cohort.other), cohort.y["cox"]
    with pytest.raises(ValueError, match="labelled differently"):
        screen_markers(QuantileIndexRegressor(), X, y[::-1])
    with pytest.raises(ValueError, match="basis"):
        screen_markers(QuantileIndexRegressor(basis="?"), X, y)

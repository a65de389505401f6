import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbiomark._core.inputs.outcomes import read_outcome
from skbiomark.qindex import OptimalCutpoint, OptimalQuantile, effect_table
from skbiomark.qindex.cutpoints._ranking import _test_parts, median_of_present
from skbiomark.qindex.cutpoints._splits import SortedColumns

# rpart(y ~ x, control = rpart.control(maxdepth = 1, cp = 1e-12, minbucket = 15, minsplit = 2)),
# by the methods exp, class, anova and poisson: $splits[1, c("index", "improve")].
FROM_RPART = {
    "cox": (0.036541203, 31.183695),
    "binomial": (-0.088622459, 6.9732394),
    "gaussian": (0.036541203, 0.27750028),
    "poisson": (0.22672505, 43.535497),
}


@pytest.fixture(params=[OptimalCutpoint(), OptimalQuantile(n_splits=5)], ids=["cut", "quantile"])
def splitter(request):
    return request.param.__sklearn_clone__()


def test_cutpoints_agree_with_rpart(cohort, family):
    y = cohort.y[family]
    model = OptimalCutpoint(family=family).fit(cohort.Q[["A@0.2"]], y)
    cutoff, improvement = model.summary().iloc[0][["cutoff", "improvement"]]
    if family == "gaussian":
        improvement /= len(y) * y.var(ddof=0)
    assert_allclose([cutoff, improvement], FROM_RPART[family], rtol=1e-6)
    assert_array_equal(model.transform(cohort.Q[["A@0.2"]])[:, 0], cohort.Q["A@0.2"] >= cutoff)


@pytest.mark.parametrize("seed", range(10))
def test_tied_values_split_as_a_regression_tree_does(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(12, size=(60, 1)), rng.normal(size=60)
    tree = DecisionTreeRegressor(max_depth=1, min_samples_leaf=seed + 1).fit(x, y).tree_
    assert OptimalCutpoint(min_group_size=seed + 1).fit(x, y).cutoffs_.item() == tree.threshold[0]


def test_counting_a_subject_is_repeating_it(cohort, family):
    outcome = read_outcome(cohort.y[family], cohort.Q.index, family)
    rows, values = np.random.default_rng(0).integers(150, size=150), cohort.Q.to_numpy().T
    counted = read_outcome(cohort.y[family], cohort.Q.index, family, np.bincount(rows, None, 150))
    assert_allclose(
        SortedColumns.of(values).split(counted, 0.1),
        SortedColumns.of(values[:, rows]).split(outcome.take(rows), 0.1),
    )


def test_events_at_time_zero_are_like_very_early_ones(cohort):
    y = cohort.y["cox"].assign(time=lambda t: t["time"] - 1)
    early = y.assign(time=y["time"].clip(lower=1e-12))
    assert_allclose(*(OptimalCutpoint().fit(cohort.Q, t).summary() for t in (y, early)))


def test_the_ranking_is_the_median_of_held_out_effects(cohort, family):
    Q, y, age = cohort.Q.iloc[:, ::6], cohort.y[family], cohort.covariates["age"]
    model = OptimalQuantile(n_splits=3, family=family).fit(Q.join(age), y)
    effects = []
    for test in _test_parts(Q.to_numpy(), read_outcome(y, Q.index, family), model._plan):
        assert len(set(test)) in (30, 31)
        train = np.setdiff1d(np.arange(150), test)
        cut = OptimalCutpoint(min_group_size=7, family=family).fit(Q.iloc[train], y.iloc[train])
        high = cut.transform(Q.iloc[test])
        effects.append(effect_table(high, y.iloc[test], age.iloc[test], family=family)["effect"])
    ranking = model.ranking_
    assert_allclose(ranking.sort_values("p")["effect"], np.median(effects, axis=0))
    ranked = ranking.dropna(subset="rank")
    assert_array_equal(ranking["rank"].notna(), ranking["share_high"].between(0.15, 0.85))
    size = np.abs(ranked["effect"] if family == "gaussian" else np.log(ranked["effect"]))
    assert size.is_monotonic_decreasing
    assert (model.probs_["A"], model.cutoffs_["A"]) == tuple(ranked.iloc[0][["p", "cutoff"]])


def test_it_finds_the_quantile_and_cutoff_that_matter(cohort):
    high = cohort.other["B@0.9"] >= 1.5
    y = -3.0 * high + np.random.default_rng(0).normal(size=150) / 2
    model = OptimalQuantile(n_splits=10).set_output(transform="pandas")
    X = cohort.Q.join(cohort.other)
    assert_array_equal(model.fit(X, y).transform(X)["B_oq"], high)
    assert model.probs_["B"] == 0.9
    assert model.score(X, y) > 0.85
    continuous = model.set_params(dichotomize=False).fit(X, y).transform(X)["B_oq"]
    lower, median, upper = cohort.other["B@0.9"].quantile([0.25, 0.5, 0.75])
    assert_allclose(continuous, (cohort.other["B@0.9"] - median) / (upper - lower), atol=1e-12)


def test_medians_allow_infinite_and_missing_effects():
    inf, nan = np.inf, np.nan
    columns = [[1, inf, 2, nan], [-inf, inf, nan, nan], [nan] * 4, [inf, inf, inf, 0]]
    assert_array_equal(median_of_present(np.array(columns).T), [2, 0, nan, inf])


def test_units_and_order_do_not_matter(splitter, cohort, family):
    Q, y = cohort.Q, cohort.y[family]
    expected = splitter.set_params(family=family).fit(Q, y).cutoffs_
    splitter.fit((1e4 * Q + 7).iloc[::-1, ::-1], y.iloc[::-1])
    assert_allclose(splitter.cutoffs_[expected.index], 1e4 * expected + 7)
    assert_array_equal(splitter.transform(Q * 1e4), splitter.transform(Q.iloc[:, ::-1] * 1e4))


def test_no_row_sees_its_own_outcome(splitter, cohort):
    Q, y = cohort.Q.iloc[:, ::6], cohort.y["gaussian"]
    splitter.set_params(cv=KFold(3))
    before = splitter.fit_transform(Q, y)
    after = splitter.fit_transform(Q, y.mask(np.arange(150) < 50, -5 * y))
    assert_array_equal(before[:50], after[:50])
    assert (before[50:] != after[50:]).any()


def test_too_many_ties_are_named(splitter, cohort):
    tied = pd.DataFrame({"A@0.5": np.arange(150) < 3}, index=cohort.Q.index)
    splitter.fit(cohort.Q, cohort.y["cox"])
    with pytest.raises(ValueError, match=r"'A(@0.5)?'.*too many ties.* 2 distinct"):
        splitter.fit(tied, cohort.y["cox"])
    with pytest.raises(NotFittedError):
        splitter.transform(tied)


def test_tied_quantiles_are_flagged_and_the_others_compete(cohort):
    ranking = (
        OptimalQuantile(n_splits=5).fit(cohort.Q.assign(**{"A@0": 0}), cohort.y["cox"]).ranking_
    )
    assert ranking.set_index("p").loc[0, "flag"] == "too many ties to split"
    assert ranking["rank"].iloc[0] == 1


def test_extreme_cutoffs_are_confined_if_no_other_competes(cohort):
    x = cohort.Q[["A@0.5"]]
    y = 10 * (x["A@0.5"].rank() > 140) + cohort.y["gaussian"]
    best = OptimalQuantile(n_splits=5).fit(x, y).ranking_.iloc[0]
    assert best["flag"] == "confined to share_range"
    assert 0.15 <= best["share_high"] < 0.2


def test_a_group_without_events_warns_and_still_predicts(cohort):
    x = cohort.Q[["A@0.5"]]
    y = cohort.y["cox"].assign(event=x["A@0.5"] > 0, time=10.0)
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = OptimalQuantile(n_splits=5).fit(x, y)
    assert model.ranking_.loc[0, "flag"] == "separated in most splits"
    assert model.score(x, y) == 1


def test_a_small_group_without_cases_does_not_win_by_chance():
    rows = np.arange(200)
    y = (rows < 30) | ((rows >= 100) & (rows < 110))
    X = pd.DataFrame({"A@0.2": rows >= 166, "A@0.8": rows < 100})
    ranking = OptimalQuantile(n_splits=21).fit(X, y).ranking_
    assert ranking["p"].tolist() == [0.8, 0.2]
    assert ranking["effect"].iloc[1] == 0


def test_pipelines_and_searches(splitter, cohort):
    Q, y = cohort.Q.iloc[:, ::6], cohort.y["binomial"]
    pipelines = [make_pipeline(splitter, LogisticRegression())]
    pipelines += [make_pipeline(splitter)] * hasattr(splitter, "score")
    for pipeline in pipelines:
        grid = {f"{pipeline.steps[0][0]}__min_group_size": [20, 0.2]}
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(Q, y)
        assert search.best_score_ > 0.5
        assert_array_equal(pickle.loads(pickle.dumps(search)).predict(Q), search.predict(Q))


@pytest.mark.parametrize(
    "options",
    [{"n_splits": 0}, {"test_size": 1}, {"share_range": (0.9, 0.1)}, {"min_group_size": 0.7}],
)
def test_bad_parameters_are_named(cohort, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        OptimalQuantile(**options).fit(cohort.Q, cohort.y["cox"])


@pytest.mark.filterwarnings("ignore:The outcome is separated")
@parametrize_with_checks(
    [OptimalCutpoint(cv=False), OptimalQuantile(cv=False, grid="uniform", n_splits=3)]
)
def test_common_checks(estimator, check):
    check(estimator)

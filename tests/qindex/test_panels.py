"""Many markers, and markers that are wild, sparse, constant, absent or no quantiles at all."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis

from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles, conditional_mark_index
from skbiomark.datasets import make_cell_cohort, make_marker_panel
from skbiomark.qindex import (
    OptimalQuantile,
    cross_fit_test,
    curve_columns,
    effect_table,
    screen_markers,
)


def simulate(n_subjects, n_markers, **options):
    panel = make_marker_panel(n_subjects, n_markers, n_cells=100, random_state=0, **options)
    Q = cell_quantiles(panel.cells, markers=panel.markers, order=panel.clinical.index)
    return Q, panel.clinical[["event", "time"]], panel


def function_of(model, **options):
    nonlinear = isinstance(model, NonlinearQIndex)
    return model.surface(**options) if nonlinear else model.weight_function(**options)


@pytest.fixture(scope="module")
def tnbc(shared):
    cells = pd.read_parquet(shared / "data/cells/tnbc_mibi_cells.parquet")
    clinical = pd.read_parquet(shared / "data/cells/tnbc_mibi_subjects.parquet")
    y = clinical.set_index("subject")[["recurrence", "recurrence_days"]]
    return cell_quantiles(cells, markers=cells.columns[5:].tolist(), order=y.index), y


def test_the_real_markers_of_a_panel_lead(Index):
    Q, y, panel = simulate(500, 20)
    model = Index().fit(Q[:200], y[:200])
    summary = model.summary()
    assert set(summary["importance"].nlargest(3).index) == set(panel.active)
    assert set(summary["p_value"].nsmallest(3).index) == set(panel.active)
    assert model.score(Q[200:], y[200:]) > 0.69
    raw = Index(standardize=False).fit(Q[:200], y[:200]).transform(Q[:200])
    assert_allclose(summary["importance"], raw.std(axis=0))


def test_only_the_nonlinear_index_finds_a_u_shape():
    Q, y, _ = simulate(500, 10, truth="u_shaped")
    assert NonlinearQIndex().fit(Q[:150], y[:150]).score(Q[150:], y[150:]) > 0.7
    assert QuantileIndexRegressor().fit(Q[:150], y[:150]).score(Q[150:], y[150:]) < 0.56


def test_more_markers_than_subjects(Index, family):
    Q, y, panel = simulate(30, 40)
    risk, rng = panel.clinical["risk"], np.random.default_rng(0)
    others = {"binomial": risk > 0, "gaussian": risk, "poisson": rng.poisson(np.exp(risk / 2))}
    X, model = Q.assign(age=rng.normal(size=30)), Index(family=family)
    assert np.isfinite(model.fit_transform(X, others.get(family, y))).all()
    assert model.converged_
    assert np.isfinite(model.summary()).all(axis=None)
    assert np.isfinite(function_of(model, marker="M1")["se"]).all()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_select_is_on_from_two_markers(Index, cohort):
    y = cohort.y["cox"]
    for X, select in ((cohort.Q, False), (cohort.Q.join(cohort.other), True)):
        default = Index().fit(X, y)
        same, other = (Index(select=each).fit(X, y) for each in (select, not select))
        assert_array_equal(default.predict(X), same.predict(X))
        assert not np.allclose(default.predict(X), other.predict(X), atol=0.01)
        assert_allclose(default.summary()["p_value"], other.summary()["p_value"])


def test_a_panels_indices_are_the_integrals_of_its_functions(cohort):
    X, y, Q = cohort.Q.join(cohort.other), cohort.y["cox"], cohort.Q.to_numpy()
    options = {"adjust_sign": False, "standardize": False}
    linear = QuantileIndexRegressor(**options).fit(X, y)
    integral = Q @ linear.weight_function(marker="A")["estimate"].to_numpy() / 19
    assert_allclose(linear.transform(X)[:, 0], integral - integral.mean(), atol=1e-10)
    nonlinear = NonlinearQIndex(**options).fit(X, y)
    heights = nonlinear.surface(marker="A", values=Q[0])["estimate"].to_numpy().reshape(19, 19)
    assert_allclose(nonlinear.transform(X)[0, 0], heights.diagonal().mean())


def test_noise_is_rejected_at_the_stated_rate():
    Q, y, _ = simulate(100, 10, truth="none")
    rng, model = np.random.default_rng(0), NonlinearQIndex()
    outcomes = (y.iloc[rng.permutation(100)].set_axis(y.index) for _ in range(40))
    p_values = np.concatenate([model.fit(Q, each).summary()["p_value"] for each in outcomes])
    assert 0.02 < np.mean(p_values < 0.05) < 0.08
    assert 0.45 < p_values.mean() < 0.55


def test_p_values_fall_as_the_effect_grows_up_to_separation(Index, make_cohort):
    Q, y = make_cohort(n=30).Q, np.arange(30) % 2
    Q = Q.sub(Q.mean(axis=1) * 0.7, axis=0)
    shifted = [Q.add(shift * y, axis=0) for shift in (0.3, 0.6, 1.2, 5)]
    with pytest.warns(UserWarning, match="separated"):
        p_values = [Index().fit(X, y).summary().loc["A", "p_value"] for X in shifted]
    assert (np.diff(p_values) < 0).all()
    assert screen_markers(Index(), shifted[-1], y, n_resamples=99).loc["A", "q_value"] == 0.01


@pytest.mark.parametrize("factor", [10, 1e6])
def test_a_wild_subject_is_named_and_decides_nothing(Index, factor):
    cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    y, wild = cohort.clinical[["event", "time"]], Q.copy()
    wild.loc["S007"] *= factor
    clean, model = Index().fit(Q, y), Index()
    with pytest.warns(UserWarning, match="marker of 'S007'"):
        assert np.abs(model.fit_transform(wild, y)).max() < 8
    assert np.corrcoef(model.predict(Q), clean.predict(Q))[0, 1] > 0.97
    p_values = [each.summary().loc["marker", "p_value"] for each in (model, clean)]
    assert abs(np.log10(p_values[0] / p_values[1])) < 1
    for table in (each(model, wild, y, n_resamples=9) for each in (screen_markers, cross_fit_test)):
        assert "'S007'" in table["flag"].item()


@pytest.mark.filterwarnings("ignore:Some curves are over", "ignore:The quantiles of")
def test_the_tnbc_panel_and_its_sparse_marker(Index, tnbc):
    Q, y = tnbc
    for seed in range(5):
        assert np.isfinite(Index(random_state=seed).fit_transform(Q, y)).all()
    model = Index().fit(Q.filter(like="EGFR"), y)
    assert np.abs(model.transform(Q)).max() < 25
    row = effect_table(model.transform(Q), y).iloc[0]
    assert row["upper"] / row["lower"] > 1.2


@pytest.mark.parametrize("select", [True, False])
def test_a_constant_marker_has_no_effect(Index, family, cohort, select):
    y, model = cohort.y[family], Index(family=family, select=select)
    X = cohort.Q.join(cohort.other * 0 + 3)
    with pytest.warns(UserWarning, match="'B' are the same.*higher grid"):
        assert not model.fit_transform(X, y)[:, 1].any()
    expected = Index(family=family, select=select).fit(cohort.Q, y)
    assert_allclose(model.predict(cohort.Q.join(cohort.other)), expected.predict(X), atol=1e-6)
    assert_array_equal(model.summary().loc["B", ["p_value", "importance"]], [np.nan, 0])
    assert not function_of(model, marker="B")["estimate"].any()
    with pytest.warns(UserWarning, match="'B' are the same"):
        assert np.ptp(model.fit(cohort.other * 0, y).predict(cohort.other)) == 0


def test_a_marker_may_be_constant_in_a_fold(Index, cohort):
    X = cohort.Q.join(cohort.other.abs().mul(np.arange(150) == 0, axis=0))
    with pytest.warns(UserWarning, match="'B' are the same.* training fold"):
        assert np.isfinite(Index().fit_transform(X, cohort.y["cox"])).all()


@pytest.mark.parametrize("select", [True, False])
def test_subjects_may_lack_a_marker(Index, family, cohort, select):
    lacks, y = np.arange(150) % 3 == 0, cohort.y[family]
    X = cohort.Q.mask(np.tile(lacks[:, None], 19)).join(cohort.other)
    model = Index(family=family, select=select)
    assert np.isfinite(model.fit_transform(X, y)).all()
    assert np.ptp(model.transform(X)[lacks, 0]) < 1e-12
    assert model.summary()["n_subjects"].tolist() == [100, 150]
    assert np.isfinite(function_of(model, marker="A")["se"]).all()
    assert_allclose(model.predict(X[:1]), model.predict(X)[:1])
    assert_allclose(model.predict(X.astype("Float64")), model.predict(X))
    complete = Index(family=family, select=select, standardize=False).fit(X.fillna(cohort.Q), y)
    assert_allclose(complete.transform(X)[lacks, 0], 0, atol=1e-10)


def test_a_marker_that_few_subjects_have_stays_in_bounds(cohort):
    for count in range(3, 9):
        X = cohort.Q.join(cohort.other[:count])
        index = NonlinearQIndex(standardize=False).fit(X, cohort.y["cox"])
        assert np.abs(index.transform(cohort.Q.join(cohort.other))[:, 1]).max() < 2


def test_lacking_a_marker_can_itself_predict(Index, cohort):
    lacks = np.arange(150) % 3 == 0
    X, y = cohort.other.mask(np.tile(lacks[:, None], 19)), cohort.y["gaussian"] + 4 * lacks
    with pytest.warns(UserWarning, match="Every marker is missing .* 50 subjects"):
        alone = Index().fit(X, y)
    for model in (alone, Index().fit(X.join(cohort.Q), y)):
        assert model.summary().loc["B", "p_value"] < 1e-10
    assert model.score(X.join(cohort.Q), y) > 0.6
    with pytest.warns(UserWarning, match="Every marker is missing"):
        screen_markers(Index(), X, y, n_resamples=9)
    with pytest.raises(ValueError, match="is NaN"):
        OptimalQuantile().fit(X, y)


def test_a_region_that_lacks_a_marker_is_left_out_of_its_subjects_mean(cohort):
    X, y = cohort.Q.join(cohort.other), cohort.y["cox"]
    regions = pd.concat([X, X.assign(**dict.fromkeys(cohort.Q, np.nan))])
    model, options = QuantileIndexRegressor(), {"n_resamples": 19}
    pooled = screen_markers(model, regions, pd.concat([y, y]), groups=regions.index, **options)
    expected = screen_markers(model, X, y, **options)
    assert_allclose(pooled["term_p_value"], expected["term_p_value"], rtol=1e-4)


@pytest.mark.parametrize("select", [True, False])
def test_a_curve_may_have_any_grid(Index, cohort, select):
    K = cohort.Q.set_axis([f"K@{20 * k - 20}" for k in range(19)], axis=1)
    y, model = cohort.y["cox"], Index(select=select)
    expected = model.fit(cohort.Q, y).predict(cohort.Q)
    assert_allclose(model.fit(K, y).predict(K), expected, atol=1e-5)
    assert function_of(model, probs=3)["p"].unique().tolist() == [-20, 160, 340]
    assert function_of(model, probs=[15])["p"].unique().tolist() == [15]
    assert model.fit(K.assign(**{"age@50": cohort.covariates["age"]}), y).markers_ == ["K"]


def test_spatial_curves_are_terms():
    cohort, rng = make_cell_cohort(40, n_cells=60, random_state=0), np.random.default_rng(0)
    cells = cohort.cells.assign(x=rng.random(2400), y=rng.random(2400), roi=np.arange(2400) % 2)
    options = {"markers": "marker", "roi": "roi", "max_distance": 0.32, "return_curves": True}
    curves, order = conditional_mark_index(cells, **options)[1], cohort.clinical.index[::-1]
    X = curve_columns(curves, order=order, n_points=5)
    expected = curves[np.isclose(curves["r"], 0.08)].groupby("subject")["variance"].mean()
    assert_allclose(X["marker_variance@0.08"], expected[order])
    model = NonlinearQIndex().fit(X, cohort.clinical.loc[order, "response"])
    assert model.markers_ == ["marker_mean", "marker_variance"]
    with pytest.raises(ValueError, match=r"share their points.*'S01'"):
        curve_columns(curves[1:])
    with pytest.raises(ValueError, match="no column 'K'"):
        curve_columns(curves, "K")


def test_covariates_are_kept_for_a_later_step_or_not_needed(Index, cohort):
    X, y = cohort.Q.join(cohort.covariates), cohort.y["cox"].to_records(index=False)
    plain = Index().fit(X, y)
    assert_array_equal(plain.transform(cohort.Q), plain.transform(X))
    assert_array_equal(plain.transform(X.assign(age=np.nan, site="new")), plain.transform(X))
    with pytest.raises(ValueError, match=r"Missing columns.*age"):
        plain.predict(cohort.Q)
    keeping = Index(keep_covariates=True).set_output(transform="pandas")
    pipeline = make_pipeline(keeping, CoxPHSurvivalAnalysis()).fit(X, y)
    assert pipeline[-1].feature_names_in_[1:].tolist() == ["age", "site[b]", "site[c]"]
    assert_array_equal(keeping.transform(X)["site[b]"], X["site"] == "b")
    assert_array_equal(keeping.fit_transform(X, y).iloc[:, :1], plain.fit_transform(X, y))
    tables = [cross_fit_test(each, X, y, n_resamples=9) for each in (keeping, plain)]
    assert tables[0].equals(tables[1])

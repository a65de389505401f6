"""What the indices mean, and what they must not depend on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import iqr

from skbiomark import NonlinearQIndex, QuantileIndexRegressor


def test_indices_have_median_0_and_iqr_1_and_rise_with_the_median(Index, family, cohort):
    X = cohort.Q.join([cohort.other, cohort.covariates])
    model = Index(family=family).set_output(transform="pandas").fit(X, cohort.y[family])
    indices = model.transform(X)
    suffix = "nlqi" if Index is NonlinearQIndex else "qi"
    assert list(indices.columns) == [f"A_{suffix}", f"B_{suffix}"]
    assert indices.index.equals(X.index)
    assert_allclose(indices.median(), 0, atol=1e-10)
    assert_allclose(iqr(indices, axis=0), 1)
    assert indices.iloc[:, 0].corr(X["A@0.5"]) > 0
    assert indices.iloc[:, 1].corr(X["B@0.5"]) > 0
    assert list(model.summary().index) == ["A", "B", "age", "site"]
    assert list(model.coef_table().index) == ["age", "site[b]", "site[c]"]


def test_reversing_the_outcome_changes_only_the_sign_of_risk(Index, cohort):
    up, down = (Index().fit(cohort.Q, sign * cohort.y["gaussian"]) for sign in (1, -1))
    assert_allclose(up.transform(cohort.Q), down.transform(cohort.Q), atol=1e-8)
    assert_allclose(up.signs_, -down.signs_)


def test_raw_indices_are_the_integrals_of_the_reported_functions(cohort):
    Q, y, options = cohort.Q, cohort.y["cox"], {"adjust_sign": False, "standardize": False}
    linear = QuantileIndexRegressor(**options).fit(Q, y)
    integral = (Q.to_numpy() * linear.weight_function()["estimate"].to_numpy()).mean(axis=1)
    assert_allclose(linear.transform(Q)[:, 0], integral - integral.mean(), atol=1e-10)
    assert_allclose(linear.predict(Q), integral - integral.mean(), atol=1e-10)

    nonlinear = NonlinearQIndex(**options).fit(Q, y)
    surface = nonlinear.surface(values=Q.to_numpy().T.ravel())
    heights = surface["estimate"].to_numpy().reshape(19, 19, len(Q))
    integral = np.einsum("jji->i", heights) / 19
    assert_allclose(nonlinear.transform(Q)[:, 0], integral - integral.mean(), atol=1e-10)
    assert_allclose(heights.mean(axis=(1, 2)), 0, atol=1e-10)
    assert np.einsum("jji->ji", surface["in_range"].to_numpy().reshape(19, 19, -1)).all()
    assert not surface["in_range"].all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("basis", ["cr", "ps"])
def test_units_and_order_do_not_matter(Index, family, basis, make_cohort, seed):
    cohort, rng = make_cohort(seed=seed), np.random.default_rng(seed)
    X, y = cohort.Q.join([cohort.other, cohort.covariates]), cohort.y[family]
    changed = (cohort.Q * 1e4 + 3e4).join([cohort.other / 1e3 + 14, cohort.covariates])
    changed["age"] *= 3e7
    rows = rng.permutation(len(X))
    changed = changed.iloc[rows, rng.permutation(X.shape[1])]
    first = Index(family=family, basis=basis).fit(X, y)
    second = Index(family=family, basis=basis).fit(changed, y.iloc[rows])
    assert_allclose(second.predict(changed), first.predict(X)[rows], atol=1e-4)
    assert_allclose(
        second.summary().sort_index(), first.summary().sort_index(), atol=1e-3, rtol=1e-3
    )


def test_units_of_a_continuous_outcome_do_not_matter(Index, cohort):
    expected = Index().fit(cohort.Q, cohort.y["gaussian"]).predict(cohort.Q)
    for scale, shift in [(1e-9, 0), (1e9, 0), (1, 1e6)]:
        actual = Index().fit(cohort.Q, scale * cohort.y["gaussian"] + shift).predict(cohort.Q)
        assert_allclose((actual - shift) / scale, expected, atol=1e-5)


def test_weights_count_subjects(Index, family, cohort):
    X, y = cohort.Q.join(cohort.covariates), cohort.y[family]
    weight = np.random.default_rng(0).integers(4, size=len(X))
    rows = np.repeat(np.arange(len(X)), weight)
    weighted = Index(family=family).fit(X, y, sample_weight=weight)
    repeated = Index(family=family).fit(
        *(each.iloc[rows].reset_index(drop=True) for each in (X, y))
    )
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-6)
    assert_allclose(weighted.summary()["p_value"], repeated.summary()["p_value"], atol=1e-6)
    assert_allclose(weighted.score(X, y, weight), repeated.score(X.iloc[rows], y.iloc[rows]))


def test_every_form_of_an_outcome_gives_one_fit(Index, cohort):
    Q, survival, binary = cohort.Q, cohort.y["cox"], cohort.y["binomial"]
    words = binary.map({False: "no", True: "yes"})
    for forms in [
        [survival, survival.to_records(index=False), survival.astype("Int64")],
        [binary, binary + 1, binary.tolist(), binary.to_frame(), words, words.astype("category")],
    ]:
        for y in forms[1:]:
            assert_allclose(Index().fit(Q, y).predict(Q), Index().fit(Q, forms[0]).predict(Q))


def test_names_are_read_at_the_last_at_sign_or_declared(Index, cohort):
    Q, y = cohort.Q, cohort.y["cox"]
    expected = Index().fit(Q, y).predict(Q)
    renamed = Index().fit(Q.add_prefix("CD8@"), y)
    assert renamed.markers_ == ["CD8@A"]
    assert_allclose(renamed.predict(Q.add_prefix("CD8@").iloc[:, ::-1]), expected)
    for grid in ("uniform", cohort.grid):
        assert_allclose(Index(grid=grid).fit(Q.to_numpy(), y).predict(Q.to_numpy()), expected)
    assert Index(grid="uniform").fit(Q.join(cohort.other), y).markers_ == ["A", "B"]


def test_a_category_orders_its_own_levels(cohort):
    site = pd.Categorical(cohort.covariates["site"], ["unused", "c", "a", "b"])
    model = QuantileIndexRegressor().fit(cohort.Q.assign(site=site), cohort.y["cox"])
    assert list(model.coef_table().index) == ["site[a]", "site[b]"]


def test_inputs_are_left_as_they_were(Index, cohort):
    values = cohort.Q.to_numpy(np.float32)[::2]
    values.flags.writeable = False
    y = cohort.y["gaussian"].to_numpy()[::2]
    expected = Index(grid="uniform").fit_transform(values.astype(float), y.copy())
    assert_allclose(Index(grid="uniform").fit_transform(values, y), expected)


def test_bands_cover_a_weight_function(make_cohort):
    covered = []
    for seed in range(150):
        cohort = make_cohort(seed=seed)
        beta = 2 * cohort.grid - 0.5
        noise = np.random.default_rng(seed).normal(size=len(cohort.Q))
        model = QuantileIndexRegressor().fit(cohort.Q, cohort.Q @ beta / 19 + noise)
        band = model.weight_function(unconditional=False)
        covered.append((band["lower"] < beta) & (beta < band["upper"]))
    assert 0.92 < np.mean(covered) < 0.985


def test_default_bands_cover_a_curve_that_smoothing_flattens(make_cohort):
    covered, widths = {False: [], "auto": [], True: []}, []
    for seed in range(60):
        cohort = make_cohort(seed=seed)
        beta = 4 * np.cos(2 * np.pi * cohort.grid)
        noise = np.random.default_rng(seed).normal(size=len(cohort.Q))
        model = QuantileIndexRegressor().fit(cohort.Q, cohort.Q @ beta / 19 + noise)
        for unconditional, hits in covered.items():
            band = model.weight_function(unconditional=unconditional)
            hits.append((band["lower"] < beta) & (beta < band["upper"]))
            widths.append(band["se"].mean())
        assert widths[-2] < widths[-1]
    assert np.mean(covered[False]) < 0.93 < np.mean(covered["auto"]) < np.mean(covered[True])
    assert model.weight_function().equals(model.weight_function(unconditional="auto"))

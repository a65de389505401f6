"""Agreement with R's mgcv 1.8-41 and with scikit-survival."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sksurv.linear_model import CoxPHSurvivalAnalysis

from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles


def centred_predictor(model, X):
    link = {"binomial": logit, "poisson": np.log}.get(model.family_, np.asarray)
    predictor = link(model.predict(X))
    return predictor - predictor.mean()


@pytest.fixture(scope="module")
def ki67(shared):
    cells = pd.read_parquet(shared / "data/cells/ki67_cells.parquet")
    clinical = pd.read_parquet(shared / "data/cells/ki67_subjects.parquet").set_index("subject")
    clinical = clinical.sample(frac=1, random_state=0)
    cells["Ki67"] = np.log(cells["Ki67"])
    return cell_quantiles(
        cells, subject="subject", markers=["Ki67"], order=clinical.index
    ), clinical


@pytest.mark.parametrize("outcome", ["cox", "cox_adjusted", "binomial", "gaussian"])
def test_ki67(shared, ki67, Index, outcome):
    Q, clinical = ki67
    X = Q.join(clinical[["age", "t_stage"]]) if outcome == "cox_adjusted" else Q
    y = {"binomial": clinical["grade"] == 3, "gaussian": clinical["age"]}.get(
        outcome, clinical[["recurrence", "months"]]
    )
    model = Index().fit(X, y)

    key = f"{'nonlinear' if Index is NonlinearQIndex else 'linear'}_{outcome}"
    expected = pd.read_csv(shared / "reference/ki67_mgcv_predictors.csv", index_col=0)[key]
    term = json.loads((shared / "reference/ki67_mgcv_terms.json").read_text())[key]
    assert_allclose(centred_predictor(model, X), expected[X.index], atol=0.02 * expected.std())
    ours = model.summary().loc["Ki67"]
    assert_allclose(ours["edf"], term["edf"], atol=0.05)
    assert_allclose(max(ours["wald_p_value"], 1e-3), max(term["p_value"], 1e-3), rtol=0.1)


# Each case is gam(formula, family, method = "REML") on the default cohort, with L = 1 / 19,
# LQ = L * Q, and surface(Q, ...) = ti(P, Q, by = L, mc = c(FALSE, TRUE), ...). `f` and `se` are
# the first term at (p, q) = (0.2, -1) and (0.8, 1.5).
CASES = {
    "time ~ s(P, by = LQ, bs = 'ps', k = 10)": {
        "model": QuantileIndexRegressor(family="cox", basis="ps"),
        "eta": [-0.1665, 0.2489, 0.1591, 0.1085],
        "edf": [2.593],
        "p_value": {"A": 0.08824},  # at a rank from 2 to 3, rounding moves mgcv's by up to 5%
        "f": [-0.5538, 0.3837],
        "se": [0.7809, 0.7622],
    },
    "time ~ surface(A, bs = 'cr', k = c(5, 5))": {
        "model": NonlinearQIndex(family="cox"),
        "eta": [-0.5602, 1.0071, -0.2441, 0.0312],
        "edf": [5.631],
        "f": [-0.7628, -0.6381],
        "se": [0.7119, 1.0203],
    },
    "y ~ surface(A, bs = 'ps', k = c(5, 5), np = FALSE)": {
        "model": NonlinearQIndex(family="binomial", basis="ps"),
        "eta": [-0.8657, 0.8814, 0.177, -0.3054],
        "edf": [3.445],
        "p_value": {"A": 0.002922},
        "f": [-1.246, -0.0907],
        "se": [1.0739, 1.1707],
    },
    "y ~ site + surface(A, bs = 'cr', k = c(4, 6))": {
        "model": NonlinearQIndex(family="poisson", n_knots=(4, 6)),
        "more": lambda cohort: cohort.covariates[["site"]],
        "eta": [-0.2102, 0.6663, -0.1885, 0.0532],
        "edf": [6.487],
        "p_value": {"site": 0.7930},
        "f": [-0.5225, -0.1783],
        "se": [0.3497, 0.4707],
    },
    "y ~ age + surface(A, bs = 'cr', k = c(5, 5)) + surface(B, bs = 'cr', k = c(5, 5))": {
        "model": NonlinearQIndex(family="gaussian", select=False),
        "more": lambda cohort: cohort.other.join(cohort.covariates["age"]),
        "eta": [-1.3329, 1.7377, -0.365, 0.1233],
        "edf": [7.56, 2.138],
        "p_value": {"B": 0.8072, "age": 0.4262},
        "f": [0.1058, 1.1728],
        "se": [0.8122, 1.1499],
    },
}


@pytest.mark.parametrize("formula", CASES)
def test_simulated_cohort(cohort, formula):
    case = CASES[formula]
    X = cohort.Q.join(case["more"](cohort)) if "more" in case else cohort.Q
    model = case["model"].fit(X, cohort.y[case["model"].family])
    summary = model.summary()
    assert_allclose(centred_predictor(model, X)[:4], case["eta"], atol=2e-3)
    assert_allclose(summary["edf"][model.markers_], case["edf"], atol=0.02)
    for term, p_value in case.get("p_value", {}).items():
        assert_allclose(summary.loc[term, "wald_p_value"], p_value, rtol=0.05)
    if isinstance(model, NonlinearQIndex):
        band = model.surface(
            marker="A", probs=[0.2, 0.8], values=[-1, 1.5], unconditional=False
        ).iloc[[0, 3]]
    else:
        band = model.weight_function(probs=[0.2, 0.8], unconditional=False)
    assert_allclose(band[["estimate", "se"]].T, [case["f"], case["se"]], atol=3e-3)


def test_survival_functions_agree_with_scikit_survival(cohort):
    X = cohort.Q[["A@0.25", "A@0.75"]].join(cohort.covariates["age"])  # two points: no penalty
    y = cohort.y["cox"].to_records(index=False)
    ours, theirs = QuantileIndexRegressor().fit(X, y), CoxPHSurvivalAnalysis(tol=1e-13).fit(X, y)
    assert_allclose(ours.unique_times_, theirs.unique_times_)
    assert_allclose(ours.score(X, y), theirs.score(X, y))
    assert_allclose(ours.coef_table().loc["age", "estimate"], theirs.coef_[-1], rtol=1e-6)
    for method in ("predict_survival_function", "predict_cumulative_hazard_function"):
        expected = getattr(theirs, method)(X, return_array=True)
        assert_allclose(getattr(ours, method)(X, return_array=True), expected, rtol=1e-5)
        assert_allclose(
            getattr(ours, method)(X[:1])[0]([0, 7.5]),
            getattr(theirs, method)(X[:1])[0]([0, 7.5]),
            rtol=1e-5,
        )


def test_efron_ties_agree_with_scikit_survival(cohort):
    X, y = cohort.Q[["A@0.25", "A@0.75"]], cohort.y["cox"].to_records(index=False)
    expected = CoxPHSurvivalAnalysis(ties="efron", tol=1e-13).fit(X, y).predict(X)
    actual = QuantileIndexRegressor(ties="efron").fit(X, y).predict(X)
    assert_allclose(actual, expected - expected.mean(), atol=1e-7)

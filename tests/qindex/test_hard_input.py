import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles


def assert_finite_fit(model, X, y):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The outcome is separated")
        assert np.isfinite(model.fit_transform(X, y)).all()
    function = model.surface if isinstance(model, NonlinearQIndex) else model.weight_function
    band = pd.concat([function(), function(unconditional=True)])
    for result in (model.predict(X), model.transform(X), model.summary(), band[["estimate", "se"]]):
        assert np.isfinite(np.asarray(result)).all()
    assert model.transform(X).std() > 0
    return model


@pytest.mark.filterwarnings("ignore:Some curves are over")
@pytest.mark.parametrize("basis", ["cr", "ps"])
@pytest.mark.parametrize(
    ("name", "markers", "outcome"),
    [
        ("tnbc_mibi", ["Ki67", "p53"], ["recurrence", "recurrence_days"]),
        ("hiv_flow", ["IgG", "CD38", "CD19", "CD3", "CD27", "CD20"], "hiv"),
        ("melanoma_imc", ["MKI67", "PDL1"], "responder"),
        ("ki67", ["Ki67"], ["recurrence", "months"]),
    ],
)
def test_real_cohorts(shared, Index, basis, name, markers, outcome):
    cells = pd.read_parquet(
        shared / f"data/cells/{name}_cells.parquet", columns=["subject", *markers]
    )
    clinical = pd.read_parquet(shared / f"data/cells/{name}_subjects.parquet").set_index("subject")
    clinical = clinical.sample(frac=1, random_state=0)
    for chosen in [markers, *([marker] for marker in markers)]:
        Q = cell_quantiles(cells, subject="subject", markers=chosen, order=clinical.index)
        assert_finite_fit(Index(basis=basis), Q, clinical[outcome])


HARD_QUANTILES = {
    "median always 0": lambda Q: Q.mul(np.arange(19) > 13).clip(lower=0),
    "only the top varies": lambda Q: Q.mul(np.arange(19) == 18).clip(lower=0),
    "narrow": lambda Q: 13.9 + Q / 5000,
    "raw": lambda Q: np.exp(7 + 1.5 * Q).clip(upper=65000),
    "two values": lambda Q: (Q > 0) * 1,
    "three values": lambda Q: Q.round().clip(-1, 1),
    "rounding twins": lambda Q: (Q > 0) + 1e-16 * Q.round().clip(-2, 2),
    "pure shifts": lambda Q: (Q * 0 + np.arange(19)).add(Q.iloc[:, 9], axis=0),
    "mostly one subject": lambda Q: Q.mul(np.arange(len(Q)) % 6 == 0, axis=0),
    "one point": lambda Q: Q.iloc[:, [9]],
    "three points": lambda Q: Q.iloc[:, [0, 3, 18]],
}


@pytest.mark.parametrize("basis", ["cr", "ps"])
@pytest.mark.parametrize("case", HARD_QUANTILES)
@pytest.mark.parametrize("n", [30, 150])
def test_hard_quantiles(Index, family, make_cohort, basis, case, n):
    cohort = make_cohort(n=n)
    model = Index(family=family, basis=basis)
    assert_finite_fit(model, HARD_QUANTILES[case](cohort.Q), cohort.y[family])


def test_sign_and_scale_fall_back_when_medians_and_quartiles_are_constant(Index, cohort):
    Q = cohort.Q.mul(np.arange(19) > 13).abs().mul(np.arange(150) % 6 == 0, axis=0)
    for sign in (1, -1):
        index = Index().fit(Q, sign * (20 * Q.mean(axis=1) + cohort.y["gaussian"])).transform(Q)
        assert np.corrcoef(index[:, 0], Q.mean(axis=1))[0, 1] > 0.9
        assert_allclose(index.std(), 1)


@pytest.mark.parametrize("n", [30, 2000])
@pytest.mark.parametrize("family", ["cox", "binomial"])
def test_perfect_separation_is_finite_and_flagged(Index, make_cohort, family, n):
    Q = make_cohort(n=n).Q
    level = Q.mean(axis=1)
    y = level > 0 if family == "binomial" else pd.DataFrame({"e": True, "t": np.exp(-level)})
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = Index().fit(Q, y)
    assert model.separated_
    assert model.score(Q, y) > 0.99
    assert_finite_fit(model, Q, y)


def test_a_level_without_events_leaves_the_index_as_if_it_were_absent(Index, cohort):
    y = cohort.y["cox"]
    is_rare = (~y["event"]).cumsum().le(3) & ~y["event"]
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = Index().fit(cohort.Q.assign(rare=is_rare), y)
    without = Index().fit(cohort.Q[~is_rare], y[~is_rare]).transform(cohort.Q)
    assert np.corrcoef(model.transform(cohort.Q.assign(rare=is_rare)).T, without.T)[0, 1] > 0.999


def test_an_exact_continuous_outcome_is_recovered(Index, cohort):
    y = cohort.Q.mean(axis=1)
    assert_allclose(Index().fit(cohort.Q, y).predict(cohort.Q), y, atol=1e-6)


def test_new_subjects_one_at_a_time_and_out_of_range(Index, cohort):
    X = cohort.Q.join(cohort.covariates)
    model = Index().fit(X, cohort.y["cox"])
    assert_allclose(model.predict(X[:1]), model.predict(X)[:1])
    assert_allclose(model.transform(X[:1]), model.transform(X)[:1])
    with pytest.warns(UserWarning, match="held at the edge"):
        far = [model.predict((cohort.Q + shift).join(cohort.covariates)) for shift in (50, 60)]
    assert_allclose(far[0], far[1])


def test_repeated_columns_are_flagged(Index, cohort):
    X = cohort.Q.assign(age=cohort.covariates["age"], days=cohort.covariates["age"] * 365, one=0.1)
    with pytest.warns(UserWarning, match=r"\['days', 'one'\] cannot be estimated"):
        model = Index().fit(X, cohort.y["cox"])
    plain = X.drop(columns=["days", "one"])
    assert_allclose(model.predict(X), Index().fit(plain, cohort.y["cox"]).predict(plain), atol=1e-8)
    assert model.summary()["edf"][["age", "days", "one"]].tolist() == [1, 0, 0]


def spoil(table, column, value):
    table = table.astype({column: float})
    table.loc["s7", column] = value
    return table


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y.assign(event=False), "no events"),
        (lambda y: y["event"] | True, "only one class, True"),
        (lambda y: y["time"] * 0 + 1, "only one class"),
        (lambda y: spoil(y, "time", np.nan), "'time' is missing.*'s7'"),
        (lambda y: spoil(y, "time", -1), "'time' is negative.*'s7'"),
        (lambda y: spoil(y, "event", np.nan), "'event' is missing.*'s7'"),
        (lambda y: spoil(y, "event", 2), "'event' is not True/False.*'s7'"),
        (lambda y: spoil(y, "time", np.nan)["time"], "'time'.* is missing.*'s7'"),
        (lambda y: y[["time", "event"]], "in that order"),
        (lambda y: y.assign(more=1), "two columns"),
        (lambda y: y.to_numpy(), "1d array"),
        (lambda y: y.sort_index(), "labelled differently"),
        (lambda y: y.reset_index(drop=True), "labelled differently"),
        (lambda y: y[1:], "150 rows and y has 149"),
        (lambda y: (y["time"] % 3).astype(str), "Only binary"),
    ],
)
def test_bad_outcomes(Index, cohort, change, message):
    with pytest.raises(ValueError, match=message):
        Index().fit(cohort.Q, change(cohort.y["cox"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: spoil(X, "A@0.5", np.inf), "'A@0.5' is NaN or infinite.*'s7'"),
        (lambda X: spoil(X, "age", np.nan), "'age'.*missing.*1 subject: 's7'"),
        (lambda X: spoil(X, "age", np.inf), "'age' is infinite.*'s7'"),
        (lambda X: spoil(X, "A@0.5", np.nan), "'A@0.5' is NaN or infinite.*'s7'"),
        (lambda X: X.assign(**{"A@0.50": 0}), "two columns for one probability"),
        (lambda X: X.assign(**{"A@95": 0}), "'A@95' is named after a marker"),
        (lambda X: X.assign(age=X["age"].round().astype(str)), "'age' is text.*to_numeric"),
        (lambda X: X.assign(id=X.index), "'id' has a different label in every row"),
        (lambda X: X.assign(day=pd.Timestamp(0)), "'day' holds datetime"),
        (lambda X: X.drop(columns="site").to_numpy(), "set_output"),
        (lambda X: pd.concat([X, X["age"]], axis=1), "more than one column named 'age'"),
    ],
)
def test_bad_columns(Index, cohort, change, message):
    with pytest.raises(ValueError, match=message):
        Index().fit(change(cohort.Q.join(cohort.covariates)), cohort.y["cox"])


def test_bad_columns_at_predict_time(Index, cohort):
    X = cohort.Q.join(cohort.covariates)
    model = Index().fit(X, cohort.y["binomial"])
    with pytest.raises(ValueError, match=r"Missing.*'A@0.95'.*'A@0.99'"):
        model.transform(X.rename(columns={"A@0.95": "A@0.99"}))
    with pytest.raises(ValueError, match=r"'site'.*'d'"):
        model.predict(X.assign(site="d"))
    with pytest.raises(ValueError, match="no column names"):
        model.predict(np.zeros(X.shape))
    with pytest.raises(ValueError, match="Only a Cox model"):
        model.predict_survival_function(X)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma"},
        {"basis": "tp"},
        {"n_knots": 1},
        {"ties": "exact"},
        {"grid": [0.5]},
        {"select": "yes"},
        {"keep_covariates": 2},
    ],
)
def test_bad_parameters(Index, cohort, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Index(**options).fit(cohort.Q, cohort.y["cox"])


def test_labels_are_ignored_only_for_a_default_index(cohort):
    Q, y = cohort.Q.reset_index(drop=True), cohort.y["cox"]
    assert QuantileIndexRegressor().fit(Q, y).n_subjects_ == 150
    with pytest.raises(ValueError, match="labelled differently"):
        QuantileIndexRegressor().fit(Q.rename_axis("subject"), y)
    with pytest.raises(ValueError, match="sample_weight are labelled differently"):
        QuantileIndexRegressor().fit(cohort.Q, y, sample_weight=y["time"].sort_index())

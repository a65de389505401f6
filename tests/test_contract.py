"""Every estimator takes its input, and gives its results, in the same way."""

import inspect
from dataclasses import dataclass
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from skbiomark import cells, datasets, multiplex, plot, qindex, quantico, titer

pytestmark = pytest.mark.filterwarnings("ignore:Sampling stopped")
PARTS = cells, multiplex, qindex, quantico, titer
PUBLIC = {name: getattr(part, name) for part in PARTS for name in part.__all__}


@dataclass
class Case:
    """Each X has an ordinary column `age`. Samplers agree within a `tolerance`, in SDs."""

    estimator: BaseEstimator
    X: pd.DataFrame
    y: pd.Series | None
    method: str = "predict"
    tolerance: float = 1e-5

    def fit(self, X=None, y=None, **options):
        model = clone(self.estimator).set_params(**options)
        return model.fit(self.X if X is None else X, self.y if y is None else y)

    def output(self, model, X):
        found = getattr(model, self.method)(X)
        if isinstance(found, pd.DataFrame):
            found = np.vstack(found.filter(like="marker").iloc[:, 0])
        return np.reshape(found, (len(X), -1))

    def assert_close(self, found, expected):
        assert np.sqrt(np.mean((found - expected) ** 2)) <= self.tolerance * expected.std()


@cache
def cases():
    cohort = datasets.make_cell_cohort(120, n_cells=40, random_state=5)
    clinical, rng = cohort.clinical, np.random.default_rng(5)
    Q = cells.cell_quantiles(cohort.cells, markers="marker", probs=7).join(clinical["age"])
    nested = cells.nest_cells(cohort.cells, markers="marker").join(clinical["age"])
    y = clinical["high_risk"] ^ (rng.random(120) < 0.2)
    assay = datasets.make_multiplex_study(1, fold_changes=[3], random_state=5)
    wells = multiplex.nest_wells(assay.wells).assign(age=rng.normal(50, 9, 30))
    study = datasets.make_titer_study(120, n_strains=1, random_state=5).set_index("subject")
    design = study[["arm"]].assign(age=np.log(study["latent_pre"]))
    patients = pd.DataFrame(rng.normal(size=(120, 2)), clinical.index, ["age", "T"])
    amount = patients.sum(axis=1) + rng.normal(0, 0.5, 120)
    found = [
        Case(cells.CellQuantiles(), nested, None, "transform"),
        Case(cells.BatchNormalizer("run"), nested.assign(run=list("ab") * 60), None, "transform"),
        Case(qindex.QuantileIndexRegressor(), Q, y),
        Case(qindex.NonlinearQIndex(), Q, y),
        Case(qindex.QuantileIndexClassifier(), Q, y, "predict_proba"),
        Case(qindex.NonlinearQIndexClassifier(), Q, y, "predict_proba"),
        Case(qindex.OptimalQuantile(n_splits=10), Q, y),
        Case(qindex.OptimalCutpoint(), Q[["marker@0.875", "age"]], y, "transform"),
        Case(
            multiplex.MultiplexConcentrationModel(max_draws=200),
            wells,
            assay.clinical["group"],
            "predict_proba",
            0.1,
        ),
        Case(titer.CensoredTiterRegressor(), design, study["post"]),
        Case(quantico.QuanticoRegressor(max_draws=100), patients, amount, tolerance=0.1),
    ]
    return {type(case.estimator).__name__: case for case in found}


@cache
def fitted(name):
    return cases()[name].fit()


ESTIMATORS = [name for name, each in PUBLIC.items() if hasattr(each, "fit")]
STEPS = ["CellQuantiles", "BatchNormalizer"]
SPLITS = ["OptimalQuantile", "OptimalCutpoint"]
SUPERVISED = [name for name in ESTIMATORS if name not in STEPS]
BINARY = [name for name in ESTIMATORS if name in qindex.__all__]
FLAT = [name for name in SUPERVISED if name != "MultiplexConcentrationModel"]


def over(names):
    return pytest.mark.parametrize("name", names)


@over([name for name, each in PUBLIC.items() if name != "PlateWarning"])
def test_defaults_of_threads_and_seeds(name):
    parameters = inspect.signature(PUBLIC[name]).parameters
    defaults = {key: each.default for key, each in parameters.items()}
    assert defaults.get("n_jobs") is None
    assert defaults.get("random_state", 0) == 0


@over(ESTIMATORS)
def test_summary_and_convergence(name):
    with pytest.raises(NotFittedError):
        cases()[name].estimator.summary()
    model = fitted(name)
    assert isinstance(model.converged_, bool)
    table = model.summary()
    assert len(table)
    assert table.columns.str.startswith("n_s").any()
    if "estimate" in table:
        assert table.columns[:4].tolist() == ["estimate", "se", "lower", "upper"]
        ax = plot.forest(table)
        assert len(ax.get_yticks()) == len(table)
        plt.close(ax.figure)


@over(ESTIMATORS)
def test_columns_are_matched_by_name(name):
    case, model = cases()[name], fitted(name)
    expected = case.output(model, case.X)
    assert_array_equal(case.output(model, case.X.iloc[:, ::-1].assign(other="a")), expected)
    with pytest.raises(ValueError, match=r"Missing columns: \['age'\]"):
        case.output(model, case.X.rename(columns={"age": "Age"}))
    with pytest.raises(ValueError, match="Missing columns" if name in STEPS else "no column names"):
        case.output(model, case.X.set_axis(range(case.X.shape[1]), axis=1))


@over(ESTIMATORS)
def test_the_order_of_rows_does_not_matter(name):
    case = cases()[name]
    rows = np.random.default_rng(0).permutation(len(case.X))
    model = case.fit(case.X.iloc[rows], None if case.y is None else case.y.iloc[rows])
    case.assert_close(case.output(model, case.X), case.output(fitted(name), case.X))


@over(ESTIMATORS)
@pytest.mark.parametrize("factor", [1000, -0.01])
def test_a_column_s_units_origin_and_sign_do_not_matter(name, factor):
    case = cases()[name]
    X = case.X.assign(age=factor * case.X["age"] + 70)
    found, expected = case.output(case.fit(X), X), case.output(fitted(name), case.X)
    if name == "OptimalCutpoint" and factor < 0:
        found[:, 1] = 1 - found[:, 1]
    case.assert_close(found, expected)


@over(SUPERVISED)
def test_subjects_are_never_paired_by_luck(name):
    case = cases()[name]
    with pytest.raises(ValueError, match="labelled differently"):
        case.fit(y=case.y.iloc[::-1])
    numbered = case.y.reset_index(drop=True).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="labelled differently"):
        case.fit(case.X.reset_index(drop=True), numbered)


@over([name for name in SUPERVISED if name not in SPLITS])
def test_a_repeated_label_is_not_a_new_subject(name):
    case = cases()[name]
    model = case.fit(pd.concat([case.X] * 2), pd.concat([case.y] * 2))
    with pytest.raises(ValueError, match=f"repeats {len(case.X)} ids"):
        model.summary()


@over(FLAT)
def test_a_masked_value_is_missing(name):
    case = cases()[name]
    y = np.ma.masked_array(case.y.to_numpy(), np.arange(len(case.y)) == 3)
    if name == "CensoredTiterRegressor":
        with pytest.warns(UserWarning, match="Left out 1 row") as caught:
            case.fit(y=y)
        assert caught[0].filename == __file__
    else:
        with pytest.raises(ValueError, match="missing"):
            case.fit(y=y)


@over([name for name in SUPERVISED if name != "OptimalCutpoint"])
def test_a_column_of_ids_is_refused(name):
    case = cases()[name]
    with pytest.raises(ValueError, match=r"'id'.*random_effects.*subject"):
        case.fit(case.X.assign(id=pd.Categorical(case.X.index)))


@over(FLAT)
@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_other_tables(name, library):
    case = cases()[name]
    X = pa.Table.from_pandas(case.X, preserve_index=False)
    X, y = (
        (pl.from_arrow(X), pl.Series(case.y.to_numpy()))
        if library == "polars"
        else (X, pa.array(case.y))
    )
    assert_allclose(case.output(case.fit(X, y), X), case.output(fitted(name), case.X))


@over(SUPERVISED)
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_any_kind_of_seed(name, make):
    case = cases()[name]
    first, second = (
        clone(case.estimator).set_params(random_state=make(1)).fit_transform(case.X, case.y)
        for _ in range(2)
    )
    assert_array_equal(first, second)


@over(BINARY)
def test_the_event_of_a_binary_outcome(name):
    case = cases()[name]

    def directed(model):
        return model.summary() if name in SPLITS else model.coef_table()

    words = case.y.map({True: "case", False: "control"})
    with pytest.raises(ValueError, match="pos_label="):
        directed(case.fit(y=words))
    expected = directed(fitted(name)).assign(event="case")
    ordered = words.astype(pd.CategoricalDtype(["control", "case"]))
    for model in (case.fit(y=words, pos_label="case"), case.fit(y=ordered)):
        pd.testing.assert_frame_equal(directed(model), expected)
        if case.method == "predict_proba":
            assert model.classes_.tolist() == ["case", "control"]
            assert_allclose(model.predict_proba(case.X), case.output(fitted(name), case.X)[:, ::-1])

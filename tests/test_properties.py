"""The rules that hold across the package, for what the parts' own tests leave out.

To cover something new, add a line to CASES. It then gets the three tests of how input is stored,
and the tests of order, units and threads if it asks for them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

from skbiomark import cells, datasets, multiplex, qindex, quantico, titer

# The samplers' caps are low, to be quick.
pytestmark = pytest.mark.filterwarnings("ignore:Sampling stopped")


@cache
def data():
    """Every float is a float32 too, so that storing it as one changes no value."""
    rng = np.random.default_rng(11)
    cohort = datasets.make_cell_cohort(90, n_cells=30, random_state=11)
    clinical = cohort.clinical.sample(frac=1, random_state=11)
    table = cohort.cells.rename(columns={"marker": "a"})
    table[["b", "x", "y"]] = rng.uniform(1, 9, (len(table), 3))
    table["core"] = rng.integers(2, size=len(table))
    Q = cells.cell_quantiles(table, markers=["a", "b"], order=clinical.index, probs=7)
    assay = datasets.make_multiplex_study(2, n_per_group=4, fold_changes=[2], random_state=11)
    study = datasets.make_titer_study(24, n_strains=6, slope_sd=2, subject_sd=1.5, random_state=13)
    patients = datasets.make_quantico(40, n_level1=3, n_level2=2, random_state=11)
    found = {
        "cells": table[table["subject"].isin(clinical.index[:8])],
        "Q": Q,
        "Q_age": Q.join(clinical["age"]),
        "markers": Q.iloc[:, [3, 10]],
        "age": clinical[["age"]],
        "survival": clinical[["event", "time"]],
        "response": clinical["response"],
        "amount": Q.iloc[:, 5] + rng.normal(size=len(Q)),
        "weight": pd.Series(rng.uniform(0.5, 2, len(Q)), Q.index),
        "wells": assay.wells,
        "groups": assay.clinical["group"],
        "study": study,
        "design": study[["distance", "arm", "subject"]],
        **{name: study[name].astype(float) for name in ("pre", "post")},
        **{name: study[name] for name in ("arm", "strain")},
        "patients": patients.X[["T1", "M1"]],
        "y": patients.y,
    }
    found |= {f"{name} array": found[name].to_numpy() for name in ("markers", "amount", "post")}
    found["curves array"] = Q.iloc[:, :7].to_numpy()
    return {name: restored(each, single_then_double) for name, each in found.items()}


def single_then_double(values):
    return values.astype(np.float32).astype(float)


def restored(value, store):
    """Return a copy of an array, Series or DataFrame, with `store` applied to its floats."""
    if isinstance(value, pd.DataFrame):
        if (value.dtypes == np.float64).all():
            return pd.DataFrame(store(value.to_numpy()), value.index, value.columns, copy=False)
        return pd.DataFrame({name: restored(value[name], store) for name in value}, copy=False)
    if value.dtype != np.float64:
        return value.copy()
    if isinstance(value, pd.Series):
        return pd.Series(store(value.to_numpy()), value.index, name=value.name, copy=False)
    return store(value)


def strided_and_read_only(values):
    view = np.repeat(values[::-1], 2, axis=-1)[::-1][..., ::2]
    view.flags.writeable = False
    return view


@dataclass
class Case:
    """`units` maps an input's columns to factors, and `then` the result's columns to theirs."""

    call: Callable
    inputs: str
    order: bool = False
    units: dict = field(default_factory=dict)
    then: dict = field(default_factory=dict)
    n_jobs: bool = False

    def arguments(self, store=np.array):
        return [restored(data()[name], store) for name in self.inputs.split(", ")]


def fitted(estimator, *methods):
    """Join what the methods make of the training rows. With none named, use fit_transform."""

    def call(X, *rest, **options):
        model = clone(estimator).set_params(**options)
        if not methods:
            found = [model.fit_transform(X, *rest)]
        else:
            model.fit(X, *rest)
            found = [getattr(model, name)(X) for name in methods]
        return pd.DataFrame(np.column_stack(found), getattr(X, "index", None))

    return call


def nested_quantiles(table, **options):
    X = cells.nest_cells(table, markers=["a", "b"], roi="core")
    return cells.CellQuantiles(probs=3, **options).fit_transform(X)


def normalized(table):
    X = cells.nest_cells(table, markers=["a", "b"]).assign(run=list("pq") * 4)
    return cells.CellQuantiles(probs=3).fit_transform(cells.BatchNormalizer("run").fit_transform(X))


def joint_model(wells, groups):
    X = multiplex.nest_wells(wells, order=groups.index)
    model = multiplex.MultiplexConcentrationModel(max_draws=25, n_jobs=1)
    return fitted(model, "transform", "predict_proba")(X, groups)


def standard_curves(wells):
    found = multiplex.plate_calibrations(wells)
    curves = {key: multiplex.fit_standard_curve(each) for key, each in found.items()}
    return pd.DataFrame({key: each.predict([1.0, 30]) for key, each in curves.items()}).T


def broken_series(wells):
    is_top = wells["concentration"] == wells["concentration"].max()
    return multiplex.series_breaks(
        wells.assign(concentration=wells["concentration"] * np.where(is_top, 1000, 1))
    )


def by(function, *keys):
    """Label a long table's rows, so that they can be compared in any order."""
    return lambda *arguments: function(*arguments).set_index(list(keys))


def grouped(function, **options):
    return lambda *columns: function(*columns[:-1], by=columns[-1], **options)


BIG = 2.0**20  # a power of two changes no rounding, and so breaks no tie
TWO = {"markers": ["a", "b"]}
SEEDED = {"n_resamples": 19, "random_state": 0}
INDEX = {"a@0.5": BIG, "time": 1 / BIG, "age": BIG}
ALL_A = {f"a@{j / 8}": BIG for j in range(1, 8)} | INDEX
LINEAR, NONLINEAR = qindex.QuantileIndexRegressor(n_knots=4), qindex.NonlinearQIndex(n_knots=3)
CLASSIFIERS = [
    qindex.QuantileIndexClassifier(n_knots=4),
    qindex.NonlinearQIndexClassifier(n_knots=3),
]
OPTIMAL = qindex.OptimalQuantile(n_splits=10)
MIXED = titer.CensoredTiterRegressor(random_effects=["subject"], n_jobs=1)
QUANTICO = quantico.QuanticoRegressor(level1=["T1"], level2=["M1"], max_draws=20, random_state=0)
BOTH = ("predict", "transform")

CASES = {
    "cell_quantiles": Case(
        partial(cells.cell_quantiles, **TWO, roi="core", probs=[0.5]),
        "cells",
        units={"a": BIG},
        then={"a@0.5": BIG},
    ),
    "cell_counts": Case(partial(cells.cell_counts, by="core"), "cells", order=True, n_jobs=True),
    "mean_intensity": Case(
        partial(cells.mean_intensity, **TWO, roi="core"),
        "cells",
        order=True,
        units={"a": BIG},
        then={"a_mean": BIG},
        n_jobs=True,
    ),
    "share_above": Case(
        partial(cells.share_above, **TWO, threshold=7), "cells", order=True, n_jobs=True
    ),
    "CellQuantiles": Case(nested_quantiles, "cells", order=True, n_jobs=True),
    "BatchNormalizer": Case(normalized, "cells", order=True, units={"a": BIG}),
    "conditional_mark_index": Case(
        partial(cells.conditional_mark_index, **TWO), "cells", order=True, n_jobs=True
    ),
    "random_labeling_test": Case(partial(cells.random_labeling_test, **TWO, **SEEDED), "cells"),
    "QuantileIndexRegressor": Case(fitted(LINEAR), "Q_age, survival, weight", units=ALL_A),
    "NonlinearQIndex": Case(fitted(NONLINEAR, *BOTH), "Q_age, amount, weight", order=True),
    "NonlinearQIndex of an array": Case(
        fitted(clone(NONLINEAR).set_params(grid="uniform")), "curves array, amount array"
    ),
    **{
        type(each).__name__: Case(
            fitted(each, "predict_proba", "transform"), "Q_age, response", order=True, units=ALL_A
        )
        for each in CLASSIFIERS
    },
    "OptimalQuantile": Case(fitted(OPTIMAL), "Q, survival", units=ALL_A),
    "OptimalCutpoint": Case(fitted(qindex.OptimalCutpoint()), "markers, survival", units=INDEX),
    "OptimalCutpoint of an array": Case(
        fitted(qindex.OptimalCutpoint()), "markers array, amount array"
    ),
    "curve_columns": Case(
        lambda table: qindex.curve_columns(table.assign(r=table["core"] * 0), "a"),
        "cells",
        order=True,
    ),
    "effect_table": Case(qindex.effect_table, "markers, survival, age"),
    "cross_fit_test": Case(
        partial(qindex.cross_fit_test, LINEAR, **SEEDED), "Q_age, survival", units=ALL_A
    ),
    "optimism_corrected_effect": Case(
        partial(qindex.optimism_corrected_effect, n_bootstraps=19, **SEEDED),
        "markers, survival, age",
        units=INDEX | {"b@0.5": BIG},
        then={"cutoff": BIG},
    ),
    "screen_markers": Case(
        partial(qindex.screen_markers, LINEAR, **SEEDED),
        "Q_age, survival",
        units=ALL_A,
        n_jobs=True,
    ),
    "QuanticoRegressor": Case(fitted(QUANTICO, *BOTH), "patients, y"),
    "parse_titers": Case(titer.parse_titers, "post", order=True),
    "parse_titers of an array": Case(titer.parse_titers, "post array"),
    "geometric_mean_titer": Case(grouped(titer.geometric_mean_titer), "post, strain", order=True),
    "reverse_cumulative_distribution": Case(
        grouped(titer.reverse_cumulative_distribution), "post, strain", order=True
    ),
    "seroprotection": Case(grouped(titer.seroprotection), "post, strain", order=True),
    "vaccine_response": Case(grouped(titer.vaccine_response), "pre, post, strain", order=True),
    "gmt_ratio": Case(grouped(titer.gmt_ratio), "post, arm, strain", order=True),
    "non_inferiority": Case(
        grouped(titer.non_inferiority, reference="control"), "pre, post, arm, strain", order=True
    ),
    "antibody_landscapes": Case(titer.antibody_landscapes, "study", order=True),
    "CensoredTiterRegressor": Case(fitted(MIXED), "design, post", n_jobs=True),
    "CensoredTiterRegressor by MCMC": Case(
        fitted(clone(MIXED).set_params(method="bayes", max_draws=20), *BOTH), "design, post"
    ),
    "check_wells": Case(by(multiplex.check_wells, "plate", "well"), "wells", order=True),
    "plate_map": Case(partial(multiplex.plate_map, plate="plate1"), "wells", order=True),
    "series_breaks": Case(by(broken_series, "plate", "sample"), "wells", order=True),
    "fit_standard_curve": Case(standard_curves, "wells", order=True),
    "backfit": Case(
        multiplex.backfit,
        "wells",
        units={"signal": 1 / BIG, "concentration": BIG},
        then={"estimate": BIG},
    ),
    "plate_quality": Case(
        by(multiplex.plate_quality, "plate"),
        "wells",
        order=True,
        units={"concentration": BIG},
        then={"lloq": BIG, "uloq": BIG, "lod": BIG},
    ),
    "MultiplexConcentrationModel": Case(joint_model, "wells, groups"),
}


def cases(wanted=None):
    names = [name for name, case in CASES.items() if wanted is None or getattr(case, wanted)]
    return pytest.mark.parametrize("name", names)


@cache
def first_run(name):
    """The result on ordinary input, and that input afterwards."""
    arguments = CASES[name].arguments()
    return CASES[name].call(*arguments), arguments


def assert_same(found, expected, rtol=1e-9):
    assert expected.select_dtypes("number").notna().any(axis=None)
    pd.testing.assert_frame_equal(found, expected, rtol=rtol, atol=rtol, check_dtype=False)


@cases()
def test_inputs_are_never_modified(name):
    for after, before in zip(first_run(name)[1], CASES[name].arguments(), strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(after), pd.DataFrame(before), check_exact=True)


@cases()
def test_read_only_strided_input_gives_the_same_result(name):
    case = CASES[name]
    assert_same(case.call(*case.arguments(strided_and_read_only)), first_run(name)[0])


@cases()
def test_float32_input_is_computed_on_in_double_precision(name):
    case = CASES[name]
    found = case.call(*case.arguments(lambda values: values.astype(np.float32)))
    assert_same(found, first_run(name)[0])


@cases("order")
def test_the_order_of_rows_and_columns_does_not_matter(name):
    arguments = CASES[name].arguments()
    rows = np.random.default_rng(1).permutation(len(arguments[0]))
    shuffled = [each.iloc[rows] if each.ndim == 1 else each.iloc[rows, ::-1] for each in arguments]
    found, expected = CASES[name].call(*shuffled), first_run(name)[0]
    if isinstance(expected.columns, pd.RangeIndex) and "Q_age" in CASES[name].inputs:
        # The two markers' indices follow the order of their columns.
        found.iloc[:, -2:] = found.iloc[:, :-3:-1].to_numpy()
    assert_same(found.sort_index(), expected.sort_index(), rtol=1e-4)


@cases("units")
def test_units_do_not_matter(name):
    def rescaled(table, factors):
        names = [each for each in factors if each in getattr(table, "columns", ())]
        return (
            table.assign(**{each: table[each] * factors[each] for each in names})
            if names
            else table
        )

    case = CASES[name]
    found = case.call(*(rescaled(each, case.units) for each in case.arguments()))
    back = {column: 1 / factor for column, factor in case.then.items()}
    assert_same(rescaled(found, back), first_run(name)[0], rtol=1e-4)


@cases("n_jobs")
def test_threads_change_nothing(name):
    found = CASES[name].call(*CASES[name].arguments(), n_jobs=3)
    pd.testing.assert_frame_equal(found, first_run(name)[0], check_exact=True)


@pytest.mark.parametrize(
    ("estimator", "outcome"),
    [
        *((each, "response") for each in CLASSIFIERS),
        *(
            (each, y)
            for each in (OPTIMAL, qindex.OptimalCutpoint())
            for y in ("response", "survival")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_features_never_see_their_own_outcome(estimator, outcome):
    X, y = data()["Q"].iloc[:, :7], data()[outcome]
    model = clone(estimator).set_params(cv=KFold(3))
    changed = y.iloc[np.r_[29:-1:-1, 30 : len(y)]].set_axis(y.index)
    before, after = model.fit_transform(X, y), model.fit_transform(X, changed)
    assert_allclose(np.abs(after[:30]), np.abs(before[:30]))
    assert (np.abs(after[30:]) != np.abs(before[30:])).any()


def test_a_sample_s_concentration_ignores_the_samples_transformed_with_it():
    X = multiplex.nest_wells(data()["wells"], order=data()["groups"].index)
    model = multiplex.MultiplexConcentrationModel(max_draws=25, n_jobs=1)
    model.fit(X.iloc[:8], data()["groups"].iloc[:8])
    # The second plate is new to the model, and so is calibrated on the spot.
    assert_array_equal(model.transform(X.iloc[[12, 3]]), model.transform(X)[[12, 3]])


def test_every_public_name_has_a_case():
    parts = cells, multiplex, qindex, quantico, titer
    covered_within_others = {"nest_cells", "nest_wells", "plate_calibrations"}
    take_no_arrays = {"read_cells", "read_plates", "PlateWarning"}
    results = {"Calibration", "Readings", "StandardCurve"}
    public = {name for part in parts for name in part.__all__}
    assert public - set(CASES) == covered_within_others | take_no_arrays | results

"""Input that could be read in two ways is read rightly, or refused with the remedy."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import (
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
)
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import as_concordance_index_ipcw_scorer
from sksurv.util import Surv

from skbiomark import cells, datasets, multiplex, plot, qindex, titer
from skbiomark.qindex import QuantileIndexRegressor, effect_table

COHORT = datasets.make_cell_cohort(120, scenario="C", n_cells=40, random_state=3)
CLINICAL = COHORT.clinical
Q = cells.cell_quantiles(COHORT.cells, markers="marker", probs=7)
Y, TOP = CLINICAL[["event", "time"]], Q[["marker@0.875"]]
FEW = {"n_resamples": 19}
VALIDATION = {
    "effect_table": lambda X, y, **options: effect_table(X[TOP.columns], y, **options),
    "optimism": lambda X, y, **options: qindex.optimism_corrected_effect(
        X[TOP.columns], y, n_bootstraps=19, **FEW, **options
    ),
    "cross_fit_test": lambda X, y, **options: qindex.cross_fit_test(
        QuantileIndexRegressor(), X, y, **FEW, **options
    ),
    "screen": lambda X, y, **options: qindex.screen_markers(
        QuantileIndexRegressor(), X, y, **FEW, **options
    ),
}
each_validation = pytest.mark.parametrize("validate", VALIDATION.values(), ids=VALIDATION)


@each_validation
def test_the_event_among_text_labels(validate):
    words = CLINICAL["high_risk"].map({True: "case", False: "control"})
    expected = validate(Q, CLINICAL["high_risk"]).assign(event="case")
    assert expected["effect"].item() > 1
    for unstated in (words, CLINICAL["high_risk"] + 1):
        with pytest.raises(ValueError, match="pos_label="):
            validate(Q, unstated)
    assert_frame_equal(validate(Q, words, pos_label="case"), expected)
    assert_frame_equal(
        validate(Q, words.astype(pd.CategoricalDtype(["control", "case"]))), expected
    )


@each_validation
def test_a_row_per_core(validate):
    X, y = pd.concat([Q - 0.25, Q + 0.25]), pd.concat([Y, Y])
    with pytest.raises(ValueError, match=r"repeats 120 ids.*groups="):
        validate(X, y)
    assert_frame_equal(validate(X, y, groups=X.index), validate(Q, Y), rtol=1e-4)
    with pytest.raises(ValueError, match="several outcomes"):
        validate(X, y, groups=np.arange(240) // 2)


@pytest.mark.parametrize("keep_index", [True, False])
def test_a_fit_with_groups_counts_each_subject_once(keep_index):
    X, y = (pd.concat([each] * 3, ignore_index=not keep_index) for each in (Q, Y))
    model = QuantileIndexRegressor().fit(X, y, groups=np.tile(Q.index, 3))
    assert_frame_equal(model.summary(), QuantileIndexRegressor().fit(Q, Y).summary(), rtol=1e-4)


def test_repeated_labels_share_a_fold_and_get_no_bands():
    X, y = pd.concat([Q, Q]), pd.concat([Y, Y])
    index = QuantileIndexRegressor().fit_transform(X, y)
    assert_allclose(index[:120], index[120:])
    with pytest.raises(ValueError, match="repeats 120 ids"):
        plot.kaplan_meier(index, y)


@pytest.mark.parametrize(
    "name",
    [
        "CNSR",
        "censored",
        "is_censored",
        "OS.cens",
        "alive",
        "pfscens",
        "event_free",
        "no_event",
        "survivor",
        "non_relapse_censored",
    ],
)
def test_a_column_that_marks_the_censored(name):
    with pytest.raises(ValueError, match=r"marks the censored.*== 0"):
        effect_table(TOP, Y.rename(columns={"event": name}))


@pytest.mark.parametrize("codes", [(1, 2), ("Alive", "Dead")])
def test_events_in_another_coding(codes):
    with pytest.raises(ValueError, match=rf"coded '?{codes[0]}'?, '?{codes[1]}.*Surv.from_arrays"):
        effect_table(TOP, Y.assign(event=np.take(codes, Y["event"])))


@pytest.mark.parametrize(
    "y",
    [
        pl.from_pandas(Y),
        pa.Table.from_pandas(Y),
        Y.assign(time=pd.to_timedelta(Y["time"], unit="D")),
        Y.rename(columns={"event": "not_censored"}),
        Y.rename(columns={"event": "uncensored"}),
        Y.rename(columns={"event": "progression_free_event"}),
    ],
)
def test_other_forms_of_a_survival_outcome(y):
    assert_frame_equal(effect_table(TOP, y), effect_table(TOP, Y))


def test_a_structured_outcome_works_in_scikit_survival():
    y = Surv.from_dataframe("event", "time", CLINICAL)
    cox = make_pipeline(QuantileIndexRegressor(), CoxPHSurvivalAnalysis())
    scorer = as_concordance_index_ipcw_scorer(QuantileIndexRegressor(), tau=60)
    for model in (cox, scorer):
        assert np.isfinite(cross_val_score(model, Q, y, cv=3)).all()


def test_permutation_test_score_is_told_to_pass_an_array():
    model, y = QuantileIndexRegressor(), CLINICAL["response"]
    with pytest.raises(ValueError, match=r"permutation_test_score.*to_numpy"):
        permutation_test_score(model, Q, y, n_permutations=1)
    assert 0 < permutation_test_score(model, Q, y.to_numpy(), n_permutations=1)[0] < 1


@pytest.mark.parametrize("stray", ["P1 ", "p1"])
def test_a_misspelt_id_is_not_dropped(stray):
    table = pd.DataFrame({"subject": ["P1", stray, "P2"], "a": [1.0, 2, 3]})
    with pytest.raises(ValueError, match=f"'{stray}'.*spells differently"):
        cells.cell_quantiles(table, markers="a", order=["P1", "P2"])
    with pytest.raises(ValueError, match="have both"):
        cells.cell_quantiles(table, markers="a")
    assert len(cells.cell_quantiles(table, markers="a", order=table["subject"])) == 3


def test_a_misspelt_level_is_not_a_new_subject():
    study = datasets.make_titer_study(20, random_state=0)
    X = study[["distance", "subject"]]
    model = titer.CensoredTiterRegressor(random_effects=["subject"]).fit(X, study["post"])
    with pytest.raises(ValueError, match="spells differently"):
        model.predict(X.assign(subject=X["subject"].str.lower()))


def test_masked_predictors_and_titers():
    X = np.ma.masked_array(Q.to_numpy(), np.eye(*Q.shape))
    with pytest.raises(ValueError, match="NaN"):
        QuantileIndexRegressor(grid="uniform").fit(X, Y)
    found = titer.parse_titers(np.ma.masked_array([10, 20, 40], [0, 1, 0]))
    assert found["lower"].isna().tolist() == [False, True, False]
    with pytest.raises(ValueError, match="lod has masked"):
        titer.parse_titers([10, 20], lod=np.ma.masked_array([10, 10], [0, 1]))


def test_a_marker_called_marker_keeps_its_names():
    with pytest.raises(ValueError, match="no column names"):
        QuantileIndexRegressor().fit(Q, Y).transform(Q.to_numpy())


@pytest.mark.parametrize(
    "call",
    [
        lambda: cells.cell_quantiles(COHORT.cells, markers="marker", probs=10**6),
        lambda: qindex.NonlinearQIndex(n_knots=10**4).fit(Q, Y),
        lambda: qindex.OptimalQuantile(n_splits=10**8).fit(Q, Y),
        lambda: cells.random_labeling_test(COHORT.cells, markers="marker", n_distances=10**8),
    ],
)
def test_sizes_have_limits(call):
    with pytest.raises(ValueError, match=r"limit is|at most"):
        call()


def dictionary_encoded(table, *names):
    columns = {name: pa.array(table[name].tolist()).dictionary_encode() for name in names}
    return table.assign(**{k: pd.arrays.ArrowExtensionArray(v) for k, v in columns.items()})


def test_arrow_dictionaries():
    found = cells.cell_quantiles(
        dictionary_encoded(COHORT.cells, "subject"), markers="marker", probs=7, order=Q.index
    )
    assert_frame_equal(found, Q)
    wells = datasets.make_multiplex_study(1, fold_changes=[2], random_state=0).wells
    encoded = dictionary_encoded(wells, "plate", "analyte", "role", "sample")
    assert_frame_equal(multiplex.backfit(encoded), multiplex.backfit(wells))
    assert_frame_equal(multiplex.backfit(pl.from_pandas(wells)), multiplex.backfit(wells))
    study = datasets.make_titer_study(20, random_state=0).astype({"post": str})
    tables = [
        titer.CensoredTiterRegressor(random_effects=["subject"])
        .fit(each[["arm", "subject"]], each["post"])
        .summary()
        for each in (study, dictionary_encoded(study, "arm", "subject", "post"))
    ]
    assert_frame_equal(*tables)


@pytest.mark.filterwarnings("ignore:Sampling stopped")
@pytest.mark.parametrize("form", [np.asarray, pl.Series, lambda dose: dose[:, None]])
def test_doses_are_groups(form):
    study = datasets.make_multiplex_study(1, fold_changes=[6], random_state=0)
    dose = np.where(study.clinical["group"] == "disease", 0.5, 0)
    model = multiplex.MultiplexConcentrationModel(max_draws=50)
    row = model.fit(multiplex.nest_wells(study.wells), form(dose)).contrasts().iloc[0]
    assert (row["group"], row["reference"]) == (0.5, 0)
    assert row["lower"] > 1


def test_a_pipeline_is_refitted_in_each_fold():
    pipeline = make_pipeline(QuantileIndexRegressor(), qindex.OptimalCutpoint())
    y = CLINICAL["high_risk"] ^ (np.arange(120) % 6 == 0)
    row = qindex.cross_fit_test(pipeline, Q, y, n_resamples=9).iloc[0]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    high = np.empty((120, 1))
    for train, test in folds.split(Q, y):
        high[test] = pipeline.fit(Q.iloc[train], y.iloc[train]).transform(Q.iloc[test])
    assert row.name == "marker_qi_high"
    assert_allclose(row["effect"], effect_table(high, y)["effect"].item())
    assert row["p_value"] == 0.1


@pytest.mark.parametrize("names", [["id", "core"], [None, None]])
def test_ids_beside_cores_in_an_index_of_several_levels(names):
    X = pd.concat({1: TOP, 2: TOP}).swaplevel().rename_axis(names)
    with pytest.raises(ValueError, match="repeats 120 ids"):
        effect_table(X, np.tile(Y["time"], 2))
    by_site = TOP.set_axis(pd.MultiIndex.from_arrays([np.arange(120) % 2, TOP.index], names=names))
    assert effect_table(by_site, Y["time"].to_numpy())["n_subjects"].item() == 120


def test_groups_that_a_test_cannot_allow_for():
    ids, X = np.arange(120) // 2, Q.reset_index(drop=True)
    titers = datasets.make_titer_study(120, n_strains=1, random_state=0)["post"]
    models = [
        QuantileIndexRegressor().fit(X, Y["time"].to_numpy(), groups=ids),
        titer.CensoredTiterRegressor(method="bayes").fit(X.iloc[:, :1], titers, groups=ids),
    ]
    for model in models:
        with pytest.raises(ValueError, match="groups repeats 60 ids"):
            model.summary()


def test_a_random_effect_of_another_factor_does_not_allow_for_a_subject_s_repeats():
    study = datasets.make_titer_study(30, strain_sd=1, random_state=0)
    study = study.set_axis(study["subject"].to_numpy())

    def summary(*columns, **options):
        model = titer.CensoredTiterRegressor(**options)
        return model.fit(study[["distance", *columns]], study["post"]).summary()

    for options in ({"random_effects": ["strain"]}, {"cluster": "strain"}):
        with pytest.raises(ValueError, match="repeats 30 ids"):
            summary("strain", **options)
    crossed = summary("strain", "subject", random_effects=["strain", "subject"])
    assert (
        crossed["n_subjects"].iloc[0]
        == summary("subject", cluster="subject")["n_subjects"].iloc[0]
        == 30
    )


def test_pos_label_survives_tools_that_number_the_labels():
    words = CLINICAL["high_risk"].map({True: "case", False: "control"})
    found, expected = (
        cross_val_predict(
            qindex.QuantileIndexClassifier(pos_label=label), Q, words, method="predict_proba"
        )
        for label in ("case", None)
    )
    assert_allclose(found, expected)


def test_time_before_an_event_in_words():
    with pytest.raises(ValueError, match="Swap them"):
        effect_table(TOP, Y[["time"]].assign(status=np.where(Y["event"], "Dead", "Alive")))


def test_a_forest_marks_no_effect_only_where_it_knows_the_measure():
    study = datasets.make_titer_study(n_strains=1, random_state=0)
    table = titer.non_inferiority(study["pre"], study["post"], study["arm"], reference="control")
    with pytest.raises(ValueError, match="measure="):
        plot.forest(table)
    known, unknown = (
        plot.forest(table, measure="gmt_ratio"),
        plot.forest(table.xs("gmt_ratio", level="measure")),
    )
    assert (known.get_xscale(), list(known.lines[-1].get_xdata())) == ("log", [1, 1])
    assert len(unknown.lines) == len(known.lines) - 1
    plt.close("all")

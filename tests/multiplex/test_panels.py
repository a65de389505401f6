"""The joint model on cohorts that are not normal, on visits, and on panels of analytes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from skbiomark import MultiplexConcentrationModel
from skbiomark._core import jobs
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import backfit, nest_wells, read_plates
from skbiomark.multiplex.joint._discriminant import Discriminant
from skbiomark.multiplex.joint._regression import SampleDesign

pytestmark = pytest.mark.filterwarnings("ignore:Sampling stopped")


def quick(**options):
    return MultiplexConcentrationModel(max_draws=150, **options)


def test_undiluted_controls_among_diluted_patients_are_believed(shared):
    wells = read_plates(shared / "cases/neat_controls.csv")
    X = nest_wells(wells)
    table = quick().fit(X).concentrations(X).set_index("sample")
    assert_allclose(
        table["estimate"], backfit(wells).set_index("sample")["estimate"][X.index], rtol=0.06
    )
    assert_allclose(table.loc[["QC1", "QC2"], "estimate"], [60, 600], rtol=0.2)


@pytest.mark.parametrize("dilution", [1, 40_000])
@pytest.mark.parametrize("n_replicates", [1, 2])
def test_a_tight_cohort_overrules_no_well_in_range(make_plate, dilution, n_replicates):
    patients = np.random.default_rng(0).lognormal(np.log(300), 0.1, 30)
    controls = {"low": 10.0, "middle": 70.0, "high": 2000.0}
    samples = {f"P{k}": x for k, x in enumerate(patients)} | controls
    wells = make_plate(samples=samples, analytes=["A"], cv=0.06)
    wells = wells.assign(dilution=np.where(wells["sample"].str.startswith("P"), dilution, 1))
    wells = wells[
        (wells["role"] != "unknown") | (wells.groupby("sample").cumcount() < n_replicates)
    ]
    X = nest_wells(wells)
    table = quick().fit(X).concentrations(X).merge(backfit(wells), on="sample")
    assert_allclose(table["estimate_x"], table["estimate_y"], rtol=0.15)


def test_a_difference_in_seroprevalence_is_a_difference_in_geometric_means(make_plate):
    rng, group = np.random.default_rng(1), np.arange(38) % 2
    is_positive = np.arange(38) // 2 < np.where(group, 14, 3)
    latent = rng.normal(np.where(is_positive, 6.5, 1.5), 0.3)
    samples = {f"P{k:02}": x for k, x in enumerate(np.exp(latent))}
    X = nest_wells(make_plate(samples=samples, analytes=["A"], cv=0.05))
    row = quick().fit(X, group).contrasts().iloc[0]
    lower, upper = stats.ttest_ind(latent[group == 1], latent[group == 0]).confidence_interval()
    assert np.log(row["fold_change"]) == pytest.approx((lower + upper) / 2, abs=0.15)
    assert np.log(row["upper"] / row["lower"]) == pytest.approx(upper - lower, rel=0.15)


@pytest.fixture(scope="module")
def panel():
    study = make_multiplex_study(2, fold_changes=[1, 1.5, 4, 3000], random_state=4)
    X = nest_wells(study.wells, order=study.clinical.index)
    return study, X, MultiplexConcentrationModel().fit(X, study.clinical["group"])


def test_p_values_agree_with_the_intervals_and_with_an_oracle(panel):
    study, _, model = panel
    table = model.contrasts()
    assert ((table["p_value"] < 0.05) == ((table["lower"] > 1) | (table["upper"] < 1))).all()
    assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]))
    groups = [rows for _, rows in study.log_concentrations.groupby(study.clinical["group"])]
    expected = stats.norm.isf(stats.ttest_ind(*groups).pvalue / 2)
    assert_allclose(stats.norm.isf(table["p_value"] / 2), expected, rtol=0.2, atol=0.3)


def test_samples_beyond_the_standards_are_counted_and_flagged():
    study = make_multiplex_study(2, fold_changes=[2, 10_000], random_state=4)
    X = nest_wells(study.wells, order=study.clinical.index)
    model = MultiplexConcentrationModel().fit(X, study.clinical["group"])
    samples, table = model.concentrations(X), model.contrasts()
    is_beyond = samples["flag"].str.startswith("extrapolated").groupby(samples["analyte"])
    assert table["n_extrapolated"].tolist() == is_beyond.sum().tolist()
    assert table["flag"].tolist() == ["ok", "extrapolated_high"]


def test_diagnostics_give_each_analyte_its_time_and_verdict(panel):
    runs = panel[2].diagnostics_.groupby(["analyte", "run"])[["converged", "seconds"]].first()
    assert len(runs) == 8
    assert runs["converged"].all()
    assert runs["seconds"].nunique() == 8


def test_progress_counts_analytes(panel, monkeypatch):
    steps = []
    monkeypatch.setattr(jobs.Monitor, "advance", lambda _, count: steps.append(count))
    MultiplexConcentrationModel(max_draws=25).fit(panel[1])
    assert [count for count in steps if count] == [1] * 4


@pytest.fixture(scope="module")
def trial():
    """Treatment multiplies the concentration by 5 at the second visit."""
    study = make_multiplex_study(
        3, fold_changes=[1], samples_per_subject=3, share_below=0.001, random_state=2
    )
    design = study.clinical.assign(week=4 * study.clinical.groupby("subject").cumcount())
    boost = np.where((design["group"] == "disease") & (design["week"] == 4), 5, 1)
    dilution = study.wells["sample"].map(pd.Series(boost, design.index)).fillna(1)
    X = nest_wells(study.wells.assign(dilution=dilution), order=design.index).join(design)
    latent = study.log_concentrations["A"] + np.log(boost)
    means = latent.groupby([design["group"], design["week"]]).mean().unstack()
    return X, means, quick(group="group", subject="subject", visit="week").fit(X)


def test_groups_are_compared_by_visit(trial):
    _, means, model = trial
    gaps, changes = means.diff().iloc[1], means[[4, 8]].sub(means[0], axis=0)
    for compare, expected, visits in [
        ("groups", gaps, [[0, 0], [4, 4], [8, 8]]),
        ("visits", changes.stack(), [[4, 0], [8, 0]] * 2),
        ("interaction", changes.diff().iloc[1], [[4, 0], [8, 0]]),
    ]:
        table = model.contrasts(compare=compare)
        assert table[["visit", "reference_visit"]].to_numpy().tolist() == visits
        assert_allclose(np.log(table["fold_change"]), expected, atol=0.15)
    assert table["auc"].isna().all()
    assert table["n_group"].tolist() == [30, 30]


def test_prediction_uses_the_visit(trial):
    X, _, model = trial
    is_right = model.predict(X) == X["group"]
    assert is_right[X["week"] == 4].mean() > 0.75
    with pytest.raises(ValueError, match=r"visit \('week'\) is not one of \[0, 4, 8\]"):
        model.predict(X.assign(week=12))


def test_visits_need_their_column(panel, trial):
    with pytest.raises(ValueError, match="needs two visits"):
        panel[2].contrasts(compare="interaction")
    with pytest.raises(ValueError, match=r"visit .* is missing"):
        quick(visit="week").fit(trial[0].assign(week=np.nan))


def test_a_group_that_missed_a_visit_has_no_comparison_there(trial):
    X = trial[0].query("group == 'control' or week < 8")
    table = quick(group="group", subject="subject", visit="week").fit(X).contrasts()
    assert table["fold_change"].notna().tolist() == [True, True, False]
    assert table["flag"].iloc[2] == "no_data"


@pytest.mark.parametrize(
    ("size", "effect", "missing"), [(10, 0.5, 0), (10, 0.5, 0.2), (60, 0.2, 0)]
)
def test_probabilities_are_calibrated_for_correlated_analytes(size, effect, missing):
    rng, group = np.random.default_rng(0), np.arange(400) % 2
    study = SampleDesign(group[:90], ["a", "b"], np.empty((90, 0)), [], np.empty(0), None)
    log_odds = []
    for _ in range(25):
        features = np.sqrt(0.7) * rng.normal(size=(400, 1)) + np.sqrt(0.3) * rng.normal(
            size=(400, size)
        )
        features += group[:, None] * effect * np.linspace(0, 2, size)
        features[:, :4][rng.random((400, 4)) < missing] = np.nan
        model = Discriminant.fit(features[:90], study, 1)
        chance = model.probabilities(features[90:], np.empty((310, 0)), np.zeros(310, int), 1)
        log_odds.append(logit(chance[:, 1]))
    log_odds, truth = np.concatenate(log_odds), np.tile(group[90:], 25)
    slope = LogisticRegression(C=1e6).fit(log_odds[:, None], truth).coef_.item()
    assert 0.85 < slope < 1.15
    assert np.mean((expit(log_odds) > 0.5) == truth) > 0.65

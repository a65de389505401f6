import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from skbiomark.datasets import make_multiplex_study


def test_the_samples_follow_the_stated_truth():
    study = make_multiplex_study(20, n_per_group=300, samples_per_subject=5, random_state=0)
    latent, clinical = study.log_concentrations, study.clinical
    groups = latent.groupby(clinical["group"])
    assert_allclose(groups.mean().diff().iloc[1], np.log(study.truth["fold_change"]), atol=0.15)
    assert_allclose(groups.std(), [[1] * 10, [1] * 5 + [1.25] * 5], atol=0.07)
    assert_allclose(
        [roc_auc_score(clinical["group"], latent[a]) for a in latent], study.truth["auc"], atol=0.04
    )
    assert_allclose((groups.get_group("control") < np.log(0.5)).mean(axis=None), 0.2, atol=0.015)
    by_subject = clinical.groupby("subject")["group"]
    assert set(by_subject.size()) == {5}
    assert set(by_subject.nunique()) == {1}
    assert_allclose(latent["A"].groupby(clinical["subject"]).var().mean(), 0.4, atol=0.03)


@pytest.mark.parametrize("population", ["normal", "t", "bimodal"])
def test_other_populations_keep_the_stated_truth(population):
    options = {"n_per_group": 80, "fold_changes": [3, 3], "population": population}
    study = make_multiplex_study(30, **options, correlation=0.7, random_state=0)
    latent, is_disease = study.log_concentrations, study.clinical["group"] == "disease"
    controls, patients = latent[~is_disease], latent[is_disease]
    assert np.allclose(patients.mean() - controls.mean(), np.log(3), atol=0.08)
    assert np.allclose((controls < np.log(0.5)).mean(), 0.2, atol=0.03)
    assert np.allclose(
        (patients.to_numpy() > controls.to_numpy()).mean(0), study.truth["auc"], atol=0.03
    )
    assert controls.corr("spearman").iloc[0, 1] == pytest.approx(0.68, abs=0.04)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored

from skbiomark._core.inputs.outcomes import Outcome
from skbiomark.qindex.solver._metrics import concordance
from skbiomark.qindex.solver._term_test import term_test
from skbiomark.qindex.solver._weighted import weighted_quantiles


@pytest.mark.parametrize("seed", range(5))
def test_concordance_and_auc_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    event, time, risk, weight = rng.integers([0, 0, 0, 1], [2, 9, 12, 4], (60, 4)).T * 1.0
    rows = np.repeat(np.arange(60), weight.astype(int))
    expected = concordance_index_censored(event[rows] > 0, time[rows], risk[rows])[0]
    assert_allclose(concordance(Outcome("cox", event, weight, time=time), risk), expected)
    expected = roc_auc_score(event, risk, sample_weight=weight)
    assert_allclose(concordance(Outcome("binomial", event, weight), risk), expected)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_quantiles_equal_those_of_repeated_values(seed):
    rng = np.random.default_rng(seed)
    values, weight, probs = rng.normal(size=11), rng.integers(1, 4, 11), rng.uniform(size=6)
    expected = np.quantile(np.repeat(values, weight), probs)
    assert_allclose(weighted_quantiles(values, weight * 1.0, probs), expected)
    assert_allclose(
        weighted_quantiles(values, np.full(11, 0.01), probs), np.quantile(values, probs)
    )


@pytest.mark.parametrize("rank", [0.4, 1.3, 2.0, 2.6, 4.5])
@pytest.mark.parametrize("residual_df", [np.inf, 12])
def test_term_test_is_uniform_under_the_null(rank, residual_df):
    rng = np.random.default_rng(0)
    variance = np.arange(6.0, 0, -1)
    p_values = []
    for coef in rng.normal(size=(600, 6)) * np.sqrt(variance):
        scale = 1 if np.isinf(residual_df) else rng.chisquare(residual_df) / residual_df
        p_values.append(term_test(coef, np.diag(scale * variance), np.eye(6), rank, residual_df)[1])
    assert abs(np.mean(p_values) - 0.5) < 0.035
    assert 0.015 < np.mean(np.array(p_values) < 0.05) < 0.075


def test_term_test_does_not_depend_on_how_equal_directions_are_rotated():
    covariance = np.diag([1, 1, 0.4])
    p_values = [
        term_test(np.array([2 * np.cos(a), 2 * np.sin(a), 1]), covariance, np.eye(3), 2.5, np.inf)[
            1
        ]
        for a in (0, 0.7, 1.5)
    ]
    assert_allclose(p_values, p_values[0])

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skbiomark._core.jobs import Monitor
from skbiomark._core.mcmc.chains import Targets, sample_until_converged
from skbiomark._core.mcmc.diagnostics import diagnose


@pytest.mark.parametrize("n_draws", [25, 200, 1001])
def test_diagnostics_equal_arviz(n_draws):
    noise = np.random.default_rng(n_draws).normal(size=(4, n_draws))
    smooth = [lfilter([1], [1, -memory], noise) for memory in (-0.6, 0, 0.5, 0.95, 1)]
    apart, wider = noise + np.arange(4)[:, None], noise * np.arange(1, 5)[:, None]
    draws = np.array([*smooth, apart, wider, smooth[2].round(), noise > 1, np.exp(20 * noise)])
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = [
            [
                array_stats.rhat(each),
                array_stats.ess(each, method="bulk"),
                array_stats.ess(each, method="tail", prob=(0.05, 0.95)),
            ]
            for each in draws
        ]
    assert_allclose(diagnose(draws), expected, rtol=1e-9)


def test_a_constant_has_converged():
    assert diagnose(np.full((1, 4, 50), 3.0)).tolist() == [[1, 200, 200]]


class CountingChain:
    """It drifts for ever, and so never converges."""

    statistics = ()

    def __init__(self):
        self.done = 0

    def warm_up(self, count):
        self.done += count

    def sample(self, count):
        self.done += count
        return np.arange(self.done - count, self.done)[:, None] + 1.0


@pytest.mark.parametrize(("most", "spacing"), [(1, 1), (3, 2), (5, 4)])
def test_chains_at_the_cap_are_thinned_evenly_and_go_on(most, spacing):
    chains, targets = [CountingChain() for _ in range(4)], Targets(0, 30, 100, max_thinning=most)
    draws = sample_until_converged(chains, ["x"], targets, Monitor())
    assert not draws.converged
    assert (draws["x"] == spacing * np.arange(1, 101)).all()

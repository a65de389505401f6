"""The sampler on targets with known moments, and the driver around it."""

import pickle
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from skbiomark._core.jobs import Monitor, run_jobs
from skbiomark._core.mcmc.chains import Targets, sample_until_converged
from skbiomark._core.mcmc.draws import warn_about_sampling
from skbiomark._ext.common.nuts import CallableDensity
from skbiomark.titer.model._nuts import NutsChain

TARGETS = Targets(n_warmup=150, n_draws=200, max_draws=3000)


def make_chains(function, size, blocks=(), seed=0):
    return [
        NutsChain(
            CallableDensity(function, size), rng.uniform(size=size), np.ones(size), blocks, 150, rng
        )
        for rng in np.random.default_rng(seed).spawn(4)
    ]


def sample(function, size, blocks=(), targets=TARGETS, seed=0, n_threads=1):
    chains = make_chains(function, size, blocks, seed)
    return sample_until_converged(chains, range(size), targets, Monitor(n_threads=n_threads))


def standard_normal(x):
    return -x @ x / 2, -x


def test_a_badly_scaled_correlated_normal_takes_few_steps():
    scales = np.array([1e-2, 1, 30, 5, 0.1])
    correlation = np.eye(5)
    correlation[:3, :3] = 0.98 + 0.02 * np.eye(3)
    precision = np.linalg.inv(correlation * np.outer(scales, scales))
    run = sample(
        lambda x: (-x @ precision @ x / 2, -precision @ x), 5, [3], Targets(150, 1000, 1000)
    )
    draws = run.values.reshape(-1, run.values.shape[2])
    assert run.converged
    assert_allclose(draws[:, :5].mean(axis=0) / scales, 0, atol=0.06)
    assert_allclose(np.cov((draws[:, :5] / scales).T), correlation, atol=0.09)
    assert run.statistics["n_steps"].mean() < 8


def test_skewed_heavy_tailed_and_bounded_targets():
    def function(x):  # the log of a gamma(2), Student's t on 5 df, and a half normal
        value = 2 * x[0] - np.exp(x[0]) - 3 * np.log1p(x[1] ** 2 / 5) - x[2] ** 2 / 2
        slope = [2 - np.exp(x[0]), -6 * x[1] / (5 + x[1] ** 2), -x[2]]
        return (value if x[2] > 0 else np.nan), slope

    run = sample(function, 3, targets=Targets(150, 2500, 2500))
    draws = run.values[:, :, :3].reshape(-1, 3)
    assert_allclose(draws.mean(axis=0), [special.digamma(2), 0, np.sqrt(2 / np.pi)], atol=0.06)
    for column, law in zip(draws.T, [stats.loggamma(2), stats.t(5), stats.halfnorm()], strict=True):
        assert stats.kstest(column, law.cdf).statistic < 0.035


def test_seeds_threads_and_call_sizes():
    first = sample(standard_normal, 2)
    assert np.array_equal(first.values, sample(standard_normal, 2, n_threads=2).values)
    assert not np.isin(first.values[:, :, 0], sample(standard_normal, 2, seed=1).values).any()
    assert len(np.unique(first.values[:, 0, 0])) == 4
    chain = make_chains(standard_normal, 2)[0]
    chain.warm_up(150)
    assert np.array_equal(chain.sample(200)[:, :2], first.values[0, :200])


def test_chains_are_extended_to_their_targets():
    run = sample(standard_normal, 2, targets=Targets(150, 20, 3000, ess_bulk=1500))
    assert run.converged
    assert list(run.diagnostics.columns) == ["r_hat", "ess_bulk", "ess_tail"]
    assert (run.diagnostics["r_hat"] <= 1.01).all()
    assert (run.diagnostics["ess_bulk"] >= 1500).all()
    tree = run.to_datatree({"x": (("axis",), run.values)}, {"axis": ["a", "b"]})
    assert np.array_equal(tree["posterior"]["x"].sel(axis="b"), run.values[:, :, 1])


def test_separate_modes_reach_the_cap_and_warn():
    def two_modes(x):
        centre = np.round(x)
        return -1e4 * (x - centre) @ (x - centre), -2e4 * (x - centre)

    targets = Targets(150, 50, 120)
    run = sample(two_modes, 3, targets=targets)
    assert run.values.shape[1] == 120
    assert run.diagnostics.notna().all(axis=None)
    with pytest.warns(ConvergenceWarning, match="cap of 120 draws a chain for 'IL-6'"):
        warn_about_sampling({"IL-6": run})


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_job(n_jobs):
    running, main = set(), threading.main_thread().ident

    def job(item, monitor):
        running.add(item)
        try:
            for step in range(3000):
                if (item, step) == (0, 5):
                    signal.pthread_kill(main, signal.SIGINT)
                time.sleep(0.01)
                monitor.advance(1)
        finally:
            running.discard(item)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_jobs(job, range(4), n_jobs, "test")
    finally:
        signal.signal(signal.SIGINT, previous)
    for _ in range(500):
        time.sleep(0.01 * bool(running))
    assert not running


def test_a_monitor_can_travel_to_another_process():
    monitor = run_jobs(lambda item, monitor: pickle.loads(pickle.dumps(monitor)), [0], 2, "test")[0]
    assert not monitor.stopped

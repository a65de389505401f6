"""The panel solver and its test, against plain linear algebra, quadrature and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from skbiomark._core.design import Design, TermColumns
from skbiomark._core.inputs.outcomes import Outcome, read_outcome
from skbiomark.qindex.solver import _block_prior
from skbiomark.qindex.solver._penalized import make_likelihood
from skbiomark.qindex.solver._ridge_system import RidgeSystem
from skbiomark.qindex.solver._risk_sets import RiskSets
from skbiomark.qindex.solver._score_test import OwnDirections, combined_p_value
from skbiomark.qindex.solver._shrinkage import BlockDesign, fit_shrunken, starting_fit


def block_design(columns, covariates=None, has_intercept=True):
    n, size = columns.shape
    covariates = np.empty((n, 0)) if covariates is None else covariates
    free = Design.assemble([TermColumns(covariates)], np.ones(n), has_intercept)
    matrix = np.hstack([free.matrix, columns - columns.mean(axis=0)])
    return BlockDesign(free, matrix, np.arange(size), np.zeros(size, int))


@pytest.mark.parametrize("shape", [(12, 5), (5, 12), (6, 6)])
def test_a_ridge_system_equals_the_plain_inverse(shape):
    rng = np.random.default_rng(0)
    Z, precision, vector = rng.normal(size=shape), *rng.uniform(0.1, 5, (2, shape[1]))
    system, inverse = RidgeSystem(Z, precision), np.linalg.inv(Z.T @ Z + np.diag(precision))
    left = np.eye(len(Z)) - Z @ inverse @ Z.T
    assert_allclose(system.solve(vector), inverse @ vector)
    assert_allclose(system.influence(), np.diag(inverse @ Z.T @ Z))
    assert_allclose(system.residuals(np.eye(len(Z))), left, atol=1e-12)
    assert_allclose(system.explained_noise(), len(Z) - (left**2).sum())


def test_rows_give_the_gradient(cohort, family):
    outcome, matrix = read_outcome(cohort.y[family], cohort.Q.index, family), cohort.Q.to_numpy()
    likelihood = make_likelihood(np.ascontiguousarray(matrix), outcome, "efron")
    matrix = matrix[RiskSets.of(outcome).order] if family == "cox" else matrix
    coef = np.linspace(-0.1, 0.1, 19)
    loss, residual, _ = likelihood.by_row(matrix @ coef)
    expected = likelihood.evaluate(coef)
    assert_allclose(np.r_[loss, residual @ matrix], np.r_[expected[0], expected[1]])


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_is_near_the_exact_posterior_mean(seed):
    """Sum over every set of active columns, and over the prior's grid, for a normal outcome."""
    rng, n, size = np.random.default_rng(seed), 80, 6
    X = rng.normal(size=(n, size)) + 0.7 * rng.normal(size=(n, 1))
    y = 0.5 * X[:, 0] - 0.3 * X[:, 1] + rng.normal(size=n)
    design = block_design(X)
    fit, X = fit_shrunken(design, Outcome("gaussian", y, np.ones(n))), design.matrix[:, 1:]
    log_prior = _block_prior.BlockPrior.of(design.blocks, design.kinds).log_prior[0]
    score, weights, means = X.T @ y / fit.scale, [], []
    for active in np.ndindex((2,) * size):
        count = sum(active)
        inclusion = stats.binom.logpmf(count, size, _block_prior._SHARES)
        inclusion -= stats.binom.logpmf(count, size, 0.5)
        for k, variance in enumerate(_block_prior._VARIANCES * fit.unit):
            prior = np.diag(variance * np.array(active))
            matrix = np.eye(size) + prior @ X.T @ X / fit.scale
            means.append(np.linalg.solve(matrix, prior @ score))
            evidence = (score @ means[-1] - np.linalg.slogdet(matrix)[1]) / 2
            weights.append(evidence + logsumexp(log_prior[:, k] + inclusion[:, 0]))
    exact = np.exp(weights - logsumexp(weights)) @ means
    assert fit.converged
    assert_allclose(fit.coef[1:], exact, atol=0.025)


def test_covariates_are_not_shrunk(cohort, family):
    """At the fit, the likelihood is level along them, even with more columns than subjects."""
    outcome = read_outcome(cohort.y[family], cohort.Q.index, family)
    noise = np.random.default_rng(0).normal(size=(150, 200))
    design = block_design(noise, cohort.signal[:, None], family != "cox")
    fit = fit_shrunken(design, outcome)
    _, gradient, hessian = make_likelihood(design.matrix, outcome, "breslow").evaluate(fit.coef)
    at = design.n_free - 1
    assert abs(gradient[at]) < 0.01 * np.sqrt(hessian[at, at])
    alone = starting_fit(design, outcome, "breslow")
    assert_allclose(fit.coef[at], alone.coef[at], rtol=0.1)


def test_one_direction_of_a_normal_outcome_gives_the_t_test():
    rng = np.random.default_rng(0)
    x, age, noise = rng.normal(size=(3, 40))
    y = 0.5 * x + age + noise
    design = block_design(np.empty((40, 0)), age[:, None])
    null = starting_fit(design, Outcome("gaussian", y, np.ones(40)), "breslow")
    z = OwnDirections.of(x[:, None], design, np.ones(40)).scores(null.residuals())
    r = np.corrcoef([v - np.polyval(np.polyfit(age, v, 1), age) for v in (x, y)])[0, 1]
    assert_allclose(
        combined_p_value(z), 2 * stats.t.sf(r * np.sqrt(37 / (1 - r**2)), 37), rtol=0.02
    )


@pytest.mark.parametrize("count", [1, 2, 5, 8])
def test_combined_p_values_are_uniform_and_fall_without_end(count):
    draws = np.random.default_rng(count).normal(size=(3000, count))
    assert stats.kstest([combined_p_value(z) for z in draws], "uniform").pvalue > 0.01
    tail = [combined_p_value(np.full(count, size)) for size in np.linspace(1, 12, 30)]
    assert (np.diff(tail) < 0).all()
    assert_allclose(combined_p_value(np.array([15.0])), 2 * stats.norm.sf(15), rtol=0.5)

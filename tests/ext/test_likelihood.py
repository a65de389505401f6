import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, xlogy

from skbiomark._core.inputs.outcomes import Outcome
from skbiomark._ext.qindex.smoothing import LocalCriterion
from skbiomark.qindex.solver._penalized import make_likelihood

KINDS = ["breslow", "efron", "binomial", "poisson", "gaussian"]


def problem(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(n, 4)), rng.uniform(0.5, 2, n)
    response = {"gaussian": rng.normal(size=n), "poisson": rng.poisson(2, n)}.get(
        kind, np.r_[1, rng.integers(2, size=n - 1)]
    )
    if kind in ("breslow", "efron"):
        outcome = Outcome("cox", response * 1.0, weight, time=rng.integers(12, size=n) * 1.0)
    else:
        outcome = Outcome(kind, response * 1.0, weight)
    return X, outcome, make_likelihood(X, outcome, kind), rng.normal(size=4) / 2


def plain_loss(kind, eta, outcome):
    y, w = outcome.response, outcome.weight
    if kind == "gaussian":
        return w @ (y - eta) ** 2 / 2
    if kind == "binomial":
        return w @ (np.logaddexp(0, eta) - y * eta)
    if kind == "poisson":
        return w @ (np.exp(eta) - y * eta + xlogy(y, y) - y)
    loss = -(w * y) @ eta
    for time in np.unique(outcome.time[y > 0]):
        at_risk, tied = outcome.time >= time, (outcome.time == time) & (y > 0)
        for k in range(tied.sum()):
            left = w * (1 - tied * k / tied.sum() * (kind == "efron"))
            loss += w[tied].mean() * logsumexp(eta[at_risk], b=left[at_risk])
    return loss


def numerical_jacobian(function, x, step=1e-5):
    return np.array(
        [(function(x + d) - function(x - d)) / (2 * step) for d in step * np.eye(len(x))]
    )


@pytest.mark.parametrize("n", [7, 300])
@pytest.mark.parametrize("kind", KINDS)
def test_loss_and_its_three_derivatives(kind, n):
    X, outcome, likelihood, coef = problem(kind, n)
    square = np.cov(np.random.default_rng(1).normal(size=(4, 9)))
    loss, gradient, hessian = likelihood.evaluate(coef)
    trace_gradient = likelihood.trace_gradient(square)

    assert_allclose(loss, plain_loss(kind, X @ coef, outcome), rtol=1e-12)
    for exact, function in [
        (gradient, lambda b: likelihood.evaluate(b)[0]),
        (hessian, lambda b: likelihood.evaluate(b)[1]),
        (trace_gradient, lambda b: np.vdot(square, likelihood.evaluate(b)[2])),
    ]:
        assert_allclose(exact, numerical_jacobian(function, coef), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", ["breslow", "efron", "binomial"])
def test_predictors_in_the_thousands_neither_overflow_nor_underflow(kind):
    X, outcome, likelihood, coef = problem(kind, 60)
    loss, gradient, hessian = likelihood.evaluate(3000 * coef)
    assert_allclose(loss, plain_loss(kind, 3000 * X @ coef, outcome), rtol=1e-12)
    numerical = numerical_jacobian(lambda b: likelihood.evaluate(b)[0], 3000 * coef, 1e-3)
    assert_allclose(gradient, numerical, rtol=1e-5)
    assert np.isfinite(hessian).all()


@pytest.mark.parametrize("residual_df", [0, 25])
def test_local_criterion_and_its_derivatives(residual_df):
    _, _, likelihood, coef = problem("binomial", 40)
    loss, gradient, hessian = likelihood.evaluate(coef)
    penalties, trace = np.array([[0, 1, 2, 0.0], [0, 0, 0.5, 3]]), np.array([0.3, -0.2, 0.1, 0.5])
    local = LocalCriterion(penalties, residual_df)
    local.expand_at(coef, loss, gradient, hessian, trace)
    rho = np.array([0.7, -0.4])

    penalty = np.exp(rho) @ penalties
    whole = hessian + np.diag(penalty)
    step = -np.linalg.solve(whole, gradient + penalty * coef)
    misfit = loss + gradient @ step + step @ hessian @ step / 2 + penalty @ (coef + step) ** 2 / 2
    expected = residual_df * np.log(misfit) / 2 if residual_df else misfit
    expected += (np.linalg.slogdet(whole)[1] - np.log(penalty[1:]).sum() + trace @ step) / 2
    assert_allclose(local.value(rho)[0], expected)
    assert_allclose(local.value(rho)[1], coef + step)

    first, second = local.derivatives(rho)
    assert_allclose(first, numerical_jacobian(lambda r: local.value(r)[0], rho), rtol=1e-6)
    assert_allclose(second, numerical_jacobian(lambda r: local.derivatives(r)[0], rho), atol=1e-8)

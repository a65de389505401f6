import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from skbiomark._core.design import Design, TermColumns
from skbiomark._core.inputs.outcomes import Outcome
from skbiomark.qindex.solver._penalized import fit_penalized, make_likelihood

KINDS = ["breslow", "efron", "binomial", "poisson", "gaussian"]


def simulate(kind, n_columns, n=200):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n, n_columns))
    eta = X @ rng.normal(size=n_columns) / 3
    if kind in ("breslow", "efron"):
        time = np.ceil(5 * rng.exponential(np.exp(-eta)))
        return X, Outcome("cox", (rng.uniform(size=n) < 0.7) * 1.0, np.ones(n), time=time)
    response = {
        "binomial": rng.logistic(eta) > 0,
        "poisson": rng.poisson(np.exp(eta)),
        "gaussian": rng.normal(eta, 2),
    }[kind]
    return X, Outcome(kind, response * 1.0, rng.integers(1, 4, n) * 1.0)


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_penalty_it_agrees_with_statsmodels(kind):
    X, outcome = simulate(kind, 3)
    is_cox = outcome.family == "cox"
    fit = fit_penalized(
        Design.assemble([TermColumns(X)], outcome.weight, not is_cox), outcome, kind
    )
    if is_cox:
        theirs = sm.PHReg(outcome.time, X, status=outcome.response, ties=kind).fit()
    else:
        family = getattr(sm.families, kind.title())()
        theirs = sm.GLM(outcome.response, sm.add_constant(X), family, freq_weights=outcome.weight)
        theirs = theirs.fit(tol=1e-13)
    assert_allclose(fit.coef[-3:], theirs.params[-3:], rtol=1e-7)
    assert_allclose(np.sqrt(fit.scale * fit.inverse.diagonal())[-3:], theirs.bse[-3:], rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_smoothing_parameters_maximise_the_laplace_approximation(kind):
    X, outcome = simulate(kind, 9)
    penalties = np.array([[0, 1, 2, 3, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1, 2, 1, 3.0]])
    design = Design.assemble([TermColumns(X, penalties)], outcome.weight, outcome.family != "cox")
    fit = fit_penalized(design, outcome, kind)
    likelihood = make_likelihood(design.matrix, outcome, kind)

    def criterion(log_smoothing):
        penalty = np.exp(log_smoothing) @ design.penalties
        coef = np.zeros(len(penalty))
        for _ in range(12):
            loss, gradient, hessian = likelihood.evaluate(coef)
            coef = coef - np.linalg.solve(hessian + np.diag(penalty), gradient + penalty * coef)
        misfit = loss + penalty @ coef**2 / 2
        if kind == "gaussian":
            misfit = (outcome.weight.sum() - 2) * np.log(misfit) / 2
        log_determinant = np.linalg.slogdet(hessian + np.diag(penalty))[1]
        return misfit + (log_determinant - np.log(penalty[penalty > 0]).sum()) / 2

    assert fit.converged
    assert_allclose(fit.criterion, criterion(fit.log_smoothing), atol=1e-5)
    assert fit.criterion < minimize(criterion, fit.log_smoothing + 1).fun + 2e-4

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbiomark._ext.titer.censored import interval_terms
from skbiomark._ext.titer.rows import TiterRows

# Orders of differentiation in the linear predictor and the log dispersion, column by column.
ORDERS = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1)]


def exact_log_likelihood(is_gamma, lower, upper, eta, theta):
    a, b, k = mp.mpf(lower) - eta, mp.mpf(upper) - eta, mp.exp(theta)
    if not is_gamma:
        if lower == upper:
            return mp.log(mp.npdf(a, 0, k))
        return mp.log(
            mp.ncdf(-a / k) - mp.ncdf(-b / k) if a > 0 else mp.ncdf(b / k) - mp.ncdf(a / k)
        )
    a, b = k * mp.exp(a), k * mp.exp(b)
    if lower == upper:
        return k * mp.log(a) - a - mp.loggamma(k)
    if a > k:
        return mp.log(mp.gammainc(k, a, regularized=True) - mp.gammainc(k, b, regularized=True))
    if b == mp.inf:
        return mp.log1p(-mp.gammainc(k, 0, a, regularized=True))
    return mp.log(mp.gammainc(k, 0, b, regularized=True) - mp.gammainc(k, 0, a, regularized=True))


def exact_terms(is_gamma, lower, upper, theta):
    step = mp.mpf(10) ** -10
    grid = {
        (i, j): exact_log_likelihood(is_gamma, lower, upper, i * step, theta + j * step)
        for i in range(4)
        for j in range(3)
        if any(i <= e and j <= t for e, t in ORDERS)
    }

    def difference(e, t):
        pairs = [(i, j) for i in range(e + 1) for j in range(t + 1)]
        signed = (
            (-1) ** (e + t - i - j) * mp.binomial(e, i) * mp.binomial(t, j) * grid[i, j]
            for i, j in pairs
        )
        return float(sum(signed) / step ** (e + t))

    return [difference(*order) for order in ORDERS]


@pytest.mark.parametrize(
    ("is_gamma", "dispersion", "points"),
    [
        (False, 0.1, [-30, -0.5, 0.01, 4]),
        (False, 2.0, [-80, -3, -0.3, 9, 200]),
        (True, 0.05, [-300, -5, 0, 3.9, 4.3, 10]),
        (True, 1.0, [-60, -0.4, 1.3, 1.5, 7]),
        (True, 7.3, [-20, -0.2, 0.3, 0.4, 5]),
        (True, 1000, [-3, -0.1, 0, 0.01, 1.5]),
    ],
)
def test_value_and_derivatives_far_into_both_tails(is_gamma, dispersion, points):
    theta = np.log(dispersion)
    for u in points:
        for lower, upper in [(-np.inf, u), (u, np.inf), (u, u + np.log(2)), (u, u)]:
            [ours] = interval_terms(
                np.array([lower], float), np.array([upper], float), is_gamma, theta
            )
            with mp.workdps(60):
                expected = exact_terms(is_gamma, lower, upper, mp.mpf(theta))
            assert_allclose(ours[0], expected[0], rtol=1e-11, atol=1e-11)
            assert_allclose(ours[1:6], expected[1:6], rtol=1e-6, atol=1e-6)
            # Third derivatives are small differences of cubes of the first.
            assert_allclose(
                ours[6:], expected[6:], rtol=1e-5, atol=1e-5 + 1e-14 * abs(ours[1]) ** 3
            )


@pytest.mark.parametrize("is_gamma", [False, True])
@pytest.mark.parametrize("width", [1e-12, 1e-6, 2e-4])
def test_narrow_intervals_approach_the_density(is_gamma, width):
    lower, upper = np.array([0.7]), np.array([0.7 + width])
    expected = interval_terms((lower + upper) / 2, (lower + upper) / 2, is_gamma, 0.2)
    expected[0, 0] += np.log(upper - lower)[0]
    assert_allclose(interval_terms(lower, upper, is_gamma, 0.2), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("is_gamma", "dispersion"), [(False, 0.15), (False, 1.3), (True, 0.05), (True, 2), (True, 1000)]
)
def test_tabulated_rows_agree_with_the_kernel_and_numpy(is_gamma, dispersion):
    rng, size, theta = np.random.default_rng(0), 2000, np.log(dispersion)
    matrix, weight = np.column_stack([np.ones(size), rng.normal(size=(size, 2))]), rng.random(size)
    coef, spread = np.array([3, 0.5, -1]), dispersion**-0.5 if is_gamma else dispersion
    middle = matrix @ coef + rng.normal(0, min(2 * spread, 2), size)
    below, above = np.array([[-np.inf, 0], [0, np.inf], [-0.3, 0.3], [-0.3, 0.3], [0, 0], [0, 1]])[
        rng.integers(6, size=size)
    ].T
    rows = TiterRows(matrix, middle + below, middle + above, weight, is_gamma)
    assert rows.set_parameters(np.append(coef, theta))
    value, gradient, information = rows.newton_terms()

    residual = middle - matrix @ coef
    terms = interval_terms(residual + below, residual + above, is_gamma, theta).T * weight
    cross = -matrix.T @ terms[4]
    expected = np.block([[-matrix.T * terms[3] @ matrix, cross[:, None]], [cross, -terms[5].sum()]])
    assert_allclose(value, terms[0].sum(), rtol=1e-9)
    assert_allclose(gradient, np.append(matrix.T @ terms[1], terms[2].sum()), rtol=1e-6)
    assert_allclose(information, expected, rtol=1e-5)
    assert_allclose(rows.value_and_gradient()[1], gradient, rtol=1e-10)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from skbiomark._core.inputs.covariates import Covariate
from skbiomark.quantico._columns import Level2
from skbiomark.quantico._roles import LevelRoles
from skbiomark.quantico._scales import ScaleRule, relative_scales


def basis_of(values):
    column = pd.Series(values, name="m")
    return Level2.learn(column, Covariate.learn(column), True)(column)


@pytest.mark.parametrize("law", ["uniform", "normal", "lognormal"])
def test_the_nonlinear_part_has_the_covariance_of_a_p_spline_less_its_line(law):
    x = getattr(np.random.default_rng(0), law)(size=150)
    basis = basis_of(x)
    line = np.column_stack([np.ones(150), basis[:, 0]])
    assert_allclose(line.T @ line / 150, np.eye(2), atol=1e-12)
    assert_allclose(line.T @ basis[:, 1:], 0, atol=1e-9)

    inner = np.quantile(x, np.linspace(0, 1, 18))
    first, last = inner[1] - inner[0], inner[-1] - inner[-2]
    knots = np.r_[inner[0] - first * np.arange(3, 0, -1), inner, inner[-1] + last * np.arange(1, 4)]
    S = BSpline.design_matrix(x, knots, 3, extrapolate=True).toarray()
    S -= line @ line.T @ S / 150
    differences = np.diff(np.eye(20), 2, axis=0)
    covariance = S @ np.linalg.pinv(differences.T @ differences, 1e-10) @ S.T
    gap = basis[:, 1:] @ basis[:, 1:].T / 150 - covariance / np.trace(covariance)
    assert np.linalg.norm(gap, "nuc") < 0.0101


def test_few_values_and_categories_have_no_nonlinear_part():
    assert basis_of(np.arange(90) % 9).shape[1] == 1
    assert basis_of(np.arange(90) % 10).shape[1] > 1
    labels = np.resize(list("aabc"), 40)
    one, other = (basis_of(pd.Categorical(labels, list(order))) for order in ("abc", "cab"))
    assert one.shape[1] == 2
    assert_allclose(one @ one.T, other @ other.T, atol=1e-12)


@pytest.mark.parametrize(
    ("level1", "level2", "modifiers"),
    [
        (None, None, {"a": [], "b": [], "m": []}),
        ("a", None, {"a": ["b", "m"]}),
        (None, ["m"], {"a": ["m"], "b": ["m"]}),
        (["a"], ["m"], {"a": ["m"]}),
        (["a"], [], {"a": []}),
        (None, {"b": "m"}, {"a": [], "b": ["m"]}),
    ],
)
def test_roles(level1, level2, modifiers):
    assert LevelRoles.read(pd.Index(["a", "b", "m"]), level1, level2).modifiers == modifiers


def test_the_scale_is_the_variance_of_the_score_over_the_density():
    residuals = np.random.default_rng(0).uniform(-0.6, 1.4, 20_000)
    assert ScaleRule.on(residuals, 0.3)(residuals) == pytest.approx(0.21 * 2, rel=0.07)


def test_relative_scales_find_the_column_that_spreads_the_noise():
    rng = np.random.default_rng(0)
    covariates, noise = rng.random((5, 2000)), np.abs(rng.normal(size=2000))
    assert_allclose(relative_scales(noise, covariates), 1)
    spread = np.exp(2 * covariates[3] - 1)
    assert_allclose(relative_scales(noise * spread, covariates), spread, rtol=0.2)

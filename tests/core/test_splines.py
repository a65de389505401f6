import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline, CubicSpline

from skbiomark._core.splines import RawSpline
from skbiomark._ext.common.splines import evaluate_basis, integrate_tensor

VALUES = np.random.default_rng(0).lognormal(size=(30, 7)).round(1)


def continued(curve, low, high, x):
    inside = np.clip(x, low, high)
    return curve(inside) + (x - inside)[:, None] * curve(inside, 1)


def test_cubic_regression_spline_interpolates_naturally_and_penalises_curvature():
    raw = RawSpline.on(VALUES, "cr", 6)
    knots = np.quantile(np.unique(VALUES), np.linspace(0, 1, 6))
    curve = CubicSpline(knots, np.eye(6), bc_type="natural")
    x = np.r_[np.linspace(-5, 25, 200), knots]
    assert_allclose(
        evaluate_basis(raw.breaks, raw.pieces, x), continued(curve, *knots[[0, -1]], x), atol=1e-12
    )
    fine = np.linspace(knots[0], knots[-1], 40001)
    integral = np.trapezoid(curve(fine, 2)[:, :, None] * curve(fine, 2)[:, None], fine, axis=0)
    assert_allclose(raw.penalty_root.T @ raw.penalty_root, integral, rtol=1e-4, atol=1e-6)


def test_p_spline_is_uniform_b_splines():
    raw = RawSpline.on(VALUES, "ps", 7)
    knots = raw.breaks[0] + np.arange(-3, 8) * np.diff(raw.breaks)[0]
    x = np.linspace(-5, 25, 200)
    expected = continued(BSpline(knots, np.eye(7), 3), *raw.breaks[[0, -1]], x)
    assert_allclose(evaluate_basis(raw.breaks, raw.pieces, x), expected, atol=1e-12)


@pytest.mark.parametrize("basis", ["cr", "ps"])
@pytest.mark.parametrize("constraint", [None, np.arange(1.0, 7)])
def test_rotation_diagonalises_the_penalty(basis, constraint):
    raw = RawSpline.on(VALUES, basis, 6)
    rotation, roughness = raw.rotation(constraint)
    penalty = rotation.T @ raw.penalty_root.T @ raw.penalty_root @ rotation
    assert_allclose(penalty / penalty.max(), np.diag(roughness), atol=1e-12)
    assert_allclose(rotation.T @ rotation, np.eye(len(roughness)), atol=1e-12)
    assert (roughness == 0).sum() == (2 if constraint is None else 1)
    if constraint is not None:
        assert_allclose(constraint @ rotation, 0, atol=1e-12)


def test_integrated_design_matches_numpy():
    raw = RawSpline.on(VALUES, "cr", 5)
    weights = np.random.default_rng(1).normal(size=(3, 7))
    basis = evaluate_basis(raw.breaks, raw.pieces, VALUES.ravel()).reshape(30, 7, 5)
    actual = integrate_tensor(raw.breaks, raw.pieces, np.asfortranarray(VALUES), weights)
    assert_allclose(actual, np.einsum("aj,ijb->iab", weights, basis), atol=1e-12)

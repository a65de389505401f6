"""The QUANTICO kernel against plain NumPy, and against its own prior (Geweke 2004)."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skbiomark._ext.quantico.sampler import QuantileSampler
from skbiomark.quantico._layout import SlopeLayout
from skbiomark.quantico._prior import SpikeSlabPrior
from skbiomark.quantico._roles import LevelRoles

QUANTILE, SLAB_SHAPE, SCALE_PRIOR, THRESHOLD_PRIOR = 0.3, 5.0, (6.0, 2.5), (4.0, 0.1)


class Model:
    """A small model with every kind of block, and a prior that often includes them."""

    def __init__(self, n_subjects=12):
        rng = np.random.default_rng(0)
        table = pd.DataFrame(rng.random((n_subjects, 4)), columns=["T1", "T2", "M1", "M2"])
        table["G"] = np.resize(list("abc"), n_subjects)
        roles = LevelRoles.read(table.columns, None, {"T1": ["M1", "M2", "G"], "T2": ["M1"]})
        layout = SlopeLayout.learn(table, roles, False, False)
        self.predictors, self.blocks = (
            layout.predictors(table),
            SpikeSlabPrior.on(layout.blocks).blocks,
        )
        self.blocks["slab"] = rng.uniform(0.1, 0.5, len(self.blocks))
        self.rates = np.tile([[1.0, 4.0], [2.0, 2.0]], (5, 1))
        self.slope_of, self.basis_row = layout.coefficient_rows()
        self.y, self.everyone = rng.normal(size=n_subjects), np.arange(n_subjects)

    def sampler(self, seed=0, **changes):
        options = {
            "quantile": QUANTILE,
            "slab_shape": SLAB_SHAPE,
            "scale": 0.5,
            "hot_scale": 1.0,
            "scale_prior": SCALE_PRIOR,
            "threshold": 0.4,
            "threshold_prior": THRESHOLD_PRIOR,
            "capacity": 1000,
            "bit_generator": np.random.PCG64(seed),
        }
        arrays = self.y, self.predictors.level1, self.predictors.basis, self.blocks, self.rates
        return QuantileSampler(*arrays, **options | changes)

    def fitted(self, coefs, thresholds):
        total = 0
        for slope, column in enumerate(self.predictors.level1):
            own = self.slope_of == slope
            beta = coefs[:, own] @ self.predictors.basis[self.basis_row[own]]
            total = total + column * beta * (np.abs(beta) > thresholds[:, None] * (slope > 0))
        return total

    def draw_prior(self, size, rng):
        rates = rng.beta(*self.rates.T, size=(size, len(self.rates)))
        included, coefs = np.zeros((size, len(self.blocks)), bool), []
        for at, block in enumerate(self.blocks):
            has_parent = included[:, block["parent"]] & (block["parent"] >= 0)
            group = np.where(has_parent, block["group_with_parent"], block["group_without_parent"])
            included[:, at] = block["forced"] or rng.random(size) < rates[np.arange(size), group]
            eta = rng.normal(size=size) * np.sqrt(block["slab"] / rng.gamma(SLAB_SHAPE, size=size))
            xi = rng.normal(rng.choice([-1, 1], (size, block["size"])))
            coefs.append((included[:, at] * eta)[:, None] * xi)
        scales = SCALE_PRIOR[1] / rng.gamma(SCALE_PRIOR[0], size=size)
        return np.hstack(coefs), rng.gamma(*THRESHOLD_PRIOR, size=size), scales

    def statistics(self, coefs, thresholds, scales):
        first = coefs[:, self.blocks["offset"]]
        included, fitted = first[:, 1:] != 0, self.fitted(coefs, thresholds)
        together = included[:, 1:] & included[:, :-1]
        sizes = np.column_stack([first, fitted])
        return np.column_stack(
            [included, together, included.sum(1), np.tanh(np.abs(sizes)), thresholds, 1 / scales]
        )


def test_alternating_sweeps_and_fresh_responses_leaves_the_prior_unchanged():
    model, rng, size = Model(), np.random.default_rng(1), 40_000
    sampler = model.sampler()
    sampler.warm_up(100)
    shape = (size, len(model.y))
    errors = rng.exponential(1 / QUANTILE, shape) - rng.exponential(1 / (1 - QUANTILE), shape)
    coefs, outputs = [], []
    for error in errors:
        coef, output = sampler.sample(1, 1, model.everyone)
        model.y[:] = output[0, :-2] + output[0, -1] * error
        coefs.append(coef[0])
        outputs.append(output[0, -2:])

    batches = model.statistics(np.array(coefs), *np.transpose(outputs))
    batches = batches.reshape(100, -1, batches.shape[1]).mean(axis=1)
    expected = model.statistics(*model.draw_prior(100_000, rng))
    variance = batches.var(axis=0, ddof=1) / len(batches) + expected.var(axis=0) / len(expected)
    z = (batches.mean(axis=0) - expected.mean(axis=0)) / np.sqrt(variance)
    assert np.abs(z).max() < 4
    assert np.mean(z**2) < 2
    # The test has power: an inclusion probability that was off by 0.04 would fail it.
    assert np.sqrt(variance[: len(model.blocks) - 1]).max() < 0.01


def test_the_posterior_matches_importance_sampling_from_the_prior():
    model = Model()
    model.y *= 0.5
    # A wide prior would leave few draws with any weight.
    model.blocks["slab"] /= 10
    coefs, thresholds, scales = model.draw_prior(200_000, np.random.default_rng(2))
    residuals = model.y - model.fitted(coefs, thresholds)
    loss = (residuals * (QUANTILE - (residuals < 0))).sum(axis=1)
    weights = np.exp(-loss / scales) / scales ** len(model.y)
    assert weights.sum() ** 2 / (weights**2).sum() > 5000
    expected = np.average(model.statistics(coefs, thresholds, scales), axis=0, weights=weights)

    sampler = model.sampler()
    sampler.warm_up(200)
    coefs, outputs = sampler.sample(15_000, 1, model.everyone)
    assert_allclose(model.statistics(coefs, *outputs[:, -2:].T).mean(0), expected, 0.02, 0.03)


@pytest.mark.parametrize("threshold", [0.0, 0.3])
def test_fits_are_those_of_the_coefficients_and_fixed_values_stay_fixed(threshold):
    model = Model(37)
    sampler = model.sampler(threshold=threshold, threshold_prior=None, scale_prior=None)
    coefs, outputs = sampler.sample(300, 1, model.everyone)
    assert_allclose(outputs[:, :-2], model.fitted(coefs, outputs[:, -2]), atol=1e-12)
    assert_allclose(sampler.residuals, model.y - outputs[-1, :-2], atol=1e-12)
    assert (outputs[:, -2:] == [threshold, 0.5]).all()


def test_draws_do_not_depend_on_how_calls_are_split():
    model = Model()
    whole, split = model.sampler(), model.sampler()
    whole.warm_up(100)
    for count in (3, 90, 7):
        split.warm_up(count)
    parts = [split.sample(count, 2, model.everyone)[0] for count in (1, 19)]
    assert_array_equal(whole.sample(20, 2, model.everyone)[0], np.vstack(parts))


def test_no_draw_exceeds_the_capacity():
    model = Model()
    coefs = model.sampler(capacity=8).sample(500, 1, model.everyone)[0]
    assert np.count_nonzero(coefs, axis=1).max() == 8

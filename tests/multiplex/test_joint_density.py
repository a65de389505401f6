"""The compiled posterior and the quadrature, against plain NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

from skbiomark._ext.multiplex.assay import mean_and_variance
from skbiomark._ext.multiplex.assay_posterior import AssayPosterior
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import nest_wells
from skbiomark.multiplex.joint._analyte import calibrations_of, describe_plates
from skbiomark.multiplex.joint._lattice import Lattice
from skbiomark.multiplex.joint._pilot import CurvePilot
from skbiomark.multiplex.joint._plates import (
    Assumptions,
    PlateSet,
    Points,
    curve_parameters,
    sample_readings,
)
from skbiomark.multiplex.joint._quadrature import Population, Quadrature
from skbiomark.multiplex.joint._regression import Regression, SampleDesign
from skbiomark.multiplex.joint._sampling import Latents

CASES = {
    "default": {},
    "normal 4pl": {"assumptions": Assumptions(False, False, np.inf)},
    "switch": {"assumptions": Assumptions(True, True, 7.0)},
    "falling": {"falling": True},
    "subjects": {"subjects": True},
}


class Problem:
    """Two plates with a diluted, a pooled, a single and a shared sample, and a covariate."""

    def __init__(self, assumptions=Assumptions(True, False, 4.0), falling=False, subjects=False):  # noqa: B008
        wells = make_multiplex_study(
            2, n_per_group=4, fold_changes=[8], variance="sum", random_state=1
        ).wells
        wells = wells.assign(
            dilution=np.where(wells["sample"] == "X0002", 3, 1),
            n_wells=np.where(wells["sample"] == "X0003", 2, 1),
            sample=wells["sample"].replace("X0009", "X0001"),
        ).drop(wells.index[wells["sample"] == "X0004"][0])
        if falling:
            wells["signal"] = 1e6 / (wells["signal"] + 100)
        cells = nest_wells(wells, across_plates="same")["A"].tolist()
        n, self.df = len(cells), assumptions.df
        self.plates = PlateSet.assemble(describe_plates(calibrations_of(cells))[0], assumptions)
        readings, present = sample_readings(cells, self.plates.plates)
        self.points = Points.gather(readings)
        pilot = CurvePilot.run(self.plates, self.points, self.df)
        subject = np.arange(n) // 4 * 2 + np.arange(n) % 2 if subjects else None
        study = SampleDesign(
            np.arange(n) % 2, ["a", "b"], np.cos(np.arange(n))[:, None], ["c"], np.ones(1), subject
        )
        regression = Regression.build(study, present, np.zeros(n, int))
        self.latents = Latents.build(regression, pilot, np.array(self.plates.span))
        self.draws = pilot.curves.typical_draws()
        lattice = Lattice.lay(self.plates, self.points, self.draws)
        self.density = AssayPosterior(
            self.plates, self.plates.standards, lattice, self.latents, self.df
        )

    def position(self, number):
        rng, start = np.random.default_rng(number), self.latents.first_guess(np.ones(15))[0]
        start[3:] = 0.1
        rest = np.append(start, np.zeros(self.latents.n_subjects))
        return np.append(self.draws[number], rest + 0.2 * rng.normal(size=len(rest)))

    def moments(self, k, draw, x, is_standard=False):
        """The 5PL in its usual form, and the variance about it."""
        frame = self.plates.frames[k]
        c = curve_parameters(self.plates.plates[k], frame, draw)
        share = (1 + (np.exp(x) / c["midpoint"]) ** c["slope"]) ** -c.get("asymmetry", 1)
        net, reference = (c["upper"] - c["lower"]) * share, np.exp(frame[2])
        signal = (c["cv"] * reference * (net / reference) ** draw[8]) ** 2
        background = (c["lower"] * np.exp(draw[7])) ** 2
        if np.isfinite(frame[3]):
            above = 1 if is_standard else expit(10 * (x - frame[3]))
            signal, background = above * signal, (1 - above) * background
        return c["lower"] + net, signal + background + 1e-5 * (c["lower"] + net) ** 2

    def log_likelihood(self, points, point, draws, x):
        k, rows = points.plate[point], slice(*points.bounds[point : point + 2])
        mean, variance = self.moments(
            k, draws[k], x + points.offset[point], points.sample[point] < 0
        )
        pairs = zip(points.signal[rows], points.n_wells[rows], strict=True)
        return sum(stats.t.logpdf(y, self.df, mean, np.sqrt(variance / n)) for y, n in pairs)

    def sample_log_likelihood(self, sample, draws, x):
        own = np.flatnonzero(self.points.sample == sample)
        return sum(self.log_likelihood(self.points, point, draws, x) for point in own)

    def plain_log_density(self, position):
        plates, latents = self.plates, self.latents
        draws = plates.by_plate(position[None])[:, 0]
        coef, log_sd, rest = np.split(position[plates.n_parameters :].copy(), [3, 5])
        total = sum(
            self.log_likelihood(plates.standards, j, draws, 0)
            for j in range(len(plates.standards.plate))
        )
        blank_sd = np.sqrt(np.log(1 + np.exp(2 * draws[0, 7]) + 1e-5))
        blank_mean = (draws[:, 4] + draws[:, 6])[plates.blank_plate]
        total += stats.t.logpdf(plates.log_blank, self.df, blank_mean, blank_sd).sum()
        total += stats.norm.logpdf(draws[0, 7:], *plates.noise_prior.T).sum()
        for values, (mean, sd, scatter) in [
            *zip(draws.T, plates.priors[0], strict=False),
            (log_sd, latents.spread_prior),
        ]:
            total += stats.norm.logpdf(values.mean(), mean, sd)
            total += stats.t.logpdf(values[1] - values[0], 3, 0, np.sqrt(2) * scatter)

        low, high = np.exp([[-3], [3]] * (coef[:2] - latents.limits[:, None]))
        coef[:2] += (high - low) / 3
        total += np.log1p(low + high).sum()
        total += stats.multivariate_normal(
            latents.coef_mean, np.linalg.inv(latents.coef_precision)
        ).logpdf(coef)
        mean, sd = latents.design @ coef, np.exp(log_sd)[latents.group]
        if latents.n_subjects:
            weight = 1 / (sd**2 + latents.guess_variance)
            information = np.bincount(latents.subject, weight) + np.exp(-2 * rest[0])
            effect = np.bincount(latents.subject, weight * (latents.guess - mean)) / information
            effect += rest[1:] / np.sqrt(information)
            total += (stats.norm.logpdf(effect, 0, np.exp(rest[0])) - np.log(information) / 2).sum()
            total += stats.halfnorm.logpdf(np.exp(rest[0]), scale=1.5) + rest[0]
            mean = mean + effect[latents.subject]
        x = np.arange(-12, 10, 0.005)
        for i in range(len(mean)):
            total += logsumexp(
                self.sample_log_likelihood(i, draws, x) + stats.norm.logpdf(x, mean[i], sd[i])
            )
        return total


@pytest.fixture(scope="module", params=CASES)
def problem(request):
    return Problem(**CASES[request.param])


def test_curve_and_variance(problem):
    x, draws = np.linspace(-20, 25, 50), problem.plates.by_plate(problem.draws)
    mean, variance = mean_and_variance(problem.plates.frames[1], draws[1], x)
    assert_allclose([mean[3], variance[3]], problem.moments(1, draws[1, 3], x), rtol=1e-9)


def test_log_density_equals_fine_integration_up_to_a_constant(problem):
    positions = [problem.position(number) for number in range(5)]
    gaps = [problem.density(q)[0] - problem.plain_log_density(q) for q in positions]
    assert np.ptp(gaps) < 0.1


@pytest.mark.parametrize("number", range(3))
def test_gradient(problem, number):
    q = problem.position(number)
    steps = 1e-6 * np.eye(len(q))
    numerical = [(problem.density(q + h)[0] - problem.density(q - h)[0]) / 2e-6 for h in steps]
    assert_allclose(problem.density(q)[1], numerical, rtol=1e-5, atol=1e-5)


def test_wild_positions_are_rejected_or_finite(problem):
    rng = np.random.default_rng(0)
    best = max(problem.density(problem.position(number))[0] for number in range(5))
    for scale in (30, 1e3, 1e9, 1e200, np.inf, np.nan):
        for _ in range(30):
            assert not problem.density(scale * rng.normal(size=problem.density.size))[0] > best


def test_quadrature_equals_fine_integration(problem):
    draws = problem.plates.by_plate(problem.draws[:6])
    prior = Population(0.5, 1.3)
    posterior = Quadrature(problem.plates.frames, problem.points, problem.df).posterior(
        draws, prior, problem.plates.span
    )
    x, rows = np.arange(-25, 25, 0.005), []
    for i in range(len(posterior.mean)):
        log_mass = np.array(
            [problem.sample_log_likelihood(i, draws[:, d], x) for d in range(6)]
        ) + prior.log_density(x)
        mass = np.exp(log_mass - logsumexp(log_mass, axis=1, keepdims=True)).mean(axis=0)
        rows.append([mass @ x, *np.interp([0.025, 0.975], np.cumsum(mass), x + 0.0025)])
    expected = pd.DataFrame(rows)
    width = (expected[2] - expected[1]).to_numpy()
    assert (np.abs(posterior.mean - expected[0]) < 0.005 * width).all()
    ends = posterior.quantiles(np.array([0.025, 0.975]))
    assert (np.abs(ends - expected[[1, 2]].to_numpy()) < 0.02 * width[:, None]).all()

"""The compiled likelihood, sampler and quadrature, against plain NumPy and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

from skbiomark._core.jobs import Monitor
from skbiomark._core.mcmc.diagnostics import diagnose
from skbiomark._ext.multiplex.assay import mean_and_variance
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import nest_wells
from skbiomark.multiplex.joint._analyte import calibrations_of, describe_plates
from skbiomark.multiplex.joint._plates import (
    Assumptions,
    PlateSet,
    Points,
    curve_parameters,
    sample_readings,
)
from skbiomark.multiplex.joint._population import Mixture
from skbiomark.multiplex.joint._quadrature import Quadrature
from skbiomark.multiplex.joint._regression import Regression, SampleDesign
from skbiomark.multiplex.joint._sample_prior import PredictiveLaw, SamplePrior, TypicalCurve
from skbiomark.multiplex.joint._sampling import AnalyteSampler
from skbiomark.multiplex.joint._tuning import Blocks, PlateShapes, Schedule
from skbiomark.multiplex.joint._warm_up import WarmUp

CASES = {
    "default": {},
    "normal 4pl": {"assumptions": Assumptions(False, False, np.inf)},
    "switch": {"assumptions": Assumptions(True, True, 7.0)},
    "falling": {"falling": True},
}


class Problem:
    """Plates with a diluted, a pooled, a single and a shared sample, a covariate and subjects."""

    def __init__(self, assumptions=Assumptions(True, False, 4.0), falling=False, shape=(2, 4)):  # noqa: B008
        wells = make_multiplex_study(
            shape[0], n_per_group=shape[1], fold_changes=[8], variance="sum", random_state=1
        ).wells
        wells = wells.assign(
            dilution=np.where(wells["sample"] == "X0002", 3, 1),
            n_wells=np.where(wells["sample"] == "X0003", 2, 1),
            sample=wells["sample"].replace({"X0009": "X0001", "X0006": "X0005"}),
        ).drop(wells.index[wells["sample"] == "X0004"][0])
        if falling:
            wells["signal"] = 1e6 / (wells["signal"] + 100)
        cells = nest_wells(wells, across_plates="same")["A"].tolist()
        rows, self.df = np.arange(len(cells)), assumptions.df
        self.plates = PlateSet.assemble(describe_plates(calibrations_of(cells))[0], assumptions)
        readings, present = sample_readings(cells, self.plates.plates)
        self.points = Points.gather(readings)
        study = SampleDesign(rows % 2, ["a", "b"], np.cos(rows)[:, None], ["c"], [1], rows // 3)
        regression = Regression.build(study, present, 0 * rows)
        self.sampler = AnalyteSampler(self.plates, self.points, regression, self.df)

    def warm_chains(self):
        warm_up = WarmUp(self.plates, self.sampler.start_chain, np.random.default_rng(0), Monitor())
        warm_up.run(self.sampler.report, 25)
        return warm_up.chains

    def moments(self, k, draws, x, is_standard=False):
        """The 5PL in its usual form, and the variance about it."""
        frame, draw = self.plates.frames[k], draws[k]
        c = {key: v[k, 0] for key, v in curve_parameters(self.plates, draws[:, None]).items()}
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
        mean, variance = self.moments(k, draws, x + points.offset[point], points.sample[point] < 0)
        pairs = zip(points.signal[rows], points.n_wells[rows], strict=True)
        return sum(stats.t.logpdf(y, self.df, mean, np.sqrt(variance / n)) for y, n in pairs)

    def sample_log_likelihood(self, sample, draws, x):
        own = np.flatnonzero(self.points.sample == sample)
        return sum(self.log_likelihood(self.points, point, draws, x) for point in own)

    def plain_log_density(self, row, x):
        plates, standards = self.plates, self.plates.standards
        draws = plates.by_plate(row[None])[:, 0]
        total = sum(
            self.log_likelihood(standards, j, draws, 0) for j in range(len(standards.plate))
        )
        for sample, value in zip(self.sampler.layout.order, x, strict=True):
            total += self.sample_log_likelihood(sample, draws, value)
        blank_sd = np.sqrt(np.log(1 + np.exp(2 * draws[0, 7]) + 1e-5))
        blank_mean = (draws[:, 4] + draws[:, 6])[plates.blank_plate]
        total += stats.t.logpdf(plates.log_blank, self.df, blank_mean, blank_sd).sum()
        total += stats.norm.logpdf(draws[0, 7:], *plates.noise_prior.T).sum()
        means, log_scatters = row[plates.n_parameters : plates.n_with_pools].reshape(2, 7)
        centre, sd, typical = plates.priors[0].T
        total += stats.norm.logpdf(draws[:, :7], means, np.exp(log_scatters)).sum()
        total += stats.norm.logpdf(means, centre, sd).sum()
        variance = np.exp(2 * log_scatters)
        density = stats.invgamma.logpdf(variance, 1.5, scale=1.5 * typical**2) + np.log(variance)
        return total + density.sum()


@pytest.fixture(scope="module", params=CASES)
def problem(request):
    problem = Problem(**CASES[request.param])
    problem.chain = problem.warm_chains()[0]
    problem.draws = problem.plates.by_plate(problem.chain.run(6, 5, 0))
    return problem


def test_curve_and_variance(problem):
    x = np.linspace(-20, 25, 50)
    mean, variance = mean_and_variance(problem.plates.frames[1], problem.draws[1], x)
    assert_allclose([mean[3], variance[3]], problem.moments(1, problem.draws[:, 3], x), rtol=1e-9)


def test_the_chain_keeps_the_log_density_up_to_a_constant(problem):
    gaps = []
    for _ in range(5):
        (row,) = problem.chain.run(1, 7, 0)
        gaps.append(
            row[-1] - problem.plain_log_density(row, problem.chain.wells.log_concentrations)
        )
    assert np.ptp(gaps) < 1e-7


def test_a_chain_does_not_depend_on_how_its_run_is_split():
    whole, split = (Problem().warm_chains()[0] for _ in range(2))
    assert (whole.run(6, 2, 0) == np.vstack([split.run(1, 2, 0), split.run(5, 2, 0)])).all()


def prior_chains(n_rows):
    """Run every kind of move with the likelihood off. The wells still steer the proposals."""
    problem = Problem(shape=(5, 1))
    priors = problem.plates.priors * [1, 0.2, 1]
    plates = replace(
        problem.plates, priors=priors, blank_plate=np.empty(0, np.intp), log_blank=np.empty(0)
    )
    sampler = replace(problem.sampler, plates=plates)
    sampler.layout.readings[3:6] = 0
    # Shrinking the wells' information keeps those proposals near enough to the prior to mix.
    sampler.layout.readings[7] *= 30
    warm_up = WarmUp(plates, sampler.start_chain, np.random.default_rng(0), Monitor())
    warm_up.run(sampler.report, 25)
    positions = warm_up.chains[0].run(300, 2, 0)[:, : plates.n_with_pools]
    samples = np.arange(len(sampler.layout.order))
    schedule = Schedule(np.full(8, 2), samples, 2, 1, np.full(len(samples), 0.5))
    tuning = PlateShapes.learn(plates, positions), Blocks.guess(plates).learn(positions), schedule
    for chain in warm_up.chains:
        chain.adopt(*tuning)
    return sampler, np.array([chain.run(n_rows, 2, 0) for chain in warm_up.chains])


def test_every_move_leaves_the_prior_unchanged():
    sampler, rows = prior_chains(4000)
    plates, model, columns = sampler.plates, sampler.model, rows.transpose(2, 0, 1)
    noise, means, log_scatters, coef, spreads, components = np.split(
        columns[plates.n_parameters - 2 : -1], np.cumsum([2, 7, 7, 3, 2])
    )
    centre, sd, typical = plates.priors[0].T[:, :, None, None]
    coef_sd = np.sqrt(np.linalg.inv(model.coef_precision).diagonal())
    weight, offset, width, _ = components.reshape(-1, 4, *rows.shape[:2]).swapaxes(0, 1)
    heaviest = weight[:5].argmax(axis=0)[None]
    uniforms = np.concatenate(
        [
            stats.norm.cdf(noise, *plates.noise_prior.T[:, :, None, None]),
            stats.norm.cdf(means, centre, sd),
            stats.chi2.cdf(3 * typical**2 * np.exp(-2 * log_scatters), 3),
            stats.norm.cdf(columns[:7], means, np.exp(log_scatters)),
            stats.norm.cdf(coef, model.coef_mean[:, None, None], coef_sd[:, None, None]),
            stats.halfnorm.cdf(spreads[:1], scale=model.subject_prior_sd),
            stats.expon.cdf(spreads[1:] ** 2),
            stats.t.cdf(np.take_along_axis(offset, heaviest, 0) / model.offset_scale, 6),
            stats.chi2.cdf(4 * (spreads[1] / np.take_along_axis(width, heaviest, 0)) ** 2, 4),
        ]
    )
    checks = np.concatenate([uniforms, 2 * np.abs(uniforms - 0.5)])
    error = np.sqrt(1 / 12 / diagnose(checks)[:, 1])
    assert error.max() < 0.025
    assert (np.abs(checks.mean(axis=(1, 2)) - 0.5) < 4 * error).all()


@pytest.mark.parametrize(("centre", "sd"), [(0.5, 1.3), (9, 0.2), (-8, 0.5)])
def test_quadrature_equals_fine_integration(problem, centre, sd):
    plates, points, draws = problem.plates, problem.points, problem.draws
    law = Mixture(np.ones((99, 1)), np.full((99, 1), centre), np.full((99, 1), sd)).predictive(20)
    responses = [
        TypicalCurve.tabulate(frame, own, plate.log_concentration)
        for frame, own, plate in zip(plates.frames, draws, plates.plates, strict=True)
    ]
    prior = SamplePrior(PredictiveLaw.tabulate(law), np.zeros(points.n_samples), points, responses)
    posterior = Quadrature(plates.frames, points, problem.df).posterior(draws, prior)
    x, rows = np.arange(-25, 25, 0.01), []
    for i, log_prior in enumerate(prior.log_density(np.tile(x, (points.n_samples, 1)))):
        log_mass = log_prior + [problem.sample_log_likelihood(i, draws[:, d], x) for d in range(6)]
        mass = np.exp(log_mass - logsumexp(log_mass, axis=1, keepdims=True)).mean(axis=0)
        rows.append([mass @ x, *np.interp([0.025, 0.975], np.cumsum(mass), x + 0.005)])
    mean, lower, upper = np.transpose(rows)
    assert (np.abs(posterior.mean - mean) < 0.02 * (upper - lower)).all()
    ends = posterior.quantiles(np.array([0.025, 0.975])).T
    assert (np.abs(ends - [lower, upper]) < 0.06 * (upper - lower)).all()

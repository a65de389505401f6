"""The models against plain SciPy, and their derivatives against differences."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from skbiomark import CensoredTiterRegressor
from skbiomark.datasets import make_titer_study
from skbiomark.titer import parse_titers
from skbiomark.titer.model._bayes import density_factory
from skbiomark.titer.model._fixed import Response
from skbiomark.titer.model._model import fit_model
from skbiomark.titer.model._regressor import _read_columns

SLOPES = {"subject": ["distance"]}
STRUCTURES = [
    {},
    {"titer_covariates": ["pre", "other"]},
    {"random_effects": ["subject"], "titer_covariates": ["pre"], "n_nodes": 3},
    {"random_effects": SLOPES, "n_nodes": 2},
    {
        "random_effects": SLOPES | {"strain": [], "season": ["distance"]},
        "titer_covariates": ["pre"],
    },
]


def titer_law(model, log2_predictor):
    if model.distribution == "gamma":
        return stats.gamma(model.shape_, scale=2**log2_predictor / model.shape_)
    return stats.lognorm(model.sigma_ * np.log(2), scale=2**log2_predictor)


def chance(law, titers):
    lower, upper = parse_titers(titers).to_numpy().T
    return law.cdf(upper) - law.cdf(lower)


def numerical_gradient(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / (
        2 * step
    )


@pytest.mark.filterwarnings("ignore:The random effects by")
@pytest.mark.parametrize("options", STRUCTURES)
def test_gradients_of_the_marginal_likelihood_and_the_posterior(options, distribution):
    rng = np.random.default_rng(0)
    table = make_titer_study(8, n_strains=4, n_seasons=3, missing=0.1, slope_sd=1, random_state=0)
    table["other"] = rng.permutation(table["pre"])
    X = table[
        ["distance", *options.get("random_effects", []), *options.get("titer_covariates", [])]
    ]
    model = CensoredTiterRegressor(distribution=distribution, **options).fit(X, table["post"])
    [post] = _read_columns(table, ["post"], model._series, {}).values()
    response = Response(*post.log_bounds(), rng.uniform(0.5, 2, len(X)), distribution == "gamma")
    fit = fit_model(model._predictors(X), response, has_prior=True)

    objective = fit.likelihood.objective(options.get("n_nodes"))
    point = fit.model.parameters + rng.normal(0, 0.1, len(fit.model.parameters))
    expected = numerical_gradient(lambda p: objective(p).value, point, 1e-4)
    assert_allclose(objective(point).gradient, expected, atol=1e-3, rtol=1e-4)

    density = density_factory(fit)()
    point = rng.normal(0, 0.7, density.size)
    assert_allclose(
        density(point)[1], numerical_gradient(lambda p: density(p)[0], point), atol=1e-3, rtol=1e-4
    )


def test_any_mix_of_censoring_with_weights(distribution):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"x": rng.normal(size=200)})
    latent, kind = 2 ** rng.normal(5 + X["x"].to_numpy(), 1), rng.integers(4, size=200)
    lower = np.choose(kind, [latent, 0, latent / 2, latent * rng.random(200)])
    upper = np.choose(kind, [latent, latent * 2, np.inf, latent * 1.5])
    y, weight = np.column_stack([lower, upper]), rng.integers(0, 4, 200)
    model = CensoredTiterRegressor(distribution=distribution).fit(X, y, sample_weight=weight)
    law = titer_law(model, model.intercept_ + X.to_numpy() @ model.coef_)
    expected = weight @ np.log(
        np.where(kind == 0, law.pdf(latent), law.cdf(upper) - law.cdf(lower))
    )
    assert_allclose(model.log_likelihood_, expected)
    assert_allclose(model.score(X, y, weight), expected / weight.sum())
    assert_allclose(model.aic_, 6 - 2 * expected)
    repeats = np.repeat(np.arange(200), weight)
    repeated = CensoredTiterRegressor(distribution=distribution).fit(
        X.iloc[repeats].reset_index(drop=True), y[repeats]
    )
    assert_allclose(repeated.summary().iloc[:, :4], model.summary().iloc[:, :4], rtol=1e-6)


def test_exact_titers_give_least_squares_and_the_gamma_glm(study):
    X, y = study[["distance"]], study["latent_post"]
    ours = CensoredTiterRegressor(reading="exact").fit(X, y).summary()
    theirs = sm.OLS(np.log2(y), sm.add_constant(X)).fit()
    assert_allclose(ours[["lower", "upper"]], theirs.conf_int())
    assert_allclose(ours["p_value"], theirs.pvalues, rtol=1e-5)
    ours = CensoredTiterRegressor(reading="exact", distribution="gamma").fit(X, y).summary()
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Gamma(sm.families.links.Log())).fit()
    assert_allclose(ours["estimate"], theirs.params / np.log(2), rtol=1e-5)


def test_correlated_slopes_against_a_dense_grid(distribution):
    table = make_titer_study(15, slope_sd=2, missing=0.2, random_state=2)
    model = CensoredTiterRegressor(distribution=distribution, random_effects=SLOPES)
    model.fit(table[["distance", "subject"]], table["post"])
    axis = np.linspace(-6, 6, 41)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    root, total = np.linalg.cholesky(model.random_covariance_["subject"]), 0
    for name, rows in table.groupby("subject"):

        def joint(standardised, rows=rows):
            lines = np.atleast_2d(standardised) @ root.T + np.append(model.intercept_, model.coef_)
            law = titer_law(model, lines[:, :1] + lines[:, 1:] * rows["distance"].to_numpy())
            return stats.norm.pdf(standardised).prod(axis=-1) * chance(law, rows["post"]).prod(
                axis=1
            )

        total += np.log(joint(grid).sum() * (axis[1] - axis[0]) ** 2)
        mode = np.linalg.solve(root, model.random_effects_["subject"].loc[name])
        assert_allclose(numerical_gradient(lambda u: np.log(joint(u)), mode), 0, atol=1e-5)
    assert_allclose(model.log_likelihood_, total, atol=2e-3)


def test_crossed_slopes_are_exact_for_exact_titers():
    table = make_titer_study(
        12,
        n_seasons=5,
        slope_sd=2,
        strain_sd=1,
        season_sd=1,
        missing=0.3,
        missing_by_season=0.3,
        random_state=3,
    )
    structure = {"strain": [], "season": []} | SLOPES
    X, y = table[["distance", *structure]], table["latent_post"]
    model = CensoredTiterRegressor(reading="exact", random_effects=structure).fit(X, y)
    covariance, columns = (
        model.sigma_**2 * np.eye(len(X)),
        sm.add_constant(X["distance"]).to_numpy(),
    )
    for name, block in model.random_covariance_.items():
        z, codes = columns[:, : len(block)], pd.factorize(X[name])[0]
        covariance += z @ block.to_numpy() @ z.T * (codes[:, None] == codes)
    mean = columns @ model.summary()["estimate"].to_numpy()
    expected = (
        stats.multivariate_normal(mean, covariance).logpdf(np.log2(y)) - np.log(y * np.log(2)).sum()
    )
    assert_allclose(model.log_likelihood_, expected)
    residual = model.sigma_**2 * np.linalg.solve(covariance, np.log2(y) - mean)
    assert_allclose(np.log2(y / model.predict(X)), residual, atol=1e-6)


def test_a_censored_pre_titer_is_integrated_over(distribution):
    options = {"subject_sd": 0, "arm_effect": 0, "pre_slope": 1.0, "sigma": 0.5, "shape": 8}
    table = make_titer_study(300, distribution=distribution, intercept=2, random_state=4, **options)
    X, y = table[["pre", "distance"]], table["post"]
    model = CensoredTiterRegressor(distribution=distribution, titer_covariates=["pre"]).fit(X, y)
    summary = model.summary(level=0.999)
    assert summary.index.tolist() == ["intercept", "pre", "distance"]
    assert ((summary["lower"] < [2, 1, -3]) & (summary["upper"] > [2, 1, -3])).all()
    assert_allclose(model.score(X, y), model.log_likelihood_ / len(y), rtol=1e-6)

    latent, X, y = model._result.model.latent, X[:60], y[:60]
    distance, own = X["distance"].to_numpy(), latent.parameters[0]
    mean = latent.basis.matrix(distance[:, None]) @ own[:-1] + latent.centres[0]
    pre_law = stats.lognorm(np.exp(own[-1]), scale=np.exp(mean))
    low, high = pre_law.cdf(parse_titers(X["pre"]).to_numpy().T)
    pre = pre_law.ppf(low + (high - low) * (np.arange(1000)[:, None] + 0.5) / 1000)
    law = titer_law(
        model, model.intercept_ + model.coef_[0] * np.log2(pre) + model.coef_[1] * distance
    )
    assert_allclose(model.score(X, y), np.log(chance(law, y).mean(axis=0)).mean(), rtol=1e-4)


def test_imputed_titers_are_conditional_expectations(study, distribution):
    X, y = study[["distance"]], study["post"].astype(object)
    model = CensoredTiterRegressor(distribution=distribution).fit(X, y)
    X, y = X[:4], ["<10", 40, ">=640", "ND"]
    for row, (lower, upper) in enumerate([(0, 10), (40, 80), (640, np.inf), (0, np.inf)]):
        law = titer_law(model, model.intercept_ + model.coef_[0] * X.iloc[row, 0])
        edges = np.linspace(*np.log(np.clip([lower, upper], 1e-6, 1e6)), 20_001)
        logs = (edges[1:] + edges[:-1]) / 2
        weight = law.pdf(np.exp(logs)) * np.exp(logs)
        mean, log = np.average([np.exp(logs), logs], axis=1, weights=weight)
        assert_allclose(model.impute(X, y)[row], mean, rtol=1e-5)
        assert_allclose(model.impute(X, y, geometric=True)[row], np.exp(log), rtol=1e-5)
    assert_allclose(model.predict(X)[3], np.exp(log), rtol=1e-5)


def test_an_unseen_level_is_the_population(study, distribution):
    X, y = study[["distance", "subject"]], study["post"]
    model = CensoredTiterRegressor(distribution=distribution, random_effects="subject").fit(X, y)
    new = pd.DataFrame({"subject": ["new"], "distance": [0.0]})
    z = np.linspace(-8, 8, 201)
    law = titer_law(model, model.intercept_ + model.random_sd_["subject"] * z)
    assert_allclose(model.transform(new)[0, 1], np.average(law.sf(40), weights=stats.norm.pdf(z)))
    assert_allclose(np.log(model.predict(new)), titer_law(model, model.intercept_).expect(np.log))
    chances = model.titer_probabilities(new)
    assert chances.columns[[0, 1, -1]].tolist() == ["<10", "10", f">={y.max()}"]
    assert_allclose(
        [chances.sum(axis=None), chances.loc[:, "40":].sum(axis=None)],
        [1, model.transform(new)[0, 1]],
    )
    counts = model.titer_counts(X, y)
    assert_allclose(counts["observed"][:5], y.value_counts().sort_index()[:5])
    assert_allclose(counts.sum(), len(y))


def test_aic_picks_the_true_distribution(distribution):
    table = make_titer_study(
        200,
        distribution=distribution,
        subject_sd=0,
        pre_slope=0,
        intercept=8,
        shape=1,
        random_state=0,
    )
    fits = [
        CensoredTiterRegressor(distribution=name).fit(table[["distance"]], table["post"])
        for name in ("lognormal", "gamma")
    ]
    assert min(fits, key=lambda fit: fit.aic_).distribution == distribution

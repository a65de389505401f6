"""Effective draws per second beside JAGS, and how cost grows, all on one core.

python -m benchmarks.quantico.speed {jags,jags_narrow_spike,growth,large}
"""

import os
import sys

from benchmarks.common import ONE_THREAD, median_seconds, run_r

os.environ |= ONE_THREAD

import resource
import time
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from benchmarks.quantico.study import fitted_draws
from skbiomark import QuanticoRegressor
from skbiomark._core.jobs import Monitor
from skbiomark.datasets import make_quantico
from skbiomark.quantico import _prior, _regressor, _sampling
from skbiomark.quantico._layout import SlopeLayout
from skbiomark.quantico._roles import LevelRoles

QUANTILE = 0.9
JAGS_SECONDS = 35

# Vector nodes and one likelihood term keep the graph small.
JAGS = """
library(rjags)
text <- "model {
  for (g in 1:G) { rate[g] ~ dbeta(a[g], b[g]) }
  gamma[1] <- 1
  for (k in 2:K) { gamma[k] ~ dbern(rate[without[k]] * (1 - gamma[parent[k]])
                                    + rate[with[k]] * gamma[parent[k]]) }
  for (k in 1:K) {
    precision[k] ~ dgamma(shape, slab[k])
    eta[k] ~ dnorm(0, precision[k])
    size[k] <- eta[k] * (gamma[k] + (1 - gamma[k]) * sqrt(spike))
  }
  for (d in 1:D) {
    side[d] ~ dbern(0.5)
    xi[d] ~ dnorm(2 * side[d] - 1, 1)
    alpha[row[d], slope[d]] <- size[block[d]] * xi[d]
  }
  lambda ~ dgamma(4, 4 / threshold)
  part[1:n, 1] <- T[, 1] * (B %*% alpha[, 1])
  for (j in 2:P) {
    beta[1:n, j] <- B %*% alpha[, j]
    part[1:n, j] <- T[, j] * beta[1:n, j] * (abs(beta[1:n, j]) > lambda)
  }
  fit <- part %*% ones
  zero ~ ddexp((sum(abs(y - fit)) / 2 + (tau - 0.5) * sum(y - fit)) / scale, 1)
}"
data <- c(as.list(settings), as.list(rates), as.list(coefs[c("row", "slope", "block")]),
          as.list(blocks[c("without", "with", "parent", "slab")]),
          list(y = response$y, T = as.matrix(level1), B = as.matrix(basis), zero = 0,
               ones = rep(1, ncol(level1)), n = nrow(level1), P = ncol(level1), G = nrow(rates),
               K = nrow(blocks), D = nrow(coefs)))
start <- list(gamma = c(NA, blocks$gamma[-1]), eta = blocks$eta, xi = coefs$xi,
              lambda = settings$threshold, .RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
model <- jags.model(textConnection(text), data, start, n.adapt = 0, quiet = TRUE)
invisible(adapt(model, 100, end.adaptation = TRUE, progress.bar = "none"))
draws <- NULL; seconds <- 0
while (seconds < BUDGET) {
  seconds <- seconds + system.time(
    more <- jags.samples(model, "fit", 25, progress.bar = "none"))[["elapsed"]]
  draws <- rbind(draws, t(matrix(more$fit, nrow(level1))))
}
result <- list(seconds = seconds, draws = draws)
""".replace("BUDGET", str(JAGS_SECONDS))


def standard_problem(data) -> tuple[SlopeLayout, _sampling.Problem]:
    layout = SlopeLayout.learn(
        data.X, LevelRoles.read(data.X.columns, data.level1, None), False, False
    )
    y = data.y.to_numpy() / _regressor._spread_of(data.y.to_numpy())
    prior, mean = _prior.SpikeSlabPrior.on(layout.blocks), QuanticoRegressor().threshold_mean
    watched = np.arange(1)
    return layout, _sampling.Problem(
        y, layout.predictors(data.X), prior, mean, True, True, watched, None
    )


def beside_jags(spike: float) -> None:
    """JAGS is given our scales and one of our draws to start from, and its warm-up is free."""
    data = make_quantico(200, n_level1=10, random_state=0)
    model = QuanticoRegressor(quantiles=QUANTILE, level1=data.level1, random_state=0)
    seconds = median_seconds(partial(model.fit, data.X, data.y), 3)
    ours = fitted_draws(model, data.X)

    layout, problem = standard_problem(data)
    scale, relative = _sampling.calibrate(problem, QUANTILE, np.random.SeedSequence(0), Monitor())
    blocks, (slope, row) = pd.DataFrame(problem.prior.blocks), layout.coefficient_rows()
    block = blocks.index.repeat(blocks["size"])
    start = model._runs[0].coefs[[-1]].toarray()[0]
    size = pd.Series(start**2).groupby(block).mean() ** 0.5
    eta = size.where(size > 0, blocks["slab"] ** 0.5 / 2).to_numpy()
    has_parent = blocks["parent"] >= 0
    result = run_r(
        JAGS,
        settings=pd.DataFrame(
            {"tau": [QUANTILE], "scale": scale, "threshold": problem.threshold, "spike": spike}
        ).assign(shape=_prior.SLAB_SHAPE),
        response=pd.DataFrame({"y": (problem.y - problem.centre(QUANTILE)) / relative}),
        level1=pd.DataFrame((problem.predictors.level1 / relative).T),
        basis=pd.DataFrame(problem.predictors.basis.T),
        rates=pd.DataFrame(problem.prior.rates, columns=["a", "b"]),
        coefs=pd.DataFrame({"row": row + 1, "slope": slope + 1, "block": block + 1}).assign(
            xi=np.where(start == 0, 0.1, start / eta[block])
        ),
        blocks=pd.DataFrame(
            {
                "without": blocks["group_without_parent"] + 1,
                "with": blocks["group_without_parent"] + has_parent + 1,
                "parent": blocks["parent"].clip(lower=0) + 1,
                "slab": blocks["slab"],
                "gamma": (size > 0).astype(int),
                "eta": eta,
            }
        ),
    )
    unit = model._posteriors[0].unit
    theirs = (np.array(result["draws"])[None] * relative + problem.centre(QUANTILE)) * unit
    rates = {}
    for name, draws, spent in (("ours", ours, seconds), ("JAGS", theirs, result["seconds"])):
        ess = array_stats.ess(draws.transpose(2, 0, 1), method="bulk")
        rates[name] = np.array([ess.min(), np.median(ess)]) / spent
        print(f"{name}: {draws[..., 0].size} draws in {spent:.2f} s, bulk ESS least", end=" ")
        print(f"{ess.min():.1f}, median {np.median(ess):.1f}")
    print("ESS per second, ours over JAGS (least, median):", rates["ours"] / rates["JAGS"])
    gap = (ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) / ours.std(axis=(0, 1))
    print(f"Posterior means differ by {np.sqrt(np.mean(gap**2)):.2f} posterior SDs (RMS)")


def growth() -> None:
    sizes = [(n, 10, 6) for n in (200, 800, 3200, 12800)]
    sizes += [(800, p, q) for p, q in ((20, 12), (40, 24), (80, 48))]
    for n, p, q in sizes:
        problem = standard_problem(make_quantico(n, n_level1=p, n_level2=q, random_state=0))[1]
        seed = np.random.SeedSequence(0)
        sampler = _sampling.make_sampler(problem, QUANTILE, 0.12, np.ones(n), seed)
        sampler.warm_up(130)
        seconds = median_seconds(partial(sampler.sample, 1, 20, problem.watched), 0.5) / 20
        print(f"n = {n}, p = {p}, q = {q}: {1000 * seconds:.2f} ms a sweep", flush=True)


def large() -> None:
    data = make_quantico(5000, n_level1=50, n_level2=10, quantiles=QUANTILE, random_state=0)
    model = QuanticoRegressor(quantiles=QUANTILE, level1=data.level1, random_state=0)
    start = time.process_time()
    model.fit(data.X, data.y)
    print(f"fit: {time.process_time() - start:.1f} s, converged: {model.converged_}")
    for name in ("predict", "transform", "level1_probabilities", "credible_band", "outliers"):
        start = time.process_time()
        getattr(model, name)(data.X)
        print(f"{name}: {time.process_time() - start:.2f} s")
    print(f"MSE {np.mean((model.predict(data.X) - data.true_quantiles[QUANTILE]) ** 2):.4f}")
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    {
        "jags": partial(beside_jags, 0.0),
        "jags_narrow_spike": partial(beside_jags, 0.00025),
        "growth": growth,
        "large": large,
    }[sys.argv[1]]()

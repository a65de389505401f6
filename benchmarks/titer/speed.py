"""Time a whole `fit` beside survreg, lifelines, ordinal::clmm and JAGS on one thread.

Give the parts to run as arguments: fixed, crossed, bayes, bayes_mixed, growth. lifelines needs
pandas 2, so LIFELINES_PYTHON may name another interpreter that has it.
"""

import os
import sys

from benchmarks.common import ONE_THREAD, median_seconds, run_r, shared_folder

os.environ |= ONE_THREAD

import subprocess
import time
import tracemalloc

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from skbiomark import CensoredTiterRegressor
from skbiomark.datasets import make_titer_study

COVARIATES = ["d_cartographic", "age"]
FILE = shared_folder() / "data/titers/ugafluvac.csv.gz"
ALL_ROWS = pd.read_csv(FILE)
# Whole years would let rows repeat.
ALL_ROWS["age"] += np.random.default_rng(0).random(len(ALL_ROWS))
REFERENCE_ROWS = pd.read_csv(FILE).query("subtype == 'H3N2' and season == 2016")

SURVREG = """
library(survival)
d$lower <- ifelse(d$post < 10, NA, d$post); d$upper <- 2 * d$post
formula <- Surv(lower, upper, type = "interval2") ~ d_cartographic + age
result <- median_seconds(function() survreg(formula, d, dist = "lognormal"))
"""
# lifelines does not converge with a lower bound of 0.
LIFELINES = """
import sys, time
import pandas as pd
from lifelines import LogNormalAFTFitter
d = pd.read_csv(sys.stdin)
d = d.assign(lower=d["post"].where(d["post"] >= 10, 1e-3), upper=2 * d["post"]).drop(columns="post")
for rows in (d[:500], d):
    start = time.perf_counter()
    LogNormalAFTFitter().fit_interval_censoring(rows.copy(), "lower", "upper")
print(time.perf_counter() - start)
"""
CLMM = """
library(ordinal)
d$step <- ordered(pmin(d$post, 2560)); d$subject <- factor(d$subject); d$strain <- factor(d$strain)
formula <- step ~ d_cartographic + age + (1 | subject) + (1 | strain)
result <- system.time(clmm(formula, data = d, link = "probit", threshold = "equidistant"))[[3]]
"""
# Like priors, with centred covariates and the block updates of the glm module.
JAGS = """
library(rjags); load.module("glm", quiet = TRUE)
x <- scale(d[c("d_cartographic", "age")]); step <- log2(d$post)
subject <- as.integer(factor(d$subject))
data <- list(n = nrow(d), x = x, inside = rep(1, nrow(d)),
  cut = cbind(ifelse(d$post < 10, -99, step), step + 1))
if (mixed) data <- c(data, list(subject = subject, m = max(subject)))
model <- paste("model {
  for (i in 1:n) {
    inside[i] ~ dinterval(z[i], cut[i, ])
    z[i] ~ dnorm(a + b[1] * x[i, 1] + b[2] * x[i, 2]", if (mixed) "+ u[subject[i]]", ", tau)
  }
  a ~ dnorm(5.32, 0.01); for (j in 1:2) { b[j] ~ dnorm(0, 0.16) }
  tau ~ dgamma(0.5, 1); sigma <- 1 / sqrt(tau)",
  if (mixed) "for (j in 1:m) { u[j] ~ dnorm(0, tu) }
  tu ~ dscaled.gamma(2, 100); sd <- 1 / sqrt(tu)", "}")
seconds <- system.time({
  inits <- lapply(1:4, function(k)
    list(z = step + 0.5, .RNG.name = "base::Mersenne-Twister", .RNG.seed = k))
  chains <- jags.model(textConnection(model), data, inits, 4, n.adapt = 0, quiet = TRUE)
  adapt(chains, 0, end.adaptation = TRUE); update(chains, 50, progress.bar = "none")
})[[3]]
sampling <- system.time(
  draws <- coda.samples(chains, c("a", "b", "sigma", if (mixed) "sd"), 1000, progress.bar = "none")
)[[3]]
result <- list(setup = seconds, sampling = sampling, draws = lapply(draws, as.matrix))
"""


def time_ours(table: pd.DataFrame, columns: list[str], **options) -> float:
    X, y = table[columns], table["post"]
    return median_seconds(lambda: CensoredTiterRegressor(**options).fit(X, y), 0.5)


def fixed() -> None:
    for table in (ALL_ROWS, ALL_ROWS.sample(300, random_state=0)):
        table = table[[*COVARIATES, "post"]]
        ours, gamma = (time_ours(table, COVARIATES, distribution=d) for d in ("lognormal", "gamma"))
        survreg = run_r(SURVREG, d=table)
        command = [os.environ.get("LIFELINES_PYTHON", sys.executable), "-c", LIFELINES]
        lifelines = float(
            subprocess.check_output(command, input=table.to_csv(index=False), text=True)
        )
        print(
            f"{len(table):,} rows: ours {1e3 * ours:.1f} ms, gamma {1e3 * gamma:.1f}; survreg "
            f"{1e3 * survreg:.1f} ({survreg / ours:.1f}x, {survreg / gamma:.1f}x); lifelines "
            f"{1e3 * lifelines:.0f} ({lifelines / ours:.0f}x)"
        )


def crossed() -> None:
    factors = ["subject", "strain"]
    ours = time_ours(REFERENCE_ROWS, COVARIATES + factors, random_effects=factors, uloq=2560)
    clmm = run_r(CLMM, d=REFERENCE_ROWS)
    print(f"crossed: ours {1e3 * ours:.0f} ms, clmm {1e3 * clmm:.0f} ({clmm / ours:.0f}x)")


def bayes(factors: list[str]) -> None:
    model = CensoredTiterRegressor(method="bayes", random_effects=factors, n_jobs=1)
    model.fit(REFERENCE_ROWS[COVARIATES + factors][::10], REFERENCE_ROWS["post"][::10])  # imports
    start = time.perf_counter()
    model.fit(REFERENCE_ROWS[COVARIATES + factors], REFERENCE_ROWS["post"])
    seconds, ess = time.perf_counter() - start, model.diagnostics_["ess_bulk"].min()
    jags = run_r(f"mixed <- {len(factors)} > 0\n{JAGS}", d=REFERENCE_ROWS)
    draws = np.array(jags["draws"])
    theirs = min(
        array_stats.ess(draws[..., k].copy(), method="bulk") for k in range(draws.shape[2])
    )
    print(
        f"Bayes {factors}: ours {ess:.0f} ESS in {seconds:.1f} s in all; JAGS {theirs:.0f} in "
        f"{jags['sampling']:.1f} s, its {jags['setup']:.1f} s of setup not counted: "
        f"{ess / seconds / (theirs / jags['sampling']):.0f}x",
        f"  sigma {model.sigma_:.3f}, {model.random_sd_}",
        f"  JAGS {draws.mean(axis=(0, 1))[3:].round(3)}",
        sep="\n",
    )


def growth() -> None:
    cases = {
        "log-normal": (["distance"], {}),
        "gamma": (["distance"], {"distribution": "gamma"}),
        "crossed": (["distance", "subject", "strain"], {"random_effects": ["subject", "strain"]}),
    }
    for n_subjects in (1_000, 10_000, 100_000):
        study = make_titer_study(n_subjects, n_strains=10, strain_sd=0.4, random_state=0)
        study["distance"] += np.random.default_rng(0).normal(0, 0.01, len(study))
        for name, (columns, options) in cases.items():
            X, model = study[columns], CensoredTiterRegressor(**options)
            tracemalloc.start()
            model.fit(X, study["post"])
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            start = time.perf_counter()
            model.fit(X, study["post"])
            seconds = time.perf_counter() - start
            print(
                f"{len(X):9,} {name:10} {seconds:.3f} s, {peak / len(X):.0f} bytes a row",
                flush=True,
            )


PARTS = {
    "fixed": fixed,
    "crossed": crossed,
    "bayes": lambda: bayes([]),
    "bayes_mixed": lambda: bayes(["subject"]),
    "growth": growth,
}
for part in sys.argv[1:] or PARTS:
    PARTS[part]()

"""Check formulas, adjusted means, contrasts and joint tests against R and by simulation.

Give the parts to run as arguments: survreg, speed, coverage, censored, bayes.
"""

import os
import sys

from benchmarks.common import ONE_THREAD, median_seconds, run_r, shared_folder

os.environ |= ONE_THREAD

import numpy as np
import pandas as pd
from scipy.special import digamma

from skbiomark import CensoredTiterRegressor
from skbiomark.datasets import make_titer_study

FORMULA = "sex * age + C(season) + subtype * cr(d_cartographic, df=4)"
# ns spans the same space as cr, given the same knots.
SURVREG = """
library(survival); library(splines)
d$lower <- ifelse(d$post < 10, NA, d$post); d$upper <- 2 * d$post; d$season <- factor(d$season)
knots <- quantile(unique(d$d_cartographic), 1:2 / 3)
rhs <- ~ sex * age + season + subtype * ns(d_cartographic, knots = knots)
fit <- survreg(update(rhs, Surv(lower, upper, type = "interval2") ~ .), d, dist = "lognormal",
  control = survreg.control(rel.tolerance = 1e-12))
b <- coef(fit); V <- vcov(fit)[names(b), names(b)]; n <- nrow(d); df <- n - length(b)
L <- t(sapply(c("F", "M"), function(level)
  colMeans(model.matrix(rhs, transform(d, sex = factor(level, c("F", "M")))))))
L <- rbind(L, L[2, ] - L[1, ])
reach <- qt(0.975, df) * sqrt(n / df * diag(L %*% V %*% t(L)))
term <- attr(model.matrix(rhs, d), "assign")
wald <- function(terms) { k <- term %in% terms; sum(b[k] * solve(V[k, k], b[k])) }
result <- list(log_likelihood = fit$loglik[2], fitted = unname(predict(fit)),
  intervals = unname(exp(drop(L %*% b) + outer(reach, c(0, -1, 1)))),
  wald = c(wald(c(1, 6)) - wald(6), wald(c(2, 6)) - wald(6), wald(3),
    wald(c(4, 7)) - wald(7), wald(c(5, 7)) - wald(7), wald(6), wald(7)))
"""
INTERVAL = ["estimate", "lower", "upper"]


def uga() -> pd.DataFrame:
    return pd.read_csv(shared_folder() / "data/titers/ugafluvac.csv.gz")


def survreg() -> None:
    table = uga()
    model = CensoredTiterRegressor(formula=FORMULA).fit(table, table["post"])
    theirs = run_r(SURVREG, d=table)
    ours = {
        "log_likelihood": model.log_likelihood_,
        "fitted": model.predict(table),
        "intervals": pd.concat([model.marginal_means("sex"), model.contrasts("sex")])[INTERVAL],
        "wald": model.anova()["statistic"],
    }
    for name, values in ours.items():
        gap = np.abs(np.asarray(values) / theirs[name] - 1).max()
        print(f"{name}: largest relative difference {gap:.1e}")
    print({name: values for name, values in theirs.items() if name != "fitted"})


def speed() -> None:
    table = uga()
    table["product"] = table["age"] * table["d_cartographic"]
    table["male_age"] = table["age"] * (table["sex"] == "M")
    cases = {
        "d_cartographic + age": ["d_cartographic", "age"],
        "d_cartographic * age": ["d_cartographic", "age", "product"],
        "sex * age": ["sex", "age", "male_age"],
        "cr(d_cartographic, df=4)": ["d_cartographic", "age", "product"],
    }
    for formula, columns in cases.items():
        with_it = time_fit(table, table["post"], formula)
        without = time_fit(table[columns], table["post"], None)
        print(f"{formula}: {1e3 * with_it:.1f} ms, {with_it / without - 1:+.0%}")


def time_fit(X: pd.DataFrame, y: pd.Series, formula: str | None) -> float:
    return median_seconds(lambda: CensoredTiterRegressor(formula=formula).fit(X, y), 0.5)


def one_study(seed: int, n_subjects: int, truth: dict, options: dict) -> list[bool]:
    """Whether a mean and a ratio are covered, and whether an absent interaction is found."""
    has_pre = truth.get("pre_slope", 0) != 0
    study = make_titer_study(n_subjects, **{"pre_slope": 0} | truth, random_state=seed)
    formula = "arm * cr(distance, df=3)" + " + titer(pre)" * has_pre
    model = CensoredTiterRegressor(formula=formula, lod=10, uloq=np.inf, **options)
    model.fit(study, study["post"])
    mean = truth.get("intercept", 4) + 0.5 - 3 * study["distance"].mean()
    if has_pre:
        mean += truth["pre_slope"] * np.log2(study["latent_pre"]).mean()
    if truth.get("distribution") == "gamma":
        mean += (digamma(2.5) - np.log(2.5)) / np.log(2)
    rows = model.marginal_means("arm").loc["test"], model.contrasts("arm").loc["test"]
    covered = [r["lower"] < 2**true < r["upper"] for r, true in zip(rows, (mean, 0.5), strict=True)]
    return [*covered, model.anova()["p_value"].iloc[-1] < 0.05]


def simulate(cases: dict[str, tuple[int, dict, dict]], repeats: int) -> None:
    for name, case in cases.items():
        shares = 100 * np.mean([one_study(seed, *case) for seed in range(repeats)], axis=0)
        print(f"| {name} | {repeats:,} |", " | ".join(f"{s:.1f}" for s in shares), "|", flush=True)


ALONE, GAMMA = {"subject_sd": 0}, {"distribution": "gamma"}
CASES = {
    "Log-normal": (12, ALONE, {}),
    "Gamma": (12, ALONE | GAMMA, GAMMA),
    "With `titer(pre)`": (12, ALONE | {"pre_slope": 0.6}, {}),
    "Random intercepts": (30, {}, {"random_effects": ["subject"]}),
    "Clusters": (30, {}, {"cluster": "subject"}),
}
HIGHER = {
    name: (size, truth | {"intercept": 6.3}, options)
    for name, (size, truth, options) in CASES.items()
    if "pre_slope" not in truth
}
PARTS = {
    "survreg": survreg,
    "speed": speed,
    "coverage": lambda: simulate(HIGHER, 1000),
    "censored": lambda: simulate(CASES, 1000),
    "bayes": lambda: simulate(
        {"Bayesian, log-normal": (*HIGHER["Log-normal"][:2], {"method": "bayes"})}, 500
    ),
}
for part in sys.argv[1:] or PARTS:
    PARTS[part]()

"""Simulate the size and power of the resampling tests, and the coverage of their intervals.

    python -m benchmarks.qindex.validation_calibration STUDY [--repeats N] [--only TEXT]

Each repeat draws 200 subjects from a population that has the Ki67 cohort's quantile functions.
True effects are those in the whole population.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import ki67
from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.qindex import cross_fit_test, effect_table, optimism_corrected_effect, screen_markers

N_SUBJECTS, COPIES = 200, 32
# Log hazard or log odds per standard deviation of the true index.
EFFECTS = {"zero": 0.0, "moderate": 0.35, "strong": 0.8}
MODELS = [
    ("cox", QuantileIndexRegressor),
    ("binomial", QuantileIndexRegressor),
    ("cox", NonlinearQIndex),
]
Rates = dict[str, float]


class Cohort(NamedTuple):
    X: pd.DataFrame
    y: Any
    covariates: pd.DataFrame | None


class Population:
    """If `confounded`, a covariate shifts the marker by one SD and the log risk by 0.7 per SD."""

    def __init__(self, family: str, effect: str, confounded: bool) -> None:
        self.rng = np.random.default_rng([*f"{family} {effect} {confounded}".encode()])
        X = pd.concat([ki67()[0]] * COPIES, ignore_index=True)
        index = X.to_numpy() @ (3 * np.arange(1, 20) / 20 - 1)
        self.predictor = EFFECTS[effect] * (index - index.mean()) / index.std()
        if confounded:
            age = self.rng.normal(size=len(X))
            X = X.add(age * X["Ki67@0.5"].std(), axis=0).assign(age=age)
            self.predictor += 0.7 * age
        self.X, self.family, self.confounded, self.is_null = X, family, confounded, effect == "zero"
        self.everyone = self.cohort(np.arange(len(X)))

    def cohort(self, rows: np.ndarray) -> Cohort:
        predictor, X = self.predictor[rows], self.X.take(rows).reset_index(drop=True)
        y: Any = self.rng.logistic(predictor) > 0.5
        if self.family == "cox":
            lifetime = self.rng.exponential(np.exp(-predictor))
            limit = self.rng.exponential(1, len(rows))
            y = np.rec.fromarrays([lifetime < limit, np.ceil(40 * np.minimum(lifetime, limit))])
        return Cohort(X, y, X[["age"]] if self.confounded else None)

    def sample(self) -> Cohort:
        return self.cohort(self.rng.choice(len(self.X), N_SUBJECTS, replace=False))

    def covers(self, row: pd.Series, biomarker: Callable[[pd.DataFrame], Any]) -> bool:
        X, y, covariates = self.everyone
        truth = 1 if self.is_null else effect_table(biomarker(X), y, covariates)["effect"].iloc[0]
        return bool(row["lower"] <= truth <= row["upper"])


def cross_fitting(Index: Any, n_resamples: int, population: Population) -> Rates:
    X, y, covariates = population.sample()
    row = cross_fit_test(Index(), X, y, n_resamples=n_resamples, random_state=population.rng).iloc[
        0
    ]
    rates = {
        "rejects": row["p_value"] <= 0.05,
        "wald_rejects": abs(row["z"]) > 1.96,
        "covers": population.covers(row, lambda new: Index().fit(X, y).transform(new)),
    }
    if not population.is_null:
        cut = N_SUBJECTS * 3 // 5
        held_out = Index(adjust_sign=False).fit(X[:cut], y[:cut]).transform(X[cut:])
        others = None if covariates is None else covariates[cut:]
        split = effect_table(held_out, y[cut:], others).iloc[0]
        # One-sided at 5%, as the cross-fitted test is.
        rates["split_rejects"] = split["effect"] > 1 and split["p_value"] <= 0.1
    return rates


def cutpoint(n_bootstraps: int, population: Population) -> Rates:
    X, y, covariates = population.sample()
    options = {"n_resamples": 19, "n_bootstraps": n_bootstraps, "random_state": population.rng}
    row = optimism_corrected_effect(X["Ki67@0.8"], y, covariates, **options).iloc[0]
    rates = {"rejects": row["p_value"] <= 0.05}
    if n_bootstraps > 2:
        rates["covers"] = population.covers(row, lambda new: new["Ki67@0.8"] >= row["cutoff"])
        rates["flagged"] = bool(row["flag"])
    return rates


def screening(Index: Any, population: Population) -> Rates:
    X, y, _ = population.sample()
    row = screen_markers(Index(), X, y, n_resamples=19, random_state=population.rng).iloc[0]
    return {"rejects": row["p_value"] <= 0.05, "term_rejects": row["term_p_value"] <= 0.05}


def designs(study: str) -> Iterator[tuple[str, Callable[[Population], Rates], tuple, int]]:
    """Yield a label, one repeat, the population's arguments and the number of repeats."""
    nulls = [("zero", False), ("zero", True)]
    effects = [("moderate", False), ("strong", False)]
    for family, Index in MODELS:
        for repeat, settings, repeats in {
            "size": [(partial(cross_fitting, Index, 19), nulls, 2000)],
            "coverage": [(partial(cross_fitting, Index, 39), effects, 500)],
            "screen": [(partial(screening, Index), nulls[1:], 2000)],
        }.get(study, []):
            yield from ((Index.__name__, repeat, (family, *s), repeats) for s in settings)
    for family in ("cox", "binomial"):
        for repeat, settings, repeats in {
            "cutpoint-size": [(partial(cutpoint, 2), nulls, 2000)],
            "cutpoint-coverage": [(partial(cutpoint, 79), nulls[:1] + effects, 500)],
        }.get(study, []):
            yield from (("cutpoint", repeat, (family, *s), repeats) for s in settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    studies = ["size", "coverage", "screen", "cutpoint-size", "cutpoint-coverage"]
    parser.add_argument("study", choices=studies)
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--only", default="", help="run the designs whose label holds this text")
    arguments = parser.parse_args()
    for name, one_repeat, (family, effect, confounded), count in designs(arguments.study):
        label = f"{name} {family} {effect}{' confounded' * confounded}"
        if arguments.only in label:
            start, population = time.process_time(), Population(family, effect, confounded)
            table = pd.DataFrame(one_repeat(population) for _ in range(arguments.repeats or count))
            seconds = time.process_time() - start
            print(
                label, len(table), table.mean().round(4).to_dict(), f"{seconds:.0f} s", flush=True
            )

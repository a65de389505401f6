"""Simulate the coverage of bands and intervals.

Each repeat draws 300 of the Ki67 cohort's quantile functions and simulates new outcomes.
`width` is that of the default band over that of the unconditional one.
"""

import numpy as np
import pandas as pd

from benchmarks.common import ki67
from skbiomark import NonlinearQIndex, QuantileIndexRegressor

N_SUBJECTS, N_REPEATS, AGE_EFFECT = 300, 200, 0.3
BANDS = {"default": "auto", "conditional": False, "unconditional": True}
GRID = np.arange(1, 20) / 20
WEIGHT_FUNCTIONS = {"zero": 0 * GRID, "line": 3 * GRID - 1, "wave": 6 * np.cos(2 * np.pi * GRID)}
SURFACES = {
    "zero": lambda p, q: 0 * p * q,
    "plane": lambda p, q: (3 * p - 1) * q,
    "bend": lambda p, q: 3 * p * np.tanh(q - 7),
}


def simulate_outcome(family: str, predictor: np.ndarray, rng: np.random.Generator) -> object:
    predictor = predictor - predictor.mean()
    if family == "cox":
        lifetime, limit = rng.exponential(np.exp(-predictor)), rng.exponential(1.5, len(predictor))
        return pd.DataFrame({"event": lifetime < limit, "time": np.minimum(lifetime, limit)})
    if family == "poisson":
        return rng.poisson(np.exp(predictor))
    return rng.logistic(predictor) > 0 if family == "binomial" else rng.normal(predictor)


def one_repeat(
    quantiles: pd.DataFrame, kind: str, truth: str, family: str, rng: np.random.Generator
) -> dict[str, float]:
    Q = quantiles.sample(N_SUBJECTS, random_state=rng).reset_index(drop=True)
    values, X = Q.to_numpy(), Q.assign(age=rng.normal(size=N_SUBJECTS))
    heights = (
        WEIGHT_FUNCTIONS[truth] * values if kind == "linear" else SURFACES[truth](GRID, values)
    )
    y = simulate_outcome(family, heights.mean(axis=1) + AGE_EFFECT * X["age"].to_numpy(), rng)
    if kind == "linear":
        model = QuantileIndexRegressor(family=family).fit(X, y)
        bands = [model.weight_function(unconditional=wide) for wide in BANDS.values()]
        expected = WEIGHT_FUNCTIONS[truth]
    else:
        model = NonlinearQIndex(family=family).fit(X, y)
        bands = [model.surface(unconditional=wide).query("in_range") for wide in BANDS.values()]
        p, q = bands[0]["p"], bands[0]["q"]
        level = SURFACES[truth](GRID[:, None], values.ravel()).mean(axis=1)
        expected = SURFACES[truth](p, q) - np.interp(p, GRID, level)
    age = model.coef_table().loc["age"]
    rates = {"covariate": age["lower"] <= AGE_EFFECT <= age["upper"]}
    for name, band in zip(BANDS, bands, strict=True):
        rates[name] = ((band["lower"] <= expected) & (expected <= band["upper"])).mean()
    return rates | {"width": bands[0]["se"].mean() / bands[2]["se"].mean()}


def in_a_panel(
    quantiles: pd.DataFrame, truth: str, family: str, rng: np.random.Generator
) -> dict[str, float]:
    """The linear index of the first among ten markers, of which the others are idle."""
    samples = [quantiles.sample(N_SUBJECTS, random_state=rng).to_numpy() for _ in range(10)]
    X = pd.DataFrame(np.hstack(samples), columns=[f"M{k}@{p}" for k in range(10) for p in GRID])
    expected, age = WEIGHT_FUNCTIONS[truth], rng.normal(size=N_SUBJECTS)
    y = simulate_outcome(family, (expected * samples[0]).mean(axis=1) + AGE_EFFECT * age, rng)
    model = QuantileIndexRegressor().fit(X.assign(age=age), y)
    band, row = model.weight_function(marker="M0"), model.coef_table().loc["age"]
    return {
        "covariate": row["lower"] <= AGE_EFFECT <= row["upper"],
        "default": ((band["lower"] <= expected) & (expected <= band["upper"])).mean(),
    }


if __name__ == "__main__":
    curves, generator = ki67()[0], np.random.default_rng(1000)
    for kind, truths in {"linear": WEIGHT_FUNCTIONS, "nonlinear": SURFACES}.items():
        for truth in truths:
            for family in ("cox", "binomial", "gaussian", "poisson"):
                rates = pd.DataFrame(
                    one_repeat(curves, kind, truth, family, generator) for _ in range(N_REPEATS)
                )
                print(f"{kind:9} {truth:5} {family:8}", rates.mean().round(3).to_dict(), flush=True)
    for truth in WEIGHT_FUNCTIONS:
        for family in ("cox", "binomial"):
            rates = pd.DataFrame(
                in_a_panel(curves, truth, family, generator) for _ in range(N_REPEATS)
            )
            print(f"panel     {truth:5} {family:8}", rates.mean().round(3).to_dict(), flush=True)

"""Default settings away from the paper's design: held-out loss, coverage and false selections.

python -m benchmarks.quantico.elsewhere {simulated,diabetes,noise} [--sets N] [--first-seed 0]
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold

from skbiomark import QuanticoRegressor

QUANTILES = [0.1, 0.5, 0.9]
LEVEL1, LEVEL2 = [f"T{j}" for j in range(1, 7)], [f"M{k}" for k in range(1, 5)]
N_TRAIN, N_TEST = 250, 2000


def correlated(rng: np.random.Generator, size: int, correlation: float) -> pd.DataFrame:
    lags = np.abs(np.subtract.outer(range(10), range(10)))
    values = rng.multivariate_normal(np.zeros(10), correlation**lags, size)
    return pd.DataFrame(values, columns=LEVEL1 + LEVEL2)


def heavy_tailed(rng: np.random.Generator, size: int) -> tuple:
    """Normal covariates correlated at 0.6, a slope that changes sign, and t errors on 2 df."""
    X = correlated(rng, size, 0.6)
    centre = 2 * np.sin(X.M1) * X.T1 + 1.5 * X.T2 - X.T4 + X.M2**2 / 2
    return X, centre, np.ones(size), stats.t(2), ["T1M1"]


def heteroscedastic(rng: np.random.Generator, size: int) -> tuple:
    """Log-normal Level 1 columns correlated at 0.7, and skewed errors that grow with T2 and M3."""
    X = correlated(rng, size, 0.7)
    X[LEVEL1] = np.exp(X[LEVEL1] / 2)
    X["M4"] = (X.M4 > 0).astype(float)
    centre = (1 + 2 * X.M4) * X.T1 + 3 * stats.norm.cdf(2 * X.M1) * X.T3 - X.M2
    spread = (0.2 + 0.5 * X.T2) * np.exp(X.M3 / 4)
    return X, centre, spread, stats.gamma(3, loc=-3), ["T1M4", "T3M1", "T2M3"]


def losses(model: QuanticoRegressor, X, y, X_test, y_test) -> pd.DataFrame:
    """Held-out pinball loss by quantile, of ours and of scikit-learn's quantile models."""
    ours, rows = model.fit(X, y).predict(X_test), []
    for at, q in enumerate(QUANTILES):
        peers = {
            "linear": QuantileRegressor(quantile=q, alpha=0),
            "boosting": GradientBoostingRegressor(loss="quantile", alpha=q, random_state=0),
            "hist_boosting": HistGradientBoostingRegressor(loss="quantile", quantile=q),
        }
        fits = {"ours": ours[:, at]} | {k: v.fit(X, y).predict(X_test) for k, v in peers.items()}
        rows.append({k: mean_pinball_loss(y_test, v, alpha=q) for k, v in fits.items()})
    return pd.DataFrame(rows).assign(quantile=QUANTILES, converged=model.converged_)


def show(name: str, parts: list[pd.DataFrame]) -> None:
    table = pd.concat(parts).groupby("quantile").mean()
    table["ratio"] = table["ours"] / table[["linear", "boosting", "hist_boosting"]].min(axis=1)
    print(name, table.round(3).to_string(), sep="\n", flush=True)


def simulated(seeds: range) -> None:
    for design in (heavy_tailed, heteroscedastic):
        parts = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            X, centre, spread, errors, true_pairs = design(rng, N_TRAIN + N_TEST)
            y = centre + spread * errors.rvs(len(X), random_state=rng)
            model = QuanticoRegressor(quantiles=QUANTILES, level1=LEVEL1, random_state=seed)
            table = losses(model, X[:N_TRAIN], y[:N_TRAIN], X[N_TRAIN:], y[N_TRAIN:])
            truth = (np.c_[centre] + np.outer(spread, errors.ppf(QUANTILES)))[-500:]
            lower, upper = model.credible_band(X[-500:])
            pairs = model.level2_table()
            is_false = pairs["selected"] & ~(pairs["level1"] + pairs["level2"]).isin(true_pairs)
            table["coverage"] = ((lower <= truth) & (truth <= upper)).mean(axis=0)
            table["false_pairs"] = is_false.groupby(pairs["quantile"]).sum().to_numpy()
            parts.append(table)
        show(design.__name__, parts)


def diabetes(seeds: range) -> None:
    """Blood measurements are Level 1, and age, sex, body mass and blood pressure Level 2."""
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    for name, level2 in (("two levels", ["age", "sex", "bmi", "bp"]), ("all Level 1", None)):
        model = QuanticoRegressor(quantiles=QUANTILES, level2=level2, random_state=seeds[0])
        parts = [
            losses(model, X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test])
            for train, test in KFold(5, shuffle=True, random_state=seeds[0]).split(X)
        ]
        show(f"diabetes, {name}", parts)


def noise(seeds: range) -> None:
    """100 subjects, with normal, t (3 df) and log-normal y in turn."""
    rows = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X = correlated(rng, 100, 0.3)
        errors = [stats.norm(), stats.t(3), stats.lognorm(0.7)][seed % 3]
        model = QuanticoRegressor(quantiles=QUANTILES, level1=LEVEL1, random_state=seed)
        model.fit(X, errors.rvs(len(X), random_state=rng))
        level1 = (model.level1_probabilities(X).to_numpy() > 0.5).reshape(-1, 3).any(axis=0)
        level2 = model.level2_table().groupby("quantile")["selected"].any()
        rows.append(~(level1 | level2))
    empty = pd.DataFrame(rows)
    print("Share of fits that select nothing", empty.mean().round(3).to_string(), sep="\n")
    print(f"overall {empty.mean(axis=None):.3f}; at all three {empty.all(axis=1).mean():.3f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (simulated, diabetes, noise)}
    parser = argparse.ArgumentParser()
    parser.add_argument("study", choices=studies)
    parser.add_argument("--sets", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    studies[args.study](range(args.first_seed, args.first_seed + args.sets))

"""The paper's five designs at four quantiles, beside its published results.

    python -m benchmarks.quantico.study results.csv [--sets 25] [--first-seed 0]

Each data set's rows are appended as they are made, and a second run resumes from them.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

from benchmarks.common import shared_folder
from skbiomark import QuanticoRegressor
from skbiomark.datasets import make_quantico

DESIGNS = [(100, 5), (100, 10), (200, 5), (200, 10), (200, 20)]
QUANTILES = [0.1, 0.3, 0.7, 0.9]
CELL = ["n", "p", "quantile"]


def fitted_draws(model: QuanticoRegressor, X: pd.DataFrame, at: int = 0) -> np.ndarray:
    """Chains by draws by subjects, for every subject and not only those that `fit` monitors."""
    return model._posteriors[at].fitted_draws(model._predictors(X)).reshape(4, -1, len(X))


def rates(name: str, truth: np.ndarray, selected: np.ndarray, score: np.ndarray) -> dict:
    return {
        f"{name}_tpr": selected[truth].mean(),
        f"{name}_fpr": selected[~truth].mean(),
        f"{name}_auc": roc_auc_score(truth, score),
    }


def evaluate(n: int, p: int, seed: int, quantiles: list, diagnose: bool, **options) -> pd.DataFrame:
    rng = np.random.default_rng([n, p, seed])
    data = make_quantico(n, n_level1=p, quantiles=quantiles, random_state=rng)
    model = QuanticoRegressor(quantiles=quantiles, level1=data.level1, random_state=seed, **options)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(data.X, data.y)
    seconds, truth = time.process_time() - start, data.true_quantiles.to_numpy()
    error = model.predict(data.X) - truth
    lower, upper = model.credible_band(data.X)
    joint_lower, joint_upper = model.credible_band(data.X, simultaneous=True)
    probabilities, effects = model.level1_probabilities(data.X), model.level2_table()
    rows = []
    for at, quantile in enumerate(quantiles):
        names = [f"{name}@{quantile}" for name in data.level1]
        acts, chance = data.true_slopes[names].to_numpy() != 0, probabilities[names].to_numpy()
        pairs = effects[effects["quantile"] == quantile]
        is_true = (pairs["level1"] + pairs["level2"]).isin(["T1M1", "T2M2"]).to_numpy()
        score = pairs[["p_linear", "p_nonlinear"]].max(axis=1)
        row = {
            **dict(zip(CELL, (n, p, quantile), strict=True)),
            "seed": seed,
            "mse": np.mean(error[:, at] ** 2),
            **rates("level1", acts.ravel(), chance.ravel() > 0.5, chance.ravel()),
            **rates("level2", is_true, pairs["selected"].to_numpy(), score),
            "coverage": ((lower <= truth) & (truth <= upper))[:, at].mean(),
            "joint_coverage": ((joint_lower <= truth) & (truth <= joint_upper)).all(axis=1).mean(),
            "joint_half_width": (joint_upper - joint_lower)[:, at].mean() / 2,
            "seconds": seconds / len(quantiles),
            "capped": not model._runs[at].draws.converged,
        }
        if diagnose:
            draws = fitted_draws(model, data.X, at).transpose(2, 0, 1)
            row["r_hat"] = array_stats.rhat(draws).max()
            row["ess"] = array_stats.ess(draws, method="bulk").min()
            row["converged"] = row["r_hat"] <= 1.05 and row["ess"] >= 200
        rows.append(row)
    return pd.DataFrame(rows)


def report(results: pd.DataFrame) -> None:
    ours = results.drop(columns="seed").groupby(CELL).mean()
    published = pd.read_csv(shared_folder() / "reference/quantico_published.csv", index_col=CELL)
    published = published.loc[ours.index]
    ours.insert(1, "ratio", ours["mse"] / published["mse"])
    print(f"{len(results)} fits", ours.round(3).to_string(), sep="\n")
    print(pd.DataFrame({"ours": ours.mean(), "published": published.mean()}).round(4))
    print(f"MSE ratio: geometric mean {np.exp(np.log(ours['ratio']).mean()):.3f}", end=", ")
    print(f"largest {ours['ratio'].max():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("output", type=Path)
    parser.add_argument("--sets", type=int, default=25)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    done = pd.read_csv(args.output)[["n", "p", "seed"]].values if args.output.exists() else []
    for seed in range(args.first_seed, args.first_seed + args.sets):
        for n, p in DESIGNS:
            if (n, p, seed) not in map(tuple, done):
                rows = evaluate(n, p, seed, QUANTILES, diagnose=True)
                rows.to_csv(args.output, mode="a", header=not args.output.exists(), index=False)
    report(pd.read_csv(args.output))

"""Compare the held-out AUC or concordance of the indices with ridge regression and a forest.

    python -m benchmarks.qindex.panel_prediction {simulated,real} [--tuning] [--cache FOLDER]

The method was developed with `--tuning`, which has other seeds. The cache keeps the data and the
baselines' results.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.model_selection import RepeatedStratifiedKFold

from benchmarks.common import shared_folder
from benchmarks.qindex.panel_baselines import forest, ridge
from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark._core.inputs.outcomes import read_outcome
from skbiomark.cells import cell_quantiles, mean_intensity
from skbiomark.datasets import make_marker_panel
from skbiomark.qindex.solver._metrics import concordance

N_HELD_OUT = 500
TRUTHS = ("sparse", "dense", "mean", "u_shaped")
BASELINES = ["ridge on means", "ridge on quantiles", "forest"]
# Each cohort's outcome, and the first of its marker columns.
COHORTS = {
    "kidney_tubuli": ("egfr_below_60", "diameters"),
    "melanoma_imc": ("responder", "MKI67"),
    "hiv_flow": ("hiv", "IgG"),
    "tnbc_mibi": (["recurrence", "recurrence_days"], "Beta_catenin"),
}


class Split(NamedTuple):
    quantiles: pd.DataFrame
    means: pd.DataFrame
    y: Any
    train: np.ndarray
    test: np.ndarray
    active: list[str] | None = None

    def score(self, method: Any, X: pd.DataFrame) -> float:
        risk = method(X.iloc[self.train], self.y.iloc[self.train], X.iloc[self.test])
        return concordance(read_outcome(self.y, X.index).take(self.test), risk)


def summaries(cells: pd.DataFrame, markers: list[str], order: pd.Index) -> list[pd.DataFrame]:
    return [each(cells, markers=markers, order=order) for each in (cell_quantiles, mean_intensity)]


def simulate(n_subjects: int, n_markers: int, effect: float, seed: int) -> tuple[list, dict]:
    """A seed's cells are the same for every truth."""
    panel = make_marker_panel(n_subjects, n_markers, random_state=seed)
    options = {"effect": effect, "n_cells": 1, "random_state": seed}
    truths = {t: make_marker_panel(n_subjects, n_markers, truth=t, **options) for t in TRUTHS}
    return summaries(panel.cells, panel.markers, panel.clinical.index), truths


def load(name: str, scale: str) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
    folder, (outcome, first) = shared_folder() / "data/cells", COHORTS[name]
    cells = pd.read_parquet(folder / f"{name}_cells.parquet")
    y = pd.read_parquet(folder / f"{name}_subjects.parquet").set_index("subject")[outcome]
    markers = cells.loc[:, first:].columns.tolist()
    if scale == "log1p":
        cells[markers] = np.log1p(cells[markers].astype(float))
    if y.ndim == 2:
        y = y.astype({outcome[0]: bool})
    return *summaries(cells, markers, y.index), y


def simulated_splits(memory: Memory, tuning: bool) -> Iterator[tuple[tuple, Split]]:
    for n, n_markers, effect in ((150, 20, 1.5), (60, 60, 1.5), (150, 20, 3)):
        rows = np.split(np.arange(n + N_HELD_OUT), [n])
        design = f"{n} patients, {n_markers} markers" + ", strong" * (effect > 1.5)
        for seed in range(6) if tuning else range(1000, 1020):
            tables, truths = memory.cache(simulate)(n + N_HELD_OUT, n_markers, effect, seed)
            for truth, panel in truths.items():
                for family, y in (("binary", "response"), ("cox", ["event", "time"])):
                    split = Split(*tables, panel.clinical[y], *rows, panel.active)
                    yield (design, f"{truth} {family}", seed), split


def real_splits(memory: Memory, tuning: bool) -> Iterator[tuple[tuple, Split]]:
    for scale in ("log1p", "raw"):
        for name in COHORTS:
            quantiles, means, y = memory.cache(load)(name, scale)
            seed, repeats = (0, 2) if tuning else (1000, 5)
            folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=seed)
            for k, rows in enumerate(folds.split(y, y.iloc[:, 0] if y.ndim == 2 else y)):
                yield (scale, name, seed + k), Split(quantiles, means, y, *rows)


def baselines(key: tuple, split: Split) -> list[float]:
    pairs = (ridge, split.means), (ridge, split.quantiles), (forest, split.quantiles)
    return [split.score(*pair) for pair in pairs]


def indices(split: Split) -> list[float]:
    """The last is told which markers matter, which shows what selection could gain at best."""

    def score(Index: Any, X: pd.DataFrame) -> float:
        return split.score(lambda X, y, new: Index().fit(X, y).predict(new), X)

    Q, told = split.quantiles, np.nan
    if split.active is not None:
        told = score(NonlinearQIndex, Q.filter(regex=f"^({'|'.join(split.active)})@"))
    return [score(QuantileIndexRegressor, Q), score(NonlinearQIndex, Q), told]


def report(scores: pd.DataFrame) -> None:
    for group, part in scores.groupby(level=0, sort=False):
        table = part.groupby(level=1, sort=False).mean()
        best = table[BASELINES].idxmax(axis=1)
        for case, rows in part.groupby(level=1):
            gains = rows["nonlinear"] - rows[best[case]]
            table.loc[case, ["gain", "se"]] = gains.mean(), gains.sem()
        table.loc["average"] = table.drop(columns="se").mean()
        print(group, table.round(3).to_string(), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("study", choices=["simulated", "real"])
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--cache")
    arguments = parser.parse_args()
    memory = Memory(arguments.cache, verbose=0)
    splits = simulated_splits if arguments.study == "simulated" else real_splits
    cached = memory.cache(baselines, ignore=["split"])
    warnings.simplefilter("ignore", UserWarning)
    scores = {
        key: cached(key, split) + indices(split) for key, split in splits(memory, arguments.tuning)
    }
    report(pd.DataFrame(scores, index=[*BASELINES, "linear", "nonlinear", "told"]).T)


if __name__ == "__main__":
    main()

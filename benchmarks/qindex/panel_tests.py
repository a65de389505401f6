"""Simulate the size and the power of the marker tests in `summary()`.

    python -m benchmarks.qindex.panel_tests {lone,panel,real,power} [--tuning]

The tests were developed with `--tuning`, which has other seeds and a quarter of the repeats.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import ki67
from benchmarks.qindex.calibration import GRID, SURFACES, WEIGHT_FUNCTIONS, simulate_outcome
from benchmarks.qindex.panel_prediction import COHORTS, load
from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles
from skbiomark.datasets import make_cell_cohort, make_marker_panel

INDICES = {"linear": QuantileIndexRegressor, "nonlinear": NonlinearQIndex}
FAMILIES = ("binomial", "cox", "gaussian", "poisson")
POPULATION = 3000
Rows = Iterator[tuple[str, dict[str, Any]]]


def summaries(
    Index: Any, X: pd.DataFrame, risk: np.ndarray, family: str, n: int, repeats: int, rng: Any
) -> pd.DataFrame:
    """Draw cohorts of n from the population, and stack their summaries."""
    tables = []
    for _ in range(repeats):
        rows = rng.choice(len(X), n, replace=False)
        y = simulate_outcome(family, risk[rows], rng)
        tables.append(Index(family=family).fit(X.take(rows).reset_index(drop=True), y).summary())
    return pd.concat(tables)


def rejections(table: pd.DataFrame) -> dict[str, float]:
    p = table["p_value"].dropna()
    wald = (table["wald_p_value"] <= 0.05).mean()
    return {"tests": len(p), "at 5%": (p <= 0.05).mean(), "at 1%": (p <= 0.01).mean(), "Wood": wald}


def lone(rng: np.random.Generator, share: float) -> Rows:
    """A confounder shifts the marker by one SD, and the risk by 0.7, per SD of its own."""
    Q = ki67()[0]
    age = rng.normal(size=len(Q))
    confounded = Q.add(age * Q["Ki67@0.5"].std(), axis=0).assign(age=age)
    for n in (60, 200):
        for family in FAMILIES:
            for label, Index, X, risk in [
                ("linear", QuantileIndexRegressor, Q, 0 * age),
                ("nonlinear", NonlinearQIndex, Q, 0 * age),
                ("nonlinear confounded", NonlinearQIndex, confounded, 0.7 * age),
            ]:
                table = summaries(Index, X, risk, family, n, int(1200 * share), rng)
                yield f"{n} {family} {label}", rejections(table.loc["Ki67"])


def panel(rng: np.random.Generator, share: float) -> Rows:
    """`neighbours` are the idle markers in the module of a real one."""
    for n, n_markers in ((100, 10), (200, 30)):
        for truth, correlation in (("none", 0.5), ("sparse", 0.5), ("sparse", 0.9)):
            options = {"truth": truth, "correlation": correlation, "random_state": rng}
            study = make_marker_panel(POPULATION, n_markers, **options)
            Q = cell_quantiles(study.cells, markers=study.markers, order=study.clinical.index)
            modules = {study.markers.index(name) // 5 for name in study.active}
            idle = [m for k, m in enumerate(study.markers) if not modules or k // 5 in modules]
            idle = [name for name in idle if name not in study.active]
            risk, repeats = study.clinical["risk"].to_numpy(), int(share * 2400 / n_markers)
            for family in FAMILIES[:2]:
                for label, Index in INDICES.items():
                    table = summaries(Index, Q, risk, family, n, repeats, rng)
                    found = {"power": (table.loc[study.active, "p_value"] <= 0.05).mean()}
                    name = f"{n} {n_markers} {truth} {correlation} {family} {label}"
                    yield name, rejections(table.loc[idle]) | found


def real(rng: np.random.Generator, share: float) -> Rows:
    """The small real panels, with outcomes that are noise."""
    for name in list(COHORTS)[1:]:
        Q = load(name, "raw")[0]
        for family in FAMILIES[:2]:
            repeats, risk = int(share * 2000 * 19 / Q.shape[1]), np.zeros(len(Q))
            table = summaries(NonlinearQIndex, Q, risk, family, len(Q), repeats, rng)
            yield f"{name} {family}", rejections(table)


def true_risks(rng: np.random.Generator) -> Iterator[tuple[pd.DataFrame, dict[str, np.ndarray]]]:
    Q = ki67()[0]
    values = Q.to_numpy()
    yield (
        Q,
        {
            "level": values.mean(axis=1),
            "line": values @ WEIGHT_FUNCTIONS["line"],
            "wave": values @ WEIGHT_FUNCTIONS["wave"],
            "bend": SURFACES["bend"](GRID, values).mean(axis=1),
            "u-shape": np.abs(values.mean(axis=1) - values.mean()),
            "spread": values[:, -2] - values[:, 1],
        },
    )
    for scenario in "ABC":
        cohort = make_cell_cohort(POPULATION, scenario=scenario, random_state=rng)
        Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
        yield Q, {scenario: cohort.clinical["high_risk"].to_numpy(float)}


def power(rng: np.random.Generator, share: float) -> Rows:
    """Beside Wood's test at the cutoff that gives it a size of 5%, as resampling it would."""
    for Q, risks in true_risks(rng):
        for n, family, effect in ((60, "cox", 0.55), (200, "binomial", 0.45)):
            for label, Index in INDICES.items():
                null = summaries(Index, Q, np.zeros(len(Q)), family, n, int(1200 * share), rng)
                cutoff = null["wald_p_value"].quantile(0.05)
                for truth, risk in risks.items():
                    scaled = effect * risk / risk.std()
                    table = summaries(Index, Q, scaled, family, n, int(600 * share), rng)
                    ours, wood = (table["p_value"] <= 0.05), (table["wald_p_value"] <= cutoff)
                    rates = {"ours": ours.mean(), "Wood": wood.mean()}
                    yield f"{truth} {n} {family} {label}", rates


if __name__ == "__main__":
    studies = {study.__name__: study for study in (lone, panel, real, power)}
    parser = argparse.ArgumentParser()
    parser.add_argument("study", choices=list(studies))
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    seed, repeats_share = (0, 0.25) if arguments.tuning else (1000, 1)
    for design, result in studies[arguments.study](np.random.default_rng(seed), repeats_share):
        print(design, {key: round(float(value), 3) for key, value in result.items()}, flush=True)

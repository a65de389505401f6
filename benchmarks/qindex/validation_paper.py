"""The paper's simulation: how well each biomarker finds the high-risk group in new subjects.

python -m benchmarks.qindex.validation_paper [repeats [cells per subject]]
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles, mean_intensity
from skbiomark.datasets import make_cell_cohort
from skbiomark.qindex import OptimalQuantile

N_REPEATS = int(sys.argv[1]) if len(sys.argv) > 1 else 20
N_CELLS = int(sys.argv[2]) if len(sys.argv) > 2 else 100
N_TEST, N_SPLITS = 1000, 20
OUTCOMES = {"survival": ["event", "time"], "binary": "response"}
rng = np.random.default_rng(0)


def simulate(n_subjects: int, scenario: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    cohort = make_cell_cohort(n_subjects, scenario=scenario, n_cells=N_CELLS, random_state=rng)
    Q = cell_quantiles(cohort.cells, markers="marker", order=cohort.clinical.index)
    return Q, cohort.clinical, cohort.cells


def auc(risk: np.ndarray, high_risk: np.ndarray) -> float:
    return (rankdata(risk)[high_risk].mean() - (high_risk.sum() + 1) / 2) / (~high_risk).sum()


print("| Scenario | Outcome | Per group | nlQI | QI | Optimal quantile | Mean | Largest SE |")
print("|---|---|---|---|---|---|---|---|")
for scenario in "ABCD":
    new_Q, new_clinical, new_cells = simulate(N_TEST, scenario)
    truth = new_clinical["high_risk"].to_numpy()
    # The mean is not fitted, so it is given its better direction, as pROC would.
    mean = mean_intensity(new_cells, markers="marker", order=new_Q.index).to_numpy()[:, 0]
    of_mean = max(auc(mean, truth), auc(-mean, truth))
    for per_group in (40, 120, 240):
        results: dict[str, list[list[float]]] = {name: [] for name in OUTCOMES}
        for _ in range(N_REPEATS):
            Q, clinical, _ = simulate(2 * per_group, scenario)
            for name, columns in OUTCOMES.items():
                optimal = OptimalQuantile(n_splits=N_SPLITS, dichotomize=False)
                models = NonlinearQIndex(), QuantileIndexRegressor(), optimal
                risks = [model.fit(Q, clinical[columns]).predict(new_Q) for model in models]
                results[name].append([auc(risk, truth) for risk in risks])
        for name, aucs in results.items():
            error = np.std(aucs, axis=0, ddof=1).max() / np.sqrt(N_REPEATS)
            numbers = " | ".join(f"{value:.2f}" for value in (*np.mean(aucs, 0), of_mean, error))
            print(f"| {scenario} | {name} | {per_group} | {numbers} |", flush=True)

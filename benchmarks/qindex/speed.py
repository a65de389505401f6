"""Time a whole `fit` beside mgcv and hea on one thread, then up to 200,000 subjects.

Give sizes as arguments to run only those: 622 is the Ki67 cohort, and `growth` the last table.
"""

import os
import sys

from benchmarks.common import ONE_THREAD, ki67, median_seconds, run_r

os.environ |= ONE_THREAD

import multiprocessing
import tracemalloc

import hea.family
import hea.models
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.qindex.mgcv_terms import R_FUNCTIONS, TERMS, outcome_for
from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles
from skbiomark.datasets import make_cell_cohort

ESTIMATORS = {"linear": QuantileIndexRegressor, "nonlinear": NonlinearQIndex}
CASES = [(kind, family) for kind in ESTIMATORS for family in ("cox", "binomial")]


def cohort(n_subjects: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    if n_subjects == 622:
        return ki67()
    data = make_cell_cohort(n_subjects, n_cells=60, random_state=0)
    Q = cell_quantiles(data.cells, subject="subject", markers=["marker"], order=data.clinical.index)
    return Q, data.clinical[["event", "time", "response"]].astype({"event": int})


def time_ours(kind: str, family: str, Q: pd.DataFrame, clinical: pd.DataFrame) -> float:
    y = outcome_for(family, clinical)
    return median_seconds(lambda: ESTIMATORS[kind]().fit(Q, y))


def time_hea(kind: str, family: str, Q: pd.DataFrame, clinical: pd.DataFrame) -> float:
    n, m = Q.shape
    data = {name: clinical[name].to_numpy(float) for name in ("time", "response")}
    data |= {"Q": Q.to_numpy(), "LQ": Q.to_numpy() / m, "L": np.full((n, m), 1 / m)}
    data["P"] = np.tile(np.arange(1, m + 1) / (m + 1), (n, 1))
    response, options = "response", {"family": hea.family.Binomial()}
    if family == "cox":
        events = clinical["event"].to_numpy(float)
        response, options = "time", {"family": hea.family.cox_ph(), "weights": events}
    formula = f"{response} ~ {TERMS[kind]}"
    return median_seconds(lambda: hea.models.gam(formula, data, method="REML", **options))


def beside_peers(n_subjects: int) -> None:
    Q, clinical = cohort(n_subjects)
    for kind, family in CASES:
        ours = time_ours(kind, family, Q, clinical)
        mgcv = run_r(
            R_FUNCTIONS + "data <- functional_data(Q, clinical)\n"
            f'result <- median_seconds(function() fit_index("{TERMS[kind]}", "{family}", data))',
            Q=Q,
            clinical=clinical,
        )
        # hea can take minutes, so it is stopped once it is clearly the slower peer.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                port = pool.apply_async(time_hea, (kind, family, Q, clinical)).get(3 + 2.5 * mgcv)
            except multiprocessing.TimeoutError:
                port = np.inf
        times = f"ours {1e3 * ours:.2f} ms, mgcv {1e3 * mgcv:.0f}, hea {1e3 * port:.0f}"
        print(f"{n_subjects:7,} {kind:9} {family:8} {times}: {min(mgcv, port) / ours:.0f}x")


def growth() -> None:
    for n_subjects in (2_000, 20_000, 200_000):
        Q, clinical = cohort(n_subjects)
        for kind, family in CASES:
            seconds = time_ours(kind, family, Q, clinical)
            tracemalloc.start()
            ESTIMATORS[kind]().fit(Q, outcome_for(family, clinical))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{n_subjects:7,} {kind:9} {family:8} {1e6 * seconds / n_subjects:.2f} us and "
                f"{peak / n_subjects:.0f} bytes per subject"
            )


with threadpool_limits(1):
    for job in sys.argv[1:] or ["622", "20000", "growth"]:
        growth() if job == "growth" else beside_peers(int(job))

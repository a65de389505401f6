"""Time the spatial checks beside spatstat on a Ki67 core, and compare their results."""

import numpy as np
import pandas as pd

from benchmarks.common import median_seconds, run_r, shared_folder
from skbiomark.cells import conditional_mark_index, random_labeling_test

N_RESAMPLES = 99
cells = pd.read_parquet(shared_folder() / "data/cells/ki67_cells.parquet")
core = cells[cells["core"] == (cells["core"].value_counts() - 1500).abs().idxmin()]
core = core.assign(Ki67=np.log(core["Ki67"]))[["x", "y", "Ki67"]]
theirs = run_r(
    f"""suppressMessages(library(spatstat.explore))
    X <- ppp(core$x, core$y, range(core$x), range(core$y), marks = core$Ki67)
    k <- Kmark(X, correction = "iso")
    envelope_time <- system.time(envelope(
        X, Kmark, nsim = {N_RESAMPLES}, simulate = expression(rlabel(X)), correction = "iso",
        savefuns = TRUE, verbose = FALSE))[["elapsed"]]
    marks_time <- system.time({{
        e <- Emark(X, correction = "iso"); v <- Vmark(X, correction = "iso")
    }})[["elapsed"]]
    result <- list(envelope = envelope_time, marks = marks_time,
                   k = k$iso, e = e$iso, v = v$iso)""",
    core=core,
)
options = {"subject": None, "markers": "Ki67", "return_curves": True}
calls = {
    "envelope": lambda: random_labeling_test(core, n_resamples=N_RESAMPLES, **options),
    "marks": lambda: conditional_mark_index(core, **options),
}
print(len(core), "cells")
for kind, call in calls.items():
    seconds = median_seconds(call)
    print(f"{kind:8} ours {seconds:.4f} s, R {theirs[kind]:.2f} s, {theirs[kind] / seconds:.0f}x")

k, (indices, curves) = calls["envelope"]()[1]["k"], calls["marks"]()
print(f"K: largest relative gap {np.max(np.abs(k - theirs['k'][::8]) / k.clip(lower=1e-9)):.1e}")
for name, index, curve in zip(("mean", "variance"), indices.iloc[0], "ev", strict=True):
    gap, average = np.abs(curves[name] / theirs[curve] - 1), np.trapezoid(theirs[curve]) / 512
    print(f"{name}: largest relative gap {gap.max():.1e}, index {index:.6f} against {average:.6f}")

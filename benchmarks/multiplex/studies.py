"""Fit each analyte of the real plates and studies with default settings.

    SKBIOMARK_SHARED=... python -m benchmarks.multiplex.studies FOLDER STUDY[=ANALYTES] ...

A STUDY is `plates` (the nine single ones), `cdc` or `seroped`. Rows are appended to
FOLDER/STUDY.csv, so a run can be resumed, and ANALYTES of 0 only prints the summary.
"""

import sys
import time
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import shared_folder
from benchmarks.multiplex.backfit import QUANTITATIVE, real_plate
from skbiomark import MultiplexConcentrationModel
from skbiomark.multiplex import backfit, nest_wells, read_plates


def analytes(study: str) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield the name, the nested wells and the back-fit of each analyte that has a curve."""
    paths = sorted((shared_folder() / "data/studies" / study).glob("plate_??.csv"))
    if study == "plates":
        sources = {name: real_plate(name) for name in QUANTITATIVE}
    elif study == "cdc":
        sources = {study: read_plates(paths)}
    else:
        plates = [read_plates(p, layout=p.with_name(f"{p.stem}_layout.csv")) for p in paths]
        sources = {study: pd.concat(plates, ignore_index=True)}
    for source, wells in sources.items():
        X, conventional = (f(wells, across_plates="distinct") for f in (nest_wells, backfit))
        for analyte, rows in conventional.groupby("analyte", sort=False):
            if not rows["flag"].isin(["flat_standards", "too_few_standards", "no_data"]).all():
                yield f"{source}: {analyte}", X[[analyte]], rows


def assess(X: pd.DataFrame, conventional: pd.DataFrame) -> dict[str, float]:
    began = time.process_time()
    model = MultiplexConcentrationModel().fit(X)
    seconds, checks = time.process_time() - began, model.diagnostics_
    table = model.concentrations(X).merge(conventional.query("flag == 'ok'"), on="sample")
    apart = table[np.abs(np.log(table["estimate_x"] / table["estimate_y"])) > np.log(1.5)]
    return {
        "plates": checks.index.get_level_values("parameter").str.startswith("cv[").sum(),
        "seconds": seconds,
        "converged": model.converged_,
        "r_hat": checks["r_hat"].max(),
        "ess": checks[["ess_bulk", "ess_tail"]].min(axis=None),
        "n_ok": len(table),
        "n_apart": len(apart),
        "apart_and_flagged": (apart["flag_x"] != "ok").sum(),
        "apart_but_covered": apart["estimate_y"].between(apart["lower"], apart["upper"]).sum(),
    }


def summarise(rows: pd.DataFrame) -> None:
    per_plate = (rows["seconds"] / rows["plates"]).rename("seconds a plate")
    print(f"{rows['converged'].sum()} of {len(rows)} converged; {per_plate.mean():.2f} s a plate")
    print(rows.filter(regex="^n_|^apart").sum().to_dict())
    shown = ~rows["converged"] | (rows["n_apart"] > 2) | (per_plate.rank(ascending=False) <= 3)
    print(rows[shown].round(3).to_string())


warnings.simplefilter("ignore")
for job in sys.argv[2:]:
    study, _, count = job.partition("=")
    path = Path(sys.argv[1]) / f"{study}.csv"
    n_done = len(pd.read_csv(path)) if path.exists() else 0
    for name, X, conventional in islice(analytes(study), n_done, int(count) if count else None):
        row = pd.DataFrame(assess(X, conventional), [name])
        row.to_csv(path, mode="a", header=not path.exists())
    summarise(pd.read_csv(path, index_col=0))

"""Agreement of `backfit` with vendors' software on real plates, and its speed.

    SKBIOMARK_SHARED=... python -m benchmarks.multiplex.backfit [agreement] [simulation] [speed]

The comparison of speed needs R with nlme.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from skbiomark.multiplex import (
    PlateWarning,
    backfit,
    fit_standard_curve,
    nest_wells,
    plate_calibrations,
    plate_quality,
    read_plates,
    series_breaks,
)

QUANTITATIVE = [
    "xponent_magpix_human_1.csv",
    "xponent_magpix_human_2.csv",
    "xponent_magpix_rat_2.csv",
    "xponent_lx200_30plex.csv",
    "bioplex_27plex.xls",
    "bioplex_iga_1.xls",
    "bioplex_iga_2.xls",
    "bioplex_iga_3.xls",
    "bioplex_iga_small.xlsx",
]

GNLS = """
library(nlme)
curves <- split(d <- read.csv(commandArgs(TRUE)[1]), paste(d$plate, d$analyte))
fit <- function(d) try(gnls(
  signal ~ lower + (upper - lower) / (1 + exp(-exp(b) * (log(concentration) - m)))^exp(g), d,
  start = c(lower = 40, upper = 20000, b = 0, m = log(500), g = 0), weights = varPower(0.8)),
  silent = TRUE)
invisible(capture.output(seconds <- system.time(fits <- lapply(curves, fit))[["elapsed"]]))
cat(seconds, sum(sapply(fits, inherits, "gnls")))
"""


def real_plate(name):
    path = Path(os.environ["SKBIOMARK_SHARED"]) / "data" / "plates" / name
    beads = ["Blank"] if "iga" in name else None
    with warnings.catch_warnings(action="ignore", category=PlateWarning):
        repairs = series_breaks(read_plates(path))
    return read_plates(path, standards=repairs, control_beads=beads)


def percent_apart(rows, first, second):
    """The median over analytes of the median absolute difference."""
    apart = 100 * (rows[first] / rows[second] - 1).abs()
    return apart.groupby(rows["analyte"]).median().median()


def agreement():
    results, everything = {}, []
    for name in QUANTITATIVE:
        rows = backfit(real_plate(name), per_well=True)
        blank = rows["signal"].where(rows["role"] == "blank").groupby(rows["analyte"])
        rows = rows[(rows["signal"] > 3 * blank.transform("mean")) & (rows["vendor_flag"] == "")]
        rows = rows[rows["vendor_concentration"].notna()]
        rows = rows.assign(estimate=rows["estimate"].fillna(np.inf))
        unknowns, standards = rows[rows["role"] == "unknown"], rows[rows["role"] == "standard"]
        everything.append(unknowns.assign(analyte=name + unknowns["analyte"]))
        results[name] = {
            "analytes": unknowns["analyte"].nunique(),
            "readings": len(unknowns),
            "from vendor %": percent_apart(unknowns, "estimate", "vendor_concentration"),
            "standards, ours %": percent_apart(standards, "estimate", "concentration"),
            "standards, vendor %": percent_apart(
                standards, "vendor_concentration", "concentration"
            ),
        }
    print(pd.DataFrame.from_dict(results, orient="index").round(1).to_string())
    overall = percent_apart(pd.concat(everything), "estimate", "vendor_concentration")
    print(f"over the analytes of all plates: {overall:.1f}% from the vendor")


def simulate(n_plates, n_analytes, *, flat=False, cv=0.06, seed=0):
    """Plates of 8 duplicate standards, 2 blanks and 39 duplicate samples."""
    rng = np.random.default_rng(seed)
    levels = np.repeat(10_000 / 4.0 ** np.arange(8), 2)
    shape = (n_plates, n_analytes, 1)
    samples = np.exp(rng.uniform(0, np.log(5000), (n_plates, n_analytes, 39))).repeat(2, axis=2)
    known = np.broadcast_to([*levels, 0, 0], (n_plates, n_analytes, 18))
    truth = np.concatenate([known, samples], axis=2)
    slope, midpoint, asymmetry = (rng.lognormal(np.log(m), 0.2, shape) for m in (1, 500, 1))
    share = (truth**slope / (truth**slope + midpoint**slope)) ** asymmetry
    mean = 40 + (0 if flat else 20_000) * share
    signal = mean + cv * 1000 * (mean / 1000) ** (1 if flat else 0.85) * rng.normal(size=mean.shape)
    plate, analyte, well = np.indices(truth.shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "plate": [f"plate {p}" for p in plate],
            "well": [f"{'ABCDEFGH'[w // 12]}{w % 12 + 1}" for w in well],
            "analyte": [f"analyte {a}" for a in analyte],
            "role": np.select([well < 16, well < 18], ["standard", "blank"], "unknown"),
            "sample": [
                f"S{w // 2 + 1}" if w < 16 else f"{p}-{w // 2}"
                for p, w in zip(plate, well, strict=True)
            ],
            "concentration": np.where(well < 16, truth.ravel(), np.nan),
            "signal": signal.ravel(),
            "truth": truth.ravel(),
        }
    )


def simulation():
    for flat, cv in [(False, 0.06), (True, 0.06), (True, 0.2)]:
        quality = plate_quality(simulate(50, 20, flat=flat, cv=cv))
        print(
            f"{'flat' if flat else 'rising'} standards, CV {cv:.0%}: of 1000 curves, "
            f"{(quality['status'] == 'flat_standards').sum()} called flat, "
            f"{quality['hook'].sum()} called hooked"
        )
    wells = simulate(10, 20)
    before = backfit(wells, per_well=True).query("role == 'unknown' and flag == 'ok'")
    print(f"median error in range: {percent_apart(before, 'estimate', 'truth'):.1f}%")
    moves = []
    for well in wells.loc[wells["role"] == "standard", "well"].unique()[::2]:
        spoiled = wells.assign(signal=wells["signal"] * np.where(wells["well"] == well, 3, 1))
        after = backfit(spoiled, per_well=True)["estimate"].fillna(np.inf)
        moves.append(percent_apart(before.assign(after=after), "after", "estimate"))
    print("tripling one well of each standard moves estimates by, in %:", np.round(moves, 1))


def best_time(function, *args):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        function(*args)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def speed():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "wells.csv"
        for n_plates, n_analytes in [(1, 10), (3, 30), (30, 30)]:
            wells = simulate(n_plates, n_analytes)
            wells.to_csv(path, index=False)
            times = {"read_plates": best_time(read_plates, path)}
            times |= {f.__name__: best_time(f, wells) for f in (backfit, plate_quality, nest_wells)}
            listed = ", ".join(f"{name} {1000 * t:.0f} ms" for name, t in times.items())
            print(f"{n_plates} x {n_analytes} analytes: {listed}")

        wells = simulate(10, 20)
        calibrations = plate_calibrations(wells).values()
        ours = best_time(lambda: [fit_standard_curve(each) for each in calibrations])
        n_fitted = sum(fit_standard_curve(each).status == "ok" for each in calibrations)
        wells[wells["role"] == "standard"].to_csv(path, index=False)
        script = Path(folder) / "gnls.R"
        script.write_text(GNLS)
        output = subprocess.run(["Rscript", script, path], capture_output=True, check=True).stdout
        theirs, converged = map(float, output.split()[-2:])
        print(
            f"200 curves: {1000 * ours:.0f} ms ({n_fitted} fitted); gnls {1000 * theirs:.0f} ms "
            f"({converged:.0f} fitted); ratio {theirs / ours:.0f}"
        )
    if folder := os.environ.get("SKBIOMARK_SHARED"):
        for name in ("xponent_lx200_30plex.csv", "bioplex_27plex.xls"):
            with warnings.catch_warnings(action="ignore", category=PlateWarning):
                seconds = best_time(read_plates, Path(folder) / "data" / "plates" / name)
            print(f"reading {name}: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, simulation, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()

"""Simulate the joint model's calibration beside the usual shortcuts.

    python -m benchmarks.multiplex.calibration FOLDER DESIGN=REPLICATES ...

Every fit has default settings. Rows are appended to FOLDER/DESIGN.csv, so a run can be resumed,
and REPLICATES of 0 only prints the summary.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from skbiomark import MultiplexConcentrationModel
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import backfit, nest_wells

FOUR_ANALYTES = {"fold_changes": (1, 1, 2, 4), "disease_sd": (1, 1.25, 1.25, 1)}
DESIGNS = {
    "slides": {},
    "low": {"share_below": 0.6, **FOUR_ANALYTES},
    "bimodal": {"population": "bimodal", **FOUR_ANALYTES},
    "t": {"population": "t", **FOUR_ANALYTES},
    "plates": {"n_plates": 20, "fold_changes": (1, 2), "disease_sd": (1, 1.25)},
    "repeated": {"samples_per_subject": 5, **FOUR_ANALYTES},
}
LOWEST_STANDARD = 0.5


def censored_estimate(values: np.ndarray, is_below: np.ndarray, is_disease: np.ndarray) -> float:
    """The log fold change by maximum likelihood, each group having its own variance."""

    def mean_of(members: np.ndarray) -> float:
        seen, n_below = values[members & ~is_below], (members & is_below).sum()

        def loss(p: np.ndarray) -> float:
            z, limit = (seen - p[0]) / np.exp(p[1]), (np.log(LOWEST_STANDARD) - p[0]) / np.exp(p[1])
            return z @ z / 2 + len(z) * p[1] - n_below * special.log_ndtr(limit)

        return optimize.minimize(loss, [seen.mean(), 0]).x[0]

    return mean_of(is_disease) - mean_of(~is_disease)


def replicate(design: str, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, list(DESIGNS).index(design)])
    study = make_multiplex_study(**DESIGNS[design], random_state=rng)
    latent, group = study.log_concentrations, study.clinical["group"]
    X, subject = nest_wells(study.wells, order=latent.index), None
    if design == "repeated":
        X, subject = X.join(study.clinical["subject"]), "subject"
    model, began = MultiplexConcentrationModel(subject=subject), time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        table = model.fit(X, group).contrasts().set_index("analyte")
    seconds = (time.process_time() - began) / len(table)

    measured = model.concentrations(X).pivot(index="sample", columns="analyte")
    covered = (np.log(measured["lower"]) <= latent) & (latent <= np.log(measured["upper"]))
    conventional = backfit(study.wells).pivot(index="sample", columns="analyte", values="estimate")
    is_below, is_disease = ~(conventional >= LOWEST_STANDARD), (group == "disease").to_numpy()
    values = {
        "oracle": latent,
        "near_zero": np.log(conventional.mask(is_below, 0.01)),
        "half_lowest": np.log(conventional.mask(is_below, LOWEST_STANDARD / 2)),
    }
    estimates = {name: v[is_disease].mean() - v[~is_disease].mean() for name, v in values.items()}
    estimates["censored"] = pd.Series(
        {
            a: censored_estimate(
                values["near_zero"][a].to_numpy(), is_below[a].to_numpy(), is_disease
            )
            for a in latent
        }
    )
    fold, auc = study.truth["fold_change"], study.truth["auc"]
    errors = pd.DataFrame({"model": np.log(table["fold_change"]), **estimates}).sub(
        np.log(fold), axis=0
    )
    return errors.assign(
        seed=seed,
        seconds=seconds,
        converged=model.diagnostics_["converged"].groupby("analyte").all(),
        is_null=fold == 1,
        p_value=table["p_value"],
        q_value=table["q_value"],
        fold_covered=(table["lower"] <= fold) & (fold <= table["upper"]),
        auc_covered=(table["auc_lower"] <= auc) & (auc <= table["auc_upper"]),
        covered=covered.mean(),
        n_below=is_below.sum(),
        below_covered=(covered & is_below).sum(),
    ).rename_axis("analyte")


def summarise(rows: pd.DataFrame) -> None:
    errors = rows[["model", "oracle", "near_zero", "half_lowest", "censored"]]
    by_analyte = rows.groupby("analyte")[["fold_covered", "auc_covered"]].mean()
    print(f"{rows['seed'].nunique()} replicates, {len(rows)} fits", end=", ")
    print(f"{rows['converged'].sum()} converged, {rows['seconds'].mean():.2f} s each")
    print(by_analyte.agg(["mean", "min"]).round(3))
    print(f"type I error {(rows.query('is_null')['p_value'] < 0.05).mean():.3f}")
    false_shares = rows.query("q_value < 0.05").groupby("seed")["is_null"].mean()
    print(f"false discovery rate at 5%: {false_shares.sum() / rows['seed'].nunique():.3f}")
    below = rows["below_covered"].sum() / rows["n_below"].sum()
    print(f"concentrations covered {rows['covered'].mean():.3f}, below the lowest {below:.3f}")
    worst = errors.groupby(rows["analyte"]).mean().abs().max()
    squared = (errors**2).mean()
    columns = {"bias": errors.mean(), "worst_bias": worst, "mse": squared}
    print(pd.DataFrame(columns).assign(over_oracle=squared / squared["oracle"]).round(3))


for job in sys.argv[2:]:
    design, n_replicates = job.split("=")
    path = Path(sys.argv[1]) / f"{design}.csv"
    for seed in range(
        pd.read_csv(path)["seed"].max() + 1 if path.exists() else 0, int(n_replicates)
    ):
        replicate(design, seed).to_csv(path, mode="a", header=not path.exists())
    print(design)
    summarise(pd.read_csv(path))

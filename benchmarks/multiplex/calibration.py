"""Simulate the joint model's calibration beside the usual shortcuts.

    python multiplex_calibration.py DESIGN REPLICATES [VARIANCE_FITTED]

Each replicate has ten analytes. Rows are appended to DESIGN_VARIANCE.csv in the working folder,
so a run can be resumed, and REPLICATES of 0 only prints the summary.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from skbiomark import MultiplexConcentrationModel
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import backfit, nest_wells

DESIGNS = {
    "slides": {},
    "summed": {"variance": "sum"},
    "low": {"share_below": 0.6},
    "repeated": {"samples_per_subject": 5},
}
LOWEST_STANDARD = 0.5
# Four chains this short blur an interval's ends a little, and halve the cost of the study.
MAX_DRAWS = 120


def censored_estimate(values: np.ndarray, is_below: np.ndarray, is_disease: np.ndarray) -> float:
    """The log fold change by maximum likelihood, each group having its own variance."""

    def mean_of(members: np.ndarray) -> float:
        seen, n_below = values[members & ~is_below], (members & is_below).sum()

        def loss(p: np.ndarray) -> float:
            z, limit = (seen - p[0]) / np.exp(p[1]), (np.log(LOWEST_STANDARD) - p[0]) / np.exp(p[1])
            return z @ z / 2 + len(z) * p[1] - n_below * special.log_ndtr(limit)

        return optimize.minimize(loss, [seen.mean(), 0]).x[0]

    return mean_of(is_disease) - mean_of(~is_disease)


def replicate(design: str, variance: str, seed: int) -> pd.DataFrame:
    study = make_multiplex_study(
        **DESIGNS[design], random_state=[seed, list(DESIGNS).index(design)]
    )
    latent, group = study.log_concentrations, study.clinical["group"]
    X, subject = nest_wells(study.wells, order=latent.index), None
    if design == "repeated":
        X, subject = X.join(study.clinical["subject"]), "subject"
    model = MultiplexConcentrationModel(
        subject=subject, variance=variance, random_state=seed, n_jobs=1, max_draws=MAX_DRAWS
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        table = model.fit(X, group).contrasts().set_index("analyte")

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
        is_null=fold == 1,
        fold_covered=(table["lower"] <= fold) & (fold <= table["upper"]),
        auc_covered=(table["auc_lower"] <= auc) & (auc <= table["auc_upper"]),
        covered=covered.mean(),
        n_below=is_below.sum(),
        below_covered=(covered & is_below).sum(),
    ).rename_axis("analyte")


def summarise(rows: pd.DataFrame) -> None:
    errors = rows[["model", "oracle", "near_zero", "half_lowest", "censored"]]
    by_analyte = rows.groupby("analyte")[["fold_covered", "auc_covered"]].mean()
    print(f"{rows['seed'].nunique()} replicates")
    print(by_analyte.agg(["mean", "min"]).round(3))
    print(f"type I error {1 - rows.query('is_null')['fold_covered'].mean():.3f}")
    below = rows["below_covered"].sum() / rows["n_below"].sum()
    print(f"concentrations covered {rows['covered'].mean():.3f}, below the lowest {below:.3f}")
    worst = errors.groupby(rows["analyte"]).mean().abs().max()
    squared = (errors**2).mean()
    columns = {"bias": errors.mean(), "worst_bias": worst, "mse": squared}
    print(pd.DataFrame(columns).assign(over_oracle=squared / squared["oracle"]).round(3))


design, n_replicates = sys.argv[1], int(sys.argv[2])
variance = sys.argv[3] if len(sys.argv) > 3 else MultiplexConcentrationModel().variance
path = Path(f"{design}_{variance}.csv")
for seed in range(pd.read_csv(path)["seed"].max() + 1 if path.exists() else 0, n_replicates):
    replicate(design, variance, seed).to_csv(path, mode="a", header=not path.exists())
summarise(pd.read_csv(path))

"""The joint model on real plates, with a bad well, and as a source of features.

SKBIOMARK_SHARED=... python -m benchmarks.multiplex.robustness [real] [bad_well] [no_leak] [panel]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from benchmarks.multiplex.backfit import QUANTITATIVE, percent_apart, real_plate
from skbiomark import MultiplexConcentrationModel
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import backfit, nest_wells


def real() -> None:
    """Vendors invert each well by itself, so each well is measured here as a sample of its own."""
    rows, everything = {}, []
    for name in QUANTITATIVE:
        wells = real_plate(name)
        X = nest_wells(wells)
        model = MultiplexConcentrationModel().fit(X)
        table = model.concentrations(X).merge(backfit(wells), on=["sample", "analyte"])
        lost = table[table["flag_y"].isin(["below_range", "above_range"])]

        inverted = backfit(wells, per_well=True)
        blank = inverted["signal"].where(inverted["role"] == "blank").groupby(inverted["analyte"])
        is_clear = (inverted["signal"] > 3 * blank.transform("mean")) & (
            inverted["vendor_flag"] == ""
        )
        inverted = inverted[is_clear & inverted["vendor_concentration"].notna()]
        copies = wells.query("role in ['standard', 'unknown']")
        dilution = copies["dilution"].where(copies["role"] == "unknown", 1)
        copies = copies.assign(
            sample="at " + copies["well"], role="unknown", dilution=dilution, concentration=np.nan
        )
        known = wells.query("role in ['standard', 'blank']")
        known = known.assign(
            well=known["well"].str.replace(r"\d+", lambda m: str(int(m[0]) + 12), regex=True)
        )
        singly = model.concentrations(nest_wells(pd.concat([known, copies])))
        inverted = (
            inverted.drop(columns="estimate")
            .assign(sample="at " + inverted["well"])
            .merge(singly, on=["sample", "analyte"])
        )
        unknowns, standards = (
            inverted[inverted["role"] == role] for role in ("unknown", "standard")
        )
        everything.append(unknowns.assign(analyte=name + unknowns["analyte"]))
        rows[name] = {
            "out of range": len(lost),
            "finite": np.isfinite(lost[["estimate_x", "lower", "upper"]]).all(axis=1).sum(),
            "from vendor %": percent_apart(unknowns, "estimate", "vendor_concentration"),
            "standards, ours %": percent_apart(standards, "estimate", "concentration"),
            "vendor's %": percent_apart(standards, "vendor_concentration", "concentration"),
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(1).to_string())
    overall = percent_apart(pd.concat(everything), "estimate", "vendor_concentration")
    print(f"over the analytes of all plates: {overall:.1f}% from the vendor")


def bad_well() -> None:
    simulated = make_multiplex_study(1, fold_changes=[4], share_below=0.05, random_state=0).wells
    plates = {
        "simulated": simulated,
        "human_2": real_plate(QUANTITATIVE[1]).query("analyte == 'IL-8'"),
    }
    for name, wells in plates.items():
        X = nest_wells(wells)
        clean = (
            MultiplexConcentrationModel().fit(X).concentrations(X).query("flag == 'ok'")["estimate"]
        )
        moves = []
        for row in wells.query("role == 'standard'").drop_duplicates("concentration").index:
            X = nest_wells(
                wells.assign(signal=wells["signal"] * np.where(wells.index == row, 3, 1))
            )
            moves.append(
                100
                * (MultiplexConcentrationModel().fit(X).concentrations(X)["estimate"] / clean - 1)
                .abs()
                .median()
            )
        print(f"{name}: median % moved, by level tripled: {np.round(moves, 1)}")


def no_leak() -> None:
    """Labels reach `fit`. Half the samples of each plate train, and the others test."""
    areas = []
    for seed in range(40):
        study = make_multiplex_study(
            1, n_per_group=150, fold_changes=[1, 1], share_below=0.6, random_state=seed
        )
        X, y = nest_wells(study.wells, order=study.clinical.index), study.clinical["group"]
        pipeline = make_pipeline(MultiplexConcentrationModel(), LogisticRegression()).fit(
            X[:60], y[:60]
        )
        areas.append(roc_auc_score(y[60:], pipeline.decision_function(X[60:])))
    print(f"held-out AUC {np.mean(areas):.3f} +- {np.std(areas) / np.sqrt(len(areas)):.3f}")


def panel() -> None:
    """Ten analytes correlated at 0.7. Half the samples of each plate train, and the others test."""
    log_odds, truth = [], []
    for seed in range(10):
        study = make_multiplex_study(n_per_group=30, correlation=0.7, random_state=seed)
        X, y = nest_wells(study.wells, order=study.clinical.index), study.clinical["group"]
        trains = np.arange(len(X)) % 4 < 2
        chance = MultiplexConcentrationModel().fit(X[trains], y[trains]).predict_proba(X[~trains])
        log_odds += np.diff(np.log(chance)).tolist()
        truth += (y[~trains] == "disease").tolist()
        fit = LogisticRegression(C=1e9).fit(log_odds, truth)
        variances = fit.predict_proba(log_odds).prod(axis=1)
        error = (variances @ np.ravel(log_odds) ** 2) ** -0.5
        print(f"{seed + 1} studies: slope {fit.coef_.item():.2f} +- {error:.2f}", flush=True)


for job in sys.argv[1:]:
    globals()[job]()

"""The whole analysis of the quantile-index paper, on a simulated cohort."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skbiomark import NonlinearQIndex, QuantileIndexRegressor, plot
from skbiomark.cells import (
    cell_quantiles,
    conditional_mark_index,
    mean_intensity,
    random_labeling_test,
)
from skbiomark.datasets import make_cell_cohort
from skbiomark.qindex import (
    OptimalCutpoint,
    OptimalQuantile,
    cross_fit_test,
    effect_table,
    optimism_corrected_effect,
    screen_markers,
)


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}")


cohort = make_cell_cohort(500, n_cells=150, random_state=0)
cells, clinical = cohort.cells.rename(columns={"marker": "Ki67"}), cohort.clinical
y, age = clinical[["event", "time"]], clinical[["age"]]

# Scatter the cells, add two idle markers, and gather the bright cells in half of the images.
rng = np.random.default_rng(0)
cells[["x", "y"]] = rng.uniform(0, 500, (len(cells), 2))
cells[["ER", "TS"]] = rng.normal(7, 1, (len(cells), 2))
gathered = cells["subject"].isin(clinical.index[::2]) & (cells["Ki67"] > 8)
cells.loc[gathered, "x"] *= 0.6
one_marker = {"markers": ["Ki67"], "order": clinical.index}

# 1. Do intensities depend on position?
tests, curves = random_labeling_test(
    cells, **one_marker, n_resamples=199, return_curves=True, random_state=0
)
print(f"Random labelling is rejected in {(tests['p_value'] <= 0.05).mean():.0%} of the images.")

# 2. Screen the panel, and build the biomarkers, in 60% of the subjects.
panel = cell_quantiles(cells, markers=["Ki67", "ER", "TS"], order=clinical.index)
ids = clinical.index.tolist()
train, test = train_test_split(ids, test_size=0.4, stratify=y["event"], random_state=0)
screen = screen_markers(NonlinearQIndex(), panel.loc[train], y.loc[train], random_state=0)
show("The panel, in the training set:", screen[["p_value", "q_value", "concordance"]])

Q = panel.filter(like="Ki67@")
nlqi, qi, optimal = (
    model.set_output(transform="pandas").fit(Q.loc[train], y.loc[train])
    for model in (NonlinearQIndex(), QuantileIndexRegressor(), OptimalQuantile())
)
show("The best single quantiles:", optimal.ranking_.head(3))
summaries = [mean_intensity(cells, **one_marker), conditional_mark_index(cells, **one_marker)]
biomarkers = pd.concat([model.transform(Q) for model in (nlqi, qi, optimal)] + summaries, axis=1)

# 3. Judge them in the other 40%.
effects = effect_table(biomarkers.loc[test], y.loc[test], age.loc[test])
shown = ["effect", "lower", "upper", "p_value"]
show("Age-adjusted hazard ratios in the test set:", effects[[*shown, "ph_p_value"]])

# 4. With no test set, resample the whole procedure instead.
single = cross_fit_test(NonlinearQIndex(), Q.join(age), y, random_state=0)
show("The nonlinear index, cross-fitted in everyone:", single[[*shown, "concordance"]])
split = optimism_corrected_effect(biomarkers["Ki67_mean"], y, age, random_state=0)
show("The mean intensity at its best cutoff:", split[[*shown, "apparent_effect", "cutoff"]])

figure, axes = plt.subplots(2, 3, figsize=(17, 9), layout="constrained")
plot.envelope(curves[curves["subject"] == clinical.index[0]], ax=axes[0, 0])
plot.surface(nlqi, ax=axes[0, 1])
plot.effect_by_quantile(optimal, ax=axes[0, 2])
held_out = biomarkers.loc[test]
plot.index_comparison(held_out["Ki67_qi"], held_out["Ki67_nlqi"], y.loc[test], ax=axes[1, 0])
cutoff = OptimalCutpoint().fit(biomarkers.loc[train], y.loc[train]).cutoffs_["Ki67_nlqi"]
plot.kaplan_meier(held_out["Ki67_nlqi"], y.loc[test], cutoff=cutoff, ax=axes[1, 1])
plot.forest(effects, ax=axes[1, 2])
figure.savefig("validation.png", dpi=100)
print("\nSaved validation.png")

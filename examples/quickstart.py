"""From simulated single cells to a cross-fitted biomarker of survival."""

import matplotlib.pyplot as plt
from sklearn.model_selection import cross_val_score
from sksurv.util import Surv

from skbiomark import NonlinearQIndex, QuantileIndexRegressor, plot
from skbiomark.cells import cell_quantiles
from skbiomark.datasets import make_cell_cohort

cohort = make_cell_cohort(400, random_state=0)
cells, clinical = cohort.cells, cohort.clinical
print(f"{len(cells):,} cells from {len(clinical)} subjects, {clinical['event'].sum()} events")

Q = cell_quantiles(cells, subject="subject", markers=["marker"], order=clinical.index)
X, y = Q.join(clinical["age"]), Surv.from_dataframe("event", "time", clinical)

model = NonlinearQIndex().set_output(transform="pandas")
biomarker = model.fit_transform(X, y)
print("\nThe cross-fitted biomarker, in IQRs from the median:", biomarker.head(), sep="\n")
print("\nTests of the marker and the covariate:", model.summary(), sep="\n")
print(f"\nCross-validated concordance: {cross_val_score(model, X, y).mean():.3f}")

figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
plot.quantile_functions(Q, y, ax=axes[0])
plot.weight_function(QuantileIndexRegressor().fit(X, y), ax=axes[1])
plot.surface(model, ax=axes[2])
figure.savefig("quickstart.png", dpi=120)
print("Saved quickstart.png")

"""Time `OptimalQuantile` and `cross_fit_test` on Ki67 beside the same loops in R, on one thread."""

import numpy as np
import pandas as pd

from benchmarks.common import ki67, median_seconds, run_r, shared_folder
from benchmarks.qindex.mgcv_terms import R_FUNCTIONS, TERMS
from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles
from skbiomark.qindex import OptimalQuantile, cross_fit_test

N_SPLITS, N_RESAMPLES = 20, 99
quantiles, clinical = ki67()
y = clinical[["event", "time"]]
cells = pd.read_parquet(shared_folder() / "data/cells/ki67_cells.parquet")
cells["Ki67"] = np.log(cells["Ki67"])
fine = cell_quantiles(cells, markers="Ki67", order=clinical.index, probs=99)

theirs = run_r(
    R_FUNCTIONS
    + f"""library(rpart); library(survival); set.seed(0)
    y <- Surv(pmax(clinical$time, 0.01), clinical$event); n <- nrow(clinical)
    stump <- rpart.control(maxdepth = 1, cp = 1e-12, xval = 0, maxcompete = 0, maxsurrogate = 0)
    one_split <- function() {{
        test <- unlist(lapply(split(1:n, clinical$event), function(r) sample(r, length(r) / 5)))
        sapply(fine, function(q) {{
            cutoff <- rpart(y[-test] ~ q[-test], control = stump)$splits[1, "index"]
            suppressWarnings(coef(coxph(y[test] ~ I(q[test] >= cutoff))))
        }})
    }}
    one_resample <- function(term) {{
        null <- clinical[sample(n), ]; fold <- rep_len(1:5, n); index <- numeric(n)
        for (k in 1:5) {{
            part <- function(rows) functional_data(quantiles[rows, ], null[rows, ])
            fit <- fit_index(term, "cox", part(fold != k)); known <- fit$linear.predictors
            index[fold == k] <- (predict(fit, part(fold == k)) - median(known)) / IQR(known)
        }}
        coxph(Surv(time, event) ~ index, null)
    }}
    each <- function(count, f) {{ f(); system.time(for (i in 1:count) f())[["elapsed"]] / count }}
    result <- list(
        quantile = {N_SPLITS} * each({N_SPLITS}, one_split),
        linear = each(5, function() one_resample("{TERMS["linear"]}")),
        nonlinear = each(5, function() one_resample("{TERMS["nonlinear"]}")))""",
    quantiles=quantiles,
    fine=fine,
    clinical=clinical,
)
ours = {"quantile": median_seconds(lambda: OptimalQuantile(n_splits=N_SPLITS).fit(fine, y))}
for kind, Index in {"linear": QuantileIndexRegressor, "nonlinear": NonlinearQIndex}.items():
    whole = median_seconds(
        lambda M=Index: cross_fit_test(M(), quantiles, y, n_resamples=N_RESAMPLES)
    )
    ours[kind] = whole / N_RESAMPLES
for kind, seconds in ours.items():
    print(f"{kind:9} ours {seconds:.4f} s, R {theirs[kind]:.3f} s, {theirs[kind] / seconds:.0f}x")

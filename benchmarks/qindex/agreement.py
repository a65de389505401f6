"""Compare with mgcv on random 60% subsets of the Ki67 cohort, half with shuffled outcomes."""

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.common import ki67, run_r
from benchmarks.qindex.mgcv_terms import R_FUNCTIONS, TERMS, outcome_for
from skbiomark import NonlinearQIndex, QuantileIndexRegressor

N_SUBSETS = 30
ESTIMATORS = {"linear": QuantileIndexRegressor, "nonlinear": NonlinearQIndex}

quantiles, clinical = ki67()
rng = np.random.default_rng(0)
rows = np.array([rng.permutation(len(clinical))[:373] for _ in range(N_SUBSETS)])
outcome_rows = np.array([rng.permutation(r) if k % 2 else r for k, r in enumerate(rows)])

for kind, estimator in ESTIMATORS.items():
    for family in ("cox", "binomial", "gaussian"):
        fits = run_r(
            R_FUNCTIONS
            + f"""result <- lapply(seq_along(x_rows), function(k) {{
                data <- functional_data(quantiles[x_rows[[k]] + 1, ], clinical[y_rows[[k]] + 1, ])
                fit <- fit_index("{TERMS[kind]}", "{family}", data)
                list(eta = as.numeric(fit$linear.predictors), test = summary(fit)$s.table[1, ])
            }})""",
            quantiles=quantiles,
            clinical=clinical,
            x_rows=pd.DataFrame(rows.T),
            y_rows=pd.DataFrame(outcome_rows.T),
        )
        gaps = []
        for x_rows, y_rows, theirs in zip(rows, outcome_rows, fits, strict=True):
            X = quantiles.iloc[x_rows].reset_index(drop=True)
            ours = estimator().fit(X, outcome_for(family, clinical.iloc[y_rows]))
            predictor = logit(ours.predict(X)) if family == "binomial" else ours.predict(X)
            difference = predictor - theirs["eta"]
            test = ours.summary().iloc[0]
            gaps.append(
                {
                    "predictor": np.abs(difference - difference.mean()).max() / predictor.std(),
                    "edf": abs(test["edf"] - theirs["test"][0]),
                    "p_value": abs(max(test["p_value"], 1e-3) / max(theirs["test"][3], 1e-3) - 1),
                }
            )
        within = (pd.DataFrame(gaps) <= [0.02, 0.05, 0.1]).sum().to_dict()
        print(f"{kind:9} {family:8} within tolerance, of {N_SUBSETS}: {within}")

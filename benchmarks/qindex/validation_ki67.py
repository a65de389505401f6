"""The nonlinear index's held-out concordance on Ki67 beside mgcv's, over the same 60/40 splits."""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedShuffleSplit
from sksurv.metrics import concordance_index_censored

from benchmarks.common import ki67, run_r
from benchmarks.qindex.mgcv_terms import R_FUNCTIONS, TERMS
from skbiomark import NonlinearQIndex

quantiles, clinical = ki67()
y = clinical[["event", "time"]]
splits = list(StratifiedShuffleSplit(40, test_size=0.4, random_state=0).split(y, y["event"]))
risks = run_r(
    R_FUNCTIONS
    + f"""result <- lapply(seq_along(training), function(k) {{
        part <- function(rows) functional_data(quantiles[rows + 1, ], clinical[rows + 1, ])
        fit <- fit_index("{TERMS["nonlinear"]}", "cox", part(training[[k]]))
        as.numeric(predict(fit, part(testing[[k]])))
    }})""",
    quantiles=quantiles,
    clinical=clinical,
    training=pd.DataFrame([train for train, _ in splits]).T,
    testing=pd.DataFrame([test for _, test in splits]).T,
)
scores = []
for (train, test), risk in zip(splits, risks, strict=True):
    model, new = NonlinearQIndex().fit(quantiles.iloc[train], y.iloc[train]), y.iloc[test]
    theirs = concordance_index_censored(new["event"] > 0, new["time"], risk)[0]
    scores.append([model.score(quantiles.iloc[test], new), theirs])
ours, theirs = np.mean(scores, axis=0)
print(f"ours {ours:.4f}, mgcv {theirs:.4f}, largest gap {np.abs(np.diff(scores)).max():.4f}")

"""The quantile-index models as mgcv spells them."""

import pandas as pd

TERMS = {
    "linear": "s(P, by=LQ, bs='cr', k=10)",
    "nonlinear": "ti(P, Q, by=L, bs='cr', k=c(5,5), mc=c(0,1))",
}

R_FUNCTIONS = """
suppressMessages(library(mgcv))
functional_data <- function(quantiles, clinical) {
  Q <- as.matrix(quantiles); m <- ncol(Q)
  c(as.list(clinical), list(Q = Q, LQ = Q / m, L = matrix(1 / m, nrow(Q), m),
                            P = matrix((1:m) / (m + 1), nrow(Q), m, byrow = TRUE)))
}
fit_index <- function(term, family, data) {
  response <- c(cox = "time", binomial = "response", gaussian = "age", poisson = "age")[family]
  formula <- as.formula(paste(response, "~", term))
  if (family == "cox") gam(formula, cox.ph(), data, weights = event, method = "REML")
  else gam(formula, family, data, method = "REML")
}
"""


def outcome_for(family: str, clinical: pd.DataFrame) -> pd.DataFrame | pd.Series:
    return clinical[{"cox": ["event", "time"], "binomial": "response"}.get(family, "age")]

"""The test that a biomarker's hazard ratio is constant in time."""

import numpy as np

from ..._core.inputs.outcomes import Outcome
from ..._core.inputs.parameters import Floats
from ..._core.wald import chi_square_tail


def proportional_hazards_p_value(
    covariates: Floats, biomarker: Floats, predictor: Floats, outcome: Outcome
) -> float:
    """Grambsch and Therneau's score test for adding biomarker x g(t) to a fitted Cox model.

    g is one minus the Kaplan-Meier estimate just before t, and ties are Efron's.
    """
    assert outcome.time is not None
    order = outcome.by_falling_time()
    time, events = outcome.time[order], np.flatnonzero(outcome.response[order])
    x = np.column_stack([covariates, (biomarker - biomarker.mean()) / biomarker.std()])[order]
    risk = np.exp(predictor[order] - predictor.max())[:, None]

    # The events at one time are the last rows of their risk set.
    n_at_risk = np.searchsorted(-time, -time[events], side="right")
    first_tied = events[np.searchsorted(n_at_risk, n_at_risk)]
    n_tied = n_at_risk - first_tied
    if first_tied[0] == first_tied[-1]:
        return np.nan
    departed = ((events - first_tied) / n_tied)[:, None]
    log_survival = np.log(np.maximum(1 - n_tied / n_at_risk, 1e-300)) / n_tied
    earlier = np.append(np.cumsum(log_survival[::-1])[::-1], 0)
    g = -np.exp(earlier[np.searchsorted(n_at_risk, n_at_risk, side="right")])
    g -= g.mean()

    def risk_sums(values: Floats) -> Floats:
        sums = np.vstack([np.zeros(values.shape[1]), np.cumsum(risk * values, axis=0)])
        return (1 - departed) * sums[n_at_risk] + departed * sums[first_tied]

    total = risk_sums(np.ones_like(risk))
    means = risk_sums(x) / total
    with_biomarker = risk_sums(x * x[:, -1:]) / total - means * means[:, -1:]
    information = np.array([(risk_sums(x * c[:, None]) / total).sum(axis=0) for c in x.T])
    information -= means.T @ means
    score = g @ (x[events, -1] - means[:, -1])
    cross = g @ with_biomarker
    variance = g**2 @ with_biomarker[:, -1] - cross @ np.linalg.lstsq(information, cross)[0]
    return float(chi_square_tail(score**2 / variance, 1)) if variance > 1e-10 else np.nan

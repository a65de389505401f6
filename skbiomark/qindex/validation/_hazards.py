"""The test that a biomarker's hazard ratio is constant in time."""

import numpy as np

from ..._core.arrays import Floats
from ..._core.inputs.outcomes import Outcome
from ..._core.wald import chi_square_tail
from ..solver._risk_sets import RiskSets


def proportional_hazards_p_value(
    covariates: Floats, biomarker: Floats, predictor: Floats, outcome: Outcome
) -> float:
    """Grambsch and Therneau's score test for adding biomarker x g(t) to a fitted Cox model.

    g is one minus the Kaplan-Meier estimate just before t, and ties are Efron's.
    """
    sets = RiskSets.of(outcome)
    if len(sets.times) == 1:
        return np.nan
    events = np.flatnonzero(outcome.response[sets.order])
    x = np.column_stack([covariates, (biomarker - biomarker.mean()) / biomarker.std()])[sets.order]
    risk = np.exp(predictor[sets.order] - predictor.max())[:, None]
    n_tied = sets.size - sets.first_event
    g = np.repeat(1 - _survival_before(sets), n_tied)
    g -= g.mean()
    # Per event: its risk set, and the share of the events tied with it that Efron takes as gone.
    n_at_risk, first_tied = np.repeat(sets.size, n_tied), np.repeat(sets.first_event, n_tied)
    departed = ((events - first_tied) / (n_at_risk - first_tied))[:, None]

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


def _survival_before(sets: RiskSets) -> Floats:
    """The Kaplan-Meier estimate just before each of the times."""
    survived = (sets.first_event / sets.size)[::-1]
    return np.append(1, np.cumprod(survived)[:-1])[::-1]

"""How well a linear predictor accounts for an outcome."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import d2_tweedie_score, r2_score

from ..._core.arrays import Floats
from ..._core.inputs.outcomes import Outcome
from ..._ext.qindex.concordance import count_pairs
from ._risk_sets import RiskSets


def concordance(outcome: Outcome, risk: Floats) -> float:
    """Harrell's C, which for a binary outcome is the area under the ROC curve."""
    if outcome.time is None:
        outcome = replace(outcome, time=1 - outcome.response)
    sets = RiskSets.of(outcome)
    rank = np.unique(risk[sets.order], return_inverse=True)[1]
    concordant, comparable = count_pairs(
        rank, sets.first_event, sets.size, outcome.weight[sets.order]
    )
    if not comparable:
        raise ValueError(
            "Cannot score these subjects: no two can be compared, as y has one class or no event "
            "that another subject outlives. Use larger or stratified folds."
        )
    return concordant / comparable


def score(outcome: Outcome, predictor: Floats) -> float:
    """Concordance, AUC, R2 or Poisson D2, by family."""
    if outcome.is_discrete:
        return concordance(outcome, predictor)
    if outcome.family == "gaussian":
        return float(r2_score(outcome.response, predictor, sample_weight=outcome.weight))
    mean = np.exp(predictor)
    return float(d2_tweedie_score(outcome.response, mean, sample_weight=outcome.weight, power=1))

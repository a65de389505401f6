"""Who is at risk at each event, for the Cox likelihood, its tests and the concordance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Positions
from ..._core.inputs.outcomes import Outcome
from ..._ext.qindex.risk_sets import find_risk_sets


@dataclass(frozen=True)
class RiskSets:
    """`order` sorts the subjects by falling time, and censored first within a time.

    In that order, the first `size[k]` subjects are at risk at `times[k]`, and those of them from
    `first_event[k]` on have their event then. The latest time comes first.
    """

    order: Positions
    first_event: Positions
    size: Positions
    times: Floats

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        assert outcome.time is not None
        order = np.lexsort((outcome.response, -outcome.time))
        time = outcome.time[order]
        first_event, size = find_risk_sets(time, outcome.response[order] > 0)
        return cls(order, first_event, size, time[first_event])

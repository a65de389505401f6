"""How often each titer was written: all that the checks against a series look at."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ._notation import Sign


@dataclass(frozen=True)
class TiterTally:
    """`titers` are the distinct plain numbers above 0, in order, and `counts` their counts.

    `limits` are the numbers written after "<", and `ceiling` is the highest after ">", or 0.
    `n_negative` counts "NEG", 0 and the like, which name no limit.
    """

    titers: Floats
    counts: Floats
    limits: list[float]
    ceiling: float
    n_negative: float

    @classmethod
    def of(cls, signs: NDArray[Any], titers: Floats, counts: Floats) -> Self:
        limits, ceiling, n_negative = [], 0.0, float(counts[titers == 0].sum())
        is_plain = titers > 0
        if signs.any():
            limits = titers[(signs == Sign.BELOW) | (signs == Sign.AT_MOST)].tolist()
            ceiling = titers[signs == Sign.AT_LEAST].max(initial=0)
            is_plain &= signs == Sign.EQUAL
        return cls(*_merge(titers[is_plain], counts[is_plain]), limits, ceiling, n_negative)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0), np.empty(0), [], 0, 0)

    def joined(self, other: Self) -> Self:
        return type(self)(
            *_merge(np.append(self.titers, other.titers), np.append(self.counts, other.counts)),
            self.limits + other.limits,
            max(self.ceiling, other.ceiling),
            self.n_negative + other.n_negative,
        )


def _merge(titers: Floats, counts: Floats) -> tuple[Floats, Floats]:
    order = titers.argsort()
    titers, counts = titers[order], counts[order]
    if (is_new := titers[1:] > titers[:-1]).all():
        return titers, counts
    starts = np.flatnonzero(np.append(True, is_new))
    return titers[starts], np.add.reduceat(counts, starts)

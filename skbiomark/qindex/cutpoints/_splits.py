"""The best single split of each column, by the criteria of regression and survival trees."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._core.inputs.outcomes import Outcome
from ..._core.inputs.parameters import check_count, check_fraction
from ..._ext.qindex.splits import best_splits


def check_group_size(size: Any) -> None:
    if isinstance(size, Integral):
        check_count("min_group_size", size)
    elif check_fraction("min_group_size", size) > 0.5:
        raise ValueError(f"min_group_size is a count, or a share of at most 0.5; got {size!r}.")


@dataclass(frozen=True)
class SortedColumns:
    """Candidates for splitting, one per row of `values`, sorted once for all outcomes."""

    values: Floats
    order: NDArray[np.intp]
    ordered: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        values = np.ascontiguousarray(values)
        order = np.argsort(values, axis=1)
        return cls(values, order, np.take_along_axis(values, order, axis=1))

    def split(self, outcome: Outcome, min_group_size: float) -> Floats:
        """Return a row of cutoffs, NaN where there is none, and a row of improvements.

        The outcome's weights count each subject: 0 for one left out, 2 for one drawn twice.
        """
        count, response = outcome.weight, outcome.response
        if not isinstance(min_group_size, Integral):
            min_group_size = max(np.ceil(min_group_size * count.sum() - 1e-9), 1)
        exposure, unit = count, 1.0
        if outcome.family == "cox":
            exposure = count * _rescaled_times(outcome)
        elif outcome.family == "gaussian":
            unit = response.std()
            response = (response - count @ response / count.sum()) / unit
        # For two classes, Gini impurity is twice the squared error.
        deviance = outcome.family in ("cox", "poisson")
        found = best_splits(
            self.ordered, self.order, count, count * response, exposure, min_group_size, deviance
        )
        found[1] *= 2 if outcome.family == "binomial" else unit**2
        return found

    def high(self, cutoffs: Floats) -> NDArray[np.bool_]:
        return self.values >= cutoffs[:, None]


def _rescaled_times(outcome: Outcome) -> Floats:
    """The cumulative hazard at each time, if it is constant between events, as rpart takes it."""
    assert outcome.time is not None
    count, deaths = outcome.weight, outcome.weight * outcome.response
    time = np.minimum(outcome.time, outcome.time[count > 0].max())
    ends = np.append(np.unique(time[deaths > 0])[:-1], time.max())
    starts = np.append(0, ends[:-1])
    piece = np.searchsorted(ends, time)
    length = (ends - starts)[piece]
    # Events at time 0 have a piece of no length, which everyone in it passes through.
    passed = np.divide(time - starts[piece], length, out=np.ones(len(time)), where=length > 0)
    beyond = count.sum() - np.cumsum(np.bincount(piece, count))
    jumps = np.bincount(piece, deaths) / (beyond + np.bincount(piece, count * passed))
    return np.cumsum(jumps)[piece] - jumps[piece] * (1 - passed)


def cannot_split(values: Floats, min_group_size: float) -> str:
    """Say why a column has no split."""
    n = values.shape[-1]
    return (
        f"too many ties or too few subjects to split: {n} sample{'s' * (n > 1)} with "
        f"{len(np.unique(values))} distinct values, and min_group_size={min_group_size:g}"
    )

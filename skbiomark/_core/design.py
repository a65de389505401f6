"""A model matrix made ready for the solver. Nothing here depends on the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats

# A column is aliased if others leave less than this share of its term's variance unexplained.
_ALIASING_TOLERANCE = 1e-11


@dataclass(frozen=True)
class TermColumns:
    """The columns of one term, and the diagonals of its penalties, one per row."""

    columns: Floats
    penalties: Floats | None = None


@dataclass(frozen=True)
class Design:
    """Centred columns without the aliased ones, after the intercept if there is one.

    `means` and `kept` run over all the blocks' columns. `covariance` is that of `matrix`.
    """

    matrix: Floats
    penalties: Floats
    covariance: Floats
    means: Floats
    kept: NDArray[np.bool_]
    has_intercept: bool

    @classmethod
    def assemble(cls, blocks: Sequence[TermColumns], weight: Floats, has_intercept: bool) -> Self:
        """Of unpenalised columns that repeat each other, the earliest is kept."""
        first = int(has_intercept)
        matrix = np.hstack([np.ones((len(weight), first)), *(block.columns for block in blocks)])
        # Subtracting a row first makes a constant column exactly zero.
        origin = matrix[0].copy()
        matrix -= origin
        share = weight / weight.sum()
        offset = share @ matrix
        matrix -= offset
        covariance = matrix.T @ (matrix * share[:, None])
        matrix[:, :first] = 1

        size = matrix.shape[1]
        penalties, unit = [np.zeros((0, size))], covariance.diagonal().copy()
        start = first
        for block in blocks:
            columns = slice(start, start + block.columns.shape[1])
            start = columns.stop
            if block.penalties is not None:
                unit[columns] = unit[columns].max()
                rows = np.zeros((len(block.penalties), size))
                rows[:, columns] = block.penalties
                penalties.append(rows)
        penalty = np.concatenate(penalties)

        # A penalised column may repeat others, but not be mere rounding error.
        kept = covariance.diagonal() > _ALIASING_TOLERANCE**2 * unit
        kept[:first] = True
        free = np.flatnonzero(~penalty.any(axis=0))[first:]
        kept[free] = _independent(covariance[free][:, free], unit[free])
        if not kept.all():
            matrix, penalty = matrix.compress(kept, axis=1), penalty.compress(kept, axis=1)
            covariance = covariance[np.ix_(kept, kept)]
        penalty = penalty[penalty.any(axis=1)]
        means = (origin + offset)[first:]
        return cls(matrix, penalty, covariance, means, kept[first:], has_intercept)


def _independent(covariance: Floats, unit: Floats) -> NDArray[np.bool_]:
    """Sweep the columns out in order, skipping those that the earlier ones explain."""
    kept = np.zeros(len(unit), bool)
    for column in range(len(unit)):
        pivot = covariance[column]
        if pivot[column] > _ALIASING_TOLERANCE * unit[column]:
            kept[column] = True
            covariance = covariance - pivot[:, None] * (pivot / pivot[column])
    return kept

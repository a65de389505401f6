"""A spike-and-slab prior on blocks of coefficients, which learns from all blocks of a kind."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Positions

LEVEL, SHAPE, CURVATURE = range(3)
# The kind of a column of zeros, which takes no part in learning the prior.
INERT = -1

# Each kind of block has a share of blocks with any effect, and a variance for those.
_SHARES = np.array([1, 0.4, 0.15, 0.05])[:, None]
_VARIANCES = 4 * 3.0 ** -np.arange(12)
# Per kind, the half-Cauchy scale of its total standard deviation in the linear predictor.
_TYPICAL_SPREAD = np.array([1, 1, 0.25])[:, None, None]
_STARTING_VARIANCE = 0.3


@dataclass(frozen=True)
class BlockPrior:
    """`log_prior` runs over kind, share and variance, and `members` over kind and block."""

    block_of_column: Positions
    first_columns: Positions
    kind_of_block: Positions
    members: Floats
    log_prior: Floats

    @classmethod
    def of(cls, blocks: Positions, kinds: Positions) -> Self:
        """Both arguments run over the columns, and `blocks` never decreases."""
        _, first, block_of_column = np.unique(blocks, return_index=True, return_inverse=True)
        members = (kinds[first] == np.arange(len(_TYPICAL_SPREAD))[:, None]).astype(float)
        count = np.maximum(members.sum(axis=1), 1)[:, None, None]
        spread = np.sqrt(count * _SHARES * _VARIANCES) / _TYPICAL_SPREAD
        density = spread / (1 + spread**2)
        prior = np.sqrt(_SHARES) * density / density.sum(axis=2, keepdims=True)
        return cls(block_of_column, first, kinds[first], members, np.log(prior))

    def starting_variances(self) -> Floats:
        counts = np.maximum(self.members.sum(axis=1), 1)
        return _STARTING_VARIANCE / counts[self.kind_of_block[self.block_of_column]]

    def moments(self, information: Floats, score: Floats) -> tuple[Floats, Floats]:
        """Return each coefficient's posterior mean per unit of score, and its variance.

        The likelihood of a coefficient b is exp(score b - information b^2 / 2).
        """
        variance = _VARIANCES / (1 + information[:, None] * _VARIANCES)
        log_factor = (np.log(variance / _VARIANCES) + score[:, None] ** 2 * variance) / 2
        weight = self._slab_weights(np.add.reduceat(log_factor, self.first_columns))
        weighted = weight[self.block_of_column] * variance
        gain = weighted.sum(axis=1)
        return gain, gain + score**2 * (np.vecdot(weighted, variance) - gain**2)

    def _slab_weights(self, log_factor: Floats) -> Floats:
        """From Bayes factors by block and variance to the posterior probabilities of those."""
        slab = np.log(_SHARES) + log_factor[:, None, :]
        with np.errstate(divide="ignore"):
            either = np.logaddexp(np.log(1 - _SHARES), slab)
        joint = self.log_prior + np.tensordot(self.members, either, 1)
        posterior = np.exp(joint - joint.max(axis=(1, 2), keepdims=True))
        posterior /= posterior.sum(axis=(1, 2), keepdims=True)
        return (posterior[self.kind_of_block] * np.exp(slab - either)).sum(axis=1)

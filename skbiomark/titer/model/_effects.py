"""Random effects: their design, and the likelihood with them integrated out.

The effects of a level are L u, with u standard normal and L lower triangular. The entries of each
factor's L follow the parameters of `TiterRows`. Their signs are free, so a variance of zero is an
ordinary point of the likelihood and not a boundary.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import roots_hermitenorm

from ..._core.arrays import Floats, Positions
from ..._ext.titer.effects import Curvature, integrate_groups
from ..._ext.titer.rows import TiterRows
from ._optimize import Point

# The effects outside the largest factor share one dense matrix.
MAX_CROSSED_EFFECTS = 5000
MAX_NODES = 5000
# Quadrature nodes per dimension, by the number of dimensions. Beyond these, Laplace.
_DEFAULT_NODES = {1: 15, 2: 7, 3: 5, 4: 3, 5: 3}
_MODE_TOLERANCE = 1e-8
_MAX_MODE_STEPS = 100


@dataclass(frozen=True)
class Factor:
    """Each row's level, or -1 if unseen, and the columns its effects multiply, 1 first.

    `slopes` are the positions among the covariates of the columns after the first.
    """

    codes: Positions
    n_levels: int
    columns: Floats
    slopes: Sequence[int] = ()

    @property
    def size(self) -> int:
        return self.columns.shape[1]


@dataclass(frozen=True)
class FactorFit:
    """The covariance of a factor's effects, and each level's given the data, with their means."""

    covariance: Floats
    means: Floats
    level_covariances: Floats


def predict_effects(
    fits: Sequence[FactorFit], factors: Sequence[Factor], n_rows: int
) -> tuple[Floats, Floats]:
    """Return the mean and variance of each row's offset. An unseen level is any level."""
    mean, variance = np.zeros((2, n_rows))
    for fit, factor in zip(fits, factors, strict=True):
        means = np.vstack([fit.means, np.zeros(factor.size)])[factor.codes]
        covariances = np.concatenate([fit.level_covariances, [fit.covariance]])[factor.codes]
        mean += (factor.columns * means).sum(axis=1)
        variance += np.einsum("ia,iab,ib->i", factor.columns, covariances, factor.columns)
    return mean, np.maximum(variance, 0)


@dataclass(frozen=True)
class EffectDesign:
    """Row i has `columns[i]` at the effects `index[i]`. The largest factor comes first in both.

    `entries` holds the row and the column of each parameter in the block-diagonal L. `spans` and
    `effects` give each factor's columns and its effects, in the order of `factors`.
    """

    factors: Sequence[Factor]
    columns: Floats
    index: Positions
    entries: Positions
    spans: list[slice]
    effects: list[slice]
    largest: Factor

    @classmethod
    def build(cls, factors: Sequence[Factor]) -> Self:
        order = sorted(range(len(factors)), key=lambda k: -factors[k].n_levels * factors[k].size)
        spans, effects = [slice(0)] * len(factors), [slice(0)] * len(factors)
        index, entries, column, effect = [], [], 0, 0
        for k in order:
            size = factors[k].size
            index.append(effect + size * factors[k].codes[:, None] + np.arange(size))
            entries.append(column + np.array(np.tril_indices(size)))
            spans[k] = slice(column, column + size)
            effects[k] = slice(effect, effect + size * factors[k].n_levels)
            column, effect = spans[k].stop, effects[k].stop
        if (n_rest := effect - effects[order[0]].stop) > MAX_CROSSED_EFFECTS:
            raise ValueError(
                f"Beside the largest factor, random_effects may hold {MAX_CROSSED_EFFECTS:,} "
                f"effects (levels times intercept and slopes), but these hold {n_rest:,}."
            )
        columns = np.hstack([factors[k].columns for k in order])
        return cls(
            factors,
            np.ascontiguousarray(columns),
            np.hstack(index),
            np.ascontiguousarray(np.hstack(entries)),
            spans,
            effects,
            factors[order[0]],
        )

    @property
    def n_effects(self) -> int:
        return max(span.stop for span in self.effects)

    @property
    def is_diagonal(self) -> NDArray[np.bool_]:
        return self.entries[0] == self.entries[1]

    def root(self, values: Floats) -> Floats:
        """Lay out the entries of L, which may have leading axes."""
        root = np.zeros((*values.shape[:-1], self.index.shape[1], self.index.shape[1]))
        root[..., self.entries[0], self.entries[1]] = values
        return root

    def start(self, sd: float) -> Floats:
        """Entries that give the factors' intercepts this SD in all, and their slopes less."""
        is_intercept = np.isin(self.entries[0], [span.start for span in self.spans])
        return sd / np.sqrt(len(self.spans)) * self.is_diagonal * np.where(is_intercept, 1, 0.4)

    def curvature(self) -> Curvature:
        first = self.largest
        n_rest = self.n_effects - first.n_levels * first.size
        others = self.index[:, first.size :] - first.n_levels * first.size
        pairs, pair = np.unique(first.codes[:, None] * n_rest + others, return_inverse=True)
        groups, effects = np.divmod(pairs, max(n_rest, 1))
        starts = np.searchsorted(groups, np.arange(first.n_levels + 1))
        return Curvature(
            self.index, first.size, pair.reshape(others.shape), starts, effects, n_rest
        )

    def n_nodes(self, requested: int | None) -> int:
        """The quadrature nodes per dimension; one is the Laplace approximation."""
        size = self.largest.size
        if requested is None:
            return _DEFAULT_NODES.get(size, 1) if len(self.factors) == 1 else 1
        if requested > 1 and len(self.factors) > 1:
            raise ValueError("Crossed random effects use Laplace's method: leave n_nodes unset.")
        if requested > 100 or requested**size > MAX_NODES:
            raise ValueError(
                f"n_nodes={requested} is too many: the limit is 100, and {MAX_NODES:,} over all "
                f"{size} dimensions."
            )
        return requested


@cache
def _product_rule(n_nodes: int, size: int) -> tuple[Floats, Floats]:
    points, weights = roots_hermitenorm(n_nodes)
    grid = np.array(list(product(range(n_nodes), repeat=size)))
    return points[grid], (np.log(weights / weights.sum()) + points**2 / 2)[grid].sum(axis=1)


class Marginal:
    """The log-likelihood by adaptive quadrature, and its exact gradient.

    The nodes follow each group's mode and curvature, so the gradient has a part through each.
    Laplace's method is the case of one node. Each call starts from the modes of the last.
    """

    def __init__(self, rows: TiterRows, design: EffectDesign, n_nodes: int) -> None:
        self.rows, self.design, self.n_nodes = rows, design, n_nodes
        self.modes = np.zeros(design.n_effects)
        self._curvature = design.curvature()
        if n_nodes > 1:
            counts = np.bincount(design.largest.codes, minlength=design.largest.n_levels)
            self._members = np.argsort(design.largest.codes, kind="stable")
            self._starts = np.append(0, counts.cumsum())

    def __call__(self, parameters: Floats) -> Point | None:
        if not self.find_modes(parameters):
            return None
        design, curvature, z, modes = self.design, self._curvature, self._z, self.modes
        first, second, third = self.terms
        blocks, _, solved = curvature.invert(z)
        # `bend` holds M z for each row, where M is the value's derivative in the curvature.
        if self.n_nodes == 1:
            value, bend, direct = self._log_joint, -solved / 2, 1.0
            by_z, by_mode = np.zeros(1), np.zeros(1)
        else:
            value, bend, by_z, by_mode = self._integrate(blocks)
            direct = 0.0
        by_second = -np.einsum("ia,ia->i", z, bend)
        adjoint = curvature.solve(by_mode + curvature.contract(z, by_second * third))
        gradient, by_offset = self.rows.differentiate(
            curvature.expand(z, modes), direct, curvature.expand(z, adjoint), by_second
        )
        by_z = by_z + by_offset[:, None] * modes[design.index] - 2 * second[:, None] * bend
        by_root = design.columns.T @ (by_z + first[:, None] * adjoint[design.index])
        gradient = np.append(gradient[0], by_root[design.entries[0], design.entries[1]])
        return Point(value - self._half_log_det, gradient) if np.isfinite(gradient).all() else None

    def find_modes(self, parameters: Floats) -> bool:
        """Move to the parameters and to the effects' joint mode, and tell whether that worked."""
        if not self.rows.set_parameters(parameters):
            return False
        curvature = self._curvature
        self._root = self.design.root(parameters[self.rows.n_parameters :])
        self._z = z = np.dot(self.design.columns, self._root)

        def evaluate(effects: Floats) -> tuple[float, Floats]:
            value, terms = self.rows.offset_terms(curvature.expand(z, effects))
            return value - float(effects @ effects) / 2, terms

        modes = self.modes
        value, terms = evaluate(modes)
        for _ in range(_MAX_MODE_STEPS):
            self._half_log_det = curvature.factor(z, -terms[1])
            step = curvature.solve(curvature.contract(z, terms[0]) - modes)
            length = np.abs(step).max()
            if not np.isfinite(length + value + self._half_log_det):
                break
            if length < _MODE_TOLERANCE:
                self.modes, self.terms, self._log_joint = modes + step, terms, value
                return True
            trial = evaluate(modes + step)
            # Short steps gain less than the rounding error of the sum.
            while length > 1e-3 and not trial[0] > value:
                step, length = step / 2, length / 2
                trial = evaluate(modes + step)
            modes, (value, terms) = modes + step, trial
        return False

    def _integrate(self, covariances: Floats) -> tuple[float, Floats, Floats, Floats]:
        z, size = self._z, self.design.largest.size
        roots = np.asarray(np.linalg.cholesky(covariances), np.float64)
        value, by_z, by_mode, by_root = integrate_groups(
            self.rows,
            self._members,
            self._starts,
            z,
            self.modes.reshape(-1, size),
            roots,
            *_product_rule(self.n_nodes, size),
        )
        # Back through the Cholesky factorisation.
        inner = (roots.mT @ by_root + np.eye(size)) * (np.tri(size) - np.eye(size) / 2)
        by_curvature = -roots @ (inner + inner.mT) @ roots.mT / 2
        bend = np.einsum("iab,ib->ia", by_curvature[self.design.largest.codes], z)
        return value, bend, by_z, by_mode.ravel()

    def factor_fits(self) -> list[FactorFit]:
        """Describe the effects at the last parameters."""
        design, fits = self.design, []
        blocks, rest, _ = self._curvature.invert(self._z)
        for factor, span, effects in zip(design.factors, design.spans, design.effects, strict=True):
            root, inner = self._root[span, span], blocks
            if factor is not design.largest:
                at = np.arange(effects.start, effects.stop).reshape(-1, factor.size)
                at -= design.n_effects - len(rest)
                inner = rest[at[:, :, None], at[:, None, :]]
            means = self.modes[effects].reshape(-1, factor.size) @ root.T
            fits.append(FactorFit(root @ root.T, means, root @ inner @ root.T))
        return fits

    def evidence(self) -> Floats:
        """The precision that the data give each standardised effect."""
        return self._curvature.contract(self._z**2, np.abs(self.terms[1]))

    def offsets_without_own_row(self) -> Floats:
        """Each row's offset as the other rows predict it, by one Newton step."""
        variance = np.einsum("ia,ia->i", self._z, self._curvature.invert(self._z)[2])
        offsets = self._curvature.expand(self._z, self.modes)
        return offsets - variance * self.terms[0] / (1 + variance * self.terms[1])

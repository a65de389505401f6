"""The error of a term, allowing for doubt about how smooth it is or how far to shrink it."""

import numpy as np

from ..._core.arrays import Floats
from ..._ext.qindex.search import balance_points
from ._penalized import PenalizedFit
from ._shrinkage import ShrunkenFit

_NODES = 28
# How far, in log smoothing, the nodes reach past where the penalty matters.
_REACH = 6
# What an effective degree of freedom costs in log prior, if smooth curves are preferred.
_PRICE_OF_FREEDOM = 0.6


def mean_squared_error(fit: PenalizedFit, columns: np.ndarray, prefers_smooth: bool) -> Floats:
    """Return the posterior mean of (b - estimate)(b - estimate)' for one term's columns.

    The term's smoothing parameters are integrated out under Jeffreys' prior, with the likelihood
    taken as normal and the other terms' smoothing held fixed. That prior has much weight on wild
    curves which the data cannot rule out, and `prefers_smooth` discounts them.
    """
    penalties = fit.penalties[:, columns]
    penalties = penalties[penalties.any(axis=1)]
    if not len(penalties):
        return fit.scale * fit.inverse[np.ix_(columns, columns)]

    fitted_penalty = np.exp(fit.log_smoothing) @ fit.penalties
    others = np.setdiff1d(np.arange(len(fit.coef)), columns)
    whole, cross = fit.hessian + np.diag(fitted_penalty), fit.hessian[np.ix_(others, columns)]
    information = fit.hessian[np.ix_(columns, columns)]
    information = information - cross.T @ np.linalg.solve(whole[np.ix_(others, others)], cross)
    estimate = fit.coef[columns]
    score = information @ estimate + fitted_penalty[columns] * estimate

    balances = [balance_points(fit.hessian.diagonal()[columns], penalty) for penalty in penalties]
    axes = [np.linspace(b.min() - _REACH, b.max() + _REACH, _NODES) for b in balances]
    nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    parts = np.exp(nodes)[:, :, None] * penalties
    total, is_penalised = parts.sum(axis=1), penalties.any(axis=0)
    precision = information + total[:, :, None] * np.eye(len(columns))
    covariance = np.linalg.inv(precision)
    means = covariance @ score
    log_likelihood = (
        means @ score / fit.scale
        - np.linalg.slogdet(precision)[1]
        + np.log(total[:, is_penalised]).sum(axis=1)
    ) / 2

    prior_variance = np.divide(1, total, out=np.zeros_like(total), where=is_penalised)
    explained = prior_variance[:, :, None] * np.eye(len(columns)) - covariance
    fisher = parts @ explained**2 @ parts.transpose(0, 2, 1)
    # The trace keeps weight where the data cannot tell two penalties apart.
    prior = np.sqrt(
        np.maximum(np.linalg.det(fisher), 1e-12 * np.trace(fisher, 0, 1, 2) ** 2 + 1e-300)
    )
    if prefers_smooth:
        log_likelihood -= _PRICE_OF_FREEDOM * np.einsum("kij,ij->k", covariance, information)
    weight = np.exp(log_likelihood - log_likelihood.max()) * prior
    weight /= weight.sum()
    shift = means - estimate
    return fit.scale * np.tensordot(weight, covariance, 1) + shift.T @ (weight[:, None] * shift)


def unshrunken_error(fit: ShrunkenFit, columns: np.ndarray) -> Floats:
    """Return the same for one marker of a panel, under a wide prior in place of its own.

    A weak marker is shrunk to nearly 0 with nearly no variance, which would not cover its effect.
    """
    estimate, precision = fit.coef[columns], np.linalg.inv(fit.inverse[np.ix_(columns, columns)])
    score = precision @ estimate - fit.shift[columns]
    covariance = np.linalg.inv(precision + np.diag(fit.scale / fit.unit - fit.precision[columns]))
    shift = covariance @ score - estimate
    return fit.scale * covariance + np.outer(shift, shift)

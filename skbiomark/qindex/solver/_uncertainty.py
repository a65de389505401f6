"""The error of a smooth term, allowing for doubt about how smooth it is."""

import numpy as np

from ..._core.arrays import Floats
from ..._ext.qindex.search import balance_points
from ._penalized import PenalizedFit

_NODES = 28
# How far, in log smoothing, the nodes reach past where the penalty matters.
_REACH = 6


def mean_squared_error(fit: PenalizedFit, columns: np.ndarray) -> Floats:
    """Return the posterior mean of (b - estimate)(b - estimate)' for one term's columns.

    The term's smoothing parameters are integrated out under Jeffreys' prior, with the likelihood
    taken as normal and the other terms' smoothing held fixed.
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
    weight = np.exp(log_likelihood - log_likelihood.max()) * prior
    weight /= weight.sum()
    shift = means - estimate
    return fit.scale * np.tensordot(weight, covariance, 1) + shift.T @ (weight[:, None] * shift)

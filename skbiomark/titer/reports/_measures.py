"""The measures of a vaccine report for one group, by convention and for the latent titers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Positions
from ..model._fixed import Response, UndeterminedError, fit_fixed, influences
from ..model._forecast import Forecast
from ..model._model import TiterModel, TiterPredictors, fit_model
from ..parsing._series import ROUNDING, Titers
from ._estimates import Estimate

_DIFFERENCE = 1e-5
_TOO_CENSORED = "too censored to estimate"


class Both(NamedTuple):
    conventional: Estimate
    censored: Estimate


def geometric_mean(titers: Titers, subject: Positions) -> Both:
    response, ones = _response(titers), np.ones((len(subject), 1))
    try:
        response.check_informative()
        fit = fit_fixed(ones, response, None)
        moves = influences(response.rows(ones), fit, np.arange(len(subject)))[:, 0]
        censored = Estimate.from_rows(fit.parameters[0], moves, subject)
    except UndeterminedError:
        if np.isfinite(response.upper - response.lower).all():
            censored = Estimate.mean(response.midpoints(), subject)
            censored = replace(censored, flag="too little spread; midpoints used")
        else:
            censored = Estimate.unknown(subject, _TOO_CENSORED)
    return Both(Estimate.mean(np.log(titers.reported), subject), censored)


def straddles(titers: Titers, threshold: float) -> np.ndarray:
    """Mark the titers whose interval has the threshold inside it."""
    return (titers.lower * (1 + 1e-9) < threshold) & (threshold * (1 + 1e-9) < titers.upper)


def protection(titers: Titers, subject: Positions, threshold: float) -> Both:
    least = threshold * (1 - 1e-9)
    conventional = Estimate.mean((titers.reported >= least).astype(float), subject, True)
    if not straddles(titers, threshold).any():
        return Both(
            conventional, Estimate.mean((titers.lower >= least).astype(float), subject, True)
        )
    predictors, response = TiterPredictors(np.empty((len(subject), 0))), _response(titers)

    def chances(model: TiterModel) -> Floats:
        forecast = Forecast.make(model, predictors)
        return forecast.share_above(np.log(threshold), response.lower, response.upper)

    return Both(conventional, _mean_chance(predictors, response, chances, subject))


@dataclass(frozen=True)
class Conversion:
    """From below `seronegative` to at least `threshold`, or else a rise of `rise`-fold."""

    seronegative: float
    threshold: float
    rise: float

    def needed(self, pre: Floats) -> Floats:
        return np.where(pre < self.seronegative * (1 - 1e-9), self.threshold, self.rise * pre)


def conversion(pre: Titers, post: Titers, subject: Positions, rule: Conversion) -> Both:
    slack = np.where(post.lower < post.upper, ROUNDING, 1e-9)
    converted = post.reported >= rule.needed(pre.reported) * (1 - slack)
    conventional = Estimate.mean(converted.astype(float), subject, True)

    # The titer needed is monotone on either side of `seronegative`, so these hold its extremes.
    top = np.maximum(pre.upper * (1 - 1e-8), pre.lower)
    needed = rule.needed(np.array([pre.lower, top, np.clip(rule.seronegative, pre.lower, top)]))
    is_sure = post.lower >= needed.max(axis=0) * (1 - 1e-9)
    is_open = ~is_sure & (post.upper > needed.min(axis=0) * (1 + 1e-9))
    if not is_open.any():
        return Both(conventional, Estimate.mean(is_sure.astype(float), subject, True))

    predictors = TiterPredictors(np.empty((len(subject), 0)), {"pre": pre.log_bounds()})
    response, rows = _response(post), np.flatnonzero(is_open)
    pairs = pre.codes[rows] * post.cells.shape[1] + post.codes[rows]
    _, first, kind = np.unique(pairs, return_index=True, return_inverse=True)

    def chances(model: TiterModel) -> Floats:
        chance, distinct = is_sure.astype(float), rows[first]
        within = _conversion_chance(model, predictors.take(distinct), response.take(distinct), rule)
        chance[rows] = within[kind]
        return chance

    return Both(conventional, _mean_chance(predictors, response, chances, subject))


def _conversion_chance(
    model: TiterModel, pre: TiterPredictors, post: Response, rule: Conversion
) -> Floats:
    """The chance that the latent pair converts, given both intervals."""
    assert model.latent is not None
    # Sharpness adds nodes, for the kinks that thresholds off the grid put in the integrand.
    latent = replace(model.latent, sharpness=model.latent.sharpness + 40)
    forecast = Forecast.make(replace(model, latent=latent), pre)
    nodes, family = forecast.nodes, forecast.family
    needed = np.log(rule.needed(np.exp(nodes.values[:, 0] + latent.centres[0]))) - forecast.eta
    lower, upper = post.lower[nodes.row] - forecast.eta, post.upper[nodes.row] - forecast.eta
    reached = family.log_probability(needed.clip(lower, upper), upper) + forecast.log_shares
    reached[needed >= upper] = -np.inf
    return np.exp(nodes.log_sum(reached) - forecast.log_probability(post.lower, post.upper))


def _mean_chance(
    predictors: TiterPredictors,
    response: Response,
    chances: Callable[[TiterModel], Floats],
    subject: Positions,
) -> Estimate:
    """Average the rows' chances under a fitted model, whose own error adds to theirs."""
    try:
        fit = fit_model(predictors, response)
    except UndeterminedError:
        return Estimate.unknown(subject, _TOO_CENSORED, True)
    chance, parameters = chances(fit.model), fit.model.parameters
    steps = _DIFFERENCE * np.eye(len(parameters))
    moved = np.array([chances(fit.model.at(parameters + step)).mean() for step in steps])
    through_fit = influences(fit.likelihood.rows(), fit.maximum, np.arange(len(subject)))
    moves = (chance - chance.mean()) / len(chance) + through_fit @ (
        moved - chance.mean()
    ) / _DIFFERENCE
    return Estimate.from_rows(min(float(chance.mean()), 1), moves, subject, True)


def _response(titers: Titers) -> Response:
    return Response(*titers.log_bounds(), np.ones(len(titers.codes)))

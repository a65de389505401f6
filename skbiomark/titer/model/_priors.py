"""The weakly informative priors of `method="bayes"`. Scales are in log2 titer."""

from dataclasses import replace

import numpy as np

from ._basis import Basis
from ._effects import EffectDesign
from ._latent import LatentModel
from ._optimize import ParameterPrior

_DOUBLING = np.log(2)
_TYPICAL_TITER, _LEVEL_SD = 40, 10
# Per standard deviation of a covariate, and per doubling of a titer.
_COEF_SD = 2.5
_TYPICAL_SIGMA, _LOG_SIGMA_SD = 1.5, 1
_LOG_SHAPE_SD = 2
_EFFECT_SCALE = 2


def weakly_informative_prior(
    basis: Basis, is_gamma: bool, latent: LatentModel | None, design: EffectDesign | None
) -> ParameterPrior:
    parts = _regression(basis, 0 if latent is None else len(latent.centres), is_gamma, 0)
    if latent is not None:
        for earlier, centre in enumerate(latent.centres):
            parts += _regression(latent.basis, earlier, False, centre)
    if design is not None:
        # Bartlett's decomposition: each factor's covariance is Wishart, whatever its order.
        powers = np.zeros(design.entries.shape[1])
        for span in design.spans:
            for column in range(span.start, span.stop):
                powers[(design.entries == column).all(axis=0)] = span.stop - column
        entries = ParameterPrior.normal(np.eye(len(powers)), 0, _EFFECT_SCALE * _DOUBLING)
        parts.append(replace(entries, powers=powers))
    return ParameterPrior.join(parts)


def _regression(basis: Basis, n_slopes: int, is_gamma: bool, centre: float) -> list[ParameterPrior]:
    one = np.ones((1, 1))
    standardised = (basis.to_coef[1:, 1:] * basis.sds[:, None])[basis.kept]
    return [
        ParameterPrior.normal(one, np.log(_TYPICAL_TITER) - centre, _LEVEL_SD * _DOUBLING),
        ParameterPrior.normal(standardised, 0, _COEF_SD * _DOUBLING),
        ParameterPrior.normal(np.eye(n_slopes), 0, _COEF_SD),
        ParameterPrior.normal(one, 0, _LOG_SHAPE_SD)
        if is_gamma
        else ParameterPrior.normal(one, np.log(_TYPICAL_SIGMA * _DOUBLING), _LOG_SIGMA_SD),
    ]

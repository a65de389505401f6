"""The whole titer model: its data, its likelihood, and the search for the maximum."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._ext.titer.rows import TiterRows
from ._basis import Basis, Separation, find_separation
from ._effects import EffectDesign, Factor, FactorFit, Marginal
from ._fixed import ErrorFamily, Response, fit_fixed, separation_prior
from ._latent import LatentModel, Nodes
from ._optimize import Maximum, ParameterPrior, Point, maximize
from ._priors import weakly_informative_prior

LOG_2 = np.log(2)
# Quadrature nodes are laid again if the fit finds the integrands narrower than this share.
_RESOLUTION_LOSS = 0.85
_MAX_PLACEMENTS = 4
# Random effects with a smaller SD than this share of the residual one have none.
_NO_VARIANCE = 1e-3


@dataclass(frozen=True)
class TiterPredictors:
    """Coded covariates, the log bounds of covariates that are titers, and grouping factors."""

    covariates: Floats
    titers: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    factors: list[Factor] = field(default_factory=list)

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(
            self.covariates[rows],
            {name: (lower[rows], upper[rows]) for name, (lower, upper) in self.titers.items()},
            [replace(f, codes=f.codes[rows], columns=f.columns[rows]) for f in self.factors],
        )


@dataclass(frozen=True)
class TiterModel:
    """A fitted model. `parameters` are those of `TiterRows`, then those of `EffectDesign`."""

    basis: Basis
    is_gamma: bool
    parameters: Floats
    latent: LatentModel | None
    factor_fits: list[FactorFit]

    @property
    def n_slopes(self) -> int:
        return 0 if self.latent is None else len(self.latent.centres)

    @property
    def dispersion_at(self) -> int:
        return self.basis.size + self.n_slopes

    @property
    def slopes(self) -> Floats:
        return self.parameters[self.basis.size : self.dispersion_at]

    @property
    def family(self) -> ErrorFamily:
        return ErrorFamily(self.is_gamma, self.parameters[self.dispersion_at])

    @property
    def to_coef(self) -> Floats:
        """From the parameters to the intercept, coefficients and titers' slopes, in log2."""
        n_plain, size = self.basis.to_coef.shape
        matrix = np.zeros((n_plain + self.n_slopes, len(self.parameters)))
        matrix[:n_plain, :size] = self.basis.to_coef / LOG_2
        if self.latent is not None:
            matrix[n_plain:, size : self.dispersion_at] = np.eye(self.n_slopes)
            matrix[0, size : self.dispersion_at] = -self.latent.centres / LOG_2
        return matrix

    def at(self, parameters: Floats) -> Self:
        model = replace(self, parameters=parameters)
        if self.latent is None:
            return model
        own = parameters[self.dispersion_at + 1 :]
        return replace(model, latent=self.latent.moved(own, model.slopes, model.family))


@dataclass(frozen=True)
class TiterLikelihood:
    """The training rows, ready to evaluate."""

    response: Response
    matrix: Floats
    design: EffectDesign | None
    latent_matrix: Floats | None = None
    nodes: Nodes | None = None

    def rows(self, **tables: float) -> TiterRows:
        latent = None if self.nodes is None else (self.latent_matrix, *self.nodes[:3])
        return self.response.rows(self.matrix, latent, **tables)

    def objective(self, n_nodes: int | None) -> Any:
        """Return a `Marginal` if there are random effects, or else a plain function."""
        if self.design is not None:
            count = self.design.n_nodes(n_nodes)
            return Marginal(
                self.rows(uses=3 + 2 * count**self.design.largest.size), self.design, count
            )
        rows = self.rows()
        return lambda at: Point(*rows.value_and_gradient()) if rows.set_parameters(at) else None


@dataclass(frozen=True)
class TiterFit:
    """`unbounded` holds, by flag, directions of the coefficients that the data do not bound.

    They are columns over the intercept and the ordinary covariates, of about one SD of the linear
    predictor. "separated" ones come from the response, and "prior" ones from `separated_titers`.
    """

    model: TiterModel
    maximum: Maximum
    likelihood: TiterLikelihood
    prior: ParameterPrior | None
    unbounded: dict[str, Floats]
    separated_titers: list[str]


def fit_model(
    predictors: TiterPredictors,
    response: Response,
    n_nodes: int | None = None,
    has_prior: bool = False,
) -> TiterFit:
    """Maximise the likelihood or, with `has_prior`, the posterior under Laplace's method."""
    response.check_informative()
    basis, matrix = Basis.learn(predictors.covariates, response.weight)
    separation = find_separation(matrix, response.lower, response.upper)
    design = EffectDesign.build(predictors.factors) if predictors.factors else None
    likelihood, columns, latent = TiterLikelihood(response, matrix, design), matrix, None
    latent_separations: list[Separation | None] = []
    if predictors.titers:
        latent, latent_matrix, expected, latent_separations = _start_latent(predictors, response)
        likelihood = replace(likelihood, latent_matrix=latent_matrix)
        columns = np.hstack([matrix, expected])
    maximum = fit_fixed(columns, response, separation)
    model = TiterModel(basis, response.is_gamma, maximum.parameters, latent, [])
    priors = [separation_prior(separation, len(maximum.parameters))]
    start = [maximum.parameters]
    if latent is not None:
        start += latent.parameters
        priors += map(separation_prior, latent_separations, map(len, latent.parameters))
    if design is not None:
        start.append(design.start(0.6 * model.family.sd))
        priors.append(ParameterPrior.flat(len(start[-1])))
    model, prior = model.at(np.concatenate(start)), None
    if len(start) > 1 or has_prior:
        prior = ParameterPrior.join(priors)
        if has_prior:
            prior = prior.times(weakly_informative_prior(basis, response.is_gamma, latent, design))
        model, maximum, likelihood = _maximize_jointly(
            model, likelihood, predictors, prior, 1 if has_prior else n_nodes
        )
    unbounded = _unbounded(model, separation, latent_separations)
    titers = [name for name, s in zip(predictors.titers, latent_separations, strict=True) if s]
    return TiterFit(model, maximum, likelihood, prior, unbounded, titers)


def _unbounded(
    model: TiterModel, separation: Separation | None, of_titers: list[Separation | None]
) -> dict[str, Floats]:
    found = {}
    if model.latent is not None and any(of_titers):
        # A group's coefficient makes up for wherever the prior puts its latent covariate.
        directions = np.hstack([each.directions for each in of_titers if each])
        found["prior"] = model.latent.basis.to_coef[: len(model.basis.to_coef)] @ directions
    if separation is not None:
        found["separated"] = model.basis.to_coef @ separation.directions
    return found


def _start_latent(
    predictors: TiterPredictors, response: Response
) -> tuple[LatentModel, Floats, Floats, list[Separation | None]]:
    titers = [
        Response(*bounds, response.weight, name=f"column {name}")
        for name, bounds in predictors.titers.items()
    ]
    effect_fits, offsets = [], []
    if predictors.factors:
        # A subject's other titers say much about one below the limit. Its own must not count twice.
        for titer in titers:
            fit = fit_model(replace(predictors, titers={}), titer, n_nodes=1)
            marginal = fit.likelihood.objective(1)
            marginal.find_modes(fit.model.parameters)
            effect_fits.append(fit.model.factor_fits)
            offsets.append(marginal.offsets_without_own_row())
    return LatentModel.start(
        np.column_stack([predictors.covariates, *offsets]), titers, effect_fits
    )


def _maximize_jointly(
    model: TiterModel,
    likelihood: TiterLikelihood,
    predictors: TiterPredictors,
    prior: ParameterPrior,
    n_nodes: int | None,
) -> tuple[TiterModel, Maximum, TiterLikelihood]:
    response = likelihood.response
    for _ in range(_MAX_PLACEMENTS):
        placed = model.latent
        if placed is not None:
            likelihood = replace(likelihood, nodes=_nodes(placed, likelihood, predictors))
        objective = likelihood.objective(n_nodes)
        difference = 1e-5 * min(1, model.family.spread)
        maximum = maximize(objective, model.parameters, prior, response.weight.mean(), difference)
        response.check_spread(maximum, model.dispersion_at)
        model = model.at(maximum.parameters)
        if placed is None or model.latent is None:
            break
        if (model.latent.resolution > _RESOLUTION_LOSS * placed.resolution).all():
            break
    if likelihood.design is not None:
        parameters = model.parameters.copy()
        entries = parameters[objective.rows.n_parameters :]
        if not prior.powers.any():
            entries[np.abs(entries) < _NO_VARIANCE * model.family.sd] = 0
        objective.find_modes(parameters)
        model = replace(model, parameters=parameters, factor_fits=objective.factor_fits())
    return model, maximum, likelihood


def _nodes(latent: LatentModel, likelihood: TiterLikelihood, predictors: TiterPredictors) -> Nodes:
    assert likelihood.latent_matrix is not None
    return latent.nodes(likelihood.latent_matrix, list(predictors.titers.values()))


def mean_log2_titers(
    model: TiterModel, likelihood: TiterLikelihood, predictors: TiterPredictors
) -> Floats:
    """The mean of each titer covariate's latent values, given their intervals."""
    if model.latent is None:
        return np.empty(0)
    nodes, weight = _nodes(model.latent, likelihood, predictors), likelihood.response.weight
    shares = np.exp(nodes.log_shares()) * weight[nodes.row] / weight.sum()
    return (shares @ nodes.values + model.latent.centres) / LOG_2


def reported_log_likelihood(
    value: float, model: TiterModel, likelihood: TiterLikelihood, predictors: TiterPredictors
) -> float:
    """Make the kernel's value that of the titers themselves, given all covariates."""
    response = likelihood.response
    is_exact = response.lower == response.upper
    value -= response.weight[is_exact] @ response.lower[is_exact]
    if model.latent is not None:
        nodes = _nodes(model.latent, likelihood, predictors)
        value -= response.weight @ nodes.log_sum(nodes.log_prior)
    return float(value)

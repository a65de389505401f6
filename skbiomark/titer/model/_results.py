"""Fit by either method, and put the result in the user's names and units."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ..._core.arrays import Floats, Positions
from ..._core.mcmc.chains import Targets
from ..._core.mcmc.draws import warn_about_sampling
from ..._core.messages import name_some, warn_user
from ._bayes import N_DRAWS, N_WARMUP, TiterDraws, sample_posterior
from ._effects import EffectDesign
from ._fixed import Response
from ._inference import PosteriorInference, WaldInference
from ._inputs import TiterLayout
from ._model import (
    LOG_2,
    TiterFit,
    TiterModel,
    TiterPredictors,
    fit_model,
    mean_log2_titers,
    reported_log_likelihood,
)


@dataclass(frozen=True)
class Method:
    """`seed` is None for maximum likelihood."""

    n_nodes: int | None
    seed: int | None
    max_draws: int
    n_jobs: int | None

    @property
    def targets(self) -> Targets:
        return Targets(N_WARMUP, N_DRAWS, self.max_draws)


@dataclass(frozen=True)
class TiterResult:
    """`flags` has a word or nothing for each term. `spreads` is sigma or the shape, then SDs.

    `unbounded` is that of `TiterFit`, with the directions that aliased columns leave open.
    """

    layout: TiterLayout
    model: TiterModel
    inference: WaldInference | PosteriorInference
    posterior: TiterDraws | None
    spreads: Floats
    log_likelihood: float
    flags: list[str]
    unbounded: dict[str, Floats]
    titer_means: Floats
    separated_titers: list[str]
    converged: bool
    n_iterations: int

    @classmethod
    def fit(
        cls,
        layout: TiterLayout,
        predictors: TiterPredictors,
        response: Response,
        method: Method,
        clusters: Positions | None = None,
    ) -> Self:
        fit = fit_model(predictors, response, method.n_nodes, method.seed is not None)
        model, value, converged = fit.model, fit.maximum.log_likelihood, fit.maximum.converged
        describe = partial(_describe, layout, model, fit.likelihood.design)
        posterior, reported = None, describe(model.parameters[None])[0]
        inference: WaldInference | PosteriorInference
        if method.seed is None:
            inference = WaldInference.of(fit, predictors, clusters)
        else:
            names = [*layout.terms, *_spread_names(layout, model)]
            posterior = sample_posterior(
                fit, describe, names, method.targets, method.seed, method.n_jobs
            )
            model, converged = posterior.model, posterior.draws.converged
            value = fit.likelihood.objective(method.n_nodes)(model.parameters).value
            draws = posterior.draws.pooled
            size, reported = len(layout.terms), draws.mean(axis=0)
            inference = PosteriorInference(draws[:, :size], draws[:, size])
        unbounded = dict(fit.unbounded)
        if not model.basis.kept.all():
            columns, weight = predictors.covariates, response.weight
            unbounded["aliased"] = model.basis.aliased_directions(columns, weight)
        return cls(
            layout,
            model,
            inference,
            posterior,
            reported[len(layout.terms) :],
            reported_log_likelihood(value, model, fit.likelihood, predictors),
            _flags(fit),
            unbounded,
            mean_log2_titers(model, fit.likelihood, predictors),
            fit.separated_titers,
            converged,
            fit.maximum.n_iterations,
        )

    @property
    def n_parameters(self) -> int:
        sizes = [len(grouping.terms) for grouping in self.layout.groupings]
        return self.model.dispersion_at + 1 + sum(size * (size + 1) // 2 for size in sizes)

    @property
    def singular(self) -> list[Any]:
        """The grouping columns whose effects lack variance in some direction."""
        pairs = zip(self.layout.groupings, self.model.factor_fits, strict=True)
        return [g.name for g, fit in pairs if np.linalg.matrix_rank(fit.covariance) < len(g.terms)]

    def table(self, level: float, **counts: int) -> pd.DataFrame:
        order = self.layout.order
        columns = {name: values[order] for name, values in self.inference.columns(level).items()}
        flags = np.array(self.flags)[order]
        columns["se"][flags == "aliased"] = np.nan
        for name in ("lower", "upper", "p_value"):
            columns[name][flags != ""] = np.nan
        index = pd.Index(self.layout.terms, name="term")[order]
        return pd.DataFrame({**columns, "flag": flags, **counts}, index)

    def random_tables(self) -> tuple[dict[Any, pd.DataFrame], dict[Any, pd.DataFrame]]:
        """Each factor's covariance, and its levels' effects, in log2 titer."""
        covariances, effects = {}, {}
        for grouping, fit in zip(self.layout.groupings, self.model.factor_fits, strict=True):
            to_user, terms = grouping.to_user / LOG_2, grouping.terms
            covariances[grouping.name] = pd.DataFrame(
                to_user @ fit.covariance @ to_user.T, terms, terms
            )
            effects[grouping.name] = pd.DataFrame(fit.means @ to_user.T, grouping.levels, terms)
        return covariances, effects

    def datatree(self) -> Any:
        assert self.posterior is not None
        layout, values = self.layout, self.posterior.draws.values
        order, spreads = layout.order[1:], _spread_names(layout, self.model)
        variables: dict[str, Any] = {
            "intercept": values[..., 0],
            "coef": (["term"], values[..., order]),
        }
        coords: dict[str, Any] = {"term": [layout.terms[at] for at in order]}
        for at, name in enumerate(spreads, len(layout.terms)):
            variables[name] = values[..., at]
        for grouping, draws in zip(layout.groupings, self.posterior.effects, strict=True):
            name = str(grouping.name)
            dims = [f"{name}_level", f"{name}_term"]
            variables[f"{name}_effect"] = dims, draws @ grouping.to_user.T / LOG_2
            coords |= {dims[0]: grouping.levels.to_numpy(), dims[1]: grouping.terms}
        return self.posterior.draws.to_datatree(variables, coords)

    def _flagged(self, flag: str) -> list[str]:
        return [
            term for term, own in zip(self.layout.terms, self.flags, strict=True) if own == flag
        ]

    def warn(self) -> None:
        say = partial(warn_user, category=ConvergenceWarning)
        if names := self._flagged("aliased"):
            say(
                f"The effects of {name_some(names)} cannot be estimated and are set to 0: they "
                "are constant, or collinear with earlier columns.",
                category=UserWarning,
            )
        if names := self._flagged("separated"):
            say(
                f"The data do not bound the coefficients of {name_some(names)}, as when a group "
                "lies wholly below or above the limit. A weak prior keeps them finite; summary() "
                "flags them as separated and gives them no interval."
            )
        if self.separated_titers:
            say(
                f"In {name_some(self.separated_titers, quote=False)}, a group lies wholly below or "
                "above the limit, so a weak prior decides how far. That decides the group's "
                "coefficient too: summary() flags it as 'prior' and gives it no interval."
            )
        if self.singular:
            say(
                f"The random effects by {name_some(self.singular)} are estimated to have zero "
                "variance, or perfect correlation. The coefficients are those of the simpler "
                "model that this leaves.",
                category=UserWarning,
            )
        if self.posterior is None:
            if not self.converged:
                say("The likelihood did not reach its maximum. Do not rely on this fit.")
            return
        runs = {"the titer model": self.posterior.draws}
        warn_about_sampling(runs, "Drop random effects that have few levels.")


def _flags(fit: TiterFit) -> list[str]:
    basis = fit.model.basis
    flags = [""] * (len(basis.to_coef) + fit.model.n_slopes)
    for flag, directions in fit.unbounded.items():
        for term in np.flatnonzero(basis.involved(directions)):
            flags[term] = flag
    for column in np.flatnonzero(~basis.kept):
        flags[1 + column] = "aliased"
    return flags


def _spread_names(layout: TiterLayout, model: TiterModel) -> list[str]:
    sds = [f"sd[{name}]" for grouping in layout.groupings for name in grouping.sd_names]
    return ["shape" if model.is_gamma else "sigma", *sds]


def _describe(
    layout: TiterLayout, model: TiterModel, design: EffectDesign | None, draws: Floats
) -> Floats:
    """The coefficients and the quantities of `_spread_names`, for each row of parameters."""
    dispersion = np.exp(draws[:, model.dispersion_at]) / (1 if model.is_gamma else LOG_2)
    # BLAS rounds differently by batch size, and how draws are batched depends on timing.
    columns = [(draws[:, None, :] * model.to_coef).sum(axis=2), dispersion]
    if design is not None:
        roots = design.root(draws[:, -design.entries.shape[1] :])
        for grouping, span in zip(layout.groupings, design.spans, strict=True):
            columns.append(np.linalg.norm(grouping.to_user @ roots[:, span, span], axis=2) / LOG_2)
    return np.column_stack(columns)

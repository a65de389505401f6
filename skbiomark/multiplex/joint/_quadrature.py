"""Each sample's posterior log concentration, by quadrature under draws of its plates' curves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..._core.arrays import Floats
from ..._ext.multiplex.assay import sample_log_likelihood
from ._plates import Points

_N_NODES, _N_REFINEMENTS, _N_SCOUTS = 72, 3, 6
# Nodes follow the density to this power, which keeps some in the tails and on minor modes.
_TEMPERING = 0.25
# This share of samples may come from far outside the population, so that wells are believed
# even when they contradict it.
_STRAY_SHARE = 0.005


@dataclass(frozen=True)
class Population:
    """A normal law of log concentration, with a few strays. Fields broadcast over samples."""

    mean: Floats | float
    sd: Floats | float

    @property
    def stray_sd(self) -> Floats | float:
        return 2 * self.sd + 2

    def log_density(self, nodes: Floats) -> Floats:
        squares = (nodes - self.mean) ** 2 / 2
        return (
            np.logaddexp(
                np.log((1 - _STRAY_SHARE) / self.sd) - squares / self.sd**2,
                np.log(_STRAY_SHARE / self.stray_sd) - squares / self.stray_sd**2,
            )
            - np.log(2 * np.pi) / 2
        )


@dataclass(frozen=True)
class ConcentrationPosterior:
    """A row per sample: increasing `nodes`, and each one's `mass` by the trapezoid rule.

    `log_evidence` is the log density of the signals, less the errors' normalising constants.
    """

    nodes: Floats
    mass: Floats
    log_evidence: Floats

    @cached_property
    def mean(self) -> Floats:
        return (self.mass * self.nodes).sum(axis=1)

    @property
    def variance(self) -> Floats:
        return (self.mass * (self.nodes - self.mean[:, None]) ** 2).sum(axis=1)

    def quantiles(self, probs: Floats) -> Floats:
        density = self.mass / _widths(self.nodes)
        steps = (density[:, 1:] + density[:, :-1]) * np.diff(self.nodes)
        return _inverse_cdf(self.nodes, steps, probs)

    def reweighted(self, log_ratio: Floats) -> Self:
        """The posterior under a prior that is exp(log_ratio) times the present one."""
        largest = log_ratio.max(axis=1, keepdims=True)
        mass = self.mass * np.exp(log_ratio - largest) + 1e-300
        total = mass.sum(axis=1, keepdims=True)
        return type(self)(
            self.nodes, mass / total, self.log_evidence + (largest + np.log(total))[:, 0]
        )


@dataclass(frozen=True)
class Quadrature:
    """The unknowns' points, on plates with these frames."""

    frames: Floats
    points: Points
    df: float

    def posterior(
        self, draws: Floats, prior: Population, span: tuple[float, float]
    ) -> ConcentrationPosterior:
        """Integrate on nodes refined for each sample. `span` is the standards' log range."""
        points = self.points
        least, most = np.full((2, points.sample.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(least, points.sample, span[0] - points.offset - 4)
        np.maximum.at(most, points.sample, span[1] - points.offset + 5)
        reach = 4 * prior.stray_sd
        ends = (
            np.minimum(least, np.ravel(prior.mean - reach)),
            np.maximum(most, np.ravel(prior.mean + reach)),
        )
        even = np.linspace(*ends, _N_NODES - 12, axis=1)
        typical = (
            prior.mean + prior.sd * ndtri((np.arange(12) + 0.5) / 12) + np.zeros((len(even), 1))
        )
        nodes = np.sort(np.hstack([even, typical]))
        scouts = np.ascontiguousarray(draws[:, :: max(draws.shape[1] // _N_SCOUTS, 1)])
        for _ in range(_N_REFINEMENTS):
            height = (self.on_nodes(scouts, prior, nodes).mass / _widths(nodes)) ** _TEMPERING
            steps = np.maximum(height[:, 1:], height[:, :-1]) * np.diff(nodes)
            probs = np.linspace(0.001, 0.999, _N_NODES)
            nodes = _inverse_cdf(nodes, steps, probs)
        return self.on_nodes(draws, prior, nodes)

    def on_nodes(self, draws: Floats, prior: Population, nodes: Floats) -> ConcentrationPosterior:
        """Normalise under each draw, then average: a new sample does not refit the curve."""
        mass = sample_log_likelihood(self.frames, draws, self.points, nodes, self.df)
        mass += (prior.log_density(nodes) + np.log(_widths(nodes)))[:, None]
        largest = mass.max(axis=2)
        mass -= largest[:, :, None]
        total = np.exp(mass, out=mass).sum(axis=2)
        evidence = np.logaddexp.reduce(largest + np.log(total), axis=1) - np.log(draws.shape[1])
        return ConcentrationPosterior(
            nodes, np.einsum("sd,sdn->sn", 1 / total, mass) / draws.shape[1], evidence
        )


def _widths(nodes: Floats) -> Floats:
    padded = np.hstack([nodes[:, :1], nodes, nodes[:, -1:]])
    return np.maximum(padded[:, 2:] - padded[:, :-2], 1e-12) / 2


def _inverse_cdf(nodes: Floats, steps: Floats, probs: Floats) -> Floats:
    cumulative = np.zeros_like(nodes)
    np.cumsum(steps / steps.sum(axis=1, keepdims=True), axis=1, out=cumulative[:, 1:])
    return np.array([np.interp(probs, c, x) for c, x in zip(cumulative, nodes, strict=True)])

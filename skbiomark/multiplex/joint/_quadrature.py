"""Each sample's posterior log concentration, by quadrature under draws of its plates' curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.arrays import Floats
from ..._ext.multiplex.assay import sample_log_likelihood
from ._plates import Points
from ._sample_prior import SamplePrior

_N_NODES, _N_REFINEMENTS, _N_SCOUTS = 72, 2, 6
# Nodes follow the density to this power, which keeps some in the tails and on minor modes.
_TEMPERING = 0.25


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

    def quantiles(self, probs: Floats) -> Floats:
        density = self.mass / _widths(self.nodes)
        steps = (density[:, 1:] + density[:, :-1]) * np.diff(self.nodes)
        return _inverse_cdf(self.nodes, steps, probs)


@dataclass(frozen=True)
class Quadrature:
    """The unknowns' points, on plates with these frames."""

    frames: Floats
    points: Points
    df: float

    def posterior(self, draws: Floats, prior: SamplePrior) -> ConcentrationPosterior:
        """Integrate on nodes refined for each sample."""
        nodes = prior.landmarks()
        scouts = np.ascontiguousarray(draws[:, :: max(draws.shape[1] // _N_SCOUTS, 1)])
        for _ in range(_N_REFINEMENTS):
            height = (self.on_nodes(scouts, prior, nodes).mass / _widths(nodes)) ** _TEMPERING
            steps = np.maximum(height[:, 1:], height[:, :-1]) * np.diff(nodes)
            probs = np.linspace(0.001, 0.999, _N_NODES)
            nodes = _inverse_cdf(nodes, steps, probs)
        return self.on_nodes(draws, prior, nodes)

    def on_nodes(self, draws: Floats, prior: SamplePrior, nodes: Floats) -> ConcentrationPosterior:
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

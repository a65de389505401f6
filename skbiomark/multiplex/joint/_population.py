"""The law of log concentration among samples: its prior, and its draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from ..._core.arrays import Floats, Positions

# These are as in _ext/multiplex/assay_population.pxd.
N_COMPONENTS = 5
WEIGHT, OFFSET, SD, COUNT, PER_COMPONENT = range(5)

# The sum of the weights' Dirichlet parameters. After n samples, the next one opens a component
# with a chance of about this over n.
_CONCENTRATION = 0.15
# For prediction, components that hold no samples yet are one normal with this much more spread.
_STRAY_SD = 4.0
_N_PREDICTIVE_DRAWS = 400


@dataclass(frozen=True)
class PopulationModel:
    """The regression and its priors, as the kernels take them."""

    design: Floats
    group: Positions
    n_groups: int
    subject: Positions
    n_subjects: int
    coef_mean: Floats
    coef_precision: Floats
    concentration: float = _CONCENTRATION
    offset_scale: float = 1.5
    subject_prior_sd: float = 1.5

    def first_guess(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Return a position that suits these rough log concentrations.

        The first component is wide, and two more lie among the samples at random.
        """
        coef = np.linalg.solve(
            self.design.T @ self.design + self.coef_precision,
            self.design.T @ values + self.coef_precision @ self.coef_mean,
        )
        residuals = values - self.design @ coef
        sd = np.sqrt((residuals @ residuals + 0.5) / (len(values) + 1))
        components = np.zeros((self.n_groups, N_COMPONENTS, PER_COMPONENT))
        components[:, :, WEIGHT], components[:, :, SD] = [0.01, 0.495, 0.495, 0, 0], sd
        components[:, 0, SD] = sd + _STRAY_SD
        components[:, 1:3, OFFSET] = np.quantile(residuals, rng.random((self.n_groups, 2)))
        return np.concatenate([coef, [sd, sd], components.ravel()])


@dataclass(frozen=True)
class Mixture:
    """Normal components, along the last axis."""

    weight: Floats
    centre: Floats
    sd: Floats

    @classmethod
    def of(cls, coef: Floats, components: Floats) -> Self:
        """A group's law, by draw. It is made of the components that hold samples."""
        weight = components[..., WEIGHT] * (components[..., COUNT] > 0)
        centre = coef[:, None] + components[..., OFFSET]
        return cls(weight / weight.sum(axis=1, keepdims=True), centre, components[..., SD])

    @property
    def mean(self) -> Floats:
        return np.einsum("dk,dk->d", self.weight, self.centre)

    @property
    def variance(self) -> Floats:
        squares = self.sd**2 + (self.centre - self.mean[:, None]) ** 2
        return np.einsum("dk,dk->d", self.weight, squares)

    def predictive(self, n_samples: int) -> Self:
        """The law of the next sample, as one mixture of many draws' components."""
        every = max(len(self.weight) // _N_PREDICTIVE_DRAWS, 1)
        weight, centre, sd = self.weight[::every], self.centre[::every], self.sd[::every]
        is_used, stray = weight > 0, _CONCENTRATION / (n_samples + _CONCENTRATION)
        return type(self)(
            np.append(weight[is_used] * (1 - stray) / len(weight), stray),
            np.append(centre[is_used], np.median(self.mean)),
            np.append(sd[is_used], np.sqrt(np.median(self.variance) + _STRAY_SD**2)),
        )

    def log_density(self, x: Floats) -> Floats:
        heights = np.exp(-np.minimum(((x[..., None] - self.centre) / self.sd) ** 2 / 2, 600))
        return np.log(heights @ (self.weight / self.sd) / np.sqrt(2 * np.pi))

    def exceeds(self, other: Self, subject_sd: Floats) -> Floats:
        """The chance, by draw, that a new subject from this law is above one from `other`."""
        weight = self.weight[:, :, None] * other.weight[:, None]
        draw, j, k = np.nonzero(weight)
        variance = self.sd[draw, j] ** 2 + other.sd[draw, k] ** 2 + 2 * subject_sd[draw] ** 2
        chance = ndtr((self.centre[draw, j] - other.centre[draw, k]) / np.sqrt(variance))
        return np.bincount(draw, weight[draw, j, k] * chance).astype(float)

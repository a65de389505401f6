"""An additive model of quantile indices and covariates, on validated arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats
from ..._core.design import Design, TermColumns
from ..._core.inputs.outcomes import Outcome
from .._inputs import Marker, MarkerPredictors
from ..solver._penalized import PenalizedFit, fit_penalized
from ..solver._weighted import weighted_quantiles
from ._terms import LinearTerm, SurfaceTerm, Term

_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True)
class Recipe:
    """An estimator's validated settings."""

    term: type[LinearTerm] | type[SurfaceTerm]
    basis: str
    sizes: tuple[int, ...]
    ties: str
    standardize: bool


@dataclass(frozen=True)
class IndexDesign:
    """All the work of a fit that does not depend on the outcome's values.

    `columns[k]` locates marker k among all the columns, which start with the covariates.
    """

    recipe: Recipe
    terms: list[Term]
    blocks: list[TermColumns]
    columns: list[slice]
    design: Design

    @classmethod
    def build(
        cls, recipe: Recipe, markers: list[Marker], predictors: MarkerPredictors, outcome: Outcome
    ) -> Self:
        terms, blocks, columns = [], [], []
        start = predictors.covariates.shape[1]
        for marker, quantiles in zip(markers, predictors.quantiles, strict=True):
            _refuse_constant(marker, quantiles)
            term, block = recipe.term.learn(
                quantiles, marker.grid, outcome.weight, recipe.basis, recipe.sizes
            )
            terms.append(term)
            blocks.append(block)
            columns.append(slice(start, start + block.columns.shape[1]))
            start = columns[-1].stop
        design = Design.assemble(
            [TermColumns(predictors.covariates), *blocks], outcome.weight, outcome.family != "cox"
        )
        return cls(recipe, terms, blocks, columns, design)

    def fit(self, outcome: Outcome) -> tuple["IndexModel", Floats]:
        """Return the model, and its indices of the training subjects on the link scale."""
        design = self.design
        fit = fit_penalized(design, outcome, self.recipe.ties)
        coef = self._coefficients([fit])
        indices, centre, spread = np.empty((len(outcome.weight), len(self.terms))), [], []
        for k in range(len(self.terms)):
            indices[:, k : k + 1], middle, width = self._training_index(k, coef, outcome.weight)
            centre.append(middle[0])
            spread.append(width[0])
        model = IndexModel(
            self.terms,
            self.columns,
            design.means,
            design.kept,
            fit,
            coef[:, 0],
            np.array(centre),
            np.array(spread),
        )
        return model, indices

    def biomarkers(
        self, new_columns: list[Floats], fits: list[PenalizedFit], weight: Floats
    ) -> Floats:
        """Return new subjects' biomarkers by fit, subject and marker."""
        coef, biomarkers = self._coefficients(fits), []
        for k, at in enumerate(self.columns):
            _, centre, spread = self._training_index(k, coef, weight)
            biomarkers.append((new_columns[k] @ coef[at] - centre) / spread)
        return np.transpose(biomarkers)

    def _coefficients(self, fits: list[PenalizedFit]) -> Floats:
        coef = np.zeros((len(self.design.kept), len(fits)))
        coef[self.design.kept] = np.array([f.coef for f in fits]).T[
            int(self.design.has_intercept) :
        ]
        return coef

    def _training_index(
        self, k: int, coef: Floats, weight: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Marker k's index, its centre and its spread, for each column of coefficients."""
        at = self.columns[k]
        index = self.blocks[k].columns @ coef[at]
        if self.recipe.standardize:
            return index, *median_and_spread(index, weight)
        return index, self.design.means[at] @ coef[at], np.ones(coef.shape[1])


@dataclass(frozen=True)
class IndexModel:
    """A fitted model. `means`, `kept` and `coef` run over the covariates' and markers' columns."""

    terms: list[Term]
    columns: list[slice]
    means: Floats
    kept: np.ndarray
    fit: PenalizedFit
    coef: Floats
    centre: Floats
    spread: Floats

    @property
    def has_intercept(self) -> bool:
        return self.fit.baseline is None

    def indices(self, quantiles: list[Floats]) -> Floats:
        """Each marker's part of the linear predictor, up to a constant."""
        parts = zip(self.terms, quantiles, self.columns, strict=True)
        return np.column_stack([term.columns(q) @ self.coef[at] for term, q, at in parts])

    def biomarkers(self, quantiles: list[Floats]) -> Floats:
        """The centred and scaled indices, rising with risk."""
        return (self.indices(quantiles) - self.centre) / self.spread

    def linear_predictor(self, predictors: MarkerPredictors) -> Floats:
        offset = (self.fit.coef[0] if self.has_intercept else 0) - self.means @ self.coef
        adjustment = predictors.covariates @ self.coef[: self.columns[0].start]
        return self.indices(predictors.quantiles).sum(axis=1) + adjustment + offset


def intensity_signs(
    markers: list[Marker], quantiles: list[Floats], indices: Floats, weight: Floats
) -> Floats:
    """Return the signs that make each index rise with its marker's median intensity."""
    signs = np.ones(len(markers))
    for k, (marker, values) in enumerate(zip(markers, quantiles, strict=True)):
        position = np.interp(0.5, marker.grid, np.arange(len(marker.grid)))
        below, above = values[:, int(position)], values[:, int(np.ceil(position))]
        intensity = below + position % 1 * (above - below)
        if (intensity == intensity[0]).all():
            intensity = values.mean(axis=1)
        if (weight * (intensity - weight @ intensity / weight.sum())) @ indices[:, k] < 0:
            signs[k] = -1
    return signs


def median_and_spread(columns: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return each column's median, and its IQR or, if that is 0, its standard deviation."""
    if columns.shape[1] > 2 and (weight == 1).all():
        quartiles = np.quantile(columns, _QUARTILES, axis=0)
    else:
        quartiles = np.array([weighted_quantiles(c, weight, _QUARTILES) for c in columns.T]).T
    share, iqr = weight / weight.sum(), quartiles[2] - quartiles[0]
    deviation = np.sqrt(share @ (columns - share @ columns) ** 2)
    # Equal quantile functions can give indices that differ in the last digit.
    return quartiles[1], np.where(iqr > 1e-9 * deviation, iqr, deviation + (deviation == 0))


def _refuse_constant(marker: Marker, quantiles: Floats) -> None:
    if len(quantiles) == 1:
        raise ValueError("Cannot fit 1 sample: X needs a row for each of many subjects.")
    if (quantiles == quantiles[0]).all():
        raise ValueError(
            f"The quantiles of marker {marker.name!r} are the same for every subject, up to "
            f"p = {marker.grid[-1]:g}. If few cells express it, use a higher grid, such as "
            "probs=np.linspace(0.95, 0.999, 19)."
        )

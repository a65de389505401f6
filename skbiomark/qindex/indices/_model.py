"""An additive model of quantile indices and covariates, on validated arrays."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from ..._core.arrays import Floats
from ..._core.design import Design, TermColumns
from ..._core.inputs.outcomes import Outcome
from ..._core.inputs.quantile_names import are_probabilities
from .._inputs import Marker, MarkerPredictors
from ..solver._penalized import PenalizedFit, fit_penalized
from ..solver._shrinkage import BlockDesign, ShrunkenFit, fit_shrunken
from ..solver._weighted import column_quantiles
from ._marker_term import MarkerTerm, Recipe

Fit: TypeAlias = PenalizedFit | ShrunkenFit

_QUARTILES = np.array([0.25, 0.5, 0.75])
# An IQR below this share of the standard deviation says that most subjects are nearly tied.
_LEAST_IQR = 0.25


@dataclass(frozen=True)
class IndexDesign:
    """All the work of a fit that does not depend on the outcome's values.

    `columns[k]` locates marker k among all the columns, which start with the covariates.
    """

    recipe: Recipe
    terms: list[MarkerTerm]
    blocks: list[TermColumns]
    columns: list[slice]
    design: Design | BlockDesign

    @classmethod
    def build(
        cls, recipe: Recipe, markers: list[Marker], predictors: MarkerPredictors, outcome: Outcome
    ) -> Self:
        if len(outcome.weight) == 1:
            raise ValueError("Cannot fit 1 sample: X needs a row for each of many subjects.")
        terms, blocks, columns = [], [], []
        start = predictors.covariates.shape[1]
        for marker, quantiles in zip(markers, predictors.quantiles, strict=True):
            term, block = MarkerTerm.learn(recipe, quantiles, marker.grid, outcome.weight)
            terms.append(term)
            blocks.append(block)
            columns.append(slice(start, start + block.columns.shape[1]))
            start = columns[-1].stop
        covariates, has_intercept = TermColumns(predictors.covariates), outcome.family != "cox"
        design: Design | BlockDesign
        # Unlike the smoothing solver, the shrinking one can fit a model that has no effects.
        if recipe.select or all(term.ordinary is None for term in terms):
            free = Design.assemble([covariates], outcome.weight, has_intercept)
            design = _block_design(free, terms, blocks)
        else:
            design = Design.assemble([covariates, *blocks], outcome.weight, has_intercept)
        return cls(recipe, terms, blocks, columns, design)

    def solve(self, outcome: Outcome) -> Fit:
        if isinstance(self.design, BlockDesign):
            return fit_shrunken(self.design, outcome, self.recipe.ties)
        return fit_penalized(self.design, outcome, self.recipe.ties)

    def fit(self, outcome: Outcome) -> tuple["IndexModel", Floats]:
        """Return the model, and its indices of the training subjects on the link scale."""
        design, fit = self.design, self.solve(outcome)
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

    def biomarkers(self, new_columns: list[Floats], fits: list[Fit], weight: Floats) -> Floats:
        """Return new subjects' biomarkers by fit, subject and marker."""
        coef, biomarkers = self._coefficients(fits), []
        for k, at in enumerate(self.columns):
            _, centre, spread = self._training_index(k, coef, weight)
            biomarkers.append((new_columns[k] @ coef[at] - centre) / spread)
        return np.transpose(biomarkers)

    def _coefficients(self, fits: list[Fit]) -> Floats:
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

    terms: list[MarkerTerm]
    columns: list[slice]
    means: Floats
    kept: np.ndarray
    fit: Fit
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


def _block_design(free: Design, terms: list[MarkerTerm], blocks: list[TermColumns]) -> BlockDesign:
    """A block is a marker's run of columns of one kind."""
    kinds = [term.kinds for term in terms]
    starts = np.concatenate([np.r_[True, each[1:] != each[:-1]] for each in kinds])
    matrix = np.hstack([free.matrix, *(block.columns for block in blocks)])
    return BlockDesign(free, matrix, np.cumsum(starts), np.concatenate(kinds))


def intensity_signs(
    markers: list[Marker], quantiles: list[Floats], indices: Floats, weight: Floats
) -> Floats:
    """Return the signs that make each index rise with its marker's median intensity."""
    signs = np.ones(len(markers))
    for k, (marker, values) in enumerate(zip(markers, quantiles, strict=True)):
        intensity = _intensity(marker, values)
        share = np.where(np.isnan(intensity), 0, weight)
        intensity[share == 0] = 0
        if (share * (share.sum() * intensity - share @ intensity)) @ indices[:, k] < 0:
            signs[k] = -1
    return signs


def _intensity(marker: Marker, values: Floats) -> Floats:
    """The median or, if that is constant or the curve is no quantile function, the mean."""
    position = np.interp(0.5, marker.grid, np.arange(len(marker.grid)))
    below, above = values[:, int(position)], values[:, int(np.ceil(position))]
    median = below + position % 1 * (above - below)
    varies = np.fmin.reduce(median) < np.fmax.reduce(median)
    return median if varies and are_probabilities(marker.grid) else values.mean(axis=1)


def median_and_spread(columns: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return each column's median, and its IQR or, if that is tiny, its standard deviation."""
    quartiles = column_quantiles(columns, weight, _QUARTILES)
    share, iqr = weight / weight.sum(), quartiles[2] - quartiles[0]
    deviation = np.sqrt(share @ (columns - share @ columns) ** 2)
    return quartiles[1], np.where(iqr > _LEAST_IQR * deviation, iqr, deviation + (deviation == 0))

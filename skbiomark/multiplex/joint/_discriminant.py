"""Predict groups from a panel whose analytes are correlated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import log_softmax, softmax

from ..._core.arrays import Floats, Positions
from ._regression import SampleDesign

_N_FOLDS = 20
_TEMPERATURES = np.linspace(0.025, 1.3, 52)
# The weight, in samples, that draws each coefficient to zero.
_RIDGE = 0.05


@dataclass(frozen=True)
class Discriminant:
    """Log concentrations as a multivariate t in each cell, correlated through a few factors.

    A cell is a group at a visit. Log-likelihoods are multiplied by `temperature`, which makes up
    for the noise in the other estimates.
    """

    centre: Floats
    coef: Floats
    sd: Floats
    correlation: Floats
    df: int
    sizes: Floats
    temperature: float = 1.0

    @classmethod
    def fit(cls, features: Floats, study: SampleDesign, n_visits: int) -> Self:
        """`features` has a column per analyte, and NaN where a sample has no reading."""
        cell, covariates, n_cells = study.group, study.covariates, len(study.group_names)
        full = cls.estimate(features, cell, covariates, n_cells)
        subject = np.arange(len(cell)) if study.subject is None else study.subject
        fold, held_out = _folds(subject, cell), np.zeros((len(cell), n_cells // n_visits))
        for k in np.unique(fold):
            test, train = fold == k, fold != k
            model = cls.estimate(features[train], cell[train], covariates[train], n_cells)
            held_out[test] = model.log_likelihoods(
                features[test], covariates[test], cell[test] % n_visits, n_visits
            )
        log_odds = (
            full.log_priors(cell % n_visits, n_visits) + _TEMPERATURES[:, None, None] * held_out
        )
        fit = log_softmax(log_odds, axis=2)[:, np.arange(len(cell)), cell // n_visits].sum(axis=1)
        return replace(full, temperature=float(softmax(fit) @ _TEMPERATURES))

    @classmethod
    def estimate(cls, features: Floats, cell: Positions, covariates: Floats, n_cells: int) -> Self:
        is_read, members = np.isfinite(features) * 1.0, np.eye(n_cells)[cell]
        centre = np.nansum(features, axis=0) / np.maximum(is_read.sum(axis=0), 1)
        values, design = np.nan_to_num(features - centre), np.hstack([members, covariates])
        gram = (design.T * is_read.T[:, None]) @ design + _RIDGE * np.eye(design.shape[1])
        coef = np.linalg.solve(gram, (values.T @ design)[:, :, None])[:, :, 0].T
        residuals = (values - design @ coef) * is_read
        sd = _cell_sds(members.T @ residuals**2, members.T @ is_read, covariates.shape[1])
        df = max(len(cell) - design.shape[1], 3)
        correlation = _factor_correlation(residuals / sd[cell], is_read, df)
        return cls(centre, coef, sd, correlation, df, members.sum(axis=0))

    def log_priors(self, visit: Positions, n_visits: int) -> Floats:
        return np.log(self.sizes.reshape(-1, n_visits).T + 0.01)[visit]

    def log_likelihoods(
        self, features: Floats, covariates: Floats, visit: Positions, n_visits: int
    ) -> Floats:
        """By sample and group, up to a constant. Analytes with no reading are integrated out."""
        cells = visit[:, None] + np.arange(0, len(self.sizes), n_visits)
        adjusted = features - self.centre - covariates @ self.coef[len(self.sizes) :]
        scores, log_sd = (adjusted[:, None] - self.coef[cells]) / self.sd[cells], np.log(self.sd)
        result, is_read = np.zeros(cells.shape), np.isfinite(features)
        for read in {row.tobytes(): row for row in is_read if row.any()}.values():
            rows = (is_read == read).all(axis=1)
            root = np.linalg.cholesky(self.correlation[read][:, read])
            white = solve_triangular(
                root, scores[rows][:, :, read].reshape(-1, read.sum()).T, lower=True
            )
            squares = (white**2).sum(axis=0).reshape(rows.sum(), -1)
            result[rows] = -(self.df + read.sum()) / 2 * np.log1p(squares / self.df)
            result[rows] -= (log_sd @ read)[cells[rows]]
        return result

    def probabilities(
        self, features: Floats, covariates: Floats, visit: Positions, n_visits: int
    ) -> Floats:
        evidence = self.log_likelihoods(features, covariates, visit, n_visits)
        return softmax(self.log_priors(visit, n_visits) + self.temperature * evidence, axis=1)


def _folds(subject: Positions, cell: Positions) -> Positions:
    """Deal the subjects out cell by cell, so that folds are balanced."""
    _, first, subject = np.unique(subject, return_index=True, return_inverse=True)
    return (np.argsort(np.argsort(cell[first], kind="stable")) % _N_FOLDS)[subject]


def _cell_sds(squares: Floats, counts: Floats, n_covariates: int) -> Floats:
    """By cell and analyte. Cells differ only as far as the whole panel shows that they do."""
    df = np.maximum(counts - 1, 0)
    common = (squares.sum(axis=0) + 0.01) / np.maximum(df.sum(axis=0) - n_covariates, 1)
    # The log of a variance has a variance of about 2 / df, and twice that in real cohorts.
    log_ratio, noise = np.log((squares / common + 1) / (df + 1)), 2 / (df + 1)
    spread = max(np.average(log_ratio**2 - noise, weights=df + 1), 0)
    return np.sqrt(common * np.exp(log_ratio * spread / (spread + 2 * noise)))


def _factor_correlation(scores: Floats, is_read: Floats, df: int) -> Floats:
    """Keep the factors that stand out from noise, and draw the other eigenvalues together."""
    size = scores.shape[1]
    products = scores.T @ scores / np.maximum(is_read.T @ is_read, 1) + 1e-3 * np.eye(size)
    values, vectors = np.linalg.eigh(_unit_diagonal(products))
    is_noise = values < (1 + np.sqrt(size / df)) ** 2
    values, trust = np.maximum(values, 0), df / (df + 10 * size)
    level = max(values[is_noise].mean(), 1 / df)
    values[is_noise] = trust * values[is_noise] + (1 - trust) * level
    return _unit_diagonal(vectors * values @ vectors.T)


def _unit_diagonal(covariance: Floats) -> Floats:
    sd = np.sqrt(covariance.diagonal())
    return covariance / np.outer(sd, sd)

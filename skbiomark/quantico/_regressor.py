"""The estimator: it validates, calls the sampler and reports."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.metrics import d2_pinball_score
from sklearn.utils.validation import check_is_fitted

from .._core.arrays import Floats, Positions
from .._core.crossfit import FoldsLike, Refit, cross_fit, make_folds
from .._core.docstrings import fill_docstrings
from .._core.inputs.columns import check_input_features, match_columns, record_columns
from .._core.inputs.outcomes import Outcome, read_outcome
from .._core.inputs.parameters import (
    Seed,
    check_choice,
    check_count,
    check_flag,
    check_fraction,
    check_number,
    draw_seed,
)
from .._core.inputs.quantile_names import quantile_name
from .._core.inputs.subjects import RepeatedIds, read_groups, read_table
from .._core.inputs.tables import ColumnLike, TableLike, as_table
from .._core.jobs import run_jobs
from .._core.mcmc.chains import N_CHAINS, Targets
from .._core.mcmc.draws import Draws, build_datatree, warn_about_sampling
from .._core.messages import name_some, warn_user
from ._glossary import QUANTICO_TERMS
from ._layout import SlopeLayout, SlopePredictors
from ._posterior import SlopePosterior, equal_tails
from ._prior import SpikeSlabPrior
from ._roles import LevelRoles
from ._sampling import N_DRAWS, N_WARMUP, Problem, run_quantile, watched_subjects
from ._selection import level2_effects, outside_whiskers

if TYPE_CHECKING:
    from xarray import DataTree
_MIN_SUBJECTS = 5
# `outliers` holds all subjects' slopes at once, so it takes only this many draws.
_OUTLIER_DRAWS = 500


@fill_docstrings(QUANTICO_TERMS)
class QuanticoRegressor(RegressorMixin, TransformerMixin, BaseEstimator):
    """Bayesian quantile regression with patient-specific slopes, selected at two levels.

    Each quantile of y is linear in the Level 1 columns. The intercept and the slopes are additive
    smooth functions of the Level 2 columns, and a patient's slope is 0 where it is below a
    threshold. Columns may be in any units.

    Parameters
    ----------
    quantiles : float or increasing sequence, default=0.5
        Each lies strictly between 0 and 1, and is fitted on its own.
    level1 : list of column names, optional
        By default, the columns that are not in `level2`.
    level2 : list of column names, or dict of such lists by Level 1 column, optional
        By default, the columns that `level1` leaves, or none if that is not given either. If
        both are given, other columns are not used.
    threshold : "sample", float or None, default="sample"
        The least slope that counts, in standard deviations of y per standard deviation of the
        column. A number fixes it, and None turns it off, which is the VCQRM model.
    threshold_mean : float, default=0.025
        The prior mean of a sampled threshold.
    laplace_scale : {"calibrate", "sample"}, default="calibrate"
        "calibrate" learns each subject's scale so that intervals have their nominal coverage.
        "sample" gives one scale a prior, which suits only errors that are asymmetric Laplace.
    linear_only : bool or list of Level 2 names, default=False
        Columns that get no nonlinear part. Categories and columns with under 10 distinct values
        never do.
    lognormal_cdf : bool or list of Level 1 names, default=False
        Positive columns to map to (0, 1) by a fitted log-normal distribution function. Their
        slopes are then per unit of that scale.
    max_draws : int, default=4000
        The cap on each of the four chains, which otherwise run until they converge.
    {cv, random_state, n_jobs}

    Attributes
    ----------
    quantiles_ : ndarray
        The quantiles that were fitted.
    level1_, level2_ : list
        The names of the slopes, with one per level of a category but the first, and of the
        Level 2 columns.
    threshold_, laplace_scale_ : Series
        Posterior means by quantile. The scale is a typical subject's, in the units of y.
    diagnostics_ : DataFrame
        `r_hat`, `ess_bulk` and `ess_tail` by quantile, for the fits of up to 25 subjects, the
        threshold and the scale.
    converged_ : bool
        Whether every quantile met its targets.
    n_subjects_ : int
        The number of training subjects.
    {n_features_in_, feature_names_in_}

    References
    ----------
    {quantico}

    Examples
    --------
    >>> from skbiomark.datasets import make_quantico
    >>> data = make_quantico(random_state=0)
    >>> model = QuanticoRegressor(quantiles=0.1, level1=data.level1).fit(data.X, data.y)
    >>> table = model.summary().loc[0.1]
    >>> table.index[table["lower"] > 0].tolist()
    ['T1', 'T2']
    """

    def __init__(
        self,
        *,
        quantiles: float | Sequence[float] = 0.5,
        level1: Sequence[Hashable] | None = None,
        level2: Sequence[Hashable] | Mapping[Hashable, Sequence[Hashable]] | None = None,
        threshold: str | float | None = "sample",
        threshold_mean: float = 0.025,
        laplace_scale: str = "calibrate",
        linear_only: bool | Sequence[Hashable] = False,
        lognormal_cdf: bool | Sequence[Hashable] = False,
        max_draws: int = 4000,
        cv: FoldsLike = 5,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.quantiles = quantiles
        self.level1 = level1
        self.level2 = level2
        self.threshold = threshold
        self.threshold_mean = threshold_mean
        self.laplace_scale = laplace_scale
        self.linear_only = linear_only
        self.lognormal_cdf = lognormal_cdf
        self.max_draws = max_draws
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: ColumnLike, groups: ColumnLike | None = None) -> Self:
        """Fit the model to all subjects. This never cross-fits; `fit_transform` does.

        Parameters
        ----------
        {X, y, groups}

        Returns
        -------
        self
            The fitted estimator.
        """
        table, labels = read_table(X, y=y, groups=groups)
        response = _read_response(y, labels)
        if len(table) < _MIN_SUBJECTS:
            raise ValueError(
                f"At least {_MIN_SUBJECTS} subjects are needed, got n_samples={len(table)}."
            )
        roles = LevelRoles.read(table.columns, self.level1, self.level2)
        layout = SlopeLayout.learn(table, roles, self.linear_only, self.lognormal_cdf)
        runs = self._sample(layout, table, response)
        self._repeated_ids = RepeatedIds.among(labels, read_groups(groups, labels))
        _warn_about_columns(layout, layout.predictors(table))
        _warn_about_tails(self.quantiles_, len(table))
        warn_about_sampling(runs)
        return self

    def fit_transform(
        self, X: TableLike, y: ColumnLike | None = None, groups: ColumnLike | None = None
    ) -> Floats:
        """Fit the model, and return out-of-fold slopes, so that none has seen its own outcome.

        This differs from ``fit(X, y).transform(X)`` unless ``cv=False``.

        Parameters
        ----------
        {X, y, groups}

        Returns
        -------
        ndarray
            A row per subject, and a column per Level 1 column and quantile.
        """
        table, labels = read_table(X, y=y, groups=groups)
        outcome, seed = read_outcome(y, labels, "gaussian"), draw_seed(self.random_state)
        if self.cv is False:
            return self.fit(table.set_axis(labels), outcome.response, groups)._mean_slopes(table)
        folds = make_folds(self.cv, table, labels, None, read_groups(groups, labels), seed)
        self.fit(table.set_axis(labels), outcome.response, groups)

        def prepare_fold(train: Positions, test: Positions) -> Refit[Outcome]:
            def slopes(known: Outcome) -> Floats:
                # The layout never saw y, and sharing it gives every fold the same columns.
                model = clone(self)
                warn_about_sampling(model._sample(self._layout, table.iloc[train], known.response))
                return model._mean_slopes(table.iloc[test])

            return lambda outcomes: [slopes(each) for each in outcomes]

        return cross_fit(prepare_fold, folds, [outcome])[0]

    def predict(self, X: TableLike) -> Floats:
        """Return the posterior mean of each quantile, sorted so that they never cross.

        There is a column per quantile, or a vector if `quantiles` is one number.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A row per subject.
        """
        predictors = self._predictors(X)
        return self._uncrossed([fit.mean_fitted(predictors) for fit in self._posteriors])

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> float:
        """Return the pinball D2, averaged over the quantiles.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            1 is perfect, and 0 is no better than a constant.
        """
        table, labels = read_table(X, y=y, sample_weight=sample_weight)
        outcome = read_outcome(y, labels, "gaussian", sample_weight)
        fitted = self.predict(table).reshape(len(table), -1).T
        scores = [
            d2_pinball_score(outcome.response, values, sample_weight=outcome.weight, alpha=quantile)
            for quantile, values in zip(self.quantiles_, fitted, strict=True)
        ]
        return float(np.mean(scores))

    def credible_band(
        self, X: TableLike, level: float = 0.95, simultaneous: bool = False
    ) -> tuple[Floats, Floats]:
        """Return `(lower, upper)` for each subject's quantiles, each shaped like `predict`.

        Parameters
        ----------
        {X, level}
        simultaneous : bool, default=False
            Whether `level` holds for all of a subject's quantiles at once, or for each.

        Returns
        -------
        tuple of ndarray
            The lower and the upper ends.
        """
        predictors = self._predictors(X)
        check_flag("simultaneous", simultaneous)
        self._check_independent_rows()
        # The quantiles' posteriors are independent, so their levels multiply.
        each = check_fraction("level", level) ** (1 / len(self.quantiles_) if simultaneous else 1)
        ends = [fit.summarise_fitted(predictors, equal_tails(each)) for fit in self._posteriors]
        lower, upper = np.swapaxes(ends, 0, 1)
        return self._uncrossed(lower), self._uncrossed(upper)

    def transform(self, X: TableLike) -> Floats:
        """Return each subject's posterior mean slopes, in the data's units, as ``T1@0.1``.

        Use it on new subjects. For the training subjects as features, `fit_transform` gives
        cross-fitted values.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A row per subject, and a column per Level 1 column and quantile.
        """
        return self._mean_slopes(X)

    def level1_probabilities(self, X: TableLike) -> pd.DataFrame:
        """Return the probability that each subject's slope is not 0, named as in `transform`.

        Parameters
        ----------
        {X}

        Returns
        -------
        DataFrame
            A row per subject, and a column per Level 1 column and quantile.
        """
        self._check_independent_rows()
        return self._by_slope(X, SlopePosterior.slope_probabilities)

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return each Level 1 column's slope, averaged over the training subjects.

        Parameters
        ----------
        {level}

        Returns
        -------
        DataFrame
            Indexed by `quantile` and `level1`: the posterior mean `estimate`, `se`, `lower`,
            `upper`, the `probability` that any subject has a slope, and `n_subjects`.
        """
        self._check_independent_rows()
        rows = [
            fit.describe_average_slope(slope, self._basis, level)
            for fit in self._posteriors
            for slope in range(1, len(self.level1_) + 1)
        ]
        index = pd.MultiIndex.from_product(
            [self.quantiles_, self.level1_], names=["quantile", "level1"]
        )
        return pd.DataFrame(rows, index).assign(n_subjects=self.n_subjects_)

    def slope_table(self, X: TableLike, *, level: float = 0.95) -> pd.DataFrame:
        """Return each subject's slopes with their credible intervals.

        Parameters
        ----------
        {X, level}

        Returns
        -------
        DataFrame
            `subject`, `quantile`, `level1`, `estimate`, `lower`, `upper`, and the `probability`
            that the slope is not 0.
        """
        self._check_independent_rows()
        table = as_table(X)
        basis = self._predictors(table).basis
        parts = [
            pd.DataFrame(
                {"subject": table.index.to_flat_index(), "quantile": quantile, "level1": name}
                | fit.describe_slope(slope, basis, check_fraction("level", level))
            )
            for slope, name in enumerate(self.level1_, 1)
            for quantile, fit in zip(self.quantiles_, self._posteriors, strict=True)
        ]
        return pd.concat(parts, ignore_index=True)

    def level2_table(self, fdr: float = 0.2, *, intercept: bool = False) -> pd.DataFrame:
        """Select the Level 2 columns that modify each slope.

        Parameters
        ----------
        fdr : float, default=0.2
            The Bayesian false discovery rate within each quantile. A pair is ranked by the
            larger of its two probabilities.
        intercept : bool, default=False
            Whether to include the effects on the intercept, as `level1` "(intercept)".

        Returns
        -------
        DataFrame
            `quantile`, `level1`, `level2`, `p_linear`, `p_nonlinear`, `kind`, `selected` and
            `n_subjects`. `kind` is "none" unless the pair is selected, "both" if both
            probabilities exceed 0.5, and otherwise "linear" or "nonlinear", by the larger.
        """
        self._check_independent_rows()
        parts = {
            quantile: level2_effects(
                self._layout, fit.inclusion, check_fraction("fdr", fdr), bool(intercept)
            )
            for quantile, fit in zip(self.quantiles_, self._posteriors, strict=True)
        }
        return _stack_quantiles(parts).assign(n_subjects=self.n_subjects_)

    def coefficient_function(
        self,
        level1: Hashable,
        level2: Hashable,
        *,
        values: ArrayLike | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return a slope as a function of one Level 2 column, the others' effects being average.

        Parameters
        ----------
        level1 : name
            One of `level1_`, or "(intercept)" for the fit with those columns at their origins.
        level2 : name
            One of `level2_`.
        values : sequence, optional
            Of the Level 2 column. By default its levels, or 100 points over its training range.
        {level}

        Returns
        -------
        DataFrame
            `quantile`, `value`, `estimate`, `lower`, `upper`, `probability` and `n_subjects`.
        """
        self._check_independent_rows()
        check_choice("level1", level1, self._layout.slope_names)
        check_choice("level2", level2, self.level2_)
        slope, position = self._layout.slope_names.index(level1), self.level2_.index(level2)
        if values is None:
            values = self._layout.level2[position].grid()
        points = pd.Series(values, name=level2).reset_index(drop=True)
        if points.empty:
            raise ValueError("values is empty.")
        basis = self._layout.basis_along(position, points)
        parts = {
            quantile: pd.DataFrame(
                {"value": points} | fit.describe_slope(slope, basis, check_fraction("level", level))
            )
            for quantile, fit in zip(self.quantiles_, self._posteriors, strict=True)
        }
        return _stack_quantiles(parts).assign(n_subjects=self.n_subjects_)

    def outliers(self, X: TableLike, *, whisker: float = 1.5) -> pd.DataFrame:
        """List the subjects whose slope lies beyond the whiskers of a box plot of all in `X`.

        A subject counts only if the rule also holds in most posterior draws, since the mean of a
        slope that is probably constant, or probably 0, still varies a little.

        Parameters
        ----------
        {X}
        whisker : float, default=1.5
            The whiskers' reach beyond the quartiles, in interquartile ranges.

        Returns
        -------
        DataFrame
            `subject`, `quantile`, `level1`, `slope`, the `median` slope, `side` ("low" or
            "high"), the `probability` of lying beyond that whisker, and `n_subjects`.
        """
        self._check_independent_rows()
        table, reach = as_table(X), check_number("whisker", whisker, closed="left")
        predictors, parts = self._predictors(table), []
        for quantile, fit in zip(self.quantiles_, self._posteriors, strict=True):
            few = fit.thinned(_OUTLIER_DRAWS)
            for slope, means in enumerate(fit.mean_slopes(predictors), 1):
                side = outside_whiskers(means, reach)
                sides = outside_whiskers(few.slope_draws(slope, predictors.basis), reach)
                probability = ((sides == side) & (side != 0)).mean(axis=0)
                columns = {
                    "subject": table.index.to_flat_index(),
                    "quantile": quantile,
                    "level1": self.level1_[slope - 1],
                    "slope": means,
                    "median": np.median(means),
                    "side": np.where(side > 0, "high", "low"),
                    "probability": probability,
                }
                parts.append(pd.DataFrame(columns)[probability > 0.5])
        return pd.concat(parts, ignore_index=True).assign(n_subjects=len(table))

    def to_datatree(self) -> "DataTree":
        """Return the draws for ArviZ, with every quantile thinned to the shortest one's length.

        Returns
        -------
        xarray.DataTree
            Its `posterior` has, by quantile, `fitted` for the subjects in `diagnostics_`,
            `threshold`, `laplace_scale`, and whether each `block` is `included`.
        """
        check_is_fitted(self)
        blocks, unit = self._layout.blocks, self._posteriors[0].unit
        shortest = min(run.draws.values.shape[1] for run in self._runs)
        values, included = [], []
        for run in self._runs:
            length = run.draws.values.shape[1]
            kept = np.arange(shortest) * length // shortest
            values.append(run.draws.values[:, kept])
            is_in = (run.coefs[:, blocks["offset"].to_numpy()] != 0).toarray()
            included.append(is_in.reshape(N_CHAINS, length, -1)[:, kept])
        outputs = np.stack(values, axis=2)
        centres = np.array([[fit.centre] for fit in self._posteriors])
        variables = {
            "fitted": (("quantile", "subject"), centres + unit * outputs[..., :-2]),
            "threshold": (("quantile",), outputs[..., -2]),
            "laplace_scale": (("quantile",), unit * outputs[..., -1]),
            "included": (("quantile", "block"), np.stack(included, axis=2)),
        }
        coords = {
            "quantile": self.quantiles_,
            "subject": np.asarray(self._watched),
            "block": self._layout.block_names(),
        }
        return build_datatree({"posterior": variables}, coords)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the columns of `transform`, by slope and then by quantile.

        Parameters
        ----------
        {input_features}

        Returns
        -------
        ndarray of str
            Names such as ``T1@0.1``.
        """
        check_input_features(self, input_features)
        names = [quantile_name(name, q) for name in self.level1_ for q in self.quantiles_]
        return np.array(names, dtype=object)

    def _sample(
        self, layout: SlopeLayout, table: pd.DataFrame, response: Floats
    ) -> dict[str, Draws]:
        """Set the fitted attributes, and return the draws by name."""
        quantiles = _read_quantiles(self.quantiles)
        check_choice("laplace_scale", self.laplace_scale, ("calibrate", "sample"))
        max_draws = check_count("max_draws", self.max_draws, 10)
        predictors, unit = layout.predictors(table), _spread_of(response)
        problem = Problem(
            response / unit,
            predictors,
            SpikeSlabPrior.on(layout.blocks),
            *_read_threshold(self.threshold, self.threshold_mean),
            calibrates=self.laplace_scale == "calibrate",
            watched=watched_subjects(predictors),
            targets=Targets(N_WARMUP, N_DRAWS, max_draws, r_hat=1.02, ess_tail=100),
        )
        # A quantile's stream depends on its value, so adding another leaves its draws alone.
        seed = draw_seed(self.random_state)
        jobs = [(problem, q, np.random.SeedSequence([seed, round(q * 1e10)])) for q in quantiles]
        runs = run_jobs(
            run_quantile, jobs, self.n_jobs, "QuanticoRegressor", problem.n_steps * len(jobs)
        )

        record_columns(self, table)
        self._layout, self._basis = layout, predictors.basis
        self._runs, self._watched = runs, table.index.to_flat_index()[problem.watched]
        self._posteriors = [SlopePosterior.of(run, layout, unit) for run in runs]
        self._is_vector = np.ndim(self.quantiles) == 0
        self.quantiles_, self.n_subjects_ = quantiles, len(table)
        self.level1_, self.level2_ = layout.slope_names[1:], layout.level2_names
        index = pd.Index(quantiles, name="quantile")
        means = np.array([run.draws.values[..., -2:].mean(axis=(0, 1)) for run in runs])
        self.threshold_ = pd.Series(means[:, 0], index, name="threshold")
        self.laplace_scale_ = pd.Series(means[:, 1] * unit, index, name="laplace_scale")
        outputs = [*(f"fitted[{label}]" for label in self._watched), "threshold", "laplace_scale"]
        self.diagnostics_ = pd.concat([run.draws.diagnostics for run in runs]).set_axis(
            pd.MultiIndex.from_product([quantiles, outputs], names=["quantile", "output"])
        )
        self.converged_ = all(run.draws.converged for run in runs)
        return {f"quantile {q:g}": run.draws for q, run in zip(quantiles, runs, strict=True)}

    def _check_independent_rows(self) -> None:
        check_is_fitted(self)
        self._repeated_ids.refuse("Fit one row per subject, such as the mean of its rows.")

    def _predictors(self, X: TableLike) -> SlopePredictors:
        check_is_fitted(self)
        return self._layout.predictors(match_columns(self, X, self._layout.used_columns))

    def _mean_slopes(self, X: TableLike) -> Floats:
        return self._by_slope(X, SlopePosterior.mean_slopes).to_numpy()

    def _by_slope(
        self, X: TableLike, summary: Callable[[SlopePosterior, SlopePredictors], Floats]
    ) -> pd.DataFrame:
        table = as_table(X)
        predictors = self._predictors(table)
        values = np.stack([summary(fit, predictors).T for fit in self._posteriors], axis=2)
        return pd.DataFrame(
            values.reshape(len(table), -1), table.index, self.get_feature_names_out()
        )

    def _uncrossed(self, by_quantile: Any) -> Floats:
        """Sorting never increases the error of increasing truths, nor loses them from a band."""
        values = np.sort(np.transpose(by_quantile), axis=1)
        return values[:, 0] if self._is_vector else values


def _read_response(y: Any, subjects: pd.Index) -> Floats:
    return read_outcome(y, subjects, "gaussian").response


def _spread_of(response: Floats) -> float:
    """A standard deviation that outliers cannot inflate: y is winsorised at 5% and 95%."""
    if not np.ptp(response):
        raise ValueError(f"y is {response[0]:g} for every subject, so there is nothing to fit.")
    winsorised = np.clip(response, *np.quantile(response, [0.05, 0.95]))
    # A normal variable keeps 91% of its standard deviation.
    return float(winsorised.std() / 0.91 if np.ptp(winsorised) else response.std())


def _read_quantiles(quantiles: Any) -> Floats:
    listed = [quantiles] if np.ndim(quantiles) == 0 else list(quantiles)
    values = np.array([check_fraction("Each of quantiles", value) for value in listed])
    if not len(values) or (np.diff(values.round(10)) <= 0).any():
        raise ValueError(f"quantiles must be a number or an increasing list, got {quantiles!r}.")
    return values


def _read_threshold(threshold: Any, mean: Any) -> tuple[float, bool]:
    """Return the threshold or its prior mean, and whether it is sampled."""
    if not isinstance(threshold, str):
        return (
            0.0 if threshold is None else check_number("threshold", threshold, closed="left")
        ), False
    if threshold != "sample":
        raise ValueError(f"threshold must be 'sample', a number or None, got {threshold!r}.")
    if not check_number("threshold_mean", mean, closed="left"):
        raise ValueError("threshold_mean must be positive. For no threshold, pass threshold=None.")
    return float(mean), True


def _stack_quantiles(parts: dict[float, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts, names=["quantile"]).reset_index(level=0).reset_index(drop=True)


def _warn_about_columns(layout: SlopeLayout, predictors: SlopePredictors) -> None:
    if constant := layout.constant_columns():
        warn_user(f"Constant columns have no effect: {name_some(constant)}.")
    if pairs := layout.repeated_columns(predictors):
        warn_user(
            f"These pairs of columns repeat each other, so they share one effect and its "
            f"probability: {name_some(pairs)}. Drop one of each.",
        )


def _warn_about_tails(quantiles: Floats, n_subjects: int) -> None:
    is_beyond = np.minimum(quantiles, 1 - quantiles) * n_subjects < 1 - 1e-9
    if is_beyond.any():
        warn_user(
            f"Of {n_subjects} subjects, less than one is expected beyond quantile "
            f"{name_some(quantiles[is_beyond])}, so that fit and its band are unreliable.",
        )

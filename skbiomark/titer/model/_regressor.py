"""The estimator: regression on titers as the intervals they are."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..._core.arrays import Floats, Positions
from ..._core.blas import single_threaded_blas
from ..._core.crossfit import FoldsLike, Refit, cross_fit, make_folds
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.columns import check_input_features, match_columns, record_columns
from ..._core.inputs.outcomes import OutcomeLike
from ..._core.inputs.parameters import Seed, check_choice, check_count, draw_seed
from ..._core.inputs.subjects import (
    names_a_subject,
    read_groups,
    read_sample_weight,
    read_table,
)
from ..._core.inputs.tables import ColumnLike, TableLike, as_pandas, label_codes
from ..._core.messages import count_of, warn_user
from .._glossary import TITER_TERMS
from ..formula._syntax import read_formula
from ..parsing._parse import check_ends, complete_rows, read_column_or_bounds, read_titers
from ..parsing._series import DilutionSeries, Titers, check_titer
from ..parsing._tally import TiterTally
from ._anova import anova
from ._dependence import unmodelled_repeats
from ._fixed import Response
from ._forecast import Forecast
from ._inputs import ColumnRoles, TiterLayout
from ._margins import contrasts, marginal_means
from ._model import LOG_2, TiterPredictors
from ._results import Method, TiterResult

if TYPE_CHECKING:
    from xarray import DataTree
DISTRIBUTIONS = ("lognormal", "gamma")


@fill_docstrings(TITER_TERMS)
class CensoredTiterRegressor(RegressorMixin, TransformerMixin, BaseEstimator):
    """Log-normal or gamma regression of dilution titers, each read as an interval.

    Parameters
    ----------
    formula : str, optional
        The terms, as in ``"arm * age + cr(distance, df=4) + titer(pre)"``. Columns that it does
        not name are then not covariates. ``titer(pre)`` does what `titer_covariates` does, and
        cannot be in an interaction. By default each column with no other role is a term.
    {distribution, lod, fold, uloq, reading, log2_codes}
    random_effects : list or dict, optional
        Columns of `X` whose levels get random intercepts, or a mapping from each to the
        covariates that also get random slopes, as in ``{"subject": ["distance"], "strain": []}``.
    titer : column name, optional
        Model this column of `X`, and ignore `y`. `transform` then uses each row's own interval.
    titer_covariates : list, optional
        Up to three columns of `X` that are titers on the same series. Each is integrated over its
        interval, and its coefficient is per doubling.
    cluster : column name, optional
        Gives cluster-robust standard errors, without random effects.
    method : {"mle", "bayes"}, default="mle"
        Maximum likelihood, or sampling under weakly informative priors.
    n_nodes : int, optional
        Adaptive quadrature nodes per dimension of a single random factor: by default 15, 7 and 5
        for one, two and three dimensions. Crossed factors use Laplace's method.
    {threshold, cv}
    max_draws : int, default=16000
        The cap on each of the four chains.
    {random_state, n_jobs}

    Attributes
    ----------
    intercept_, coef_ : float, array
        In log2 titer; for the gamma, log2 of the mean. `terms_` names the coefficients.
    covariance_ : array
        Of the intercept and the coefficients.
    sigma_, shape_ : float
        The log-normal's residual SD in log2 titer, or the gamma's shape.
    random_sd_ : dict
        SDs in log2 titer, under names such as ``"subject"`` and ``"subject:distance"``.
    random_covariance_, random_effects_ : dict of DataFrame
        By grouping column: the effects' covariance, and each level's effects at their
        conditional mode (for ``method="bayes"``, all estimates are posterior means).
    log_likelihood_, aic_ : float
        Of the titers given all covariates, with random effects integrated out.
    n_titers_, n_subjects_ : int
        The rows used, and the clusters or the levels of a random factor (else the rows). That is
        the factor called "subject" or the like, or else the first.
    converged_, separated_, singular_ : bool
        Whether the fit converged, has coefficients that the data do not bound, or has a random
        effect without variance.
    diagnostics_ : DataFrame
        For ``method="bayes"``: `r_hat`, `ess_bulk` and `ess_tail`.
    {n_features_in_, feature_names_in_}

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark.datasets import make_titer_study
    >>> study = make_titer_study(random_state=0)
    >>> model = CensoredTiterRegressor(random_effects=["subject"], titer_covariates=["pre"])
    >>> model.fit(study[["distance", "pre", "subject"]], study["post"]).terms_
    ['distance', 'pre']
    """

    def __init__(
        self,
        *,
        formula: str | None = None,
        distribution: str = "lognormal",
        lod: float | None = None,
        fold: float = 2,
        uloq: float | None = None,
        reading: str = "floor",
        log2_codes: bool = False,
        random_effects: Sequence[Hashable] | Mapping[Hashable, Sequence[Hashable]] | None = None,
        titer: Hashable | None = None,
        titer_covariates: Sequence[Hashable] | None = None,
        cluster: Hashable | None = None,
        method: str = "mle",
        n_nodes: int | None = None,
        threshold: float = 40,
        cv: FoldsLike = 5,
        max_draws: int = 16000,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.formula = formula
        self.distribution = distribution
        self.lod = lod
        self.fold = fold
        self.uloq = uloq
        self.reading = reading
        self.log2_codes = log2_codes
        self.random_effects = random_effects
        self.titer = titer
        self.titer_covariates = titer_covariates
        self.cluster = cluster
        self.method = method
        self.n_nodes = n_nodes
        self.threshold = threshold
        self.cv = cv
        self.max_draws = max_draws
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: TableLike,
        y: OutcomeLike | None = None,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Fit the model to all rows. This never cross-fits; `fit_transform` does.

        Parameters
        ----------
        {X}
        y : titers as written, or two columns of lower and upper bounds, optional
            Rows with a missing titer, here or in `titer_covariates`, are left out with a warning.
        {sample_weight, groups}

        Returns
        -------
        self
            The fitted estimator.
        """
        table, labels = self._read_rows(X, y, sample_weight, groups)
        self._fit(table, labels, y, sample_weight, read_groups(groups, labels))
        return self

    def fit_transform(
        self,
        X: TableLike,
        y: OutcomeLike | None = None,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Floats:
        """Fit the model, and return out-of-fold features, so that none has seen its own `y`.

        This differs from ``fit(X, y).transform(X)`` unless ``cv=False`` or `titer` is set. Rows of
        one group or cluster stay in one fold.

        Parameters
        ----------
        {X, y, sample_weight, groups}

        Returns
        -------
        ndarray
            A row per titer, with the columns of `get_feature_names_out`.
        """
        table, labels = self._read_rows(X, y, sample_weight, groups)
        ties = read_groups(groups, labels)
        response, is_used, method = self._fit(table, labels, y, sample_weight, ties)
        predictors = self._predictors(table, warn=False)
        if self.cv is False or self.titer is not None:
            return self._features(Forecast.make(self._result.model, predictors), table)
        results = []

        def prepare_fold(train: Positions, test: Positions) -> Refit[Response]:
            known, new = predictors.take(train), predictors.take(test)

            def features(titers: Response) -> Floats:
                results.append(TiterResult.fit(self._result.layout, known, titers, method))
                return self._features(Forecast.make(results[-1].model, new), table)

            return lambda responses: [features(each) for each in responses]

        if ties is None and self.cluster is not None:
            ties = table[self.cluster]
        folds = make_folds(self.cv, table, labels, None, ties, self.random_state)
        folds = [(train[is_used[train]], test) for train, test in folds]
        with single_threaded_blas():
            features = cross_fit(prepare_fold, folds, [response])[0]
        count = sum(not result.converged or "separated" in result.flags for result in results)
        if count and self.converged_ and not self.separated_:
            warn_user(
                f"In {count} of {len(folds)} folds the fit did not converge, or a group lay wholly "
                "beyond a limit.",
                ConvergenceWarning,
            )
        return features

    def predict(self, X: TableLike) -> Floats:
        """Return the latent geometric mean titer. An unseen level is at the population mean.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A titer per row.
        """
        return np.exp(self._forecast(self._matched(X)).mean_log())

    def transform(self, X: TableLike) -> Floats:
        """Return the fitted log2 titer, and the chance that the latent titer reaches `threshold`.

        With `titer`, both are conditional on the row's own interval. Otherwise use this on new
        rows; for the training rows, `fit_transform` gives cross-fitted values.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A row per titer, with the columns of `get_feature_names_out`.
        """
        table = self._matched(X, needs_titer=True)
        return self._features(self._forecast(table), table)

    def score(
        self, X: TableLike, y: OutcomeLike | None = None, sample_weight: ColumnLike | None = None
    ) -> float:
        """Return the mean log-likelihood of the rows, each under its own predicted distribution.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            Higher is better.
        """
        table, titers = self._rows_with_titers(X, y, sample_weight)
        weight = read_sample_weight(sample_weight, table.index) * complete_rows(titers)
        lower, upper = titers.log_bounds()
        values = self._forecast(table).log_probability(lower, upper)
        return float(np.average(values - np.where(lower == upper, lower, 0), weights=weight))

    def impute(
        self, X: TableLike, y: OutcomeLike | None = None, *, geometric: bool = False
    ) -> Floats:
        """Return each latent titer's expectation, given its covariates and its interval.

        A missing titer is imputed from the covariates alone. Imputed values vary less than real
        ones, so draw inferences from the model and not from them.

        Parameters
        ----------
        {X, y}
        geometric : bool, default=False
            Return the geometric mean of the latent titer, and not its mean.

        Returns
        -------
        ndarray
            A titer per row.
        """
        table, titers = self._rows_with_titers(X, y)
        forecast, bounds = self._forecast(table), titers.log_bounds()
        return (
            np.exp(forecast.mean_log_within(*bounds))
            if geometric
            else forecast.mean_within(*bounds)
        )

    def titer_probabilities(self, X: TableLike) -> pd.DataFrame:
        """Return the chance of each reportable titer, in columns such as "<10", "10", ">=1280".

        The last column begins at `uloq`, or else at the highest titer seen in `fit`.

        Parameters
        ----------
        {X}

        Returns
        -------
        DataFrame
            A row per row of `X`, whose chances sum to 1.
        """
        table = self._matched(X)
        labels, edges = self._series.reportable(self._highest)
        forecast, ones = self._forecast(table), np.ones(len(table))
        with np.errstate(divide="ignore"):
            edges = np.log(edges)
        chances = [forecast.log_probability(a * ones, b * ones) for a, b in pairwise(edges)]
        return pd.DataFrame(np.exp(np.column_stack(chances)), table.index, labels)

    def titer_counts(self, X: TableLike, y: OutcomeLike | None = None) -> pd.DataFrame:
        """Return the `observed` and `expected` count of each reportable titer, to check the fit.

        A titer whose interval spans several steps is shared among them as the model predicts.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        DataFrame
            `observed` and `expected`, indexed by titer.
        """
        table, titers = self._rows_with_titers(X, y)
        is_used = complete_rows(titers)
        table, bounds = table[is_used], titers.take(is_used).log_bounds()
        forecast, edges = self._forecast(table), self._series.reportable(self._highest)[1]
        above = [forecast.share_above(np.log(edge), *bounds).sum() for edge in edges[1:-1]]
        expected = self.titer_probabilities(table).sum().rename_axis("titer")
        return pd.DataFrame({"observed": -np.diff([len(table), *above, 0]), "expected": expected})

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the coefficients in log2 titer; ``2 ** estimate`` is an adjusted GMT ratio.

        Parameters
        ----------
        {level}

        Returns
        -------
        DataFrame
            A row for the intercept and each coefficient: `estimate`, `se`, `lower`, `upper`,
            `p_value`, `flag`, `n_subjects` and `n_titers`. For ``method="bayes"`` these are the
            posterior mean, SD and quantiles, and twice the posterior chance of the other sign.
            A flagged row has no interval: it is "aliased", or its group lies wholly beyond a limit
            in the response ("separated") or in a titer covariate ("prior").
        """
        result = self._result_for_inference()
        return result.table(level, n_subjects=self.n_subjects_, n_titers=self.n_titers_)

    def marginal_means(
        self,
        covariate: Hashable,
        by: Hashable | Sequence[Hashable] | None = None,
        at: Mapping[Hashable, Any] | None = None,
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return the adjusted geometric mean titer at each value of a covariate.

        Every training row is given that value, and the fitted log titers are averaged, with
        random effects at zero.

        Parameters
        ----------
        {covariate}
        by : column name or list, optional
            Further covariates, which are set to each of their values in the same way.
        {at, level}

        Returns
        -------
        DataFrame
            `estimate`, `lower`, `upper`, `flag` and `measure`, indexed by `by`, the lists in `at`,
            and `covariate`. A mean that the data do not determine is NaN, and flagged.
        """
        return marginal_means(self._result_for_inference(), covariate, by, at, level)

    def contrasts(
        self,
        covariate: Hashable,
        reference: Hashable | None = None,
        by: Hashable | Sequence[Hashable] | None = None,
        margin: float | None = None,
        *,
        at: Mapping[Hashable, Any] | None = None,
        simultaneous: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return the ratio of each of `marginal_means` to that of a reference.

        Parameters
        ----------
        {covariate}
        reference : label, optional
            The value to compare with. By default, the first.
        by : column name or list, optional
            Further covariates. The comparison is made at each of their values.
        margin : float, optional
            Adds the columns `bound` and `non_inferior`: whether `lower` exceeds 1 / `margin`. A
            margin of 1.5 may also be given as 0.67.
        {at}
        simultaneous : bool, default=False
            Widen the intervals by Bonferroni's method, so that all cover together at `level`.
        {level}

        Returns
        -------
        DataFrame
            `estimate`, `lower`, `upper`, `p_value` (for a ratio of 1), `flag`, `reference` and
            `measure`. Over all rows, `holm_p_value` controls the chance of any false finding, and
            `q_value` the false discovery rate.
        """
        result = self._result_for_inference()
        return contrasts(result, covariate, reference, by, margin, at, simultaneous, level)

    def anova(self) -> pd.DataFrame:
        """Test each term's coefficients jointly, given the terms that do not contain it (type II).

        Returns
        -------
        DataFrame
            `df`, `residual_df`, Wald's `statistic`, `p_value` and `flag`, indexed by term. For
            ``method="bayes"`` the statistic uses the posterior mean and covariance.
        """
        return anova(self._result_for_inference())

    def to_datatree(self) -> "DataTree":
        """Hand the draws of a ``method="bayes"`` fit to ArviZ.

        Returns
        -------
        xarray.DataTree
            Its `posterior` has `intercept`, `coef`, the spreads and the random effects, and its
            `sample_stats` describe the sampler.
        """
        check_is_fitted(self)
        if self._result.posterior is None:
            raise ValueError("Only a fit with method='bayes' has draws.")
        return self._result.datatree()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return "log2_titer" and "p_protected", after the name of `titer` if that is set.

        Parameters
        ----------
        {input_features}

        Returns
        -------
        ndarray of str
            The names of the columns of `transform`.
        """
        check_input_features(self, input_features)
        prefix = "" if self.titer is None else f"{self.titer}_"
        return np.array([f"{prefix}log2_titer", f"{prefix}p_protected"], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.titer is None
        tags.target_tags.positive_only = True
        tags.regressor_tags.poor_score = True  # the score is a log-likelihood, not R2
        return tags

    def _result_for_inference(self) -> TiterResult:
        check_is_fitted(self)
        self._repeated_ids.refuse(
            "Put the ids in a column of X and name it in random_effects or in cluster."
        )
        return self._result

    def _settings(self) -> tuple[DilutionSeries, Method]:
        check_choice("distribution", self.distribution, DISTRIBUTIONS)
        check_choice("method", self.method, ("mle", "bayes"))
        check_titer("threshold", self.threshold)
        if is_list_like(self.lod):
            raise ValueError(
                "lod must be one number. For a limit per row, pass parse_titers' bounds as y."
            )
        if self.method == "bayes" and self.cluster is not None:
            raise ValueError("With method='bayes', name the cluster in random_effects instead.")
        method = Method(
            None if self.n_nodes is None else check_count("n_nodes", self.n_nodes),
            draw_seed(self.random_state) if self.method == "bayes" else None,
            check_count("max_draws", self.max_draws, 10),
            self.n_jobs,
        )
        return DilutionSeries(self.lod, self.fold, self.uloq, self.reading, self.log2_codes), method

    def _read_rows(
        self,
        X: TableLike,
        y: OutcomeLike | None,
        sample_weight: ColumnLike | None,
        groups: ColumnLike | None = None,
    ) -> tuple[pd.DataFrame, pd.Index]:
        y = y if self.titer is None else None
        return read_table(X, y=y, sample_weight=sample_weight, groups=groups)

    def _fit(
        self,
        table: pd.DataFrame,
        labels: pd.Index,
        y: OutcomeLike | None,
        sample_weight: ColumnLike | None,
        groups: pd.Series | None,
    ) -> tuple[Response, NDArray[np.bool_], Method]:
        series, method = self._settings()
        roles = ColumnRoles.assign(
            table.columns,
            self.random_effects,
            self.titer,
            self.titer_covariates,
            self.cluster,
            None if self.formula is None else read_formula(self.formula),
        )
        columns = self._read_training_titers(table, y, series, roles, groups)
        titers, *others = columns.values()
        weight = read_sample_weight(sample_weight, table.index)
        is_used = complete_rows(titers, *others) & (weight > 0)
        cluster_labels = self._cluster_labels(table, groups, roles)
        factors = [table[name] for name in roles.slopes]
        repeated = unmodelled_repeats(labels, groups, cluster_labels, factors)
        known = response = Response(
            *titers.log_bounds(), weight, self.distribution == "gamma", self._response_name
        )
        if not is_used.all():
            table, known = table[is_used], response.take(is_used)
            others = [other.take(is_used) for other in others]
        if len(table) < 2:
            raise ValueError(f"Cannot fit a model to {count_of(len(table), 'sample')}.")
        clusters = None if cluster_labels is None else label_codes(cluster_labels[is_used])[0]
        if clusters is not None and not clusters.any():
            raise ValueError("Cluster-robust standard errors need more than one cluster.")
        with single_threaded_blas():
            layout, coded = TiterLayout.learn(table, roles, known.weight)
            result = TiterResult.fit(
                layout, layout.predictors(table, coded, others), known, method, clusters
            )

        self._series, self._result = series, result
        self._tallies = {name: each.tally or TiterTally.empty() for name, each in columns.items()}
        self._highest = titers.reported.max(where=is_used, initial=0)
        record_columns(self, table)
        self.n_titers_ = len(table)
        groupings = sorted(layout.groupings, key=lambda each: not names_a_subject(each.name))
        counts = [len(grouping.levels) for grouping in groupings] or [len(table)]
        self.n_subjects_ = counts[0] if clusters is None else int(clusters.max()) + 1
        self._repeated_ids = repeated
        self._record(result)
        result.warn()
        return response, is_used, method

    def _read_training_titers(
        self,
        table: pd.DataFrame,
        y: OutcomeLike | None,
        series: DilutionSeries,
        roles: ColumnRoles,
        groups: pd.Series | None,
    ) -> dict[str, Titers]:
        """The response, then the titer covariates, all checked against the series."""
        subjects = [table[name] for name in roles.slopes]
        if (clusters := self._cluster_labels(table, groups, roles)) is not None:
            subjects.append(clusters)
        columns = {
            self._response_name: self._read_response(table, y, series, {}, subjects),
            **_read_columns(table, roles.titer_covariates, series, {}, subjects),
        }
        check_ends(columns, series)
        return columns

    def _cluster_labels(
        self, table: pd.DataFrame, groups: pd.Series | None, roles: ColumnRoles
    ) -> pd.Series | None:
        if self.cluster is not None:
            return table[self.cluster]
        return None if roles.slopes or self.method == "bayes" else groups

    def _record(self, result: TiterResult) -> None:
        for stale in ("sigma_", "shape_", "diagnostics_"):
            self.__dict__.pop(stale, None)
        layout, order = result.layout, result.layout.order
        estimate = result.inference.estimate[order]
        self.intercept_, self.coef_ = float(estimate[0]), estimate[1:]
        self.terms_ = np.array(layout.terms, dtype=object)[order[1:]].tolist()
        self.covariance_ = result.inference.covariance.take(order, axis=0).take(order, axis=1)
        dispersion, *sds = result.spreads.tolist()
        setattr(self, "shape_" if result.model.is_gamma else "sigma_", dispersion)
        names = [name for grouping in layout.groupings for name in grouping.sd_names]
        self.random_sd_ = dict(zip(names, sds, strict=True))
        self.random_covariance_, self.random_effects_ = result.random_tables()
        self.log_likelihood_ = result.log_likelihood
        self.aic_ = 2 * (result.n_parameters - result.log_likelihood)
        self.converged_, self.n_iter_ = result.converged, result.n_iterations
        self.separated_, self.singular_ = "separated" in result.flags, bool(result.singular)
        if result.posterior is not None:
            self.diagnostics_ = result.posterior.draws.diagnostics

    @property
    def _response_name(self) -> str:
        return "y" if self.titer is None else f"column {self.titer!r}"

    def _read_response(
        self,
        table: pd.DataFrame,
        y: Any,
        series: DilutionSeries,
        fitted: Mapping[str, TiterTally],
        subjects: Sequence[pd.Series] = (),
    ) -> Titers:
        name = self._response_name
        if self.titer is not None:
            return read_titers(table[self.titer], series, name, fitted.get(name), subjects)
        if y is None:
            raise ValueError(
                "This estimator requires y to be passed, but the target y is None. To model a "
                "column of X, name it in titer."
            )
        values = as_pandas(y)
        if values.shape[1:] == (1,):
            column_or_1d(np.empty((1, 1)), warn=True)
        return read_column_or_bounds(values, series, name, fitted.get(name), subjects)

    def _matched(self, X: TableLike, needs_titer: bool = False) -> pd.DataFrame:
        check_is_fitted(self)
        optional = [self.cluster] if needs_titer else [self.cluster, self.titer]
        needed = [name for name in self._result.layout.roles.columns if name not in optional]
        return match_columns(self, X, needed)

    def _rows_with_titers(
        self, X: TableLike, y: OutcomeLike | None, sample_weight: ColumnLike | None = None
    ) -> tuple[pd.DataFrame, Titers]:
        table = self._matched(X, needs_titer=True)
        self._read_rows(X, y, sample_weight)
        return table, self._read_response(table, y, self._series, self._tallies)

    def _predictors(self, table: pd.DataFrame, warn: bool = True) -> TiterPredictors:
        layout = self._result.layout
        names = layout.roles.titer_covariates
        titers = list(_read_columns(table, names, self._series, self._tallies).values())
        if warn and (count := sum(titer.is_missing.sum() for titer in titers)):
            warn_user(
                f"titer_covariates lack {count_of(count, 'titer')}, whose rows are predicted from "
                "their other covariates.",
            )
        return layout.predictors(table, layout.coding.encode(table), titers)

    def _forecast(self, table: pd.DataFrame) -> Forecast:
        return Forecast.make(self._result.model, self._predictors(table))

    def _features(self, forecast: Forecast, table: pd.DataFrame) -> Floats:
        threshold = np.log(check_titer("threshold", self.threshold))
        if self.titer is None:
            mean = forecast.mean_log()
            bounds = np.full_like(mean, threshold), np.full_like(mean, np.inf)
            protected = np.exp(forecast.log_probability(*bounds))
        else:
            bounds = self._read_response(table, None, self._series, self._tallies).log_bounds()
            mean, protected = (
                forecast.mean_log_within(*bounds),
                forecast.share_above(threshold, *bounds),
            )
        return np.column_stack([mean / LOG_2, protected])


def _read_columns(
    table: pd.DataFrame,
    names: list[Hashable],
    series: DilutionSeries,
    fitted: Mapping[str, TiterTally],
    subjects: Sequence[pd.Series] = (),
) -> dict[str, Titers]:
    columns = {f"column {name!r}": table[name] for name in names}
    return {
        name: read_titers(column, series, name, fitted.get(name), subjects)
        for name, column in columns.items()
    }

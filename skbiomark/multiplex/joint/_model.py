"""The estimator that turns nested wells into concentrations and comparisons of groups."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.columns import check_input_features, match_columns, record_columns
from ..._core.inputs.outcomes import OutcomeLike
from ..._core.inputs.parameters import Seed, check_choice, check_count, check_number, draw_seed
from ..._core.inputs.subjects import RepeatedIds, match_subjects, read_sample_weight
from ..._core.inputs.tables import ColumnLike
from ..._core.jobs import Monitor, Uncounted, run_jobs
from ..._core.mcmc.chains import Targets
from ..._core.mcmc.draws import tree_name, warn_about_sampling
from ..._core.messages import warn_user
from .._glossary import MULTIPLEX_TERMS
from ..wells._calibration import Readings
from ..wells._checks import PlateWarning
from . import _results
from ._analyte import AnalyteFit, Settings, calibrations_of, describe_plates
from ._columns import AssayColumns, check_nested, read_cells, read_labels
from ._contrasts import KINDS, CellCounts, contrast_table, list_comparisons
from ._discriminant import Discriminant
from ._plates import Assumptions, Plate
from ._regression import SampleDesign
from ._results import Measured

_N_DRAWS = 400
_NAME_THE_SUBJECT = "Put the ids in a column of X and name it in subject."


if TYPE_CHECKING:
    from xarray import DataTree


@fill_docstrings(MULTIPLEX_TERMS)
class MultiplexConcentrationModel(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Hill and Slate's joint model of background, standard curves and concentrations.

    No sample is out of range: each gets a posterior, and groups are compared with the
    uncertainty of every step included. `X` comes from `nest_wells`; its ordinary columns are
    covariates.

    Parameters
    ----------
    group : column name, optional
        The groups to compare. Without it they are the class labels in `y`, if it holds any.
    subject : column name, optional
        Gives each subject a random intercept, for paired and repeated samples.
    visit : column name, optional
        Gives each group its own distribution at each visit, for `contrasts` to compare. The
        baseline is the first: in sorted order, or in a categorical's own.
    model : {"5pl", "4pl"}, default="5pl"
        The standard curve.
    variance : {"sum", "switch"}, default="sum"
        A well's variance is the background's plus a power of its net signal, or switches from
        one to the other at the lowest standard.
    df : float, default=4
        The degrees of freedom of the wells' Student t errors; ``np.inf`` makes them normal.
    max_draws : int, default=8000
        The cap on draws per chain. Four chains run until R-hat is at most 1.01 and the bulk and
        tail effective sample sizes are at least 400.
    {random_state, n_jobs}

    Attributes
    ----------
    analytes_ : list
        The analytes fitted, which are the columns of `transform`.
    skipped_analytes_ : dict
        For each other analyte, why it was not fitted.
    classes_ : ndarray
        The sorted groups, if there are any.
    diagnostics_ : DataFrame
        `r_hat`, `ess_bulk` and `ess_tail` by analyte, run and parameter, with whether the run
        `converged` and its `seconds`. The "pooled" run gives concentrations, and the "grouped" run
        comparisons. `divergent` is 0, since the sampler follows no trajectories.
    converged_ : bool
        Whether every run met its targets.
    {n_features_in_, feature_names_in_}

    References
    ----------
    {hill_slate, gottschalk}

    Examples
    --------
    >>> from skbiomark.multiplex import nest_wells
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> X = nest_wells(study.wells, order=study.clinical.index)
    >>> model = MultiplexConcentrationModel().fit(X, study.clinical["group"])
    >>> table = model.contrasts()
    >>> bool(table["lower"].iloc[0] > 1), table["flag"].iloc[0]
    (True, 'ok')
    """

    def __init__(
        self,
        *,
        group: Hashable | None = None,
        subject: Hashable | None = None,
        visit: Hashable | None = None,
        model: str = "5pl",
        variance: str = "sum",
        df: float = 4,
        max_draws: int = 8000,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.group = group
        self.subject = subject
        self.visit = visit
        self.model = model
        self.variance = variance
        self.df = df
        self.max_draws = max_draws
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: pd.DataFrame, y: OutcomeLike | None = None) -> Self:
        """Fit every analyte.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = self._settings()
        columns, study = AssayColumns.learn(
            check_nested(X), y, self.group, self.subject, self.visit
        )
        usable, skipped = _usable_plates(X, columns.analytes)
        jobs = [(str(a), read_cells(X, a), plates, study, settings) for a, plates in usable.items()]
        results = run_jobs(_fit_analyte, jobs, self.n_jobs, "Fitting analytes", len(jobs))
        fits, counts, features = zip(*results, strict=True)
        self._columns, self._fitted_settings = columns, settings
        self._fits = dict(zip(usable, fits, strict=True))
        self._counts = dict(zip(usable, counts, strict=True))
        if columns.classes is not None:
            self._discriminant = Discriminant.fit(
                np.column_stack(features), study, columns.n_visits
            )
        record_columns(self, X)
        self.analytes_, self.skipped_analytes_ = list(usable), skipped
        self.diagnostics_ = _results.diagnostics_table(self._fits)
        runs = {
            f"{fit.name} ({label})": run.draws for fit in fits for label, run in fit.runs.items()
        }
        self.converged_ = all(draws.converged for draws in runs.values())
        self._repeated_ids = RepeatedIds.among(X.index) if self.subject is None else RepeatedIds()
        warn_about_sampling(runs)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted groups."""
        check_is_fitted(self)
        if self._columns.classes is None:
            raise AttributeError("The model was fitted without groups.")
        return self._columns.classes

    def transform(self, X: pd.DataFrame) -> Floats:
        """Return posterior mean log concentrations (natural log, dilution undone).

        They depend on no group, covariate or outcome, so they are safe features as they are.
        A sample with no usable reading of an analyte gets NaN.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A row per sample and a column for each of `analytes_`.
        """
        check_is_fitted(self)
        for analyte, fit in self._fits.items():
            if len(fit.units) > 1:
                raise ValueError(
                    f"The plates give {analyte!r} in {fit.units}, which cannot share a column. "
                    "Restate their standards in one unit with read_plates(standards=...)."
                )
        measured = self._measure(X, self.analytes_)
        return np.column_stack([each.log_concentration() for each in measured.values()])

    def concentrations(
        self, X: pd.DataFrame, *, analyte: Hashable | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Return each sample's concentration of each analyte, or of one, with its interval.

        Parameters
        ----------
        {X, analyte, level}

        Returns
        -------
        DataFrame
            `sample`, `analyte`, `estimate` (the exponential of `transform`), `lower`, `upper`,
            `flag`, `unit`, and the `n_wells` that it rests on.
        """
        check_is_fitted(self)
        check_choice("analyte", analyte, [None, *self._columns.analytes])
        measured = self._measure(X, self._columns.analytes if analyte is None else [analyte])
        tables = {name: each.table(level) for name, each in measured.items()}
        table = pd.concat(tables, names=["analyte", "row"]).reset_index()
        table = table.sort_values("row", kind="stable", ignore_index=True)
        table.insert(0, "sample", X.index.to_flat_index()[table.pop("row")])
        return table

    def contrasts(
        self,
        *,
        compare: str = "groups",
        reference: Hashable | None = None,
        all_pairs: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Compare groups or visits by fold change and AUC, at equal covariates.

        Parameters
        ----------
        compare : {"groups", "visits", "interaction"}, default="groups"
            The groups, at each visit if there are any; each group's visits, against its baseline;
            or the groups' fold changes from baseline, as their ratio.
        reference : optional
            By default the first group: in sorted order, or in a categorical's own.
        all_pairs : bool, default=False
            Also compare the other groups, or the later visits, with each other.
        {level}

        Returns
        -------
        DataFrame
            `analyte`, `group`, `reference`, and with visits `visit` and `reference_visit`;
            `fold_change` (of geometric means), `lower`, `upper`; `auc` (the chance that a new
            subject of `group` is the higher), `auc_lower`, `auc_upper`; `flag`; the samples with
            readings, `n_group` and `n_reference`, of which `n_extrapolated` are beyond the
            standards; `p_value`, and its Benjamini-Hochberg `q_value` over the analytes.
        """
        check_is_fitted(self)
        check_choice("compare", compare, KINDS)
        columns = self._columns
        has_groups = compare != "visits" or columns.classes is not None
        classes = self._groups().tolist() if has_groups else ["all"]
        self._repeated_ids.refuse(_NAME_THE_SUBJECT)
        if compare != "visits" and len(classes) < 2:
            raise ValueError(f"There is only one group, {classes[0]!r}, so nothing to compare.")
        if compare != "groups" and columns.n_visits < 2:
            raise ValueError(f"compare={compare!r} needs two visits. Name their column in `visit`.")
        if reference is not None:
            check_choice("reference", reference, classes)
        first = columns.reference if reference is None else classes.index(reference)
        comparisons = list_comparisons(compare, classes, first, columns.visits, all_pairs)
        return contrast_table(
            columns.analytes, self._fits, self._counts, self.skipped_analytes_, comparisons, level
        )

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the posterior median and interval of every parameter, by analyte.

        Parameters
        ----------
        {level}

        Returns
        -------
        DataFrame
            Indexed by analyte and parameter: `estimate`, `se` (the posterior SD), `lower`, `upper`
            and `n_samples`.
        """
        check_is_fitted(self)
        self._repeated_ids.refuse(_NAME_THE_SUBJECT)
        return _results.parameter_table(self._fits, level)

    def curves(
        self, X: pd.DataFrame, *, analyte: Hashable | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Return the standard curves of the plates in `X`, for one analyte or all.

        Parameters
        ----------
        {X, analyte, level}

        Returns
        -------
        DataFrame
            `analyte`, `plate`, `concentration` (in the well), and the mean signal's posterior
            median `estimate`, `lower` and `upper`.
        """
        check_is_fitted(self)
        check_choice("analyte", analyte, [None, *self.analytes_])
        measured = self._measure(X, self.analytes_ if analyte is None else [analyte])
        tables = {name: each.curve_table(level) for name, each in measured.items()}
        return pd.concat(tables, names=["analyte"]).reset_index(0).reset_index(drop=True)

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """Return each group's probability, allowing for correlation between the analytes.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A row per sample and a column for each of `classes_`.
        """
        self._groups()
        columns = self._columns
        table = match_columns(self, check_nested(X), columns.predictors)
        features = [each.features() for each in self._measure(X, self.analytes_).values()]
        return self._discriminant.probabilities(
            np.column_stack(features),
            columns.covariates(table),
            columns.visit_codes(table),
            columns.n_visits,
        )

    def predict(self, X: pd.DataFrame) -> NDArray[Any]:
        """Return the most probable group.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            A label per sample.
        """
        return self._groups()[self.predict_proba(X).argmax(axis=1)]

    def score(
        self, X: pd.DataFrame, y: OutcomeLike | None = None, sample_weight: ColumnLike | None = None
    ) -> float:
        """Return the accuracy of `predict` or, without groups, the signals' mean log density.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            Higher is better.
        """
        check_is_fitted(self)
        if self._columns.classes is None:
            df = self._fitted_settings.assumptions.df
            values = sum(each.log_density(df) for each in self._measure(X, self.analytes_).values())
        elif (labels := read_labels(check_nested(X), y, self.group)) is None:
            raise ValueError("score needs the groups as y.")
        else:
            values = self.predict(X) == np.asarray(labels)
        rows = match_subjects({"X": X, "sample_weight": sample_weight})
        return float(np.average(values, weights=read_sample_weight(sample_weight, rows)))

    def to_datatree(self, analyte: Hashable | None = None, *, run: str | None = None) -> "DataTree":
        """Hand the draws to ArviZ.

        Parameters
        ----------
        {analyte}
        run : {"pooled", "grouped"}, optional
            By default the grouped run, if there is one.

        Returns
        -------
        xarray.DataTree
            One analyte's `posterior` and `sample_stats`, or a branch with those for each analyte.
        """
        check_is_fitted(self)
        if analyte is None and len(self._fits) > 1:
            trees = {
                tree_name(fit.name): self.to_datatree(name, run=run)
                for name, fit in self._fits.items()
            }
            return type(next(iter(trees.values())))(children=trees)
        analyte = self.analytes_[0] if analyte is None else analyte
        check_choice("analyte", analyte, self.analytes_)
        fit = self._fits[analyte]
        check_choice("run", run, [None, *fit.runs])
        return (fit.grouped if run is None else fit.runs[run]).draws.to_datatree()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the fitted analytes.

        Parameters
        ----------
        {input_features}

        Returns
        -------
        ndarray of str
            The names of the columns of `transform`.
        """
        check_input_features(self, input_features)
        return np.array([str(analyte) for analyte in self.analytes_], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fits")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _settings(self) -> Settings:
        check_choice("model", self.model, ("5pl", "4pl"))
        check_choice("variance", self.variance, ("sum", "switch"))
        df = check_number("df", self.df, 1, closed="both")
        return Settings(
            Assumptions(self.model == "5pl", self.variance == "switch", df),
            Targets(0, _N_DRAWS, check_count("max_draws", self.max_draws, 25)),
            draw_seed(self.random_state),
        )

    def _groups(self) -> NDArray[Any]:
        check_is_fitted(self)
        if self._columns.classes is None:
            raise ValueError(
                "The model was fitted without groups. Name their column in `group`, or give class "
                "labels as y: text, categories or up to 10 distinct numbers."
            )
        return self._columns.classes

    def _measure(self, X: pd.DataFrame, analytes: Sequence[Hashable]) -> dict[Hashable, Measured]:
        table = match_columns(self, check_nested(X), analytes)
        jobs = {a: (self._fits.get(a), read_cells(table, a)) for a in analytes}
        measured = run_jobs(
            _measure_analyte, list(jobs.values()), self.n_jobs, "Measuring analytes", len(jobs)
        )
        runs = {name: run.draws for each in measured for name, run in each.new_runs.items()}
        warn_about_sampling(runs)
        return dict(zip(jobs, measured, strict=True))


def _usable_plates(
    X: pd.DataFrame, analytes: Sequence[Hashable]
) -> tuple[dict[Hashable, list[Plate]], dict[Hashable, str]]:
    """Return the plates of each analyte that has any, and why each other analyte has none."""
    usable, skipped, lost = {}, {}, []
    for analyte in analytes:
        plates, unusable = describe_plates(calibrations_of(read_cells(X, analyte)))
        lost += [f"{analyte!r} on {c.plate!r} ({why})" for c, why in unusable.items()]
        if plates:
            usable[analyte] = plates
        else:
            skipped[analyte] = next(iter(unusable.values()), "no_data")
            lost += [] if unusable else [f"{analyte!r} (no_data)"]
    if not usable:
        raise ValueError(f"No analyte can be fitted: {', '.join(lost)}.")
    if lost:
        message = f"These cannot be fitted, so their samples get no value: {', '.join(lost)}."
        warn_user(message, PlateWarning)
    return usable, skipped


def _fit_analyte(
    job: tuple[str, list[Readings], list[Plate], SampleDesign, Settings], monitor: Monitor
) -> tuple[AnalyteFit, CellCounts, Floats]:
    """Return the fit and, to compare and predict groups, its samples' counts and features."""
    _, cells, *_ = job
    fit = AnalyteFit.fit(*job, Uncounted(monitor))
    measured = Measured.of(fit, cells, Uncounted(monitor))
    monitor.advance(1)
    return fit, CellCounts.of(fit, measured.flags()), measured.features()


def _measure_analyte(job: tuple[AnalyteFit | None, list[Readings]], monitor: Monitor) -> Measured:
    measured = Measured.of(*job, Uncounted(monitor))
    monitor.advance(1)
    return measured

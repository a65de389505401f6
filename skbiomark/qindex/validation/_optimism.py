"""The effect of a biomarker that is dichotomised and judged in one cohort."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._core.blas import single_threaded_blas
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.outcomes import Outcome, OutcomeLike
from ..._core.inputs.parameters import Seed, check_count, check_fraction, draw_seed
from ..._core.inputs.tables import ColumnLike, TableLike
from .._glossary import QINDEX_TERMS, VALIDATION_TERMS
from ..cutpoints._ranking import median_of_present
from ..cutpoints._splits import SortedColumns, cannot_split, check_group_size
from ..solver._regression import Adjustment, Estimates
from ._resampling import NullModel, monte_carlo_p_value, pivot_interval, resample
from ._tables import BiomarkerStudy, effect_columns, finish_table, join_flags, on_effect_scale

_BATCH_SIZE = 25
# More bootstrap samples than this share without a finite effect make the correction doubtful.
_TOLERATED_LOSS = 0.1


@fill_docstrings(QINDEX_TERMS, VALIDATION_TERMS)
def optimism_corrected_effect(
    biomarkers: TableLike,
    y: OutcomeLike,
    covariates: TableLike | None = None,
    *,
    groups: ColumnLike | None = None,
    pos_label: Hashable | None = None,
    family: str = "auto",
    min_group_size: float = 0.1,
    n_bootstraps: int = 999,
    n_resamples: int = 999,
    level: float = 0.95,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Dichotomise each biomarker at its best cutoff, and estimate the effect without the optimism.

    Each bootstrap sample gets its own cutoff. That cutoff's effect in the sample minus its effect
    in all subjects is the optimism, whose median is subtracted from the apparent effect. The
    biomarkers themselves must not have been fitted or chosen with these subjects' outcomes; if
    they were, use `cross_fit_test`. Effects are adjusted for the covariates; cutoffs are not.

    Parameters
    ----------
    {biomarkers, y, covariates, groups, pos_label, family}
    min_group_size : int or float, default=0.1
        The fewest subjects on either side of a cutoff, as a count or a share.
    n_bootstraps : int, default=999
        The number of bootstrap samples, which give the correction and a studentised interval.
    n_resamples : int, default=999
        The number of null outcomes on which the search for a cutoff is repeated, for the p-value.
    {level, random_state, n_jobs}

    Returns
    -------
    DataFrame
        A row per biomarker: the corrected `effect` of high against low, `lower`, `upper`, the
        two-sided `p_value`, `apparent_effect`, `cutoff`, `n_high`, the `n_bootstraps` that gave a
        finite effect, `n_resamples`, `measure`, `n_subjects`, `n_events` and a `flag`, which is
        empty if all is well. A binary outcome adds its `event`.

    References
    ----------
    {yi_optimal}

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> from skbiomark.cells import mean_intensity
    >>> from skbiomark.datasets import make_cell_cohort
    >>> cohort = make_cell_cohort(scenario="C", hazard_ratio=4, random_state=0)
    >>> mean = mean_intensity(cohort.cells, markers="marker", order=cohort.clinical.index)
    >>> y = Surv.from_dataframe("event", "time", cohort.clinical)
    >>> table = optimism_corrected_effect(mean, y, n_bootstraps=99, n_resamples=99)
    >>> table[["apparent_effect", "effect"]].round(1).to_dict("index")
    {'marker_mean': {'apparent_effect': 1.6, 'effect': 1.3}}
    """
    check_group_size(min_group_size)
    n_bootstraps = check_count("n_bootstraps", n_bootstraps, 2)
    n_resamples, level = check_count("n_resamples", n_resamples), check_fraction("level", level)
    study = BiomarkerStudy.read(biomarkers, y, covariates, groups, family, pos_label)
    outcome, columns = study.outcome, SortedColumns.of(study.values)
    with single_threaded_blas():
        adjustment = Adjustment.of(study.covariates)
        null_model = NullModel(adjustment, outcome)
        search = _CutoffSearch(study, columns, adjustment, null_model, min_group_size)
        cutoffs, apparent = search.run(outcome)

    seed = draw_seed(random_state)
    null = resample(search.null_roots, n_resamples, _BATCH_SIZE, [seed, 0], n_jobs, "Resampling")
    draws = resample(search.bootstrap, n_bootstraps, _BATCH_SIZE, [seed, 1], n_jobs, "Bootstrap")
    optimism, pivots = draws[:, 0], draws[:, 0] / draws[:, 1]
    correction = np.where(np.isinf(apparent.coef), 0, median_of_present(optimism))
    corrected = apparent.coef - np.where(np.isinf(correction), np.nan, correction)
    root, null = np.abs(apparent.signed_root), np.nan_to_num(np.abs(null))
    p_value = monte_carlo_p_value(root, null)
    # The bootstrap mistakes a chance split for a real one, so the interval also reaches as far
    # towards no effect as the test does.
    critical = np.quantile(null, level, axis=0, method="weibull")
    with np.errstate(divide="ignore", invalid="ignore"):
        nearest = apparent.coef * (1 - critical / root)
    lower, upper = pivot_interval(apparent.coef, apparent.se, pivots, level)
    lower, upper = np.minimum(lower, nearest), np.maximum(upper, nearest)

    n_finite, flags = np.isfinite(pivots).sum(axis=0), apparent.flags()
    for k, lost in enumerate(1 - n_finite / n_bootstraps):
        if np.isnan(cutoffs[k]):
            flags[k] = cannot_split(study.values[k], min_group_size)
        elif lost > _TOLERATED_LOSS:
            flags[k] = join_flags(flags[k], f"no finite effect in {lost:.0%} of bootstrap samples")
    table = {
        **effect_columns(corrected, lower, upper, p_value, outcome.family),
        "apparent_effect": on_effect_scale(apparent.coef, outcome.family),
        "cutoff": cutoffs,
        "n_high": columns.high(cutoffs).sum(axis=1),
        "n_bootstraps": n_finite,
        "n_resamples": n_resamples,
    }
    return finish_table(table, study.names, outcome, flags)


@dataclass(frozen=True)
class _CutoffSearch:
    study: BiomarkerStudy
    columns: SortedColumns
    adjustment: Adjustment
    null_model: NullModel
    min_group_size: float

    def run(self, outcome: Outcome) -> tuple[Floats, Estimates]:
        cutoffs = self.columns.split(outcome, self.min_group_size)[0]
        return cutoffs, self.adjustment.regress(self.columns.high(cutoffs), outcome)

    def null_roots(self, rng: np.random.Generator, count: int) -> Floats:
        return np.array([self.run(self.null_model.draw(rng))[1].signed_root for _ in range(count)])

    def bootstrap(self, rng: np.random.Generator, count: int) -> Floats:
        """Return the optimism and the standard error, by sample, those two, and biomarker."""
        outcome, (n_biomarkers, n) = self.study.outcome, self.study.values.shape
        draws = np.full((count, 2, n_biomarkers), np.nan)
        high = np.zeros((count, n_biomarkers, n), bool)
        for k, rows in enumerate(rng.integers(n, size=(count, n))):
            sample = outcome.take(rows)
            try:
                sample.check_informative()
            except ValueError:
                continue
            counted = replace(outcome, weight=np.bincount(rows, minlength=n).astype(float))
            high[k] = self.columns.high(self.columns.split(counted, self.min_group_size)[0])
            found = Adjustment.of(self.study.covariates[rows]).regress(high[k][:, rows], sample)
            draws[k] = found.coef, found.se
        in_everyone = self.adjustment.regress(high.reshape(-1, n), outcome).coef
        with np.errstate(invalid="ignore"):
            draws[:, 0] -= in_everyone.reshape(count, -1)
        return draws

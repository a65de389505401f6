"""The tables of a vaccine report: each measure by convention, and for the latent titers."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.parameters import check_fraction
from ..._core.inputs.tables import ColumnLike, TableLike
from ..._core.messages import name_some, warn_user
from .._glossary import TITER_TERMS
from .._margin import ratio_bound
from ..parsing._series import SeriesOptions, check_titer
from ._estimates import Estimate
from ._measures import Both, Conversion, conversion, geometric_mean, protection
from ._samples import Labels, Samples

Measures = Callable[[Samples], Mapping[str, Both]]
_COLUMNS = ["estimate", "lower", "upper", "n_subjects", "n_titers", "flag"]


@fill_docstrings(TITER_TERMS)
def geometric_mean_titer(
    titers: TableLike,
    *,
    by: Labels | None = None,
    subject: ColumnLike | None = None,
    key: Labels | None = None,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Return the geometric mean titer of each group, with its interval.

    The "conventional" figure takes titers as written, and half the limit for those below it.
    The "censored" one is the maximum-likelihood geometric mean of log-normal latent titers. Since
    40 stands for [40, 80), it is 1.41 times as large even when no titer is below the limit.

    Parameters
    ----------
    {titers, by, subject, key, level, lod, fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        Indexed by group, `measure` and `method` ("conventional" or "censored"), with the columns
        `estimate`, `lower`, `upper`, `n_subjects`, `n_titers` and `flag`.

    References
    ----------
    {hai}

    Examples
    --------
    >>> table = geometric_mean_titer(["<10", 10, 40, 40, 160])
    >>> table["estimate"].round(1).tolist()
    [26.4, 34.3]
    """
    samples = Samples.read({"titers": titers}, series, by, subject, key)
    return _describe(
        samples, lambda g: {"gmt": geometric_mean(g.titers["titers"], g.subject)}, level
    )


@fill_docstrings(TITER_TERMS)
def seroprotection(
    titers: TableLike,
    *,
    threshold: float = 40,
    by: Labels | None = None,
    subject: ColumnLike | None = None,
    key: Labels | None = None,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Return the share of titers that reach `threshold`, with Clopper and Pearson's interval.

    The two methods agree unless the threshold falls inside a dilution step, which draws a
    warning.

    Parameters
    ----------
    {titers, threshold, by, subject, key, level, lod, fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        Indexed by group, `measure` and `method` ("conventional" or "censored"), with the columns
        `estimate`, `lower`, `upper`, `n_subjects`, `n_titers` and `flag`.

    References
    ----------
    {hai}

    Examples
    --------
    >>> table = seroprotection(["<10", 10, 40, 40, 160])
    >>> table[["estimate", "lower", "upper"]].iloc[0].round(2).tolist()
    [0.6, 0.15, 0.95]
    """
    samples = Samples.read({"titers": titers}, series, by, subject, key)
    samples.warn_of_thresholds(titers=check_titer("threshold", threshold))

    def measures(group: Samples) -> dict[str, Both]:
        return {"seroprotection": protection(group.titers["titers"], group.subject, threshold)}

    return _describe(samples, measures, level)


@fill_docstrings(TITER_TERMS)
def vaccine_response(
    pre: TableLike,
    post: TableLike,
    *,
    by: Labels | None = None,
    subject: ColumnLike | None = None,
    key: Labels | None = None,
    threshold: float = 40,
    seronegative: float = 10,
    rise: float = 4,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Tabulate the response to a vaccine.

    The measures are `gmt_pre`, `gmt_post`, `fold_rise`, `seroprotection` and `seroconversion`.
    The censored figure for seroconversion applies its rule to the latent titers, under a
    bivariate log-normal model.

    Parameters
    ----------
    {pre, post, by, subject, key, threshold, seronegative, rise, level}
    {lod, fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        Indexed by group, `measure` and `method` ("conventional" or "censored"), with the columns
        `estimate`, `lower`, `upper`, `n_subjects`, `n_titers` and `flag`.

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark.datasets import make_titer_study
    >>> study = make_titer_study(n_strains=1, random_state=0)
    >>> table = vaccine_response(study["pre"], study["post"], by=study["arm"])
    >>> table.loc[("test", "fold_rise"), "estimate"].round(1).to_dict()
    {'conventional': 5.9, 'censored': 6.0}
    """
    samples = Samples.read({"pre": pre, "post": post}, series, by, subject, key)
    rule = _rule(seronegative, threshold, rise)
    samples.warn_of_thresholds(pre=seronegative, post=threshold)

    def measures(group: Samples) -> dict[str, Both]:
        first, second, ids = group.titers["pre"], group.titers["post"], group.subject
        before, after = geometric_mean(first, ids), geometric_mean(second, ids)
        return {
            "gmt_pre": before,
            "gmt_post": after,
            "fold_rise": Both(*map(Estimate.less, after, before)),
            "seroprotection": protection(second, ids, threshold),
            "seroconversion": conversion(first, second, ids, rule),
        }

    return _describe(samples, measures, level)


@fill_docstrings(TITER_TERMS)
def gmt_ratio(
    titers: TableLike,
    arm: ColumnLike,
    *,
    reference: Hashable | None = None,
    margin: float | None = None,
    by: Labels | None = None,
    subject: ColumnLike | None = None,
    key: Labels | None = None,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Return each arm's geometric mean titer over that of the reference arm.

    Parameters
    ----------
    {titers, arm}
    reference : label, optional
        The first arm in sorted or categorical order by default.
    margin : float, optional
        Adds the columns `bound` and `non_inferior`: whether `lower` exceeds 1 / `margin`. A
        margin of 1.5 may also be given as 0.67.
    {by, subject, key, level, lod, fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        Indexed by group, `measure` and `method` ("conventional" or "censored"), with the columns
        `estimate`, `lower`, `upper`, `n_subjects`, `n_titers` and `flag`. `reference` names the
        reference arm. Arms are compared within each group of `by`.

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark.datasets import make_titer_study
    >>> study = make_titer_study(n_strains=1, random_state=0)
    >>> gmt_ratio(study["post"], study["arm"])["estimate"].round(2).tolist()
    [1.87, 1.87]
    """
    samples = Samples.read({"titers": titers}, series, by, subject, key, arm)
    bounds = {} if margin is None else {"gmt_ratio": ratio_bound("margin", margin)}

    def measures(group: Samples) -> dict[str, Both]:
        return {"gmt_ratio": geometric_mean(group.titers["titers"], group.subject)}

    return _compare(samples, measures, reference, level, bounds)


@fill_docstrings(TITER_TERMS)
def non_inferiority(
    pre: TableLike,
    post: TableLike,
    arm: ColumnLike,
    *,
    reference: Hashable,
    gmt_margin: float = 1.5,
    rate_margin: float = 0.1,
    by: Labels | None = None,
    subject: ColumnLike | None = None,
    key: Labels | None = None,
    threshold: float = 40,
    seronegative: float = 10,
    rise: float = 4,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Compare each arm with the reference on the GMT, seroprotection and seroconversion.

    Parameters
    ----------
    {pre, post, arm}
    reference : label
        The arm that the others are compared with, within each group of `by`.
    gmt_margin : float, default=1.5
        A ratio is non-inferior if `lower` exceeds 1 / `gmt_margin`.
    rate_margin : float, default=0.1
        A difference of shares is non-inferior if `lower` exceeds -`rate_margin`.
    {by, subject, key, threshold, seronegative, rise, level}
    {lod, fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        Indexed by group, `measure` and `method` ("conventional" or "censored"), with the columns
        `estimate`, `lower`, `upper`, `n_subjects`, `n_titers` and `flag`. It adds `reference`,
        `bound` and `non_inferior`. The measures are `gmt_ratio`, `seroprotection_difference` and
        `seroconversion_difference`.

    References
    ----------
    {hai, newcombe}

    Examples
    --------
    >>> from skbiomark.datasets import make_titer_study
    >>> study = make_titer_study(n_strains=1, random_state=0)
    >>> table = non_inferiority(study["pre"], study["post"], study["arm"], reference="control")
    >>> table.loc[("test", "gmt_ratio"), "non_inferior"].to_dict()
    {'conventional': True, 'censored': True}
    """
    samples = Samples.read({"pre": pre, "post": post}, series, by, subject, key, arm)
    rule, loss = _rule(seronegative, threshold, rise), -check_fraction("rate_margin", rate_margin)
    samples.warn_of_thresholds(pre=seronegative, post=threshold)
    bounds = {
        "gmt_ratio": ratio_bound("gmt_margin", gmt_margin),
        "seroprotection_difference": loss,
        "seroconversion_difference": loss,
    }

    def measures(group: Samples) -> dict[str, Both]:
        after, ids = group.titers["post"], group.subject
        rates = protection(after, ids, threshold), conversion(group.titers["pre"], after, ids, rule)
        return dict(zip(bounds, [geometric_mean(after, ids), *rates], strict=True))

    return _compare(samples, measures, reference, level, bounds)


def _rule(seronegative: float, threshold: float, rise: float) -> Conversion:
    return Conversion(
        check_titer("seronegative", seronegative),
        check_titer("threshold", threshold),
        check_titer("rise", rise, 1),
    )


def _estimates(samples: Samples, measures: Measures) -> dict[tuple[Any, ...], Estimate]:
    return {
        (*label, measure, method): estimate
        for label, group in samples.groups()
        for measure, both in measures(group).items()
        for method, estimate in both._asdict().items()
    }


def _describe(samples: Samples, measures: Measures, level: float) -> pd.DataFrame:
    check_fraction("level", level)
    rows = {
        label: (*e.interval(level), len(e.subjects), e.n_titers, e.flag)
        for label, e in _estimates(samples, measures).items()
    }
    return _table(rows, samples)


def _compare(
    samples: Samples,
    measures: Measures,
    reference: Hashable,
    level: float,
    bounds: dict[str, float],
) -> pd.DataFrame:
    check_fraction("level", level)
    arms = samples.labels.iloc[:, -1].drop_duplicates().sort_values().tolist()
    reference = arms[0] if reference is None else reference
    if reference not in arms or len(arms) < 2:
        raise ValueError(
            f"arm must hold the reference {reference!r} and another label, but holds "
            f"{name_some(arms)}."
        )
    estimates, rows = _estimates(samples, measures), {}
    for label, ours in estimates.items():
        if label[-3] == reference:
            continue
        theirs = estimates.get((*label[:-3], reference, *label[-2:]))
        if theirs is None:
            rows[label] = (*[np.nan] * 3, len(ours.subjects), ours.n_titers, "no reference titers")
            continue
        counts = len(np.union1d(ours.subjects, theirs.subjects)), ours.n_titers + theirs.n_titers
        rows[label] = (*ours.contrast(theirs, level), *counts, ours.flag or theirs.flag)
    table = _table(rows, samples).assign(reference=reference)
    if bounds:
        table["bound"] = [bounds[label[-2]] for label in rows]
        table["non_inferior"] = table["lower"] > table["bound"]
    return table


def _table(rows: Mapping[tuple[Any, ...], tuple[Any, ...]], samples: Samples) -> pd.DataFrame:
    # Levels in the order of the rows keep the index sorted, as partial look-ups need.
    codes, levels = zip(
        *(pd.Index(part).factorize() for part in zip(*rows, strict=True)), strict=True
    )
    index = pd.MultiIndex(levels, codes, names=[*samples.labels, "measure", "method"])
    table = pd.DataFrame(list(rows.values()), index, _COLUMNS)
    if count := table["estimate"].isna().sum():
        warn_user(
            f"{count} of the {len(table)} figures cannot be estimated and are NaN, as when a group "
            "lies wholly below the limit. The flag column says why.",
        )
    return table

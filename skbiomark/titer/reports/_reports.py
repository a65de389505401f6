"""The tables of a vaccine report: each measure by convention, and for the latent titers."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from ..._core.inputs.parameters import check_fraction
from ..._core.inputs.subjects import name_some
from ..parsing._series import SeriesOptions, check_number
from ._estimates import Estimate
from ._measures import Both, Conversion, conversion, geometric_mean, protection
from ._samples import Samples

Measures = Callable[[Samples], Mapping[str, Both]]
_COLUMNS = ["estimate", "lower", "upper", "n_subjects", "n_titers", "flag"]


def geometric_mean_titer(
    titers: Any,
    *,
    by: Any = None,
    subject: Any = None,
    key: Any = None,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Return the geometric mean titer of each group, with its interval.

    The "conventional" figure takes titers as written, and half the limit for those below it.
    The "censored" one is the maximum-likelihood geometric mean of log-normal latent titers. Since
    40 stands for [40, 80), it is 1.41 times as large even when no titer is below the limit.

    Parameters
    ----------
    titers : titers as written, or two columns of bounds
        Missing ones are left out with a warning.
    by : column, list of Series or DataFrame, optional
        Labels that form groups.
    subject : column, optional
        Give this whenever a subject has several rows, so that the intervals allow for it.
    key : column, list of Series or DataFrame, optional
        Labels such as strain and season that tell a subject's rows apart. Rows that share them
        draw a warning. Without it, duplicates are noticed only in a group where every subject's
        repeated rows are copies.
    level : float
        Of the two-sided intervals.
    **series
        `lod`, `fold`, `uloq`, `reading` and `log2_codes`, as in `parse_titers`.

    Returns
    -------
    DataFrame
        Indexed by group, `measure` and `method`, with the columns `estimate`, `lower`, `upper`,
        `n_subjects`, `n_titers` and `flag`.
    """
    samples = Samples.read({"titers": titers}, series, by, subject, key)
    return _describe(
        samples, lambda g: {"gmt": geometric_mean(g.titers["titers"], g.subject)}, level
    )


def seroprotection(
    titers: Any,
    *,
    threshold: float = 40,
    by: Any = None,
    subject: Any = None,
    key: Any = None,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Return the share of titers that reach `threshold`, with Clopper and Pearson's interval.

    The two methods agree unless the threshold falls inside a dilution step, which draws a
    warning. The other parameters and the result are those of `geometric_mean_titer`.
    """
    samples = Samples.read({"titers": titers}, series, by, subject, key)
    samples.warn_of_thresholds(titers=check_number("threshold", threshold))

    def measures(group: Samples) -> dict[str, Both]:
        return {"seroprotection": protection(group.titers["titers"], group.subject, threshold)}

    return _describe(samples, measures, level)


def vaccine_response(
    pre: Any,
    post: Any,
    *,
    by: Any = None,
    subject: Any = None,
    key: Any = None,
    threshold: float = 40,
    seronegative: float = 10,
    rise: float = 4,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Return `gmt_pre`, `gmt_post`, `fold_rise`, `seroprotection` and `seroconversion`.

    Parameters
    ----------
    pre, post : titers as written, or two columns of bounds
        Paired by row. A pair that lacks either titer is left out.
    threshold, seronegative, rise : float
        A titer after vaccination is protective from `threshold`. A subject converts by going from
        below `seronegative` to `threshold`, or else by a `rise`-fold rise. The censored figure
        applies that rule to the latent titers, under a bivariate log-normal model.
    by, subject, key, level, **series
        As in `geometric_mean_titer`, which also describes the result.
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


def gmt_ratio(
    titers: Any,
    arm: Any,
    *,
    reference: Any = None,
    margin: float | None = None,
    by: Any = None,
    subject: Any = None,
    key: Any = None,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Return each arm's geometric mean titer over that of the reference arm.

    Parameters
    ----------
    titers : titers as written, or two columns of bounds
    arm : column
        Subjects may be in several arms, as when the arms are strains or visits.
    reference : label, optional
        The first arm in sorted or categorical order by default.
    margin : float, optional
        Adds the columns `bound` and `non_inferior`: whether `lower` exceeds 1 / `margin`. A
        margin of 1.5 may also be given as 0.67.
    by, subject, key, level, **series
        As in `geometric_mean_titer`. Arms are compared within each group of `by`.
    """
    samples = Samples.read({"titers": titers}, series, by, subject, key, arm)
    bounds = {} if margin is None else {"gmt_ratio": _ratio_bound("margin", margin)}

    def measures(group: Samples) -> dict[str, Both]:
        return {"gmt_ratio": geometric_mean(group.titers["titers"], group.subject)}

    return _compare(samples, measures, reference, level, bounds)


def non_inferiority(
    pre: Any,
    post: Any,
    arm: Any,
    *,
    reference: Any,
    gmt_margin: float = 1.5,
    rate_margin: float = 0.1,
    by: Any = None,
    subject: Any = None,
    key: Any = None,
    threshold: float = 40,
    seronegative: float = 10,
    rise: float = 4,
    level: float = 0.95,
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Compare each arm with the reference on the GMT, seroprotection and seroconversion.

    Parameters
    ----------
    pre, post, threshold, seronegative, rise
        As in `vaccine_response`.
    arm, reference, by, subject, key, level, **series
        As in `gmt_ratio`.
    gmt_margin, rate_margin : float
        An arm is non-inferior if `lower` exceeds 1 / `gmt_margin` for the ratio, or
        -`rate_margin` for a difference of shares.

    Returns
    -------
    DataFrame
        The measures `gmt_ratio`, `seroprotection_difference` and `seroconversion_difference`,
        with `bound` and `non_inferior` beside the usual columns.
    """
    samples = Samples.read({"pre": pre, "post": post}, series, by, subject, key, arm)
    rule, loss = _rule(seronegative, threshold, rise), -check_fraction("rate_margin", rate_margin)
    samples.warn_of_thresholds(pre=seronegative, post=threshold)
    bounds = {
        "gmt_ratio": _ratio_bound("gmt_margin", gmt_margin),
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
        check_number("seronegative", seronegative),
        check_number("threshold", threshold),
        check_number("rise", rise, 1),
    )


def _ratio_bound(parameter: str, margin: float) -> float:
    return min(check_number(parameter, margin), 1 / margin)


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
    samples: Samples, measures: Measures, reference: Any, level: float, bounds: dict[str, float]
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
        warnings.warn(
            f"{count} of the {len(table)} figures cannot be estimated and are NaN, as when a group "
            "lies wholly below the limit. The flag column says why.",
            stacklevel=4,
        )
    return table

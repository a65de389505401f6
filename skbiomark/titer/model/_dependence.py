"""Tell whether a model allows for the rows that share a subject."""

import pandas as pd

from ..._core.arrays import Positions, is_constant_within
from ..._core.inputs.subjects import RepeatedIds, subject_ids


def unmodelled_repeats(
    labels: pd.Index, groups: pd.Series | None, clusters: pd.Series | None, factors: list[pd.Series]
) -> RepeatedIds:
    """Return the repeated ids, unless each lies in one cluster or is a level of a random factor.

    A random effect of the site does not allow for a subject's repeats, but a cluster does.
    """
    if not (repeated := RepeatedIds.among(labels, groups)).count:
        return repeated
    ids = _codes(groups if repeated.are_groups else subject_ids(labels))
    if clusters is not None and is_constant_within(_codes(clusters), ids):
        return RepeatedIds()
    for levels in map(_codes, factors):
        # Groups may be sites that hold the modelled subjects, and only keep folds apart.
        if is_constant_within(ids, levels) and (
            repeated.are_groups or is_constant_within(levels, ids)
        ):
            return RepeatedIds()
    return repeated


def _codes(labels: pd.Series | pd.Index) -> Positions:
    return pd.factorize(labels, use_na_sentinel=False)[0]

"""Each subject's antibody landscape, a line of log titer over antigenic distance."""

from collections.abc import Hashable
from typing import Unpack

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order, subject_positions
from ..._core.inputs.parameters import check_choice
from ..._core.inputs.tables import TableLike, as_floats, as_table
from .._glossary import TITER_TERMS
from ..model._regressor import CensoredTiterRegressor
from ..parsing._series import DilutionSeries, SeriesOptions, check_titer


@fill_docstrings(TITER_TERMS)
def antibody_landscapes(
    table: TableLike,
    *,
    subject: Hashable = "subject",
    distance: Hashable = "distance",
    titer: Hashable = "post",
    order: Order | None = None,
    distance_range: tuple[float, float] | None = None,
    threshold: float = 40,
    distribution: str = "lognormal",
    **series: Unpack[SeriesOptions],
) -> pd.DataFrame:
    """Summarise each subject's titers against many strains as biomarker features.

    The lines come from one model with a random intercept and slope, so a subject with few or
    censored titers is drawn towards the cohort. No outcome enters them.

    Parameters
    ----------
    table : DataFrame
        A row per subject and strain. Subjects may lack strains.
    subject : column name, default="subject"
        The subjects' ids.
    distance : column name, default="distance"
        Each strain's antigenic distance from the vaccine's.
    titer : column name, default="post"
        The titers, as written.
    order : Index, optional
        The subjects to return, such as ``clinical.index``. All, sorted, by default.
    distance_range : (float, float), optional
        From 0 to the largest distance by default. Fix it to compare cohorts.
    {threshold, distribution, lod, fold, uloq, reading, log2_codes}

    Returns
    -------
    DataFrame
        A row per subject. `magnitude` is the latent log2 titer at the start of the range, and
        `slope` its change per unit of distance. `breadth` is the share of the range over which
        the line reaches `threshold`. `area` is that between the line and half the limit (or a
        titer of 1, without one) where the line is higher, in log2 titer, with the range as 1.

    References
    ----------
    {hai}

    Examples
    --------
    >>> from skbiomark.datasets import make_titer_study
    >>> landscapes = antibody_landscapes(make_titer_study(40, slope_sd=1, random_state=0))
    >>> landscapes.iloc[0].round(1).to_dict()
    {'magnitude': 7.6, 'slope': -3.3, 'breadth': 0.7, 'area': 3.7}
    """
    table = as_table(table)
    for parameter, name in (("subject", subject), ("distance", distance), ("titer", titer)):
        check_choice(parameter, name, table.columns.tolist())
    limit, level = DilutionSeries(**series).limit, np.log2(check_titer("threshold", threshold))
    distances = as_floats(table[distance], f"Column {distance!r}")
    model = CensoredTiterRegressor(
        distribution=distribution, random_effects={subject: [distance]}, titer=titer, **series
    ).fit(
        pd.DataFrame(
            {subject: table[subject].array, titer: table[titer].array, distance: distances},
            table.index,
        )
    )
    start, stop = (0, np.nanmax(distances)) if distance_range is None else distance_range
    if not start < stop:
        raise ValueError(f"distance_range must be increasing, got {(start, stop)}.")

    index, positions = subject_positions(
        model.random_effects_[subject].index, order, content="titers"
    )
    levels = model.random_effects_[subject].index[positions]
    first, last = (
        np.log2(model.predict(pd.DataFrame({subject: levels, distance: end})))
        for end in (start, stop)
    )
    floor = np.log2(limit / 2) if limit else 0
    heights = np.maximum(first - floor, 0) + np.maximum(last - floor, 0)
    features = {
        "magnitude": first,
        "slope": (last - first) / (stop - start),
        "breadth": _share_above(first - level, last - level),
        "area": heights / 2 * _share_above(first - floor, last - floor),
    }
    landscapes = pd.DataFrame(features, index)
    landscapes.attrs["distance_range"] = (float(start), float(stop))
    return landscapes


def _share_above(first: Floats, last: Floats) -> Floats:
    """The share of a straight line, with these ends, that is at or above 0."""
    above, whole = np.maximum(first, 0) + np.maximum(last, 0), np.abs(first) + np.abs(last)
    return np.divide(above, whole, out=np.ones_like(whole), where=whole > 0)

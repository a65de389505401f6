"""Simulated cohorts in which a hidden risk group shapes both the cells and the outcomes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, exprel, logit
from sklearn.utils import Bunch

from .._core.docstrings import fill_docstrings
from .._core.inputs.parameters import Seed, check_choice, check_count, check_number, make_generator
from ._glossary import SIMULATOR_TERMS


class _Part(NamedTuple):
    """Tukey's g-and-h distribution, which is normal when g and h are 0."""

    location: float
    scale: float
    g: float = 0
    h: float = 0


class _Mixture(NamedTuple):
    first: _Part
    second_weight: float
    second: _Part


class _Scenario(NamedTuple):
    low_risk: _Mixture
    high_risk: _Mixture
    subject_sd: float


# The paper describes A to D in words only, so these numbers are this project's.
_UNIMODAL = _Mixture(_Part(6.5, 1), 0.5, _Part(8, 1))
_BIMODAL = _Mixture(_Part(6, 0.8), 0.5, _Part(9, 0.8))
# The authors' numbers for their g-and-h study.
_NO_DIFFERENCE = _Mixture(_Part(6, 0.8), 0.5, _Part(9, 1.2))
_SCENARIOS = {
    "A": _Scenario(_UNIMODAL, _Mixture(_Part(6.3, 0.8), 0.35, _Part(9.3, 0.7)), 0.5),
    "B": _Scenario(_BIMODAL, _Mixture(_Part(5, 1.2), 0.5, _Part(9, 0.8)), 0.5),
    "C": _Scenario(_BIMODAL, _Mixture(_Part(6, 0.8), 0.5, _Part(10, 1.2)), 0.5),
    "D": _Scenario(_BIMODAL, _BIMODAL, 0.5),
    "gh_none": _Scenario(_NO_DIFFERENCE, _NO_DIFFERENCE, 0),
    "gh_lower_tail": _Scenario(
        _Mixture(_Part(6, 0.8, -0.3, 0.2), 0.6, _Part(9, 1.2, 0, 0.1)),
        _Mixture(_Part(7, 0.8, 0.3, 0), 0.5, _Part(9, 1.2, 0, 0.1)),
        0,
    ),
    "gh_upper_tail": _Scenario(
        _Mixture(_Part(5, 0.8), 0.8, _Part(8, 1.2, -0.3)),
        _Mixture(_Part(6, 1.5, 0.1), 0.4, _Part(9.5, 1.5, 0.5)),
        0,
    ),
    "gh_middle": _Scenario(
        _Mixture(_Part(6.5, 1, 0.1), 0.3, _Part(10, 1, 0.1)),
        _Mixture(_Part(6, 1, 0.1), 0.6, _Part(9, 1.2, 0.1)),
        0,
    ),
}
_HIGH_RISK_RESPONSE = 0.61
_WEIBULL_SHAPE = 1.5
_LOW_RISK_MEDIAN_MONTHS = 100


@fill_docstrings(SIMULATOR_TERMS)
def make_cell_cohort(
    n_subjects: int = 200,
    *,
    scenario: str = "A",
    n_cells: int | tuple[int, int] = 200,
    subject_sd: float | None = None,
    hazard_ratio: float = 2.5,
    censoring: float = 0.3,
    odds_ratio: float = 2.5,
    random_state: Seed = None,
) -> Bunch:
    """Simulate single-cell log intensities with a survival and a binary outcome.

    A random half of the subjects are at high risk. The group sets the two-part mixture that a
    subject's cells come from, the hazard and the odds of response. Given the group, all are
    independent.

    Parameters
    ----------
    n_subjects : int, default=200
        The size of both groups together.
    scenario : str, default="A"
        Normal mixtures in which high risk means a distinct bright part ("A"), a dimmer first part
        ("B"), a brighter second part ("C") or no difference ("D"). They follow the description in
        the quantile-index paper, with parameters chosen here. Or the authors' mixtures of Tukey's
        g-and-h distributions: "gh_none", "gh_lower_tail", "gh_upper_tail" and "gh_middle".
    n_cells : int or (int, int), default=200
        Cells per subject, or the inclusive range from which each count is drawn uniformly.
    subject_sd : float, optional
        The standard deviation of the subjects' normal effects on each part's location and on the
        logit of the weight. Those on the log scales have a quarter of it. By default 0.5 in "A"
        to "D", and 0 in the g-and-h scenarios.
    hazard_ratio : float, default=2.5
        High against low risk. Times are Weibull with shape 1.5 and a low-risk median of 100.
    censoring : float, default=0.3
        The expected share of censored subjects, from 0 up to but not including 1. Censoring times
        are independent of everything else.
    odds_ratio : float, default=2.5
        High against low risk. A high-risk subject responds with probability 0.61.
    random_state : int, RandomState or Generator, optional
        Seeds the draws. With the same seed, the cells do not depend on the outcomes' parameters,
        nor the outcomes on the cells'.

    Returns
    -------
    Bunch
        ``cells`` has the columns ``subject`` and ``marker``. ``clinical`` is indexed by subject
        and has ``event`` (bool), ``time``, ``response`` (0 or 1), ``high_risk`` (bool) and
        ``age``, a covariate with no effect.

    References
    ----------
    {yi_index, yi_nonlinear}

    Examples
    --------
    >>> cohort = make_cell_cohort(40, n_cells=100, random_state=0)
    >>> cohort.cells.shape, cohort.clinical.shape
    ((4000, 2), (40, 5))
    """
    check_choice("scenario", scenario, _SCENARIOS)
    design = _SCENARIOS[scenario]
    if subject_sd is not None:
        design = design._replace(subject_sd=subject_sd)
    check_count("n_subjects", n_subjects, 2)
    check_number("subject_sd", design.subject_sd, closed="left")
    check_number("hazard_ratio", hazard_ratio)
    check_number("odds_ratio", odds_ratio)
    check_number("censoring", censoring, 0, 1, "left")
    fewest, most = _cell_range(n_cells)

    cell_rng, rng = make_generator(random_state).spawn(2)
    high_risk = rng.permutation(n_subjects) < n_subjects // 2
    event, time = _survival(np.where(high_risk, hazard_ratio, 1.0), censoring, rng)
    log_odds = logit(_HIGH_RISK_RESPONSE) - np.log(odds_ratio) * ~high_risk
    width = len(str(n_subjects))
    subjects = pd.Index([f"S{i:0{width}}" for i in range(1, n_subjects + 1)], name="subject")
    clinical = pd.DataFrame(
        {
            "event": event,
            "time": time,
            "response": (rng.random(n_subjects) < expit(log_odds)).astype(np.int64),
            "high_risk": high_risk,
            "age": np.rint(25 + 70 * rng.beta(4, 4, n_subjects)).astype(np.int64),
        },
        index=subjects,
    )

    counts = cell_rng.integers(fewest, most, n_subjects, endpoint=True)
    marker = _intensities(design, high_risk, counts, cell_rng)
    cells = pd.DataFrame({"subject": subjects.repeat(counts), "marker": marker}, copy=False)
    return Bunch(cells=cells, clinical=clinical)


def _cell_range(n_cells: int | tuple[int, int]) -> tuple[int, int]:
    bounds = np.atleast_1d(n_cells)
    well_formed = bounds.dtype.kind in "iu" and bounds.shape in ((1,), (2,))
    if not (well_formed and 1 <= bounds[0] <= bounds[-1]):
        raise ValueError(
            f"n_cells must be a positive integer or a pair (fewest, most), got {n_cells!r}."
        )
    return int(bounds[0]), int(bounds[-1])


def _intensities(
    design: _Scenario,
    high_risk: NDArray[np.bool_],
    counts: NDArray[np.int64],
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    mixtures, group = (design.low_risk, design.high_risk), high_risk.astype(int)
    parts = np.array([[mixture.first, mixture.second] for mixture in mixtures])[group]
    location, scale, g, h = np.moveaxis(parts, 2, 0)  # each is subjects x parts
    location = location + rng.normal(0, design.subject_sd, location.shape)
    scale = scale * rng.lognormal(0, design.subject_sd / 4, scale.shape)
    weight = np.array([mixture.second_weight for mixture in mixtures])[group]
    weight = expit(logit(weight) + rng.normal(0, design.subject_sd, len(group)))

    in_second = rng.random(counts.sum()) < np.repeat(weight, counts)
    part = np.repeat(2 * np.arange(len(group)), counts) + in_second
    z = rng.standard_normal(len(part))
    if g.any() or h.any():
        z *= exprel(g.take(part) * z) * np.exp(h.take(part) * z**2 / 2)
    return location.take(part) + scale.take(part) * z


def _survival(
    hazards: NDArray[np.float64], censoring: float, rng: np.random.Generator
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    # On the scale of the low-risk cumulative hazard both times are exponential, so a subject is
    # censored with probability rate / (rate + hazard).
    failure, dropout = rng.standard_exponential((2, len(hazards)))
    failure /= hazards
    if censoring:
        log_hazards = np.log(hazards)
        log_rate = brentq(
            lambda log_rate: expit(log_rate - log_hazards).mean() - censoring,
            logit(censoring) + log_hazards.min() - 1,
            logit(censoring) + log_hazards.max() + 1,
        )
        dropout /= np.exp(log_rate)
    else:
        dropout[:] = np.inf
    exposure = np.minimum(failure, dropout)
    months = _LOW_RISK_MEDIAN_MONTHS * (exposure / np.log(2)) ** (1 / _WEIBULL_SHAPE)
    return failure <= dropout, months

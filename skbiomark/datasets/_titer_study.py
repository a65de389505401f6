"""A simulated influenza vaccine study, with titers against a panel of strains."""

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._core.docstrings import fill_docstrings
from .._core.inputs.parameters import Seed, check_choice, check_count, check_number, make_generator
from ._glossary import SIMULATOR_TERMS

_LIMIT = 10
# Before vaccination, in log2 titer: the mean, its slope in distance, the subjects' and residual SD.
_PRE_MEAN, _PRE_SLOPE, _PRE_SUBJECT_SD, _PRE_SIGMA = 4.8, -1.0, 1.0, 1.2


@fill_docstrings(SIMULATOR_TERMS)
def make_titer_study(
    n_subjects: int = 100,
    *,
    n_strains: int = 11,
    n_seasons: int = 1,
    distribution: str = "lognormal",
    intercept: float = 4.0,
    slope: float = -3.0,
    pre_slope: float = 0.6,
    arm_effect: float = 0.5,
    sigma: float = 1.0,
    shape: float = 2.5,
    subject_sd: float = 0.8,
    slope_sd: float = 0.0,
    strain_sd: float = 0.0,
    season_sd: float = 0.0,
    missing: float = 0.0,
    missing_by_season: float = 0.0,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Simulate HAI titers before and after vaccination, at antigenic distances from 0 to 1.

    In log2 titer, the linear predictor after vaccination is ``intercept + slope * distance +
    pre_slope * log2(latent_pre) + arm_effect * (arm == "test")``, plus random effects. Latent
    titers are rounded down to the series 10, 20, 40 ..., and those below 10 are written as 5.

    Parameters
    ----------
    n_subjects, n_strains, n_seasons : int
        Subjects alternate between the arms "control" and "test", and return every season.
    distribution : {"lognormal", "gamma"}, default="lognormal"
        After vaccination, with the SD `sigma` in log2 titer or the gamma's `shape`. Titers before
        it are log-normal, and have a subject effect of their own.
    intercept, slope, pre_slope, arm_effect : float
        The coefficients of the linear predictor.
    sigma, shape : float
        The spread of the log-normal, or of the gamma.
    subject_sd, slope_sd, strain_sd, season_sd : float
        SDs of independent normal effects, in log2 titer. `slope_sd` is of the subjects' slopes.
    missing : float, default=0.0
        The chance that a row is lost at random.
    missing_by_season : float, default=0.0
        The chance that a strain other than the vaccine's is off the panel for a whole season.
    {random_state}

    Returns
    -------
    DataFrame
        `subject`, `arm`, `season`, `strain`, `distance`, the reported `pre` and `post`, and the
        true `latent_pre` and `latent_post`.

    References
    ----------
    {hai}

    Examples
    --------
    >>> make_titer_study(random_state=0).shape
    (1100, 9)
    """
    check_choice("distribution", distribution, ("lognormal", "gamma"))
    counts = {"n_subjects": n_subjects, "n_seasons": n_seasons, "n_strains": n_strains}
    subject, season, strain = np.indices([check_count(*item) for item in counts.items()]).reshape(
        3, -1
    )
    for name, chance in (("missing", missing), ("missing_by_season", missing_by_season)):
        check_number(name, chance, 0, 1, "left")
    rng = make_generator(random_state)

    def effect(sd: float, level: np.ndarray) -> Floats:
        return rng.normal(0, sd, level.max() + 1)[level]

    distance, is_test = strain / max(n_strains - 1, 1), subject % 2
    pre = rng.normal(
        _PRE_MEAN + _PRE_SLOPE * distance + effect(_PRE_SUBJECT_SD, subject), _PRE_SIGMA
    )
    post = intercept + (slope + effect(slope_sd, subject)) * distance + pre_slope * pre
    post += arm_effect * is_test + effect(subject_sd, subject)
    post += effect(strain_sd, strain) + effect(season_sd, season)
    if distribution == "gamma":
        post += np.log2(rng.gamma(shape, 1 / shape, len(post)))
    else:
        post += rng.normal(0, sigma, len(post))

    is_off_panel = (rng.random((n_seasons, n_strains)) < missing_by_season)[season, strain]
    is_kept = (rng.random(len(post)) >= missing) & ~(is_off_panel & (strain > 0))
    table = pd.DataFrame(
        {
            "subject": _names("S", n_subjects)[subject],
            "arm": pd.Index(["control", "test"])[is_test],
            "season": season + 1,
            "strain": _names("V", n_strains)[strain],
            "distance": distance,
            "pre": _reported(pre),
            "post": _reported(post),
            "latent_pre": 2**pre,
            "latent_post": 2**post,
        }
    )
    return table[is_kept].reset_index(drop=True)


def _names(prefix: str, count: int) -> pd.Index:
    return pd.Index([f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)])


def _reported(log2_titer: Floats) -> np.ndarray:
    steps = np.floor(log2_titer - np.log2(_LIMIT)).clip(min=-1)
    return (_LIMIT * 2**steps).astype(np.int64)

"""Simulated immunoassay plates in Hill and Slate's design."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri, stdtrit
from sklearn.utils import Bunch

from .._core.docstrings import fill_docstrings
from .._core.inputs.parameters import (
    Seed,
    check_choice,
    check_count,
    check_fraction,
    check_number,
    make_generator,
)
from ._glossary import SIMULATOR_TERMS

_STANDARDS = 0.5 * 3.0 ** np.arange(10)
_N_REPLICATES, _WELLS_PER_COLUMN = 2, 16
_BACKGROUND, _BACKGROUND_CV = 20.0, 0.1
# The standard deviation is SIGMA * net ** POWER: a CV of 14% at a net signal of 10, 5% at 10,000.
_SIGMA, _POWER = 0.2, 0.85


@fill_docstrings(SIMULATOR_TERMS)
def make_multiplex_study(
    n_plates: int = 3,
    *,
    n_per_group: int = 15,
    fold_changes: Sequence[float] = (1, 1.5, 2, 4, 6) * 2,
    disease_sd: float | Sequence[float] | None = None,
    share_below: float = 0.2,
    samples_per_subject: int = 1,
    subject_share: float = 0.6,
    variance: str = "switch",
    population: str = "normal",
    correlation: float = 0.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate plates with ten standards from 0.5 up, a blank and two groups, all in duplicate.

    Parameters
    ----------
    n_plates : int, default=3
        The number of plates.
    n_per_group : int, default=15
        The number of control samples, and of disease samples, on each plate.
    fold_changes : sequence of float, default=(1, 1.5, 2, 4, 6) * 2
        One per analyte; they are named A, B and so on.
    disease_sd : float or sequence of float, optional
        The standard deviation of log concentration in disease; in controls it is 1. By default
        it is 1 for the first five analytes and 1.25 for the rest.
    share_below : float, default=0.2
        The chance that a control lies below the lowest standard.
    samples_per_subject : int, default=1
        Groups are assigned by subject, and a subject's samples are spread over the plates.
    subject_share : float, default=0.6
        With several samples per subject, the variance of the subjects' effects.
    variance : {"switch", "sum"}, default="switch"
        As in `MultiplexConcentrationModel`. The switch is abrupt.
    population : {"normal", "t", "bimodal"}, default="normal"
        The shape of each group's log concentrations, at the same mean and standard deviation. The
        t has 3 degrees of freedom. In "bimodal", 30% lie in a second normal, five of its standard
        deviations higher.
    correlation : float, default=0
        Between the normal scores of any two analytes, within a group.
    {random_state}

    Returns
    -------
    Bunch
        `wells`; `clinical`, with `group` and `subject` by sample; the samples' true
        `log_concentrations`; and `truth`, each analyte's `fold_change` and `auc`.

    References
    ----------
    {hill_slate}

    Examples
    --------
    >>> study = make_multiplex_study(fold_changes=[1, 4], random_state=0)
    >>> study.truth["auc"].round(2).to_dict()
    {'A': 0.5, 'B': 0.84}
    """
    rng = make_generator(random_state)
    check_choice("variance", variance, ("switch", "sum"))
    check_choice("population", population, ("normal", "t", "bimodal"))
    check_number("correlation", correlation, 0, 1, closed="left")
    per_plate = 2 * check_count("n_per_group", n_per_group)
    n_samples = check_count("n_plates", n_plates) * per_plate
    repeats = check_count("samples_per_subject", samples_per_subject)
    subject_variance = check_fraction("subject_share", subject_share) * (repeats > 1)
    log_fold = np.log(np.asarray(fold_changes, float))
    analytes = [ascii_uppercase[k % 26] * (k // 26 + 1) for k in range(len(log_fold))]
    sd = np.where(np.arange(len(log_fold)) < 5, 1, 1.25)
    if disease_sd is not None:
        sd = np.broadcast_to(np.asarray(disease_sd, float), log_fold.shape)
    if not np.all(sd**2 > subject_variance):
        raise ValueError("disease_sd must be positive, and its square exceed subject_share.")

    is_disease = np.arange(n_samples) % 2
    subject = np.arange(n_samples) // 2 % -(-n_samples // (2 * repeats)) * 2 + is_disease
    total_sd = np.where(is_disease[:, None], sd, 1)
    own, shared = (_correlated_scores(total_sd.shape, correlation, rng) for _ in range(2))
    deviation = own * np.sqrt(total_sd**2 - subject_variance)
    deviation += shared[subject] * np.sqrt(subject_variance)
    lowest = _reshape(ndtri(check_fraction("share_below", share_below)), population)
    latent = np.log(_STANDARDS[0]) - lowest + is_disease[:, None] * log_fold
    latent += total_sd * _reshape(deviation / total_sd, population)

    samples = pd.Index([f"X{k + 1:04}" for k in range(n_samples)], name="sample")
    shapes = rng.normal(
        [np.log(25000), np.log(2500), 0, 0], [0.1, 0.3, 0.05, 0.05], (len(analytes), 4)
    )
    plates = [
        _plate(f"plate{k + 1}", samples[rows], latent[rows], analytes, shapes, variance, rng)
        for k, rows in enumerate(np.split(np.arange(n_samples), n_plates))
    ]
    truth = {"fold_change": np.exp(log_fold), "auc": _true_auc(log_fold, sd, population)}
    return Bunch(
        wells=pd.concat(plates, ignore_index=True),
        clinical=pd.DataFrame(
            {"group": np.where(is_disease, "disease", "control"), "subject": subject + 1}, samples
        ),
        log_concentrations=pd.DataFrame(latent, samples, analytes),
        truth=pd.DataFrame(truth, pd.Index(analytes, name="analyte")),
    )


def _correlated_scores(
    shape: tuple[int, ...], correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Standard normal values, with one correlation between all columns."""
    scores = rng.standard_normal(shape)
    average = scores.mean(axis=1, keepdims=True)
    along = np.sqrt(1 + (shape[1] - 1) * correlation)
    return np.sqrt(1 - correlation) * (scores - average) + along * average


def _reshape(scores: np.ndarray, population: str) -> np.ndarray:
    """Turn standard normal values into the population's, with mean 0 and variance 1."""
    if population == "t":
        return stdtrit(3, ndtr(scores)) / np.sqrt(3)
    if population == "bimodal":
        x = np.linspace(-7, 12, 2000)
        return (np.interp(ndtr(scores), 0.7 * ndtr(x) + 0.3 * ndtr(x - 5), x) - 1.5) / 2.5
    return scores


def _true_auc(log_fold: np.ndarray, sd: np.ndarray, population: str) -> np.ndarray:
    probs = (np.arange(20_000) + 0.5) / 20_000
    quantiles = _reshape(ndtri(probs), population)
    return np.interp(log_fold[:, None] + sd[:, None] * quantiles, quantiles, probs).mean(axis=1)


def _plate(
    name: str,
    samples: pd.Index,
    latent: np.ndarray,
    analytes: list[str],
    shapes: np.ndarray,
    variance: str,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """`shapes` holds each analyte's log span, log midpoint, log slope and log asymmetry."""
    log_span, log_midpoint, log_slope, log_asymmetry = rng.normal(shapes, [0.1, 0.1, 0.02, 0.02]).T
    background = _BACKGROUND * rng.lognormal(0, 0.2, len(analytes))
    nominal = np.repeat([0, *_STANDARDS, *np.full(len(samples), np.nan)], _N_REPLICATES)
    role = np.where(nominal == 0, "blank", np.where(nominal > 0, "standard", "unknown"))
    known = np.tile(np.log(_STANDARDS)[:, None], len(analytes))
    x = np.repeat(np.vstack([known[:1], known, latent]), _N_REPLICATES, axis=0)
    net = np.exp(log_span) * expit(np.exp(log_slope) * (x - log_midpoint)) ** np.exp(log_asymmetry)
    signal_sd, background_sd = _SIGMA * net**_POWER, _BACKGROUND_CV * background
    sd = np.hypot(signal_sd, background_sd)
    if variance == "switch":
        sd = np.where(x < known[0], background_sd, signal_sd)
    signal = rng.normal(background + net, sd)
    signal[:_N_REPLICATES] = background * rng.lognormal(
        0, _BACKGROUND_CV, signal[:_N_REPLICATES].shape
    )

    columns, rows = np.divmod(np.arange(len(role)), 8 if len(role) <= 96 else _WELLS_PER_COLUMN)
    names = ["Blank", *(f"S{k + 1}" for k in range(len(_STANDARDS))), *samples]
    by_well: dict[str, Any] = {
        "well": [f"{ascii_uppercase[r]}{c + 1}" for r, c in zip(rows, columns, strict=True)],
        "role": role,
        "sample": np.repeat(names, _N_REPLICATES),
        "concentration": np.where(nominal > 0, nominal, np.nan),
    }
    table = {key: np.tile(values, len(analytes)) for key, values in by_well.items()}
    return pd.DataFrame(
        {
            "plate": name,
            "analyte": np.repeat(analytes, len(role)),
            **table,
            "signal": signal.T.ravel(),
        }
    )

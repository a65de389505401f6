"""Simulated panels of correlated markers, of which some shape the outcomes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import Bunch

from .._core.arrays import Floats
from .._core.docstrings import fill_docstrings
from .._core.inputs.parameters import Seed, check_choice, check_count, check_number, make_generator
from ._cell_cohort import _survival
from ._glossary import SIMULATOR_TERMS

_TRUTHS = ("sparse", "dense", "mean", "u_shaped", "none")
_MODULE_SIZE = 5
_BRIGHT_OFFSET = 2.5


class _Traits(NamedTuple):
    """Standard normal subject effects, each by subject and marker."""

    level: Floats
    spread: Floats
    bright: Floats

    @property
    def location(self) -> Floats:
        return 5 + 0.5 * self.level

    @property
    def bright_share(self) -> Floats:
        return expit(-2 + 0.7 * self.bright)


@fill_docstrings(SIMULATOR_TERMS)
def make_marker_panel(
    n_subjects: int = 150,
    n_markers: int = 20,
    *,
    truth: str = "sparse",
    effect: float = 1.5,
    correlation: float = 0.5,
    n_cells: int = 200,
    censoring: float = 0.3,
    random_state: Seed = None,
) -> Bunch:
    """Simulate the log intensities of a panel of markers, with a survival and a binary outcome.

    For each marker, a subject has a level, a spread and a share of bright cells (about 12%) of
    its own. Markers come in modules of five, within which each of these traits is correlated.

    Parameters
    ----------
    n_subjects : int, default=150
        The number of subjects.
    n_markers : int, default=20
        The number of markers, named ``M1``, ``M2`` and so on.
    truth : {"sparse", "dense", "mean", "u_shaped", "none"}, default="sparse"
        What sets the risk. "sparse" is the bright share of the first marker, the spread of the
        middle one and the level of the last. "u_shaped" is the squared levels of those three.
        "dense" is all the traits of all markers, and "mean" all the mean intensities, with
        normal weights.
    effect : float, default=1.5
        The standard deviation over subjects of the log odds and of the log hazard.
    correlation : float, default=0.5
        That of a trait between two markers of a module, from 0 up to but not including 1.
        Between modules it is 0.4 times as large.
    n_cells : int, default=200
        Cells per subject.
    censoring : float, default=0.3
        The expected share of censored subjects, from 0 up to but not including 1.
    random_state : int, RandomState or Generator, optional
        Seeds the draws. With the same seed, the cells do not depend on `truth` or `effect`.

    Returns
    -------
    Bunch
        ``cells`` has the column ``subject`` and one per marker. ``clinical`` is indexed by subject
        and has ``event`` (bool), ``time``, ``response`` (0 or 1) and the true ``risk``.
        ``markers`` names all the markers, and ``active`` those that have an effect.

    Examples
    --------
    >>> panel = make_marker_panel(40, 10, n_cells=100, random_state=0)
    >>> panel.cells.shape, panel.active
    ((4000, 11), ['M1', 'M6', 'M10'])
    """
    shape = check_count("n_subjects", n_subjects, 2), check_count("n_markers", n_markers)
    check_count("n_cells", n_cells)
    check_choice("truth", truth, _TRUTHS)
    check_number("effect", effect, 0, 10, "both")
    check_number("correlation", correlation, 0, 1, "left")
    check_number("censoring", censoring, 0, 1, "left")

    cell_rng, rng = make_generator(random_state).spawn(2)
    traits = _Traits(*(_correlated(shape, correlation, cell_rng) for _ in _Traits._fields))
    risk, active = _risk(traits, truth, rng)
    risk = effect * (risk - risk.mean()) / (risk.std() or 1)
    event, time = _survival(np.exp(risk), censoring, rng)
    response = (rng.logistic(risk) > 0).astype(np.int64)

    width, markers = len(str(n_subjects)), [f"M{k + 1}" for k in range(n_markers)]
    subjects = pd.Index([f"S{i:0{width}}" for i in range(1, n_subjects + 1)], name="subject")
    clinical = pd.DataFrame(
        {"event": event, "time": time, "response": response, "risk": risk}, index=subjects
    )
    cells = pd.DataFrame(_intensities(traits, n_cells, cell_rng), columns=markers, copy=False)
    cells.insert(0, "subject", subjects.repeat(n_cells))
    return Bunch(
        cells=cells, clinical=clinical, markers=markers, active=[markers[k] for k in active]
    )


def _correlated(shape: tuple[int, int], correlation: float, rng: np.random.Generator) -> Floats:
    module = np.arange(shape[1]) // _MODULE_SIZE
    return (
        np.sqrt(0.4 * correlation) * rng.standard_normal((shape[0], 1))
        + np.sqrt(0.6 * correlation) * rng.standard_normal((shape[0], module[-1] + 1))[:, module]
        + np.sqrt(1 - correlation) * rng.standard_normal(shape)
    )


def _risk(traits: _Traits, truth: str, rng: np.random.Generator) -> tuple[Floats, list[int]]:
    """Return the risk in any units, and the positions of the markers that it depends on."""
    n_subjects, n_markers = traits.level.shape
    few = first, middle, last = [0, n_markers // 2, n_markers - 1]
    if truth == "sparse":
        risk = traits.bright[:, first] + traits.spread[:, middle] - traits.level[:, last]
        return risk, sorted(set(few))
    if truth == "u_shaped":
        return (traits.level[:, few] ** 2).sum(axis=1), sorted(set(few))
    if truth == "none":
        return np.zeros(n_subjects), []
    means = traits.location + _BRIGHT_OFFSET * traits.bright_share
    causes = means if truth == "mean" else np.hstack(traits)
    return causes @ rng.standard_normal(causes.shape[1]), list(range(n_markers))


def _intensities(traits: _Traits, n_cells: int, rng: np.random.Generator) -> Floats:
    shape = len(traits.level), n_cells, traits.level.shape[1]
    values = rng.standard_normal(shape)
    values *= 0.7 * np.exp(0.2 * traits.spread[:, None])
    values += traits.location[:, None]
    values += _BRIGHT_OFFSET * (rng.random(shape) < traits.bright_share[:, None])
    return values.reshape(-1, shape[2])

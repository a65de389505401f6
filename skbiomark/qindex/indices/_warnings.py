"""What a user must be told about a fit of indices, and about the subjects that it is given."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._core.messages import count_of, name_some, warn_user
from .._inputs import Marker, MarkerLayout
from ._marker_term import MarkerTerm
from ._model import Fit, IndexModel
from ._wild import WILD_RATIO


def problems_of(fit: Fit) -> list[str]:
    """Each message has a place for the folds `where` it arose."""
    separated = (
        "The outcome is separated{where}: a marker, or a covariate level with no events or one "
        "class, predicts part of it perfectly. A weak prior keeps the fit finite, but the tests "
        "and intervals of the terms involved are unreliable."
    )
    unconverged = "The smoothing parameters did not converge{where}."
    return [separated] * fit.separated + [unconverged] * (not fit.converged)


def constant_markers(markers: list[Marker], terms: list[MarkerTerm]) -> list[str]:
    return [m.name for m, term in zip(markers, terms, strict=True) if term.ordinary is None]


def about_constant(names: list[str], where: str = "") -> str:
    return (
        f"The quantiles of {name_some(names)} are the same, or missing, for every subject{where}, "
        "so they get no effect. If few cells express a marker, use a higher grid, such as "
        "probs=np.linspace(0.95, 0.999, 19)."
    )


def warn_about_aliasing(layout: MarkerLayout, model: IndexModel) -> None:
    if model.kept.all():
        return
    names = layout.coding.column_names
    aliased = [name for name, kept in zip(names, model.kept, strict=False) if not kept]
    # Only the loss of a marker's overall level says that another term repeats it.
    aliased += [
        marker.name
        for marker, term, at in zip(layout.markers, model.terms, model.columns, strict=True)
        if term.ordinary is not None and not model.kept[at.start]
    ]
    if aliased:
        warn_user(
            f"The linear effects of {aliased} cannot be estimated and are set to 0: they are "
            "constant, or repeat other covariates or markers.",
        )


def wild_subjects(
    names: list[str], terms: list[MarkerTerm], quantiles: list[Floats], labels: pd.Index
) -> list[str]:
    return [
        f"({name} of {name_some(labels[rows])})"
        for name, term, values in zip(names, terms, quantiles, strict=True)
        if (rows := term.is_wild(values)).any()
    ]


def about_wild(which: list[str], where: str = "") -> str:
    return (
        f"Some curves are over {WILD_RATIO} times as far from the mean curve as any ordinary "
        f"training subject's{where}, and are held at the edge of those subjects' range: "
        f"{name_some(which, quote=False)}. Check their units and staining, or take logs."
    )


def warn_about_empty(is_empty: NDArray[np.bool_], labels: pd.Index) -> None:
    if is_empty.any():
        warn_user(
            f"Every marker is missing (NaN) for {count_of(int(is_empty.sum()), 'subject')}: "
            f"{name_some(labels[is_empty])}. They are taken to lack these cells. If they were lost "
            "in a join instead, drop them."
        )

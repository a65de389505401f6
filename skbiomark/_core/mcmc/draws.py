"""Labelled posterior draws: their summaries, their warnings, and their export to ArviZ."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ..arrays import Floats
from ..extras import import_extra
from ..inputs.parameters import check_fraction
from ..messages import name_some, warn_user

if TYPE_CHECKING:
    from xarray import DataTree

# An array over chains and draws, or the names of its further dimensions and such an array.
Variable = Floats | tuple[Sequence[str], Floats]

# Up to this share of divergent draws leaves the central intervals sound.
TOLERATED_DIVERGENCE = 0.01


@dataclass(frozen=True)
class Draws:
    """`values[chain, draw, quantity]`, with a row of `diagnostics` that names each quantity.

    `extras` holds the outputs that were not monitored, and `statistics` the sampler's own.
    """

    values: Floats
    diagnostics: pd.DataFrame
    converged: bool
    extras: Floats
    statistics: dict[str, Floats] = field(default_factory=dict)

    @property
    def names(self) -> pd.Index:
        return self.diagnostics.index

    def __getitem__(self, name: Hashable) -> Floats:
        """Return a quantity's values, by chain and draw."""
        return self.values[:, :, self.names.get_loc(name)]

    @property
    def pooled(self) -> Floats:
        """A row per draw, chain by chain."""
        return self.values.reshape(-1, self.values.shape[2])

    @property
    def divergent_share(self) -> float:
        return float(np.mean(self.statistics.get("diverging", 0)))

    def without_extras(self) -> Self:
        """Let go of the outputs that only the fit needed."""
        return replace(self, extras=np.empty((*self.values.shape[:2], 0)))

    def to_datatree(
        self,
        variables: Mapping[str, Variable] | None = None,
        coords: Mapping[str, Any] | None = None,
    ) -> "DataTree":
        """Export these `variables`, or else each quantity as one, with the sampler's statistics."""
        if variables is None:
            variables = {str(name): self[name] for name in self.names}
        groups: dict[str, Mapping[str, Variable]] = {"posterior": variables}
        if self.statistics:
            groups["sample_stats"] = {
                name: values.astype(bool) if name == "diverging" else values
                for name, values in self.statistics.items()
            }
        return build_datatree(groups, coords)


def summarize_draws(draws: Floats, level: float, *, median: bool = False) -> dict[str, Floats]:
    """Describe each column by its mean or median, its SD and its equal-tailed interval."""
    # Selection is faster along rows.
    probabilities, rows = np.append(0.5, tail_probabilities(level)), np.ascontiguousarray(draws.T)
    middle, lower, upper = np.quantile(rows, probabilities, axis=-1)
    return {
        "estimate": middle if median else rows.mean(axis=-1),
        "se": rows.std(axis=-1, ddof=1),
        "lower": lower,
        "upper": upper,
    }


def tail_probabilities(level: float) -> Floats:
    """The probabilities of the two ends of an equal-tailed interval."""
    return (1 + check_fraction("level", level) * np.array([-1, 1])) / 2


def warn_about_sampling(runs: Mapping[str, Draws], remedy_for_divergence: str = "") -> None:
    """Warn once of the runs that the cap stopped, and once of the others that diverged often."""
    if capped := {name: run for name, run in runs.items() if not run.converged}:
        table = pd.concat([run.diagnostics for run in capped.values()])
        cap = max(run.values.shape[1] for run in capped.values())
        warn_user(
            f"Sampling stopped at the cap of {cap:,} draws a chain for {name_some(capped)}, with "
            f"R-hat up to {table['r_hat'].max():.3f} and effective sample sizes down to "
            f"{table[['ess_bulk', 'ess_tail']].min(axis=None):.0f}. See diagnostics_, and raise "
            "max_draws.",
            ConvergenceWarning,
        )
    shares = {name: run.divergent_share for name, run in runs.items() if run.converged}
    if diverged := [name for name, share in shares.items() if share > TOLERATED_DIVERGENCE]:
        warn_user(
            f"Up to {max(shares.values()):.1%} of the draws diverged for {name_some(diverged)}, so "
            f"the tails of the posterior may be wrong. {remedy_for_divergence}".rstrip(),
            ConvergenceWarning,
        )


def build_datatree(
    groups: Mapping[str, Mapping[str, Variable]], coords: Mapping[str, Any] | None = None
) -> "DataTree":
    """Build the tree that ArviZ takes. `groups` maps a name such as "posterior" to variables."""
    xarray = import_extra("xarray", extra="arviz")
    labels = {tree_name(dim): values for dim, values in (coords or {}).items()}
    datasets = {}
    for group, variables in groups.items():
        arrays = {}
        for name, variable in variables.items():
            dims, values = variable if isinstance(variable, tuple) else ((), variable)
            arrays[tree_name(name)] = ("chain", "draw", *map(tree_name, dims)), values
        dataset = xarray.Dataset(arrays)
        datasets[group] = dataset.assign_coords(
            {dim: labels.get(dim, np.arange(size)) for dim, size in dataset.sizes.items()}
        )
    return xarray.DataTree.from_dict(datasets)


def tree_name(name: object) -> str:
    """A tree would read a slash in a name as a path."""
    return str(name).replace("/", "|")

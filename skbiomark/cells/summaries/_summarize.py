"""From any source of cells to each marker's rows, with the checks that every summary shares."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.inputs.parameters import check_choice, check_count
from ..._core.messages import count_of, name_some, warn_user
from .._sources import Source
from ..regions._intensities import Regions
from ..regions._scales import Scale
from ..regions._selection import Selection
from ..regions._table import CellTable
from ..regions._tally import INFINITE, MISSING, TOO_LOW, USED, Summary, Tally, tally_markers
from ..regions._types import RegionLayout, typed_name


@dataclass(frozen=True)
class Minimum:
    """The fewest cells that are summarized, and what becomes of a subject with fewer."""

    min_cells: int
    too_few: str = "raise"
    remedy: str = ", or pass too_few='missing'"

    def __post_init__(self) -> None:
        check_count("min_cells", self.min_cells)
        check_choice("too_few", self.too_few, ("raise", "missing"))


@dataclass(frozen=True)
class MarkerSummary:
    """One marker's row, in one type with `by`, for each region. Only `usable` rows have meaning."""

    name: Hashable
    rows: NDArray[Any]
    regions: Regions
    sizes: NDArray[np.int64]
    usable: NDArray[np.bool_]

    def pool(self, how: str) -> NDArray[np.float64]:
        if self.usable.all():
            return self.regions.pool(self.rows, how, self.sizes)
        regions = self.regions.keep(self.usable)
        return regions.pool(self.rows[self.usable], how, self.sizes[self.usable])


def tally_cells(
    source: Source, selection: Selection, summary: Summary, scale: Scale, n_jobs: int | None
) -> tuple[RegionLayout, NDArray[np.int64], list[Tally]]:
    """Return the groups of the result, their sizes, and each marker's tally of them."""
    cells = source.open(selection, n_jobs)
    if not isinstance(cells, pd.DataFrame):
        from ..streaming._passes import tally_stream

        return tally_stream(cells, selection, summary, scale, n_jobs)
    if not len(cells):
        raise ValueError("cells has no rows.")
    table = CellTable(cells, selection, n_jobs)
    selection.check_kept([table.seen])
    layout = selection.arrange(source.plain(table.keys))
    tallies = tally_markers(
        selection.markers,
        lambda marker: table.load(marker).select(layout.chosen),
        summary,
        scale,
        table.n_cells,
        n_jobs,
    )
    return layout, table.sizes[layout.chosen], tallies


def summarize_cells(
    source: Source,
    selection: Selection,
    summary: Summary,
    scale: Scale,
    minimum: Minimum,
    n_jobs: int | None,
) -> list[MarkerSummary]:
    layout, sizes, tallies = tally_cells(source, selection, summary, scale, n_jobs)
    types = layout.by_type(sizes, selection.by)
    names = [(marker, name) for marker in selection.markers for name in types]
    tallies = [
        Tally(layout.spread(tally.rows, groups), layout.spread(tally.counts, groups))
        for tally in tallies
        for groups in types.values()
    ]
    regions = [layout.regions] * len(tallies)
    return checked_outcomes(names, tallies, regions, scale, minimum)


def checked_outcomes(
    names: Sequence[tuple[Hashable, str | None]],
    tallies: Sequence[Tally],
    regions: Sequence[Regions],
    scale: Scale,
    minimum: Minimum,
) -> list[MarkerSummary]:
    """Refuse what cannot be summarized, and say once what was left out.

    `names` holds each tally's marker, and its cell type if any.
    """
    outcomes, missing = [], {}
    small: dict[str, None] = {}
    for (column, cell_type), tally, layout in zip(names, tallies, regions, strict=True):
        marker = typed_name(column, cell_type)
        _refuse_faults(marker, tally, layout, scale)
        sizes = tally.counts[:, USED]
        outcome = MarkerSummary(marker, tally.rows, layout, sizes, sizes >= minimum.min_cells)
        outcomes.append(outcome)
        if not outcome.usable.all():
            small |= dict.fromkeys(_left_out_regions(outcome, minimum, cell_type))
        missing[marker] = tally.counts[:, MISSING].sum()
    if total := sum(missing.values()):
        counts = [f"{count:,} of {marker!r}" for marker, count in missing.items() if count]
        noun = "intensity" if total == 1 else "intensities"
        warn_user(f"Left out {total:,} missing {noun}: {name_some(counts, quote=False)}.")
    if small:
        warn_user(
            f"Left out {count_of(len(small), 'region')} below min_cells={minimum.min_cells}: "
            f"{name_some(small, quote=False)}."
        )
    return outcomes


def _left_out_regions(outcome: MarkerSummary, minimum: Minimum, cell_type: str | None) -> list[str]:
    """Name the small regions whose loss the result does not show."""
    regions = outcome.regions
    lost = np.bincount(regions.owners[outcome.usable], minlength=len(regions.subjects)) == 0
    if lost.any() and minimum.too_few == "raise":
        raise _lost_subjects(outcome, lost, minimum)
    unseen = ~outcome.usable & ~lost[regions.owners]
    if cell_type or minimum.too_few == "missing":  # gaps are expected, and lose no cell
        unseen &= outcome.sizes > 0
    if not unseen.any():
        return []
    suffix = f" for {cell_type!r}" if cell_type else ""
    return [name + suffix for name in regions.describe(unseen, outcome.sizes)]


def _refuse_faults(marker: Hashable, tally: Tally, regions: Regions, scale: Scale) -> None:
    def where(fault: int) -> str:
        subjects = regions.subjects[np.unique(regions.owners[tally.counts[:, fault] > 0])]
        return f"in {count_of(len(subjects), 'subject')}: {name_some(subjects)}"

    if count := tally.counts[:, INFINITE].sum():
        raise ValueError(
            f"Column {marker!r} has {count_of(count, 'infinite value')}, {where(INFINITE)}. "
            "If they are logs of 0, use log1p or asinh instead."
        )
    if count := tally.counts[:, TOO_LOW].sum():
        raise ValueError(
            f"Column {marker!r} has {count_of(count, 'value')} at or below {scale.floor}, which "
            f"have no {scale.transform}, {where(TOO_LOW)}. Use {scale.alternatives}."
        )


def _lost_subjects(outcome: MarkerSummary, lost: NDArray[np.bool_], minimum: Minimum) -> ValueError:
    regions, min_cells = outcome.regions, minimum.min_cells
    lack = "no cells" if min_cells == 1 else f"fewer than min_cells={min_cells} cells"
    where = "" if regions.labels is None or min_cells == 1 else " in each region"
    return ValueError(
        f"Column {outcome.name!r} has {lack}{where} for {count_of(lost.sum(), 'subject')}: "
        f"{name_some(regions.describe(lost[regions.owners], outcome.sizes), quote=False)}. "
        f"Remove them from the subjects and from the outcome{minimum.remedy}."
    )

"""From any source of cells to each marker's rows, with the checks that every summary shares."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.inputs.parameters import check_count
from ..._core.messages import count_of, name_some, warn_user
from .._sources import Source
from ..regions._intensities import Regions
from ..regions._scales import Scale
from ..regions._selection import Selection
from ..regions._table import CellTable
from ..regions._tally import INFINITE, MISSING, TOO_LOW, USED, Summary, Tally, tally_markers


@dataclass(frozen=True)
class MarkerSummary:
    """One marker's row for each region with enough cells. `usable` picks those among all."""

    rows: NDArray[Any]
    regions: Regions
    usable: NDArray[np.bool_]


def summarize_cells(
    source: Source,
    selection: Selection,
    summary: Summary,
    scale: Scale,
    min_cells: int,
    n_jobs: int | None,
) -> list[MarkerSummary]:
    check_count("min_cells", min_cells)
    cells = source.open(selection)
    if isinstance(cells, pd.DataFrame):
        if not len(cells):
            raise ValueError("cells has no rows.")
        table = CellTable(cells, selection, n_jobs)
        selection.check_kept([table.seen])
        regions, chosen = selection.arrange(source.plain(table.keys))
        tallies = tally_markers(
            selection.markers,
            lambda marker: table.load(marker).select(chosen),
            summary,
            scale,
            table.n_cells,
            n_jobs,
        )
    else:
        from ..streaming._passes import tally_stream

        regions, tallies = tally_stream(cells, selection, summary, scale, n_jobs)
    return checked_outcomes(selection.markers, tallies, [regions] * len(tallies), scale, min_cells)


def checked_outcomes(
    markers: Sequence[Hashable],
    tallies: Sequence[Tally],
    regions: Sequence[Regions],
    scale: Scale,
    min_cells: int,
) -> list[MarkerSummary]:
    """Refuse what cannot be summarized, and say once what was left out."""
    outcomes, missing = [], {}
    small: dict[str, None] = {}
    for marker, tally, layout in zip(markers, tallies, regions, strict=True):
        _refuse_faults(marker, tally, layout, scale)
        sizes = tally.counts[:, USED]
        usable = sizes >= min_cells
        if usable.all():
            outcomes.append(MarkerSummary(tally.rows, layout, usable))
        else:
            _refuse_lost_subjects(marker, sizes, layout, min_cells)
            outcomes.append(MarkerSummary(tally.rows[usable], layout.keep(usable), usable))
            small |= dict.fromkeys(layout.describe(~usable, sizes))
        if n_missing := tally.counts[:, MISSING].sum():
            missing[marker] = n_missing
    if total := sum(missing.values()):
        counts = [f"{count:,} of {marker!r}" for marker, count in missing.items()]
        noun = "intensity" if total == 1 else "intensities"
        warn_user(f"Left out {total:,} missing {noun}: {name_some(counts, quote=False)}.")
    if small:
        warn_user(
            f"Left out {count_of(len(small), 'region')} below min_cells={min_cells}: "
            f"{name_some(small, quote=False)}."
        )
    return outcomes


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


def _refuse_lost_subjects(
    marker: Hashable, sizes: NDArray[np.int64], regions: Regions, min_cells: int
) -> None:
    lost = np.bincount(regions.owners[sizes >= min_cells], minlength=len(regions.subjects)) == 0
    if lost.any():
        lack = "no cells" if min_cells == 1 else f"fewer than min_cells={min_cells} cells"
        where = "" if regions.labels is None or min_cells == 1 else " in each region"
        raise ValueError(
            f"Column {marker!r} has {lack}{where} for {count_of(lost.sum(), 'subject')}: "
            f"{name_some(regions.describe(lost[regions.owners], sizes), quote=False)}. "
            "Remove them from the subjects and from the outcome."
        )

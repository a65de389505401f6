"""Summarize a study that is read piece by piece, exactly and in bounded memory.

Each task reads a stretch of consecutive pieces, and summarizes a region when its rows end. That
is all that a study stored subject by subject needs. Regions that turn out to lie in several
places are then read again, from the pieces that hold them, and brought together.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs, parallel_config
from numpy.typing import NDArray

from ..._core.jobs import Monitor, run_jobs
from .._sources import Stream
from ..readers._columns import Kinds, Piece
from ..regions._intensities import Item, Result
from ..regions._scales import Scale
from ..regions._selection import Selection
from ..regions._tally import Summary, Tally, tally
from ..regions._types import RegionLayout
from ._blocks import Key, RowBlock, region_keys
from ._spool import Spool

_FEWEST_BYTES_PER_TASK = 1 << 22


@dataclass(frozen=True)
class _Plan:
    kinds: Kinds
    selection: Selection
    summary: Summary
    scale: Scale

    def for_markers(self, markers: Sequence[Hashable]) -> "_Plan":
        needed = {*self.selection.labels, *markers}
        kinds = {name: kind for name, kind in self.kinds.items() if name in needed}
        return replace(self, kinds=kinds, selection=replace(self.selection, markers=list(markers)))


@dataclass
class _Sighting:
    """Where a region's cells were seen. `row` is its summary's, if they were all in one place."""

    pieces: int  # a bit for each, since shuffled rows put every region in every piece
    n_cells: int
    row: int | None


@dataclass
class _Survey:
    sightings: dict[Key, _Sighting] = field(default_factory=dict)
    tallies: list[list[Tally]] = field(default_factory=list)  # by block, then marker
    seen: list[dict[Hashable, list[Any]]] = field(default_factory=list)
    n_rows: int = 0

    def note(self, key: Key, sighting: _Sighting) -> None:
        known = self.sightings.setdefault(key, sighting)
        if known is not sighting:
            known.pieces |= sighting.pieces
            known.n_cells += sighting.n_cells
            known.row = None

    def extend(self, other: "_Survey") -> None:
        for key, sighting in other.sightings.items():
            if sighting.row is not None:
                sighting.row += self.n_rows
            self.note(key, sighting)
        self.tallies += other.tallies
        self.seen += other.seen
        self.n_rows += other.n_rows


def tally_stream(
    stream: Stream, selection: Selection, summary: Summary, scale: Scale, n_jobs: int | None
) -> tuple[RegionLayout, NDArray[np.int64], list[Tally]]:
    """Return the groups of the result, their sizes, and each marker's tally of them."""
    selection = selection.of_written_ids() if stream.written else selection
    plan = _Plan(stream.kinds, selection, summary, scale)
    n_workers = effective_n_jobs(n_jobs)

    def run(job: Callable[[Item, Monitor], Result], tasks: list[Item], n: int) -> list[Result]:
        with parallel_config("threading") if stream.local else nullcontext():
            return run_jobs(job, tasks, n_workers, "Reading cells", n)

    pieces = stream.pieces
    sizes = np.array([piece.size for piece in pieces], np.int64)
    n_tasks = min(n_workers, max(sizes.sum() // _FEWEST_BYTES_PER_TASK, 1))
    stretches = [{i: pieces[i] for i in share.tolist()} for share in _shares(sizes, n_tasks)]
    survey = _Survey()
    for part in run(partial(_survey, plan), stretches, len(pieces)):
        survey.extend(part)
    if not survey.sightings:
        raise ValueError("cells has no rows.")

    selection.check_kept(survey.seen)
    keys = list(survey.sightings)
    columns = [pd.Index(list(column)) for column in zip(*keys, strict=True)]
    layout = selection.arrange([columns[0].rename(selection.subject_name), *columns[1:]])
    found = {keys[i]: survey.sightings[keys[i]] for i in np.sort(layout.chosen)}
    scattered = {key: sighting for key, sighting in found.items() if sighting.row is None}
    parts = {m: [block[i] for block in survey.tallies] for i, m in enumerate(selection.markers)}
    if scattered and parts:
        tasks = _second_tasks(plan, pieces, scattered, n_tasks)
        n_pieces = sum(len(task[1]) for task in tasks)
        for task, tallies in zip(tasks, run(_gather, tasks, n_pieces), strict=True):
            for marker, result in zip(task[0].selection.markers, tallies, strict=True):
                parts[marker].append(result)
        for row, sighting in enumerate(scattered.values(), survey.n_rows):
            sighting.row = row
    chosen = [found[keys[i]] for i in layout.chosen]
    rows, n_cells = np.array([s.row for s in chosen]), np.array([s.n_cells for s in chosen])
    return layout, n_cells, [Tally.join(of_marker).take(rows) for of_marker in parts.values()]


def _shares(sizes: NDArray[np.int64], n_shares: int) -> list[NDArray[np.intp]]:
    """Cut the positions into consecutive shares of about equal size."""
    middles = np.cumsum(sizes) - sizes / 2
    cuts = np.searchsorted(middles, np.arange(1, n_shares) * sizes.sum() / n_shares)
    return [share for share in np.split(np.arange(len(sizes)), cuts) if len(share)]


def _survey(plan: _Plan, pieces: dict[int, Piece], monitor: Monitor) -> _Survey:
    survey, block = _Survey(), RowBlock(pieces)
    kinds, selection = dict(plan.kinds), plan.selection
    for _ in block.fill(kinds, monitor):
        table = block.group(kinds, selection)
        keys, (firsts, lasts) = region_keys(table), table.spans()
        # The last region may go on, so its rows wait for the next block.
        n_done = len(keys) - (0 if block.is_last else table.n_final_groups())
        again = np.array([key in survey.sightings for key in keys])
        if (table.is_shuffled and not block.is_last) or 2 * table.sizes @ again > block.n_rows:
            # Summaries of fragments are useless, so just note where each region is from here on.
            keys_only = plan.for_markers([])
            selection = keys_only.selection
            for name in kinds.keys() - keys_only.kinds.keys():
                del kinds[name]
        rows: Sequence[int | None] = [None] * n_done
        if selection.markers and n_done:
            sizes = np.where(selection.wants(table.keys[0]) & ~again, table.sizes, 0)[:n_done]
            loaded = map(table.load, selection.markers)
            parts = (replace(each, starts=each.starts[:n_done], sizes=sizes) for each in loaded)
            survey.tallies.append([tally(each, plan.summary, plan.scale) for each in parts])
            rows = range(survey.n_rows, survey.n_rows + n_done)
            survey.n_rows += n_done
        spans = zip(block.pieces_of(firsts).tolist(), block.pieces_of(lasts).tolist(), strict=True)
        for key, row, size, (first, last) in zip(keys, rows, table.sizes, spans, strict=False):
            survey.note(key, _Sighting((2 << last) - (1 << first), int(size), row))
        survey.seen.append(table.seen)
        block.drop(block.n_rows if n_done == len(keys) else int(firsts[-1]))
    return survey


_Task = tuple[_Plan, dict[int, Piece], dict[Key, int]]


def _second_tasks(
    plan: _Plan, pieces: Sequence[Piece], scattered: dict[Key, _Sighting], n_tasks: int
) -> list[_Task]:
    """Share out the regions or, where every share would read most pieces, the markers."""

    def task(plan: _Plan, keys: list[Key]) -> _Task:
        bits = reduce(or_, (scattered[key].pieces for key in keys))
        needed = {i: piece for i, piece in enumerate(pieces) if bits >> i & 1}
        return plan, needed, {key: scattered[key].n_cells for key in keys}

    keys, markers = list(scattered), plan.selection.markers
    sizes = np.array([sighting.n_cells + 1 for sighting in scattered.values()])
    by_region = [task(plan, [keys[i] for i in share]) for share in _shares(sizes, n_tasks)]
    _, needed, n_cells = task(plan, keys)
    if len(markers) < n_tasks or sum(len(each[1]) for each in by_region) < 1.5 * len(needed):
        return by_region
    shares = np.array_split(np.arange(len(markers)), n_tasks)
    return [(plan.for_markers([markers[i] for i in share]), needed, n_cells) for share in shares]


def _gather(task: _Task, monitor: Monitor) -> list[Tally]:
    plan, pieces, n_cells = task
    numbers = {key: number for number, key in enumerate(n_cells)}
    block = RowBlock(pieces)
    with Spool(np.array(list(n_cells.values()))) as spool:
        for _ in block.fill(plan.kinds, monitor):
            table = block.group(plan.kinds, plan.selection)
            wanted = np.array([numbers.get(key, -1) for key in region_keys(table)])
            chosen = np.argsort(wanted)[np.count_nonzero(wanted < 0) :]
            if len(chosen):
                table.restrict(chosen)
                spool.add(wanted[chosen], table.sizes, map(table.load, plan.selection.markers))
            block.drop(block.n_rows)
        parts: dict[Hashable, list[Tally]] = {marker: [] for marker in plan.selection.markers}
        for cells in spool.gathered(plan.selection.markers):
            parts[cells.marker].append(tally(cells, plan.summary, plan.scale))
            monitor.advance(0)
    return [Tally.join(of_marker) for of_marker in parts.values()]

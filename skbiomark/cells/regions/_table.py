"""Find each region's rows in a table of cells."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pandas.api.types import is_complex_dtype, is_numeric_dtype

from ..._core.inputs.columns import absent_column
from ..._core.inputs.tables import decoded
from ..._core.messages import count_of
from ..._ext.cells.regroup import count_codes, mark_new_text, number_small_ids, regroup
from ._intensities import Intensities, float_dtype, map_in_threads, starts_of
from ._selection import Selection
from ._types import NO_TYPE, type_names

_PROBE_ROWS = 4096
_CHUNK_ROWS = 1 << 18
_ARROW_OFFSETS = {"string": np.int32, "large_string": np.int64}


@dataclass(frozen=True)
class _Runs:
    """The code of each run of rows, which begins at its head. Without heads, each row is a run."""

    heads: NDArray[np.intp] | None
    codes: NDArray[np.int32]
    n_rows: int

    def of_rows(self, of_runs: NDArray[np.generic]) -> NDArray[Any]:
        if self.heads is None:
            return of_runs
        return np.repeat(of_runs, np.diff(self.heads, append=self.n_rows))


class CellTable:
    """A validated table of cells, grouped once for all its markers.

    A group is a region or, with `by`, a region's cells of one type. Rows that already lie together
    are read in place. Otherwise each marker is regrouped in turn.

    `keys` holds the groups' subjects, then their labels, batches and types if any, in order of
    first appearance. `sizes` counts their kept cells. `seen` holds the values in `keep` columns.
    """

    def __init__(self, cells: pd.DataFrame, selection: Selection, n_jobs: int | None) -> None:
        self._columns = {marker: marker_column(cells, marker) for marker in selection.markers}
        self.n_cells = len(cells)

        keys = [_id_column(cells, name) for name in selection.keys]
        heads = _run_heads([key.array for key in keys])
        codes, subjects = selection.map_subjects(*_encode_key(keys[0], heads, n_jobs))
        self.keys = [subjects]
        for key in keys[1:]:
            # Labels such as "core 1" recur across subjects, so a region is a combination.
            codes, _ = self._subdivide(codes, *_encode_key(key, heads, n_jobs), n_jobs)
        self._regions = self._groups = _Runs(heads, codes, self.n_cells)
        self._region_of = np.arange(len(self.keys[0]))
        if selection.by is not None:
            types = _encode_types(_id_column(cells, selection.by), n_jobs)
            codes, self._region_of = self._subdivide(self._regions.of_rows(codes), *types, n_jobs)
            self._groups = _Runs(None, codes, self.n_cells)

        self._kept: NDArray[np.bool_] | None = None
        self.seen = {}
        for name in selection.keep:
            value_codes, values = _encode(_id_column(cells, name), n_jobs)
            matches, self.seen[name] = selection.matches(name, values)
            kept = np.append(matches, False)[value_codes]
            self._kept = kept if self._kept is None else kept & self._kept
        self._locate(codes, len(self.keys[0]), self._kept)

    @property
    def is_shuffled(self) -> bool:
        return self._regions.heads is None

    def load(self, marker: Hashable) -> Intensities:
        column = self._columns[marker]
        if isinstance(column.dtype, np.dtype):
            values = np.ascontiguousarray(column.to_numpy(), float_dtype(column.dtype))
        elif isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "f":
            # Arrow makes one copy at most, and pandas would make two.
            values = np.asarray(
                column.array.__arrow_array__(), float_dtype(column.dtype.numpy_dtype)
            )
        else:
            dtype = float_dtype(getattr(column.dtype, "numpy_dtype", np.dtype(float)))
            values = np.ascontiguousarray(column.to_numpy(dtype, na_value=np.nan))
        if self._rows is not None:
            values = values.take(self._rows, mode="clip")
        if self._codes is not None:
            values = regroup(values, self._codes, self._starts)
        return Intensities(marker, values, self._starts, self.sizes)

    def restrict(self, groups: NDArray[np.intp]) -> None:
        """From now on, load only these groups, end to end in this order."""
        numbers = np.full(len(self.keys[0]), -1, np.int32)
        numbers[groups] = np.arange(len(groups))
        codes, kept = numbers[self._groups.codes], self._kept
        if len(groups) < len(numbers):
            chosen = self._groups.of_rows(codes >= 0)
            kept = chosen if kept is None else chosen & kept
        self._locate(codes, len(groups), kept)

    def spans(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return, for each group, two rows between which all its region's cells lie."""
        heads, codes = self._regions.heads, self._regions.codes
        firsts, lasts = np.zeros((2, len(self.keys[0])), np.int64)
        if heads is None:
            return firsts, lasts + self.n_cells - 1
        firsts += self.n_cells
        np.minimum.at(firsts, codes, heads)
        np.maximum.at(lasts, codes, np.append(heads[1:], self.n_cells) - 1)
        return firsts[self._region_of], lasts[self._region_of]

    def n_final_groups(self) -> int:
        """Count the last region's groups, if it has the final rows and no others."""
        if self._regions.heads is None:
            return 0
        last = self._region_of.max()
        is_last = self._regions.codes == last
        return int((self._region_of == last).sum()) if is_last[is_last.argmax() :].all() else 0

    def _subdivide(
        self,
        codes: NDArray[np.int32],
        label_codes: NDArray[np.int32],
        labels: pd.Index,
        n_jobs: int | None,
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Add a key. Return the codes of the new groups, and the old group that each lies in."""
        pair_ids = pd.Series(codes.astype(np.int64) * len(labels) + label_codes, copy=False)
        codes, pairs = _encode(pair_ids, n_jobs)
        earlier, latest = np.divmod(pairs.to_numpy(), len(labels))
        self.keys = [*(each[earlier] for each in self.keys), labels[latest]]
        return codes, earlier

    def _locate(
        self, codes: NDArray[np.int32], n_groups: int, kept: NDArray[np.bool_] | None
    ) -> None:
        self._rows = None if kept is None else np.flatnonzero(kept)
        self._codes: NDArray[np.int32] | None = None
        heads = self._groups.heads
        in_order = heads is not None and bool(np.all(np.diff(codes[codes >= 0]) >= 0))
        if heads is not None and in_order and self._rows is None:
            self.sizes = np.bincount(codes, np.diff(heads, append=self.n_cells)).astype(np.int64)
        else:
            codes = self._groups.of_rows(codes)
            codes = codes if self._rows is None else codes[self._rows]
            self.sizes = count_codes(codes, n_groups)
            self._codes = None if in_order else codes
        self._starts = starts_of(self.sizes)


def _encode(ids: pd.Series, n_jobs: int | None) -> tuple[NDArray[np.int32], pd.Index]:
    """Number the ids in order of first appearance, and return the distinct ones. Missing is -1."""
    if isinstance(ids.dtype, pd.CategoricalDtype) and not ids.hasnans:
        codes, used = _encode(ids.cat.codes, n_jobs)
        return codes, pd.CategoricalIndex(pd.Categorical.from_codes(used, dtype=ids.dtype))
    if isinstance(ids.dtype, np.dtype) and ids.dtype.kind == "i":
        numbers = np.ascontiguousarray(ids.to_numpy(), np.int64)
        lowest, highest = int(numbers.min()), int(numbers.max())
        if highest - lowest < len(numbers):
            codes, distinct = number_small_ids(numbers, lowest, highest)
            return codes, pd.Index(distinct, dtype=ids.dtype)

    # Hashing in chunks shares the work among threads and spares a 64-bit code for every row.
    def encode_chunk(start: int) -> tuple[NDArray[np.int32], pd.Index]:
        local, found = ids.iloc[start : start + _CHUNK_ROWS].factorize()
        return local.astype(np.int32), found

    chunks = map_in_threads(encode_chunk, range(0, len(ids), _CHUNK_ROWS), n_jobs, len(ids))
    if len(chunks) == 1:
        return chunks[0]
    merged, labels = chunks[0][1].append([found for _, found in chunks[1:]]).factorize()
    lookups = np.split(merged, np.cumsum([len(found) for _, found in chunks[:-1]]))
    codes = np.empty(len(ids), np.int32)
    for i, ((local, _), lookup) in enumerate(zip(chunks, lookups, strict=True)):
        out = codes[i * _CHUNK_ROWS : (i + 1) * _CHUNK_ROWS]
        np.append(lookup, -1).astype(np.int32).take(local, out=out, mode="wrap")
    return codes, labels


def _encode_key(
    key: pd.Series, heads: NDArray[np.intp] | None, n_jobs: int | None
) -> tuple[NDArray[np.int32], pd.Index]:
    codes, labels = _encode(key if heads is None else key.take(heads), n_jobs)
    if codes.min() < 0:
        raise ValueError(
            f"Column {key.name!r} is missing for {count_of(key.isna().sum(), 'cell')}. "
            "Fill it in or remove those rows."
        )
    return codes, labels.rename(key.name)


def _encode_types(column: pd.Series, n_jobs: int | None) -> tuple[NDArray[np.int32], pd.Index]:
    codes, values = _encode(column, n_jobs)
    numbers, names = pd.Index([*type_names(values, column.name), NO_TYPE]).factorize()
    return numbers.astype(np.int32)[codes], names


def _run_heads(keys: list[ExtensionArray]) -> NDArray[np.intp] | None:
    """Return the first row of each run of equal ids, unless the rows look shuffled.

    Comparing neighbours is several times faster than hashing every row.
    """
    if _changes([key[:_PROBE_ROWS] for key in keys]).mean() > 1 / 4:
        return None
    return np.flatnonzero(_changes(keys))


def _changes(keys: list[ExtensionArray]) -> NDArray[np.bool_]:
    changes = np.zeros(len(keys[0]), dtype=bool)
    changes[0] = True
    for key in keys:
        if isinstance(key, pd.arrays.ArrowExtensionArray) and _mark_arrow_text(key, changes):
            continue
        ids = key.codes if isinstance(key, pd.Categorical) else key
        if isinstance(ids, pd.arrays.NumpyExtensionArray):
            ids = np.asarray(ids)
            if ids.dtype == object:
                # Compare addresses. Equal ids in distinct objects only split a run in two.
                ids = np.frombuffer(ids.tobytes(), np.uintp)
        differs = ids[1:] != ids[:-1]
        if isinstance(differs, ExtensionArray):
            differs = differs.to_numpy(bool, na_value=True)
        changes[1:] |= differs
    return changes


def _mark_arrow_text(key: pd.arrays.ArrowExtensionArray, changes: NDArray[np.bool_]) -> bool:
    """Mark the changes of a column of Arrow's strings, or return False if it is something else."""
    column = key.__arrow_array__()
    offset_type = _ARROW_OFFSETS.get(str(column.type))
    if offset_type is None or column.null_count:
        return False
    start = 0
    for chunk in filter(len, column.chunks):
        _, offsets, content = chunk.buffers()
        own = changes[start : start + len(chunk)]
        own[0] = True  # at worst, this splits a run in two
        bounds = np.frombuffer(offsets, offset_type, chunk.offset + len(chunk) + 1)[chunk.offset :]
        mark_new_text(bounds, np.frombuffer(content or b"\0", np.uint8), own.view(np.uint8))
        start += len(chunk)
    return True


def _column(cells: pd.DataFrame, name: Hashable) -> pd.Series:
    if name not in cells.columns:
        raise absent_column(name, cells.columns)
    column = cells[name]
    if column.ndim > 1:
        raise ValueError(f"cells has {column.shape[1]} columns named {name!r}.")
    return column


def _id_column(cells: pd.DataFrame, name: Hashable) -> pd.Series:
    if name is not None and name not in cells.columns and name in cells.index.names:
        return pd.Series(cells.index.get_level_values(name), copy=False)
    return decoded(_column(cells, name))


def marker_column(cells: pd.DataFrame, name: Hashable) -> pd.Series:
    column = _column(cells, name)
    if not is_numeric_dtype(column.dtype) or is_complex_dtype(column.dtype):
        present = column.dropna().astype(object)
        unreadable = present[pd.to_numeric(present, errors="coerce").isna()]
        example = f", such as {unreadable.iloc[0]!r}" if len(unreadable) else ""
        raise ValueError(
            f"Column {name!r} holds {column.dtype} values{example}, not numbers. "
            "Convert it with pandas.to_numeric."
        )
    return column

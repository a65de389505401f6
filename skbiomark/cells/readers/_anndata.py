"""Pieces of AnnData objects, in memory or backed by a file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from ._columns import Kinds, conform, rows_per_table
from ._objects import require_columns

_MOST_VALUES_SLICED = 16_000_000  # of all variables, since rows on disk are read whole


@dataclass(frozen=True)
class MatrixPiece:
    """Rows of an AnnData object. `variables` gives the matrix's column for some names."""

    obs: pd.DataFrame
    matrix: Any
    variables: Mapping[str, int]
    start: int
    stop: int

    @property
    def size(self) -> int:
        return 4 * (self.stop - self.start) * (len(self.variables) + 1)

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        rows = slice(self.start, self.stop)
        columns = {name: pa.array(self.obs[name].iloc[rows]) for name in kinds if name in self.obs}
        if names := [name for name in kinds if name not in columns]:
            block = _slice(self.matrix, rows)[:, [self.variables[name] for name in names]]
            block = block.toarray(order="F") if sparse.issparse(block) else np.asfortranarray(block)
            columns |= dict(zip(names, block.T, strict=True))
        yield conform(pa.table(columns), kinds)


def matrix_pieces(data: Any, kinds: Kinds, layer: str | None) -> list[MatrixPiece]:
    if hasattr(data, "to_adata"):  # `.raw` itself, which has no labels of its own
        if not (isinstance(data.X, np.ndarray) or sparse.issparse(data.X)):
            raise ValueError("Pass the backed AnnData object itself, with layer='raw'.")
        data = data.to_adata()
    layers = [name for name in data.layers if name is not None]
    is_raw = layer == "raw" and "raw" not in layers and data.raw is not None
    if not (layer is None or layer in layers or is_raw):
        raise ValueError(f"cells has no layer {layer!r}. Its layers are {layers}.")
    names = (data.raw if is_raw else data).var_names.tolist()
    obs = _with_positions(data, names)
    # Labels live in obs, so only a marker can be mistaken for a column there.
    labels = {name for name, kind in kinds.items() if kind == "label" and name in obs}
    require_columns([*obs.columns, *(name for name in names if name not in labels)], kinds)
    variables = {name: names.index(name) for name in kinds if name not in obs}
    matrix: Any = _matrix(data, layer, is_raw) if variables else None
    if variables and matrix is None:
        raise ValueError(f"cells has no X. Pass one of {layers} as `layer`.")
    if getattr(matrix, "format", None) == "csc":  # slicing its rows would read it all, each time
        columns = [_slice(matrix, slice(at, at + 1)) for at in variables.values()]
        matrix, variables = sparse.hstack(columns, "csr"), {n: at for at, n in enumerate(variables)}
    width = 1 if matrix is None else matrix.shape[1]
    step = min(rows_per_table(len(kinds)), max(_MOST_VALUES_SLICED // width, 1))
    return [
        MatrixPiece(obs, matrix, variables, start, min(start + step, len(obs)))
        for start in range(0, len(obs), step)
    ]


def _with_positions(data: Any, variables: list[str]) -> pd.DataFrame:
    """Offer ``obsm["spatial"]`` as x and y, unless either name is taken."""
    if "spatial" not in data.obsm or {"x", "y"} & {*data.obs.columns, *variables}:
        return data.obs
    points = data.obsm["spatial"]
    if isinstance(points, pd.DataFrame) and {"x", "y"} <= set(points.columns):
        points = points[["x", "y"]]
    return data.obs.assign(**dict(zip("xy", np.asarray(points).T, strict=False)))


def _matrix(data: Any, layer: str | None, is_raw: bool) -> Any:
    try:
        return data.raw.X if is_raw else data.X if layer is None else data.layers[layer]
    except AttributeError as error:
        if not (data.isbacked and data.is_view):
            raise
        raise ValueError(
            f"The installed anndata cannot take part of a backed sparse matrix ({error}). Pass the "
            "whole object and choose its cells with `keep` or `order`, or upgrade anndata."
        ) from error


def _slice(matrix: Any, part: slice) -> Any:
    """Return consecutive rows or, of a CSC matrix, columns."""
    is_csc = getattr(matrix, "format", None) == "csc"
    if not hasattr(matrix, "group"):
        return matrix[:, part] if is_csc else matrix[part]
    # The file's three arrays are a stable format. anndata's own slicing of them depends on SciPy's
    # private methods, and fails with some pairs of versions.
    bounds = matrix.group["indptr"][part.start : part.stop + 1]
    stored = [matrix.group[name][bounds[0] : bounds[-1]] for name in ("data", "indices")]
    shape = len(bounds) - 1, matrix.shape[0 if is_csc else 1]
    rows = sparse.csr_array((*stored, bounds - bounds[0]), shape)
    rows.check_format()
    return rows.T if is_csc else rows

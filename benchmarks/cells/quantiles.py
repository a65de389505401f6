"""Time cell_quantiles beside polars, pandas and DuckDB, and check their answers.

    python -m benchmarks.cells.quantiles [--dtype float64] [--ids text] [--rows shuffled]

Each peer starts from its own in-memory format, whose building is not timed, and is credited with
its fastest formulation. Needs polars, duckdb and pyarrow.
"""

import argparse
import os
import platform
import time
import tracemalloc
from functools import partial
from itertools import product

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--cells", type=int, default=5_000_000)
parser.add_argument("--markers", type=int, default=8)
parser.add_argument("--subjects", type=int, default=1_000)
parser.add_argument("--threads", type=int, default=2)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
parser.add_argument("--zeros", type=float, default=0, help="share of intensities that are 0")
parser.add_argument("--ids", nargs="+", choices=["integer", "text"], default=["integer", "text"])
parser.add_argument(
    "--rows", nargs="+", choices=["grouped", "shuffled"], default=["grouped", "shuffled"]
)
ARGS = parser.parse_args()
os.environ["POLARS_MAX_THREADS"] = str(ARGS.threads)  # read when polars is imported

import duckdb  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import polars as pl  # noqa: E402
import pyarrow as pa  # noqa: E402

from skbiomark.cells import CellQuantiles, cell_quantiles, nest_cells  # noqa: E402

MARKERS = [f"m{i}" for i in range(ARGS.markers)]
STEPS = np.arange(1, 20)
PROBS = (STEPS / 20).tolist()
POOLS = []


def make_cells(ids, rows):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(ARGS.subjects, 4))
    sizes = 1 + rng.multinomial(ARGS.cells - ARGS.subjects, shares)
    codes = np.repeat(np.arange(ARGS.subjects), sizes)
    if rows == "shuffled":
        rng.shuffle(codes)
    labels = pd.Index([f"PT{i:06}" if ids == "text" else i for i in range(ARGS.subjects)])
    columns = {"subject": labels.take(codes)}
    for marker in MARKERS:
        values = rng.lognormal(rng.normal(6, 0.5, ARGS.subjects)[codes], 1)
        if ARGS.zeros:
            values[rng.random(ARGS.cells) < ARGS.zeros] = 0
        columns[marker] = values.astype(ARGS.dtype)
    return pd.DataFrame(columns)


def polars_sort_and_gather(frame):
    ranks = (pl.len().cast(pl.Int64) * pl.lit(pl.Series(STEPS)) + 19) // 20 - 1
    return frame.group_by("subject").agg(pl.col(MARKERS).sort().gather(ranks)).sort("subject")


def polars_quantile(frame):
    quantiles = [
        pl.concat_list(pl.col(marker).quantile(p, "equiprobable") for p in PROBS).alias(marker)
        for marker in MARKERS
    ]
    return frame.group_by("subject").agg(quantiles).sort("subject")


def pandas_quantile(cells):
    # pandas has no ceil(n p) rule. "lower" is the same work, and is checked against our "lower".
    return cells.groupby("subject")[MARKERS].quantile(PROBS, interpolation="lower")


def pandas_and_numpy_sort(cells):
    rows = []
    for _, group in cells.groupby("subject")[MARKERS]:
        ranks = (len(group) * STEPS + 19) // 20 - 1
        rows.append(np.sort(group.to_numpy().T)[:, ranks].ravel())
    return np.array(rows)


def duckdb_quantile(connection):
    columns = ", ".join(f"quantile_disc({marker}, {PROBS}) AS {marker}" for marker in MARKERS)
    query = f"SELECT subject, {columns} FROM stored GROUP BY subject ORDER BY subject"
    return connection.sql(query).pl()


def as_matrix(result):
    if isinstance(result, pl.DataFrame):
        return np.hstack([np.array(result[marker].to_list()) for marker in MARKERS])
    return result.unstack().to_numpy() if isinstance(result, pd.DataFrame) else result


def best_time(function, repeats=ARGS.repeats):
    """Return the shortest time and the result. A run of over three seconds is not repeated."""
    times = []
    while len(times) < repeats and min(times, default=0) < 3:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def extra_bytes(function):
    """Return the peak of NumPy's and Python's allocations plus the peak of Arrow's."""
    default_pool = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(default_pool)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pa.set_memory_pool(default_pool)
    POOLS.append(pool)  # a pool must outlive the buffers it made
    return peak + pool.max_memory()


def compare(ids, rows):
    cells = make_cells(ids, rows)
    ours = partial(cell_quantiles, cells, markers=MARKERS, n_jobs=ARGS.threads)
    seconds, expected = best_time(ours)
    size = cells.memory_usage(deep=True).sum()
    print(f"\n{rows} rows, {ids} ids, {ARGS.dtype}: {size / 1e6:.0f} MB")
    print(f"  {'cell_quantiles':26}{seconds:7.3f} s  {extra_bytes(ours) / 1e6:.0f} MB extra")
    print(f"  {'  on one thread':26}{best_time(partial(ours, n_jobs=1))[0]:7.3f} s")
    nested = nest_cells(cells, markers=MARKERS)
    step = partial(CellQuantiles(n_jobs=ARGS.threads).fit_transform, nested)
    print(f"  {'CellQuantiles':26}{best_time(step)[0]:7.3f} s")

    frame = pl.from_pandas(cells).rechunk()
    connection = duckdb.connect(config={"threads": ARGS.threads})
    connection.from_arrow(frame.to_arrow()).create("stored")
    peers = [
        (polars_sort_and_gather, frame, expected),
        (polars_quantile, frame, expected),
        (pandas_quantile, cells, ours(method="lower")),
        (pandas_and_numpy_sort, cells, expected),
        (duckdb_quantile, connection, expected),
    ]
    # Peers that multiply in floating point can miss a rank where n p or (n - 1) p is whole.
    n = cells.groupby("subject").size().to_numpy()[:, None]
    on_a_step = np.tile((n * STEPS % 20 == 0) | ((n - 1) * STEPS % 20 == 0), len(MARKERS))
    times = {}
    for peer, data, answer in peers:
        peer_seconds, result = best_time(partial(peer, data))
        differs = as_matrix(result) != answer.to_numpy()
        assert not differs[~on_a_step].any(), f"{peer.__name__} gives other quantiles"
        verdict = f"{differs.mean():.2%} differ" if differs.any() else "identical"
        print(f"  {peer.__name__:26}{peer_seconds:7.3f} s  {verdict}")
        times[peer] = peer_seconds
    by_hand = times.pop(pandas_and_numpy_sort)
    print(f"  {min(times.values()) / seconds:.1f}x the fastest library's own quantiles")
    print(f"  {by_hand / seconds:.1f}x the loop over pandas groups and NumPy's sort")


if __name__ == "__main__":
    versions = ", ".join(f"{m.__name__} {m.__version__}" for m in (np, pd, pl, duckdb))
    print(f"{platform.machine()}, {ARGS.threads} threads; {versions}")
    for rows, ids in product(ARGS.rows, ARGS.ids):
        compare(ids, rows)

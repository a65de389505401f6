"""Time files to quantiles beside polars and DuckDB, with peak memory, and check their answers.

    python -m benchmarks.cells.files [--cells 1e8] [--format csv] [--rows shuffled]

Each contender runs in a fresh process, on a warm cache and with no memory cap. Imports and a
warm-up on a tiny file are not timed, but the peak resident memory includes them. With --folder,
the files and results are kept, so that a comparison can be run in parts with --only. Needs Linux,
polars and duckdb.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

MARKERS = [f"m{i}" for i in range(10)]
STEPS = np.arange(1, 20)
CHUNK = 1 << 20  # pyarrow's default row group


def write_study(folder, n_cells, n_subjects, n_files, suffix, rows):
    """Write log-normal float32 markers of subjects whose sizes vary and who may span files."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    sizes = 1 + rng.multinomial(n_cells - n_subjects, rng.dirichlet(np.full(n_subjects, 4)))
    codes = np.repeat(np.arange(n_subjects, dtype=np.int32), sizes)
    if rows == "shuffled":
        rng.shuffle(codes)
    labels = pa.array([f"PT{i:06}" for i in range(n_subjects)])
    levels = rng.normal(6, 0.5, (len(MARKERS), n_subjects)).astype(np.float32)
    schema = pa.schema({"subject": pa.string()} | dict.fromkeys(MARKERS, pa.float32()))
    folder.mkdir(parents=True)
    for number, own in enumerate(np.array_split(codes, n_files)):
        path = folder / f"part{number:03}.{suffix}"
        if suffix == "csv":
            options = pa.csv.WriteOptions(quoting_style="none")
            writer = pa.csv.CSVWriter(path, schema, write_options=options)
        else:
            writer = pa.parquet.ParquetWriter(path, schema, compression="snappy")
        with writer:
            for start in range(0, len(own), CHUNK):
                ids = own[start : start + CHUNK]
                noise = rng.standard_normal((len(MARKERS), len(ids)), np.float32)
                values = np.exp(noise + levels.take(ids, axis=1), order="C")
                writer.write_table(pa.table([labels.take(ids), *values], schema=schema))


def with_skbiomark(pattern, threads):
    from skbiomark.cells import cell_quantiles

    return cell_quantiles(pattern, markers=MARKERS, n_jobs=threads).to_numpy()


def with_polars(engine, pattern, threads):
    import polars as pl

    # Sorting each group once and gathering the ranks is faster than its quantile().
    ranks = (pl.len().cast(pl.Int64) * pl.lit(pl.Series(STEPS)) + 19) // 20 - 1
    cells = pl.scan_csv(pattern) if pattern.endswith("csv") else pl.scan_parquet(pattern)
    query = cells.group_by("subject").agg(pl.col(MARKERS).sort().gather(ranks))
    return as_matrix(query.sort("subject").collect(engine=engine).to_arrow())


def with_duckdb(pattern, threads):
    import duckdb

    connection = duckdb.connect(config={"threads": threads, "memory_limit": "1TB"})
    columns = ", ".join(f"quantile_disc({m}, {(STEPS / 20).tolist()}) AS {m}" for m in MARKERS)
    query = f"SELECT subject, {columns} FROM '{pattern}' GROUP BY subject ORDER BY subject"
    return as_matrix(connection.sql(query).to_arrow_table())


def as_matrix(table):
    columns = [table[marker].combine_chunks().flatten().to_numpy() for marker in MARKERS]
    return np.hstack([column.reshape(len(table), -1) for column in columns])


CONTENDERS = {
    "skbiomark": with_skbiomark,
    "polars-streaming": partial(with_polars, "streaming"),
    "polars-in-memory": partial(with_polars, "in-memory"),
    "duckdb": with_duckdb,
}


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure(name, study, args):
    os.environ["POLARS_MAX_THREADS"] = str(args.threads)  # read when polars is imported
    CONTENDERS[name](f"{study}/tiny/*.{args.format}", args.threads)
    idle, times = peak_megabytes(), []
    for _ in range(args.repeats):
        start = time.perf_counter()
        quantiles = CONTENDERS[name](f"{study}/cells/*.{args.format}", args.threads)
        times.append(time.perf_counter() - start)
    np.save(study / f"{name}.npy", quantiles)
    result = {"seconds": min(times), "peak": peak_megabytes(), "idle": idle}
    (study / f"{name}.json").write_text(json.dumps(result))


def compare(study, args):
    if not study.exists():
        write_study(study / "tiny", 100, 2, 1, args.format, args.rows)
        write_study(study / "cells", args.cells, args.subjects, args.files, args.format, args.rows)
    for path in (study / "cells").iterdir():
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass
    for name in args.only:
        command = [sys.executable, *sys.argv, "--folder", study.parent, "--measure", name]
        if code := subprocess.run(command).returncode:
            print(f"{name} failed with exit code {code}")

    versions = ", ".join(f"{name} {version(name)}" for name in ("pyarrow", "polars", "duckdb"))
    print(f"{study.name} on {args.threads} threads; {versions}")
    done = [name for name in CONTENDERS if (study / f"{name}.json").exists()]
    results = {name: json.loads((study / f"{name}.json").read_text()) for name in done}
    for name, result in results.items():
        same = np.load(study / f"{name}.npy") == np.load(study / f"{done[0]}.npy")
        print(
            f"  {name:18}{result['seconds']:7.2f} s"
            f"  {result['seconds'] / results[done[0]]['seconds']:5.2f}x"
            f"  peak {result['peak']:6.0f} MB (idle {result['idle']:.0f})"
            f"  {np.count_nonzero(~same)} of {same.size:,} values differ"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=lambda text: int(float(text)), default=10_000_000)
    parser.add_argument("--subjects", type=int, help="by default, one for 25,000 cells")
    parser.add_argument("--files", type=int, default=8)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--rows", choices=["grouped", "shuffled"], default="grouped")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", nargs="*", choices=list(CONTENDERS), default=list(CONTENDERS))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.subjects = args.subjects or max(args.cells // 25_000, 1)
    title = f"{args.cells}-cells-{args.subjects}-subjects-{args.rows}-{args.files}-{args.format}"
    if args.measure:
        measure(args.measure, args.folder / title, args)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare((args.folder or Path(scratch)) / title, args)

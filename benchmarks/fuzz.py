"""Feed damaged files and values to the parsers, which must read them or raise ValueError.

    SKBIOMARK_SHARED=... python -m benchmarks.fuzz {plates,layouts,cells,titers} [SECONDS [FIRST]]

Case number n is always the same input, so `FIRST` replays a finding. Each kind of finding is shown
once: another exception, a stray warning, a ValueError that no check of ours raised, a case that
takes over 5 s of CPU, or a crash. The exit status is 1 if there was any. It needs a POSIX system.
"""

import csv
import datetime
import gzip
import io
import multiprocessing
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import flowio
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.common import shared_folder
from skbiomark.cells import read_cells
from skbiomark.multiplex import PlateWarning, read_plates
from skbiomark.multiplex.readers._files import read_sheets
from skbiomark.titer import parse_titers

HANG_SECONDS = 5
MEMORY_BYTES = 2 << 30
Rows = list[list[str]]

WORDS = [
    *("", " ", '"', '""', "\n", "\r", "\0", "\t", ",", ";", "\ufeff", "\xa0", "{}", "%", "\\", "="),
    *("0", "-1", "007", "1,5", "1.234", "1,234.5", "1 000", "1e999", "1e-999", "inf", "NaN", "NA"),
    *("999999999", "9" * 19, "9" * 400, "9" * 5000, "\xb2", "\u0663", "\uff11", "\xbd", "\u0130"),
    *("1:0", "1:50", "1/", "<", ">", "< 3", "*", "***", "---", "OOR <", "(", "12 (3)", "5 %"),
    *("A", "A1", "A0", "AF48", "Z99", "A1,A1", "A1,B1", "1(2,A1)", "S1", "B", "Standard1", "TRUE"),
    *("Well", "Type", "Sample", "Analyte", "FI", "plate", "role", "signal", "where", "Total"),
    *("DataType:", "Median", "Analyte: x", "Spots Per Well: 0", "Spots Per Well: 999999999"),
    *("Outlier", "Excluded", "2", "Control", "CAL-01", "C", "P 1:100", "OVRFLW", "*1*", "X1", "V1"),
    *(
        "SpotID : 3",
        "Barcode1 : <>",
        "Legend : <99>",
        "==Data==",
        "Plate 2",
        "1(1",
        "A1)",
        "1048576",
    ),
    *("x", "y", "image", "subject", "2024-01-05", " " * 30_000 + "x", "1 " * 15_000, "a" * 200_000),
]
VALUES = [
    *(None, np.nan, pd.NA, pd.NaT, True, np.True_, 0, -1, 10**400, 1e308, 5e-324, np.inf, 1j),
    *(Decimal("40"), Decimal("NaN"), Decimal("sNaN"), Fraction(1, 3), np.float16(40), b"40"),
    *([40], (20, 40), {}, np.array([1, 2]), datetime.time(1, 40), datetime.date(2024, 10, 20)),
    *("<10", ">=1280", "1:40", "20/40", "NEG", "<10/10", "1,280", "1e308", "\u22641:10", "ND"),
    *("40,80", "10/20/40", "NEG/10/>=20", 999, 28.3, 1, 3, 1e30),
]


def mutate_text(text: str, rng: random.Random) -> str:
    start = rng.randint(0, len(text))
    stop = start + rng.choice([0, 0, 1, 3, len(text)])
    return text[:start] + rng.choice(["", rng.choice(WORDS)]) + text[stop:]


def mutate_bytes(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 8])):
        # Binary formats keep their structure at either end.
        near = int(rng.expovariate(1 / 300)) % (len(content) + 1)
        start = rng.choice([near, len(content) - near, rng.randint(0, len(content))])
        new = rng.choice([rng.randbytes(1), b"\0", b"\xff\xff", b"9", rng.choice(WORDS).encode()])
        stop = start + rng.choice([len(new)] * 6 + [0, 50, len(content)])
        content = content[:start] + new + content[stop:]
    return content


def mutate_rows(original: Rows, rng: random.Random) -> Rows:
    """Edit a table as a person might, most often at its titles and headers."""
    rows = [list(row) for row in original]
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        rows = rows or [[]]
        starts = [i for i in range(len(rows)) if i == 0 or len(rows[i]) != len(rows[i - 1])]
        at = rng.choice(starts) if rng.random() < 0.6 else rng.randrange(len(rows))
        row, span = rows[at], rng.choice([1, 1, 2, 10, 100, len(rows)])
        column = rng.randrange(min(len(row), rng.choice([4, 1000])) or 1)
        cell = slice(column, column + 1)
        word = rng.choice(rng.choice([WORDS, rng.choice(rows) or WORDS, [""]]))
        match rng.randrange(10):
            case 0 | 1:
                row[cell] = [word]
            case 2:
                row[cell] = [mutate_text("".join(row[cell]), rng)]
            case 3:
                del rows[at + rng.randrange(2) : at + span]
            case 4:
                rows.insert(rng.randrange(len(rows)), list(row))
            case 5:
                rows[at:at] = [list(each) for each in rows[at : at + span]]
            case 6:
                for each in rows[at + 1 : at + 1 + span]:
                    each[cell] = [word[:50]] * len(each[cell])
            case 7:
                for each in rows[at : at + span]:
                    each[cell] = each[cell] * rng.choice([0, 0, 2]) if span == 1 else []
            case 8:
                for each in rows[at : at + span]:
                    del each[column:]
            case 9:
                for each in rows[at : at + span]:
                    each[cell] = each[cell] * 2
    return rows


@cache
def rows_of(path: Path) -> Rows:
    if path.suffix.startswith(".xls"):
        return [row for sheet in read_sheets(path, "utf-8", 10**7)[:2] for row in sheet.rows]
    text = path.read_text(encoding="utf-8-sig")
    rows = list(csv.reader(io.StringIO(text), delimiter="," if path.suffix == ".csv" else "\t"))
    return rows[:70] if path.parent.name == "exports" or path.name.startswith("tidy") else rows


def as_text(rows: Rows, rng: random.Random) -> bytes:
    text = io.StringIO()
    ending = rng.choice(["\n", "\n", "\r\n", "\r"])
    csv.writer(text, delimiter=rng.choice(",,;\t"), lineterminator=ending).writerows(rows)
    return text.getvalue().encode()


def damaged(path: Path, rng: random.Random) -> bytes:
    """Return the file with its cells, its bytes or a part of its archive changed."""
    if rng.random() < 0.75:
        return as_text(mutate_rows(rows_of(path), rng), rng)
    if path.suffix == ".xlsx" and rng.random() < 0.7:
        archive = io.BytesIO()
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(archive, "w") as new:
            victim = rng.choice([name for name in old.namelist() if name.startswith("xl/")])
            for name in old.namelist():
                part = old.read(name)
                new.writestr(name, mutate_bytes(part, rng) if name == victim else part)
        return archive.getvalue()
    is_workbook = path.suffix.startswith(".xls")
    return mutate_bytes(path.read_bytes() if is_workbook else as_text(rows_of(path), rng), rng)


def seed_file(rng: random.Random, *patterns: str) -> Path:
    """Choose a format, then one of its files: small ones more often, since they are quicker."""
    paths = sorted((shared_folder() / "data").glob(rng.choice(patterns)))
    return rng.choices(paths, [1 / path.stat().st_size for path in paths])[0]


def save(content: bytes, path: Path) -> Path:
    path.write_bytes(content)
    return path


@cache
def written_plates() -> list[Rows]:
    """Make the formats of which there is no real file."""
    numbers = [str(column) for column in range(1, 25)]
    block = [[f"{(row + 1) / (column + 2):.3f}" for column in range(12)] for row in range(8)]
    block[0][0] = "OVRFLW"
    grid = [
        ["", *numbers[:12]],
        *([row, *cells] for row, cells in zip("ABCDEFGH", block, strict=True)),
    ]
    wide = [["Barcode1 :", "<W>"], ["Type :", "384 Multi-Spot 2"], ["==Data=="], ["", *numbers]]
    wide += [[label, *["70"] * 24] for row in "ABCDEFGHIJKLMNOP" for label in (row, "")]
    workbench = [["Name", "Value"], ["Spots Per Well", "4"], ["Barcode1", "X"], []]
    workbench += [
        ["Sample Group", "Sample", "Assay", "Well", "Concentration", "Signal", "Excluded"]
    ]
    workbench += [
        ["Standards", "CAL-01", "CRP", "A01", "10", "900", "False"],
        ["Control", "U001", "CRP", "A02", "", "50", "True"],
        ["B", "P 1:100", "CRP", "A03", "", "60", "False"],
    ]
    from_r = [
        ["", "Analyte", "Type", "Well", "Outlier", "Description", "FI", "Exp.Conc", "Dilution"],
        ["1", "TNF (12)", "S1", "A1,A2", "2", "Pool 1:50", "900", "10", "1"],
        ["2", "TNF (12)", "X1", "B1", "1", "NA", "50", "NA", "1"],
        ["3", "TNF (12)", "X2", "B2", "0", "P 1:100", "60", "NA", "1"],
        ["4", *["NA"] * 8],
    ]
    unquoted = [["Location", "Sample", "Spike"], ["1(1", "A1)", "Pool 1:100", "60"]]
    unquoted = [
        ["DataType:", "Median"],
        *unquoted,
        ["DataType:", "Count"],
        *unquoted,
        ["-- CRC --"],
    ]
    two_plates = [["Plate 1"], *grid, [], ["Plate 2"], *grid]
    return [block, grid, two_plates, [*wide, ["===="]], workbench, from_r, unquoted]


def as_workbook(rows: Rows, rng: random.Random) -> bytes:
    """Write an OpenDocument workbook, whose rows and cells may stand for many copies."""

    def copies(kind: str) -> str:
        count = rng.choice([2, 1000, 10**6, 10**12]) if rng.random() < 0.003 else 1
        return f'table:number-{kind}-repeated="{count}"'

    cell = '<table:table-cell {} office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    lines = ["".join(cell.format(copies("columns"), escape(each)) for each in row) for row in rows]
    body = "".join(f"<table:table-row {copies('rows')}>{line}</table:table-row>" for line in lines)
    content = f'<office:document-content><table:table table:name="a">{body}</table:table>'.encode()
    content += b"</office:document-content>"
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", mutate_bytes(content, rng) if rng.random() < 0.3 else content)
    return archive.getvalue()


def plates(rng: random.Random, folder: Path) -> None:
    formats = "xponent*", "intelliflex_b*", "intelliflex_f*", "bioplex_[2i]*", "bioplex_w*"
    formats += "msd_g*", "msd_g*", "msd_t*", "tidy_ncal*", "tidy_*mfi*"
    if rng.random() < 0.4:
        write = rng.choice([as_text, as_text, as_text, as_workbook])
        content = write(mutate_rows(rng.choice(written_plates()), rng), rng)
    else:
        content = damaged(seed_file(rng, *(f"plates/{each}" for each in formats)), rng)
    read_plates(save(content, folder / "plate"))


def layouts(rng: random.Random, folder: Path) -> None:
    wells = [f"{row}{column}" for row in "ABCD" for column in (1, 2)]
    names = rng.choice(["Standard{1}", "Unknown{1}", "{0}{1}", "Pool 1:{1}00"])
    plate = ["well,analyte,sample,signal", *(f"{w},IL6,{names.format(*w)},5" for w in wells)]
    path = save("\n".join([*plate, '"E1,E2",IL6,pool,7\n']).encode(), folder / "plate1")
    listed = [["plate", "well", "sample", "role", "dilution", "concentration", "analyte"]]
    listed += [["plate1", w, f"S{w[1]}", "standard", "1:2", w[1], "IL6"] for w in wells]
    grid = [["", "1", "2"], ["A", "1/50", "1/100"], ["B", "B", "S1"], ["E", "x 1:4", "x 1:4"]]
    wide = [["Standard", "IL6", "unit"], ["S1", "1.5", "pg/ml"], ["S2", "3", "pg/ml"]]
    lettered = [["", "X", "X1", "X2"], ["1", "A", "A", "B"], ["2", "B", "C", "NA"]]
    marked = [["well", "sample", "excluded"], ["A1", "CAL-01", "1"], ["B1,B2", "P 1:1,000", "0"]]
    seeds = {"layout": [listed, grid, lettered, marked], "standards": [listed, wide]}
    option, rows = rng.choice([(name, each) for name in seeds for each in seeds[name]])
    rows = mutate_rows(rows, rng)
    source: Any = save(as_text(rows, rng), folder / "given")
    if rng.random() < 0.3:
        option, source = "layout", save(damaged(seed_file(rng, "plates/layout*"), rng), source)
    elif rng.random() < 0.3 and rows:
        width = len(rows[0])
        source = pd.DataFrame([(row + [None] * width)[:width] for row in rows[1:]], None, rows[0])
    read_plates(path, **{option: source})


@cache
def binary_cells() -> dict[str, bytes]:
    events, fcs = np.arange(60.0).reshape(20, 3), io.BytesIO()
    flowio.create_fcs(fcs, events.ravel().tolist(), ["FSC", "B1", "B2"], ["", "CD3", "CD4"])
    table = pd.DataFrame(events, columns=["x", "y", "Ki67"]).assign(subject=list("ab") * 10)
    text = gzip.compress(table.to_csv().encode(), mtime=0)
    return {"cells.fcs": fcs.getvalue(), "cells.parquet": table.to_parquet(), "cells.csv.gz": text}


def cells(rng: random.Random, folder: Path) -> None:
    if rng.random() < 0.25:
        name, content = rng.choice(list(binary_cells().items()))
        paths = [save(mutate_bytes(content, rng), folder / name)]
    else:
        rows = rows_of(seed_file(rng, "cells/exports/*"))
        # A few columns keep a case quick, and the first ones tell the format.
        rows = [row[:14] for row in rows] if rng.random() < 0.9 else rows
        rows = [["subject", "x", "Ki67"], *[["a", "1", "2.5"]] * 4] if rng.random() < 0.2 else rows
        content = as_text(mutate_rows(rows, rng), rng)
        content = mutate_bytes(content, rng) if rng.random() < 0.25 else content
        paths = [save(content, folder / "cells.csv")]
        if rng.random() < 0.2:
            paths.insert(rng.randrange(2), save(as_text(rows, rng), folder / "intact.csv"))
    read_cells(paths, n_jobs=1)


def titers(rng: random.Random, folder: Path) -> None:
    rows = rows_of(seed_file(rng, "titers/*wide.csv"))[1:]
    written = [cell for cell in rng.choice(rows)[1:] if cell not in ("", "*")]
    pool = rng.choice([[cell for cell in written if cell[-1].isdigit()] or [""], [5, 40, 80.0]])
    pool = rng.choice([pool, pool, range(9), [0, 40, 40, 80, 160], [10, 40, 160], [7, 10, 13, 20]])
    values: Any = rng.choices(pool, k=rng.choice([0, 2, 2, 6, 24, 100]))
    for at in rng.sample(range(len(values)), min(len(values), rng.choice([1, 1, 2]))):
        odd = rng.choice([values[at], rng.choice(VALUES), rng.choice(WORDS)])
        values[at] = mutate_text(odd, rng) if isinstance(odd, str) and rng.random() < 0.5 else odd
    if rng.random() < 0.7:
        values = pd.Series(values, dtype=object)
        if rng.random() < 0.4:
            names = rng.choice([["lower", "upper"], ["a", "b"], ["a", "a"]])
            values = pd.DataFrame(values.to_numpy().reshape(-1, 2), columns=names, dtype=object)
    settings = {
        "lod": [5, 8, 0, 1e-300, 1e300, np.nan, "10", [10, 20], [10, None], []]
        + [[10, 8] * (len(values) // 2)] * 2,
        "fold": [3, 1, 1 + 1e-12, 1e300, np.nan, np.inf, "2"],
        "uloq": [1280, 10, 1, np.inf, np.nan, "1280"],
        "reading": ["nearest", "exact", "exact", None],
        "log2_codes": [True],
    }
    options = {name: rng.choice(each) for name, each in settings.items() if rng.random() < 0.15}
    bounds = parse_titers(values, **options).dropna(how="all")
    assert bounds["lower"].between(0, bounds["upper"]).all(), "the bounds are no interval"
    assert np.isfinite(bounds["lower"]).all(), "a lower bound is infinite"


class Hang(BaseException):
    pass


def finding(error: BaseException) -> str | None:
    """Name the kind of fault, unless the error is a refusal that we or Arrow wrote."""
    frames = traceback.extract_tb(error.__traceback__)
    if frames[-1].name in ("reading", "_reading") and isinstance(error.__context__, ValueError):
        return finding(error.__context__)  # these only add the file's name
    last = next((frame for frame in frames[::-1] if "/skbiomark/" in frame.filename), frames[-1])
    is_ours = last is frames[-1] and (last.line or "").startswith("raise")
    is_about_parquet = last.filename.endswith("_binary.py") and isinstance(error, pa.ArrowInvalid)
    if (isinstance(error, ValueError) and is_ours) or is_about_parquet:
        return None
    return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"


def run_cases(target: Callable[..., None], folder: Path, seconds: float, state: Any) -> None:
    """`state` holds the case's number, the counts of read and refused, and the CPU time used."""

    def interrupt(*_: object) -> None:
        raise Hang

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, interrupt)
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", PlateWarning)
    warnings.filterwarnings("ignore", ".* negatives? with no limit", UserWarning)
    while state[3] < seconds:
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        # Native code never sees the first signal. This one ends the process.
        signal.setitimer(signal.ITIMER_VIRTUAL, 2 * HANG_SECONDS)
        try:
            target(random.Random(int(state[0])), folder)
            state[1] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if kind := finding(error):
                report(folder, kind, int(state[0]), str(error))
            else:
                state[2] += 1
        state[0] += 1
        state[3] += time.process_time() - start


def report(folder: Path, kind: str, case: int, message: str = "") -> None:
    if not (seen := folder / f"finding {kind}").exists():
        seen.touch()
        print(f"case {case}: {kind}: {message!r:.200}", flush=True)


def main(name: str, seconds: str = "120", first: str = "0") -> bool:
    target = {each.__name__: each for each in (plates, layouts, cells, titers)}[name]
    context = multiprocessing.get_context("fork")
    state = context.RawArray("d", [int(first), 0, 0, 0])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        while state[3] < float(seconds):
            worker = context.Process(target=run_cases, args=(target, folder, float(seconds), state))
            worker.start()
            worker.join()
            if worker.exitcode:
                report(folder, f"crash with status {worker.exitcode}", int(state[0]))
                state[0] += 1
                state[3] += 1
        n_kinds = len(list(folder.glob("finding *")))
    n_cases, n_read, n_refused = int(state[0]) - int(first), int(state[1]), int(state[2])
    print(f"{name}: {n_cases} cases, {n_read} read, {n_refused} refused, {n_kinds} kinds of fault")
    return n_kinds > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

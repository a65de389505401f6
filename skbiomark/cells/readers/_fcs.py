"""The data sets of FCS and LMD files, read by FlowIO."""

import re
import struct
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..._core.extras import import_extra
from ._columns import Contents, Kinds, conform
from ._spillover import Compensation, find_compensation, stored_spillover

_BYTE_ORDERS = ("1,2,3,4", "1,2", "4,3,2,1", "2,1")
_FLOAT_BYTES = {"f": 4, "d": 8}
_WARNING_FILTERS = threading.Lock()  # they are shared by all threads
# The two data sets of an LMD file spell one detector as "FL1 INT LOG" and as "FL1-A".
_LMD_DETECTOR = re.compile(r"(FL\d+)(?:[ -](INT|PEAK|TOF|[AHW]))?(?: L(?:IN|OG))?", re.IGNORECASE)
_LMD_PULSES = {"": "A", "INT": "A", "PEAK": "H", "TOF": "W"}


@dataclass(frozen=True)
class FcsPiece:
    """The data set that begins at `offset`."""

    path: Path
    offset: int
    use_header_offsets: bool
    headings: list[str]
    compensation: Compensation | None
    size: int

    def tables(self, kinds: Kinds) -> Iterator[pa.Table]:
        options = {"use_header_offsets": self.use_header_offsets}
        # Widening a signalling NaN warns, though it is missing like any other.
        with _opened(self.path, self.offset, **options) as data, np.errstate(all="ignore"):
            events = data.as_array()
            if self.compensation is not None:
                self.compensation.apply(events)
        table = pa.table({name: events[:, self.headings.index(name)] for name in kinds})
        yield conform(table, kinds)


def open_fcs(path: Path, compensate: Any) -> list[Contents]:
    """Describe each sample in the file. Stains are its headings, and detectors their aliases."""
    data_sets, offset = {}, 0
    while offset not in data_sets:
        with _opened(path, offset, only_text=True) as data:
            data_sets[offset] = data
            if (step := int(data.text.get("nextdata", 0))) < 0:
                raise ValueError("its next data set lies before it")
        offset += step
    stains = {offset: data.pns_labels for offset, data in data_sets.items()}
    if _is_lmd_pair(list(data_sets.values())):
        (_, coarse), (offset, fine) = data_sets.items()
        _check_lmd_compensation(coarse, fine, compensate)
        stains = {offset: _lmd_stains(coarse, fine)}
    return [_contents(path, at, data_sets[at], own, compensate) for at, own in stains.items()]


def _contents(path: Path, offset: int, data: Any, stains: list[str], compensate: Any) -> Contents:
    with _trusting_keywords():
        n_bytes = data.event_count * _bytes_per_event(data)
        use_header_offsets = _trusts_header(data, n_bytes)
    detectors, stains = data.pnn_labels, [stain.strip() for stain in stains]
    counts = Counter(stains)
    headings = [
        stain if stain and counts[stain] == 1 and stain not in detectors else detector
        for detector, stain in zip(detectors, stains, strict=True)
    ]
    compensation = find_compensation(compensate, data.text, detectors, headings)
    piece = FcsPiece(path, offset, use_header_offsets, headings, compensation, n_bytes)
    aliases = {other: heading for other, heading in zip(detectors, headings, strict=True) if other}
    return Contents(headings, [piece] if n_bytes else [], aliases, data.event_count)


def _bytes_per_event(data: Any) -> int:
    """Refuse what FlowIO would misread, with a warning at most."""
    text, datatype = data.text, data.data_type.lower()
    if text["byteord"] not in _BYTE_ORDERS:
        raise ValueError(f"its byte order is {text['byteord']!r}")
    if text.get("mode", "L").upper() != "L":
        raise ValueError("it holds histograms, not a list of cells")
    n_channels = len(data.channels)
    if n_channels != data.channel_count or set(data.channels) != set(range(1, n_channels + 1)):
        raise ValueError(f"it does not name each of its {data.channel_count} channels")
    if datatype in _FLOAT_BYTES:
        return n_channels * _FLOAT_BYTES[datatype]
    if datatype != "i":
        raise ValueError(f"its values are of type {data.data_type!r}")
    widths = [int(text[f"p{channel}b"]) for channel in data.channels]
    if odd := set(widths) - {8, 16, 32}:
        raise ValueError(f"its integers have {min(odd)} bits, not 8, 16 or 32")
    return sum(widths) // 8


def _trusts_header(data: Any, n_bytes: int) -> bool:
    """Of the two statements of where the events lie, choose the one that fits their number.

    Many instruments give an end that is one byte too far.
    """
    stated = {True: (data.header["data_start"], data.header["data_stop"])}
    if data.version != "2.0":
        stated[False] = int(data.text["begindata"]), int(data.text["enddata"])
    fitting = {
        source: start
        for source, (start, stop) in stated.items()
        if start > 0 and stop - start in (n_bytes - 1, n_bytes)
    }
    if n_bytes and len(set(fitting.values())) != 1:
        raise ValueError(f"its offsets do not locate its {data.event_count:,} events")
    return False not in fitting


def _is_lmd_pair(data_sets: list[Any]) -> bool:
    """Beckman Coulter stores each event twice: coarsely as FCS 2.0, then in full as FCS 3.0."""
    versions = [data.version[:1] for data in data_sets]
    return versions == ["2", "3"] and data_sets[0].event_count == data_sets[1].event_count


def _lmd_stains(coarse: Any, fine: Any) -> list[str]:
    def detector(label: str) -> object:
        found = _LMD_DETECTOR.fullmatch(label.upper().strip())
        return (found[1], _LMD_PULSES.get(found[2] or "", found[2])) if found else label

    known = dict(zip(map(detector, coarse.pnn_labels), coarse.pns_labels, strict=True))
    labels = zip(fine.pnn_labels, fine.pns_labels, strict=True)
    return [known.get(detector(name), "").strip() or stain for name, stain in labels]


def _check_lmd_compensation(coarse: Any, fine: Any, compensate: Any) -> None:
    settings = [value for name, value in coarse.text.items() if re.fullmatch(r"dfc\d+to\d+", name)]
    is_wanted = np.ndim(compensate) == 0 and compensate
    if is_wanted and "".join(settings).strip("0. ") and not stored_spillover(fine.text)[1]:
        raise ValueError(
            "It was acquired with compensation, but its full-resolution data have no spillover "
            "matrix. Pass one as `compensate`, or compensate=False for the values as stored."
        )


@contextmanager
def _opened(path: Path, offset: int, **options: bool) -> Iterator[Any]:
    """Let FlowIO pass over faulty offsets, since `_trusts_header` checks them more closely."""
    flowio = import_extra("flowio", extra="io")
    options |= {"ignore_offset_error": True, "ignore_offset_discrepancy": True}
    with path.open("rb") as file, _trusting_keywords():
        with _WARNING_FILTERS, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*incorrect data offset")
            data = flowio.FlowData(file, nextdata_offset=offset, **options)
        yield data


@contextmanager
def _trusting_keywords() -> Iterator[None]:
    """FlowIO trusts the keywords, so a wrong one fails wherever it is first used."""
    flowio = import_extra("flowio", extra="io")
    failures = ArithmeticError, EOFError, LookupError, NotImplementedError, TypeError, ValueError
    try:
        yield
    except (flowio.exceptions.FlowIOException, *failures, OSError, re.error, struct.error) as error:
        raise ValueError(f"The FCS file is truncated or cannot be read ({error}).") from error

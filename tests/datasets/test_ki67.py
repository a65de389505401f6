"""A loopback server stands in for the real address, with a table in the documented layout."""

import hashlib
import os
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import rdata
from pandas.testing import assert_frame_equal

from skbiomark.datasets import _ki67, fetch_ki67

AUTHORS_NAMES = {
    "subject": "PATIENT_ID",
    "core": "tissueID",
    "recurrence": "RECURRENCE",
    "months": "RECFREESURV_MO",
    "Ki67": "Marker",
    "x": "inner_x",
    "y": "inner_y",
    "age": "AGE_AT_DX",
    "t_stage": "Tstage",
    "node_status": "NodeSt",
    "hr_positive": "HRpos",
    "grade": "HistologicalGrade",
    "her2": "Her2_path_qIF",
}
CELLS = pd.DataFrame(
    {
        "subject": ["P2", "P2", "P1"],
        "core": ["c2", "c3", "c1"],
        "x": np.int32([1, 2, 3]),
        "y": np.int32([4, 5, 6]),
        "Ki67": [0.5, 700.25, 65000],
    }
)
CLINICAL = pd.DataFrame(
    {
        "recurrence": [0, 1],
        "months": [100, 22],
        "age": [66, 42],
        "node_status": [-1, 1],
        "t_stage": [2, 4],
        "hr_positive": [1, 1],
        "grade": [np.nan, 3],
        "her2": [0, np.nan],
    },
    index=pd.Index(["P1", "P2"], name="subject"),
)


class Handler(SimpleHTTPRequestHandler):
    """Commits the server's `faults`, one a request, and then serves its files."""

    def do_GET(self):
        match self.server.faults.pop(0) if self.server.faults else None:
            case None:
                super().do_GET()
            case "silent":
                self.rfile.read(1)  # until the client gives up
            case "cut short" | "stalled" as fault:
                with self.send_head() as file:
                    self.wfile.write(file.read(50))
                self.rfile.read(fault == "stalled")
            case int(status):
                self.send_error(status)
            case "dropped":
                pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.faults = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(_ki67, "URL", f"http://127.0.0.1:{server.server_port}/source.rda")
        yield server
        server.shutdown()


@pytest.fixture
def publish(server, tmp_path, monkeypatch):
    def publish(cells, clinical):
        table = cells.join(clinical.astype("Int32"), on="subject").rename(columns=AUTHORS_NAMES)
        for factor in "PATIENT_ID", "tissueID":
            levels = pd.Index(sorted(set(table[factor])), dtype=object)
            table[factor] = pd.Categorical(table[factor], levels)
        table = table.assign(MSI=1.0)
        table.columns = table.columns.astype(object)
        source = tmp_path / "source.rda"
        rdata.write_rda(source, {"Ki67": table}, compression="gzip")
        monkeypatch.setattr(_ki67, "SHA256", hashlib.sha256(source.read_bytes()).hexdigest())
        return source

    return publish


@pytest.fixture(autouse=True)
def source(publish):
    return publish(CELLS, CLINICAL)


def test_the_file_is_downloaded_once_and_split_in_two(source, tmp_path):
    first = fetch_ki67(data_home=tmp_path / "new" / "home")
    source.unlink()
    for download in True, False:
        cached = fetch_ki67(data_home=tmp_path / "new" / "home", download_if_missing=download)
        assert_frame_equal(cached.cells, first.cells)
    assert_frame_equal(first.cells, CELLS)
    assert_frame_equal(first.clinical, CLINICAL)


def test_the_whole_cohort_comes_back_in_its_published_shape(shared, publish, tmp_path):
    cells = pd.read_parquet(shared / "data/cells/ki67_cells.parquet")
    clinical = pd.read_parquet(shared / "data/cells/ki67_subjects.parquet").set_index("subject")
    publish(cells, clinical)
    cohort = fetch_ki67(data_home=tmp_path)
    assert_frame_equal(cohort.cells, cells, check_exact=True)
    assert_frame_equal(cohort.clinical, clinical)


def test_the_default_cache_is_scikit_learns(tmp_path, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    fetch_ki67()
    assert (tmp_path / "cache/skbiomark/Ki67.rda").exists()


def test_nothing_is_downloaded_when_forbidden(tmp_path):
    with pytest.raises(OSError, match="does not exist and download_if_missing is False"):
        fetch_ki67(data_home=tmp_path, download_if_missing=False)


def test_an_altered_download_is_refused_and_not_kept(source, tmp_path):
    source.write_bytes(b"something else")
    with pytest.raises(OSError, match="SHA256"):
        fetch_ki67(data_home=tmp_path, delay=0)
    assert not list((tmp_path / "skbiomark").iterdir())


def test_a_failed_download_says_where_to_put_the_file(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError, match=r"download it yourself to .*Ki67\.rda"):
        fetch_ki67(data_home=tmp_path, n_retries=0)


@pytest.mark.parametrize("fault", ["dropped", "cut short", "silent", "stalled", 503])
def test_a_passing_fault_is_retried(server, tmp_path, fault):
    options = {"data_home": tmp_path, "n_retries": 1, "delay": 0}
    options["timeout"] = 0.3 if fault in ("silent", "stalled") else 30
    server.faults = [fault] * 2
    with pytest.raises(OSError, match="download it yourself"):
        fetch_ki67(**options)
    assert not list((tmp_path / "skbiomark").iterdir())
    server.faults = [fault]
    assert_frame_equal(fetch_ki67(**options | {"n_retries": 9}).cells, CELLS)


def test_a_missing_file_is_not_asked_for_again(server, tmp_path):
    server.faults = [404]
    with pytest.raises(OSError, match="404"):
        fetch_ki67(data_home=tmp_path)


def test_others_can_read_the_cache(tmp_path):
    previous = os.umask(0o022)
    try:
        fetch_ki67(data_home=tmp_path)
    finally:
        os.umask(previous)
    assert [path.stat().st_mode & 0o044 for path in tmp_path.glob("skbiomark/*")] == [0o044] * 2


def test_a_damaged_cache_is_never_read(tmp_path):
    fetch_ki67(data_home=tmp_path)
    (tmp_path / "skbiomark/Ki67.rda").write_bytes(b"truncated")
    with pytest.raises(OSError, match="wrong SHA256"):
        fetch_ki67(data_home=tmp_path, download_if_missing=False)
    with pytest.warns(UserWarning, match="re-downloading"):
        assert_frame_equal(fetch_ki67(data_home=tmp_path).cells, CELLS)


def test_the_r_file_is_parsed_again_only_if_the_parsed_copy_is_damaged(tmp_path, monkeypatch):
    fetch_ki67(data_home=tmp_path)
    (parsed,) = (tmp_path / "skbiomark").glob("*.parquet")
    parsed.write_bytes(parsed.read_bytes()[:100])
    assert_frame_equal(fetch_ki67(data_home=tmp_path).cells, CELLS)
    monkeypatch.delattr(rdata, "read_rda")
    assert_frame_equal(fetch_ki67(data_home=tmp_path).clinical, CLINICAL)


def test_the_missing_extra_is_named_before_any_download(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[io\]"'):
        fetch_ki67(data_home=tmp_path)
    assert not (tmp_path / "skbiomark").exists()

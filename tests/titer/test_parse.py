import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skbiomark.titer import parse_titers

INF, NAN = np.inf, np.nan
FORMS = {
    (40, 80): [
        40,
        40.0,
        "40",
        " 40 ",
        "1:40",
        "1 : 40",
        "1/40",
        "\uff11\uff1a\uff14\uff10",
        "40,0",
        "4.0E+01",
    ],
    (0, 10): [
        "<10",
        "< 1:10",
        "1:<10",
        "\uff1c10",
        "<\u00a010",
        "NEG",
        "negative",
        5,
        "5",
        0,
        "<LOD",
    ],
    (0, 20): ["<20", "<=10", "\u226410", "<10/10"],
    (1280, INF): [
        ">=1280",
        ">1280",
        "\u22651280",
        "\u2267 1:1280",
        "\uff1e\uff1d1280",
        ">1,280",
        "\u2a7e1280",
    ],
    (1280, 2560): ["1,280", "1 280", "1'280", "1:1,280", "1,280.00"],
    (20, 80): ["20/40", "40 / 20", "1:20/1:40"],
    (10, 80): ["10/20/40", "40 / 10 / 10 / 20"],
    (0, 40): ["NEG/10/20", "<10/<10/20"],
    (28.3, 56.6): [28.3, "28,3"],
    (28.5, 57): [28.5],
    (7.07, 14.14): [7.07],
    (NAN, NAN): ["*", "ND", "nt", "", "  ", None, NAN, pd.NA, "N/A"],
}


@pytest.mark.parametrize(("bounds", "cells"), FORMS.items())
def test_written_forms(bounds, cells):
    assert_allclose(parse_titers(cells), [bounds] * len(cells))


@pytest.mark.parametrize(
    ("options", "cells", "bounds"),
    [
        (
            {"reading": "nearest"},
            [40, "<10", ">80"],
            np.array([[40, 80], [0, 10], [80, INF]]) / 2**0.5,
        ),
        ({"reading": "exact"}, [5, "<16", ">99", 0.07], [[5, 5], [0, 16], [99, INF], [0.07, 0.07]]),
        (
            {"reading": "exact", "lod": 16, "uloq": 99},
            [15, 16, 120],
            [[0, 16], [16, 16], [99, INF]],
        ),
        ({"reading": "exact"}, ["40,80"], [[40.8, 40.8]]),
        ({"uloq": INF}, [640], [[640, 1280]]),
        ({"uloq": 640}, [320, 640, 2560], [[320, 640], [640, INF], [640, INF]]),
        ({"lod": 50, "fold": 3}, [25, 50, 450, "NEG"], [[0, 50], [50, 150], [450, 1350], [0, 50]]),
        ({"lod": [10, 20, 40]}, [0, 10, 40], [[0, 10], [0, 20], [40, 80]]),
        (
            {"lod": 100, "log2_codes": True},
            [0, 1, "3", ">4"],
            [[0, 100], [100, 200], [400, 800], [800, INF]],
        ),
    ],
)
def test_series_and_readings(options, cells, bounds):
    assert_allclose(parse_titers(cells, **options), bounds)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_dtypes_keep_their_index(dtype):
    parsed = parse_titers(pd.Series(["<10", None, "20"], list("abc"), dtype))
    assert parsed.index.tolist() == list("abc")
    assert_allclose(parsed, [[0, 10], [NAN, NAN], [20, 40]])
    assert parse_titers(parsed).equals(parsed)


def test_intervals_hold_the_latent_titers_of_any_series():
    rng = np.random.default_rng(0)
    for lod, fold in [(4, 2), (10, 2), (50, 3), (20, 4), (8, 2**0.5)]:
        latent = lod * np.exp(rng.normal(1, 2, 200))
        for reading, rounding in (("floor", np.floor), ("nearest", np.round)):
            steps = rounding(np.log(latent / lod) / np.log(fold))
            written = np.where(steps < 0, lod / 2, lod * fold**steps)
            bounds = parse_titers(written, lod=lod, fold=fold, reading=reading)
            assert ((bounds["lower"] <= latent) & (latent < bounds["upper"])).all()


def test_wide_tables():
    wide = pd.DataFrame({"a": ["<10", "*"], "b": [0, 40]}, pd.Index(["x", "y"], name="antigen"))
    parsed = parse_titers(wide, lod=pd.Series({"a": 10, "b": 20}))
    assert parsed.index.tolist() == [("x", "a"), ("x", "b"), ("y", "a"), ("y", "b")]
    assert_allclose(parsed, [[0, 10], [0, 20], [NAN, NAN], [40, 80]])
    with pytest.raises(ValueError, match="labels"):
        parse_titers(wide, lod=pd.Series({"b": 20, "a": 10}))


@pytest.mark.parametrize(
    "cell",
    [
        datetime.time(1, 40),
        datetime.timedelta(minutes=140),
        pd.Timestamp("1940-01-01"),
        "01:40",
        "1:40:00",
        "1:40 AM",
        "2:20",
        "Jan-40",
        "20-Oct",
        "10/20/2024",
        "10/20/24",
        "05/10/20",
        "2024-01-10",
        100 / 1440,
        0.07,
        "1.819444444",
    ],
)
def test_times_and_dates_are_refused_by_row(cell):
    with pytest.raises(ValueError, match=r"row 'b'.*time or a date"):
        parse_titers(pd.Series([40, cell], ["a", "b"]))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["forty"], {}, "write titers like"),
        ([-99], {}, "positive and finite"),
        ([INF], {}, "positive and finite"),
        *(
            ([cell], {}, "like 40/80")
            for cell in ("40,80", "10, 20,40", "<10,10", "160,320", "80 160")
        ),
        ([True], {}, "bool"),
        ([1.28], {}, "thousands"),
        (["1,234"], {"reading": "exact"}, "thousands or decimals"),
        ([0], {"reading": "exact"}, "set lod"),
        (["NEG"], {"reading": "exact"}, "set lod"),
        ([640], {"lod": 10, "log2_codes": True}, "too large"),
        ([1], {"log2_codes": True}, "set lod"),
        ([40], {"fold": 1}, "fold"),
        ([40], {"lod": -1}, "lod"),
        ([40], {"uloq": 10}, "uloq"),
        ([40], {"reading": "ceiling"}, "reading"),
        (pd.DataFrame({"a": [40, 80, 120]}, ["x", "y", "Total"]), {}, "sums"),
        ([8, 16] * 10, {}, "Set lod"),
        (pd.DataFrame({"id": range(1, 31), "a": 40, "b": 80}), {}, "set_index"),
        (pd.DataFrame({"lower": [80], "upper": [40]}), {}, "lower and upper"),
    ],
)
def test_refusals(cells, options, message):
    with pytest.raises(ValueError, match=message):
        parse_titers(cells, **options)

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from skbiomark.plot._plates import plate_heatmap


@pytest.fixture
def wells():
    return pd.DataFrame(
        {
            "plate": "P",
            "well": ["C5", "A1,A2", "B1", "H12"],
            "analyte": r"$\bad{$",
            "role": ["unknown", "standard", "blank", "unknown"],
            "sample": ["a", "S1", "B", "b"],
            "signal": [300, 9000, 10, np.nan],
            "beads": [50, 60, 70, 0],
        }
    )


def test_values_lie_at_their_addresses(wells):
    ax = Figure().subplots()
    assert plate_heatmap(wells, ax=ax) is ax
    expected = np.full((8, 12), np.nan)
    expected[[2, 0, 0, 1], [4, 0, 1, 0]] = [300, 9000, 9000, 10]
    np.testing.assert_equal(ax.images[-1].get_array().filled(np.nan), expected)
    assert isinstance(ax.images[-1].norm, LogNorm)
    marks = {text.get_position(): text.get_text() for text in ax.texts}
    assert marks == {(0, 0): "S", (1, 0): "S", (0, 1): "B", (11, 7): "\N{MULTIPLICATION SIGN}"}
    ax.figure.savefig(io.BytesIO())  # the analyte's name would not parse as mathematics


def test_a_larger_plate_in_a_new_figure(wells):
    ax = plate_heatmap(wells.replace("H12", "I13"), value="beads")
    assert ax.images[-1].get_array().shape == (16, 24)
    assert ax.images[-1].get_array()[8, 12] == 0
    pyplot.close(ax.figure)


def test_a_plate_with_no_readings(wells):
    ax = plate_heatmap(wells.assign(signal=np.nan), ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert len(ax.texts) == 5


def test_bad_requests(wells):
    for table, options, message in [
        (pd.concat([wells, wells.assign(plate="Q")]), {}, "plate must be one of 'P', 'Q'"),
        (wells, {"analyte": "IL-6"}, "analyte must be one of"),
        (wells, {"value": "role"}, "numeric columns"),
        (wells, {"value": "beads", "log": True}, "positive values"),
        (wells.drop(columns="well"), {}, "needs well addresses"),
    ]:
        with pytest.raises(ValueError, match=message):
            plate_heatmap(table, **options)

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbiomark.datasets import make_marker_panel


def test_markers_are_correlated_by_module_and_their_means_set_the_risk():
    panel = make_marker_panel(1500, 10, truth="mean", effect=2, random_state=0)
    means = panel.cells.groupby("subject").mean()
    assert_allclose(means.corr().loc["M1", ["M5", "M6"]], [0.5, 0.2], atol=0.07)
    assert_allclose(panel.clinical["risk"].std(ddof=0), 2)
    centred, risk = means - means.mean(), panel.clinical["risk"]
    assert np.corrcoef(centred @ np.linalg.lstsq(centred, risk)[0], risk)[0, 1] > 0.97
    assert_allclose(panel.clinical["event"].mean(), 0.7, atol=0.04)


def test_a_seed_gives_the_same_cells_for_every_truth():
    first, second = (make_marker_panel(20, 3, truth=t, random_state=1) for t in ("none", "dense"))
    assert first.cells.equals(second.cells)
    assert (first.active, second.active) == ([], second.markers)
    assert not first.clinical["risk"].any()


@pytest.mark.parametrize("options", [{"truth": "?"}, {"correlation": 1}, {"n_markers": 0}])
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_marker_panel(**options)

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbiomark import CensoredTiterRegressor, plot
from skbiomark.datasets import make_titer_study
from skbiomark.titer import antibody_landscapes, geometric_mean_titer, non_inferiority


@pytest.fixture(scope="module")
def study():
    return make_titer_study(30, slope_sd=2, random_state=0)


def texts(labels):
    return [label.get_text() for label in labels]


def test_reverse_cumulative():
    ax = plot.reverse_cumulative(["<10", 20, 20, 80, 40], by=["$a^$"] * 4 + ["_b"])
    assert_allclose(ax.lines[0].get_xydata(), [[5, 100], [5, 100], [20, 75], [80, 25], [80, 0]])
    assert texts(ax.get_xticklabels()) == ["<10", "10", "20", "40", "80"]
    assert texts(ax.get_legend().get_texts()) == [r"\$a^\$ (n = 4)", "_b (n = 1)"]
    ax.figure.canvas.draw()


def test_landscape(study):
    features = antibody_landscapes(study, distance_range=(0.2, 0.8))
    ax = plot.landscape(features, max_curves=5, threshold=None)
    start, slope = features[["magnitude", "slope"]].mean()
    assert len(ax.lines) == 6
    assert_allclose(ax.lines[-1].get_xydata(), [[0.2, 2**start], [0.8, 2 ** (start + 0.6 * slope)]])
    with pytest.raises(ValueError, match="labelled differently"):
        plot.landscape(features, by=features["breadth"][::-1] > 0)


def test_titer_counts(study):
    X, y = study[["distance"]], study["post"]
    ax = plot.titer_counts(CensoredTiterRegressor(uloq=320).fit(X, y), X, y)
    assert_allclose(
        [bar.get_height() for bar in ax.patches],
        np.unique(y.clip(upper=320), return_counts=True)[1],
    )
    assert_allclose(ax.lines[0].get_ydata().sum(), len(y))
    assert texts(ax.get_xticklabels())[-1] == "\u2265320"


def test_titer_report_draws_the_tables_numbers(study):
    table = non_inferiority(
        study["pre"], study["post"], study["arm"], reference="control", subject=study["subject"]
    )
    ax = plot.titer_report(table, measure="gmt_ratio")
    ratios = table.loc[("test", "gmt_ratio")]
    assert_allclose([line.get_xdata()[0] for line in ax.lines], [*ratios["estimate"], 1, 1 / 1.5])
    assert_allclose(ax.collections[1].get_segments()[0][:, 0], list(ratios.iloc[1, 1:3]))
    assert (ax.get_xscale(), texts(ax.get_yticklabels())) == ("log", ["test"])
    assert ax.get_xlabel().endswith("against control")
    assert plot.titer_report(table, measure="seroconversion_difference").get_xscale() == "linear"
    with pytest.raises(ValueError, match="gmt_ratio"):
        plot.titer_report(table)


def test_large_numbers_beside_intervals_are_written_in_full():
    ax = plot.titer_report(geometric_mean_titer([640, 1280, 2560]), method="conventional")
    assert texts(ax.child_axes[0].get_yticklabels()) == ["1,280 (229 to 7,162)"]


def test_titer_report_of_one_serum_a_group():
    table = geometric_mean_titer([40, 80, 160], by=list("abc"))
    ax = plot.titer_report(table, method="conventional")
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_xdata(), [40, 80, 160])
    assert texts(ax.child_axes[0].get_yticklabels())[0] == "40.0 (no interval)"
    empty = plot.titer_report(table.assign(estimate=np.nan))
    empty.figure.canvas.draw()
    assert set(texts(empty.child_axes[0].get_yticklabels())) == {"not estimable"}


@pytest.mark.parametrize("height", [None, 3.8, 6])
def test_titer_report_keeps_18_labels_apart(height):
    study = make_titer_study(30, n_strains=18, random_state=0)
    ax = height and plt.subplots(figsize=(7, height), layout="constrained")[1]
    ax = plot.titer_report(geometric_mean_titer(study["post"], by=study["strain"]), ax=ax)
    ax.figure.canvas.draw()
    for side in (ax, ax.child_axes[0]):
        boxes = [label.get_window_extent() for label in side.get_yticklabels()]
        assert max(box.count_overlaps(boxes) for box in boxes) == 1
    assert "".join(texts(side.get_yticklabels())).count(" to ") == 36

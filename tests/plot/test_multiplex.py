import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skbiomark import MultiplexConcentrationModel, plot
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import nest_wells


@pytest.mark.filterwarnings("ignore:Sampling stopped")
def test_curves_and_contrasts_show_the_fit_under_the_users_names():
    study = make_multiplex_study(2, fold_changes=[3], random_state=0)
    wells = study.wells.assign(analyte=r"$\IL$", plate="_$\\" + study.wells["plate"] + "$")
    X = nest_wells(wells, order=study.clinical.index)
    model = MultiplexConcentrationModel(max_draws=25).fit(X, np.tile(["_a", r"$\b$", "c"], 20))

    ax = plot.standard_curves(model, X)
    ax.figure.canvas.draw()
    curve, samples, standards = ax.lines[:3]
    assert (len(samples.get_xdata()), len(standards.get_xdata())) == (60, 20)
    at_standards = np.interp(standards.get_xdata(), *curve.get_data())
    assert np.median(np.abs(at_standards / standards.get_ydata() - 1)) < 0.1

    table = model.contrasts(all_pairs=True)
    for measure in ("fold_change", "auc"):
        ax = plot.contrasts(table, measure=measure)
        ax.figure.canvas.draw()
        assert_allclose([np.asarray(line.get_xdata())[0] for line in ax.lines[:3]], table[measure])
        assert len(ax.get_legend().texts) == 3
        assert len(ax.child_axes[0].get_yticklabels()) == 3


def panel_table(n_analytes=62):
    effect = np.random.default_rng(0).normal(0, 0.5, n_analytes)
    p_value = 2 * stats.norm.sf(np.abs(effect) / 0.2)
    columns = {
        "analyte": [rf"$\IL${k}" for k in range(n_analytes)],
        "group": "b",
        "reference": "a",
        "visit": 4,
        "reference_visit": 0,
        "fold_change": np.exp(effect),
        "lower": np.exp(effect - 0.4),
        "upper": np.exp(effect + 0.4),
        "flag": np.resize(["ok", "ok", "ok", "saturated"], n_analytes),
        "p_value": p_value,
        "q_value": stats.false_discovery_control(p_value),
    }
    return pd.DataFrame(columns)


def test_a_large_panel_fits_a_page_and_says_what_it_left_out():
    table = panel_table()
    ax = plot.contrasts(table)
    assert ax.figure.get_figheight() < 11
    assert_allclose(
        ax.lines[0].get_xdata(), table.nsmallest(30, "p_value").sort_index()["fold_change"]
    )
    assert "30 of 62" in ax.get_xlabel()
    assert ax.get_title() == "b vs a, 4 vs 0"
    assert len(plot.contrasts(table, max_rows=None).get_yticks()) == 62


def test_a_volcano_marks_discoveries_and_flags():
    table = panel_table()
    ax = plot.volcano(table, n_labels=1)
    ax.figure.canvas.draw()
    points = ax.collections[0]
    assert_allclose(points.get_offsets().T, [table["fold_change"], -np.log10(table["p_value"])])
    assert (
        (np.ptp(points.get_edgecolors()[:, :3], axis=1) > 0) == (table["q_value"] <= 0.05)
    ).all()
    assert ((points.get_facecolors()[:, 3] > 0) == (table["flag"] == "ok")).all()
    assert [text.xy[0] for text in ax.texts] == table.nsmallest(1, "p_value")[
        "fold_change"
    ].tolist()

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbiomark import NonlinearQIndex, QuantileIndexRegressor, plot
from skbiomark.cells import cell_quantiles
from skbiomark.datasets import make_cell_cohort, make_marker_panel

MARKER = r"_CD$\bad$"


@pytest.fixture(scope="module")
def study():
    data = make_cell_cohort(80, random_state=0)
    cells = data.cells.rename(columns={"marker": MARKER})
    Q = cell_quantiles(cells, subject="subject", markers=[MARKER], order=data.clinical.index)
    return Q, data.clinical


def test_quantile_functions_show_each_groups_mean(study):
    Q, clinical = study
    y = clinical["response"].map({0: "_no", 1: r"$\yes$"}).rename(None)
    ax = plot.quantile_functions(Q.join(clinical["age"]), y)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().texts] == [
        rf"\$\yes\$ (n = {(y != '_no').sum()})",
        f"_no (n = {(y == '_no').sum()})",
    ]
    assert_allclose(ax.lines[-1].get_ydata(), Q[y == "_no"].mean())


@pytest.mark.parametrize(("columns", "n_groups"), [(["event", "time"], 2), ("age", 3), (None, 1)])
def test_quantile_functions_group_any_outcome(study, columns, n_groups):
    Q, clinical = study
    ax = plot.quantile_functions(Q, None if columns is None else clinical[columns])
    assert len(ax.get_legend().texts) == n_groups


def test_weight_function_is_the_models(study):
    Q, clinical = study
    model = QuantileIndexRegressor().fit(Q, clinical["response"])
    ax = plot.weight_function(model)
    ax.figure.canvas.draw()
    p, beta = ax.lines[-1].get_data()
    assert_allclose(beta, model.weight_function(probs=p)["estimate"])


def test_surface_stays_where_the_data_are(study):
    Q, clinical = study
    ax = plot.surface(NonlinearQIndex().fit(Q, clinical["response"]))
    ax.figure.canvas.draw()
    p, q = np.vstack([path.vertices for path in ax.collections[0].get_paths()]).T
    grid = np.arange(1, 20) / 20
    slack = 0.02 * np.ptp(Q.to_numpy())
    assert (q >= np.interp(p, grid, Q.min()) - slack).all()
    assert (q <= np.interp(p, grid, Q.max()) + slack).all()


def test_wrong_model_or_marker(study):
    Q, clinical = study
    with pytest.raises(ValueError, match="fitted NonlinearQIndex"):
        plot.surface(QuantileIndexRegressor().fit(Q, clinical["response"]))
    with pytest.raises(ValueError, match="marker must be one of"):
        plot.quantile_functions(Q.join(Q.add_prefix("other")))


def test_importance_ranks_the_markers_and_darkens_the_discoveries():
    panel = make_marker_panel(200, 8, effect=2, n_cells=100, random_state=0)
    Q = cell_quantiles(panel.cells, markers=panel.markers, order=panel.clinical.index)
    model = NonlinearQIndex().fit(Q, panel.clinical[["event", "time"]])
    ax, expected = plot.importance(model, max_markers=5), model.summary()["importance"].nlargest(5)
    assert [label.get_text() for label in ax.get_yticklabels()] == expected.index.tolist()
    assert_allclose(ax.containers[0].datavalues, expected[:3])
    assert ax.get_title() == "The leading 5 of 8 markers"
    with pytest.raises(ValueError, match="fitted"):
        plot.importance(NonlinearQIndex())

"""Time panel fits on 600 patients, beside LogisticRegressionCV on the same columns."""

import warnings
from functools import partial

from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import threadpool_limits

from benchmarks.common import median_seconds
from skbiomark import NonlinearQIndex, QuantileIndexRegressor
from skbiomark.cells import cell_quantiles
from skbiomark.datasets import make_marker_panel

warnings.simplefilter("ignore")
threadpool_limits(1)
for n_markers in (10, 20, 40, 60, 100, 200):
    panel = make_marker_panel(600, n_markers, n_cells=100, random_state=1000)
    Q = cell_quantiles(panel.cells, markers=panel.markers, order=panel.clinical.index)
    response, survival = panel.clinical["response"], panel.clinical[["event", "time"]]
    calls = {
        "nonlinear": partial(NonlinearQIndex().fit, Q, response),
        "nonlinear Cox": partial(NonlinearQIndex().fit, Q, survival),
        "linear": partial(QuantileIndexRegressor().fit, Q, response),
    }
    if n_markers == 40:
        calls["LogisticRegressionCV"] = partial(LogisticRegressionCV().fit, Q, response)
        calls["standardised"] = partial(
            LogisticRegressionCV().fit, (Q - Q.mean()) / Q.std(), response
        )
        calls["with summary"] = lambda fit=calls["nonlinear"]: fit().summary()
    milliseconds = {name: round(1000 * median_seconds(call, 0.3)) for name, call in calls.items()}
    print(n_markers, milliseconds, flush=True)

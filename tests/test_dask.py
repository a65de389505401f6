"""Results on a cluster of two worker processes equal the local ones.

To cover something else, add a function to CASES. It takes `n_jobs` and returns a DataFrame.
"""

from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skbiomark import (
    CensoredTiterRegressor,
    MultiplexConcentrationModel,
    QuanticoRegressor,
    QuantileIndexRegressor,
)
from skbiomark.cells import CellQuantiles, cell_quantiles, nest_cells
from skbiomark.datasets import (
    make_cell_cohort,
    make_multiplex_study,
    make_quantico,
    make_titer_study,
)
from skbiomark.multiplex import nest_wells
from skbiomark.qindex import screen_markers


def grid_search(n_jobs):
    cohort = make_cell_cohort(60, n_cells=(30, 60), random_state=0)
    X = nest_cells(cohort.cells, markers="marker", order=cohort.clinical.index)
    pipeline = make_pipeline(CellQuantiles(), QuantileIndexRegressor(cv=False))
    grid = {"cellquantiles__probs": [9, 19]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs, error_score="raise")
    return pd.DataFrame(search.fit(X, cohort.clinical.response).cv_results_).filter(
        like="test_score"
    )


def multiplex_sampler(n_jobs):
    study = make_multiplex_study(1, n_per_group=6, fold_changes=(1, 3), random_state=0)
    X = nest_wells(study.wells, order=study.clinical.index)
    model = MultiplexConcentrationModel(random_state=0, n_jobs=n_jobs)
    return model.fit(X, study.clinical.group).contrasts()


def titer_sampler(n_jobs):
    table = make_titer_study(10, n_strains=4, random_state=0)
    model = CensoredTiterRegressor(
        method="bayes", random_effects=["subject"], random_state=0, n_jobs=n_jobs
    )
    return model.fit(table[["subject", "distance"]], table["post"]).summary()


def screening(n_jobs):
    cohort = make_cell_cohort(60, n_cells=(30, 60), random_state=0)
    cells = cohort.cells.assign(noise=np.random.default_rng(0).normal(size=len(cohort.cells)))
    Q = cell_quantiles(cells, markers=["marker", "noise"], order=cohort.clinical.index)
    options = {"n_resamples": 19, "random_state": 0, "n_jobs": n_jobs}
    return screen_markers(QuantileIndexRegressor(), Q, cohort.clinical.response, **options)


def quantico_sampler(n_jobs):
    data = make_quantico(60, n_level1=3, n_level2=2, random_state=0)
    model = QuanticoRegressor(quantiles=[0.3, 0.6], level1=data.level1, level2=data.level2)
    model.set_params(max_draws=50, random_state=0, n_jobs=n_jobs)
    return model.fit(data.X, data.y).level2_table()


# Equality needs no convergence, so the slowest sampler's chains are cut short.
SHORT = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CASES = [
    grid_search,
    screening,
    multiplex_sampler,
    titer_sampler,
    pytest.param(quantico_sampler, marks=SHORT),
]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Without the dashboard, the scheduler still serves its status, on a fixed port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, Client(cluster) as client:
        yield client


def assert_equal_on_cluster(client, compute, expected):
    def n_executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = n_executed()
    with joblib.parallel_config(backend="dask"):
        found = compute(n_jobs=-1)
    assert n_executed() > before
    assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("case", CASES)
def test_the_cluster_gives_the_local_result(client, case):
    assert_equal_on_cluster(client, case, case(n_jobs=1))


@pytest.mark.parametrize("partition", ["tile", "part"])
def test_quantiles_of_subjects_who_span_partitions(client, tmp_path, monkeypatch, partition):
    monkeypatch.setattr("skbiomark.cells.streaming._passes._FEWEST_BYTES_PER_TASK", 1)
    cells = make_cell_cohort(30, n_cells=(200, 400), random_state=0).cells
    # Every subject is in every tile, whereas only a few cross from one part to the next.
    rows = np.arange(len(cells))
    cells = cells.assign(tile=rows % 4, part=rows // 1500, other=-cells.marker)
    assert cells.groupby("subject")[partition].nunique().max() > 1
    cells.to_parquet(tmp_path, partition_cols=[partition])
    markers = ["marker", "other"]
    expected = cell_quantiles(cells, markers=markers)
    assert_equal_on_cluster(client, partial(cell_quantiles, tmp_path, markers=markers), expected)

"""Time every public function and method on a small input and on one ten times larger.

    python -m benchmarks.interfaces [--cpu] [PART ...]

It prints a Markdown table. `--cpu` counts processor time, for a machine that is not idle.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from skbiomark import cells, datasets, multiplex, plot, qindex, quantico, titer

SEED = 8317
REPEAT_SECONDS = 0.03
Calls = Iterator[tuple[str, Callable[[], object]]]


def call(function: Callable[..., object], *args: Any, note: str = "", **options: Any) -> Any:
    owner = getattr(function, "__self__", None)
    name = function.__name__ if owner is None else f"{type(owner).__name__}.{function.__name__}"
    return f"`{name}` {note}".strip(), partial(function, *args, **options)


def methods(model: Any, names: str, *args: Any, note: str = "") -> Calls:
    return (call(getattr(model, name), *args, note=note) for name in names.split())


def drawn(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """A plot is timed until its pixels exist."""

    def draw() -> None:
        figure = function(*args, **options).figure
        figure.canvas.draw()
        plt.close(figure)

    return f"`plot.{function.__name__}`", draw


def cell_study(n_subjects: int, n_cells: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    cohort = datasets.make_cell_cohort(n_subjects, n_cells=n_cells, random_state=SEED)
    table, rng = cohort.cells.rename(columns={"marker": "a"}), np.random.default_rng(SEED)
    table["b"] = rng.gamma(3, size=len(table))
    table[["x", "y"]] = rng.uniform(0, 700, (len(table), 2))
    return table, cohort.clinical.sample(frac=1, random_state=SEED)


def cell_calls(scale: int, folder: Path) -> Calls:
    """37 and 370 subjects of 830 cells, 2 markers; spatial statistics on 3 and 30 of them"""
    table, clinical = cell_study(37 * scale, 830)
    two = {"markers": ["a", "b"], "order": clinical.index}
    yield call(datasets.make_cell_cohort, 37 * scale, n_cells=830, random_state=SEED)
    table.round(3).to_csv(folder / "cells.csv", index=False)
    table.to_parquet(folder / "cells.parquet")
    yield call(cells.read_cells, folder / "cells.csv", n_jobs=1, note="CSV")
    yield call(cells.read_cells, folder / "cells.parquet", n_jobs=1, note="Parquet")
    yield call(cells.cell_quantiles, folder / "cells.csv", **two, n_jobs=1, note="CSV")
    for function in (cells.cell_quantiles, cells.mean_intensity, cells.nest_cells):
        yield call(function, table, **two, n_jobs=1)
    yield call(cells.cell_counts, table, order=clinical.index)
    yield call(cells.share_above, table, **two, threshold=4, n_jobs=1)
    X = cells.nest_cells(table, **two)
    yield from methods(cells.CellQuantiles(n_jobs=1), "fit transform", X)
    batched = X.assign(run=np.arange(len(X)) % (3 * scale))
    yield from methods(cells.BatchNormalizer("run"), "fit transform", batched)
    few = table[table["subject"].isin(clinical.index[: 3 * scale])]
    yield call(cells.conditional_mark_index, few, markers=["a"], n_jobs=1)
    test = partial(cells.random_labeling_test, markers=["a"], random_state=SEED, n_jobs=1)
    yield "`random_labeling_test`", partial(test, few)
    curves = test(few[few["subject"] == clinical.index[0]], return_curves=True)[1]
    yield drawn(plot.envelope, curves)


def index_calls(scale: int, folder: Path) -> Calls:
    """170 and 1,700 subjects, 2 markers of 23 quantiles, age, survival; 99 resamples"""
    table, clinical = cell_study(170 * scale, 60)
    Q = cells.cell_quantiles(table, markers=["a", "b"], order=clinical.index, probs=23)
    X, y, age = Q.join(clinical["age"]), clinical[["event", "time"]], clinical[["age"]]
    linear, nonlinear = qindex.QuantileIndexRegressor(), qindex.NonlinearQIndex()
    seeded = {"n_resamples": 99, "random_state": SEED, "n_jobs": 1}
    for model in (linear, nonlinear):
        yield from methods(model, "fit fit_transform score", X, y)
        yield from methods(model, "predict transform predict_survival_function", X)
        yield from methods(model, "predict_cumulative_hazard_function", X)
        yield from methods(model, "summary coef_table")
        yield call(qindex.cross_fit_test, model, X, y, **seeded, note=type(model).__name__)
    yield call(linear.weight_function, marker="a")
    yield call(nonlinear.surface, marker="a")
    for model in (qindex.QuantileIndexClassifier(), qindex.NonlinearQIndexClassifier()):
        yield from methods(model, "fit fit_transform score", X, clinical["response"])
        yield from methods(model, "predict predict_proba decision_function transform", X)
    optimal, cutpoint = qindex.OptimalQuantile(), qindex.OptimalCutpoint()
    yield from methods(optimal, "fit fit_transform", Q, y)
    yield from methods(optimal, "transform", Q)
    single = qindex.OptimalQuantile().fit(one := Q.filter(like="a@"), y)
    yield from methods(single, "predict", one)
    yield from methods(single, "score", one, y)
    markers = Q[["a@0.5", "b@0.5"]]
    yield from methods(cutpoint, "fit fit_transform", markers, y)
    yield call(cutpoint.transform, markers)
    yield call(cutpoint.summary)
    yield call(qindex.effect_table, markers, y, age)
    yield call(qindex.optimism_corrected_effect, markers, y, age, n_bootstraps=99, **seeded)
    yield call(qindex.screen_markers, nonlinear, X, y, **seeded)
    yield drawn(plot.quantile_functions, Q, y, marker="a")
    yield drawn(plot.weight_function, linear, marker="a")
    yield drawn(plot.surface, nonlinear, marker="a")
    yield drawn(plot.effect_by_quantile, optimal, marker="a")
    yield drawn(plot.index_comparison, markers["a@0.5"], markers["b@0.5"], y)
    yield drawn(plot.kaplan_meier, markers["a@0.5"], y, cutoff=markers["a@0.5"].median())
    yield drawn(plot.forest, qindex.effect_table(Q.iloc[:, : 2 * scale], y))


def titer_calls(scale: int, folder: Path) -> Calls:
    """70 and 700 subjects, 7 strains; the sampler on 14 and 140 subjects"""
    study = datasets.make_titer_study(70 * scale, n_strains=7, slope_sd=1.7, random_state=SEED)
    yield call(datasets.make_titer_study, 70 * scale, n_strains=7, random_state=SEED)
    pre, y, arm = study["pre"], study["post"], study["arm"]
    yield call(titer.parse_titers, "1:" + y.astype(int).astype(str), note="text")
    strains = {"by": study["strain"]}
    yield call(titer.geometric_mean_titer, y, **strains)
    yield call(titer.geometric_mean_titer, y, subject=study["subject"], note="repeated subjects")
    yield call(titer.seroprotection, y, **strains)
    yield call(titer.vaccine_response, pre, y, **strains)
    yield call(titer.gmt_ratio, y, arm, **strains)
    yield call(titer.non_inferiority, pre, y, arm, reference="control", **strains)
    yield call(titer.antibody_landscapes, study)
    X = study[["distance", "arm", "subject"]]
    fixed = X.drop(columns="subject")
    for name in ("lognormal", "gamma"):
        model = titer.CensoredTiterRegressor(distribution=name, n_jobs=1)
        yield from methods(model, "fit", fixed, y, note=name)
        model.set_params(random_effects={"subject": ["distance"]})
        yield from methods(model, "fit", X, y, note=f"{name}, random slopes")
    model = titer.CensoredTiterRegressor(random_effects=["subject"], n_jobs=1)
    yield from methods(model, "fit fit_transform score impute titer_counts", X, y)
    yield from methods(model, "predict transform titer_probabilities", X)
    yield call(model.summary)
    bayes = titer.CensoredTiterRegressor(random_effects=["subject"], method="bayes", n_jobs=1)
    few = study["subject"].isin(study["subject"].unique()[: 14 * scale])
    yield from methods(bayes, "fit score", X[few], y[few], note="Bayes")
    yield from methods(bayes, "predict transform", X[few], note="Bayes")
    yield from methods(bayes, "summary to_datatree", note="Bayes")
    yield drawn(plot.reverse_cumulative, y, by=arm)
    yield drawn(plot.titer_report, titer.geometric_mean_titer(y, **strains))
    yield drawn(plot.landscape, titer.antibody_landscapes(study))
    yield drawn(plot.titer_counts, model, X, y)


def plate_calls(scale: int, folder: Path) -> Calls:
    """2 and 20 plates of 26 samples and 13 analytes; the model on 1 and 10 plates of 1 analyte"""
    make = partial(datasets.make_multiplex_study, n_per_group=13, random_state=SEED)
    yield "`make_multiplex_study`", partial(make, 2 * scale, fold_changes=[1.7] * 13)
    wells = make(2 * scale, fold_changes=[1.7] * 13).wells
    paths = []
    for name, plate in wells.groupby("plate"):
        paths.append(folder / f"{name}.csv")
        plate.round(4).to_csv(paths[-1], index=False)
    yield call(multiplex.read_plates, paths)
    layout = wells.drop_duplicates("well")[["well", "sample", "role"]]
    yield call(multiplex.read_plates, paths, layout=layout, note="with a layout")
    for name in ("check_wells", "series_breaks", "nest_wells", "plate_calibrations", "backfit"):
        yield call(getattr(multiplex, name), wells)
    yield call(multiplex.plate_quality, wells)
    calibration = next(iter(multiplex.plate_calibrations(wells).values()))
    yield call(multiplex.fit_standard_curve, calibration)
    curve = multiplex.fit_standard_curve(calibration)
    yield from methods(curve, "predict invert sensitivity", wells["signal"].to_numpy())
    yield drawn(plot.plate_heatmap, wells, plate=wells["plate"].iloc[0], analyte="A")
    study = make(scale, fold_changes=[1.7])
    X, y = multiplex.nest_wells(study.wells, order=study.clinical.index), study.clinical["group"]
    model = multiplex.MultiplexConcentrationModel(n_jobs=1)
    yield from methods(model, "fit score", X, y)
    yield from methods(model, "transform predict predict_proba concentrations curves", X)
    unseen = multiplex.nest_wells(make(scale, fold_changes=[1.7], random_state=SEED + 1).wells)
    yield call(model.transform, unseen, note="new plates")
    yield from methods(model, "contrasts summary to_datatree")
    yield drawn(plot.standard_curves, model, X)
    yield drawn(plot.contrasts, model)
    yield drawn(plot.volcano, model)


def quantico_calls(scale: int, folder: Path) -> Calls:
    """70 and 700 patients, 3 Level 1 and 2 Level 2 columns, 2 quantiles; 2 folds"""
    shape = {"n_level1": 3, "n_level2": 2, "random_state": SEED}
    yield call(datasets.make_quantico, 70 * scale, **shape)
    data = datasets.make_quantico(70 * scale, **shape)
    X, y = data.X, data.y
    model = quantico.QuanticoRegressor(
        quantiles=[0.35, 0.6], level1=data.level1, level2=data.level2, cv=2, random_state=SEED
    )
    yield from methods(model, "fit fit_transform score", X, y)
    yield from methods(model, "predict transform credible_band level1_probabilities", X)
    yield call(model.credible_band, X, simultaneous=True, note="simultaneous")
    yield from methods(model, "slope_table outliers", X)
    yield from methods(model, "level2_table to_datatree")
    yield call(model.coefficient_function, "T1", "M1")
    yield drawn(plot.level1_selection, model, X)
    yield drawn(plot.level2_selection, model, "T1")
    yield drawn(plot.coefficient_function, model, "T1", "M1")
    yield drawn(plot.quantile_band, model, X, X.index[0])
    yield drawn(plot.slope_heatmap, model, X, "T2")
    yield drawn(plot.slope_outliers, model, X, "T2")
    yield drawn(plot.outlier_profile, model, X, "T2", "M2")


PARTS = {
    "cells": cell_calls,
    "qindex": index_calls,
    "titer": titer_calls,
    "multiplex": plate_calls,
    "quantico": quantico_calls,
}


def milliseconds(run: Callable[[], object], clock: Callable[[], float], warm_up: bool) -> float:
    """The best of as many runs as fit in REPEAT_SECONDS, and of two if the first may import."""
    times: list[float] = []
    while sum(times) < REPEAT_SECONDS or (warm_up and len(times) < 2 and times[0] < 1):
        start = clock()
        run()
        times.append(clock() - start)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    plt.switch_backend("Agg")
    for part in options.parts:
        print(f"\n## `{part}`\n\n{PARTS[part].__doc__}.\n")
        print("| Call | Small, ms | Large, ms | Ratio |\n|---|--:|--:|--:|")
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            sizes = PARTS[part](1, Path(first)), PARTS[part](10, Path(second))
            for (name, small), (_, large) in zip(*sizes, strict=True):
                low, high = milliseconds(small, clock, True), milliseconds(large, clock, False)
                shown = (f"{ms:,.0f}" if ms >= 10 else f"{ms:.2g}" for ms in (low, high))
                print(f"| {name} | {' | '.join(shown)} | {high / low:.1f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""The joint model's result tables."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..._core.arrays import Floats
from ..._core.jobs import Monitor
from ..._core.mcmc.draws import summarize_draws, tail_probabilities
from ..._ext.multiplex.assay import mean_and_variance
from ..wells._calibration import Calibration, Readings
from ._analyte import AnalyteFit, Curve, Measurement, calibrations_of, describe_plates
from ._regression import population_auc
from ._sampling import AnalyteRun


@dataclass(frozen=True)
class Measured:
    """One analyte in the rows of X. `new_runs` calibrated the plates that `fit` had not seen."""

    cells: list[Readings]
    batches: list[Measurement]
    unusable: dict[Calibration, str]
    curves: list[Curve]
    new_runs: dict[str, AnalyteRun]

    @classmethod
    def of(cls, job: tuple[AnalyteFit | None, list[Readings]], monitor: Monitor) -> "Measured":
        fit, cells = job
        curves = [] if fit is None else fit.curves
        seen = {curve.plate.calibration for curve in curves}
        new, unusable = describe_plates([c for c in calibrations_of(cells) if c not in seen])
        if fit is None:
            unusable |= {plate.calibration: "not_fitted" for plate in new}
            return cls(cells, [], unusable, [], {})
        runs = {}
        for plate in new:
            curve, runs[f"{fit.name} on {plate.calibration.plate}"] = fit.calibrate(plate, monitor)
            curves.append(curve)
        return cls(cells, list(fit.measure(cells, curves, monitor)), unusable, curves, runs)

    def log_concentration(self) -> Floats:
        values = np.full(len(self.cells), np.nan)
        for batch in self.batches:
            values[batch.present] = batch.posterior.mean
        return values

    def log_density(self, df: float) -> Floats:
        """The log predictive density of each sample's signals; 0 where it has none."""
        values = np.zeros(len(self.cells))
        for batch in self.batches:
            points = batch.points
            constants = stats.t.logpdf(0, df) + np.log(points.n_wells) / 2
            owner = np.repeat(points.sample, np.diff(points.bounds))
            values[batch.present] = batch.posterior.log_evidence + np.bincount(owner, constants)
        return values

    def table(self, level: float) -> pd.DataFrame:
        ends, n_wells = np.full((len(self.cells), 2), np.nan), np.zeros(len(self.cells), np.int64)
        flag = np.array(
            [
                self.unusable.get(c.calibrations[0]) if c.calibrations else "no_data"
                for c in self.cells
            ],
            dtype=object,
        )
        unit = np.array(
            [c.calibrations[0].unit if c.calibrations else "" for c in self.cells], dtype=object
        )
        for batch in self.batches:
            points = batch.points
            ends[batch.present] = batch.posterior.quantiles(tail_probabilities(level))
            n_wells[batch.present] = np.bincount(
                points.sample, np.add.reduceat(points.n_wells, points.bounds[:-1])
            )
            flag[batch.present] = _range_flags(batch)
            unit[batch.present[points.sample]] = [
                batch.plates[k].calibration.unit for k in points.plate
            ]
        return pd.DataFrame(
            {
                "estimate": np.exp(self.log_concentration()),
                "lower": np.exp(ends[:, 0]),
                "upper": np.exp(ends[:, 1]),
                "flag": flag,
                "unit": unit,
                "n_wells": n_wells,
            }
        )

    def curve_table(self, level: float) -> pd.DataFrame:
        """Curves span the standards and reach as far as the samples do."""
        tables, used = [], set(calibrations_of(self.cells))
        in_well = [b.posterior.mean[b.points.sample] + b.points.offset for b in self.batches]
        for curve in (curve for curve in self.curves if curve.plate.calibration in used):
            reach = np.concatenate([curve.plate.log_concentration, *in_well])
            x = np.linspace(reach.min() - 1, reach.max() + 0.5, 150)
            mean = mean_and_variance(curve.frame, curve.draws, x)[0] - curve.plate.shift
            band = np.quantile(mean, np.append(0.5, tail_probabilities(level)), axis=0)
            columns = dict(zip(["estimate", "lower", "upper"], band, strict=True))
            plate = curve.plate.calibration.plate
            tables.append(pd.DataFrame({"plate": plate, "concentration": np.exp(x), **columns}))
        return pd.concat(tables) if tables else pd.DataFrame()


def _range_flags(batch: Measurement) -> np.ndarray:
    """A sample is "ok" if any of its dilutions is."""
    points = batch.points
    lowest, highest, hook = np.array(
        [[p.curve.lowest, p.curve.highest, p.curve.hook_signal + p.shift] for p in batch.plates]
    )[points.plate].T
    in_well = np.exp(batch.posterior.mean[points.sample] + points.offset)
    on_hook = np.maximum.reduceat(points.signal, points.bounds[:-1]) >= hook
    rank = np.select([in_well < lowest, in_well > highest, on_hook], [2, 3, 1], 0)
    best = np.full(len(batch.present), 3)
    np.minimum.at(best, points.sample, rank)
    return np.array(["ok", "hook", "extrapolated_low", "extrapolated_high"])[best]


def contrast_table(
    fits: Mapping[Hashable, AnalyteFit | None],
    skipped: Mapping[Hashable, str],
    classes: Sequence[Any],
    pairs: Iterable[tuple[int, int]],
    level: float,
) -> pd.DataFrame:
    rows, pairs = [], list(pairs)
    probs = np.append(0.5, tail_probabilities(level))
    for analyte, fit in fits.items():
        sizes = np.zeros(len(classes), int)
        if fit is not None:
            sizes[fit.regression.groups] = np.bincount(fit.regression.group)
        for group, reference in pairs:
            values, flag = np.full(6, np.nan), skipped.get(analyte, "no_data")
            if fit is not None and sizes[group] and sizes[reference]:
                run, names = fit.grouped.draws, fit.regression.study.group_names
                difference = run[f"mean[{names[group]}]"] - run[f"mean[{names[reference]}]"]
                subject_sd = run["subject_sd"] if fit.regression.n_subjects else 0.0
                sds = run[f"sd[{names[group]}]"], run[f"sd[{names[reference]}]"]
                auc = population_auc(difference, *sds, subject_sd)
                values = np.append(np.exp(np.quantile(difference, probs)), np.quantile(auc, probs))
                flag = _contrast_flag(fit, names[group], names[reference])
            rows.append(
                [
                    analyte,
                    classes[group],
                    classes[reference],
                    *values,
                    flag,
                    *sizes[[group, reference]],
                ]
            )
    estimates = ["fold_change", "lower", "upper", "auc", "auc_lower", "auc_upper"]
    columns = ["analyte", "group", "reference", *estimates, "flag", "n_group", "n_reference"]
    return pd.DataFrame(rows, columns=columns)


def _contrast_flag(fit: AnalyteFit, *groups: str) -> str:
    if not fit.grouped.draws.converged:
        return "not_converged"
    means = np.array([fit.grouped.draws[f"mean[{group}]"] for group in groups])
    if (means < fit.limits[0]).mean(axis=(1, 2)).max() > 0.25:
        return "at_background"
    return "saturated" if (means > fit.limits[1]).mean(axis=(1, 2)).max() > 0.25 else "ok"


def parameter_table(fits: Mapping[Hashable, AnalyteFit], level: float) -> pd.DataFrame:
    tables = {}
    for analyte, fit in fits.items():
        draws = fit.grouped.draws
        columns = summarize_draws(draws.pooled, level, median=True)
        counts = {"n_samples": len(fit.regression.group)}
        tables[analyte] = pd.DataFrame({**columns, **counts}, draws.names)
    return pd.concat(tables, names=["analyte", "parameter"])


def diagnostics_table(fits: Mapping[Hashable, AnalyteFit]) -> pd.DataFrame:
    tables = {
        (analyte, label): run.draws.diagnostics.assign(divergent=run.draws.divergent_share)
        for analyte, fit in fits.items()
        for label, run in fit.runs.items()
    }
    return pd.concat(tables, names=["analyte", "run", "parameter"])

"""The joint model's result tables."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from ..._core.arrays import Floats
from ..._core.jobs import Monitor
from ..._core.mcmc.draws import summarize_draws, tail_probabilities
from ..._ext.multiplex.assay import mean_and_variance
from ..wells._calibration import Calibration, Readings
from ._analyte import AnalyteFit, Curve, Measurement, calibrations_of, describe_plates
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
    def of(cls, fit: AnalyteFit | None, cells: list[Readings], monitor: Monitor) -> "Measured":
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

    def features(self) -> Floats:
        """Log concentrations, on one scale whatever their plates' units."""
        values = self.log_concentration()
        for batch in self.batches:
            values[batch.present] -= batch.prior.shift
        return values

    def flags(self) -> NDArray[np.object_]:
        reasons = [
            self.unusable.get(cell.calibrations[0]) if cell.calibrations else "no_data"
            for cell in self.cells
        ]
        flags = np.array(reasons, dtype=object)
        for batch in self.batches:
            flags[batch.present] = batch.range_flags
        return flags

    def log_density(self, df: float) -> Floats:
        """The log predictive density of each sample's signals; 0 where it has none."""
        values = np.zeros(len(self.cells))
        for batch in self.batches:
            points = batch.prior.points
            constants = stats.t.logpdf(0, df) + np.log(points.n_wells) / 2
            owner = np.repeat(points.sample, np.diff(points.bounds))
            values[batch.present] = batch.log_evidence() + np.bincount(owner, constants)
        return values

    def table(self, level: float) -> pd.DataFrame:
        ends, n_wells = np.full((len(self.cells), 2), np.nan), np.zeros(len(self.cells), np.int64)
        unit = np.array(
            [c.calibrations[0].unit if c.calibrations else "" for c in self.cells], dtype=object
        )
        for batch in self.batches:
            points = batch.prior.points
            ends[batch.present] = batch.posterior.quantiles(tail_probabilities(level))
            n_wells[batch.present] = np.bincount(
                points.sample, np.add.reduceat(points.n_wells, points.bounds[:-1])
            )
            unit[batch.present[points.sample]] = [
                batch.plates[k].calibration.unit for k in points.plate
            ]
        return pd.DataFrame(
            {
                "estimate": np.exp(self.log_concentration()),
                "lower": np.exp(ends[:, 0]),
                "upper": np.exp(ends[:, 1]),
                "flag": self.flags(),
                "unit": unit,
                "n_wells": n_wells,
            }
        )

    def curve_table(self, level: float) -> pd.DataFrame:
        """Curves span the standards and reach as far as the samples do."""
        tables, used = [], set(calibrations_of(self.cells))
        in_well = [
            batch.posterior.mean[batch.prior.points.sample] + batch.prior.points.offset
            for batch in self.batches
        ]
        for curve in (curve for curve in self.curves if curve.plate.calibration in used):
            reach = np.concatenate([curve.plate.log_concentration, *in_well])
            x = np.linspace(reach.min() - 1, reach.max() + 0.5, 150)
            mean = mean_and_variance(curve.frame, curve.draws, x)[0] - curve.plate.shift
            band = np.quantile(mean, np.append(0.5, tail_probabilities(level)), axis=0)
            columns = dict(zip(["estimate", "lower", "upper"], band, strict=True))
            plate = curve.plate.calibration.plate
            tables.append(pd.DataFrame({"plate": plate, "concentration": np.exp(x), **columns}))
        return pd.concat(tables) if tables else pd.DataFrame()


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
        (analyte, label): run.draws.diagnostics.assign(
            divergent=run.draws.divergent_share, converged=run.draws.converged, seconds=run.seconds
        )
        for analyte, fit in fits.items()
        for label, run in fit.runs.items()
    }
    return pd.concat(tables, names=["analyte", "run", "parameter"])

"""The conventional workflow: invert each plate's curve at each sample's mean signal."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from .._glossary import MULTIPLEX_TERMS
from ..wells._calibration import Calibration, index_calibrations, rows_by_code
from ..wells._checks import AcrossPlates, check_wells, is_fitted
from ..wells._table import SATURATED, ControlBeads
from ._curve import CurveModel, StandardCurve, fit_standard_curve

# From the most to the least informative. A sample takes the best kind of reading that it has.
FLAGS = (
    "ok",
    "hook",
    "extrapolated_low",
    "extrapolated_high",
    "below_range",
    "above_range",
    "flat_standards",
    "too_few_standards",
    "no_data",
)
_RANK = {flag: rank for rank, flag in enumerate(FLAGS)}


@fill_docstrings(MULTIPLEX_TERMS)
def backfit(
    wells: pd.DataFrame,
    *,
    across_plates: AcrossPlates = None,
    control_beads: ControlBeads = None,
    model: CurveModel = "5pl",
    power: float | None = None,
    per_well: bool = False,
) -> pd.DataFrame:
    """Estimate concentrations the conventional way, by inverting each plate's standard curve.

    Parameters
    ----------
    {wells}
    across_plates, control_beads : optional
        As in `check_wells`.
    model, power : optional
        As in `fit_standard_curve`.
    per_well : bool, default=False
        Invert every row by itself, standards and controls too, and combine nothing.

    Returns
    -------
    DataFrame
        A row per unknown sample and analyte: ``sample``, ``analyte``, ``estimate`` (dilution
        undone; NaN out of range), ``flag``, ``unit``, and the ``n_wells`` that it rests on.
        With ``per_well``, the analytes' rows of `wells` with ``estimate``, ``flag`` and
        ``recovery`` (percent of nominal) added.

    References
    ----------
    {gottschalk}

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> backfit(study.wells)["flag"].value_counts().to_dict()
    {'ok': 29, 'extrapolated_low': 1}
    """
    if per_well and across_plates is None:
        across_plates = "distinct"
    table = check_wells(wells, across_plates=across_plates, control_beads=control_beads)
    plates = fit_plates(table, model, power)
    return plates.invert_wells().drop(columns="curve_id") if per_well else _by_sample(plates)


@dataclass(frozen=True)
class FittedPlates:
    """The analytes' rows of a checked table, whose ``curve_id`` is a position in both lists."""

    table: pd.DataFrame
    calibrations: list[Calibration]
    curves: list[StandardCurve]

    def invert(self, curve_id: pd.Series, signal: pd.Series) -> tuple[Floats, NDArray, Floats]:
        """Return concentrations in the well, the ranks of their flags, and their precisions."""
        values = signal.to_numpy(float)
        found, precision = np.full((2, len(values)), np.nan)
        rank = np.empty(len(values), dtype=np.intp)
        for curve, rows in zip(self.curves, rows_by_code(curve_id.to_numpy()), strict=False):
            if curve.status != "ok":
                rank[rows] = _RANK[curve.status]
                continue
            y = values[rows]
            found[rows] = x = curve.invert(y)
            ranks = np.where(y >= curve.hook_signal, _RANK["hook"], _RANK["ok"])
            ranks[x < curve.lowest] = _RANK["extrapolated_low"]
            ranks[x > curve.highest] = _RANK["extrapolated_high"]
            ranks[x == 0] = _RANK["below_range"]
            ranks[x == np.inf] = _RANK["above_range"]
            rank[rows] = ranks
            size = np.maximum(np.abs(y), 1e-6 * (curve.upper - curve.lower))
            precision[rows] = (curve.sensitivity(y) / size) ** 2
        rank[np.isnan(values)] = _RANK["no_data"]
        found[rank >= _RANK["below_range"]] = np.nan
        return found, rank, precision

    def invert_wells(self) -> pd.DataFrame:
        """Add an estimate, a flag and a recovery to every row."""
        table = self.table
        found, rank, _ = self.invert(table["curve_id"], _signal(table))
        estimate = found * undone_dilution(table)
        nominal = table["concentration"].where(table["concentration"] > 0)
        return table.assign(
            estimate=estimate, flag=np.array(FLAGS)[rank], recovery=100 * estimate / nominal
        )

    def invert_means(self, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
        """Average the signals of rows that share a curve and keys, and invert the averages."""
        sums = rows.assign(total=_signal(rows) * rows["n_wells"]).dropna(subset="total")
        groups = sums.groupby(["curve_id", *keys], sort=False, dropna=False)
        means = groups[["total", "n_wells"]].sum().reset_index()
        found, rank, precision = self.invert(means["curve_id"], means["total"] / means["n_wells"])
        return means.assign(found=found, rank=rank, weight=precision * means["n_wells"])


def _signal(rows: pd.DataFrame) -> pd.Series:
    """Return the signals to invert. A saturated well is past the top of any curve."""
    return rows["corrected_signal"].mask(rows["vendor_flag"] == SATURATED, np.inf)


def fit_plates(table: pd.DataFrame, model: CurveModel, power: float | None) -> FittedPlates:
    """Fit a curve to each plate and analyte of a checked table."""
    table = table[is_fitted(table)]
    curve_id, calibrations = index_calibrations(table)
    curves = [fit_standard_curve(each, model=model, power=power) for each in calibrations]
    return FittedPlates(table.assign(curve_id=curve_id), calibrations, curves)


def undone_dilution(table: pd.DataFrame) -> pd.Series:
    """Return each row's dilution, except that a standard's is already in its concentration."""
    return table["dilution"].where(table["role"] != "standard", 1.0)


def _by_sample(plates: FittedPlates) -> pd.DataFrame:
    unknowns = plates.table[plates.table["role"] == "unknown"]
    sample_codes, samples = pd.factorize(unknowns["sample_id"])
    analyte_codes, analytes = pd.factorize(unknowns["analyte"])
    cells = sample_codes * len(analytes) + analyte_codes
    n_cells = len(samples) * len(analytes)
    means = plates.invert_means(unknowns.assign(cell=cells), ["cell", "dilution"])

    best = np.full(n_cells, _RANK["no_data"])
    np.minimum.at(best, means["cell"].to_numpy(), means["rank"].to_numpy())
    used = means[means["rank"] == best[means["cell"]]]
    weight = np.maximum(used["weight"], 1e-100)
    log_estimate = np.log(used["found"] * used["dilution"])
    with np.errstate(invalid="ignore"):
        estimate = np.exp(
            np.bincount(used["cell"], weight * log_estimate, n_cells)
            / np.bincount(used["cell"], weight, n_cells)
        )
    unit = np.full(n_cells, "", dtype=object)
    stated = (unknowns["unit"] != "").to_numpy()
    unit[cells[stated]] = unknowns["unit"].to_numpy(object)[stated]
    return pd.DataFrame(
        {
            "sample": samples.infer_objects().repeat(len(analytes)),
            "analyte": np.tile(analytes, len(samples)),
            "estimate": estimate,
            "flag": np.array(FLAGS)[best],
            "unit": unit,
            "n_wells": np.bincount(used["cell"], used["n_wells"], n_cells).astype(np.int64),
        }
    )

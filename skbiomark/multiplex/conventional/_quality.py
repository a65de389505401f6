"""The quality table: how well each plate measured each analyte."""

import numpy as np
import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.parameters import check_number
from .._glossary import MULTIPLEX_TERMS
from ..wells._calibration import Calibration
from ..wells._checks import check_wells
from ..wells._table import ControlBeads
from ._backfit import FittedPlates, fit_plates, undone_dilution
from ._curve import CurveModel, StandardCurve

_KEYS = ["plate", "analyte"]
_LOD_STANDARD_DEVIATIONS = 3


@fill_docstrings(MULTIPLEX_TERMS)
def plate_quality(
    wells: pd.DataFrame,
    *,
    control_beads: ControlBeads = None,
    model: CurveModel = "5pl",
    power: float | None = None,
    recovery: tuple[float, float] = (70, 130),
    max_cv: float = 25,
    min_beads: float = 35,
) -> pd.DataFrame:
    """Tabulate the quality of each plate and analyte, by the conventional standard curve.

    Parameters
    ----------
    {wells, control_beads}
    model, power : optional
        As in `fit_standard_curve`.
    recovery : (float, float), default=(70, 130)
        The percentages of its nominal concentration between which a standard passes.
    max_cv : float, default=25
        The largest CV of its wells' concentrations, in percent, at which a standard passes.
    min_beads : float, default=35
        A reading from fewer beads is counted as low.

    Returns
    -------
    DataFrame
        A row per `plate` and `analyte`: the curve's `status`, `model`, `unit` and `hook`; `lod`,
        `lloq` and `uloq`; `n_levels` and `n_levels_passing`; the least, median and greatest
        recovery of the standards and of the controls; `replicate_cv`; `blank_signal`,
        `median_signal` and `max_signal`; and `n_readings`, `n_missing` and `n_low_beads`. A control
        bead has signals and counts, and no curve.

    References
    ----------
    {gottschalk}

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> plate_quality(study.wells)[["status", "n_levels"]].to_dict("records")
    [{'status': 'ok', 'n_levels': 10}]
    """
    if np.shape(recovery) != (2,) or not 0 <= recovery[0] < 100 < recovery[1]:
        raise ValueError(f"recovery must be two percentages around 100, got {recovery!r}.")
    check_number("max_cv", max_cv, closed="right")
    check_number("min_beads", min_beads, closed="left")
    table = check_wells(wells, across_plates="distinct", control_beads=control_beads)
    plates = fit_plates(table, model, power)
    pairs = zip(plates.calibrations, plates.curves, strict=True)
    by_curve = pd.DataFrame([_describe_curve(*pair) for pair in pairs])
    by_curve = by_curve.join([_standards(plates, recovery, max_cv), _controls(plates)])
    signals = _signals(table[table["role"] != "empty"], min_beads)

    quality = signals[_KEYS].merge(by_curve, how="left").merge(signals, on=_KEYS)
    quality["hook"] = quality["hook"].eq(True)
    quality = quality.fillna({"status": "control_bead", "model": "", "unit": ""})
    counts = ["n_levels", "n_levels_passing"]
    quality[counts] = quality[counts].fillna(0).astype(np.int64)
    return quality


def _describe_curve(calibration: Calibration, curve: StandardCurve) -> dict[str, object]:
    return {
        "plate": calibration.plate,
        "analyte": calibration.analyte,
        "status": curve.status,
        "model": curve.model,
        "unit": calibration.unit,
        "hook": bool(np.isfinite(curve.hook_signal)),
        "lod": _detection_limit(calibration, curve),
    }


def _detection_limit(calibration: Calibration, curve: StandardCurve) -> float:
    blanks, count = calibration.blank_signal, calibration.blank_n_wells
    if curve.status != "ok" or not blanks.size:
        return np.nan
    # Two blanks often agree by chance, so the curve's variance function sets a floor.
    spread = curve.sigma * abs(curve.background) ** curve.power
    if blanks.size > 1:
        spread = np.fmax(
            spread, np.sqrt(count @ (blanks - curve.background) ** 2 / (blanks.size - 1))
        )
    direction = 1 if curve.rising else -1
    zero = direction * max(direction * curve.background, direction * float(curve.predict(0.0)))
    limit = float(curve.invert(zero + direction * _LOD_STANDARD_DEVIATIONS * spread))
    return limit if 0 < limit < np.inf else np.nan


def _standards(plates: FittedPlates, recovery: tuple[float, float], max_cv: float) -> pd.DataFrame:
    table = plates.table
    rows = table[(table["role"] == "standard") & table["concentration"].notna()]
    rows = rows[rows["corrected_signal"].notna()]
    keys = ["curve_id", "concentration"]
    levels = plates.invert_means(rows, keys[1:]).sort_values(keys, ignore_index=True)
    levels["recovery"] = 100 * levels["found"] / levels["concentration"]

    found, _, _ = plates.invert(rows["curve_id"], rows["corrected_signal"])
    replicates = rows.assign(found=found).groupby(keys)["found"]
    cv = (100 * replicates.std() / replicates.mean()).to_numpy()
    all_inverted = (replicates.count() == replicates.size()).to_numpy()
    passing = levels["recovery"].between(*recovery) & ~(cv > max_cv) & all_inverted

    levels["run"] = (~passing).cumsum()
    runs = levels[passing].groupby(["curve_id", "run"])["concentration"].agg(["size", "min", "max"])
    longest = runs.sort_values("size", ascending=False, kind="stable").groupby("curve_id").first()
    by_curve = levels.assign(passing=passing).groupby("curve_id")
    return pd.DataFrame(
        {
            "lloq": longest["min"],
            "uloq": longest["max"],
            "n_levels": by_curve.size(),
            "n_levels_passing": by_curve["passing"].sum(),
            **_extremes(levels, "standard"),
        }
    )


def _controls(plates: FittedPlates) -> pd.DataFrame:
    table = plates.table
    rows = table[(table["role"] == "control") & (table["concentration"] > 0)]
    means = plates.invert_means(rows, ["sample", "concentration", "dilution"])
    means["recovery"] = 100 * means["found"] * means["dilution"] / means["concentration"]
    extremes = pd.DataFrame(_extremes(means, "control"))
    return extremes.reindex(range(len(plates.curves)))


def _extremes(means: pd.DataFrame, role: str) -> dict[str, pd.Series]:
    recoveries = means.groupby("curve_id")["recovery"]
    return {f"{role}_recovery_{name}": recoveries.agg(name) for name in ("min", "median", "max")}


def _signals(table: pd.DataFrame, min_beads: float) -> pd.DataFrame:
    """Summarise what needs no curve, for control beads as well."""
    signal, role = table["signal"], table["role"]
    blank_wells = table["n_wells"].where((role == "blank") & signal.notna())
    groups = table.assign(
        blank_wells=blank_wells,
        blank_total=signal * blank_wells,
        unknown=signal.where(role == "unknown"),
        missing=signal.isna(),
        low=table["beads"] < min_beads,
    ).groupby(_KEYS, sort=False)
    summary = pd.DataFrame(
        {
            "blank_signal": groups["blank_total"].sum(min_count=1) / groups["blank_wells"].sum(),
            "median_signal": groups["unknown"].median(),
            "max_signal": groups["unknown"].max(),
            "n_readings": groups.size(),
            "n_missing": groups["missing"].sum(),
            "n_low_beads": groups["low"].sum().where(groups["beads"].count() > 0),
        }
    )
    summary.insert(0, "replicate_cv", _replicate_cv(table[role != "blank"]))
    return summary.reset_index()


def _replicate_cv(table: pd.DataFrame) -> pd.Series:
    # Standards are replicates by concentration, since they may share one name or have none.
    sets = table.assign(
        sample=pd.factorize(table["sample"].where(table["role"] != "standard"))[0],
        dilution=undone_dilution(table),
    ).groupby([*_KEYS, "role", "sample", "concentration", "dilution"], dropna=False)
    mean = sets["signal"].mean()
    cv = 100 * sets["signal"].std().fillna(sets["signal_sd"].mean()) / mean.where(mean > 0)
    return cv.groupby(_KEYS).median()

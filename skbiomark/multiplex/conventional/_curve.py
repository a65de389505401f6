"""The conventional standard curve: a logistic fitted by generalised least squares."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from ..._core.inputs.parameters import check_choice, check_number
from ..._ext.multiplex.logistic_curve import fit_logistic
from .._glossary import MULTIPLEX_TERMS
from ..wells._calibration import Calibration

CurveModel = Literal["5pl", "4pl"]

_LEVELS_FOR_4PL, _LEVELS_FOR_5PL = 4, 6
_POWER_RANGE = (0.5, 1.0)  # from counting noise to a constant CV
_DF_TO_ESTIMATE_POWER = 5
_ALWAYS_FLAT_BELOW, _NEVER_FLAT_ABOVE, _FLAT_P_VALUE = 1.2, 5.0, 0.01
_HOOK_SHARE = 0.8


@fill_docstrings()
@dataclass(frozen=True, slots=True)
class StandardCurve:
    """A fitted curve, ``lower + (upper - lower) / (1 + (x / midpoint) ** slope) ** asymmetry``.

    Attributes
    ----------
    status : {"ok", "flat_standards", "too_few_standards"}
        Unless it is ``"ok"`` the curve's parameters are NaN.
    model : {"5pl", "4pl", ""}
        The model fitted.
    background : float
        The mean signal of the blanks, or 0 if there are none.
    lower, upper : float
        The asymptotes, with the background subtracted.
    midpoint, slope, asymmetry : float
        The slope is negative for a rising curve.
    sigma, power : float
        A well's standard deviation is ``sigma * mean ** power``, background included in the mean.
    lowest, highest : float
        The range of the standards fitted.
    hook_signal : float
        The mean signal of the top standard if it shows a hook, or else NaN.

    References
    ----------
    {gottschalk}

    Examples
    --------
    >>> curve = StandardCurve("ok", "4pl", lower=0, upper=100, midpoint=10, slope=-1, asymmetry=1)
    >>> float(curve.predict(10)), round(float(curve.invert(75)), 6)
    (50.0, 30.0)
    """

    status: str
    model: str = ""
    background: float = 0.0
    lower: float = np.nan
    upper: float = np.nan
    midpoint: float = np.nan
    slope: float = np.nan
    asymmetry: float = np.nan
    sigma: float = np.nan
    power: float = np.nan
    lowest: float = np.nan
    highest: float = np.nan
    hook_signal: float = np.nan

    @property
    def rising(self) -> bool:
        """Whether the signal rises with the concentration."""
        return self.slope < 0

    def predict(self, concentration: ArrayLike) -> Floats:
        """Return the mean signal, background included, at concentrations in the well.

        Parameters
        ----------
        concentration : array-like of float
            In the well.

        Returns
        -------
        ndarray
            A signal for each.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            exponent = self.slope * np.log(np.divide(concentration, self.midpoint))
            share = np.exp(-self.asymmetry * np.logaddexp(0, exponent))
        return self.background + self.lower + (self.upper - self.lower) * share

    def invert(self, signal: ArrayLike) -> Floats:
        """Return the concentrations in the well that give signals; 0 or inf past an asymptote.

        Parameters
        ----------
        signal : array-like of float
            With the background included.

        Returns
        -------
        ndarray
            A value for each signal.
        """
        with np.errstate(divide="ignore", over="ignore"):
            odds = np.expm1(np.abs(np.log(self._share(signal))) / self.asymmetry)
            return self.midpoint * odds ** (1 / self.slope)

    def sensitivity(self, signal: ArrayLike) -> Floats:
        """Return the change in signal per unit of log concentration, at given signals.

        Parameters
        ----------
        signal : array-like of float
            With the background included.

        Returns
        -------
        ndarray
            A value for each signal.
        """
        share = self._share(signal)
        steepness = -self.slope * self.asymmetry * (self.upper - self.lower)
        return steepness * share * (1 - share ** (1 / self.asymmetry))

    def _share(self, signal: ArrayLike) -> Floats:
        above_lower = np.subtract(signal, self.background + self.lower)
        return np.clip(above_lower / (self.upper - self.lower), 0, 1)


@fill_docstrings(MULTIPLEX_TERMS)
def fit_standard_curve(
    calibration: Calibration, *, model: CurveModel = "5pl", power: float | None = None
) -> StandardCurve:
    """Fit a rising or falling logistic curve to the standards of one plate and analyte.

    Parameters
    ----------
    calibration : Calibration
        The standards and blanks.
    {model, power}

    Returns
    -------
    StandardCurve
        Check its ``status``: standards that are flat or too few raise no error.

    References
    ----------
    {gottschalk}

    Examples
    --------
    >>> from skbiomark.multiplex import plate_calibrations
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> calibration = plate_calibrations(study.wells)["plate1", "A"]
    >>> curve = fit_standard_curve(calibration)
    >>> curve.status, curve.model
    ('ok', '5pl')
    """
    check_choice("model", model, ("5pl", "4pl"))
    if power is not None:
        check_number("power", power, 0, 2, "both")
    x, y, count = calibration.concentration, calibration.signal, calibration.n_wells
    blanks = calibration.blank_n_wells
    background = float(calibration.blank_signal @ blanks / blanks.sum()) if blanks.size else 0.0
    starts = np.flatnonzero(np.diff(x, prepend=0.0))
    if len(starts) < _LEVELS_FOR_4PL:
        return StandardCurve("too_few_standards", background=background)
    flat = StandardCurve("flat_standards", background=background)
    if y.min() == y.max():
        return flat

    means = np.add.reduceat(y * count, starts) / np.add.reduceat(count, starts)
    n_levels = _levels_before_hook(y, starts, means)
    hook_signal = np.nan
    if n_levels < len(starts):
        hook_signal = float(means[-1])
        x, y, count = (values[: starts[n_levels]] for values in (x, y, count))
    n_parameters = 5 if model == "5pl" and n_levels >= _LEVELS_FOR_5PL else 4
    df = len(y) - n_parameters
    if power is None and df < _DF_TO_ESTIMATE_POWER:
        power = 1.0
    # Signals at or under zero come from subtraction, and their noise does not vanish with them.
    floor = y.min() / 2 if y.min() > 0 else np.ptp(y) / 100
    half = n_levels // 2
    rising = bool(means[n_levels - half : n_levels].sum() > means[:half].sum())
    least, most = _POWER_RANGE if power is None else (power, power)
    lower, span, log_midpoint, slope, asymmetry, power = fit_logistic(
        np.log(x), y, count, rising, n_parameters == 5, least, most, floor
    )
    curve = StandardCurve(
        "ok",
        f"{n_parameters}pl",
        background,
        lower=lower - background,
        upper=lower + span - background,
        midpoint=float(np.exp(log_midpoint)),
        slope=slope,
        asymmetry=asymmetry,
        power=power,
        lowest=float(x[0]),
        highest=float(x[-1]),
        hook_signal=hook_signal,
    )

    fitted = curve.predict(x)
    weight = count * np.maximum(fitted, floor) ** (-2 * power)
    if y.min() > 0:
        fold = fitted.max() / max(fitted.min(), floor)
        flat_by_fold = fold < _ALWAYS_FLAT_BELOW
        trend = fold > _NEVER_FLAT_ABOVE or _has_trend(y, fitted, weight, n_parameters)
    else:
        # Around zero, neither ratios nor weights made from the mean say anything.
        flat_by_fold, trend = False, _has_trend(y, fitted, count, n_parameters)
    if span <= 0 or flat_by_fold or not trend:
        return flat
    return replace(curve, sigma=float(np.sqrt(weight @ (y - fitted) ** 2 / df)) if df else np.nan)


def _levels_before_hook(signal: Floats, starts: np.ndarray, means: Floats) -> int:
    """Count the levels up to the peak if the top standard falls well short of it, or else all."""
    peak = int(means.argmax())
    if peak < _LEVELS_FOR_4PL - 1 or peak == len(means) - 1:
        return len(means)
    # The least favourable wells are compared, so that one stray well makes no hook.
    peak_rise = signal[starts[peak] : starts[peak + 1]].min() - means[0]
    top_rise = signal[starts[-1] :].max() - means[0]
    hooked = peak_rise > abs(means[0]) and top_rise < _HOOK_SHARE * peak_rise
    return peak + 1 if hooked else len(means)


def _has_trend(signal: Floats, fitted: Floats, weight: Floats, n_parameters: int) -> bool:
    """Test the curve against a constant by its F statistic."""
    df = len(signal) - n_parameters
    squares = float(weight @ (signal - fitted) ** 2)
    if df == 0 or squares == 0:
        return df > 0
    total = float(weight @ (signal - np.average(signal, weights=weight)) ** 2)
    statistic = max(total - squares, 0) / (n_parameters - 1) / (squares / df)
    return bool(fdtrc(n_parameters - 1, df, statistic) <= _FLAT_P_VALUE)

"""Multiplex immunoassays: plates, standard curves and concentrations."""

from .conventional._backfit import backfit
from .conventional._curve import StandardCurve, fit_standard_curve
from .conventional._quality import plate_quality
from .joint._model import MultiplexConcentrationModel
from .readers import read_plates
from .wells._calibration import Calibration, Readings, plate_calibrations
from .wells._checks import PlateWarning, check_wells, series_breaks
from .wells._map import plate_map
from .wells._nest import nest_wells

__all__ = [
    "Calibration",
    "MultiplexConcentrationModel",
    "PlateWarning",
    "Readings",
    "StandardCurve",
    "backfit",
    "check_wells",
    "fit_standard_curve",
    "nest_wells",
    "plate_calibrations",
    "plate_map",
    "plate_quality",
    "read_plates",
    "series_breaks",
]

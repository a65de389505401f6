"""Dilution titers, treated as the intervals they are."""

from .model._regressor import CensoredTiterRegressor
from .parsing._parse import parse_titers
from .reports._distribution import reverse_cumulative_distribution
from .reports._landscapes import antibody_landscapes
from .reports._reports import (
    geometric_mean_titer,
    gmt_ratio,
    non_inferiority,
    seroprotection,
    vaccine_response,
)

__all__ = [
    "CensoredTiterRegressor",
    "antibody_landscapes",
    "geometric_mean_titer",
    "gmt_ratio",
    "non_inferiority",
    "parse_titers",
    "reverse_cumulative_distribution",
    "seroprotection",
    "vaccine_response",
]

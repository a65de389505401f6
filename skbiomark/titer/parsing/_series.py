"""A dilution series, and the interval of latent titers that each reported titer stands for."""

import math
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Floats
from ..._core.inputs.parameters import check_choice, check_flag, check_number
from ._notation import Sign
from ._tally import TiterTally

READINGS = ("floor", "nearest", "exact")
DEFAULT_LIMIT = 10.0
# Reports round titers, as in 11.3 and 181, so those within this share of each other are equal.
ROUNDING = 0.005
# Far beyond any assay, and small enough that no product of them overflows.
LARGEST_TITER = 1e30
LARGEST_CODE = 30
_LARGEST_FOLD = 1000


class SeriesOptions(TypedDict, total=False):
    """The keywords of `parse_titers`, which other functions pass on."""

    lod: float | None
    fold: float
    uloq: float | None
    reading: str
    log2_codes: bool


@dataclass(frozen=True)
class Titers:
    """Row i is the column `codes[i]` of `cells`, since few titers are distinct.

    The rows of `cells` are the bounds on the latent titer and the number that convention uses.
    NaN is missing. `tally` counts the titers as they were written, if they were.
    """

    cells: Floats
    codes: NDArray[np.intp]
    tally: TiterTally | None = None

    @classmethod
    def of(cls, lower: Floats, upper: Floats, reported: Floats) -> Self:
        return cls(np.array([lower, upper, reported]), np.arange(len(lower)))

    @property
    def lower(self) -> Floats:
        return self.cells[0][self.codes]

    @property
    def upper(self) -> Floats:
        return self.cells[1][self.codes]

    @property
    def reported(self) -> Floats:
        return self.cells[2][self.codes]

    @property
    def is_missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.cells[0])[self.codes]

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.cells, self.codes[rows])

    def log_bounds(self) -> tuple[Floats, Floats]:
        """A missing titer may be anything."""
        with np.errstate(divide="ignore"):
            lower, upper = np.log([np.fmax(self.cells[0], 0), np.fmin(self.cells[1], np.inf)])
        return lower[self.codes], upper[self.codes]


def check_titer(parameter: str, value: object, above: float = 0) -> float:
    return check_number(parameter, value, above, LARGEST_TITER, "right")


@dataclass(frozen=True)
class DilutionSeries:
    """`lod` is None if unstated, a number, or an array with a limit per titer."""

    lod: Any = None
    fold: float = 2
    uloq: float | None = None
    reading: str = "floor"
    log2_codes: bool = False

    def __post_init__(self) -> None:
        check_choice("reading", self.reading, READINGS)
        check_flag("log2_codes", self.log2_codes)
        check_number("fold", self.fold, 1, _LARGEST_FOLD, "right")
        if self.lod is not None:
            limits = np.ravel(self.lod)
            limits = np.unique(limits) if limits.dtype.kind in "iuf" else limits
            for limit in limits.tolist() or [self.lod]:
                check_titer("lod", limit)
        if self.uloq is not None:
            check_number("uloq", self.uloq, np.max(self.limit), math.inf, "right")
            if self.uloq < math.inf:
                check_titer("uloq", self.uloq)
        if self.log2_codes and self.lod is None:
            raise ValueError("With log2_codes=True, set lod to the titer that code 1 stands for.")

    def __str__(self) -> str:
        steps = ", ".join(f"{self.limit * self.fold**k:g}" for k in range(3))
        return f"the {'assumed ' * self.is_assumed}series {steps} ..."

    @property
    def limit(self) -> Any:
        if self.lod is None:
            return 0.0 if self.reading == "exact" else DEFAULT_LIMIT
        return self.lod

    @property
    def highest_negative(self) -> Any:
        """Between this and the limit lie the means of a negative and a positive repeat."""
        return self.limit / 2 * (1 + ROUNDING)

    @property
    def is_assumed(self) -> bool:
        return self.lod is None and self.reading != "exact"

    @property
    def shift(self) -> float:
        """The factor from a reported titer to the lower end of its interval."""
        return self.fold**-0.5 if self.reading == "nearest" else 1.0

    def position(self, titers: Any) -> Any:
        """Return the number of steps from the lowest limit to each titer."""
        first = self.limit.min() if isinstance(self.limit, np.ndarray) else self.limit
        return (np.log(titers) - math.log(first)) / math.log(self.fold)

    def is_step(self, titers: Any, tolerance: float = ROUNDING) -> Any:
        """Tell which titers are steps of the series, were it to go on below its limit."""
        steps = self.position(titers)
        return np.abs(steps - np.rint(steps)) < tolerance / math.log(self.fold)

    def holds(self, numbers: Any, tolerance: float = ROUNDING) -> Any:
        """Tell which numbers are dilutions of the series, or half its limit."""
        if self.reading == "exact":
            return np.zeros(np.shape(numbers), bool)
        first = np.min(self.limit)
        with np.errstate(all="ignore"):
            is_step = self.is_step(numbers, tolerance)
        return (is_step & (numbers > first * (1 - ROUNDING))) | (numbers == first / 2)

    def decode(self, sign: NDArray[Any], number: Floats) -> Floats:
        """Turn log2 codes into titers. 0 stays 0."""
        if not self.log2_codes:
            return number
        is_negative = (number == 0) & ((sign == Sign.EQUAL) | (sign == Sign.NEGATIVE))
        return np.where(is_negative, 0, self.limit * self.fold ** (number - 1.0))

    def intervals(self, sign: NDArray[Any], number: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the lower and upper bounds, and the number that convention uses."""
        limit, is_exact = self.limit, self.reading == "exact"
        is_plain, number = sign == Sign.EQUAL, self.decode(sign, number)
        is_low = number < limit if is_exact else number <= self.highest_negative
        is_negative = (sign == Sign.NEGATIVE) | (is_plain & is_low)
        number = np.where(is_negative, limit, number)
        is_below = is_negative | (sign == Sign.BELOW)
        lower = np.where(is_below | (sign == Sign.AT_MOST), 0, number)
        upper = np.where(is_below | is_exact, number, number * self.fold)
        upper = np.where(sign == Sign.AT_LEAST, np.inf, upper)
        reported = np.where(is_below, number / 2, number)
        if self.uloq is not None:
            upper = np.where(lower >= self.uloq, np.inf, upper)
            lower, reported = np.minimum(lower, self.uloq), np.minimum(reported, self.uloq)
        return lower * self.shift, upper * self.shift, reported

    def reportable(self, highest: float) -> tuple[list[str], Floats]:
        """Name the titers that can be reported, up to `highest` or more, and give their edges."""
        if self.reading == "exact":
            raise ValueError("With reading='exact' there are no dilution steps to list.")
        top = max(highest if self.uloq is None or self.uloq == math.inf else self.uloq, self.limit)
        count = int(np.ceil(np.log(top / self.limit) / np.log(self.fold) - ROUNDING))
        steps = np.append(self.limit * float(self.fold) ** np.arange(count), top)
        names = [f"{step:.7g}" for step in steps]
        labels = [f"<{names[0]}", *names[:-1], f">={names[-1]}"]
        return labels, np.concatenate([[0], steps * self.shift, [np.inf]])

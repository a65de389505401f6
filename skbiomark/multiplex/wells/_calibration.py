"""The immutable objects that nested wells are made of."""

from dataclasses import dataclass, field, fields
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core.arrays import Floats
from ..._core.docstrings import fill_docstrings
from .._glossary import MULTIPLEX_TERMS
from ._checks import check_wells, is_fitted
from ._table import ControlBeads


def frozen(values: ArrayLike) -> Floats:
    """Copy numbers into an array that cannot be made writeable again."""
    # Adding zero turns -0.0 into 0.0, so that equal arrays have equal bytes.
    return np.frombuffer((np.asarray(values, dtype=float) + 0.0).tobytes())


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Calibration:
    """The standards and blanks of one analyte on one plate.

    Two calibrations are equal when all their contents are, whatever the order of the wells.

    Attributes
    ----------
    plate, analyte, unit, curve : str
        ``curve`` names the standard material. It and ``unit`` are empty if not stated.
    concentration, signal, n_wells : ndarray of float
        One entry per reading of a standard, by rising concentration; missing ones are left out.
        A signal is the mean of ``n_wells`` wells, and includes the background.
    blank_signal, blank_n_wells : ndarray of float
        The same for the blanks.
    digest : str
        A hash of the contents that is the same in every process.

    Examples
    --------
    >>> from skbiomark.multiplex import plate_calibrations
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> calibration = plate_calibrations(study.wells)["plate1", "A"]
    >>> calibration.concentration[:4].tolist()
    [0.5, 0.5, 1.5, 1.5]
    """

    plate: str
    analyte: str
    unit: str
    curve: str
    concentration: Floats
    signal: Floats
    n_wells: Floats
    blank_signal: Floats
    blank_n_wells: Floats
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        labels = [str(label) for label in (self.plate, self.analyte, self.unit, self.curve)]
        digest = blake2b(ascii([*labels, len(self.signal)]).encode(), digest_size=16)
        for names in (["concentration", "signal", "n_wells"], ["blank_signal", "blank_n_wells"]):
            columns = np.array([getattr(self, name) for name in names], dtype=float)
            columns = frozen(columns[:, np.lexsort(columns[::-1])]).reshape(columns.shape)
            digest.update(columns.astype("<f8").tobytes())
            for name, values in zip(names, columns, strict=True):
                object.__setattr__(self, name, values)
        object.__setattr__(self, "digest", digest.hexdigest())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and self.digest == other.digest

    def __hash__(self) -> int:
        return int(self.digest[:15], 16)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, f.name) for f in fields(self) if f.init)

    def __repr__(self) -> str:
        return (
            f"Calibration({self.plate!r}, {self.analyte!r}, {len(self.signal)} standards, "
            f"{len(self.blank_signal)} blanks)"
        )


@dataclass(frozen=True, slots=True, repr=False)
class Readings:
    """One sample's readings of one analyte: a cell of the table that `nest_wells` returns.

    Attributes
    ----------
    signal, dilution, n_wells : ndarray of float
        One entry per reading, read-only. Missing readings are left out, so they may be empty.
    calibrations : tuple of Calibration
        The plate of each reading.

    Examples
    --------
    >>> from skbiomark.multiplex import nest_wells
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> nest_wells(study.wells).iloc[0, 0].dilution.tolist()
    [1.0, 1.0]
    """

    # There is no __len__ or __iter__, or NumPy and pandas would unpack the cell. Bytes make it
    # immutable, comparable and cheap to pickle.
    _packed: bytes
    calibrations: tuple[Calibration, ...]

    @property
    def signal(self) -> Floats:
        """The signals, background included."""
        return np.frombuffer(self._packed)[0::3]

    @property
    def dilution(self) -> Floats:
        """The factor by which the sample was diluted for each reading."""
        return np.frombuffer(self._packed)[1::3]

    @property
    def n_wells(self) -> Floats:
        """The number of wells averaged in each reading."""
        return np.frombuffer(self._packed)[2::3]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._packed, self.calibrations)

    def __repr__(self) -> str:
        shown = [f"{value:.6g}" for value in self.signal[:3]]
        return f"<{' '.join(shown + ['...'] * (len(self.signal) > 3)) or 'no data'}>"


def pack_readings(signal: ArrayLike, dilution: ArrayLike, n_wells: ArrayLike) -> Floats:
    """Lay readings out in rows, such that the bytes of any run of rows make a `Readings`."""
    return np.column_stack([signal, dilution, n_wells]).astype(float) + 0.0


@fill_docstrings(MULTIPLEX_TERMS)
def plate_calibrations(
    wells: pd.DataFrame, *, control_beads: ControlBeads = None
) -> dict[tuple[str, str], Calibration]:
    """Collect the standards and blanks of each plate and analyte.

    Parameters
    ----------
    {wells, control_beads}

    Returns
    -------
    dict
        A `Calibration` for each ``(plate, analyte)``.

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> plate_calibrations(study.wells)
    {('plate1', 'A'): Calibration('plate1', 'A', 20 standards, 2 blanks)}
    """
    table = check_wells(wells, across_plates="distinct", control_beads=control_beads)
    _, calibrations = index_calibrations(table[is_fitted(table)])
    return {(each.plate, each.analyte): each for each in calibrations}


def index_calibrations(table: pd.DataFrame) -> tuple[NDArray[np.intp], list[Calibration]]:
    """Return each row's position in the list of a checked table's calibrations, and that list."""
    codes = table.groupby(["plate", "analyte"], sort=False).ngroup().to_numpy()
    concentration, signal, n_wells = (
        table[name].to_numpy(float) for name in ("concentration", "corrected_signal", "n_wells")
    )
    read = np.isfinite(signal)
    is_standard = (table["role"] == "standard").to_numpy() & read & np.isfinite(concentration)
    is_blank = (table["role"] == "blank").to_numpy() & read
    groups = rows_by_code(codes)
    labels = table[["plate", "analyte", "unit", "curve"]].iloc[[rows[0] for rows in groups]]
    calibrations = []
    for (plate, analyte, unit, curve), rows in zip(labels.to_numpy(object), groups, strict=True):
        standards, blanks = rows[is_standard[rows]], rows[is_blank[rows]]
        calibrations.append(
            Calibration(
                plate,
                analyte,
                unit,
                curve,
                concentration[standards],
                signal[standards],
                n_wells[standards],
                signal[blanks],
                n_wells[blanks],
            )
        )
    return codes, calibrations


def rows_by_code(codes: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """List the positions of code 0, of code 1 and so on."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

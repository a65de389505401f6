"""From the wells table to one row per sample."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.order import Order, subject_positions
from .._glossary import MULTIPLEX_TERMS
from ._calibration import Readings, index_calibrations, pack_readings
from ._checks import AcrossPlates, check_wells, is_fitted
from ._table import ControlBeads


@fill_docstrings(MULTIPLEX_TERMS)
def nest_wells(
    wells: pd.DataFrame,
    *,
    across_plates: AcrossPlates = None,
    order: Order | None = None,
    control_beads: ControlBeads = None,
) -> pd.DataFrame:
    """Gather each unknown sample's readings, and its plates' standards, into one row.

    Parameters
    ----------
    {wells, across_plates}
    order : sequence of sample ids, optional
        The rows to return, usually ``clinical.index``. By default, all samples, sorted.
    {control_beads}

    Returns
    -------
    DataFrame
        A row per sample and a column per analyte, each cell being a `Readings`.

    References
    ----------
    {hill_slate}

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> nest_wells(study.wells, order=study.clinical.index).shape
    (30, 1)
    """
    table = check_wells(wells, across_plates=across_plates, control_beads=control_beads)
    table = table[is_fitted(table)]
    curve_ids, calibrations = index_calibrations(table)
    analyte_codes, analytes = pd.factorize(table["analyte"])
    sample_codes, samples = pd.factorize(table["sample_id"])
    if samples.empty:
        raise ValueError("wells has no unknown samples, so there are no rows to make.")
    found = pd.Index(samples.tolist(), name="sample", tupleize_cols=False)
    index, positions = subject_positions(found, order, noun="sample", content="wells")

    signal, dilution, n_wells = (
        table[name].to_numpy(float) for name in ("corrected_signal", "dilution", "n_wells")
    )
    cell_ids = sample_codes * len(analytes) + analyte_codes
    plate_ranks, _ = pd.factorize(table["plate"], sort=True)
    # A fixed order within each cell makes it independent of the order of the table's rows.
    rows = np.lexsort([n_wells, signal, dilution, plate_ranks, cell_ids])
    rows = rows[(sample_codes[rows] >= 0) & np.isfinite(signal[rows])]
    packed = pack_readings(signal[rows], dilution[rows], n_wells[rows])
    sources = tuple(calibrations[curve_id] for curve_id in curve_ids[rows].tolist())
    bounds = np.searchsorted(cell_ids[rows], np.arange(len(samples) * len(analytes) + 1)).tolist()

    cells = np.empty(len(bounds) - 1, dtype=object)
    cells[:] = [Readings(packed[a:b].tobytes(), sources[a:b]) for a, b in pairwise(bounds)]
    return pd.DataFrame(cells.reshape(len(samples), -1)[positions], index, analytes.tolist())

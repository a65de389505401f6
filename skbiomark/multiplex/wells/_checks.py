"""The rules that a wells table must meet before anything is fitted to it."""

import re
from collections import defaultdict
from typing import Literal

import pandas as pd

from ..._core.docstrings import fill_docstrings
from ..._core.inputs.parameters import check_choice
from ..._core.messages import warn_user
from .._glossary import MULTIPLEX_TERMS
from ._series import describe_breaks, find_breaks
from ._table import RELATIVE, ControlBeads, refuse_rows, tidy_wells

AcrossPlates = Literal["same", "distinct"] | None

_CONTROL_BEAD = re.compile(
    r"(blank|bsa|hsa|gst|chex|empty|naked|uncoupled|uncoated|background|nc|monitoring"
    r"|(neg(ative)?|pos(itive)?|internal)?[\s_.-]*(control|ctrl))"
    r"[\s_.-]*(control|ctrl)?[\s_.-]*(beads?)?[\s_.#-]*\(?\d*\)?",
    re.IGNORECASE,
)


class PlateWarning(UserWarning):
    """Something about a plate needs a decision before its results can be trusted.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", PlateWarning)  # stop at any doubtful plate
    """


@fill_docstrings(MULTIPLEX_TERMS)
def check_wells(
    wells: pd.DataFrame, *, across_plates: AcrossPlates = None, control_beads: ControlBeads = None
) -> pd.DataFrame:
    """Validate a table of wells for fitting, and fill in its optional columns.

    Parameters
    ----------
    {wells, across_plates, control_beads}

    Returns
    -------
    DataFrame
        A copy with every optional column, and two more. ``sample_id`` identifies an unknown
        across plates: its name, or ``plate:name`` under ``"distinct"``. ``corrected_signal`` is
        what gets fitted: the signal, less any control bead that is subtracted.

    Raises
    ------
    ValueError
        If a plate has no standards, a concentration breaks its dilution series, or names,
        units or standard materials can be read two ways.

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> check_wells(study.wells)["role"].value_counts().to_dict()
    {'unknown': 60, 'standard': 20, 'blank': 2}
    """
    check_choice("across_plates", across_plates, (None, "same", "distinct"))
    table = tidy_wells(wells, control_beads)
    fitted = table[is_fitted(table)]
    if fitted.empty:
        raise ValueError("Every analyte is a control bead, so there is nothing to fit.")
    refuse_respelt_analytes(fitted)
    _check_standards(fitted)
    if len(breaks := find_breaks(table)):
        raise ValueError(describe_breaks(breaks))
    _share_curve_labels(table)
    table["sample_id"] = _sample_ids(table, across_plates)
    table["corrected_signal"] = _subtract_control_bead(table)
    warn_of_control_beads(table)
    return table


@fill_docstrings(MULTIPLEX_TERMS)
def series_breaks(wells: pd.DataFrame) -> pd.DataFrame:
    """List the nominal concentrations that break their dilution series.

    Parameters
    ----------
    {wells}

    Returns
    -------
    DataFrame
        ``plate``, ``analyte``, ``sample``, the ``stated`` value and the ``concentration`` that
        the series implies. `read_plates` takes it as ``standards`` to make the repair.

    Examples
    --------
    >>> from skbiomark.datasets import make_multiplex_study
    >>> study = make_multiplex_study(1, fold_changes=[4], random_state=0)
    >>> wells = study.wells.replace({"concentration": {40.5: 405.0}})
    >>> series_breaks(wells)[["sample", "stated", "concentration"]].round(1).to_dict("records")
    [{'sample': 'S5', 'stated': 405.0, 'concentration': 40.5}]
    """
    return find_breaks(tidy_wells(wells))


def is_fitted(table: pd.DataFrame) -> pd.Series:
    """Mark the rows of analytes, as opposed to control beads."""
    return table["bead_role"].isin(["", "analyte"])


def warn_of_control_beads(table: pd.DataFrame) -> None:
    """Warn of analytes named like control beads, unless the user has said what they are."""
    unstated = table.loc[table["bead_role"] == "", "analyte"].unique()
    if suspects := [name for name in unstated if _CONTROL_BEAD.fullmatch(name)]:
        warn_user(
            f"{suspects} look like control beads but would be fitted as analytes. Pass "
            f"control_beads={suspects}, or control_beads=[] if they are analytes.",
            PlateWarning,
        )


def refuse_respelt_analytes(table: pd.DataFrame) -> None:
    """Refuse "CRP" beside "crp", which would split one analyte, unless wells measure both."""
    spellings = defaultdict(list)
    for name in table["analyte"].unique().tolist():
        spellings[name.casefold().replace(" ", "").rstrip(".")].append(name)
    for names in (names for names in spellings.values() if len(names) > 1):
        rows = table.loc[table["analyte"].isin(names), ["plate", "well", "sample", "analyte"]]
        by_well = rows.groupby(["plate", "well", "sample"], dropna=False, sort=False)["analyte"]
        if (by_well.nunique() == 1).mean() > 0.5:
            raise ValueError(
                f"The analytes {names} look like one, spelled in several ways. Spell it one way, "
                "or give them more distinct names."
            )


def _check_standards(table: pd.DataFrame) -> None:
    standards = table[table["role"] == "standard"]
    plates = table.loc[table["role"] != "empty", "plate"].unique()
    present = set(standards["plate"].unique())
    if bare := [plate for plate in plates if plate not in present]:
        raise ValueError(
            f"No standards on plate(s) {bare}. Mark them with layout=, roles= or standards= in "
            "read_plates, or leave the plate out."
        )
    known = standards["concentration"].notna()
    calibrated = set(standards.loc[known, "plate"].unique())
    if blind := [plate for plate in plates if plate not in calibrated]:
        raise ValueError(
            f"The standards on plate(s) {blind} have neither concentrations nor a series of "
            "dilutions. Give them with standards= or layout= in read_plates."
        )
    if not known.all():
        others_known = known.groupby([standards["plate"], standards["analyte"]]).transform("any")
        refuse_rows(
            standards,
            ~known & others_known & standards["signal"].notna(),
            "A standard has no concentration; give it with standards=, or change its role",
            "sample",
        )


def _share_curve_labels(table: pd.DataFrame) -> None:
    """Give every row the unit and material of its plate and analyte, which must be unique."""
    curves = table.groupby(["plate", "analyte"], sort=False).ngroup()
    for column, rows, remedy in [
        ("unit", table["unit"] != "", "Convert them to one unit"),
        (
            "curve",
            (table["curve"] != "") & (table["role"] == "standard"),
            "Keep one standard material, and drop the other's rows or make them controls",
        ),
    ]:
        labels = pd.DataFrame({"id": curves, "label": table[column]})[rows].drop_duplicates()
        if (clashes := labels[labels["id"].duplicated()]).size:
            plate, analyte = table.loc[clashes.index[0], ["plate", "analyte"]]
            found = labels.loc[labels["id"] == clashes["id"].iloc[0], "label"].tolist()
            raise ValueError(
                f"{analyte} on plate {plate!r} has more than one {column}: {found}. {remedy}."
            )
        if labels.size:
            table[column] = curves.map(labels.set_index("id")["label"]).fillna("")


def _sample_ids(table: pd.DataFrame, across_plates: AcrossPlates) -> pd.Series:
    unknown = table["role"] == "unknown"
    names = table["sample"].astype(object).where(unknown)
    if across_plates == "distinct":
        return (table["plate"] + ":" + names.astype(str)).where(unknown)
    seen = table.loc[unknown, ["sample", "plate"]].drop_duplicates()
    shared = seen[seen["sample"].duplicated(keep=False)]
    if shared.empty:
        return names
    if across_plates is None:
        repeated = shared["sample"].unique().tolist()
        plates = shared.loc[shared["sample"] == repeated[0], "plate"].tolist()
        raise ValueError(
            f"{len(repeated)} sample name(s) are on several plates, such as {repeated[:3]}; the "
            f"first is on {plates}. Pass across_plates='same' if a name means one sample "
            "everywhere, or across_plates='distinct' if each plate has its own."
        )
    _check_one_scale(table[unknown & is_fitted(table) & (table["unit"] != "")])
    return names


def _check_one_scale(unknowns: pd.DataFrame) -> None:
    """Refuse to combine a sample's readings from plates whose scales cannot be compared."""
    material = (" to " + unknowns["curve"]).where(unknowns["unit"] == RELATIVE, "")
    scales = unknowns.assign(scale=unknowns["unit"] + material)
    scales = scales.drop_duplicates(["sample", "analyte", "scale"])
    refuse_rows(
        scales,
        scales.duplicated(["sample", "analyte"], keep=False),
        "One sample is measured in different units; convert its plates to one unit",
        "scale",
    )


def _subtract_control_bead(table: pd.DataFrame) -> pd.Series:
    """Take from each signal what the control bead gained, in that well, over the blanks."""
    bead = table[table["bead_role"] == "subtract"]
    if bead.empty:
        return table["signal"]
    if len(names := bead["analyte"].unique().tolist()) > 1:
        raise ValueError(f"Only one control bead can be subtracted, got {names}.")
    refuse_rows(table, table["well"] == "", "Subtracting a control bead needs well addresses")
    read = set(bead.loc[bead["signal"].notna(), "plate"])
    if without := [plate for plate in table["plate"].unique() if plate not in read]:
        raise ValueError(f"The control bead {names[0]!r} was not read on plate(s) {without}.")
    in_blanks = bead["signal"].where(bead["role"] == "blank").groupby(bead["plate"])
    baseline = in_blanks.transform("mean").fillna(bead.groupby("plate")["signal"].transform("min"))
    excess = bead[["plate", "well"]].assign(excess=bead["signal"] - baseline)
    excess = table[["plate", "well"]].merge(excess, how="left")["excess"]
    return table["signal"] - excess.where(is_fitted(table), 0.0)

"""The columns of the wells table: their types, spellings and defaults."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.inputs.tables import as_pandas, decoded
from ._addresses import normal_address, split_wells

ControlBeads = str | Iterable[str] | Mapping[str, str] | None

ROLES = ("standard", "blank", "control", "unknown", "empty")
RELATIVE = "relative"
# The vendor_flag of a reading that was too strong for the detector.
SATURATED = "saturated"
NUMBER_COLUMNS = (
    "concentration",
    "signal",
    "dilution",
    "beads",
    "n_wells",
    "signal_sd",
    "vendor_concentration",
)
COLUMNS = (
    *("plate", "well", "analyte", "role", "sample"),
    *NUMBER_COLUMNS,
    *("vendor_flag", "unit", "curve", "bead_role"),
)
_REQUIRED = ("plate", "analyte", "role", "sample", "signal")
_ROLE_SYNONYMS = {
    **dict.fromkeys(["std", "calibrator"], "standard"),
    **{"background": "blank", "sample": "unknown", "qc": "control"},
}
_EMPTY = re.compile(r"empty[\s_-]*(well)?[\s_-]*\d*", re.IGNORECASE)


def tidy_wells(wells: pd.DataFrame, control_beads: ControlBeads = None) -> pd.DataFrame:
    """Return a copy with every column present, typed and spelled one way."""
    if hasattr(wells, "schema"):  # polars or Arrow
        wells = as_pandas(wells)
    if not isinstance(wells, pd.DataFrame):
        raise TypeError(
            f"wells must be a DataFrame, as read_plates returns, got {type(wells).__name__}."
        )
    if missing := [name for name in _REQUIRED if name not in wells]:
        raise ValueError(f"wells lacks the column(s) {missing}; it has {list(wells.columns)}.")
    if wells.columns.has_duplicates:
        raise ValueError(f"wells repeats {list(wells.columns[wells.columns.duplicated()])}.")
    if wells.empty:
        raise ValueError("wells has no rows.")

    given = wells.reset_index(drop=True)
    given = given.reindex(columns=[*COLUMNS, *(name for name in given if name not in COLUMNS)])
    spellings: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(["plate", "analyte", "vendor_flag", "curve", "bead_role"], as_label),
        "well": lambda value: normal_address(as_label(value)),
        "role": normal_role,
        "unit": _normal_unit,
    }
    table = given.assign(**{name: recode(given[name], spell) for name, spell in spellings.items()})
    table["sample"] = recode(given["sample"], _sample_id, missing=np.nan)
    for name in NUMBER_COLUMNS:
        table[name] = _numbers(table, name)
    # Instruments write a signal of 0 for the median of no beads.
    table["signal"] = table["signal"].mask(table["beads"] == 0)

    for name in ("plate", "analyte"):
        refuse_rows(table, table[name] == "", f"The {name} is missing")
    refuse_rows(table, ~table["role"].isin(ROLES), f"role must be one of {ROLES}", "role")
    repeated = (table["well"] != "") & table.duplicated(["plate", "well", "analyte"])
    refuse_rows(table, repeated, "A well has one row per analyte, but there are more")

    _settle_roles(table)
    _fill_counts(table)
    _fill_relative_concentrations(table)
    _mark_control_beads(table, control_beads)
    return table


def recode(column: pd.Series, spell: Callable[[Any], Any], missing: Any = "") -> NDArray[Any]:
    """Apply a function once to each distinct value of a column."""
    codes, values = pd.factorize(decoded(column))
    spelled = np.empty(len(values) + 1, dtype=object)
    spelled[:] = [*map(spell, values.tolist()), missing]
    return spelled[codes]


def refuse_rows(table: pd.DataFrame, bad: Any, problem: str, column: str | None = None) -> None:
    """Raise an error that locates the first few bad rows, if there are any."""
    if not np.any(bad):
        return
    rows = table[np.asarray(bad)]
    places = [
        f"plate {row['plate']!r}, "
        + (f"well {row['well']}" if row["well"] else f"row {position}")
        + f", {row['analyte']}"
        + (f" ({row[column]!r})" if column else "")
        for position, row in rows.head(5).to_dict("index").items()
    ]
    more = f"; and {len(rows) - 5} more" if len(rows) > 5 else ""
    raise ValueError(f"{problem}: {'; '.join(places)}{more}.")


def as_label(value: Any) -> str:
    """Spell a name as text. A whole number has no decimals, even if stored as a float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def normal_role(value: Any) -> str:
    """Spell a role in lower case and in the singular."""
    role = as_label(value).lower().removesuffix("s")
    role = _ROLE_SYNONYMS.get(role, role)
    return role if role in ROLES else as_label(value)


def _normal_unit(value: Any) -> str:
    unit = as_label(value).replace(" ", "").replace("\u00b5", "u").replace("\u03bc", "u")
    return re.sub(r"(/[mud]?)l$", r"\1L", unit)


def _sample_id(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip() or np.nan
    # Integer ids turn into floats beside the missing names of standards.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _numbers(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    values = pd.to_numeric(table[name], errors="coerce").to_numpy(float, na_value=np.nan)
    bad = table[name].notna().to_numpy() & ~np.isfinite(values)
    refuse_rows(table, bad, f"{name} must be a finite number or missing", name)
    if name in ("dilution", "n_wells"):
        refuse_rows(table, values <= 0, f"{name} must be positive", name)
    elif name in ("concentration", "beads", "signal_sd"):
        refuse_rows(table, values < 0, f"{name} cannot be negative", name)
    return values


def _settle_roles(table: pd.DataFrame) -> None:
    called_empty = recode(table["sample"], lambda name: bool(_EMPTY.fullmatch(str(name))), False)
    table.loc[(table["role"] == "unknown") & called_empty.astype(bool), "role"] = "empty"
    table.loc[(table["role"] == "standard") & (table["concentration"] == 0), "role"] = "blank"
    nameless = (table["role"] == "unknown") & table["sample"].isna()
    refuse_rows(table, nameless, "An unknown needs a sample name, or the role 'empty'")


def _fill_counts(table: pd.DataFrame) -> None:
    pooled = recode(table["well"], lambda well: max(len(split_wells(well)), 1)).astype(float)
    counts = np.where(table["n_wells"].isna(), pooled, table["n_wells"])
    refuse_rows(table, counts % 1 != 0, "n_wells must be a whole number", "n_wells")
    table["n_wells"] = counts.astype(np.int64)


def _fill_relative_concentrations(table: pd.DataFrame) -> None:
    """Give 1 / dilution to series that have dilutions and no concentrations."""
    standard = table["role"] == "standard"
    if (standard & table["concentration"].isna()).any():
        series = table[standard].groupby(["plate", "analyte", "curve"], sort=False)
        relative = (series["concentration"].transform("count") == 0) & (
            series["dilution"].transform("nunique") > 1
        )
        relative = relative.reindex(table.index, fill_value=False)
        problem = "A standard's dilution is a factor, such as 100 for 1/100, not a fraction"
        refuse_rows(table, relative & (table["dilution"] < 1), problem, "dilution")
        table.loc[relative, "concentration"] = 1 / table["dilution"]
        curves = relative.groupby([table["plate"], table["analyte"]]).transform("any")
        table.loc[curves, "unit"] = RELATIVE
    # A standard with neither value must not later pass for an undiluted one.
    undefined = standard & table["concentration"].isna()
    table.loc[table["dilution"].isna() & ~undefined, "dilution"] = 1.0


def _mark_control_beads(table: pd.DataFrame, control_beads: ControlBeads) -> None:
    if control_beads is not None:
        names = [control_beads] if isinstance(control_beads, str) else control_beads
        uses = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, "report")
        analytes = table["analyte"].unique().tolist()
        if absent := [name for name in uses if name not in analytes]:
            raise ValueError(f"control_beads names {absent}, but the analytes are {analytes}.")
        table["bead_role"] = recode(table["analyte"], lambda name: uses.get(name, "analyte"))
    wrong = ~table["bead_role"].isin(["", "analyte", "report", "subtract"])
    refuse_rows(table, wrong, "A control bead's use is 'report' or 'subtract'", "bead_role")
    # Plates read apart may have been told of a bead only once.
    stated = table.loc[table["bead_role"] != "", ["analyte", "bead_role"]].drop_duplicates()
    if (twice := stated["analyte"][stated["analyte"].duplicated()]).size:
        raise ValueError(
            f"{twice.tolist()} have more than one bead_role. Settle it with control_beads=."
        )
    roles = dict(stated.itertuples(index=False))
    table["bead_role"] = recode(table["analyte"], lambda name: roles.get(name, ""))

"""Bio-Plex Manager exports: a table per analyte, or wide tables with a column per analyte."""

import re
from collections import Counter
from functools import reduce

import numpy as np
import pandas as pd

from ..._core.messages import warn_user
from ..._core.text.spelling import key
from ..wells._addresses import normal_address
from ..wells._checks import PlateWarning
from ..wells._table import recode
from ._dilutions import split_names
from ._names import vendor_results
from ._readings import EXCLUDED, exclusions
from ._roles import roles_of_types
from ._sheets import Row, Sheet, pick, require_addresses, without_na

# R turns the heading "TNF (36)" into "TNF..36.".
_REGION = re.compile(r"(?<!\s)\s*\(\d+\)$|\.\.\d+\.$")
_WITH_COUNT = re.compile(r"(.*?)(?<!\s)\s*\((\d+)\)")
_FOOTER = re.compile(r"Sampling Errors:|1 - Low bead|\*\*\*\s*=?\s*Value|Regression Type|File Name")
_WELL_COLUMNS = {"well": ["well"], "type": ["type"], "description": ["description"]}
_STATISTICS = {
    "signal": ["fi"],
    "signal_sd": ["stddev"],
    "concentration": ["expconc"],
    "result": ["obsconc"],
    "dilution": ["dilution"],
    "beads": ["beadcount"],
    EXCLUDED: ["outlier"],
}
_READING = ["signal", EXCLUDED]
_UNUSED_STATISTICS = ("fibkgd", "%cv", "obsexp100", "obsexp", "concinrange", "ratio", "stderr")
_NOT_ANALYTES = (
    *("", "well", "type", "description", "outlier", "dilution", "group", "region", "gate"),
    *("total", "%aggbeads", "samplingerrors", "plateid", "location", "acquisitiontime"),
)


def read_bioplex(sheets: list[Sheet]) -> pd.DataFrame | None:
    """Read the sheets that hold Bio-Plex tables, if there are any."""
    narrow: list[pd.DataFrame] = []
    wide: list[pd.DataFrame] = []
    for sheet in sheets:
        for header in sheet.find_headers("well", "type"):
            keys = [key(name) for name in sheet.rows[header]]
            if "analyte" in keys and not {"fi", "fibkgd"} & set(keys):
                continue
            table = sheet.table(header, stop=_ends_table)
            wells = without_na(pick(table, _WELL_COLUMNS), "well")["well"]
            table = table[wells != ""]
            if table.empty:
                raise ValueError(f"The file is truncated: no wells follow {sheet.where(header)}.")
            require_addresses(wells[wells != ""])
            per_analyte = "analyte" in keys or (
                keys.count("fi") == 1 and sheet.setting("analyte", header)
            )
            part = (_narrow if per_analyte else _wide)(sheet, header, table)
            part["plate"] = sheet.setting("plateid", header)
            (narrow if per_analyte else wide).append(part)
    if not narrow and not wide:
        return None
    table = _join_analytes(narrow) if narrow else _join_statistics(wide)
    if narrow:
        _check_announced(sheets, set(table["analyte"].unique()))
    return _interpret(table.reindex(columns=table.columns.union(["description", "result"])))


def _check_announced(sheets: list[Sheet], analytes: set[str]) -> None:
    """Refuse an ``Analyte:`` line that no table follows."""
    found = {_REGION.sub("", name) for name in analytes}
    for sheet in sheets:
        for index, row in enumerate(sheet.rows):
            name = row[0].removeprefix("Analyte:").strip() if row else ""
            if name and row[0].startswith("Analyte:") and _REGION.sub("", name) not in found:
                raise ValueError(
                    f"The file is truncated or edited: {name!r}, announced in "
                    f"{sheet.where(index)}, has no table with 'Type' and 'Well' columns."
                )


def _ends_table(row: Row) -> bool:
    """Whether a row is the next header, or a footer line, whose commas can split it into cells."""
    if row and _FOOTER.match(row[0]):
        return True
    return {"well", "type"} <= {cell.lower() for cell in row}


def _narrow(sheet: Sheet, header: int, table: pd.DataFrame) -> pd.DataFrame:
    part = pick(table, {**_WELL_COLUMNS, **_STATISTICS, "analyte": ["analyte"]})
    if "signal" not in part:
        raise ValueError(f"There is no 'FI' column in {sheet.where(header)}. Export it too.")
    part[EXCLUDED] = exclusions(table)
    if "analyte" not in part:
        part["analyte"] = sheet.setting("analyte", header)
    return part


def _wide(sheet: Sheet, header: int, table: pd.DataFrame) -> pd.DataFrame:
    headings = sheet.rows[header]
    above = (sheet.rows[header - 1] if header else []) + [""] * len(headings)
    known = {spelling: name for name, (spelling,) in _STATISTICS.items()}
    known |= dict.fromkeys(_UNUSED_STATISTICS, "")
    named_above = [i for i, cell in enumerate(headings) if i and key(cell) in known and above[i]]
    if named_above:
        columns = [(i, above[i], known[key(headings[i])]) for i in named_above]
    else:
        statistic = known.get(key(sheet.name), "signal")
        places = [i for i, cell in enumerate(headings) if key(cell) not in _NOT_ANALYTES]
        # Bead regions tell analytes from other columns, where the export has them.
        with_region = [i for i in places if _REGION.search(headings[i])]
        if not with_region and not sheet.setting("filename", header):
            raise ValueError(
                f"Unknown format: the table in {sheet.where(header)} has 'Well' and 'Type' "
                "columns, but neither Bio-Plex header lines nor bead regions such as 'IL-6 (19)'."
            )
        columns = [(i, headings[i], statistic) for i in with_region or places]

    analytes = list(dict.fromkeys(analyte for _, analyte, _ in columns))
    wells = pick(table, {**_WELL_COLUMNS, "dilution": ["dilution"] * (not named_above)})
    of_wells = table.iloc[:, [i for i in range(len(headings)) if i not in named_above]]
    if (codes := exclusions(of_wells)).any():
        wells[EXCLUDED] = codes
    part = wells.iloc[np.tile(np.arange(len(wells)), len(analytes))]
    part = part.assign(analyte=np.repeat(analytes, len(wells)), sheet=sheet.name)
    cells = table.to_numpy(object)
    for name in {name for _, _, name in columns} - {""}:
        grid = np.full((len(analytes), len(wells)), "", dtype=object)
        for position, analyte, _ in (column for column in columns if column[2] == name):
            grid[analytes.index(analyte)] = cells[:, position]
        part[name] = grid.ravel()
    return _split_counts(part) if "signal" in part else part


def _split_counts(part: pd.DataFrame) -> pd.DataFrame:
    """Split cells such as ``15710.5 (52)`` into a signal and its bead count."""
    matches = [_WITH_COUNT.fullmatch(cell) for cell in part["signal"]]
    if not any(matches):
        return part
    return part.assign(
        signal=[m[1] if m else cell for m, cell in zip(matches, part["signal"], strict=True)],
        beads=[m[2] if m else "" for m in matches],
    )


def _without_pooled_copies(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Prefer single wells where an export has both them and their pooled replicates."""
    table = table.assign(well=recode(table["well"], normal_address))
    table = table[~table.duplicated([*keys, "well", *table.columns.intersection(_READING)])]
    rows = list(zip(*(table[name].tolist() for name in [*keys, "well"]), strict=True))
    present = set(rows)
    copies = [
        "," in wells and all((*labels, well) in present for well in wells.split(","))
        for *labels, wells in rows
    ]
    return table[~np.array(copies, dtype=bool)]


def _join_analytes(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = _without_pooled_copies(pd.concat(parts), ["plate", "analyte"])
    n_wells = table.assign(n=recode(table["well"], lambda wells: wells.count(",") + 1))
    totals = n_wells.groupby(["plate", "analyte"], sort=False)["n"].sum()
    short = totals[totals < totals.groupby("plate").transform("max")]
    if len(short):
        raise ValueError(
            f"The file is truncated or edited: {short.index[-1][1]} has {short.iloc[-1]} wells, "
            "fewer than other analytes. Mark a missing reading with *** and keep its row."
        )
    return table


def _join_statistics(parts: list[pd.DataFrame]) -> pd.DataFrame:
    signals = [part for part in parts if "signal" in part]
    if not signals:
        raise ValueError("There is no table of 'FI', the signal before background subtraction.")
    table = pd.concat(signals)
    if table["sheet"].nunique() > table["plate"].nunique():
        table["plate"] = table["sheet"]
    keys = ["plate", "analyte", "well"]
    table = _without_pooled_copies(table, keys[:2])

    def add(table: pd.DataFrame, name: str) -> pd.DataFrame:
        sources = [part for part in parts if name in part and "signal" not in part]
        if name in table or not sources:
            return table
        source = pd.concat(sources)
        source["well"] = recode(source["well"], normal_address)
        values = source.drop_duplicates(keys)[[*keys, name]]
        return table.assign(**{name: table[keys].merge(values, how="left")[name].to_numpy()})

    return reduce(add, _STATISTICS, table)


def _interpret(table: pd.DataFrame) -> pd.DataFrame:
    table = without_na(table.astype(object).where(table.notna(), ""), "type", "description")
    table["type"] = table["type"].where(table["type"] != "", table["well"])
    role = roles_of_types(
        table["type"].mask(table["type"] == table["well"], ""), table["description"]
    )
    is_reagent = np.isin(role, ["standard", "blank"])
    described = (table["description"] != "").to_numpy() & ~is_reagent
    parts = split_names(table["description"].unique().tolist())
    stem = recode(table["description"], lambda name: parts.get(name, (name,))[0])
    ratio = recode(
        table["description"], lambda name: f" 1:{parts[name][1]}" if name in parts else ""
    )
    table = table.assign(
        role=role,
        sample=np.where(described, table["description"], table["type"] + ratio),
        description=stem,
        **vendor_results(table["result"]),
    )
    _separate_namesakes(table, ratio)

    # A description shared by several levels names the standard material.
    materials = table.loc[role == "standard", ["description", "type"]].drop_duplicates()
    shared = materials["description"][materials["description"].duplicated()]
    table["curve"] = table["description"].where(
        (role == "standard") & table["description"].isin(shared), ""
    )
    bare = Counter(_REGION.sub("", name) for name in table["analyte"].unique())
    table["analyte"] = recode(
        table["analyte"], lambda name: short if bare[short := _REGION.sub("", name)] == 1 else name
    )
    return table.drop(columns=["type", "description", "result", "sheet"], errors="ignore")


def _separate_namesakes(table: pd.DataFrame, ratio: np.ndarray) -> None:
    """Keep apart the instrument's samples that share both a description and a dilution."""
    keys = ["plate", "sample", *table.columns.intersection(["dilution"])]
    samples = table.loc[table["role"] == "unknown", [*keys, "type"]].drop_duplicates()
    if names := samples.loc[samples.duplicated(keys), "sample"].unique().tolist():
        renamed = table["description"] + " (" + table["type"] + ")" + ratio
        table["sample"] = table["sample"].where(~table["sample"].isin(names), renamed)
        warn_user(
            f"The descriptions {names} each belong to several samples at one dilution, so their "
            "types were appended, as in 'name (X1)'. If they are replicates, rename them.",
            PlateWarning,
        )

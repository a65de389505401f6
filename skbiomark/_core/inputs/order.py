"""Match the subjects found in raw data to the rows that the caller asked for."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_list_like

from ..messages import count_of, name_some
from ..text.spelling import plain_text
from .subjects import counts_rows
from .tables import as_pandas

Order: TypeAlias = pd.Index | pd.Series | Sequence[object] | NDArray[np.generic]

_KINDS = {
    "string": "text",
    "integer": "integers",
    "floating": "floats",
    "mixed-integer-float": "floats",
    "boolean": "booleans",
}


def subject_positions(
    found: pd.Index, order: Order | None, *, noun: str = "subject", content: str = "cells"
) -> tuple[pd.Index, NDArray[np.intp]]:
    """Return the index of a result table, and where each of its labels stands in `found`.

    `found` holds each id in the data once. The index is `order`, or the sorted ids without one.
    `noun` and `content` word the errors: "1 subject with no cells".
    """
    if found.hasnans:
        raise ValueError(f"Some {content} have no {noun} id. Fill it in or remove those rows.")
    kind = _kind_of(found, f"The {noun} ids in the data")
    if order is None:
        if kind == "text":
            _refuse_two_spellings(found.tolist(), noun)
        positions = found.argsort()
        return _plain(found)[positions], positions

    wanted = order_index(order, noun)
    if (wanted_kind := _kind_of(wanted, "The ids in `order`")) != kind:
        raise ValueError(
            f"The {noun} ids are {kind} in the data ({name_some(found, most=2)}) but "
            f"{wanted_kind} in `order` ({name_some(wanted, most=2)}). Index the table by {noun} "
            "with set_index, or convert one side with astype."
        )
    positions = _plain(found).get_indexer(_plain(wanted))
    absent = wanted[positions < 0]
    if counts_rows(order) and (len(absent) or len(wanted) != len(found)):
        raise ValueError(
            f"`order` holds the row numbers 0 to {len(wanted) - 1}, which are not the {noun} ids "
            f"in the data. Index the table by {noun} with set_index. If the numbers are ids, give "
            "the index a name."
        )
    if len(found) > len(wanted) - len(absent):
        refuse_near_misses(_plain(found).difference(_plain(wanted), sort=False), wanted, "`order`")
    if len(absent):
        raise ValueError(
            f"`order` has {count_of(len(absent), noun)} with no {content}: {name_some(absent)}. "
            "Correct the ids or remove them from `order` and from the outcome."
        )
    return (wanted.rename(found.name) if wanted.name is None else wanted), positions


def refuse_near_misses(unmatched: Iterable[object], known: Iterable[object], source: str) -> None:
    """Refuse labels that differ from a known one only in case or in the spaces around them."""
    strays = {_loosely(label): label for label in unmatched if isinstance(label, str)}
    if not strays:
        return
    meant = [label for label in known if isinstance(label, str) and _loosely(label) in strays]
    if meant:
        raise ValueError(
            f"The data have {name_some(strays[_loosely(label)] for label in meant)}, which "
            f"{source} spells differently: {name_some(meant)}. Correct the spelling, with "
            "str.strip and str.upper for instance, or remove those rows."
        )


def _refuse_two_spellings(ids: list[str], noun: str) -> None:
    first: dict[str, str] = {}
    for label in ids:
        if (other := first.setdefault(label.strip().casefold(), label)) != label:
            raise ValueError(
                f"The data have both {other!r} and {label!r}. Correct the spelling or, if they are "
                f"different {noun}s, list both in `order`."
            )


def _loosely(label: str) -> str:
    return plain_text(label).casefold().strip(" .\t\r\n")


def order_index(order: Order, noun: str) -> pd.Index:
    """Return `order` as an index of distinct ids."""
    if not is_list_like(order, allow_sets=False) or getattr(order, "ndim", 1) != 1:
        raise TypeError(
            f"`order` must be a sequence of {noun} ids, such as clinical.index, "
            f"not a {type(order).__name__}."
        )
    if isinstance(order, np.ma.MaskedArray) or hasattr(order, "to_pandas"):
        order = as_pandas(order)
    wanted = order if isinstance(order, pd.Index) else pd.Index(order)
    if isinstance(wanted, pd.MultiIndex):
        raise TypeError(f"`order` has several levels. Pass the one that holds the {noun} ids.")
    if wanted.empty:
        raise ValueError("`order` is empty.")
    if wanted.hasnans:
        raise ValueError(f"`order` has {count_of(wanted.isna().sum(), 'missing id')}.")
    if wanted.has_duplicates:
        repeated = wanted[wanted.duplicated()].unique()
        raise ValueError(
            f"`order` repeats {count_of(len(repeated), noun)}: {name_some(repeated)}. "
            f"The table needs one row per {noun}."
        )
    return wanted


def _plain(labels: pd.Index) -> pd.Index:
    if isinstance(labels, pd.CategoricalIndex):
        return labels.astype(labels.categories.dtype)
    if isinstance(labels.dtype, pd.ArrowDtype):
        return pd.Index(labels.tolist(), name=labels.name)
    return labels


def _kind_of(labels: pd.Index, description: str) -> str:
    kind = infer_dtype(_plain(labels))
    if kind in ("mixed", "mixed-integer"):
        examples = {type(label): label for label in labels}
        if len(examples) > 1:
            raise ValueError(
                f"{description} mix types ({name_some(examples.values())}). "
                "Convert them with astype(str)."
            )
    return _KINDS.get(kind, kind)

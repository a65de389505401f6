"""Well addresses such as ``A1``, and pools of them such as ``A1,A2``."""

import re

_ADDRESS = re.compile(r"(?:P\d+_)?([A-Z]|A[A-F])\s*0*([1-9]\d?)", re.IGNORECASE)


def split_wells(text: str) -> list[tuple[str, int]]:
    """Return the row letters and column of each well named, or nothing if it is no address."""
    found = [_ADDRESS.fullmatch(part.strip()) for part in re.split("[,;]", text)]
    addresses = [(match[1].upper(), int(match[2])) for match in found if match]
    return addresses if len(addresses) == len(found) else []


def normal_address(text: str) -> str:
    """Spell ``a01`` as ``A1``. A label that is no address stays as it is."""
    return ",".join(f"{row}{column}" for row, column in split_wells(text)) or text


def row_letters(index: int) -> str:
    """Name a plate's row, counted from 0. The 27th row of a 1536-well plate is ``AA``."""
    return "A" * (index // 26) + chr(ord("A") + index % 26)


ROW_INDEX = {row_letters(index): index for index in range(32)}

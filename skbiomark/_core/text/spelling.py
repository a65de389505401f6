"""Spell headings and names one way, and say when a file is in another encoding."""

import re
import unicodedata
from functools import lru_cache

_LOOKALIKES = {0xA0: " ", 0x202F: " ", 0x3000: " "} | {0xFEE0 + c: chr(c) for c in range(33, 127)}


@lru_cache(maxsize=4096)
def key(text: str) -> str:
    """Reduce a heading to its lower-case letters, digits and percent signs."""
    return re.sub(r"[^\w%]+|_", "", text.lower())


def plain_text(text: str) -> str:
    """Spell accents, no-break spaces and full-width letters one way, so that names match."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_LOOKALIKES)


def encoding_error(line: int, encoding: str) -> ValueError:
    return ValueError(
        f"Unknown format or encoding: line {line} is not {encoding} text. Save the file as "
        "UTF-8, or pass encoding='cp1252' or 'utf-16' if it is one of those."
    )

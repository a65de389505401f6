"""What each program calls the standard columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._core.text.spelling import key

ROLES = ("slide", "image", "tissue", "x", "y", "phenotype")


@dataclass(frozen=True)
class Format:
    """Patterns match whole heading keys: lower-case letters and digits.

    A role lists its patterns, best first. Two joined by " & " are the ends of a bounding box.
    """

    signature: str
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    file_ending: str = ""  # tells its cell tables from the other files in a folder


FORMATS = {
    "inForm": Format(
        "cellxposition",
        {
            "slide": ["slideid"],
            "image": ["annotationid", "samplename"],
            "tissue": ["tissuecategory"],
            "x": ["cellxposition"],
            "y": ["cellyposition"],
        },
        file_ending="cell_seg_data.txt",
    ),
    "QuPath": Format(
        r"centroidx\w{0,3}",
        {
            "tissue": ["parent"],
            "x": [r"centroidx\w{0,3}"],
            "y": [r"centroidy\w{0,3}"],
            "phenotype": ["classification", "class"],
        },
    ),
    "QuPath script": Format(
        "cellx", {"x": ["cellx"], "y": ["celly"], "phenotype": ["cellclassification"]}
    ),
    "HALO": Format(
        "xmin",
        {
            "image": ["imagelocation", "imagefilename"],
            "tissue": ["classifierlabel"],
            "x": ["xmin & xmax"],
            "y": ["ymin & ymax"],
        },
    ),
    "MCMICRO": Format("xcentroid", {"image": ["imageid"], "x": ["xcentroid"], "y": ["ycentroid"]}),
    "CellProfiler": Format(
        "objectnumber",
        {
            "slide": ["metadataslide"],
            "image": ["imagenumber"],
            "x": ["locationcenterx", "areashapecenterx"],
            "y": ["locationcentery", "areashapecentery"],
        },
    ),
}
PLAIN = Format("")
NUMBERED_PER_FILE = "imagenumber"  # starts again at 1 in each file

_ID_HEADING = re.compile(
    r"(metadata)?(subject|patient|donor|case|specimen|sample|slide|image|core|roi|region|batch|lab"
    r"|block|tissue|phenotype|barcode|accession)(id|name|code|number|no)?|id"
)


def find_roles(headings: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the heading, or the two ends of a range, that gives each standard column."""
    keys = {key(heading): heading for heading in reversed(headings)}

    def find(pattern: str) -> str:
        return next((keys[each] for each in filter(re.compile(pattern).fullmatch, keys)), "")

    layout = next((each for each in FORMATS.values() if find(each.signature)), PLAIN)
    roles = {}
    for role in ROLES:
        own = [(heading,) for heading in headings if heading.lower() == role]
        known = (tuple(map(find, each.split(" & "))) for each in layout.roles.get(role, ()))
        if found := (role,) if role in headings else next(filter(all, [*own, *known]), None):
            roles[role] = found
    return roles


def names_an_id(heading: str) -> bool:
    """Tell whether a column holds labels, even if they look like numbers."""
    return bool(_ID_HEADING.fullmatch(key(heading)))

"""What each program calls the standard columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ..._core.text.spelling import key

ROLES = ("slide", "image", "tissue", "x", "y", "phenotype")


@dataclass(frozen=True)
class Format:
    """Patterns match whole heading keys: lower-case letters and digits.

    A role lists its patterns, best first. Two joined by " & " are the ends of a bounding box.
    """

    signature: str
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)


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
    # With several kinds of object in one file, each heading begins with its object's name.
    "CellProfiler": Format(
        r"\w*objectnumber",
        {
            "slide": ["(image)?metadataslide"],
            "image": ["(image)?imagenumber"],
            "x": ["locationcenterx", "areashapecenterx", r"\w+(location|areashape)centerx"],
            "y": ["locationcentery", "areashapecentery", r"\w+(location|areashape)centery"],
        },
    ),
    # scikit-image counts rows first.
    "steinbock": Format("centroid0", {"x": ["centroid1"], "y": ["centroid0"]}),
    "CODEX": Format("xx", {"x": ["xx"], "y": ["yy"]}),
    "Imaris": Format(
        r"(cell|nucleus)?positionx(.m)?",
        {
            "x": ["(cell)?positionx(.m)?", "nucleuspositionx(.m)?"],
            "y": ["(cell)?positiony(.m)?", "nucleuspositiony(.m)?"],
        },
    ),
}
PLAIN = Format("")
NUMBERED_PER_FILE = ("imagenumber", "imageimagenumber")  # these start again at 1 in each file
# The ends of the names of inForm's tables of cells, and of the one that holds rejected fields.
INFORM_CELLS = "cell_seg_data"
INFORM_REJECTED = "rejected_cell_seg_data"

_ID_HEADING = re.compile(
    r"((image)?metadata)?(subject|patient|donor|case|specimen|sample|slide|image|core|roi|region"
    r"|batch|lab|block|tissue|phenotype|barcode|accession)(id|name|code|number|no)?|id"
)
_SUBJECT_HEADING = re.compile(
    r"((image)?metadata)?(subject|patient|donor|case|specimen|slide)(id|name|code|number|no)?"
    r"|sample(id)?"
)
_CELL_HEADING = re.compile(r"(cell|object)?id|object(number)?")
_BOOKKEEPING = re.compile(r"|unit|category|collection|time|channel|trackid")
_INFORM_SUMMARIES = ("seg_data_summary", "tissue_seg_data", "_score_data")


@lru_cache(maxsize=16)
def find_roles(headings: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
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


def image_stand_in(headings: Sequence[str], image: str) -> tuple[str, ...]:
    """Return the heading that names an image where inForm leaves Annotation ID empty."""
    names = [heading for heading in headings if key(heading) == "samplename"]
    return tuple(names[:1]) if key(image) == "annotationid" else ()


def is_summary(stem: str, sample: Mapping[str, Sequence[str]]) -> bool:
    """Tell inForm's summaries by their file's name, or by the id "all" in their first rows."""
    ids = [
        cell.lower() for name, cells in sample.items() if key(name) == "cellid" for cell in cells
    ]
    return "all" in ids or ("Sample Name" in sample and stem.lower().endswith(_INFORM_SUMMARIES))


def names_a_subject(heading: str) -> bool:
    return bool(_SUBJECT_HEADING.fullmatch(key(heading)))


def names_a_cell(heading: str) -> bool:
    return bool(_CELL_HEADING.fullmatch(key(heading)))


def is_bookkeeping(heading: str) -> bool:
    """Tell whether a column says where a row belongs, and measures nothing."""
    return (
        names_an_id(heading) or names_a_cell(heading) or bool(_BOOKKEEPING.fullmatch(key(heading)))
    )


def names_an_id(heading: str) -> bool:
    """Tell whether a column holds labels, even if they look like numbers."""
    return bool(_ID_HEADING.fullmatch(key(heading)))

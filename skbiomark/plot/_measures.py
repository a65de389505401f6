"""How each kind of estimate is drawn."""

_MEASURES: dict[str, tuple[str, bool, float | None]] = {
    "coefficient": ("Estimate", False, 0),
    "difference in means": ("Difference in means", False, 0),
    "fold_change": ("Fold change", True, 1),
    "gmt": ("Geometric mean titer", True, None),
    "gmt_pre": ("Geometric mean titer before vaccination", True, None),
    "gmt_post": ("Geometric mean titer after vaccination", True, None),
    "fold_rise": ("Geometric mean fold rise", True, 1),
    "gmt_ratio": ("Ratio of geometric mean titers", True, 1),
    "seroprotection": ("Share seroprotected", False, None),
    "seroconversion": ("Share seroconverted", False, None),
    "seroprotection_difference": ("Difference in the share seroprotected", False, 0),
    "seroconversion_difference": ("Difference in the share seroconverted", False, 0),
}


def describe_measure(measure: str) -> tuple[str, bool, float | None]:
    """Return the axis label, whether the axis is logarithmic, and the value under no effect."""
    is_ratio = measure.endswith("ratio")
    return _MEASURES.get(measure, (measure.capitalize(), is_ratio, 1 if is_ratio else None))

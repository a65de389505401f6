"""Describe a parameter or cite a source once, and show it in full wherever it applies."""

import re
from collections.abc import Callable
from textwrap import fill, indent
from typing import TypeVar

Documented = TypeVar("Documented")

_ENTRY = re.compile(r"^([\w*]+) : .*\n(?: +.*\n)+", re.MULTILINE)
_PLACEHOLDER = re.compile(r"^( *)\{([\w*, ]+)\}\n", re.MULTILINE)

_COMMON = """
level : float, default=0.95
    The coverage of the two-sided intervals.
random_state : int, RandomState, Generator or None, default=0
    Seeds all that is random. A seed gives the same result at any `n_jobs`; None gives another
    result at each call.
n_jobs : int, optional
    The number of threads or workers, as in joblib. None is one, and -1 is all cores.
cv : int, splitter, iterable of (train, test) or False, default=5
    The folds of `fit_transform`. A number gives shuffled folds, stratified on the event or class
    if there is one. False turns cross-fitting off.
input_features : array-like of str, optional
    If given, it must equal the names of the columns seen in `fit`.
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of str
    Their names, if all were text.
sample_weight : array-like of float, optional
    Frequency weights: a weight of 2 counts a row twice.
pos_label : label, optional
    The event of a binary outcome. By default it is True, the larger of two numbers, or the later
    level of a categorical. Plain text, and the codes 1 and 2, need it wherever a ratio or a
    direction is reported.
ax : matplotlib.axes.Axes, optional
    Where to draw. By default, a new figure.
"""

_SOURCES = {
    "yi_index": "Yi, Zhan, Chervoneva and colleagues (2023). Laboratory Investigation 103(8). "
    "doi:10.1016/j.labinv.2023.100158. The linear quantile index and the Ki67 cohort.",
    "yi_nonlinear": "The authors of the R package Qindex. Functional protein biomarkers based on "
    "distributions of expression levels in single-cell imaging data.",
    "yi_optimal": "Yi and colleagues (2023). Selection of optimal quantile protein biomarkers "
    "based on cell-level immunohistochemistry data. BMC Bioinformatics 24, 298.",
    "wood": "Wood (2013). On p-values for smooth components of an extended generalized additive "
    "model. Biometrika 100, 221-228.",
    "phipson": "Phipson and Smyth (2010). Permutation p-values should never be zero. Statistical "
    "Applications in Genetics and Molecular Biology 9, article 39.",
    "besag": "Besag and Clifford (1991). Sequential Monte Carlo p-values. Biometrika 78, 301-304.",
    "grambsch": "Grambsch and Therneau (1994). Proportional hazards tests and diagnostics based on "
    "weighted residuals. Biometrika 81, 515-526.",
    "kaplan": "Kaplan and Meier (1958). Nonparametric estimation from incomplete observations. "
    "Journal of the American Statistical Association 53, 457-481.",
    "harris": "Harris and colleagues (2022). Quantifying and correcting slide-to-slide variation "
    "in multiplexed immunofluorescence images. Bioinformatics. doi:10.1093/bioinformatics/btab877.",
    "myllymaki": "Myllymäki, Mrkvička, Grabarnik, Seijo and Hahn (2017). Global envelope tests for "
    "spatial processes. Journal of the Royal Statistical Society B 79, 381-404.",
    "schlather": "Schlather, Ribeiro and Diggle (2004). Detecting dependence between marks and "
    "locations of marked point processes. Journal of the Royal Statistical Society B 66, 79.",
    "hill_slate": "Hill and Slate (2013). Analysis of left-censored multiplex immunoassay data: a "
    "unified approach. Seminar, Department of Statistics, Florida State University.",
    "gottschalk": "Gottschalk and Dunn (2005). The five-parameter logistic: a characterization and "
    "comparison with the four-parameter logistic. Analytical Biochemistry 343, 54-65.",
    "hai": "Example Model 6: the HAI manifesto. A book chapter on the censoring of "
    "hemagglutination inhibition titers.",
    "newcombe": "Newcombe (1998). Interval estimation for the difference between independent "
    "proportions: comparison of eleven methods. Statistics in Medicine 17, 873-890.",
    "quantico": "Bayesian hierarchical quantile regression with application to characterizing the "
    "immune architecture of lung cancer. The paper that introduces QUANTICO.",
}
_CITATIONS = {
    name: fill(text, 88, initial_indent="- ", subsequent_indent="  ") + "\n"
    for name, text in _SOURCES.items()
}


def fill_docstrings(*glossaries: str) -> Callable[[Documented], Documented]:
    """Replace each line such as ``{level, n_jobs}`` by those entries of the numpydoc glossaries.

    On a class, it fills the docstrings of the class's own methods too.
    """
    entries = _CITATIONS | {
        entry[1]: entry[0] for text in (_COMMON, *glossaries) for entry in _ENTRY.finditer(text)
    }

    def expand(line: re.Match[str]) -> str:
        return indent("".join(entries[name] for name in line[2].split(", ")), line[1])

    def decorate(target: Documented) -> Documented:
        members = vars(target).values() if isinstance(target, type) else ()
        for each in (target, *filter(callable, members)):
            if each.__doc__ and _PLACEHOLDER.search(each.__doc__):
                each.__doc__ = _PLACEHOLDER.sub(expand, each.__doc__)
        return target

    return decorate

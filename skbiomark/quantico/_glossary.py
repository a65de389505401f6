"""The parameters that the methods of QUANTICO share."""

QUANTICO_TERMS = """
X : DataFrame or array
    A row per subject. An array's columns are named 0, 1 and so on. After `fit`, columns are matched
    by name.
y : array-like of float
    The response. If it has an index, that must equal the index of `X`.
groups : array-like, optional
    Labels of dependent rows, which stay in one fold of `fit_transform`.
"""

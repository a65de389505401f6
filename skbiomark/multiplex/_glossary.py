"""The parameters that the immunoassay functions share."""

MULTIPLEX_TERMS = """
wells : DataFrame
    A row per well and analyte, from `read_plates` or built by hand.
across_plates : {"same", "distinct"}, optional
    Whether an unknown's name means one sample on all plates or a different one on each, called
    ``plate:name``. A name found on several plates is refused until this is given.
control_beads : str, list of str or dict, optional
    Analytes that are control beads, and so never fitted. A dict gives each one's use,
    ``"report"`` (the default) or ``"subtract"``. An empty list says that there are none.
model : {"5pl", "4pl"}, default="5pl"
    With fewer than six levels the standard curve is a 4PL in any case, and it needs four.
power : float, optional
    The power of the mean to which a well's standard deviation is proportional. By default it is
    estimated between 0.5 and 1, or is 1 with under five residual degrees of freedom.
X : DataFrame
    A row per sample, as `nest_wells` gives it. Its ordinary columns are covariates.
y : array-like, optional
    The groups, unless `group` names them: text, categories, or up to 10 distinct numbers that each
    occur twice on average. A survival or continuous outcome is ignored.
analyte : column name, optional
    By default, every analyte.
"""

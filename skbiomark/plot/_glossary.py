"""The parameters that the plots share."""

PLOT_TERMS = """
marker : str, optional
    Needed if there are several.
unconditional : {"auto", True, False}, default="auto"
    How far the band allows for doubt about the amount of smoothing, as in the model's method.
X : DataFrame or array
    The rows to draw, with the columns that the model was fitted on.
y : structured array, DataFrame of (event, time), labels or numbers, optional
    Subjects are grouped by event, by class, or by thirds of a number.
model : QuanticoRegressor
    A fitted model.
level1 : column name
    The Level 1 column whose slope is drawn.
whisker : float, default=1.5
    The whiskers' reach beyond the quartiles, in interquartile ranges.
threshold : float or None, default=40
    The titer at which to draw a guide line.
"""

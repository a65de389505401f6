"""The parameters and attributes that the quantile biomarkers share."""

QINDEX_TERMS = """
X : DataFrame
    A row per subject. Columns named like ``Ki67@0.05`` are quantiles, as `cell_quantiles` gives
    them, and all others are covariates. After `fit`, columns are matched by name. An index also
    takes any curve on an increasing grid (``K@10``, ``K@20``), and subjects who lack a marker and
    are NaN in all its columns.
y : structured array, DataFrame of (event, time), labels or numbers
    The outcome. Make a survival outcome with ``sksurv.util.Surv.from_dataframe``. If `y` has an
    index, that must equal the index of the other arguments.
groups : array-like, optional
    Labels of dependent rows, which stay in one fold. If they share their outcome or their id, as
    a patient's cores do, they count together as one subject.
family : {"auto", "cox", "binomial", "gaussian", "poisson"}, default="auto"
    "auto" is Cox for a survival outcome, binomial for labels or two distinct numbers, and
    otherwise Gaussian.
basis : {"cr", "ps"}, default="cr"
    Cubic regression splines, or P-splines (evenly spaced B-splines with a penalty on second
    differences).
ties : {"breslow", "efron"}, default="breslow"
    How the Cox likelihood treats tied event times.
grid : "uniform" or sequence of float, optional
    Declares that columns without names like ``Ki67@0.05`` are one marker's quantiles, at
    j / (m + 1) or at these probabilities.
select : {"auto", True, False}, default="auto"
    True shrinks whole markers, and learns from the data how many matter and how. `basis` and
    `n_knots` then play no part. False is mgcv's additive model, which needs far more subjects than
    markers. "auto" is True from two markers on.
keep_covariates : bool, default=False
    Append the coded covariates to the output of `transform` and `fit_transform`, for a later step.
adjust_sign : bool, default=True
    Make each index rise with the marker's median intensity. If False, it rises with risk.
standardize : bool, default=True
    Subtract the training median and divide by the training IQR, or by the standard deviation if the
    IQR is under a quarter of that. If False, each index is its marker's centred part of the linear
    predictor.
marker : str, optional
    By default, every marker.
unconditional : {"auto", True, False}, default="auto"
    "auto" allows for doubt about the amount of smoothing or shrinkage, so that the bands hold even
    if a real curve was too weak to survive it. True gives wider, conservative bands for a smoothed
    fit. False takes the amount as known, as mgcv does.
return_array : bool, default=False
    Return the functions' values at `unique_times_`, in a row per subject.
biomarkers : DataFrame, Series or array
    A row per subject and a column per biomarker.
covariates : DataFrame, Series or array, optional
    Adjusted for linearly. Text and categories are treatment-coded.
markers_ : list of str
    The markers, in the order of the columns of `transform`.
signs_ : ndarray
    Per marker, 1 if the biomarker rises with risk and -1 if it falls.
family_ : str
    The family that was fitted.
classes_ : ndarray
    The two labels of a binary outcome, of which the second is the event.
unique_times_ : ndarray
    The distinct times of a survival outcome.
n_subjects_ : int
    The number of training subjects with positive weight.
separated_ : bool
    Whether the outcome was separated, so that a weak prior had to keep the fit finite.
converged_ : bool
    Whether the fit converged.
"""

VALIDATION_TERMS = """
groups : array-like, optional
    The subject of each row, if a subject has several. Its rows must share their outcome, and are
    averaged, as `cell_quantiles` pools regions. Without it, repeated ids are refused.
"""

"""The parameters that the titer functions share."""

TITER_TERMS = """
X : DataFrame or array
    A row per titer. Without a formula, columns with no other role are covariates. After `fit`,
    they are matched by name.
y : titers as written, or two columns of lower and upper bounds
    The titers, unless `titer` names a column of `X`.
groups : array-like, optional
    Labels of dependent rows. They share a fold in `fit_transform`, and stand in for `cluster` in a
    maximum-likelihood fit without random effects.
covariate : column name
    The covariate whose values are compared. A number needs its values in `at`.
at : dict, optional
    A value or a list of values for any covariates, in place of the training rows' own. Those of a
    titer covariate are latent titers.
titers : titers as written, or two columns of bounds
    Missing ones are left out with a warning.
pre : titers as written, or two columns of bounds
    The titers before vaccination.
post : titers as written, or two columns of bounds
    The titers after it, paired by row. A pair that lacks either titer is left out.
arm : array-like
    The label of each row's arm. Subjects may be in several, as when arms are strains or visits.
by : array-like, list of Series or DataFrame, optional
    Labels that form groups.
subject : array-like, optional
    Give this whenever a subject has several rows, so that the intervals allow for it. Without it,
    an index that repeats an id within a group is refused.
key : array-like, list of Series or DataFrame, optional
    Labels such as strain and season that tell a subject's rows apart. Rows that share them draw a
    warning. Without it, duplicates are noticed only in a group where every subject's repeated
    rows are copies.
threshold : float, default=40
    The titer that counts as protective.
seronegative : float, default=10
    A subject who starts below this titer converts by reaching `threshold`.
rise : float, default=4
    Any other subject converts by a rise of this factor.
distribution : {"lognormal", "gamma"}, default="lognormal"
    Of the latent titer. The gamma is set by its shape and its mean, with a log link.
lod : float, optional
    The first dilution. None assumes 10. Titers that do not fit the series are refused.
fold : float, default=2
    The factor between dilutions.
uloq : float, optional
    The last dilution. Titers at or above it are right-censored there. None refuses titers that
    pile up at their highest value, and ``np.inf`` says that there is no limit.
reading : {"floor", "nearest", "exact"}, default="floor"
    40 stands for [40, 80), for [28.3, 56.6), or for 40 itself.
log2_codes : bool, default=False
    The numbers count dilutions: 0 is below `lod`, 1 is `lod`, 2 is `lod` times `fold`.
"""

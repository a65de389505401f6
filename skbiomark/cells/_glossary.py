"""The parameters that the functions of cells share."""

CELL_TERMS = """
cells : table, AnnData, path or list of paths
    A row per cell, in any order: a pandas, polars or Arrow table, an Arrow data set, AnnData,
    or the files and folders that :func:`read_cells` takes. Files are streamed.
subject : str, default="subject"
    The column, or index level, that holds the subjects' ids.
markers : str or list of str
    The columns of intensities.
order : sequence of ids, optional
    The rows to return, usually ``clinical.index``. Repeated ids, ids without cells and ids of
    another type are refused. By default, all subjects, sorted.
roi : str, optional
    The column that tells a subject's regions (cores, images) apart. Quantiles are then taken
    in each region and pooled. By default a subject's cells form one sample.
probs : int or sequence of float, default=19
    A count m, meaning j / (m + 1) for j = 1 ... m, or the increasing probabilities themselves.
by : str, optional
    The column of cell types. Each marker is then summarized in each type, under a name such as
    ``Ki67[Tumor]``. `keep` chooses among the types. Cells with none are left out, with a warning.
pool : {"mean", "weighted", "median", "min", "max"}, default="mean"
    How the regions' values are combined. "weighted" is their mean, weighted by their numbers of
    measured cells. Otherwise regions weigh equally.
method : str, default="inverted_cdf"
    Any method of :func:`numpy.quantile`. The default is the ceil(n p)-th smallest of n values.
    Unlike NumPy's, the product n p is exact: 100 x 0.07 is 7, not 7.000000000000001.
min_cells : int, default=1
    The fewest measured cells that a subject needs, of each type with `by`. With `roi`, a region
    with fewer is left out, with a warning that names it, and a subject needs one region.
too_few : {"raise", "missing"}, default="raise"
    What becomes of a subject with too few cells for a marker: an error, or missing values in all
    of that marker's columns.
keep : dict, optional
    The cells to use, such as ``{"phenotype": "Tumor"}``. A list allows several values, and a
    cell must match in every column. A value that no cell has is refused.
transform : {"log", "log1p", "asinh"}, optional
    Applied to the intensities, in double precision. Values outside its domain are refused.
cofactor : float, default=1
    With "asinh", the intensities are first divided by it.
subject_map : dict or Series, optional
    The subject of each value in the `subject` column, which is then usually ``"image"``.
layer : str, optional
    The layer of AnnData to read instead of ``X``. "raw" reads ``.raw``, if no layer has that name.
decimal : {".", ","}, optional
    The decimal mark of text files. It is needed only if no number in a file shows which is meant.
encoding : str, default="utf-8"
    The encoding of text files. UTF-8 may have a byte-order mark.
compensate : bool, DataFrame or array, default=True
    Whether FCS files are compensated by their own spillover matrix, if they have one. A matrix
    replaces theirs. Its rows are dyes and its columns detectors, with 1 on the diagonal. A
    DataFrame's columns name the channels, and an array follows the order of the file's matrix.
n_jobs : int, optional
    The number of threads, as in joblib. Under its Dask backend, workers read the files.
x : str, default="x"
    The column of the cells' first coordinate.
y : str, default="y"
    The column of their second coordinate.
correction : {"isotropic", "translate", "none"}, default="isotropic"
    The edge correction.
window : (x_min, x_max, y_min, y_max), optional
    The field that every image covers. By default, the box around each image's cells.
"""

# BLAS and LAPACK on C-ordered matrices. LAPACK's lower triangle is our upper one.
from libc.math cimport log, sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk
from scipy.linalg.cython_lapack cimport dpotrf, dpotri, dpotrs

cdef enum:
    # Rows handled at a time, so that temporaries stay in cache.
    BLOCK_ROWS = 256


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += a[i] * b[i]
    return total


cdef inline void add_scaled(
    double* target, double factor, const double* source, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        target[i] += factor * source[i]


cdef inline void rescale(double* target, double factor, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        target[i] *= factor


cdef inline void clear(double* target, Py_ssize_t size) noexcept nogil:
    memset(target, 0, size * sizeof(double))


cdef inline void matvec(
    const double* matrix, int rows, int columns, const double* vector, double* out
) noexcept nogil:
    cdef int step = 1
    cdef double one = 1, zero = 0
    dgemv("T", &columns, &rows, &one, <double*> matrix, &columns, <double*> vector, &step,
          &zero, out, &step)


cdef inline void transposed_matvec(
    const double* matrix, int rows, int columns, const double* vector, double* out
) noexcept nogil:
    cdef int step = 1
    cdef double one = 1, zero = 0
    dgemv("N", &columns, &rows, &one, <double*> matrix, &columns, <double*> vector, &step,
          &zero, out, &step)


cdef inline void matmul(
    const double* left, int rows, int inner, const double* right, int columns, double* out
) noexcept nogil:
    cdef double one = 1, zero = 0
    dgemm("N", "N", &columns, &rows, &inner, &one, <double*> right, &columns, <double*> left,
          &inner, &zero, out, &columns)


cdef inline void mirror_upper(double* square, int size) noexcept nogil:
    cdef int i, j
    for i in range(size):
        for j in range(i):
            square[i * size + j] = square[j * size + i]


cdef inline void add_gram(
    const double* matrix, Py_ssize_t rows, int columns, const double* weights, double sign,
    double* block, double* out,
) noexcept nogil:
    """Add sign * M' diag(weights) M to the symmetric `out`. Weights are not negative."""
    cdef Py_ssize_t start = 0
    cdef int count, i, j
    cdef double one = 1, root
    cdef const double* row
    while start < rows:
        count = <int> min(rows - start, <Py_ssize_t> BLOCK_ROWS)
        for i in range(count):
            root = sqrt(weights[start + i])
            row = matrix + (start + i) * columns
            for j in range(columns):
                block[i * columns + j] = root * row[j]
        dsyrk("L", "N", &columns, &count, &sign, block, &columns, &one, out, &columns)
        start += count
    mirror_upper(out, columns)


cdef inline void quadratic_forms(
    const double* matrix, Py_ssize_t rows, int columns, const double* square,
    double* block, double* out,
) noexcept nogil:
    """Set out[i] to x' B x, for each row x."""
    cdef Py_ssize_t start = 0
    cdef int count, i
    while start < rows:
        count = <int> min(rows - start, <Py_ssize_t> BLOCK_ROWS)
        matmul(matrix + start * columns, count, columns, square, columns, block)
        for i in range(count):
            out[start + i] = dot(block + i * columns, matrix + (start + i) * columns, columns)
        start += count


cdef inline bint cholesky(double* square, int size) noexcept nogil:
    """Factor in place, and tell whether the matrix was positive definite."""
    cdef int info
    dpotrf("L", &size, square, &size, &info)
    return info == 0


cdef inline void cholesky_solve(const double* factor, int size, double* vector) noexcept nogil:
    cdef int info, one = 1
    dpotrs("L", &size, &one, <double*> factor, &size, vector, &size, &info)


cdef inline double half_log_determinant(const double* factor, int size) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(size):
        total += log(factor[i * size + i])
    return total


cdef inline void cholesky_invert(double* factor, int size) noexcept nogil:
    cdef int info
    dpotri("L", &size, factor, &size, &info)
    mirror_upper(factor, size)

"""The likelihood of each row of a titer regression, given the offset its random effects add.

Parameters: the coefficients, a slope per latent covariate, the log dispersion, and then for each
latent covariate its own coefficients, its slopes on the earlier ones and its log SD. A row with
latent covariates is a mixture over quadrature nodes of their values.
"""
import numpy as np

from libc.math cimport INFINITY, M_PI, exp, fabs, isinf, log
from libc.string cimport memset
from scipy.linalg.cython_blas cimport ddot

from .censored cimport (
    N_PIECES, N_POINTS, N_TABLES, N_TERMS, build_piece, compute_terms, interpolate, set_family
)
from ..common.linalg cimport BLOCK_ROWS, add_scaled, clear, dot, matvec, mirror_upper, transposed_matvec

cdef enum:
    BELOW = 0
    ABOVE = 1
    STEP = 2
    UNTABULATED = 3
    # Building a table with one piece per spread costs about this many evaluations.
    TABLE_COST = 70


cdef inline const double* locate(
    TiterRows rows, Py_ssize_t i, double eta, double per_step, double* x, Terms* out
) noexcept nogil:
    """Return the piece of a table to interpolate at x, or else NULL with the terms computed."""
    cdef double position = (rows.anchor[i] - eta) * per_step + N_PIECES // 2
    cdef Py_ssize_t piece
    if not 0 <= position < N_PIECES:
        compute_terms(&rows.family, rows.lower[i] - eta, rows.upper[i] - eta, out)
        return NULL
    piece = <Py_ssize_t> position
    x[0] = position - piece
    piece += rows.table_of[i] * N_PIECES
    if not rows.tables.is_built[piece]:
        build_piece(&rows.tables, &rows.family, piece)
    return rows.tables.coef + piece * (N_POINTS * N_TERMS)


cdef inline void terms_at(TiterRows rows, Py_ssize_t i, double eta, Terms* out) noexcept nogil:
    cdef double x
    cdef const double* coef = locate(rows, i, eta, rows.per_step, &x, out)
    if coef:
        interpolate(coef, x, N_TERMS, <double*> out)


cdef inline void terms_of_block(
    TiterRows rows, Py_ssize_t start, int count, const double* offsets, int n_terms, Terms* out
) noexcept nogil:
    """Two short loops run faster than one long one, since more rows overlap in the processor."""
    cdef const double* coef[BLOCK_ROWS]
    cdef const double* predictor = &rows.predictor[start]
    cdef double x[BLOCK_ROWS]
    cdef double per_step = rows.per_step
    cdef Py_ssize_t k
    for k in range(count):
        coef[k] = locate(rows, start + k, predictor[k] + offsets[k], per_step, x + k, out + k)
    for k in range(count):
        if coef[k]:
            interpolate(coef[k], x[k], n_terms, <double*> (out + k))


cdef class TiterRows:
    """`lower` and `upper` are log titers. `latent` is (matrix, node_start, nodes, log_rule).

    `uses` is about how often a row is evaluated for one value of the parameters. Tables have
    `fineness` pieces per spread: the error of a row is near 1e-10 with 3, and 1e-7 with 1. An
    instance holds working memory, so threads cannot share one.
    """

    def __init__(
        self, matrix, lower, upper, weight, bint is_gamma, latent=None, double uses=1, fineness=3
    ):
        self.matrix, self.lower, self.upper, self.weight = matrix, lower, upper, weight
        self.n_rows, self.n_columns = matrix.shape
        self.is_gamma, self.fineness = is_gamma, fineness
        if latent is not None:
            self.latent_matrix, self.node_start, self.nodes, self.log_rule = latent
            self.n_latent, self.n_latent_columns = self.nodes.shape[1], self.latent_matrix.shape[1]
            n_nodes, most = self.nodes.shape[0], np.diff(self.node_start).max()
            self.shift, self.log_prior = np.empty(n_nodes), np.empty(n_nodes)
            self.residual = np.empty((n_nodes, self.n_latent))
            self.precision = np.empty(self.n_latent)
            self.share, self.node_terms = np.empty(most), np.empty((most, N_TERMS))
            uses *= n_nodes / self.n_rows
        self.n_local = 2 + 3 * self.n_latent + self.n_latent * (self.n_latent - 1) // 2
        self.n_parameters = (
            self.n_local + self.n_columns - 1 + self.n_latent * (self.n_latent_columns - 1)
        )
        self.local = np.zeros((self.n_rows, self.n_local))
        self.predictor, self.anchor = np.empty(self.n_rows), np.empty(self.n_rows)
        self.table_of = np.empty(self.n_rows, np.int8)
        assign_tables(self, uses)

    cdef bint move_to(self, const double* parameters) noexcept nogil:
        if not set_family(&self.family, self.is_gamma, parameters[self.n_columns + self.n_latent]):
            return False
        self.tables.step = self.family.spread / self.fineness
        self.per_step = 1 / self.tables.step
        memset(self.tables.is_built, 0, N_TABLES * N_PIECES)
        matvec(&self.matrix[0, 0], self.n_rows, self.n_columns, parameters, &self.predictor[0])
        if self.n_latent:
            self.weigh_nodes(parameters)
        return True

    cdef void weigh_nodes(self, const double* parameters) noexcept nogil:
        cdef const double* own = parameters + self.n_columns + self.n_latent + 1
        cdef int c, r = self.n_latent_columns
        cdef Py_ssize_t i, j
        cdef double mean, residual, constant
        for j in range(self.nodes.shape[0]):
            self.shift[j] = dot(&self.nodes[j, 0], parameters + self.n_columns, self.n_latent)
            self.log_prior[j] = self.log_rule[j]
        for c in range(self.n_latent):
            self.precision[c] = exp(-2 * own[r + c])
            constant = own[r + c] + log(2 * M_PI) / 2
            for i in range(self.n_rows):
                mean = dot(&self.latent_matrix[i, 0], own, r)
                for j in range(self.node_start[i], self.node_start[i + 1]):
                    residual = self.nodes[j, c] - mean - dot(&self.nodes[j, 0], own + r, c)
                    self.residual[j, c] = residual
                    self.log_prior[j] -= constant + residual * residual * self.precision[c] / 2
            own += r + c + 1

    cdef void evaluate(self, Py_ssize_t i, double offset, Terms* out) noexcept nogil:
        """Set the weighted value, e, ee and eee, and keep what `accumulate` needs."""
        cdef double eta = self.predictor[i] + offset, top = -INFINITY, total = 0, gap
        cdef Terms* last = &self.last
        cdef Terms* node
        cdef Py_ssize_t j, first, count
        if self.n_latent:
            first, count = self.node_start[i], self.node_start[i + 1] - self.node_start[i]
            node = <Terms*> &self.node_terms[0, 0]
            for j in range(count):
                terms_at(self, i, eta + self.shift[first + j], node + j)
                self.share[j] = node[j].value + self.log_prior[first + j]
                top = max(top, self.share[j])
            for j in range(count):
                self.share[j] = exp(self.share[j] - top)
                total += self.share[j]
            last.value, last.e, last.ee, last.eee = top + log(total), 0, 0, 0
            total = 1 / total
            for j in range(count):
                self.share[j] *= total
                last.e += self.share[j] * node[j].e
            for j in range(count):
                gap = node[j].e - last.e
                last.ee += self.share[j] * (node[j].ee + gap * gap)
                last.eee += self.share[j] * (node[j].eee + gap * (3 * node[j].ee + gap * gap))
        else:
            terms_at(self, i, eta, last)
        out.value, out.e = self.weight[i] * last.value, self.weight[i] * last.e
        out.ee, out.eee = self.weight[i] * last.ee, self.weight[i] * last.eee

    cdef double accumulate(self, Py_ssize_t i, double c0, double c1, double c2) noexcept nogil:
        """Add the derivatives of c0 value + c1 e + c2 ee, as last evaluated, to the row's own.

        Returns the derivative in the linear predictor.
        """
        cdef double* local = &self.local[i, 0]
        cdef double* own
        cdef const Terms* node = &self.last
        cdef double total = 0, gap, a, b, slope, score, share
        cdef Py_ssize_t j
        cdef int c
        c0, c1, c2 = c0 * self.weight[i], c1 * self.weight[i], c2 * self.weight[i]
        if not self.n_latent:
            total = c0 * node.e + c1 * node.ee + c2 * node.eee
            local[0] += total
            local[1] += c0 * node.t + c1 * node.et + c2 * node.eet
            return total
        node = <Terms*> &self.node_terms[0, 0]
        for j in range(self.node_start[i], self.node_start[i + 1]):
            share, gap = self.share[j - self.node_start[i]], node.e - self.last.e
            a = share * (c0 + c1 * gap + c2 * (node.ee + gap * gap - self.last.ee))
            b = share * (c1 + 2 * c2 * gap)
            slope = a * node.e + b * node.ee + share * c2 * node.eee
            total += slope
            local[1 + self.n_latent] += a * node.t + b * node.et + share * c2 * node.eet
            own = local + 2 + self.n_latent
            for c in range(self.n_latent):
                local[1 + c] += slope * self.nodes[j, c]
                score = a * self.residual[j, c] * self.precision[c]
                own[0] += score
                add_scaled(own + 1, score, &self.nodes[j, 0], c)
                own[1 + c] += score * self.residual[j, c] - a
                own += 2 + c
            node += 1
        local[0] += total
        return total

    cdef void collect(self, Py_ssize_t i, double* gradient) noexcept nogil:
        """Move what the row has accumulated into a gradient in the parameters."""
        cdef double* local = &self.local[i, 0]
        cdef int c
        add_scaled(gradient, local[0], &self.matrix[i, 0], self.n_columns)
        add_scaled(gradient + self.n_columns, 1, local + 1, self.n_latent + 1)
        gradient += self.n_columns + self.n_latent + 1
        local += self.n_latent + 2
        for c in range(self.n_latent):
            add_scaled(gradient, local[0], &self.latent_matrix[i, 0], self.n_latent_columns)
            add_scaled(gradient + self.n_latent_columns, 1, local + 1, c + 1)
            gradient += self.n_latent_columns + c + 1
            local += c + 2
        clear(&self.local[i, 0], self.n_local)

    cdef double add_gradient(self, double* offsets, double* gradient) noexcept nogil:
        """Return the log-likelihood, and replace each offset by the derivative in it."""
        cdef double total = 0, dispersion = 0, w
        cdef Terms terms
        cdef Terms block[BLOCK_ROWS]
        cdef Py_ssize_t i, start = 0
        cdef int count
        if self.n_latent:
            for i in range(self.n_rows):
                self.evaluate(i, offsets[i], &terms)
                total += terms.value
                offsets[i] = self.accumulate(i, 1, 0, 0)
                self.collect(i, gradient)
            return total
        while start < self.n_rows:
            count = <int> min(<Py_ssize_t> BLOCK_ROWS, self.n_rows - start)
            terms_of_block(self, start, count, offsets + start, 4, block)
            for i in range(count):
                w = self.weight[start + i]
                total += w * block[i].value
                dispersion += w * block[i].t
                offsets[start + i] = w * block[i].e
            start += count
        transposed_matvec(&self.matrix[0, 0], self.n_rows, self.n_columns, offsets, gradient)
        gradient[self.n_columns] = dispersion
        return total

    def set_parameters(self, const double[::1] parameters):
        """Tell whether the likelihood can be computed there."""
        return self.move_to(&parameters[0])

    def value_and_gradient(self):
        gradient = np.zeros(self.n_parameters)
        cdef double[::1] out = gradient, offsets = np.zeros(self.n_rows)
        cdef double total
        with nogil:
            total = self.add_gradient(&offsets[0], &out[0])
        return total, gradient

    def newton_terms(self):
        """Return the log-likelihood, gradient and information, without latent covariates."""
        cdef int p = self.n_columns, count, a, b, k, one = 1
        gradient, information = np.zeros(p + 1), np.zeros((p + 1, p + 1))
        cdef double[::1] first = gradient
        cdef double[:, ::1] second = information, block = np.empty((p, BLOCK_ROWS))
        cdef double[BLOCK_ROWS] e, ee, et, scaled, zeros
        cdef double total = 0, t = 0, tt = 0, w
        cdef Py_ssize_t start = 0
        cdef Terms terms[BLOCK_ROWS]
        with nogil:
            clear(zeros, BLOCK_ROWS)
            while start < self.n_rows:
                count = <int> min(<Py_ssize_t> BLOCK_ROWS, self.n_rows - start)
                terms_of_block(self, start, count, zeros, 6, terms)
                for k in range(count):
                    w = self.weight[start + k]
                    total += w * terms[k].value
                    t, tt = t + w * terms[k].t, tt + w * terms[k].tt
                    e[k], ee[k], et[k] = w * terms[k].e, w * terms[k].ee, w * terms[k].et
                # With few columns, dot products of a transposed block beat a matrix product.
                for a in range(p):
                    for k in range(count):
                        block[a, k] = self.matrix[start + k, a]
                        scaled[k] = ee[k] * block[a, k]
                    first[a] += ddot(&count, e, &one, &block[a, 0], &one)
                    second[a, p] -= ddot(&count, et, &one, &block[a, 0], &one)
                    for b in range(a + 1):
                        second[b, a] -= ddot(&count, scaled, &one, &block[b, 0], &one)
                start += count
            first[p], second[p, p] = t, -tt
            mirror_upper(&second[0, 0], p + 1)
        return total, gradient, information

    def offset_terms(self, const double[::1] offsets):
        """Return the log-likelihood, and each row's first three derivatives in its offset."""
        result = np.empty((3, self.n_rows))
        cdef double[:, ::1] out = result
        cdef double total = 0
        cdef Terms terms
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_rows):
                self.evaluate(i, offsets[i], &terms)
                total += terms.value
                out[0, i], out[1, i], out[2, i] = terms.e, terms.ee, terms.eee
        return total, result

    def differentiate(
        self,
        const double[::1] offsets,
        double c0,
        const double[::1] c1,
        const double[::1] c2,
        const Py_ssize_t[::1] cluster=None,
    ):
        """Differentiate c0 value + c1 e + c2 ee, adding what the rows had accumulated.

        Returns the gradient in the parameters, a row per cluster, and that in each offset.
        """
        cdef bint is_clustered = cluster is not None
        gradient = np.zeros((np.max(cluster) + 1 if is_clustered else 1, self.n_parameters))
        slopes = np.empty(self.n_rows)
        cdef double[:, ::1] out = gradient
        cdef double[::1] slope = slopes
        cdef Terms terms
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_rows):
                self.evaluate(i, offsets[i], &terms)
                slope[i] = self.accumulate(i, c0, c1[i], c2[i])
                self.collect(i, &out[cluster[i] if is_clustered else 0, 0])
        return gradient, slopes


cdef void assign_tables(TiterRows rows, double uses) noexcept nogil:
    """Tabulate the open intervals and the commonest width, where enough rows share them."""
    cdef Py_ssize_t i, lead = 0
    cdef Py_ssize_t counts[4]
    cdef double width, step = 1
    cdef int table
    counts[:] = [0, 0, 0, 0]
    for i in range(rows.n_rows):  # the Boyer-Moore majority vote
        width = rows.upper[i] - rows.lower[i]
        if 0 < width < INFINITY:
            if not lead:
                step = width
            lead += 1 if fabs(width - step) < 1e-12 else -1
    for i in range(rows.n_rows):
        if isinf(rows.lower[i]):
            table, rows.anchor[i] = BELOW, rows.upper[i]
        elif isinf(rows.upper[i]):
            table, rows.anchor[i] = ABOVE, rows.lower[i]
        else:
            table = STEP if fabs(rows.upper[i] - rows.lower[i] - step) < 1e-12 else UNTABULATED
            rows.anchor[i] = (rows.lower[i] + rows.upper[i]) / 2
        rows.table_of[i] = table
        counts[table] += 1
    for i in range(rows.n_rows):
        table = rows.table_of[i]
        if table == UNTABULATED or counts[table] * uses < TABLE_COST * rows.fineness:
            rows.anchor[i] = INFINITY  # beyond every table
    rows.tables.below[:] = [-INFINITY, 0, -step / 2]
    rows.tables.above[:] = [0, INFINITY, step / 2]

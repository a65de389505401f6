"""The best single split of a column, and the dealing of survival outcomes to subjects."""
import numpy as np

from libc.math cimport INFINITY, NAN, log


cdef inline double fit_of_group(double total, double exposure, bint deviance) noexcept nogil:
    """The part of the log-likelihood, or of minus the squared error, that a split can change."""
    if not deviance:
        return total * total / exposure
    return 2 * total * log(total / exposure) if total > 0 and exposure > 0 else 0


cdef inline bint may_beat(
    double best, double low_total, double low_exposure, double total, double exposure
) noexcept nogil:
    """The fall in deviance is at most twice Pearson's statistic, which needs no logarithm."""
    cdef double gap = low_total * exposure - total * low_exposure
    return 2 * gap * gap >= best * total * low_exposure * (exposure - low_exposure)


def best_splits(
    const double[:, ::1] ordered,
    const Py_ssize_t[:, ::1] order,
    const double[::1] count,
    const double[::1] response,
    const double[::1] exposure,
    double min_count,
    bint deviance,
):
    """Return each column's cutoff, or NaN, and the fall in Poisson deviance or squared error.

    Row k of `ordered` is column k sorted, and `order` names the subject at each place. A subject
    counts `count` times, which `response` and `exposure` already allow for.
    """
    cdef Py_ssize_t n = ordered.shape[1], k, i, subject
    cdef double[:, ::1] out = np.full((2, ordered.shape[0]), NAN)
    cdef double all_count = 0, all_response = 0, all_exposure = 0
    cdef double low_count, low_response, low_exposure, value, previous, fit, best, whole, middle
    with nogil:
        for i in range(n):
            all_count += count[i]
            all_response += response[i]
            all_exposure += exposure[i]
        whole = fit_of_group(all_response, all_exposure, deviance)
        for k in range(ordered.shape[0]):
            low_count = low_response = low_exposure = 0
            best, previous = -1, -INFINITY
            for i in range(n):
                subject, value = order[k, i], ordered[k, i]
                if count[subject] == 0:
                    continue
                if all_count - low_count < min_count:
                    break
                if low_count >= min_count and value > previous and (
                    not deviance
                    or may_beat(best, low_response, low_exposure, all_response, all_exposure)
                ):
                    fit = (
                        fit_of_group(low_response, low_exposure, deviance)
                        + fit_of_group(
                            all_response - low_response, all_exposure - low_exposure, deviance
                        )
                        - whole
                    )
                    # Of splits that are equal but for rounding, the lowest is kept.
                    if fit > best * (1 + 1e-10) + 1e-12:
                        best, middle = max(fit, 0), previous / 2 + value / 2
                        out[0, k] = middle if middle > previous else value
                        out[1, k] = best
                low_count += count[subject]
                low_response += response[subject]
                low_exposure += exposure[subject]
                previous = value
    return out.base


def deal_outcomes(
    const unsigned char[::1] event,
    const Py_ssize_t[::1] failing_order,
    const Py_ssize_t[::1] leaving_order,
):
    """Give each outcome, earliest first, to the next subject of its queue who still has none."""
    cdef Py_ssize_t n = event.shape[0], i, failing = 0, leaving = 0
    cdef Py_ssize_t[::1] dealt = np.full(n, -1, np.intp)
    with nogil:
        for i in range(n):
            if event[i]:
                while dealt[failing_order[failing]] >= 0:
                    failing += 1
                dealt[failing_order[failing]] = i
            else:
                while dealt[leaving_order[leaving]] >= 0:
                    leaving += 1
                dealt[leaving_order[leaving]] = i
    return dealt.base

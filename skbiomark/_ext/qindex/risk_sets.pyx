"""Where the risk sets of a survival outcome end."""
import numpy as np


def find_risk_sets(const double[::1] time, const unsigned char[::1] event):
    """Return, for each distinct time of an event, its first event's row and the row past its last.

    Rows come by falling time, and censored first within a time.
    """
    cdef Py_ssize_t n = time.shape[0], i, count = 0
    cdef Py_ssize_t[:, ::1] bounds = np.empty((2, n), np.intp)
    with nogil:
        for i in range(n):
            if not event[i]:
                continue
            if i == 0 or not event[i - 1] or time[i - 1] != time[i]:
                bounds[0, count] = i
                count += 1
            bounds[1, count - 1] = i + 1
    return bounds.base[0, :count], bounds.base[1, :count]

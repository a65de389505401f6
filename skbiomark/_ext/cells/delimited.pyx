"""Read chosen fields of plain delimited lines, in one pass.

Digits are taken eight at a time, and numbers are correctly rounded: by one exact division or
product where that is possible, and otherwise by Eisel and Lemire's product with 128 bits of a
power of five. Anything unusual ends the reading, and is left to the caller's tolerant path.
"""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

cdef extern from *:
    """
    #if defined(_MSC_VER)
    #include <intrin.h>
    static int lowest_bit(uint64_t x) { unsigned long at; _BitScanForward64(&at, x); return at; }
    static int highest_bit(uint64_t x) { unsigned long at; _BitScanReverse64(&at, x); return at; }
    #define high_product __umulh
    #else
    #define lowest_bit __builtin_ctzll
    #define highest_bit(x) (63 - __builtin_clzll(x))
    #define high_product(a, b) ((uint64_t)(((unsigned __int128)(a) * (b)) >> 64))
    #endif
    #if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    #define little_endian __builtin_bswap64
    #else
    #define little_endian(x) (x)
    #endif
    #define in_each_byte(byte) (0x0101010101010101ULL * (byte))
    """
    int lowest_bit(uint64_t x) noexcept nogil
    int highest_bit(uint64_t x) noexcept nogil
    uint64_t high_product(uint64_t a, uint64_t b) noexcept nogil
    uint64_t little_endian(uint64_t x) noexcept nogil
    uint64_t in_each_byte(uint8_t byte) noexcept nogil

cdef enum:
    MAX_DIGITS = 19  # these fit in 64 bits
    MAX_EXACT_POWER = 22  # of ten, in a double
    MAX_POWER = 280  # with any digits, the number stays finite and normal
    SKIP = 0
    NUMBER = 1
    TEXT = 2

ctypedef const uint8_t* Cursor

cdef union DoubleBits:
    double value
    uint64_t bits

cdef struct Syntax:
    Cursor end  # holds a 0, as every bytes object's does
    uint8_t delimiter
    uint8_t decimal
    bint has_fractions
    bint has_bare_fractions  # a comma that separates fields is a decimal mark only inside quotes
    Cursor missing  # each spelling follows its length, and a length of 0 ends them

cdef struct Column:
    int kind
    int64_t next_read  # the first field from here on that is wanted, or else the line's last
    double* numbers
    # For text: the start and stop of each run of equal fields, and the run of each row.
    int32_t* bounds
    int32_t* runs
    int32_t n_runs

cdef uint64_t[9] WHOLE_POWERS
cdef double[MAX_EXACT_POWER + 1] EXACT_POWERS
cdef uint64_t[2 * MAX_POWER + 1] FIVES_HIGH, FIVES_LOW


def _fill_tables():
    for power in range(9):
        WHOLE_POWERS[power] = int(f"1{'0' * power}")
    for power in range(MAX_EXACT_POWER + 1):
        EXACT_POWERS[power] = float(f"1e{power}")
    one = five = int("1")  # Python's unbounded integers
    for power in range(MAX_POWER + 1):
        width = five.bit_length()
        # A reciprocal is rounded up while the power of five fits in 64 bits, and down after that.
        reciprocal = (one << width + 127) // five + (width <= 64)
        if power:
            FIVES_HIGH[MAX_POWER - power], FIVES_LOW[MAX_POWER - power] = divmod(
                reciprocal, one << 64
            )
        FIVES_HIGH[MAX_POWER + power], FIVES_LOW[MAX_POWER + power] = divmod(
            (five << 128) >> width, one << 64
        )
        five *= 5


_fill_tables()


cdef inline uint64_t next_eight(Cursor at, Cursor end) noexcept nogil:
    """The first byte is the lowest. Those past the end read as line feeds."""
    cdef uint64_t word = in_each_byte(c"\n")
    if end - at >= 8:
        memcpy(&word, at, 8)
    else:
        memcpy(&word, at, end - at)
    return little_endian(word)


cdef inline uint64_t first_match(uint64_t word, uint8_t byte) noexcept nogil:
    """The lowest set bit, if any, lies in the first byte that matches."""
    word ^= in_each_byte(byte)
    return (word - in_each_byte(1)) & ~word & in_each_byte(0x80)


cdef inline Cursor find_either(Cursor at, Cursor end, uint8_t byte) noexcept nogil:
    """Return the first `byte` or line end."""
    cdef uint64_t word, found
    while True:
        word = next_eight(at, end)
        found = first_match(word, byte) | first_match(word, c"\n") | first_match(word, c"\r")
        if found:
            return at + (lowest_bit(found) >> 3)
        at += 8


cdef inline Cursor take_field(
    Cursor at, const Syntax* syntax, Cursor* start, Cursor* stop
) noexcept nogil:
    """Find a field's content. Return what follows it, or NULL if its quote is left open."""
    if at[0] != c'"':
        start[0], stop[0] = at, find_either(at, syntax.end, syntax.delimiter)
        return stop[0]
    start[0] = at + 1
    while at[0] == c'"':  # a doubled quote does not end it
        at = find_either(at + 1, syntax.end, c'"')
        if at[0] != c'"':
            return NULL
        at += 1
    stop[0] = at - 1
    return at


cdef inline Cursor pass_fields(
    Cursor at, const Syntax* syntax, int64_t* field, int64_t limit
) noexcept nogil:
    """Pass over plain fields by counting delimiters. Return the start of one before `limit`."""
    cdef Cursor first = at
    cdef uint64_t word, low_bits = in_each_byte(0x7F)
    cdef int64_t reached = field[0], count
    while True:
        word = next_eight(at, syntax.end)
        if first_match(word, c'"') | first_match(word, c"\n") | first_match(word, c"\r"):
            break
        word ^= in_each_byte(syntax.delimiter)
        word = ~(((word & low_bits) + low_bits) | word | low_bits)  # the top bit of each match
        count = ((word >> 7) * in_each_byte(1)) >> 56
        if reached + count >= limit:
            break
        reached += count
        at += 8
    while at > first and (at - 1)[0] != syntax.delimiter:
        at -= 1
    field[0] = reached
    return at


cdef inline uint64_t eight_digits(uint64_t digits) noexcept nogil:
    """Join neighbouring digits into pairs, the pairs into fours, and the fours into one number."""
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FFULL
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFFULL
    return (digits * 10000 + (digits >> 32)) & 0xFFFFFFFFULL


cdef inline Cursor take_digits(Cursor at, Cursor end, uint64_t* number) noexcept nogil:
    """Append the digits to `number`, which wraps around if they are too many."""
    cdef uint64_t digits, others
    cdef int count
    while True:
        digits = next_eight(at, end) ^ in_each_byte(c"0")
        others = ((digits + in_each_byte(0x80 - 10)) | digits) & in_each_byte(0x80)
        if others:
            count = lowest_bit(others) >> 3
            digits = (digits << 8) << (56 - 8 * count)  # one shift of 64 is undefined
            number[0] = number[0] * WHOLE_POWERS[count] + eight_digits(digits)
            return at + count
        number[0] = number[0] * WHOLE_POWERS[8] + eight_digits(digits)
        at += 8


cdef inline double nearest_double(uint64_t digits, int64_t power) noexcept nogil:
    """Return digits * 10 ** power, rounded to even."""
    if digits <= 1ULL << 53 and -MAX_EXACT_POWER <= power <= MAX_EXACT_POWER:
        if power <= 0:
            return <double><int64_t>digits / EXACT_POWERS[-power]
        return <double><int64_t>digits * EXACT_POWERS[power]
    if digits == 0:
        return 0
    cdef int top = highest_bit(digits)
    digits <<= 63 - top
    cdef uint64_t carried = high_product(digits, FIVES_LOW[MAX_POWER + power])
    cdef uint64_t low = digits * FIVES_HIGH[MAX_POWER + power]
    cdef uint64_t high = high_product(digits, FIVES_HIGH[MAX_POWER + power])
    if high & 0x1FF == 0x1FF:  # only then can the lower word reach the bits that are kept
        low += carried
        high += low < carried
    cdef int is_long = <int>(high >> 63)
    cdef uint64_t mantissa = high >> (9 + is_long)  # 53 bits, and one to round by
    if low <= 1 and -4 <= power <= 23 and mantissa & 3 == 1 and mantissa << (9 + is_long) == high:
        mantissa -= 1  # an exact tie, which only these powers allow
    cdef int64_t exponent = ((217706 * power) >> 16) + top + is_long  # 217706 / 2 ** 16 is log2(10)
    cdef DoubleBits result
    # The mantissa's leading bit, and any carry from rounding, add to the exponent.
    result.bits = (<uint64_t>(exponent + 1022) << 52) + ((mantissa + 1) >> 1)
    return result.value


cdef inline bint fits(Cursor at, Cursor stop, int64_t n_digits, uint8_t decimal) noexcept nogil:
    while n_digits > MAX_DIGITS and at < stop and (at[0] == c"0" or at[0] == decimal):
        n_digits -= at[0] == c"0"
        at += 1
    return n_digits <= MAX_DIGITS


cdef inline Cursor take_number(
    Cursor at, const Syntax* syntax, bint has_fractions, double* value
) noexcept nogil:
    """Return what follows the number, or NULL if there is none that can be read exactly."""
    cdef bint is_negative = False
    cdef uint64_t digits = 0, exponent = 0
    cdef int64_t power = 0, n_digits, sign
    cdef Cursor first, mark
    if at[0] == c"-":
        is_negative = True
        at += 1
    first = at
    at = take_digits(at, syntax.end, &digits)
    n_digits = at - first
    if at[0] == syntax.decimal and has_fractions:
        mark = at + 1
        at = take_digits(mark, syntax.end, &digits)
        power = mark - at
        n_digits -= power
    if n_digits == 0 or not fits(first, at, n_digits, syntax.decimal):
        return NULL
    if at[0] | 0x20 == c"e":
        sign = -1 if at[1] == c"-" else 1
        mark = at + 1 + (at[1] == c"-" or at[1] == c"+")
        at = take_digits(mark, syntax.end, &exponent)
        if not 1 <= at - mark <= 3:
            return NULL
        power += sign * <int64_t>exponent
    if not -MAX_POWER <= power <= MAX_POWER:
        return NULL
    value[0] = -nearest_double(digits, power) if is_negative else nearest_double(digits, power)
    return at


cdef Cursor take_dressed_number(Cursor at, const Syntax* syntax, double* value) noexcept nogil:
    """Read a number in quotes or between spaces, or a word for a missing one."""
    cdef Cursor start, stop, spelling = syntax.missing
    cdef bint has_fractions = syntax.has_fractions if at[0] == c'"' else syntax.has_bare_fractions
    at = take_field(at, syntax, &start, &stop)
    if at == NULL:
        return NULL
    while start < stop and start[0] == c" ":
        start += 1
    while start < stop and (stop - 1)[0] == c" ":
        stop -= 1
    value[0] = NAN
    if start == stop or take_number(start, syntax, has_fractions, value) == stop:
        return at
    value[0] = NAN
    while spelling[0]:
        if spelling[0] == stop - start and memcmp(start, spelling + 1, spelling[0]) == 0:
            return at
        spelling += 1 + spelling[0]
    return NULL


cdef inline Cursor take_text(
    Cursor at, Cursor chunk, const Syntax* syntax, Column* column, int64_t row
) noexcept nogil:
    cdef Cursor start, stop
    cdef int32_t* new = column.bounds + 2 * column.n_runs
    at = take_field(at, syntax, &start, &stop)
    if at == NULL:
        return NULL
    cdef int64_t size = stop - start
    cdef const int32_t* last = new - 2 if row else NULL
    if not last or last[1] - last[0] != size or memcmp(chunk + last[0], start, size):
        if at != stop and memchr(start, c'"', size):
            return NULL
        new[0], new[1] = <int32_t>(start - chunk), <int32_t>(stop - chunk)
        column.n_runs += 1
    column.runs[row] = column.n_runs - 1
    return at


cdef inline bint ends_line(Cursor at, const Syntax* syntax) noexcept nogil:
    return at[0] == c"\n" or at[0] == c"\r" or at == syntax.end


cdef int64_t take_rows(
    Cursor chunk, Syntax syntax, Column* columns, int64_t width, int64_t most_rows
) noexcept nogil:
    """Return the number of rows, or -1 if a line is not plain."""
    cdef Cursor at = chunk, after, start, stop
    cdef int64_t row = 0, field, last = width - 1
    cdef Column* column
    while at < syntax.end:
        if ends_line(at, &syntax):
            at += 1
            continue
        if row == most_rows:
            return -1
        field = 0
        while field < width:
            column = columns + field
            if column.kind == NUMBER:
                after = take_number(at, &syntax, syntax.has_bare_fractions, column.numbers + row)
                if after == NULL or not (after[0] == syntax.delimiter or ends_line(after, &syntax)):
                    after = take_dressed_number(at, &syntax, column.numbers + row)
            elif column.kind == TEXT:
                after = take_text(at, chunk, &syntax, column, row)
            else:
                if column.next_read - field > 2:
                    at = pass_fields(at, &syntax, &field, column.next_read)
                after = take_field(at, &syntax, &start, &stop)
            if after == NULL:
                return -1
            if after[0] != syntax.delimiter if field < last else not ends_line(after, &syntax):
                return -1
            at = after + (after < syntax.end)
            field += 1
        row += 1
    return row


cdef int64_t count_bytes(Cursor chunk, int64_t size, uint8_t byte) noexcept nogil:
    cdef int64_t total = 0, block, i
    cdef uint8_t count  # a narrow sum is vectorised best
    for block in range(size // 128):
        count = 0
        for i in range(128):
            count += 1 if chunk[128 * block + i] == byte else 0
        total += count
    for i in range(size - size % 128, size):
        total += chunk[i] == byte
    return total


cdef tuple gathered_text(Cursor chunk, const int32_t[::1] bounds, int64_t n_runs):
    offsets = np.zeros(n_runs + 1, np.int32)
    np.cumsum(np.subtract(bounds[1 : 2 * n_runs : 2], bounds[: 2 * n_runs : 2]), out=offsets[1:])
    content = np.empty(offsets[n_runs] + 1, np.uint8)
    cdef int32_t[::1] places = offsets
    cdef uint8_t[::1] out = content
    cdef int64_t run
    with nogil:
        for run in range(n_runs):
            memcpy(&out[places[run]], chunk + bounds[2 * run], places[run + 1] - places[run])
    return offsets, content


def read_fields(bytes chunk, int64_t width, numbers, texts, str delimiter, decimal, missing):
    """Read lines of `width` fields, or return None if any line is not plain.

    `numbers` and `texts` list the positions of the wanted fields. The result has a float64 array
    for each of the former. For each of the latter it has the offsets and bytes of the runs of equal
    fields, and the run of each row. With `decimal=None` only whole numbers are plain. `missing`
    lists the ASCII words that stand for NaN. The chunk is under 2 GB.
    """
    cdef bytes spellings = "".join([chr(len(word)) + word for word in missing if word]).encode()
    cdef Cursor start = chunk
    cdef int64_t size = len(chunk), n_rows, i
    cdef Syntax syntax = Syntax(
        end=start + size,
        delimiter=ord(delimiter),
        decimal=ord(decimal or "."),
        has_fractions=decimal is not None,
        has_bare_fractions=decimal is not None and ord(decimal) != ord(delimiter),
        missing=spellings,
    )
    with nogil:
        n_rows = count_bytes(start, size, c"\n") or count_bytes(start, size, c"\r")
    n_rows = min(n_rows, size // width) + 1

    values = np.empty((len(numbers), n_rows))
    runs = np.empty((len(texts), n_rows), np.int32)
    cdef double[:, ::1] value_view = values
    cdef int32_t[:, ::1] run_view = runs, bounds = np.empty((len(texts), 2 * n_rows), np.int32)
    cdef uint8_t[::1] column_bytes = np.zeros(width * sizeof(Column), np.uint8)
    cdef Column* columns = <Column*>&column_bytes[0]
    for i, field in enumerate(numbers):
        columns[field] = Column(NUMBER, field, &value_view[i, 0], NULL, NULL, 0)
    for i, field in enumerate(texts):
        columns[field] = Column(TEXT, field, NULL, &bounds[i, 0], &run_view[i, 0], 0)
    columns[width - 1].next_read = width - 1
    for i in reversed(range(width - 1)):
        if columns[i].kind == SKIP:
            columns[i].next_read = columns[i + 1].next_read
    with nogil:
        n_rows = take_rows(start, syntax, columns, width, n_rows)
    if n_rows < 0:
        return None
    return list(values[:, :n_rows]), [
        (*gathered_text(start, bounds[i], columns[field].n_runs), runs[i, :n_rows])
        for i, field in enumerate(texts)
    ]

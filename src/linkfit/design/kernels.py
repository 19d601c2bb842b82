"""The compiled loops of the coded design: gathers, scatters and histograms, and no statistics.

A dense column is passed as the address of its first value, so that the user's columns are read
where they lie; address 0 stands for a column of ones. `start` is the block's first row. The
strands' tables are stacked as one matrix in compressed rows, `table`, in which strand s has the
rows from `first[s]`. All kernels share this file because Numba's cache watches only one.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic

from linkfit.data.table import Array

Table = tuple[Array, Array, Array]  # row starts, columns, values


def kernel(function: Callable[..., Any]) -> Any:
    """Compile without the GIL, letting sums be reordered for SIMD but keeping NaN and infinity."""
    options: Any = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return numba.njit(**options)(function)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    kind = numba.types.CPointer(numba.float64)

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(address), lower


@kernel
def _column(address: int, start: int, rows: int) -> Array:
    return numba.carray(_pointer(address + 8 * start), rows)  # type: ignore[call-arg]


@kernel
def _times(v: Array, address: int, start: int, scratch: Array) -> Array:
    """v times a column."""
    if address == 0:
        return v
    x = _column(address, start, len(v))
    for i in range(len(v)):
        scratch[i] = v[i] * x[i]
    return scratch


@kernel
def add_columns(addresses: Array, start: int, b: Array, out: Array) -> None:
    """out += X b, four columns at a time: as many streams as keep memory busy."""
    n, last = len(out), len(addresses) - 1
    for j in range(0, last + 1, 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        x0, x1 = _column(addresses[j], start, n), _column(addresses[j1], start, n)
        x2, x3 = _column(addresses[j2], start, n), _column(addresses[j3], start, n)
        b0, b1, b2, b3 = b[j], b[j1] * (j1 > j), b[j2] * (j2 > j1), b[j3] * (j3 > j2)
        for i in range(n):
            out[i] += b0 * x0[i] + b1 * x1[i] + b2 * x2[i] + b3 * x3[i]


@kernel
def dot_columns(addresses: Array, start: int, v: Array, out: Array) -> None:
    """out = X' v."""
    n, last = len(v), len(addresses) - 1
    for j in range(0, last + 1, 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        x0, x1 = _column(addresses[j], start, n), _column(addresses[j1], start, n)
        x2, x3 = _column(addresses[j2], start, n), _column(addresses[j3], start, n)
        s0 = s1 = s2 = s3 = 0.0
        for i in range(n):
            s0 += v[i] * x0[i]
            s1 += v[i] * x1[i]
            s2 += v[i] * x2[i]
            s3 += v[i] * x3[i]
        out[j], out[j1], out[j2], out[j3] = s0, s1, s2, s3


@kernel
def pack(addresses: Array, start: int, scale: Array, out: Array) -> None:
    """Row j of `out` becomes column j times `scale`, ready for BLAS."""
    for j in range(len(addresses)):
        row = out[j]
        x = _times(scale, addresses[j], start, row)
        if addresses[j] == 0:
            for i in range(len(scale)):
                row[i] = x[i]


@kernel
def add_lookups(
    codes: Array, by: Array, first: Array, start: int, lookup: Array, out: Array
) -> None:
    """out += each strand's looked-up value, times its column `by`."""
    n = len(out)
    for s in range(len(by)):
        code, own = codes[s, start : start + n], lookup[first[s] :]
        if by[s] == 0:
            for i in range(n):
                out[i] += own[code[i]]
        else:
            x = _column(by[s], start, n)
            for i in range(n):
                out[i] += own[code[i]] * x[i]


@kernel
def totals(
    codes: Array, by: Array, first: Array, start: int, v: Array, scratch: Array, out: Array
) -> None:
    """out += the sum of v, times the strand's column, for each code."""
    for s in range(len(by)):
        code, own = codes[s, start : start + len(v)], out[first[s] :]
        u = _times(v, by[s], start, scratch)
        for i in range(len(v)):
            own[code[i]] += u[i]


@kernel
def cross_totals(
    codes: Array,
    by: Array,
    first: Array,
    addresses: Array,
    start: int,
    w: Array,
    scratch: Array,
    out: Array,
) -> None:
    """out[j // 4, code, j % 4] += the sum of w times the strand's column and dense column j."""
    n, last = len(w), len(addresses) - 1
    for s in range(len(by)):
        code, u = codes[s, start : start + n], _times(w, by[s], start, scratch)
        for j in range(0, last + 1, 4):
            j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            x0, x1 = _column(addresses[j], start, n), _column(addresses[j1], start, n)
            x2, x3 = _column(addresses[j2], start, n), _column(addresses[j3], start, n)
            own = out[j // 4, first[s] :]
            for i in range(n):
                c, a0, a1, a2, a3 = code[i], u[i] * x0[i], u[i] * x1[i], u[i] * x2[i], u[i] * x3[i]
                own[c, 0] += a0
                own[c, 1] += a1
                own[c, 2] += a2
                own[c, 3] += a3


@kernel
def pair_histogram(a: Array, b: Array, w: Array, out: Array) -> None:
    """out[a, b] += w."""
    for i in range(len(w)):
        out[a[i], b[i]] += w[i]


@kernel
def pair_lookup(a: Array, b: Array, table: Array, out: Array) -> None:
    """out += table[a, b]."""
    for i in range(len(out)):
        out[i] += table[a[i], b[i]]


@kernel
def group_totals(code: Array, groups: Array, v: Array, table: Table, out: Array) -> None:
    """out[group] += v times the code's row of the table, for the groups that `out` has."""
    starts, columns, values = table
    for i in range(len(v)):
        if 0 <= groups[i] < len(out):
            for k in range(starts[code[i]], starts[code[i] + 1]):
                out[groups[i], columns[k]] += v[i] * values[k]


@kernel
def add_columns_each(addresses: Array, b: Array, out: Array) -> None:
    """out += b X'. Each group of columns is read from memory once for all the rows of b."""
    for j in range(0, len(addresses), 4):
        for m in range(len(b)):
            add_columns(addresses[j : j + 4], 0, b[m, j : j + 4], out[m])


@kernel
def dot_columns_each(addresses: Array, v: Array, out: Array) -> None:
    """out = v X, in tiles of four by four. For few rows of v, BLAS spends longer on copying X."""
    n, last, top = v.shape[1], len(addresses) - 1, len(v) - 1
    for j in range(0, last + 1, 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        x0, x1 = _column(addresses[j], 0, n), _column(addresses[j1], 0, n)
        x2, x3 = _column(addresses[j2], 0, n), _column(addresses[j3], 0, n)
        for m in range(0, top + 1, 4):
            m1, m2, m3 = min(m + 1, top), min(m + 2, top), min(m + 3, top)
            p, q, r, s = v[m], v[m1], v[m2], v[m3]
            p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = s0 = s1 = s2 = s3 = 0.0
            for i in range(n):
                a, b, c, d = x0[i], x1[i], x2[i], x3[i]
                p0, p1, p2, p3 = p0 + p[i] * a, p1 + p[i] * b, p2 + p[i] * c, p3 + p[i] * d
                q0, q1, q2, q3 = q0 + q[i] * a, q1 + q[i] * b, q2 + q[i] * c, q3 + q[i] * d
                r0, r1, r2, r3 = r0 + r[i] * a, r1 + r[i] * b, r2 + r[i] * c, r3 + r[i] * d
                s0, s1, s2, s3 = s0 + s[i] * a, s1 + s[i] * b, s2 + s[i] * c, s3 + s[i] * d
            out[m, j], out[m, j1], out[m, j2], out[m, j3] = p0, p1, p2, p3
            out[m1, j], out[m1, j1], out[m1, j2], out[m1, j3] = q0, q1, q2, q3
            out[m2, j], out[m2, j1], out[m2, j2], out[m2, j3] = r0, r1, r2, r3
            out[m3, j], out[m3, j1], out[m3, j2], out[m3, j3] = s0, s1, s2, s3

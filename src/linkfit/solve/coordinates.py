"""The compiled loops that minimise a quadratic plus an L1 penalty.

Coordinate descent chooses which coordinates leave zero. Those that have are then solved for
exactly, as in Osborne, Presnell and Turlach (2000), so that correlated columns cost no more sweeps.

The quadratic's matrix is `base + sum(sign * outer(u, u)) + diag(ridge)`. `factor[:k, :k]` is its
upper Cholesky factor on the k coordinates `order[:k]`.
"""

import numpy as np

from linkfit.data.table import Array
from linkfit.design.kernels import kernel

Matrix = tuple[Array, Array, Array, Array]  # base, the rows u, their signs, ridge

# The least pivot, relative to its diagonal. A dependent column gets this one, and the long step
# that results ends where some coordinate reaches zero.
LEAST_PIVOT = 1e-12
# A gradient must pass its threshold by this share to enter: at a tie, rounding would decide.
TIE = 1e-9
MAX_SWEEPS = 200


@kernel
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _add(scale: float, x: Array, out: Array) -> None:
    for i in range(len(x)):
        out[i] += scale * x[i]


@kernel
def add_product(matrix: Matrix, x: Array, out: Array) -> None:
    """out += matrix x, reading only the rows where x is not zero."""
    base, updates, signs, ridge = matrix
    for j in range(len(x)):
        if x[j] != 0:
            _add(x[j], base[j], out)
            out[j] += ridge[j] * x[j]
    for m in range(len(signs)):
        _add(signs[m] * _dot(updates[m], x), updates[m], out)


@kernel
def _row(matrix: Matrix, j: int) -> Array:
    base, updates, signs, ridge = matrix
    row = base[j].copy()
    row[j] += ridge[j]
    for m in range(len(signs)):
        _add(signs[m] * updates[m, j], updates[m], row)
    return row


@kernel
def _forward(factor: Array, x: Array) -> None:
    """x = inverse(factor') x."""
    k = len(x)
    for i in range(k):
        x[i] /= factor[i, i]
        _add(-x[i], factor[i, i + 1 : k], x[i + 1 :])


@kernel
def _backward(factor: Array, x: Array) -> None:
    """x = inverse(factor) x."""
    k = len(x)
    for i in range(k - 1, -1, -1):
        x[i] = (x[i] - _dot(factor[i, i + 1 : k], x[i + 1 :])) / factor[i, i]


@kernel
def append(factor: Array, order: Array, k: int, j: int, row: Array) -> None:
    """Give the factor coordinate j, whose row of the matrix this is, as its last."""
    column = np.empty(k)
    for i in range(k):
        column[i] = row[order[i]]
    _forward(factor, column)
    for i in range(k):
        factor[i, k] = column[i]
    factor[k, k] = np.sqrt(max(abs(row[j] - _dot(column, column)), LEAST_PIVOT * row[j]))
    order[k] = j


@kernel
def _remove(factor: Array, order: Array, k: int, gone: int, z: Array) -> None:
    """Take out a coordinate by Givens rotations, which also turn z = inverse(factor') r."""
    for i in range(gone):
        row = factor[i, gone:k]
        for m in range(len(row) - 1):
            row[m] = row[m + 1]
    spare, last = factor[gone, gone + 1 : k].copy(), z[gone]
    for i in range(gone, k - 1):
        lower, upper, rest = factor[i + 1, i + 1 : k], factor[i, i : k - 1], spare[i - gone :]
        length = np.hypot(lower[0], rest[0])
        c, s = lower[0] / length, rest[0] / length
        for m in range(len(lower)):
            upper[m], rest[m] = c * lower[m] + s * rest[m], c * rest[m] - s * lower[m]
        z[i], last = c * z[i + 1] + s * last, c * last - s * z[i + 1]
        order[i] = order[i + 1]


@kernel
def exchange(factor: Array, plus: Array, minus: Array) -> bool:
    """Add outer(plus) to the factored matrix and take outer(minus) off, if it stays definite."""
    k = len(plus)
    for i in range(k):
        row, p, q = factor[i, i:k], plus[i:], minus[i:]
        grown = np.hypot(row[0], p[0])
        c, s, t = row[0] / grown, p[0] / grown, q[0] / grown
        if not 1 - t * t > LEAST_PIVOT:
            return False
        d = np.sqrt(1 - t * t)
        inverse = 1 / d
        for m in range(len(row)):
            turned = (c * row[m] + s * p[m] - t * q[m]) * inverse
            row[m], p[m], q[m] = turned, c * p[m] - s * row[m], d * q[m] - t * turned
    return True


@kernel
def _solve_face(factor: Array, order: Array, k: int, l1: Array, x: Array, slope: Array) -> int:
    """Minimise over the factor's coordinates, dropping each that reaches zero on the way."""
    z = np.empty(k)
    for i in range(k):
        z[i] = -slope[order[i]] - l1[order[i]] * np.sign(x[order[i]])
    _forward(factor, z)
    while True:
        step = z[:k].copy()
        _backward(factor, step)
        share, first = 1.0, -1
        for i in range(k):
            j = order[i]
            if l1[j] > 0 and x[j] * (x[j] + share * step[i]) <= 0:
                share, first = (-x[j] / step[i] if x[j] else 0.0), i
        for i in range(k):
            x[order[i]] += share * step[i]
            z[i] *= 1 - share
        if first < 0:
            return k
        x[order[first]] = 0
        _remove(factor, order, k, first, z)
        k -= 1


@kernel
def _sweep(
    matrix: Matrix, factor: Array, order: Array, k: int, l1: Array, x: Array, slope: Array
) -> int:
    """Coordinate descent over those at zero, steepest first. Each that moves joins the factor."""
    excess = np.abs(slope) - l1 * (1 + TIE)
    for i in range(k):
        excess[order[i]] = 0
    while k < len(factor):
        j = np.argmax(excess / (l1 + np.abs(slope) + 1e-300))
        if not excess[j] > 0:
            break
        excess[j] = 0
        if abs(slope[j]) > l1[j] * (1 + TIE) and matrix[0][j, j] > 0:
            row = _row(matrix, j)
            x[j] = (l1[j] * np.sign(slope[j]) - slope[j]) / row[j]
            _add(x[j], row, slope)
            append(factor, order, k, j, row)
            k += 1
    return k


@kernel
def minimise(
    matrix: Matrix, factor: Array, order: Array, k: int, l1: Array, x: Array, slope: Array
) -> int:
    """Move x, at which the quadratic has this slope, to the minimum. Gives the factor's size."""
    for _ in range(MAX_SWEEPS):
        before = x.copy()
        k = _solve_face(factor, order, k, l1, x, slope)
        add_product(matrix, x - before, slope)
        solved, k = k, _sweep(matrix, factor, order, k, l1, x, slope)
        if k == solved:
            break
    return k

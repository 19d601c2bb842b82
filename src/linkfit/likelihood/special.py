"""Special functions in forms that do not cancel (Loader, 2000)."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from linkfit.data.table import Array

LOG_2PI = math.log(2 * math.pi)
_STIRLING_FROM = 30.0  # from here the series below is exact to rounding


def stirling_error(x: Array) -> Array:
    """log Gamma(x + 1) less Stirling's approximation, for x > 0."""
    small = np.minimum(x, _STIRLING_FROM)
    direct = special.gammaln(small + 1) - (small + 0.5) * np.log(small) + small - LOG_2PI / 2
    r = 1 / x**2
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / x
    return np.where(x < _STIRLING_FROM, direct, series)


def log_poisson_peak(y: Array) -> Array:
    """y log y - y - log y!, the log probability of a Poisson count at a mean equal to itself."""
    return by_table(lambda k: np.where(k > 0, -stirling_error(k) - (LOG_2PI + np.log(k)) / 2, 0), y)


def by_table(function: Callable[[Array], Array], y: Array) -> Array:
    """function(y), from a table if y holds counts that repeat."""
    top = y.max(initial=0) if np.ndim(y) else math.inf
    if top < np.size(y) / 4:
        counts = y.astype(np.intp)
        if np.array_equal(counts, y):
            return function(np.arange(top + 1)).take(counts, axis=-1)
    return function(y)


def at_most(x: Array, ceiling: float) -> Array:
    """min(x, ceiling). Looking for a larger value is far quicker than replacing none."""
    return x if x.max(initial=0) <= ceiling else np.minimum(x, ceiling)


def exp_excess(t: Array) -> Array:
    """exp(t) - 1 - t, with an absolute error of rounding times |t|."""
    return np.expm1(t) - t


def relative_entropy(y: Array, log_mu: Array) -> Array:
    """y log(y / mu) - y + mu, exact also where y is huge and mu is near it, or underflows."""
    # Arithmetic in place of `where`, which is slow on a mask with no pattern. A zero counts as 1.
    zero = y == 0
    t = log_mu - np.log(y + zero)
    value = y * (np.expm1(t) - t) + zero * np.exp(t)
    return np.where(zero, np.exp(t), value) if np.isnan(value.sum()) else value  # at a limit


def when(weight: Array, values: Array) -> Array:
    """weight * values, and zero wherever the weight is, even if the value is infinite."""
    return np.where(weight == 0, 0, weight * values)

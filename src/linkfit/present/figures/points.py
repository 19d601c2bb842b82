"""The numbers behind the diagnostic panels."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from linkfit.data.table import Array
from linkfit.data.threads import fill_blocks
from linkfit.design.rows import Rows
from linkfit.errors import InputError
from linkfit.inference.residuals import normal_scores, spread_of
from linkfit.model.observe import Outcome
from linkfit.model.result import Result

MOST_ROWS = 1_000_000  # beyond about this many, a sample draws the same picture
DISTRIBUTION_ROWS = 100_000  # for quantile residuals, whose tail areas are slow
TYPICAL_ROWS = 2000  # whose distributions stand for all rows' in a rootogram
MOST_BARS = 40


@dataclass(frozen=True, eq=False)
class Points:
    """A fit's rows, each repeated as its frequency says. Separated rows are left out."""

    result: Result
    y: Array
    weight: Array
    spread: Array  # dispersion over weight
    eta: Array  # a row per predictor

    @staticmethod
    def of(result: Result) -> "Points":
        solution = result.rows("plot").solution
        data, estimate = solution.problem.data, solution.estimate
        if data.census.rows > 2 * MOST_ROWS:
            data = data.sample(MOST_ROWS)

        def columns(rows: Rows) -> list[Array]:
            ones = np.ones(len(rows))
            sizes = (ones if x is None else x for x in (rows.frequency, rows.weight, rows.trials))
            return [np.array([*sizes, rows.y, *estimate.eta(rows)])]

        table = np.concatenate(data.sum(columns), axis=1) if data.census.rows else np.zeros((3, 0))
        times = table[0] * (table[1] > 0)
        if not times.any() or not result.dispersion > 0:
            raise InputError("The model fits every row exactly, so it has no residuals to plot.")
        if times.min() != 1 or times.max() != 1:
            ends = np.floor(np.cumsum(times) * min(2 * MOST_ROWS / times.sum(), 1) + 0.5)
            table = np.repeat(table, np.diff(ends, prepend=0).astype(np.intp), axis=1)
        _, weight, trials, y = table[:4]
        spread = spread_of(result, Outcome(y, weight, None, None, trials, None))
        return Points(result, y, weight, spread, table[4:])

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "Points":
        return Points(
            self.result, self.y[rows], self.weight[rows], self.spread[rows], self.eta[:, rows]
        )

    def at_most(self, count: int) -> "Points":
        if len(self) <= count:
            return self
        return self.take(np.random.default_rng(0).choice(len(self), count, replace=False))

    @cached_property
    def mean(self) -> Array:
        return self.result.likelihood.mean(list(self.eta))

    @cached_property
    def variance(self) -> Array:
        """The model's, at weight 1."""
        return self.result.dispersion * self.result.likelihood.variance(list(self.eta))

    @property
    def has_distribution(self) -> bool:
        return self.result.likelihood.has_distribution and self.result.rows("plot").reading.whole

    @cached_property
    def residuals(self) -> Array:
        """Quantile residuals, or scaled deviance residuals if there is no distribution."""
        likelihood = self.result.likelihood
        if not self.has_distribution:
            scale = np.sqrt(self.weight / self.result.dispersion)
            return likelihood.deviance_residual(self.y, list(self.eta)) * scale
        uniform = np.random.default_rng(0).random(len(self))

        def block(rows: slice) -> Array:
            tails = likelihood.tails(self.y[rows], list(self.eta[:, rows]), self.spread[rows])
            return normal_scores(tails, uniform[rows])

        return fill_blocks(block, len(self), DISTRIBUTION_ROWS // 8)


class Bins(NamedTuple):
    """Rows in groups of about equal size along some value. Ties stay together."""

    codes: Array
    rows: Array

    @staticmethod
    def along(x: Array, most: int, least_rows: int) -> "Bins":
        count = min(max(len(x) // least_rows, 5), most)
        ordered = np.sort(x)
        edges = np.unique(ordered[np.arange(1, count) * len(x) // count])
        codes = np.searchsorted(edges[edges > ordered[0]], x, side="right")
        return Bins(codes, np.bincount(codes))

    def total(self, values: Array) -> Array:
        return np.bincount(self.codes, values)

    def mean(self, values: Array, weight: Array | None = None) -> Array:
        if weight is None:
            return self.total(values) / self.rows
        return self.total(values * weight) / self.total(weight)


class Quantiles(NamedTuple):
    """Sorted residuals against a normal sample's, with the 95% range of each of those."""

    normal: Array
    observed: Array
    lower: Array
    upper: Array


def normal_quantiles(residuals: Array, most: int = 400) -> Quantiles:
    """Of many residuals, those evenly spaced along the normal axis, which keeps both tails."""
    n = len(residuals)
    rank = np.arange(n)
    if n > most:
        reach = -special.ndtri(0.5 / n)
        rank = np.unique((special.ndtr(np.linspace(-reach, reach, most)) * n).astype(np.intp))
    ends = (special.ndtri(special.betaincinv(rank + 1, n - rank, p)) for p in (0.025, 0.975))
    return Quantiles(special.ndtri((rank + 0.5) / n), np.sort(residuals)[rank], *ends)


class Frequencies(NamedTuple):
    """How many rows have a count from each of `first` to `first + width - 1`."""

    first: Array
    width: int
    observed: Array
    expected: Array


def count_frequencies(points: Points) -> Frequencies:
    counts = np.rint(points.y / points.spread)
    low, high = np.quantile(counts, [0.005, 0.995], method="nearest")
    low, high = (low if low > high / 4 else 0), max(high + 1, 3)
    width = math.ceil((high - low + 1) / MOST_BARS)
    edges = np.arange(low, high + width + 1, width)
    ranks = (np.arange(size := min(len(points), TYPICAL_ROWS)) + 0.5) * len(points) / size
    typical = points.take(np.argsort(points.mean / points.spread)[ranks.astype(np.intp)])
    likelihood, eta, spread = points.result.likelihood, list(typical.eta), typical.spread
    below = [likelihood.tails(edge * spread, eta, spread)[0][0].mean() for edge in edges]
    observed = np.histogram(counts, edges - 0.5)[0]
    return Frequencies(edges[:-1], width, observed, np.maximum(np.diff(below), 0) * len(points))

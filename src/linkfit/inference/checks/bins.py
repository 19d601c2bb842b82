"""Bins of a number, found from a sample, so that tests along it are sums over all the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linkfit.data.parts import spread
from linkfit.data.table import Array
from linkfit.design.rows import Observations, Rows

BINS, ROWS_PER_BIN = 32, 4
SAMPLE_ROWS, SAMPLE_CELLS = 40_000, 8_000_000


def glance(data: Observations, values: Callable[[Rows], list[Array]], width: int = 1) -> Array:
    """The `width` arrays `values(rows)` in a sample from all over the data."""
    share = min(SAMPLE_ROWS, SAMPLE_CELLS / width) / data.census.rows

    def pick(rows: Rows) -> list[Array]:
        at = spread(len(rows), int(len(rows) * share) + 1)
        with np.errstate(all="ignore"):
            return [np.array(values(rows.take(at)), float)] if len(rows) else []

    return np.hstack(data.parts.sum(pick))


@dataclass(frozen=True, eq=False)
class Bins:
    """Ranges between quantiles, or a bin for each value if there are few."""

    edges: Array
    centres: Array
    shares: Array
    exact: bool  # each holds one value

    @staticmethod
    def of(sample: Array) -> "Bins":
        ordered = np.sort(sample)
        tops = np.unique(ordered)
        exact = len(tops) <= min(BINS, len(sample) // 2)
        if not exact:
            count = int(np.clip(len(sample) // ROWS_PER_BIN, 1, BINS))
            # Narrower towards the ends, where a number is spread thin and a curve shows most.
            even = np.arange(1, count + 1) / count
            shares = (even + 2 * np.sin(np.pi / 2 * even) ** 2) / 3
            tops = np.unique(ordered[np.ceil(shares * (len(sample) - 1) - 1e-9).astype(np.intp)])
        ends = np.searchsorted(ordered, tops, side="right")
        sizes = np.diff(ends, prepend=0)
        centres = tops if exact else np.add.reduceat(ordered, ends - sizes) / sizes
        return Bins(tops[:-1], centres, sizes / len(sample), exact)

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def ranks(self) -> Array:
        """The share of the rows below the middle of each bin."""
        return np.cumsum(self.shares) - self.shares / 2

    def codes(self, x: Array) -> Array:
        codes = np.zeros(len(x), np.int8)
        for edge in self.edges:  # for so few edges, far quicker than a search
            codes += x > edge
        return codes.astype(np.intp)

    def totals(self, codes: Array, *values: Array) -> Array:
        """A row of each bin's sums for each of the `values`."""
        return np.array([np.bincount(codes, v, len(self)) for v in values])

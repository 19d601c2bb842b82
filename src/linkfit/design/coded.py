"""The design of large data: integer codes with small tables, and dense columns read in place."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from linkfit.data.table import Array, Selection
from linkfit.data.threads import in_order
from linkfit.design import kernels
from linkfit.design.base import EXTENT_ROWS, Design, Effort
from linkfit.design.matrix import indicators, tiles
from linkfit.design.strands import Entries, Strand, summed

# Small factors share a code up to this many joint levels: their histograms then stay in cache.
JOINT_LEVELS = 128


class Lookup(NamedTuple):
    """A coded strand's table, from its codes to just its own design columns."""

    columns: Array
    table: Any
    transposed: Any


@dataclass(frozen=True, eq=False)
class Tables:
    """What does not depend on the rows."""

    width: int
    places: Array  # of the dense columns
    lookups: tuple[Lookup, ...]
    first: Array  # each strand's first row in `stacked`
    stacked: Any  # all tables, one above the other, as wide as the design
    transposed: Any


@dataclass(frozen=True, eq=False)
class Storage:
    """The rows. It keeps alive the arrays whose addresses the kernels get."""

    dense: tuple[Array, ...]
    codes: Array  # a row per coded strand
    by: tuple[Array | None, ...]  # each coded strand's values

    @cached_property
    def addresses(self) -> tuple[Array, Array]:
        """Those of the dense columns, and of `by`."""
        return _addresses(self.dense), _addresses(self.by)

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.dense, self.codes, self.by)  # addresses mean nothing elsewhere


def _addresses(arrays: Sequence[Array | None]) -> Array:
    assert all(x is None or (x.flags.c_contiguous and x.dtype == float) for x in arrays)
    return np.array([0 if x is None else x.ctypes.data for x in arrays], np.int64)


def coded_design(strands: Sequence[Strand], rows: int, width: int) -> "Coded":
    """The design of these strands and the constant."""
    dense = [strand for strand in strands if strand.codes is None]
    groups = _groups([strand for strand in strands if strand.codes is not None], rows)
    codes = np.empty((len(groups), rows), np.uint16)

    def join(g: int) -> Strand:
        strand = groups[g][0]
        for other in groups[g][1:]:
            strand = summed(strand, other)
        assert strand.codes is not None
        codes[g] = strand.codes
        return Strand(strand.table, strand.levels, values=strand.values)

    coded = list(in_order(join, range(len(groups))))
    storage = Storage(tuple(s.values for s in dense), codes, tuple(s.values for s in coded))  # type: ignore[misc]
    places = np.array([strand.table.columns[0] for strand in dense], np.intp)
    return Coded(_tables(coded, places, width), storage, 0, rows)


def _groups(strands: list[Strand], rows: int) -> list[list[Strand]]:
    """Pack factors into joint codes, largest first, each into the first group with room."""
    room = min(JOINT_LEVELS, np.sqrt(rows) / 4)
    groups: list[list[Strand]] = []
    for strand in sorted(strands, key=lambda strand: -strand.levels):
        for group in groups:
            plain = strand.values is None and group[0].values is None
            if plain and strand.levels * np.prod([member.levels for member in group]) <= room:
                group.append(strand)
                break
        else:
            groups.append([strand])
    return groups


def _tables(strands: Sequence[Strand], places: Array, width: int) -> Tables:
    lookups, wide = [], [sparse.csr_array((0, width))]
    for strand in strands:
        codes, columns, values = strand.table
        wide.append(sparse.csr_array((values, (codes, columns)), shape=(strand.levels, width)))
        own = np.unique(columns)
        table = wide[-1][:, own]
        lookups.append(Lookup(own, table, table.T.tocsr()))
    first = np.cumsum([0, *(strand.levels for strand in strands)])
    stacked = sparse.vstack(wide, format="csr")
    return Tables(width, places, tuple(lookups), first, stacked, stacked.T.tocsr())


class Coded(Design):
    """Consecutive rows of a `Storage`. X'WX between two strands is Ta' H Tb, for a histogram H."""

    def __init__(self, tables: Tables, storage: Storage, start: int, rows: int) -> None:
        self._tables, self._storage, self._start = tables, storage, start
        self.rows, self.width = rows, tables.width

    @property
    def effort(self) -> Effort:
        tables = self._tables
        strands, columns = len(tables.lookups), len(tables.places)
        dense = Effort.dense(columns)
        return Effort(
            dense.products + 1.2 * strands,
            dense.gram + strands * (0.5 * strands + 0.4 * columns),
            dense.row_bytes + 2 * strands,
            self.width**2 + tables.first[-1] ** 2 / 4,
        )

    def take(self, rows: Selection) -> Design:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.rows)
            return Coded(self._tables, self._storage, self._start + start, stop - start)
        rows, old = rows + self._start, self._storage
        dense = tuple(x.take(rows) for x in old.dense)
        by = tuple(None if x is None else x.take(rows) for x in old.by)
        return Coded(self._tables, Storage(dense, old.codes.take(rows, axis=1), by), 0, len(rows))

    @property
    def _strands(self) -> tuple[Array, Array, Array]:
        return self._storage.codes, self._storage.addresses[1], self._tables.first

    def _own(self, column: Array) -> Array:
        return column[self._start : self._start + self.rows]

    def _scaled(self, v: Array, *strands: int) -> Array:
        """v times the values of these strands."""
        for by in (self._storage.by[s] for s in strands):
            v = v if by is None else v * self._own(by)
        return v

    def _packed(self, tile: slice, scale: Array) -> Array:
        """The constant and the dense columns, as rows."""
        addresses = np.append(0, self._storage.addresses[0])
        out = np.empty((len(addresses), tile.stop - tile.start))
        kernels.pack(addresses, self._start + tile.start, scale[tile], out)
        return out

    def dot(self, b: Array) -> Array:
        tables, out = self._tables, np.full(self.rows, b[0])
        if len(tables.places):
            kernels.add_columns(self._storage.addresses[0], self._start, b[tables.places], out)
        if tables.lookups:
            kernels.add_lookups(*self._strands, self._start, tables.stacked @ b, out)
        return out

    def dot_t(self, v: Array) -> Array:
        tables, v = self._tables, _plain(v)
        out = self._coded_dot_t(v)
        out[0] = v.sum()
        if len(tables.places):
            products = np.empty(len(tables.places))
            kernels.dot_columns(self._storage.addresses[0], self._start, v, products)
            out[tables.places] = products
        return out

    def _coded_dot_t(self, v: Array) -> Array:
        if not self._tables.lookups:
            return np.zeros(self.width)
        totals = np.zeros(self._tables.first[-1])
        kernels.totals(*self._strands, self._start, v, np.empty(self.rows), totals)
        return self._tables.transposed @ totals

    def gram(self, w: Array) -> Array:
        w, places = _plain(w), np.append(0, self._tables.places)
        if not self._tables.lookups:
            return self._dense_gram(w)[np.ix_(*[places.argsort()] * 2)]
        out = np.zeros((self.width, self.width))
        out[:, places] = cross = self._cross_gram(w)
        out[places] = cross.T
        out[np.ix_(places, places)] = self._dense_gram(w)
        lookups, codes = self._tables.lookups, self._storage.codes
        for (s, a), (t, b) in itertools.combinations_with_replacement(enumerate(lookups), 2):
            u, levels = self._scaled(w, s, t), a.table.shape[0]
            if s == t:
                totals = np.zeros((1, levels))
                kernels.pair_histogram(
                    np.zeros(self.rows, np.uint16), self._own(codes[s]), u, totals
                )
                block = _within(a, totals[0])
            else:
                histogram = np.zeros((levels, b.table.shape[0]))
                kernels.pair_histogram(self._own(codes[s]), self._own(codes[t]), u, histogram)
                block = b.transposed @ (a.transposed @ histogram).T
                out[np.ix_(a.columns, b.columns)] = block.T
            out[np.ix_(b.columns, a.columns)] = block
        return out

    def _dense_gram(self, w: Array) -> Array:
        width = len(self._tables.places) + 1
        signed = self.rows and w.min() < 0
        scale, out = w if signed else np.sqrt(w), np.zeros((width, width))
        for tile in tiles(self.rows, width):
            packed = self._packed(tile, scale)
            out += packed @ (self._packed(tile, np.ones(tile.stop)) if signed else packed).T
        return out

    def _cross_gram(self, w: Array) -> Array:
        """The coded columns' products with the constant and the dense columns."""
        addresses, levels = self._storage.addresses[0], self._tables.first[-1]
        totals = np.zeros((-(-len(addresses) // 4), levels, 4))
        scratch = np.empty(self.rows)
        kernels.cross_totals(*self._strands, addresses, self._start, w, scratch, totals)
        by_code = totals.transpose(1, 0, 2).reshape(levels, -1)[:, : len(addresses)]
        return np.column_stack([self._coded_dot_t(w), self._tables.transposed @ by_code])

    def quadratic(self, inner: Array) -> Array:
        tables, codes = self._tables, self._storage.codes
        places, ones = np.append(0, tables.places), np.ones(self.rows)
        pieces = (self._packed(tile, ones) for tile in tiles(self.rows, len(places)))
        among = inner[np.ix_(places, places)]
        out = np.concatenate([np.einsum("ji,ji->i", among @ x, x) for x in pieces])
        for j, x in (
            zip(places, (None, *self._storage.dense), strict=True) if tables.lookups else ()
        ):
            cross = np.zeros(self.rows)
            kernels.add_lookups(*self._strands, self._start, tables.stacked @ (2 * inner[j]), cross)
            out += cross if x is None else cross * self._own(x)
        for (s, a), (t, b) in itertools.combinations_with_replacement(enumerate(tables.lookups), 2):
            pairs = a.table @ (b.table @ inner[np.ix_(b.columns, a.columns)]).T * (1 + (s < t))
            plain = self._storage.by[s] is None and self._storage.by[t] is None
            share = out if plain else np.zeros(self.rows)
            kernels.pair_lookup(self._own(codes[s]), self._own(codes[t]), _plain(pairs), share)
            if not plain:
                out += self._scaled(share, s, t)
        return out

    def grouped(self, v: Array, groups: Array, count: int) -> Array:
        v, groups = _plain(v), np.require(groups, np.intp, ["C", "W"])
        out, sums = np.zeros((count, self.width)), indicators(v, groups, count)
        out[:, 0] = sums @ np.ones(self.rows)
        for j, x in zip(self._tables.places, self._storage.dense, strict=True):
            out[:, j] = sums @ self._own(x)
        stacked = self._tables.stacked
        for s, codes in enumerate(self._storage.codes):
            table = stacked.indptr[self._tables.first[s] :], stacked.indices, stacked.data
            kernels.group_totals(self._own(codes), groups, self._scaled(v, s), table, out)
        return out

    def dense(self) -> Array:
        if not self.rows:
            return np.empty((0, self.width))
        return self.grouped(np.ones(self.rows), np.arange(self.rows), self.rows)

    def extent(self) -> Array:
        extent = np.ones(self.width)
        extent[self._tables.places] = [self._largest(x) for x in self._storage.dense]
        for lookup, by in zip(self._tables.lookups, self._storage.by, strict=True):
            rows = lookup.transposed
            largest = np.maximum.reduceat(np.abs(rows.data), rows.indptr[:-1])
            extent[lookup.columns] = largest * (1 if by is None else self._largest(by))
        return extent

    def columns(self, wanted: Array) -> Design:
        tables, storage = self._tables, self._storage
        narrow, coded, kept = tables.stacked[:, wanted], [], []
        for s, (first, end) in enumerate(itertools.pairwise(tables.first)):
            table = narrow[first:end].tocoo()
            if table.nnz:
                coded.append(Strand(Entries(table.row, table.col, table.data), end - first))
                kept.append(s)
        dense = np.isin(tables.places, wanted)
        codes = storage.codes if len(kept) == len(storage.by) else storage.codes[kept]
        by = tuple(storage.by[s] for s in kept)
        return Coded(
            _tables(coded, wanted.searchsorted(tables.places[dense]), len(wanted)),
            Storage(tuple(itertools.compress(storage.dense, dense)), codes, by),
            self._start,
            self.rows,
        )

    def dot_each(self, b: Array) -> Array:
        tables, out = self._tables, np.repeat(b[:, :1], self.rows, axis=1)
        addresses = self._storage.addresses[0] + 8 * self._start
        kernels.add_columns_each(addresses, b.take(tables.places, axis=1), out)
        for own, eta in zip(b, out, strict=True) if tables.lookups else ():
            kernels.add_lookups(*self._strands, self._start, tables.stacked @ own, eta)
        return out

    def dot_t_each(self, v: Array) -> Array:
        v, places = _plain(v), self._tables.places
        out = np.array([self._coded_dot_t(own) for own in v])
        products = np.empty((len(v), len(places)))
        kernels.dot_columns_each(self._storage.addresses[0] + 8 * self._start, v, products)
        out[:, 0], out[:, places] = v.sum(axis=1), products
        return out

    def squares(self, w: Array) -> Array:
        tables, out = self._tables, np.zeros(self.width)
        out[0] = w.sum()
        out[tables.places] = [np.square(self._own(x)) @ w for x in self._storage.dense]
        for s, (columns, table, transposed) in enumerate(tables.lookups):
            codes = self._own(self._storage.codes[s])
            totals = np.bincount(codes, self._scaled(w, s, s), table.shape[0])
            out[columns] = transposed.multiply(transposed) @ totals
        return out

    def _largest(self, column: Array) -> float:
        x = self._own(column)
        glance = np.abs(x[:: self.rows // EXTENT_ROWS + 1]).max(initial=0)
        return glance or np.abs(x).max(initial=0)


def _within(lookup: Lookup, totals: Array) -> Array:
    """T' diag(totals) T."""
    if lookup.table.shape[0] <= JOINT_LEVELS:
        return lookup.transposed @ (totals[:, None] * lookup.table.toarray())
    return (lookup.transposed @ lookup.table.multiply(totals[:, None])).toarray()


def _plain(v: Array) -> Array:
    """Each layout and read-only flag would compile a kernel anew."""
    return np.require(v, np.float64, ["C", "W"])

"""A Dask frame on a cluster. Its rows stay on the workers, and a pass is a few plain tasks."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import dask
import numpy as np
from distributed import Client, Future, get_worker

from linkfit.data.agreement import (
    Types,
    compact,
    conformed,
    other_rows,
    require_same_rows,
    types_of,
)
from linkfit.data.parts import Parts, unpicklable
from linkfit.data.progress import Passes
from linkfit.data.queries import DaskQuery, frame_table
from linkfit.data.source import Source
from linkfit.data.table import Table
from linkfit.data.threads import one_thread, total
from linkfit.errors import InputError

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")

# A task takes a worker's partitions up to this size: it then dwarfs the scheduler's time on it,
# and a worker short of memory can still spill and reload it.
BUNDLE_BYTES = 1 << 28
FETCHED = 64  # bundles whose results the client takes in at once
# Room for a block's temporaries, made of pieces small enough to come from the heap.
SCRATCH_BYTES, SCRATCH_PIECE = 12 << 20, 120 << 10


class _Bundle:
    """Parts that lie together on one worker. Dask weighs it to decide what to spill and to move."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts

    def __sizeof__(self) -> int:
        arrays: list[pickle.PickleBuffer] = []
        header = cloudpickle.dumps(self.parts, 5, buffer_callback=arrays.append)
        return len(header) + sum(len(array.raw()) for array in arrays)


@contextmanager
def _scratch_room() -> Iterator[None]:
    """Leave a hole in the heap for the blocks' temporaries.

    Dask has glibc hand freed memory straight back to the system, so each temporary would fault its
    pages in anew, which triples the time of a pass. A hole below a live array is reused instead.
    """
    pieces = [np.empty(SCRATCH_PIECE, np.uint8) for _ in range(SCRATCH_BYTES // SCRATCH_PIECE)]
    pieces[:] = [max(pieces, key=lambda piece: piece.ctypes.data)]
    yield


def _apply(bundles: Sequence[_Bundle], work: bytes) -> list[Any]:
    """A task: the pickled `work` of each part. Dask has a thread for each core already."""
    function = pickle.loads(work)
    with one_thread(), _scratch_room(), np.errstate(all="ignore"):
        return [function(values) for values in zip(*(b.parts for b in bundles), strict=True)]


def _kept(bundles: Sequence[_Bundle], work: bytes) -> _Bundle:
    return _Bundle(_apply(bundles, work))


@dataclass(frozen=True, eq=False)
class _Placement:
    """Which partitions each bundle has. It affects only speed: sums are in partition order."""

    client: Client
    groups: Sequence[Sequence[int]]
    passes: Passes

    def submit(self, task: Callable[..., Any], inputs: Sequence[Any], work: Any) -> list[Future]:
        # A future keeps its recipe, from which Dask makes it again if its worker dies.
        lists = [list(own) for own in inputs]
        return self.client.map(task, lists, work=cloudpickle.dumps(work), pure=False)

    def results(self, futures: list[Future]) -> Iterator[Any]:
        """Each partition's result in order, fetched no sooner than needed."""
        ready: dict[int, Any] = {}
        first = 0
        for number in self.passes.over(range(sum(map(len, self.groups)))):
            while number not in ready:
                batch = slice(first, first := first + FETCHED)
                fetched = self.client.gather(futures[batch])
                for group, results in zip(self.groups[batch], fetched, strict=True):
                    ready.update(zip(group, results, strict=True))
            if isinstance(result := ready.pop(number), InputError):
                raise result
            yield result


def _refusals_returned(work: Callable[[Any], R], values: Any) -> R | InputError:
    """Bad input is a result, so that the first in row order is raised and no worker logs it."""
    try:
        return work(values)
    except InputError as error:
        return error


@dataclass(frozen=True, eq=False)
class Distributed(Parts[T]):
    """Each part is `make` of the values that some bundles hold for one partition."""

    placement: _Placement
    bundles: Sequence[Sequence[Future]]
    make: Callable[[Sequence[Any]], T]

    def gather(self, work: Callable[[T], R]) -> Iterable[R]:
        make, placement = self.make, self.placement
        guarded = partial(_refusals_returned, lambda values: work(make(values)))
        return placement.results(placement.submit(_apply, self.bundles, guarded))

    def map(self, change: Callable[[T], U]) -> Parts[U]:
        make = self.make
        return Distributed(self.placement, self.bundles, lambda values: change(make(values)))

    def zip(self, other: Parts[U]) -> Parts[tuple[T, U]]:
        if not isinstance(other, Distributed) or other.placement is not self.placement:
            raise other_rows()
        bundles = [(*a, *b) for a, b in zip(self.bundles, other.bundles, strict=True)]
        ours, theirs, cut = self.make, other.make, len(self.bundles[0])
        return Distributed(self.placement, bundles, lambda v: (ours(v[:cut]), theirs(v[cut:])))

    def keep(self) -> Parts[T]:
        kept = self.placement.submit(_kept, self.bundles, self.make)
        return Distributed(self.placement, [(future,) for future in kept], lambda v: v[0])

    def __reduce__(self) -> Any:
        raise unpicklable()


class ClusterFrame(DaskQuery):
    """A Dask frame, whose columns are computed once and held by the workers."""

    def __init__(self, frame: Any, client: Client) -> None:
        super().__init__(frame)
        self._client = client
        self._tables: Distributed[Table] | None = None

    def afresh(self) -> Source:
        return ClusterFrame(self.frame, self._client)

    def __reduce__(self) -> Any:
        raise unpicklable()

    def verify(self) -> None:
        if self._client.status != "running":
            raise InputError("The Dask client that held the rows is closed. Fit the model again.")

    def _read(self, names: Sequence[str]) -> Parts[Table]:
        if new := [name for name in names or self.names[:1] if name not in self._types]:
            self._admit([*self._types, *new])
        assert self._tables
        return self._tables.map(lambda t: Table(t.rows, {name: t[name] for name in names}))

    def _admit(self, names: Sequence[str]) -> None:
        """Compute these columns. Those that were read before vouch for the order of the rest."""
        client, keys, before = self._client, [self.keys[name] for name in names], self._tables
        # Tuning would join partitions by how few columns are read, and readings would not line up.
        with dask.config.set({"optimization.tune.active": False}):
            partitions = self.frame[keys].to_delayed()
        pieces = client.compute([dask.delayed(_convert)(frame, keys) for frame in partitions])
        notes = client.gather(client.map(_survey, pieces, range(len(pieces)), pure=False))
        types = total(own for own, _ in notes)
        if before is None:
            groups = _groups([place for _, place in notes], client.nthreads())
            placement = _Placement(client, groups, Passes())
        elif len(pieces) != sum(map(len, (placement := before.placement).groups)):
            raise other_rows()
        inputs = [[pieces[number] for number in group] for group in placement.groups]
        earlier = [None] * len(inputs) if before is None else [b[0] for b in before.bundles]
        bundles = client.map(partial(_bundled, types=types), inputs, earlier, pure=False)
        tables = Distributed(placement, [(future,) for future in bundles], lambda v: v[0])
        if before is not None:
            tables.sum(lambda _: None)  # a refusal must leave the first reading in place
        self._tables, self._types = tables, types


def _convert(frame: Any, keys: Sequence[Any]) -> _Bundle:
    return _Bundle([compact(frame_table(frame, keys))])


def _survey(piece: _Bundle, number: int) -> tuple[Types, tuple[str, int]]:
    """A partition's types, and its worker and size."""
    place = get_worker().address, piece.__sizeof__()
    return types_of(piece.parts[0], f"partition {number}"), place


def _bundled(pieces: Sequence[_Bundle], before: _Bundle | None, types: Types) -> _Bundle:
    tables = [conformed(piece.parts[0], types) for piece in pieces]
    for first, again in zip(before.parts, tables, strict=True) if before else ():
        require_same_rows(first, again)
    return _Bundle(tables)


def _groups(places: Sequence[tuple[str, int]], threads: dict[str, int]) -> list[list[int]]:
    """Each worker's partitions, cut into a bundle per thread, or more where those are too large."""
    owned = defaultdict(list)
    for number, (worker, _) in enumerate(places):
        owned[worker].append(number)
    groups = []
    for worker, numbers in owned.items():
        cores = threads.get(worker, 1)
        rounds = 1 + sum(places[number][1] for number in numbers) // (cores * BUNDLE_BYTES)
        groups += np.array_split(numbers, min(cores * rounds, len(numbers)))
    return sorted(group.tolist() for group in groups)

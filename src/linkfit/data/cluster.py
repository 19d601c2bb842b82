"""A Dask frame on a cluster. Its rows stay on the workers, and a pass is a few plain tasks."""

import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import dask
import numpy as np
from distributed import Client, Future, wait

from linkfit.data.agreement import (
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
from linkfit.data.threads import one_thread
from linkfit.errors import InputError

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")

# A task takes a worker's partitions up to this size: it then dwarfs the scheduler's time on it,
# and a worker short of memory can still spill and reload it.
BUNDLE_BYTES = 1 << 28
FETCHED = 64  # bundles whose results the client takes in at once
# Room for a block's temporaries, made of pieces small enough to come from the heap.
SCRATCH_BYTES, SCRATCH_PIECE = 28 << 20, 120 << 10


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
    passes: Passes = field(default_factory=Passes)
    _latest: list[Future] = field(default_factory=list)

    @staticmethod
    def of(client: Client, pieces: Sequence[Future]) -> "_Placement":
        """Each worker's partitions, in a bundle per thread, or more where those are too large."""
        wait(pieces)
        holders, threads = client.who_has(pieces), client.nthreads()
        sizes = client.nbytes(list(holders), summary=False)
        owned, groups = defaultdict(list), []
        for number, piece in enumerate(pieces):
            owned[min(holders[piece.key], default=None)].append(number)
        for worker, numbers in owned.items():
            cores, size = threads.get(worker, 1), sum(sizes[pieces[n].key] for n in numbers)
            rounds = 1 + max(size, 0) // (cores * BUNDLE_BYTES)
            groups += np.array_split(numbers, min(cores * rounds, len(numbers)))
        return _Placement(client, sorted(group.tolist() for group in groups))

    @property
    def count(self) -> int:
        return sum(map(len, self.groups))

    def submit(self, task: Callable[..., Any], inputs: Sequence[Any], work: Any) -> list[Future]:
        # A future keeps its recipe, from which Dask makes it again if its worker dies.
        lists = [list(own) for own in inputs]
        # Each pass is a group of its own. Dask takes a large group with few inputs for the start
        # of a computation, and would send its tasks to any worker, and the rows after them.
        group = f"linkfit-{uuid.uuid4().hex}"
        keys = [(group, number) for number in range(len(lists))]
        futures = self.client.map(task, lists, work=cloudpickle.dumps(work), key=keys)
        # Dask spaces its messages out, so releasing the last pass first would delay this one.
        self._latest[:] = futures
        return futures

    def results(self, futures: list[Future]) -> Iterator[Any]:
        """Each partition's result in order, fetched no sooner than needed."""
        ready: dict[int, Any] = {}
        first = 0
        for number in self.passes.over(range(self.count)):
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
        return Distributed(self.placement, [(future,) for future in kept], _first)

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

    def require_memory(self, refusal: str) -> None:
        raise InputError(refusal)

    def verify(self) -> None:
        if self._client.status != "running":
            raise InputError("The Dask client that held the rows is closed. Fit the model again.")

    def _read(self, names: Sequence[str]) -> Parts[Table]:
        if new := [name for name in names or self.names[:1] if name not in self._types]:
            self._admit([*self._types, *new])
        assert self._tables
        types = self._types
        return self._tables.map(lambda t: conformed(Table(t.rows, {n: t[n] for n in names}), types))

    def _admit(self, names: Sequence[str]) -> None:
        """Compute these columns. Those that were read before vouch for the order of the rest."""
        pieces, before = self._pieces([self.keys[name] for name in names]), self._tables
        placement = before.placement if before else _Placement.of(self._client, pieces)
        if len(pieces) != placement.count:
            raise other_rows()
        inputs = [[pieces[number] for number in group] for group in placement.groups]
        earlier = [own[0] for own in before.bundles] if before else [None] * len(inputs)
        bundles = self._client.map(_bundled, inputs, earlier, placement.groups, pure=False)
        found = Distributed(placement, [(future,) for future in bundles], _first)
        self._types = found.sum(lambda piece: types_of(piece[1], f"partition {piece[0]}"))
        self._tables = Distributed(placement, found.bundles, lambda values: values[0][1])

    def _pieces(self, keys: list[Any]) -> list[Future]:
        """Each partition as a table, by one task."""
        wanted = set(keys)  # in the frame's own order, pandas can select without a copy
        frame = self.frame[[key for key in self.frame.columns if key in wanted]]
        tables = frame.map_partitions(_converted, keys, meta=frame._meta, enforce_metadata=False)
        # Tuning would join partitions by how few columns are read, and readings would not line up.
        with dask.config.set({"optimization.tune.active": False}):
            return self._client.compute(tables.to_delayed())


def _first(values: Sequence[Any]) -> Any:
    return values[0]


def _converted(frame: Any, keys: Sequence[Any]) -> _Bundle:
    return _Bundle([compact(frame_table(frame, keys))])


def _bundled(pieces: Sequence[_Bundle], before: _Bundle | None, numbers: Sequence[int]) -> _Bundle:
    """The partitions' tables, each with its number."""
    tables = [piece.parts[0] for piece in pieces]
    for (_, first), again in zip(before.parts, tables, strict=True) if before else ():
        require_same_rows(first, again)
    return _Bundle(list(zip(numbers, tables, strict=True)))

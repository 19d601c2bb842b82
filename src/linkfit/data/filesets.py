"""Several files, or one large one, as a single table."""

import dataclasses
import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from linkfit.data import unpacking
from linkfit.data.agreement import Piece
from linkfit.data.files import File
from linkfit.data.source import arrow_table, stamp
from linkfit.data.streamed import Stream
from linkfit.data.table import Table, constant
from linkfit.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def files_at(file: File) -> list[File]:
    """The files that a path stands for: itself, a folder's or a pattern's, sorted by name."""
    path = os.path.expanduser(file.path)
    if os.path.isdir(path):
        # Spark and Arrow mark what is not data, such as _SUCCESS, with a leading underscore.
        inside = glob.glob("**/*", root_dir=path, recursive=True)
        found = [os.path.join(path, p) for p in inside if not re.search(r"(^|[\\/])_", p)]
    elif os.path.exists(path) or glob.escape(path) == path:
        return [file]
    else:
        found = glob.glob(path, recursive=True)
    if not (found := sorted(filter(os.path.isfile, found))):
        raise InputError(f"There are no files at {os.fspath(file.path)}. Check the path.")
    return [dataclasses.replace(file, path=name) for name in found]


class _LateTextError(Exception):
    """A column that began as numbers has text, so its first rows must be read again, as text."""


class FileSet(Stream):
    """Files end to end. Folders named `column=value` among them give columns too."""

    repeatable = True

    def __init__(self, files: Sequence[File]) -> None:
        self._files = list(files)
        self._stamps = list(map(stamp, files))
        self._keys = folder_values(files)
        self.text: set[str] = set()  # columns that delimited files must leave as text
        super().__init__([*files[0].names, *self._keys])

    def verify(self) -> None:
        if self._resident is None:
            self._require_unchanged(range(len(self._files)))

    def _require_unchanged(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            if stamp(file := self._files[number]) != self._stamps[number]:
                raise InputError(f"{file.path} has changed since it was first read. Fit again.")

    def pieces(self, names: Sequence[str], rows: int) -> Iterator[Piece]:
        for number in range(len(self._files)):
            self._require_unchanged([number])
            yield from self._pieces_of(number, names, rows)
            self._require_unchanged([number])

    def _pieces_of(self, number: int, names: Sequence[str], rows: int) -> Iterator[Piece]:
        file, own = self._files[number], [name for name in names if name not in self._keys]
        # A copy, so that what is learnt of each file's layout is not held for all of them.
        for name in set(own) - set(dataclasses.replace(file).names):
            raise InputError(f"{file.path} has no column {name!r}. Add it, or leave the file out.")
        text = self.text.intersection(own) if _is_untyped(file.path) else ()
        file = dataclasses.replace(file, text=[*(file.text or ()), *text])
        keys = {name: self._keys[name][number] for name in names if name in self._keys}
        for batch in file.batches(own, rows):
            table = arrow_table(batch)
            beside = {name: constant(value, table.rows) for name, value in keys.items()}
            yield os.fspath(file.path), Table(table.rows, {**table.columns, **beside})

    def _admit(self, new: Sequence[str]) -> None:
        while True:
            try:
                return super()._admit(new)
            except _LateTextError:
                continue

    def _agreeing(self, names: Sequence[str]) -> Iterator[Piece]:
        """Delimited text has no types: a column is text everywhere if it is text anywhere."""
        parsed: set[str] = set()
        for origin, table in super()._agreeing(names):
            if table.rows and _is_untyped(origin):
                text = {name for name in names if table[name].kind == "text"} - self._keys.keys()
                self.text |= text
                if text & parsed:
                    raise _LateTextError
                parsed |= {*names} - text
            yield origin, table


def _is_untyped(path: str | os.PathLike[str]) -> bool:
    return unpacking.packing(unpacking.located(path)) != "parquet"


def folder_values(files: Sequence[File]) -> dict[str, list[Any]]:
    """Each file's value of the columns that Hive's layout keeps in the names of folders."""
    folders = [Path(file.path).absolute().parent.parts for file in files]
    shared = sum(
        1 for _ in takewhile(lambda same: len(set(same)) == 1, zip(*folders, strict=False))
    )
    pairs = [dict(name.split("=", 1) for name in own[shared:] if "=" in name) for own in folders]
    keys = [k for k in pairs[0] if k not in files[0].names and all(k in own for own in pairs)]
    return {key: _typed([unquote(own[key]) for own in pairs]) for key in keys}


def _typed(values: Sequence[str]) -> list[Any]:
    whole = all(re.fullmatch(rf"-?\d{{1,18}}|{_NO_VALUE}", value) for value in values)
    return [float("nan") if v == _NO_VALUE else int(v) if whole else v for v in values]

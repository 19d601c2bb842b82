"""Parquet files, whose columns are typed already."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

BUFFER_BYTES = 1 << 20  # read a row group piece by piece, since one can hold the whole file
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class Parquet:
    """A Parquet file whose schema is known."""

    path: Path
    header: list[str]  # the index that pandas stores has no name
    stored: list[str]
    size: int

    @classmethod
    def found(cls, path: Path) -> Self:
        """Read the file's footer."""
        with _opened(path) as file:
            names = file.schema_arrow.names
            header = ["" if name.startswith("__index_level_") else name for name in names]
            return cls(path, header, names, 8 * file.metadata.num_rows * len(names))

    def read(self, fields: Sequence[int]) -> pa.Table:
        """These fields of every row."""
        with _opened(self.path) as file:
            return file.read([self.stored[field] for field in fields])

    def blocks(self, fields: Sequence[int]) -> Iterator[pa.Table]:
        """These fields, a block of rows at a time."""
        names = [self.stored[field] for field in fields]
        with _opened(self.path) as file:
            yield pa.Table.from_batches([], file.schema_arrow).select(fields)
            for batch in file.iter_batches(columns=names):
                yield pa.Table.from_batches([batch])

    @staticmethod
    def typed(column: pa.ChunkedArray, as_text: bool) -> pa.ChunkedArray:
        """The column with its text as codes. A categorical keeps its declared levels."""
        if column.type in _STRINGS or (as_text and not pa.types.is_dictionary(column.type)):
            return column.cast(pa.string()).dictionary_encode()
        return column


def _opened(path: Path) -> Any:
    import pyarrow.parquet  # slow to import, and text files do without it

    return pyarrow.parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False)

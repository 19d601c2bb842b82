"""Chooses the source for whatever was passed as data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.columns import library
from linkfit.data.files import File
from linkfit.data.source import Array2D, Frame, SmallFile, Source
from linkfit.errors import InputError


def open_source(data: Any) -> Source:
    """The source of a table, a dict, a file or a lazy frame."""
    if isinstance(data, Source):
        return data
    if isinstance(data, pd.DataFrame | Mapping):
        return Frame(data)
    if isinstance(data, str | os.PathLike | File):
        return SmallFile(data if isinstance(data, File) else File(data))
    if (library(data), type(data).__name__) in _TABLES:
        return Frame(data)
    raise InputError(
        f"The data cannot be a {type(data).__name__}. Pass a pandas, Polars or Arrow table, a dict "
        "of columns or a file's path; for a matrix, use glm_xy."
    )


_TABLES = {("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")}


def open_matrix(data: Any, names: Sequence[str] | None = None) -> Source:
    """The source of an X, which may be a matrix as well. Its columns get `names`, if given."""
    if isinstance(data, pd.Series):
        return Frame(data.to_frame("x0" if data.name is None else data.name))
    if isinstance(data, np.ndarray | list | tuple) or library(data) == "scipy":
        return Array2D(data, names)
    return open_source(data)

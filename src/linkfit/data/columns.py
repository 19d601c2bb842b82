"""Columns of pandas, Polars, Arrow and NumPy as ours, without a copy where none is needed."""

import datetime
from typing import Any, Literal

import numpy as np
import pandas as pd

from linkfit.data.table import Column, Labels, Numbers
from linkfit.errors import InputError

_KINDS: dict[str, Literal["number", "integer", "boolean"]] = {
    "f": "number",
    "i": "integer",
    "u": "integer",
    "b": "boolean",
}
# What pandas infers of an object column that holds numbers, and their NumPy kind.
_NUMERIC_OBJECTS = {
    "boolean": "b",
    "decimal": "f",
    "empty": "f",
    "floating": "f",
    "integer": "i",
    "integer-na": "i",
    "mixed-integer-float": "f",
}


def library(value: object) -> str:
    """The package that defines a value's type, found without importing any."""
    return type(value).__module__.partition(".")[0]


def as_column(name: str, values: Any) -> Column:
    """One column, from whichever library holds it."""
    if isinstance(values, pd.Series | pd.Index):
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in _KINDS:
            return _from_numpy(name, values.values)
        return _from_pandas(name, values.array)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_pandas(name, values)
    if library(values) == "polars":
        return _from_polars(name, values)
    if library(values) == "pyarrow":
        return from_arrow(name, values)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    # A list is read as objects, or a NaN among text would become the text "nan".
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name!r} must hold one value per row, but its shape is {array.shape}.")
    return _from_numpy(name, array)


def _from_numpy(name: str, array: np.ndarray) -> Column:
    kind = array.dtype.kind
    if kind in _KINDS:
        native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        return Numbers(native, _KINDS[kind], finite=kind != "f")
    if kind in "cm":
        raise _unusable(name, array.dtype)
    if kind == "O" and (numeric := _NUMERIC_OBJECTS.get(pd.api.types.infer_dtype(array))):
        missing = pd.isna(array)
        if numeric == "i" and not missing.any():
            return _from_numpy(name, pd.to_numeric(array))
        return Numbers(np.where(missing, np.nan, array).astype(float), _KINDS[numeric])
    return _factorized(name, array)


def _from_pandas(name: str, array: Any) -> Column:
    if isinstance(array, pd.Categorical):
        return Labels(array.codes, _plain(array.categories), "category")
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return from_arrow(name, array.__arrow_array__())
    kind = array.dtype.kind
    if kind in _KINDS and not isinstance(array, pd.arrays.NumpyExtensionArray):
        if array.isna().any():
            return Numbers(array.to_numpy(float, na_value=np.nan), _KINDS[kind])
        return _from_numpy(name, array.to_numpy())
    return _factorized(name, array) if kind == "M" else _from_numpy(name, np.asarray(array))


def _from_polars(name: str, series: Any) -> Column:
    column = from_arrow(name, series.to_arrow())
    if isinstance(column, Labels) and type(series.dtype).__name__ == "Categorical":
        return Labels(column.codes, column.levels)  # only an Enum declares its order
    return column


def from_arrow(name: str, array: Any) -> Column:
    """An Arrow array or chunked array. A dictionary's order counts as declared."""
    import pyarrow as pa

    kind = array.type
    if pa.types.is_dictionary(kind):
        return _dictionary(array, "category")
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return _dictionary(array.dictionary_encode(), "text")
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        whole: Any = "boolean" if pa.types.is_boolean(kind) else "integer"
        if array.null_count:
            array = array.cast(pa.float64(), safe=False)
        return Numbers(array.to_numpy(zero_copy_only=False), whole, finite=not array.null_count)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return Numbers(array.cast(pa.float64()).to_numpy(zero_copy_only=False))
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return _dictionary(array.dictionary_encode(), "date")
    raise _unusable(name, kind)


def _dictionary(array: Any, kind: Any) -> Labels:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        if not array.num_chunks:
            return Labels(np.empty(0, np.int32), (), kind)
        array = array.combine_chunks()
    indices = array.indices.cast(pa.int32())
    codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    return Labels(codes, _plain(array.dictionary.to_pylist()), kind)


def _factorized(name: str, array: Any) -> Labels:
    try:
        codes, levels = pd.factorize(array)
    except TypeError:
        raise _unusable(name, "lists or other containers") from None
    dated = array.dtype.kind == "M" or (len(levels) and isinstance(levels[0], datetime.date))
    return Labels(codes, _plain(pd.Index(levels)), "date" if dated else "text")


def _plain(levels: Any) -> tuple[Any, ...]:
    """Levels as the plain values that JSON and SQL can hold; dates and intervals as text."""
    values = levels if isinstance(levels, list) else levels.tolist()
    if set(map(type, values)) <= {str, int, float, bool}:
        return tuple(values)
    values = (value.item() if isinstance(value, np.generic) else value for value in values)
    return tuple(
        value if isinstance(value, str | int | float) else str(value).removesuffix(" 00:00:00")
        for value in values
    )


def _unusable(name: str, kind: object) -> InputError:
    return InputError(f"Column {name!r} holds {kind}. Convert it to numbers or to labels.")

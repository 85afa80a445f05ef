"""The quickest way from each library's columns to a `Coder`. No library is imported that is not in use."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilband.sources.tables.coder import Coder
from veilband.sources.tables.recall import Codes, text_keys

Column = Any
"""A list, or a flat array of NumPy, pandas, Polars or Arrow."""

_LONGEST_KEY = 32


def is_from(value: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def column_codes(coder: Coder, column: Column) -> Codes:
    if isinstance(column, list):
        return coder.of_objects(column)
    if is_from(column, "numpy.ma", "MaskedArray"):
        return _masked_codes(coder, column.data, np.ma.getmaskarray(column))
    if isinstance(column, np.ndarray):
        return coder.of_array(column)
    if is_from(column, "polars", "Series"):
        return _polars_codes(coder, column)
    if is_from(column, "pyarrow", "ChunkedArray"):
        return _arrow_codes(coder, column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())
    if is_from(column, "pyarrow", "Array"):
        return _arrow_codes(coder, column)
    return _pandas_codes(coder, column)


def column_values(column: Column) -> list[Any]:
    """A column as Python values."""
    if is_from(column, "pyarrow", "Array", "ChunkedArray"):
        return list(column.to_pylist())
    return list(column.tolist() if is_from(column, "numpy.ma", "MaskedArray") else column)


def _masked_codes(coder: Coder, values: NDArray[Any], absent: NDArray[np.bool_]) -> Codes:
    # Arithmetic, because `np.where` branches, and gaps fall at random.
    codes: Codes = coder.of_array(values) * ~absent + coder.of_list([None]) * absent
    return codes


def _indexed_codes(coder: Coder, values: list[Any], indices: NDArray[np.integer]) -> Codes:
    """Rows that point into a list of values, or at -1 for no value."""
    return coder.of_list([*values, None]).take(indices)


def _pandas_codes(coder: Coder, array: Any) -> Codes:
    if is_from(array, "pandas", "Categorical"):
        return _indexed_codes(coder, array.categories.tolist(), array.codes)
    if array.dtype.kind in "iuf" and coder.numeric:
        return coder.of_array(array.to_numpy(np.float64, na_value=np.nan))
    return coder.of_array(np.asarray(array, object))


def _polars_codes(coder: Coder, series: Any) -> Codes:
    import polars as pl

    def pick(rows: NDArray[np.intp]) -> list[Any]:
        return list(series.gather(rows).to_list())

    kind = series.dtype
    if kind in (pl.Categorical, pl.Enum, pl.Boolean):
        numbers = series.to_physical().cast(pl.UInt64).fill_null(2**32)
        return coder.of_keys("physical", [numbers.to_numpy()], pick)
    if kind == pl.String:
        # Two texts share a 64-bit hash far more rarely than memory fails.
        return coder.of_keys("hash", [series.hash().to_numpy()], pick)
    if kind.is_float() or (kind.is_integer() and "128" not in str(kind)):
        if not series.has_nulls():
            return coder.of_array(series.to_numpy())
        if coder.numeric:
            return coder.of_array(series.cast(pl.Float64).fill_null(np.nan).to_numpy())
    return coder.of_objects(series.to_list())


def _arrow_codes(coder: Coder, array: Any) -> Codes:
    import pyarrow as pa

    if pa.types.is_string_view(array.type):
        array = array.cast(pa.large_string())
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        return _arrow_text_codes(coder, array)
    if pa.types.is_dictionary(array.type):
        indices = _arrow_numbers(array.indices).astype(np.intp)
        if array.indices.null_count:
            indices = (indices + 1) * _arrow_bits(array.indices, 0) - 1
        return _indexed_codes(coder, array.dictionary.to_pylist(), indices)
    if pa.types.is_boolean(array.type):
        values = _arrow_bits(array, 1)
    elif pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        values = _arrow_numbers(array)
    else:
        return coder.of_objects(array.to_pylist())
    return (
        _masked_codes(coder, values, ~_arrow_bits(array, 0)) if array.null_count else coder.of_array(values)
    )


def _arrow_text_codes(coder: Coder, array: Any) -> Codes:
    import pyarrow as pa

    def pick(rows: NDArray[np.intp]) -> list[Any]:
        indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))])
        return list(array.take(indices).to_pylist())

    _, offsets, text = array.buffers()
    offset_type = np.int32 if pa.types.is_string(array.type) else np.int64
    bounds = np.frombuffer(offsets, offset_type, array.offset + len(array) + 1)[array.offset :]
    starts = np.subtract(bounds, bounds[0], dtype=np.intp)
    lengths = np.diff(starts)
    if coder.attribute.edges or lengths.max() > _LONGEST_KEY:
        return _arrow_codes(coder, array.dictionary_encode())
    if array.null_count:
        # No value is coded like the empty text, but Arrow may keep old bytes under it.
        lengths *= _arrow_bits(array, 0)
    keys = text_keys(np.frombuffer(text or b"", np.uint8)[bounds[0] : bounds[-1]], starts[:-1], lengths)
    return coder.of_keys("utf-8", keys, pick)


def _arrow_numbers(array: Any) -> NDArray[Any]:
    """The stored numbers, whatever lies under a null. Arrow's own conversions would import pandas."""
    kind = {"i": "i", "u": "u"}.get(str(array.type)[0], "f")
    stored = np.frombuffer(array.buffers()[1], f"{kind}{array.type.byte_width}", array.offset + len(array))
    return stored[array.offset :]


def _arrow_bits(array: Any, buffer: int) -> NDArray[np.bool_]:
    """Buffer 0 says which rows have a value, and buffer 1 of a boolean array which are true."""
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(np.bool_)

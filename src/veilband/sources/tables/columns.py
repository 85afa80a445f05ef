"""Each library's columns as numbers, or as distinct values. No library is imported that is not in use."""

import sys
from collections import defaultdict
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilband.sources.tables.distinct import distinct_rows

Column = Any
"""A list, or a flat array of NumPy, pandas, Polars or Arrow."""
Factors = tuple[list[Any], NDArray[np.integer]]
"""Some values, and for each row the index of its own. An index of -1 is the last value."""

_SMALL = 2048
_FEW_TEXTS = 10
_SAMPLED_ROWS = 256
_SHORT_TEXT = 16
_NUMBER_TYPES = {int, float, type(None), np.int64, np.float64}


def is_from(value: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def column_values(column: Column) -> list[Any]:
    """A column as Python values."""
    if is_from(column, "pyarrow", "Array", "ChunkedArray"):
        return list(column.to_pylist())
    # NumPy's `tolist` is quicker, but it would turn some dates into numbers.
    plain = isinstance(column, np.ndarray) and column.dtype.kind in "biuU"
    return list(column.tolist() if plain or is_from(column, "numpy.ma", "MaskedArray") else column)


def as_numbers(column: Column) -> NDArray[Any] | None:
    """A column that holds nothing but numbers, with NaN in its gaps."""
    if isinstance(column, list) or getattr(column, "dtype", None) is np.dtype(object):
        values = column if isinstance(column, list) else column.tolist()
        with suppress(OverflowError):
            if type(values[0]) in _NUMBER_TYPES and set(map(type, values)) <= _NUMBER_TYPES:
                return np.array(values, np.float64)
    elif is_from(column, "polars", "Series"):
        if column.dtype.is_float() or (column.dtype.is_integer() and "128" not in str(column.dtype)):
            return np.asarray(column.to_numpy())
    elif is_from(column, "pyarrow", "Array", "ChunkedArray"):
        types = sys.modules["pyarrow"].types
        if types.is_integer(column.type) or types.is_floating(column.type):
            return _arrow_numbers(column, np.float64(np.nan))
    elif column.dtype.kind in "iuf":
        if is_from(column, "numpy.ma", "MaskedArray"):
            return np.asarray(column.astype(np.float64).filled(np.nan))
        return column if isinstance(column, np.ndarray) else column.to_numpy(np.float64, na_value=np.nan)
    return None


def factorise(column: Column) -> Factors:
    """A column that is not empty, by its own library's means."""
    if isinstance(column, list):
        return _list_factors(column)
    if is_from(column, "numpy.ma", "MaskedArray"):
        values, indices = factorise(column.data)
        return [*values, None], np.where(np.ma.getmaskarray(column), len(values), indices.astype(np.intp))
    if isinstance(column, np.ndarray):
        return _numpy_factors(column)
    if is_from(column, "polars", "Series"):
        return _polars_factors(column)
    if is_from(column, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_factors(column)
    return _pandas_factors(column)


def _list_factors(values: list[Any]) -> Factors:
    # A dict takes True, 1 and 1.0 for one key, so it serves only one type beside text.
    if len(set(map(type, values)) - {str, type(None)}) <= 1:
        with suppress(TypeError):
            index: dict[object, int] = defaultdict(count().__next__)
            indices = np.fromiter(map(index.__getitem__, values), np.intp, len(values))
            return list(index), indices
    return values, np.arange(len(values))


def _numpy_factors(array: NDArray[Any]) -> Factors:
    kind = array.dtype.kind
    if kind in "iu" and array.dtype.isnative and np.can_cast(array.dtype, np.int64):
        # Small whole numbers are their own indices. Seen as unsigned, a negative number is a huge one.
        wide = array.astype(np.int64, copy=False)
        if (top := int(wide.view(np.uint64).max())) < min(len(array), _SMALL):
            return list(range(top + 1)), wide
    if kind == "O" and "pandas" in sys.modules:
        with suppress(TypeError):
            # As a dict does, pandas takes True, 1 and 1.0 for one value, so it serves only for text.
            if set(map(type, (found := _pandas_factors(array))[0])) <= {str, type(None)}:
                return found
    if kind not in "biufU":
        return _list_factors(array.tolist() if kind in "OT" else list(array))
    rows, indices = distinct_rows(array)
    return column_values(array[rows]), indices


def _pandas_factors(array: Any) -> Factors:
    import pandas as pd

    indices, values = (array.codes, array.categories) if hasattr(array, "codes") else pd.factorize(array)
    return [*values, None], indices


def _polars_factors(series: Any) -> Factors:
    import polars as pl

    if series.dtype.is_integer() and not series.has_nulls() and (numbers := as_numbers(series)) is not None:
        return _numpy_factors(numbers)
    if not (series.dtype.is_numeric() or series.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)):
        return _list_factors(series.to_list())
    # Two values share a 64-bit hash far more rarely than memory fails.
    rows, indices = distinct_rows(series.hash().to_numpy())
    return series.gather(rows).to_list(), indices


def _arrow_factors(array: Any) -> Factors:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks > 1 and pa.types.is_dictionary(array.type):
            # Arrow cannot join every kind of dictionary, so the chunks' values are listed in turn.
            values: list[Any] = []
            parts = []
            for own_values, own_indices in (_arrow_factors(chunk) for chunk in array.chunks if len(chunk)):
                parts.append(own_indices.astype(np.intp) + len(values))
                values += own_values
            return values, np.concatenate(parts)
        array = _one_chunk(array)
    if pa.types.is_integer(array.type) and not array.null_count:
        return _numpy_factors(_arrow_numbers(array, np.int64(0)))
    if (texts := _short_texts(array)) is not None:
        rows, indices = distinct_rows(texts)
        return [array[row].as_py() for row in rows], indices
    try:
        encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    except pa.ArrowNotImplementedError:
        return _list_factors(array.to_pylist())
    values = [*encoded.dictionary.to_pylist(), None]
    return values, _arrow_numbers(encoded.indices, np.int64(len(values) - 1)).astype(np.intp, copy=False)


def _short_texts(array: Any) -> NDArray[np.void] | None:
    """A few short texts as cells of one width, which compare in half the time that Arrow takes to hash."""
    kind = {"string": np.int32, "large_string": np.int64}.get(str(array.type))
    if not kind or len(array[:_SAMPLED_ROWS].unique()) > _FEW_TEXTS:
        return None
    _, ends, letters = array.buffers()
    offsets = np.frombuffer(ends, kind, array.offset + len(array) + 1)[array.offset :]
    lengths = np.diff(offsets)
    if array.null_count:  # No value and empty text mean the same.
        lengths *= np.from_dlpack(array.is_valid().cast("uint8"))
    if not 0 < (width := -(-int(lengths.max()) // 8) * 8) <= _SHORT_TEXT:
        return None
    padded = b"".join([letters[offsets[0] : offsets[-1]], bytes(width)])
    windows = np.ndarray(len(padded) - width + 1, f"V{width}", padded, strides=1)
    texts: NDArray[np.void] = windows[offsets[:-1] - offsets[0]]
    # What follows a text's end becomes 255, which UTF-8 never uses.
    tails = np.uint8(255) * (np.arange(width) >= np.arange(width + 1)[:, None])
    texts.view(np.uint64)[:] |= tails.view(np.uint64).take(lengths, axis=0).ravel()
    return texts


def _one_chunk(chunks: Any) -> Any:
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def _arrow_numbers(array: Any, gap: np.number) -> NDArray[Any]:
    """With `gap` for each null. Arrow's `to_numpy` and `scalar` would import pandas, which takes long."""
    import pyarrow as pa

    array = _one_chunk(array) if isinstance(array, pa.ChunkedArray) else array
    if array.null_count:
        (filler,) = pa.Array.from_buffers(pa.type_for_alias(gap.dtype.name), 1, [None, pa.py_buffer(gap)])
        array = array.cast(filler.type, safe=False).fill_null(filler)
    return np.from_dlpack(array)

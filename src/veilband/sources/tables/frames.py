"""Tables that are already in Python: pandas, Polars, Arrow and dicts of columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from veilband.errors import DataError, needs_extra
from veilband.sources.tables.batch import Batch, Wanted
from veilband.sources.tables.columns import Column, is_from
from veilband.text import quoted

_SOURCE = "The table"


def frame_batches(table: Any, wanted: Wanted) -> Iterator[Batch]:
    if is_from(table, "polars", "LazyFrame"):
        table = _collected(table, wanted)
    header, column_at = _header(table)
    positions = wanted.positions(header, _SOURCE)
    columns = {name: _flat(column_at(position), name) for name, position in positions.items()}
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        found = " but ".join(f"{quoted(name)} has {length:,}" for length, name in list(lengths.items())[:2])
        raise DataError(
            f"The columns differ in their number of values: {found}. Give one value a row in each."
        )
    rows = max(lengths, default=0)
    yield Batch(_SOURCE, columns, rows, rows)


def _collected(query: Any, wanted: Wanted) -> Any:
    import polars as pl

    try:
        positions = wanted.positions(query.collect_schema().names(), _SOURCE)
        return query.select(pl.nth(sorted(set(positions.values())))).collect()
    except pl.exceptions.PolarsError as error:
        raise DataError(f"Polars cannot compute the table. Correct its query: {error}") from None


def _header(table: Any) -> tuple[Sequence[object], Callable[[int], object]]:
    """The columns' names, and a way to get the column at a position."""
    if isinstance(table, Mapping):
        return list(table), list(table.values()).__getitem__
    if is_from(table, "pandas", "DataFrame"):
        levels = [name for name in table.index.names if name is not None and name not in table.columns]
        names, width = [*table.columns, *levels], len(table.columns)
        return names, lambda at: table.iloc[:, at] if at < width else table.index.get_level_values(names[at])
    if is_from(table, "polars", "DataFrame"):
        return table.columns, table.to_series
    if isinstance(table, np.ndarray) and (fields := table.dtype.names):
        return fields, lambda at: table[fields[at]]
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype") and not hasattr(table, "type"):
        with needs_extra("tables"):
            import pyarrow as pa
        table = pa.table(table)
        return table.column_names, table.column
    raise DataError(
        f"A {type(table).__name__} is not a table. Give a file's path, a pandas, Polars or Arrow table, "
        'or a dict of columns such as {"steps": [8200, 4300]}.'
    )


def _flat(column: Any, name: str) -> Column:
    if is_from(column, "pandas", "Series", "Index"):
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if is_from(column, "pandas.arrays", "ArrowExtensionArray"):
        return column.__arrow_array__()
    if isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim == 1):
        return column
    arrays = [
        ("polars", "Series"),
        ("pyarrow", "Array", "ChunkedArray"),
        ("pandas.api.extensions", "ExtensionArray"),
    ]
    if any(is_from(column, *classes) for classes in arrays):
        return column
    if isinstance(column, Sequence) and not isinstance(column, str | bytes):
        return list(column)
    raise DataError(f"The column {quoted(name)} must be a list or a flat array, with one value a row.")

"""The one way in for tables of every kind."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from veilband.errors import DataError, needs_extra
from veilband.sources.tables.batch import Batch
from veilband.sources.tables.csv_file import csv_batches
from veilband.sources.tables.frames import frame_batches

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_batches(table: object, names: Sequence[str] = ()) -> Iterator[Batch]:
    """The named columns of a table, or all of them. A file's kind is told by its content."""
    if not isinstance(table, str | os.PathLike):
        yield from frame_batches(table, names)
        return
    try:
        with Path(table).open("rb") as file:
            start = file.peek(4)[:4]
            if start == _PARQUET:
                with needs_extra("tables"):
                    from veilband.sources.tables.parquet_file import parquet_batches
                yield from parquet_batches(file, str(table), names)
            elif start in _WORKBOOKS:
                with needs_extra("tables"):
                    from veilband.sources.tables.workbook import workbook_batches
                yield from workbook_batches(file, str(table), names)
            else:
                yield from csv_batches(file, str(table), names)
    except OSError as error:
        raise DataError(
            f"{table}: {error.strerror or error}. Give the path of a CSV, TSV, Excel or Parquet file."
        ) from None

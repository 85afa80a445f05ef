"""The one way in for tables of every kind."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from veilband.errors import DataError, explaining, needs_extra
from veilband.sources.delimited import find_columns, open_text, separate
from veilband.sources.tables.batch import Batch, Wanted
from veilband.sources.tables.columns import column_values
from veilband.sources.tables.frames import frame_batches
from veilband.sources.tables.sheet import cell_text, sheet_batches

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class TextTable:
    source: str
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each row's line, and its cells without outer spaces. Where there are no lines, the header is line 1."""
    positions: dict[str, int]
    """Where each needed column stands."""


def read_texts(table: object, needed: Sequence[str] = ()) -> TextTable:
    """A whole table as text, without the columns that have neither a name nor a value."""
    source, lines = "", list[int]()
    columns: dict[str, list[str]] = {}
    for batch in read_batches(table, Wanted(needed, others=True)):
        source = batch.source
        lines += batch.lines or range(len(lines) + 2, len(lines) + 2 + len(batch))
        for name, column in batch.columns.items():
            columns.setdefault(name, []).extend(map(cell_text, column_values(column)))
    header = [name for name, cells in columns.items() if any(cells) or not name.startswith("(column ")]
    rows = [(line, [columns[name][at] for name in header]) for at, line in enumerate(lines)]
    return TextTable(source, header, rows, find_columns(header, source, needed))


def read_batches(table: object, wanted: Wanted) -> Iterator[Batch]:
    """At least one batch of a table's columns. A file's kind is told by its content."""
    if not isinstance(table, str | os.PathLike):
        yield from frame_batches(table, wanted)
        return
    advice = "Give the path of a CSV, TSV, Excel or Parquet file."
    with explaining(table, advice, DataError), Path(table).open("rb") as file:
        start = file.peek(4)[:4]
        if start == _PARQUET:
            with needs_extra("tables"):
                from veilband.sources.tables.parquet_file import parquet_batches
            yield from parquet_batches(file, str(table), wanted)
        elif start in _WORKBOOKS:
            with needs_extra("tables"):
                from veilband.sources.tables.workbook import workbook_batches
            yield from workbook_batches(file, str(table), wanted)
        else:
            yield from _csv_batches(file, str(table), wanted)


def _csv_batches(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Batch]:
    size = os.fstat(file.fileno()).st_size  # 0 for a pipe.
    with open_text(file, source) as text:
        separator, rows = separate(text, source, wanted.names)
        mark = None if separator == ";" else "."
        yield from sheet_batches(rows, source, wanted, mark, lambda: (size and file.tell(), size or None))

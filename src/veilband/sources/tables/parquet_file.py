"""Parquet files, a batch at a time."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from veilband.errors import DataError
from veilband.sources.tables.batch import Batch, Wanted

_BATCH_CELLS = 2**19


def parquet_batches(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Batch]:
    try:
        metadata = pq.read_metadata(file)
        schema = metadata.schema.to_arrow_schema()
        fields = {name: schema[at] for name, at in wanted.positions(schema.names, source).items()}
        texts = [field.name for field in fields.values() if field.type in (pa.string(), pa.large_string())]
        # Buffered reads keep memory flat even when the whole file is one row group.
        reader = pq.ParquetFile(
            file, metadata=metadata, read_dictionary=texts, buffer_size=2**17, pre_buffer=False
        )
        columns = list({field.name for field in fields.values()})
        done = 0
        batches = reader.iter_batches(
            _BATCH_CELLS // max(len(columns), 1), columns=columns, use_threads=False
        )
        for rows in batches if metadata.num_rows else [schema.empty_table()]:
            rows.validate(full=True)
            done += len(rows)
            yield Batch(
                source, {name: rows[field.name] for name, field in fields.items()}, done, metadata.num_rows
            )
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(
            f"{source} cannot be read as Parquet ({str(error).strip()}). Export it again."
        ) from None

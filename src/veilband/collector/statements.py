"""The shapes of statement that the collector runs over a batch of rows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import Insert

from veilband.service.batches import batch_of, insertion
from veilband.service.database import Database


def lookup(table: sa.Table, *keys: sa.ColumnElement[Any]) -> sa.Select[Any]:
    """The rows that have a batch's keys: by default, its primary keys."""
    batch = batch_of(*(keys or table.primary_key))
    return sa.select(table).join(batch, sa.and_(*(column == table.c[column.name] for column in batch.c)))


def upsert(column: sa.Column[Any]) -> Insert:
    """Insert a batch. Where a row is there already, replace this column."""
    statement, keys = insertion(*column.table.c), list(column.table.primary_key)
    return statement.on_conflict_do_update(
        index_elements=keys, set_={column: statement.excluded[column.name]}
    )


@contextmanager
def short_write(database: Database) -> Iterator[sa.Connection]:
    """One of many transactions in a row, between which uploads get their turn."""
    with database.writing() as connection:
        started = time.monotonic()
        yield connection
    if database.embedded:
        # SQLite's writers do not queue: they look for a gap.
        time.sleep(time.monotonic() - started)

"""The busy paths to the database: one statement for a whole group of requests, straight to the driver.

A statement is written once, in SQLAlchemy Core, over a table `batch` that holds the group's rows.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

import sqlalchemy as sa

from veilband.service.database import Database

Row = tuple[Any, ...]
_Result = TypeVar("_Result")

_SQLITE_ROWS = 128
_SQLITE_SETTINGS = ("PRAGMA cache_size = -65536", "PRAGMA wal_autocheckpoint = 16384")
_POSTGRES_SETTINGS = (
    "SET statement_timeout = '10s'",
    "SET idle_in_transaction_session_timeout = '30s'",
    # Each statement looks a few rows up by key. A plan made while a table was small must not scan it later.
    "SET plan_cache_mode = force_generic_plan",
    "SET enable_seqscan = off",
    "SET enable_hashjoin = off",
    "SET enable_mergejoin = off",
)


def batch_of(*columns: sa.ColumnElement[Any]) -> sa.TableClause:
    """The table of a group's rows, with the names and types of these columns."""
    return sa.table("batch", *(sa.column(column.name, column.type) for column in columns))


class Statement:
    """A statement without parameters of its own: all that varies is in its batch."""

    def __init__(self, clause: sa.ClauseElement, batch: sa.TableClause | None = None) -> None:
        self._clause = clause
        self._batch = batch
        self._texts: dict[tuple[str, int], str] = {}

    def text(self, dialect: sa.Dialect, rows: int = 0) -> str:
        """For SQLite the batch is that many rows of values. For PostgreSQL it is an array for each column."""
        if (text := self._texts.get((dialect.name, rows))) is None:
            text = str(self._clause.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
            if self._batch is not None:
                columns = self._batch.columns
                if rows:
                    source = "VALUES " + ",".join([f"({','.join('?' * len(columns))})"] * rows)
                else:
                    arrays = (f"%b::{column.type.compile(dialect)}[]" for column in columns)
                    source = f"SELECT * FROM unnest({', '.join(arrays)})"
                names = ", ".join(f'"{column.name}"' for column in columns)
                text = f"WITH batch({names}) AS ({source}) {text}"
            self._texts[dialect.name, rows] = text
        return text


class Session:
    """One connection and the one thread that uses it. It reconnects after a failure."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._dialect = database.engine.dialect
        self._thread = ThreadPoolExecutor(1)
        self._connection: Any = None
        self._cursor: Any = None

    async def run(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Call `work(session, *arguments)` in the session's thread. It must be safe to repeat."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self.call, work, *arguments)

    def call(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        with self._database.failures():
            if self._connection is not None:
                try:
                    return work(self, *arguments)
                except self._database.driver_error:
                    # A connection from before a restart of the server deserves a second try.
                    lost = getattr(self._connection, "broken", False)
                    self._disconnect()
                    if not lost:
                        raise
            self._connect()
            return work(self, *arguments)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._cursor.execute("BEGIN IMMEDIATE" if self._database.embedded else "BEGIN")
        try:
            yield
            self._connection.commit()
        except BaseException:
            with suppress(self._database.driver_error):
                self._connection.rollback()
            raise

    def fetch(self, statement: Statement) -> list[Row]:
        rows: list[Row] = self._cursor.execute(statement.text(self._dialect)).fetchall()
        return rows

    def apply(self, statement: Statement, rows: Sequence[Row]) -> list[Row]:
        """Run a statement over a batch, and give what it returns."""
        found: list[Row] = []
        cursor = self._cursor
        if self._database.embedded:
            for start in range(0, len(rows), _SQLITE_ROWS):
                part = rows[start : start + _SQLITE_ROWS]
                found += cursor.execute(
                    statement.text(self._dialect, len(part)), [*chain.from_iterable(part)]
                )
        elif rows:
            cursor.execute(statement.text(self._dialect), [*map(list, zip(*rows, strict=True))], binary=True)
            if cursor.rownumber is not None:
                found = cursor.fetchall()
        return found

    def ping(self) -> None:
        self._cursor.execute("SELECT 1").fetchall()

    def empty_log(self) -> None:
        """Wipe SQLite's write-ahead log, which holds deleted rows and the order of writes."""
        if self._database.embedded:
            (patience,) = self._cursor.execute("PRAGMA busy_timeout").fetchone()
            # While another process reads, this does what it can without waiting. The next call finishes.
            self._cursor.execute("PRAGMA busy_timeout = 0")
            self._cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            self._cursor.execute(f"PRAGMA busy_timeout = {patience}").fetchall()

    def close(self) -> None:
        self._thread.shutdown()
        self._disconnect()

    def _connect(self) -> None:
        pooled = self._database.engine.raw_connection()
        connection: Any = pooled.driver_connection
        pooled.detach()
        if not self._database.embedded:
            connection.autocommit = True
        for setting in _SQLITE_SETTINGS if self._database.embedded else _POSTGRES_SETTINGS:
            connection.execute(setting)
        self._connection, self._cursor = connection, connection.cursor()

    def _disconnect(self) -> None:
        if self._connection is not None:
            with suppress(self._database.driver_error):
                self._connection.close()
        self._connection = self._cursor = None

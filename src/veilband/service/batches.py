"""The busy paths to the database: one statement for a whole group of requests, straight to the driver.

A statement is written once, in SQLAlchemy Core, over a table `batch` that holds the group's rows.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from veilband.service.database import Database

Row = tuple[Any, ...]
_Result = TypeVar("_Result")

_SQLITE_ROWS = 64
_SQLITE_SETTINGS = ("PRAGMA cache_size = -65536", "PRAGMA wal_autocheckpoint = 16384")
_POSTGRES_SETTINGS = (
    "SET statement_timeout = '10s'",
    "SET idle_in_transaction_session_timeout = '30s'",
    # Each statement looks a few rows up by key, so one plan serves every batch.
    "SET plan_cache_mode = force_generic_plan",
    "SET enable_seqscan = off",
    "SET enable_hashjoin = off",
    "SET enable_mergejoin = off",
)


def batch_of(*columns: sa.ColumnElement[Any]) -> sa.TableClause:
    """The table of a group's rows, with the names and types of these columns."""
    return sa.table("batch", *(sa.column(column.name, column.type) for column in columns))


class _Among(sa.FunctionElement[bool]):
    inherit_cache = True


def among(column: sa.ColumnElement[Any], values: sa.Select[Any]) -> sa.ColumnElement[bool]:
    """`column IN values`, always by the column's index, even if statistics say that its table is empty."""
    return _Among(column, values.scalar_subquery())


@compiles(_Among)
def _spell_among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN {values}" if compiler.dialect.name == "sqlite" else f"{column} = ANY (ARRAY{values})"


class Statement:
    """A statement without parameters of its own: all that varies is in its batch."""

    def __init__(self, clause: sa.ClauseElement, batch: sa.TableClause | None = None) -> None:
        self._clause = clause
        self._columns = [] if batch is None else list(batch.columns)
        self._compiled: dict[str, str] = {}
        self._texts: dict[tuple[str, int], str] = {}

    def text(self, dialect: sa.Dialect, rows: int = 0) -> str:
        """For SQLite the batch is that many rows of parameters. For PostgreSQL it is one JSON parameter."""
        if (dialect.name, rows) not in self._texts:
            if dialect.name not in self._compiled:
                compiled = self._clause.compile(dialect=dialect, compile_kwargs={"literal_binds": True})
                self._compiled[dialect.name] = str(compiled)
            self._texts[dialect.name, rows] = self._heading(dialect, rows) + self._compiled[dialect.name]
        return self._texts[dialect.name, rows]

    def _heading(self, dialect: sa.Dialect, rows: int) -> str:
        if not self._columns:
            return ""
        if dialect.name == "sqlite":
            source = "VALUES " + ",".join([f"({','.join('?' * len(self._columns))})"] * rows)
        else:
            cells = (
                f"decode(value->>{at}, 'base64')"
                if isinstance(column.type, sa.LargeBinary)
                else f"(value->>{at})::{column.type.compile(dialect)}"
                for at, column in enumerate(self._columns)
            )
            source = f"SELECT {', '.join(cells)} FROM jsonb_array_elements(%s::jsonb)"
        names = ", ".join(f'"{column.name}"' for column in self._columns)
        return f"WITH batch({names}) AS ({source}) "


class Session:
    """One connection and the one thread that uses it. It reconnects after a failure."""

    def __init__(self, database: Database, *, read_only: bool = False) -> None:
        # A read of SQLite waits for no lock and no network, so a thread would only add two hand-offs.
        self._direct = read_only and database.embedded
        self._database = database
        self._dialect = database.engine.dialect
        self._thread = ThreadPoolExecutor(1)
        self._connection: Any = None
        self._cursor: Any = None

    async def run(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Call `work(session, *arguments)` in the session's thread. It must be safe to repeat."""
        if self._direct:
            return self.call(work, *arguments)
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
            cursor.execute(statement.text(self._dialect), [msgspec.json.encode(rows).decode()], binary=True)
            if cursor.rownumber is not None:
                found = cursor.fetchall()
        return found

    def ping(self) -> None:
        self._cursor.execute("SELECT 1").fetchall()

    def tidy(self) -> None:
        """Wipe SQLite's log of deleted rows and the order of writes. Have PostgreSQL plan afresh."""
        if not self._database.embedded:
            self._cursor.execute("DISCARD PLANS", prepare=False)
            return
        (patience,) = self._cursor.execute("PRAGMA busy_timeout").fetchone()
        # While another process reads, this does what it can without waiting. A later call finishes.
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

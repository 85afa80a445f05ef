"""The busy paths to the database: one statement for a whole group of requests, straight to the driver.

A statement is written once, in SQLAlchemy Core, over a table `batch` that holds the group's rows.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from veilband.service.database import LOCK_SECONDS, Database, StorageError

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
    """One connection, which is made again after a failure, and a thread in which to wait for it.

    Work is a function of the session and some arguments, and must be safe to repeat.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._dialect = database.engine.dialect
        self._thread = ThreadPoolExecutor(1)
        self._turn = asyncio.Lock()
        self._connection: Any = None
        self._cursor: Any = None

    async def read(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        async with self._turn:
            if self._database.embedded:
                return self._attempt(work, *arguments)
            return await self._in_thread(self._attempt, work, *arguments)

    async def write(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Do work in a transaction, which is durable once this returns."""
        async with self._turn:
            if not self._database.embedded:
                return await self._in_thread(self.call, work, *arguments)
            # SQLite gives up the interpreter at every row, so in a thread it would starve beside a busy
            # event loop. Only its waits go there: for another process's lock, and for the disk.
            with self._connected():
                try:
                    self._without_waiting("BEGIN IMMEDIATE")
                except self._database.driver_error:
                    await self._in_thread(self._begin)
                with self._undoing():
                    result = work(self, *arguments)
                await self._in_thread(self._connection.commit)
                return result

    def call(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Like `write`, but blocking."""
        result: _Result = self._attempt(Session._transact, work, *arguments)
        return result

    async def tidy(self) -> None:
        """Wipe SQLite's log of deleted rows and the order of writes. Have PostgreSQL plan afresh."""
        async with self._turn:
            await self._in_thread(self._attempt, Session._tidy)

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

    def close(self) -> None:
        self._thread.shutdown()
        self._disconnect()

    def _in_thread(self, function: Callable[..., _Result], *arguments: object) -> Awaitable[_Result]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _attempt(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        earlier = self._connection
        try:
            with self._connected():
                return work(self, *arguments)
        except StorageError:
            if not getattr(earlier, "broken", False):
                raise
        # The connection was from before a restart of the server, so a new one may work.
        return self._attempt(work, *arguments)

    def _transact(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        self._begin()
        with self._undoing():
            result = work(self, *arguments)
        self._connection.commit()
        return result

    def _begin(self) -> None:
        self._cursor.execute("BEGIN IMMEDIATE" if self._database.embedded else "BEGIN")

    def _tidy(self) -> None:
        if self._database.embedded:
            # While another process reads, this does what it can. A later call finishes.
            self._without_waiting("PRAGMA wal_checkpoint(TRUNCATE)")
        else:
            self._cursor.execute("DISCARD PLANS", prepare=False)

    def _without_waiting(self, statement: str) -> None:
        self._cursor.execute("PRAGMA busy_timeout = 0")
        try:
            self._cursor.execute(statement).fetchall()
        finally:
            self._cursor.execute(f"PRAGMA busy_timeout = {1000 * LOCK_SECONDS}").fetchall()

    @contextmanager
    def _undoing(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(self._database.driver_error):
                self._connection.rollback()
            raise

    @contextmanager
    def _connected(self) -> Iterator[None]:
        with self._database.failures():
            if self._connection is None:
                self._connect()
            try:
                yield
            except self._database.driver_error:
                if self._database.embedded:
                    # Closing would delete SQLite's log files, and a full disk has no room to make them again.
                    with suppress(self._database.driver_error):
                        self._connection.rollback()
                else:
                    self._disconnect()
                raise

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

"""How a service waits for its database without holding up its event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from veilband.service.batches import apply
from veilband.service.database import Database, StorageError
from veilband.service.grouping import Grouper

_Result = TypeVar("_Result")

_BEGIN = {"sqlite": sa.text("BEGIN IMMEDIATE"), "postgresql": sa.text("BEGIN")}
_ANSWER_SECONDS = 10
_CHECK_SECONDS = 3
_MOST_CHECKS = 256
# A commit waits for a standby only if it has written to the log. This writes to nothing else.
_STANDBY_PROBE = (
    "SELECT pg_logical_emit_message(true, 'veilband', '') "
    "WHERE current_setting('synchronous_standby_names') <> ''"
)
# Writers wait for the write lock instead, so only a reader or another program can make SQLite busy.
_SQLITE_SETTINGS = ("cache_size = -65536", "wal_autocheckpoint = 16384", "busy_timeout = 20")
_POSTGRES_SETTINGS = (
    "SET statement_timeout = '10s'",
    "SET idle_in_transaction_session_timeout = '30s'",
    # Each statement looks a few rows up by key, so one plan serves every batch.
    "SET plan_cache_mode = force_generic_plan",
    "SET enable_seqscan = off",
    "SET enable_hashjoin = off",
    "SET enable_mergejoin = off",
)


class Session:
    """One connection, used in turn, and a thread in which to wait for it.

    Work is a function of the connection and some arguments, and must be safe to repeat.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._engine = database.new_engine(
            _SQLITE_SETTINGS if database.embedded else _POSTGRES_SETTINGS, isolation_level="AUTOCOMMIT"
        )
        self._connection: sa.Connection | None = None
        self._thread = ThreadPoolExecutor(1)
        self._turn = asyncio.Lock()
        self._latest: Future[Any] | None = None
        self._probes = Grouper(self._probe, largest=_MOST_CHECKS, most_waiting=_MOST_CHECKS)

    async def read(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        async with self._turn:
            if self._database.embedded:
                return self._call(work, *arguments)
            return await self._on_server(work, *arguments)

    async def write(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Do work in a transaction, which is durable once this returns."""
        async with self._turn:
            if not self._database.embedded:
                return await self._on_server(_transact, work, *arguments)
            # SQLite gives up the interpreter at every row, so in a thread it would starve beside a busy
            # event loop. Only its waits go there: for another process's lock, and for the disk.
            with await self._write_lock(), self._database.failures(), self._connected() as connection:
                _begin(connection)
                result = work(connection, *arguments)
                await self._in_thread(connection.commit)
                return result

    async def check(self) -> None:
        """Fail within seconds, unless the database answers and can commit."""
        try:
            await asyncio.wait_for(self._probes.submit([None]), _CHECK_SECONDS)
        except TimeoutError:
            raise self._stalled() from None

    async def _probe(self, callers: list[None]) -> list[None]:
        await self.read(_run, "SELECT 1" if self._database.embedded else _STANDBY_PROBE)
        return callers

    async def tidy(self) -> None:
        """Wipe SQLite's log of deleted rows and the order of writes. Have PostgreSQL plan afresh."""
        if not self._database.embedded:
            await self.read(_run, "DISCARD PLANS")
            await self.check()
            return
        # While another process reads, this does what it can. A later call finishes.
        async with self._turn:
            with await self._write_lock():
                await self._in_thread(self._call, _run, "PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._thread.shutdown()
        if self._connection:
            self._connection.close()
        self._engine.dispose()

    async def _write_lock(self) -> ExitStack:
        try:
            return self._database.write_lock(wait=0)
        except StorageError:
            return await self._in_thread(self._database.write_lock)

    async def _on_server(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Work that is overdue is left to finish, and more is refused until it has.

        Cancelling a commit that waits for a standby would make it count without one.
        """
        if self._latest is None or self._latest.done():
            self._latest = job = self._thread.submit(self._call, work, *arguments)
            with suppress(TimeoutError):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    return await asyncio.wrap_future(job)
        raise self._stalled()

    def _stalled(self) -> StorageError:
        return StorageError(
            f"The {self._database.party}'s database does not answer. Check that it is not frozen or "
            "overloaded, and that its synchronous standby is connected."
        )

    def _in_thread(self, function: Callable[..., _Result], *arguments: object) -> Awaitable[_Result]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        """The connection goes back to the pool only after a failure, to be rolled back or replaced."""
        connection, self._connection = self._connection or self._engine.connect(), None
        try:
            yield connection
        except BaseException:
            with connection:
                connection.rollback()
            raise
        self._connection = connection

    def _call(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        with self._database.failures():
            try:
                with self._connected() as connection:
                    return work(connection, *arguments)
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
            # The connection was from before a restart of the server, so a new one may work.
            with self._connected() as connection:
                return work(connection, *arguments)


def _run(connection: sa.Connection, statement: str) -> None:
    connection.exec_driver_sql(statement).close()


def _begin(connection: sa.Connection) -> None:
    if not connection.in_transaction():
        connection.begin()
    apply(connection, _BEGIN[connection.dialect.name])


def _transact(connection: sa.Connection, work: Callable[..., _Result], *arguments: object) -> _Result:
    _begin(connection)
    result = work(connection, *arguments)
    connection.commit()
    return result

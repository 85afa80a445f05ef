"""How a service waits for its database without holding up its event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from veilband.service.database import Database, StorageError

_Result = TypeVar("_Result")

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
        self._thread = ThreadPoolExecutor(1)
        self._turn = asyncio.Lock()

    async def read(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        async with self._turn:
            if self._database.embedded:
                return self._call(work, *arguments)
            return await self._in_thread(self._call, work, *arguments)

    async def write(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Do work in a transaction, which is durable once this returns."""
        async with self._turn:
            if not self._database.embedded:
                return await self._in_thread(self._call, _transact, work, *arguments)
            # SQLite gives up the interpreter at every row, so in a thread it would starve beside a busy
            # event loop. Only its waits go there: for another process's lock, and for the disk.
            with await self._write_lock(), self._database.failures(), self._engine.connect() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                result = work(connection, *arguments)
                await self._in_thread(connection.commit)
                return result

    async def check(self) -> None:
        await self.read(sa.Connection.scalar, sa.select(1))

    async def tidy(self) -> None:
        """Wipe SQLite's log of deleted rows and the order of writes. Have PostgreSQL plan afresh."""
        if not self._database.embedded:
            await self.read(_run, "DISCARD PLANS")
            return
        # While another process reads, this does what it can. A later call finishes.
        async with self._turn:
            with await self._write_lock():
                await self._in_thread(self._call, _run, "PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._thread.shutdown()
        self._engine.dispose()

    async def _write_lock(self) -> ExitStack:
        try:
            return self._database.write_lock(wait=0)
        except StorageError:
            return await self._in_thread(self._database.write_lock)

    def _in_thread(self, function: Callable[..., _Result], *arguments: object) -> Awaitable[_Result]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _call(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        with self._database.failures():
            try:
                with self._engine.connect() as connection:
                    return work(connection, *arguments)
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
            # The connection was from before a restart of the server, so a new one may work.
            with self._engine.connect() as connection:
                return work(connection, *arguments)


def _run(connection: sa.Connection, statement: str) -> None:
    connection.exec_driver_sql(statement).close()


def _transact(connection: sa.Connection, work: Callable[..., _Result], *arguments: object) -> _Result:
    connection.exec_driver_sql("BEGIN")
    result = work(connection, *arguments)
    connection.commit()
    return result

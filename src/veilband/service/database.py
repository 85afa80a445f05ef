"""A service's database, SQLite or PostgreSQL, kept at this release's schema."""

import math
import os
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from veilband.errors import VeilbandError
from veilband.service import postgres
from veilband.service.batches import offer_cells
from veilband.service.settings import DATABASE_URL, PARTIES, Folder

LOCK_SECONDS = 5

_LOCK_PAUSE_SECONDS = 0.001
_MIGRATION_LOCK = int.from_bytes(b"veilband")
_SQLITE_SETTINGS = (
    # Keys are random, so each new row rewrites a page of its own. Small pages make that cheaper.
    "page_size = 1024",
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = ON",
    "temp_store = MEMORY",
)


class StorageError(VeilbandError):
    """The database failed: it is down, full or locked."""


def save_database_url(folder: Folder, text: str) -> None:
    file = _sqlite_file(text)
    folder.save_secret(DATABASE_URL, f"sqlite:///{file}" if file else text)


def _sqlite_file(url: str) -> Path | None:
    """None for PostgreSQL. No message repeats the URL, as it may hold a password."""
    if postgres.URL.fullmatch(url):
        return None
    with suppress(ArgumentError, ValueError):
        parts = sa.make_url(url)
        if parts.get_backend_name() == "sqlite" and parts.database and parts.database != ":memory:":
            return Path(parts.database).absolute()
    raise VeilbandError("A database's URL is postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")


def _locked(descriptor: int) -> bool:
    import fcntl

    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


class Database(AbstractContextManager["Database"]):
    """Opening one brings an older schema up to date, and refuses a newer one untouched."""

    def __init__(self, folder: Folder, *, new: bool = False) -> None:
        self.party = folder.party
        url = folder.optional_secret(DATABASE_URL)
        self._file = _sqlite_file(url) if url else folder.path / f"{folder.party}.db"
        self.embedded = self._file is not None
        if self._file:
            self._find_file(self._file, new)
            self._url = sa.URL.create("sqlite", database=str(self._file))
            self._parameters: dict[str, Any] = {"isolation_level": None, "timeout": LOCK_SECONDS}
        else:
            self._url = sa.URL.create("postgresql+psycopg")
            self._parameters = postgres.connection_parameters(str(url))
        self.engine = self.new_engine(pool_pre_ping=not self.embedded)
        try:
            self._migrate()
            if new:
                self._check_unused()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def writing(self, wait: float = LOCK_SECONDS) -> Iterator[sa.Connection]:
        """A transaction that is durable once the block ends."""
        with self.write_lock(wait), self.failures(), self.engine.begin() as connection:
            if self.embedded:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot, which holds no writer up."""
        with self.failures(), self.engine.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.embedded else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
            )
            yield connection

    def write_lock(self, wait: float = LOCK_SECONDS) -> ExitStack:
        """Take the lock that every write to SQLite and every checkpoint holds. Leaving the result frees it.

        Before 3.51.3, a checkpoint that starts during another connection's commit can lose that commit:
        https://sqlite.org/wal.html#walresetbug. SQLite's own locks let the two overlap.
        """
        with ExitStack() as held:
            if self._file and sys.platform != "win32":
                # On the folder, since closing any descriptor of the file itself would drop SQLite's locks.
                held.callback(os.close, folder := os.open(self._file.parent, os.O_RDONLY))
                deadline = time.monotonic() + wait
                while not _locked(folder):
                    if time.monotonic() >= deadline:
                        raise StorageError(
                            f"The {self.party}'s database is locked by another process. Try again."
                        )
                    time.sleep(_LOCK_PAUSE_SECONDS)
            return held.pop_all()

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            # Only the first line: those after it can quote a row.
            cause = str(error.orig).partition("\n")[0]
            raise StorageError(
                f"The {self.party}'s database failed: {cause}. Check that it is running and has free space."
            ) from None

    def new_engine(self, settings: Sequence[str] = (), **options: Any) -> sa.Engine:
        """A pool of connections, which have these settings beside the usual ones."""
        engine = sa.create_engine(self._url, hide_parameters=True, connect_args=self._parameters, **options)

        @sa.event.listens_for(engine, "connect")
        def configure(connection: Any, pooled: Any) -> None:
            if self.embedded:
                offer_cells(connection, pooled)
            for setting in (*(_SQLITE_SETTINGS if self.embedded else postgres.SETTINGS), *settings):
                connection.execute(f"PRAGMA {setting}" if self.embedded else setting)
            connection.commit()

        return engine

    def _find_file(self, file: Path, new: bool) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise VeilbandError("This Python's SQLite is older than 3.35. Upgrade it, or use PostgreSQL.")
        if not (new or file.exists()):
            raise VeilbandError(f"The {self.party}'s database {file} is missing. Restore it from a backup.")
        if not file.exists():
            file.touch(0o600)

    def _check_unused(self) -> None:
        with self.reading() as connection:
            if connection.scalar(sa.select(sa.func.count()).select_from(sa.table("studies"))):
                raise VeilbandError(
                    f"The {self.party}'s database belongs to another deployment. Give an empty database."
                )

    def _migrate(self) -> None:
        scripts = Path(__file__).parent.parent / self.party / "migrations"
        known = sorted((script.stem.removeprefix("v") for script in scripts.glob("v*.py")), key=int)
        with self.reading() as connection:
            version = self._version(connection, known)
            journal = self.embedded and connection.exec_driver_sql("PRAGMA journal_mode").scalar()
        if self.embedded and journal != "wal":
            with self.write_lock(), self.failures(), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        if version == known[-1]:
            return
        # Imported only when there is work for it, since it doubles a service's start-up time.
        from alembic import command
        from alembic.config import Config

        # Another worker may be migrating already, for as long as that takes.
        with self.writing(wait=math.inf) as connection:
            if not self.embedded:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = Config(attributes={"connection": connection, "table": f"{self.party}_version"})
            config.set_main_option("script_location", "veilband.service:migrations")
            config.set_main_option("path_separator", "newline")
            config.set_main_option("version_locations", str(scripts).replace("%", "%%"))
            if self._version(connection, known):
                command.upgrade(config, "head")
            else:
                schema = import_module(f"veilband.{self.party}.schema")
                schema.metadata.create_all(connection, checkfirst=False)
                command.stamp(config, "head")

    def _version(self, connection: sa.Connection, known: list[str]) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        if any(f"{party}_version" in tables for party in PARTIES if party != self.party):
            raise VeilbandError(
                f"The {self.party} was given the other service's database. Give each a database of its own."
            )
        if f"{self.party}_version" not in tables:
            return None
        version = connection.scalar(sa.select(sa.table(f"{self.party}_version", sa.column("version_num"))))
        if version not in known:
            raise VeilbandError(
                f"The {self.party}'s database has format version {version}, and this release reads up to "
                f"{known[-1]}. It was left untouched. Upgrade Veilband."
            )
        return str(version)

"""A device's home: one SQLite file that only its owner can read."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from veilband.errors import VeilbandError

FORMAT_VERSION = 1
FILE_NAME = "ledger.sqlite"

_APPLICATION_ID = int.from_bytes(b"VbDv")
_LOCK_SECONDS = 30

_TABLES = (
    # Only ever added to. An amount is an exact fraction, such as 4/3.
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY, day TEXT NOT NULL, kind TEXT NOT NULL,
        authority TEXT, study TEXT, round INTEGER, amount TEXT, pin TEXT)""",
    "CREATE UNIQUE INDEX one_spend_a_round ON events (authority, study, round) WHERE kind = 'spend'",
    """CREATE TABLE memberships (
        authority TEXT, study TEXT, plan BLOB NOT NULL, level INTEGER NOT NULL, schedule BLOB NOT NULL,
        participant TEXT NOT NULL, collector TEXT NOT NULL, ca TEXT,
        credential TEXT NOT NULL, invitation TEXT NOT NULL,
        PRIMARY KEY (authority, study))""",
    """CREATE TABLE queue (
        authority TEXT, study TEXT, round INTEGER, report BLOB NOT NULL,
        PRIMARY KEY (authority, study, round))""",
    "CREATE TABLE unfinished_joins (invitation TEXT PRIMARY KEY, credential TEXT NOT NULL)",
)


def in_memory() -> sqlite3.Connection:
    """An empty home that is never saved."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    _make_tables(connection)
    return connection


@contextmanager
def opened(folder: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    """The home's database. Without `create`, a home that does not exist reads as empty and is not made."""
    path = folder / FILE_NAME
    if not _exists(path, create):
        with closing(in_memory()) as connection:
            yield connection
        return
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)) as connection:
            # A spend must outlast a power cut, and a forgotten credential must leave no trace.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA secure_delete = ON")
            _check_format(connection, path)
            yield connection
    except sqlite3.OperationalError as error:
        raise _unusable(path, error) from None
    except sqlite3.DatabaseError as error:
        raise VeilbandError(
            f"{path} is not a sound ledger ({error}). Use another home. To go on with a study there, "
            "ask its lead to reissue your invitation, which brings your spent rounds along."
        ) from None


def transaction(connection: sqlite3.Connection) -> AbstractContextManager[object]:
    """All or nothing, with every other writer of the home kept waiting from the first read."""
    connection.execute("BEGIN IMMEDIATE")
    return connection


def _exists(path: Path, create: bool) -> bool:
    try:
        if create and not path.exists():
            from veilband.files import sync_folder

            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            sync_folder(path.parent)
        return path.exists()
    except OSError as error:
        raise _unusable(path, error.strerror) from None


def _unusable(path: Path, cause: object) -> VeilbandError:
    return VeilbandError(
        f"The ledger {path} cannot be used ({cause}). "
        "Check the path, its permissions and the free space, then try again."
    )


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if _format(connection) == (0, 0, 0):
        with transaction(connection):
            if _format(connection) == (0, 0, 0):
                _make_tables(connection)
    application, version, _ = _format(connection)
    if application != _APPLICATION_ID:
        raise sqlite3.DatabaseError("another program wrote it")
    if version > FORMAT_VERSION:
        raise VeilbandError(f"The ledger {path} has format version {version}. Upgrade Veilband to use it.")


def _format(connection: sqlite3.Connection) -> tuple[int, int, int]:
    """Whose file this is, its version, and how many tables and indexes it has."""
    found: tuple[int, int, int] = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    return found


def _make_tables(connection: sqlite3.Connection) -> None:
    for statement in _TABLES:
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

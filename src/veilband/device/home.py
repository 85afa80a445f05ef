"""A device's home: one SQLite file that only its owner can read."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from veilband.errors import VeilbandError

FORMAT_VERSION = 2
FILE_NAME = "ledger.sqlite"

_APPLICATION_ID = int.from_bytes(b"VbDv")
_LOCK_SECONDS = 30

_FORMAT_1 = (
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
_FORMAT_2 = (
    "ALTER TABLE memberships ADD joined TEXT",
    """UPDATE memberships SET joined = (
        SELECT min(day) FROM events
        WHERE kind = 'join' AND authority = memberships.authority AND study = memberships.study)""",
    """ALTER TABLE memberships ADD agreed TEXT NOT NULL DEFAULT '{"now": 0}'""",
    """ALTER TABLE memberships ADD latest TEXT NOT NULL DEFAULT '{"now": 0}'""",
    # A report that is queued already may have had a ticket without a tag, so it must stay without one.
    "ALTER TABLE queue ADD tag BLOB",
    "ALTER TABLE queue ADD level INTEGER",
    """UPDATE queue SET level = (
        SELECT level FROM memberships WHERE authority = queue.authority AND study = queue.study)""",
    "CREATE TABLE departures (authority TEXT, study TEXT, credential TEXT PRIMARY KEY, ca TEXT)",
)
_STEPS = (_FORMAT_1, _FORMAT_2)
"""A new home takes every step, and an older one those that it lacks."""


def in_memory() -> sqlite3.Connection:
    """An empty home that is never saved."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    _upgrade(connection, 0)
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
            # On macOS a plain fsync leaves the data in the drive's cache.
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("PRAGMA secure_delete = ON")
            if _version(connection, path) < FORMAT_VERSION:
                with transaction(connection):
                    _upgrade(connection, _version(connection, path))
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


def _version(connection: sqlite3.Connection, path: Path) -> int:
    """The format of a ledger, or 0 for an empty file."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION_ID and (application, version, tables) != (0, 0, 0):
        raise sqlite3.DatabaseError("another program wrote it")
    if version > FORMAT_VERSION:
        raise VeilbandError(f"The ledger {path} has format version {version}. Upgrade Veilband to use it.")
    return int(version)


def _upgrade(connection: sqlite3.Connection, version: int) -> None:
    for step in _STEPS[version:]:
        for statement in step:
            connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

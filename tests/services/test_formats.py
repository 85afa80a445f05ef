"""Databases that earlier releases wrote open whole, and those of later releases are left alone."""

import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.deployment import DATABASES, Services, fresh_postgres
from tests.services import wire
from veilband.authority import schema as authority_schema
from veilband.collector import schema as collector_schema
from veilband.deployment import Deployment, free_url
from veilband.errors import VeilbandError
from veilband.protocol import problems
from veilband.service.database import Database
from veilband.service.settings import PARTIES, Folder

STORED = Path(__file__).parent / "stored" / "v1"
# What the parties of the stored databases held. Ann has reported for rounds 0 and 1, and Bo for round 0.
SECRETS = {"VEILBAND_AUTHORITY_SLOT_KEY": "s" * 43, "VEILBAND_COLLECTOR_CREDENTIAL": "c" * 43}
# What Alembic does not compare. A rowid would keep the order of arrival, and a late vacuum expired keys.
STORAGE = {
    "sqlite": {
        "authority": {"tickets": "WITHOUT ROWID"},
        "collector": dict.fromkeys(["reports", "waiting", "archived_slots"], "WITHOUT ROWID"),
    },
    "postgresql": {
        "authority": {
            "participants": ["fillfactor=80"],
            "tickets": ["autovacuum_vacuum_scale_factor=0", "autovacuum_vacuum_threshold=0"],
        },
        "collector": {"tallies": ["fillfactor=50"], "waiting": ["fillfactor=50"]},
    },
}
ANN, BO, ANALYST = "a" * 43, "b" * 43, "n" * 43


@pytest.fixture(params=DATABASES)
def empty(request, tmp_path):
    """Each party's folder, with the settings of version 1 and an empty database."""
    urls = {"authority": free_url(), "collector": free_url()}
    with ExitStack() as stack:
        for party in PARTIES:
            (tmp_path / party).mkdir()
            (tmp_path / party / f"{party}.toml").write_text(
                (STORED / f"{party}.toml").read_text().format(**urls)
            )
            if request.param == "postgres":
                Folder.open(tmp_path, party, {}).save_secret(
                    "database-url", stack.enter_context(fresh_postgres())
                )
            else:
                (tmp_path / party / f"{party}.db").touch()
        yield {party: Folder.open(tmp_path, party, SECRETS) for party in PARTIES}


def execute(folder, script):
    if url := folder.optional_secret("database-url"):
        with psycopg.connect(url) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(folder.path / f"{folder.party}.db")) as connection:
            connection.executescript(script)


def restore(folder):
    kind = "postgres" if folder.optional_secret("database-url") else "sqlite"
    execute(folder, (STORED / f"{folder.party}.{kind}.sql").read_text())


def storage_options(connection):
    statement = {
        "sqlite": "SELECT name, 'WITHOUT ROWID' FROM sqlite_master WHERE instr(sql, 'WITHOUT ROWID')",
        "postgresql": "SELECT relname, reloptions FROM pg_class WHERE relkind = 'r' AND reloptions NOTNULL",
    }[connection.dialect.name]
    return dict(connection.exec_driver_sql(statement).all())


def test_version_1_opens_whole(tmp_path, empty):
    for folder in empty.values():
        restore(folder)
    services = Services(tmp_path, Deployment(**empty))
    for table, column in (("collectors", "url"), ("studies", "collector_url")):
        services.sql("authority", f"UPDATE {table} SET {column} = :url", url=services.collector_url)
    services.clock.set(date(2027, 3, 3))
    with ExitStack() as stack:
        stack.callback(services.kill)
        services.start()
        newcomer = wire.join(services.invite()[0])
        ann, bo, analyst = (
            replace(newcomer, credential=credential, level=level)
            for credential, level in ((ANN, 0), (BO, 1), (ANALYST, None))
        )
        assert [period.estimates.reports for period in analyst.query(by="round").periods] == [2, 1, 0]
        assert [ann.report(1), ann.ticket(2), bo.report(0)] == [["repeat"], problems.ROUNDS_USED, ["repeat"]]
        assert [bo.report(1), newcomer.report(0), analyst.count()] == [["stored"], ["stored"], 5]
        with services.roster() as roster:
            assert wire.offer_for(roster.reissue("ann")).spent_rounds == (0, 1)


def test_a_newer_database_is_refused_untouched(empty):
    for party, folder in empty.items():
        restore(folder)
        execute(folder, f"UPDATE {party}_version SET version_num = '99'")
        before = {file: file.read_bytes() for file in folder.path.iterdir()}
        for _ in range(2):
            with pytest.raises(VeilbandError, match="format version 99"):
                Database(folder)
        assert {file: file.read_bytes() for file in folder.path.iterdir()} == before


@pytest.mark.parametrize("stored", [False, True], ids=["new", "version 1"])
def test_replicas_that_start_together_migrate_once_to_the_schema_in_use(empty, stored):
    for folder in empty.values() if stored else ():
        restore(folder)
    # Each replica loads Alembic first and then waits, so that all reach the database at one moment.
    program = (
        "import sys, pathlib, alembic.command; from veilband.service import database, settings;"
        "print(flush=True); input();"
        "folders = [settings.Folder.open(pathlib.Path(sys.argv[1]), own, {}) for own in settings.PARTIES];"
        "list(map(database.Database, folders))"
    )
    command = [sys.executable, "-c", program, empty["authority"].path.parent]
    replicas = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(2)
    ]
    for replica in replicas:
        replica.stdout.readline()
    for replica in replicas:
        replica.stdin.write(b"\n")
    for replica in replicas:
        replica.communicate(timeout=120)
    assert [replica.returncode for replica in replicas] == [0, 0]
    for party, schema in (("authority", authority_schema), ("collector", collector_schema)):
        with Database(empty[party]) as database, database.reading() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": f"{party}_version"})
            assert compare_metadata(context, schema.metadata) == []
            assert storage_options(connection) == STORAGE[connection.dialect.name][party]

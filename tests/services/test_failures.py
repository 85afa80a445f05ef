"""Several workers on one database, and failures: each is retryable, and the report then counts once."""

import asyncio
import os
import re
import secrets
from contextlib import closing, contextmanager
from datetime import date

import psutil
import psycopg
import pytest

from tests.deployment import DATABASES, deployed
from tests.helpers import make_study, unavailable
from tests.operations.stock import kept_tally
from tests.services.wire import eventually, fetch, join, together, upload
from veilband.privacy.reports import decode
from veilband.protocol import problems
from veilband.service.database import Database
from veilband.service.sessions import Session
from veilband.stats.tally import Tally

ROUNDS = {"every": "day", "start": date(2027, 3, 1), "end": date(2027, 3, 12), "per_device": 3}


def test_a_key_that_expires_in_flight(services, cohort):
    device = cohort.device()
    late = device.envelope()
    services.clock.advance(301)
    assert upload(services.collector_url, late).retry
    assert device.report() == ["stored"]


def test_an_authority_that_is_down_and_a_collector_that_is_killed(services, cohort):
    first, second = (device.envelope() for device in cohort.devices(2))
    assert upload(services.collector_url, first) == ["stored"]
    services.kill("authority")
    try:
        assert upload(services.collector_url, second) == problems.AUTHORITY_DOWN
        assert [fetch(services.collector_url, page)[0] for page in ("/healthz", "/readyz")] == [200, 503]
    finally:
        services.kill("collector")
        services.start()
    assert upload(services.collector_url, first, second) == ["repeat", "stored"]
    assert cohort.analyst().count() == 2


def test_a_database_that_cannot_be_written(services, cohort):
    """SQLite runs out of room. PostgreSQL drops its connections and refuses new ones, as in a restart."""
    device, analyst = cohort.device(), cohort.analyst()
    envelope = device.envelope()
    assert analyst.count() == 0
    for party, attempt in (
        ("authority", device.ticket),
        ("collector", lambda: upload(services.collector_url, envelope)),
    ):
        with failing_database(services, party):
            assert attempt() == problems.STORAGE_DOWN
    assert upload(services.collector_url, envelope, device.envelope()) == ["stored", "repeat"]
    assert analyst.count() == 1


@contextmanager
def failing_database(services, party):
    if url := services.folders[party].optional_secret("database-url"):
        name = url.rpartition("/")[2]
        with psycopg.connect(os.environ["VEILBAND_TEST_POSTGRES"], autocommit=True) as server:
            server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            server.execute(
                "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = %s", [name]
            )
            try:
                yield
            finally:
                server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        return
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        unavailable("this system cannot limit another process's files")
    process = psutil.Process(services.workers[party].processes[0].pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, usual)


def test_sqlite_never_checkpoints_while_another_connection_writes(tmp_path):
    """The overlap that SQLite's WAL-reset bug needs. A checkpoint shows as a change of the main file."""
    file = tmp_path / "collector/collector.db"

    async def scene(database, session):
        with database.writing() as connection:
            connection.exec_driver_sql("CREATE TABLE scratch AS SELECT zeroblob(100000)")
        before = file.stat().st_size
        with database.writing():
            checkpoint = asyncio.create_task(session.tidy())
            await asyncio.wait([checkpoint], timeout=0.3)
            assert file.stat().st_size == before
        await checkpoint
        assert file.stat().st_size > before

    with (
        deployed(tmp_path, started=False) as services,
        Database(services.folders["collector"]) as database,
        closing(Session(database)) as session,
    ):
        asyncio.run(scene(database, session))


@pytest.mark.parametrize("database", DATABASES)
def test_workers_that_share_a_database(tmp_path, database):
    with deployed(tmp_path, make_study(rounds=ROUNDS), database, started=False) as services:
        services.folders = {party: folder.changed(workers=2) for party, folder in services.folders.items()}
        services.clock.set(date(2027, 3, 12))
        services.start()
        devices = together(join, services.invite(count=20))
        asked = [(device, number) for device in devices for number in range(12)]
        tickets = together(lambda pair: pair[0].ticket(pair[1]), asked)
        granted = [pair for pair, reply in zip(asked, tickets, strict=True) if reply != problems.ROUNDS_USED]
        assert [device for device, _ in granted] == [device for device in devices for _ in range(3)]

        # The same slots in many orders at once, which is how writers would deadlock.
        envelopes = together(lambda pair: pair[0].envelope(pair[1]), granted)
        batches = [secrets.SystemRandom().sample(envelopes, 12) for _ in range(40)] + [envelopes]
        receipts = together(lambda batch: upload(services.collector_url, *batch), batches)
        outcomes = [outcome for receipt in receipts for outcome in receipt]
        assert (outcomes.count("stored"), outcomes.count("repeat")) == (60, 480)

        reports = [row.report for row in services.sql("collector", "SELECT report FROM reports")]
        assert kept_tally(services.folders["collector"]) == Tally.of(decode(devices[0].plan, reports))

        # Whichever workers take them, a round's reports leave in batches, and fewer than one batch waits.
        crowd = together(lambda text: join(text).envelope(11), services.invite(count=70))
        assert together(lambda one: upload(services.collector_url, one), crowd) == [["stored"]] * 70
        (last,) = join(services.invite("analyst")[0]).query(start=date(2027, 3, 12)).periods
        assert last.waiting < 20 and last.estimates.reports + last.waiting >= 70

        def counted():
            page = fetch(services.collector_url, "/metrics")[2].decode()
            return re.findall(r'envelopes_total\{outcome="stored"\} (\S+)', page)

        eventually(lambda: counted() == ["130.0"])

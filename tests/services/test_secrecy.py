"""Each service keeps only what it must."""

import json
import logging
from base64 import b64encode

import sqlalchemy as sa

from tests.deployment import deployed
from tests.services.wire import eventually, fetch, join, sealed, upload
from veilband.protocol.invitation import Invitation
from veilband.service.database import Database
from veilband.service.logs import Lines


def everything(services, party):
    """Every cell of every table, as bytes."""
    with Database(services.folders[party]) as database, database.reading() as connection:
        tables = sa.inspect(connection).get_table_names()
        rows = [row for table in tables for row in connection.execute(sa.text(f"SELECT * FROM {table}"))]
    return b"|".join(cell if isinstance(cell, bytes) else str(cell).encode() for row in rows for cell in row)


def holds(content, secret):
    return any(form in content for form in (secret, secret.hex().encode(), b64encode(secret).rstrip(b"=")))


def test_the_collector_holds_no_identity_the_authority_no_report_and_the_logs_neither(services, new_cohort):
    cohort = new_cohort((400,), epsilon=1.0)
    with services.roster() as roster:
        (text,) = roster.invite(roster.registry.named(cohort.name), "device", ["Participant-Seventeen"])
    device = join(text)
    ticket, report = device.ticket(), device.noisy([377])
    assert upload(services.collector_url, sealed(ticket, report), sealed(ticket, b"?")) == [
        "stored",
        "bad-report",
    ]
    identity = [b"Participant-Seventeen", bytes.fromhex(device.id[1:]), str(int(device.id[1:], 16)).encode()]
    secrets = [device.credential.encode(), Invitation.decode(text).code]
    secrets.append(services.folders["collector"].secret("credential").encode())
    authority, collector = everything(services, "authority"), everything(services, "collector")
    assert holds(collector, report) and holds(authority, identity[0]), "the search can find things"
    assert not any(holds(authority, item) for item in (report, *secrets))
    ticket_parts = [ticket.id, ticket.key]
    assert not any(
        holds(collector, item) for item in (*identity, *secrets, *ticket_parts, b"127.0.0.1", b"test/1")
    )
    for party, url in (("authority", services.authority_url), ("collector", services.collector_url)):
        told = services.log(party).encode() + fetch(url, "/metrics")[2]
        assert not any(holds(told, item) for item in (report, *identity, *secrets, *ticket_parts))
        assert all(json.loads(line)["service"] == party for line in services.log(party).splitlines())


def test_a_report_is_stored_with_nothing_but_its_round_stratum_and_slot_in_the_order_of_slots(
    services, cohort
):
    upload(services.collector_url, *(device.envelope() for device in cohort.devices(12)))
    rows = services.sql("collector", "SELECT * FROM reports WHERE study = (SELECT max(id) FROM studies)")
    assert rows[0]._fields == ("study", "round", "slot", "report", "stratum", "part")
    assert {(row.stratum, row.part) for row in rows} == {(0, 0)}
    ((joined,),) = services.sql(
        "collector", "SELECT reports FROM waiting WHERE study = :id", id=rows[0].study
    )
    assert joined == b"".join(sorted(row.report for row in rows))
    assert len(rows) == 12 and rows == sorted(rows)


def test_sqlite_files_keep_no_expired_key_and_no_order_of_arrival(tmp_path):
    def on_disk(party):
        return b"".join(file.read_bytes() for file in (tmp_path / party).iterdir())

    with deployed(tmp_path, key_lifetime=1) as services:
        services.clock.set(services.clock())
        device = join(services.invite()[0])
        ticket = device.ticket()
        assert upload(services.collector_url, sealed(ticket, device.noisy())) == ["stored"]
        eventually(lambda: ticket.key in on_disk("authority"))
        services.clock.advance(1)
        eventually(lambda: ticket.key not in on_disk("authority"))
        assert ticket.key not in on_disk("collector")
        eventually(lambda: (tmp_path / "collector/collector.db-wal").stat().st_size == 0)
        (definition,) = services.sql("collector", "SELECT sql FROM sqlite_master WHERE name = 'reports'")
        assert "WITHOUT ROWID" in definition.sql


def test_a_library_cannot_put_data_or_addresses_in_the_log():
    error = ValueError("key-material")
    record = logging.LogRecord(
        "asyncio",
        logging.ERROR,
        "",
        1,
        "Failed for %s <peer 10.1.2.3>\nmore",
        ("10.1.2.3",),
        (ValueError, error, None),
    )
    line = Lines("collector").format(record)
    assert json.loads(line)["error"] == "ValueError"
    assert "10.1.2.3" not in line and "key-material" not in line

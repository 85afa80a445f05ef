"""A full disk, and restoring each service from a backup with the commands of docs/operator.md."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest
from click.testing import CliRunner

import veilband as vb
from tests.deployment import DATABASES, deployed
from tests.helpers import make_study, unavailable
from tests.operations.cluster import program
from tests.operations.stock import noisy_reports, stock
from tests.services import wire
from veilband.cli.collector import collector
from veilband.protocol import problems

VALUES = {"a0": 1, "a1": 0}


def recounted(services):
    done = CliRunner().invoke(collector, ["recount", str(services.path), "--format", "json"])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)["reports"]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=False).returncode:
        unavailable("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_gives_a_retryable_error_and_the_report_later_counts_once(tmp_path, small_disk):
    files = {
        f"{party}_database": f"sqlite:///{small_disk}/{party}.db" for party in ("authority", "collector")
    }
    with deployed(tmp_path, **files) as services:
        rounds = {"every": "day", "start": "2020-01-01", "end": "2020-01-01"}
        closed = services.add_study(make_study(name="closed", rounds=rounds))
        stock(services.folders["collector"], closed, 0, noisy_reports(closed, 500))
        first, *others = services.invite(count=21, study="test")
        device = vb.Device.join(first, weight=1, home=tmp_path / "home")
        envelopes = [wire.join(text).envelope() for text in others]

        # The services would empty their logs later, and so find room.
        for party in services.folders:
            with closing(sqlite3.connect(small_disk / f"{party}.db")) as connection:
                wire.eventually(
                    lambda: connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
                )
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(2**22))
        assert wire.upload(services.collector_url, *envelopes) == problems.STORAGE_DOWN
        assert device.report(VALUES) == vb.Outcome.QUEUED
        assert wire.fetch(services.collector_url, "/readyz")[0] == 200
        assert all("disk is full" in services.log(party) for party in services.folders)
        for words in (["export", "-o", str(small_disk / "reports.parquet")], ["prune"]):
            failure = CliRunner().invoke(collector, [*words, str(tmp_path)]).exception
            assert isinstance(failure, OSError | vb.VeilbandError)
            assert "space" in str(failure)

        (small_disk / "filler").unlink()
        assert wire.upload(services.collector_url, *envelopes, envelopes[0]) == ["stored"] * 20 + ["repeat"]
        assert [one.outcome for one in device.sync()] == [vb.Outcome.SENT]
        assert recounted(services) == 500 + 21


def back_up(services, party):
    """Gives the function that restores it."""
    folder, file = services.folders[party], services.path / f"{party}.backup"
    if url := folder.optional_secret("database-url"):
        dump = ["pg_dump", "--format=custom", "--exclude-table-data=tickets", f"--file={file}", url]
        load = ["pg_restore", "--clean", "--single-transaction", f"--dbname={url}", file]
    else:
        dump = ["sqlite3", folder.path / f"{party}.db", f"VACUUM INTO '{file}'"]
        load = ["sqlite3", folder.path / f"{party}.db", f".restore '{file}'"]
    subprocess.run([program(dump[0]), *dump[1:]], check=True)

    def restore():
        services.kill(party)
        subprocess.run([program(load[0]), *load[1:]], check=True)
        services.start(party)

    return restore


@pytest.mark.parametrize("database", DATABASES)
def test_restoring_either_service_counts_nobody_twice(tmp_path, database):
    with deployed(tmp_path, database=database) as services:
        early, later = map(wire.join, services.invite(count=2))
        analyst, (unused,) = wire.join(services.invite("analyst")[0]), services.invite()
        assert early.report() == ["stored"]
        restore_authority, restore_collector = back_up(services, "authority"), back_up(services, "collector")
        device = vb.Device.join(unused, weight=1, home=tmp_path / "home")
        unknown = wire.join(services.invite()[0])
        assert later.report() == unknown.report() == ["stored"]

        # The authority forgets the spent round and the newcomers, but slots come out as before.
        restore_authority()
        assert later.report() == ["repeat"]
        assert unknown.ticket() == problems.UNKNOWN_CREDENTIAL
        with pytest.raises(vb.VeilbandError, match="credential is unknown"):
            device.report(VALUES)
        with services.roster() as roster:
            device = vb.Device.join(roster.reissue(unused), weight=1, home=tmp_path / "home")
        assert [one.outcome for one in device.sync()] == [vb.Outcome.SENT]
        assert wire.join(services.invite()[0]).report() == ["stored"]
        assert analyst.count() == recounted(services) == 5

        # The collector loses what came after its backup, reports and tallies alike.
        restore_collector()
        assert analyst.count() == recounted(services) == 1
        assert (early.report(), later.report()) == (["repeat"], ["stored"])
        assert analyst.count() == recounted(services) == 2

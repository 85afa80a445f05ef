"""Recounting, exporting and pruning."""

import json
import shutil
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import veilband as vb
from tests.deployment import DATABASES, deployed
from tests.helpers import make_study
from tests.operations.stock import noisy_reports, stock
from tests.services import wire
from veilband.cli.collector import collector
from veilband.collector import archive, rounds, shuffle
from veilband.collector.report_files import ReportFile
from veilband.errors import VeilbandError
from veilband.stats.planner import plan_for

TODAY = datetime.now(UTC).date()
# Rounds 0 to 2 are closed for good. Rounds 9 and 10 are open.
ROUNDS = {"every": "day", "start": TODAY - timedelta(10), "end": TODAY, "grace_days": 3}
PLAN = plan_for(make_study((5, 3, 200), levels=[1], rounds=ROUNDS))
COUNTS = {0: 900, 2: 1, 10: 300}
FORMAT_1 = Path(__file__).parent / "format-1.parquet"


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """Small parts, piles and deletes, so that small rounds cross their edges."""
    monkeypatch.setattr(rounds, "_CHUNK_ROWS", 128)
    monkeypatch.setattr(shuffle, "_PILE_ROWS", 256)
    monkeypatch.setattr(archive, "_ROWS_PER_DELETE", 100)


@pytest.fixture(params=DATABASES)
def site(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with deployed(tmp_path, PLAN.study, request.param, started=False) as services:
        services.sent = {number: noisy_reports(PLAN, count) for number, count in COUNTS.items()}
        for number, reports in services.sent.items():
            stock(services.folders["collector"], PLAN, number, reports)
        yield services


sqlite_only = pytest.mark.parametrize("site", ["sqlite"], indirect=True)


def command(name, site, *options, status=0):
    done = CliRunner().invoke(collector, [name, str(site.path), *map(str, options)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def results(site, *options, status=0):
    found = json.loads(command("recount", site, "--format", "json", *options, status=status).stdout)
    assert found["agree"] == (status == 0)
    return {one["round"]: (one["source"], one["reports"], one["result"]) for one in found["rounds"]}


def stored_rounds(site):
    return dict(site.sql("collector", "SELECT round, count(*) FROM reports GROUP BY round"))


def archive_files(site):
    return sorted((site.path / "collector" / "archive").iterdir())


def assert_exports_all(site):
    table = pq.read_table(command("export", site).stdout.strip()).to_pydict()
    expected = [(number, report) for number, reports in site.sent.items() for report in reports]
    assert sorted(zip(table["round"], table["report"], strict=True)) == sorted(expected)


PRUNED = {0: ("archive", 900, "agrees"), 2: ("archive", 1, "agrees"), 10: ("database", 300, "agrees")}


def test_r9_tallies_are_rebuilt_from_the_reports_alone(site):
    before = sorted(site.sql("collector", "SELECT * FROM tallies"))
    assert results(site) == {number: ("database", count, "agrees") for number, count in COUNTS.items()}
    counts = next(row.counts for row in before if row.round == 0)
    for change in (
        "DELETE FROM tallies WHERE round = 0",
        "UPDATE tallies SET counts = :one_off WHERE round = 0 AND page = 0",
        "UPDATE tallies SET counts = substr(counts, 1, 11) WHERE round = 0",
        "UPDATE tallies SET page = page + 9000 WHERE round = 0",
    ):
        site.sql("collector", change, one_off=bytes([counts[0] ^ 1]) + counts[1:])
        assert [one[2] for one in results(site, status=1).values()] == ["differs", "agrees", "agrees"]
        assert results(site, "--repair")[0] == ("database", 900, "repaired")
        assert sorted(site.sql("collector", "SELECT * FROM tallies")) == before


@sqlite_only
def test_a_tally_without_reports_differs_and_a_damaged_report_is_not_repaired_over(site):
    site.sql("collector", "DELETE FROM reports WHERE round = 2")
    site.sql("collector", "UPDATE reports SET report = substr(report, 2) WHERE round = 0")
    assert results(site, status=1)[2] == ("database", 0, "differs")
    done = command("recount", site, "--repair", status=1)
    assert "900 of its reports do not fit" in done.stderr
    assert site.sql("collector", "SELECT count(*) FROM tallies WHERE round = 0")[0][0] > 0
    for name in ("export", "prune"):
        with pytest.raises(VeilbandError, match="round 0 of 'test' are damaged"):
            command(name, site)
    assert not [*site.path.glob("*parquet*"), *archive_files(site)]


def test_recount_and_repair_are_right_while_reports_arrive(site):
    stop, added = threading.Event(), []

    def arrive():
        while not stop.wait(0.002):
            try:
                added.extend(stock(site.folders["collector"], PLAN, 10, noisy_reports(PLAN, 5)))
            except VeilbandError as error:
                assert error.problem.retry

    writer = threading.Thread(target=arrive)
    writer.start()
    try:
        seen = set()
        while len(seen) < 4:
            assert writer.is_alive()
            seen.add(results(site)[10])
        site.sql("collector", "DELETE FROM tallies WHERE round = 10")
        assert results(site, "--repair")[10][2] == "repaired"
    finally:
        stop.set()
        writer.join()
    assert results(site)[10] == ("database", 300 + len(added), "agrees")


@sqlite_only
def test_an_export_alone_gives_every_study_s_estimates(site):
    other = plan_for(make_study((3,), name="other ✓", mechanism="projection"))
    theirs = noisy_reports(other, 50)
    stock(site.folders["collector"], other, 0, theirs)
    command("prune", site)
    path = Path(command("export", site).stdout.strip())
    assert (path, path.stat().st_mode & 0o777) == (site.path / "reports.parquet", 0o600)
    assert pq.read_schema(path).names == ["study", "round", "stratum", "level", "question", "report"]
    found = ReportFile(path).tallies()
    expected = {("test", number): vb.Tally.of(reports) for number, reports in site.sent.items()}
    assert found == expected | {("other ✓", 0): vb.Tally.of(theirs)}
    rebuilt = found["other ✓", 0]
    assert vb.estimate(rebuilt.plan.study, rebuilt).rows() == vb.estimate(other.study, theirs).rows()
    for row in pq.read_table(path, filters=[("study", "=", "test")]).to_pylist():
        assert row["question"] == int.from_bytes(row["report"][:2], "little")
        assert row["level"] == PLAN.questions[row["question"]].level
    command("export", site, "--study", "OTHER ✓")
    assert list(ReportFile(path).plans) == ["other ✓"]


@sqlite_only
def test_an_export_keeps_neither_the_order_of_slots_nor_that_of_arrival(site):
    """Each bound is 6.5 standard deviations, so this fails by chance less than once in 1e9."""
    plan = plan_for(make_study((2,), name="numbered", mechanism="projection", rows=2**20))
    count = 2500
    numbered = [bytes(2) + (2 * at).to_bytes(4, "little") for at in range(count)]
    stock(site.folders["collector"], plan, 0, numbered, [at.to_bytes(16) for at in range(count)])

    def shows_order(reports):
        places = np.array([numbered.index(report) for report in reports])
        trends = np.corrcoef(places, range(count))[0, 1], np.corrcoef(places[1:], places[:-1])[0, 1]
        return max(map(abs, trends)) > 6.5 / count**0.5

    command("export", site, "--study", "numbered")
    assert not shows_order(pq.read_table("reports.parquet")["report"].to_pylist())
    assert shows_order([report for at in range(0, count, 250) for report in numbered[at : at + 250][::-1]])


def test_prune_moves_only_closed_rounds_and_keeps_their_tallies(site):
    tallies = sorted(site.sql("collector", "SELECT * FROM tallies"))
    assert command("prune", site, "--dry-run", "--format", "csv").stdout.split()[1:] == [
        "test,0,900,",
        "test,2,1,",
    ]
    assert stored_rounds(site) == COUNTS
    command("prune", site)
    assert stored_rounds(site) == {10: 300}
    assert sorted(site.sql("collector", "SELECT * FROM tallies")) == tallies
    assert results(site) == PRUNED
    assert_exports_all(site)
    assert "No closed round" in command("prune", site).stderr
    site.sql("collector", "DELETE FROM tallies")
    assert results(site, "--repair")[0] == ("archive", 900, "repaired")


def test_prune_under_a_wrong_clock_loses_no_report_and_counts_none_twice(site, monkeypatch):
    """Both services and the command share the clock, as they do on one machine."""
    site.start()
    early, late = map(wire.join, site.invite(count=2))
    analyst = wire.join(site.invite("analyst")[0])
    assert early.report(10) == ["stored"]
    site.clock.advance(30 * 86_400)
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", site.clock)
        command("prune", site)
    site.clock.reset()
    assert stored_rounds(site) == {}
    assert [early.report(10), late.report(10), late.report(10)] == [["repeat"], ["stored"], ["repeat"]]
    assert results(site)[10] == ("archive", 302, "agrees")
    assert analyst.count() == 1203
    assert len(pq.read_table(command("export", site).stdout.strip())) == 1203

    # Only the lead's word ends the need for slots.
    assert site.sql("collector", "SELECT count(*) FROM archived_slots") == [(1202,)]
    site.close()
    command("prune", site)
    assert (stored_rounds(site), site.sql("collector", "SELECT * FROM archived_slots")) == ({}, [])
    assert (results(site)[10], len(archive_files(site))) == (("archive", 302, "agrees"), 4)
    assert (
        stock(site.folders["collector"], PLAN, 10, noisy_reports(PLAN, 1))[0].problem.name == "round-closed"
    )


@sqlite_only
def test_reports_that_come_during_a_prune_stay_and_count_once(site, monkeypatch):
    slots, more, write_blocks = [b"s" * 16, b"t" * 16], list(noisy_reports(PLAN, 2)), archive.write_blocks

    def interrupted(path, *details):
        if "-round-0000" in path.name:
            stock(site.folders["collector"], PLAN, 0, more, slots)
        return write_blocks(path, *details)

    monkeypatch.setattr(archive, "write_blocks", interrupted)
    for left in ({0: 2, 10: 300}, {10: 300}):
        command("prune", site)
        assert (stored_rounds(site), results(site)[0]) == (left, ("archive", 902, "agrees"))
    site.sent[0] = [*site.sent[0], *more]
    assert_exports_all(site)


def test_strata_go_through_the_archive_the_export_and_a_repair(site):
    groups = [{"name": "arm", "categories": ["a", "b", "c"]}]
    plan = plan_for(make_study(name="arms", rounds=ROUNDS, groups=groups))
    reports, strata = list(noisy_reports(plan, 300)), [0, 2] * 147 + [1] * 6
    stock(site.folders["collector"], plan, 0, reports, strata=strata)
    before = sorted(site.sql("collector", "SELECT * FROM tallies"))
    command("prune", site, "--study", "arms")
    for damage, repaired in (("stratum = 2", 0), ("stratum = -1 AND round = 0", None), ("round = -1", None)):
        site.sql("collector", f"DELETE FROM tallies WHERE study > 1 AND {damage}")
        assert results(site, "--study", "arms", status=1)[repaired][2] == "differs"
        assert results(site, "--study", "arms", "--repair")[repaired][1:] == (300, "repaired")
        assert sorted(site.sql("collector", "SELECT * FROM tallies")) == before
    path = command("export", site, "--study", "arms").stdout.strip()
    table = pq.read_table(path).to_pydict()
    assert sorted(zip(table["stratum"], table["report"], strict=True)) == sorted(
        zip(strata, reports, strict=True)
    )
    assert [ReportFile(path).tallies()["arms", 0].among([at]).reports for at in range(3)] == [147, 6, 147]


@sqlite_only
def test_a_damaged_record_of_the_waiting_reports_is_repaired(site):
    site.sql("collector", "UPDATE waiting SET reports = substr(reports, 2)")
    assert results(site, status=1)[2] == ("database", 1, "differs")
    assert results(site, "--repair")[2][2] == "repaired"
    assert results(site)[2] == ("database", 1, "agrees")


@sqlite_only
def test_prune_deletes_nothing_that_disagrees_with_its_tally(site):
    site.sql("collector", "DELETE FROM tallies WHERE round = 0")
    with pytest.raises(VeilbandError, match="none was deleted"):
        command("prune", site)
    assert (stored_rounds(site), archive_files(site)) == (COUNTS, [])


# Each commit and each flush to disk is a step. The prune of folder N kills itself as it reaches step N.
CRASHING = """
import itertools, os, sys, sqlalchemy as sa
from veilband.cli.collector import collector
from veilband.collector import archive

archive._ROWS_PER_DELETE = 500
for folder in sys.argv[1:]:
    if not os.fork():
        steps = itertools.count(1)
        os.fsync = step = lambda *details: next(steps) == int(folder) and os.kill(os.getpid(), 9)
        sa.event.listen(sa.Engine, "commit", step)
        collector(["prune", folder])
    assert os.WTERMSIG(os.wait()[1]) == 9
"""


@sqlite_only
def test_prune_can_be_killed_at_any_step(site):
    steps = "1234567"
    for step in steps:
        shutil.copytree("collector", f"{step}/collector")
    subprocess.run([sys.executable, "-c", CRASHING, *steps], check=True)
    for step in steps:
        shutil.rmtree("collector")
        Path(step, "collector").rename("collector")
        assert stored_rounds(site)[0] == (399 if step == "7" else 900)
        assert results(site)[0][1:] == (900, "agrees")
        command("prune", site)
        assert (results(site), stored_rounds(site), len(archive_files(site))) == (PRUNED, {10: 300}, 2)
        assert_exports_all(site)


@sqlite_only
def test_a_lost_or_changed_archive_is_named(site):
    command("prune", site)
    first, second = archive_files(site)
    (site.path / "collector" / "archive").rename("moved")
    assert f"{first} is missing" in command("recount", site, status=1).stderr
    assert results(site, "--archive", "moved") == PRUNED
    Path("moved", second.name).replace(Path("moved", first.name))
    done = command("recount", site, "--archive", "moved", "--repair", status=1)
    assert f"{first.name} has changed" in done.stderr
    assert site.sql("collector", "SELECT count(*) FROM tallies WHERE round = 0")[0][0] > 0
    with pytest.raises(VeilbandError, match="has changed"):
        command("export", site, "--archive", "moved")


@sqlite_only
def test_wrong_arguments_are_explained(site):
    for name, option, value, message in (
        ("export", "-o", "collector/collector.db", r"Name a \.parquet file"),
        ("export", "-o", "collector/archive/round.parquet", "outside the archive's folder"),
        ("export", "-o", "absent/reports.parquet", "There is no folder absent"),
        ("recount", "--study", "tset", "Did you mean 'test'"),
        ("recount", "--dask", "nonsense://127.0.0.1:1", "No Dask scheduler answers"),
    ):
        with pytest.raises(VeilbandError, match=message):
            command(name, site, option, value)


@sqlite_only
def test_recount_on_a_dask_cluster_equals_the_local_one(site):
    from distributed import LocalCluster

    groups = [{"name": "arm", "categories": ["a", "b"]}]
    arms = plan_for(make_study(name="arms", rounds=ROUNDS, groups=groups))
    for number in (1, 9):
        stock(site.folders["collector"], arms, number, noisy_reports(arms, 50), strata=[0, 1] * 25)
    command("prune", site)
    local = results(site)
    assert local == PRUNED | {1: ("archive", 50, "agrees"), 9: ("database", 50, "agrees")}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its bare HTTP port, too
    with LocalCluster(**options) as cluster:
        assert results(site, "--dask", cluster.scheduler_address) == local
        site.sql("collector", "DELETE FROM tallies")
        results(site, "--dask", cluster.scheduler_address, "--repair")
        with cluster.get_client() as client:
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2
    assert min(done.values()) > 0
    assert results(site) == local


def test_a_file_of_format_1_is_read_and_a_newer_or_damaged_one_is_refused(tmp_path):
    tallies = ReportFile(FORMAT_1).tallies()
    assert {key: tally.counts[0].tolist() for key, tally in tallies.items()} == {("test", 0): [1, 0, 2, 3]}
    table, path = pq.read_table(FORMAT_1), tmp_path / "other.parquet"
    pq.write_table(table.replace_schema_metadata(table.schema.metadata | {b"veilband.version": b"3"}), path)
    with pytest.raises(VeilbandError, match="format version 3"):
        ReportFile(path)
    pq.write_table(table.replace_schema_metadata(), path)
    for content in (path.read_bytes(), FORMAT_1.read_bytes()[:-20], b""):
        path.write_bytes(content)
        with pytest.raises(VeilbandError, match="is damaged"):
            ReportFile(path).tallies()

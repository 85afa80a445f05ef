"""What the first release's collector stored and archived opens whole, and its analyst is still answered."""

import json
from contextlib import ExitStack
from datetime import date

import pytest
from click.testing import CliRunner

import veilband as vb
from tests.deployment import DATABASES, Services, fresh_postgres
from tests.operations.stock import kept_tally, noisy_reports, stock
from tests.released import released_python
from tests.services import wire
from veilband.cli.collector import collector
from veilband.collector.report_files import ReportFile
from veilband.deployment import Deployment
from veilband.privacy.plan import Plan
from veilband.privacy.reports import decode
from veilband.service.settings import PARTIES, Folder

# Round 0 is pruned, round 1's prune was cut off before its file, and round 2 is spread over two stripes.
WRITE = """
import json, sys
from pathlib import Path
import sqlalchemy as sa
import veilband as vb
from veilband.collector import archive, store
from veilband.collector.holdings import Holdings
from veilband.deployment import Deployment
from veilband.service.batches import Session
from veilband.service.database import Database

path = Path(sys.argv[1])
study = vb.Study.from_document({
    "name": "old", "epsilon": 4,
    "rounds": {"every": "day", "start": "2027-03-01", "end": "2027-03-03"},
    "attributes": [{"name": "a", "categories": list(range(600))}, {"name": "b", "categories": [0, 1]}],
})
sent = [vb.randomize(study, {"a": [7] * n, "b": [1] * n}, weights=[0.5, 1] * (n // 2)) for n in (30, 4, 18)]
deployment = Deployment.create(path, sent[0].plan, collector_database=sys.argv[2] or None)
with Database(deployment.collector) as database:
    held, session = Holdings.of(database, path / "collector" / "archive"), Session(database)
    for number, reports in enumerate(sent):
        slots = [bytes([number, at] * 8) for at in range(len(reports))]
        arrivals = [store.Arrival(held.studies[0], number, *pair) for pair in zip(slots, reports)]
        session.call(store.store, arrivals[:9])
        with database.writing() as connection:
            connection.execute(sa.text(f"UPDATE tallies SET stripe = 5 WHERE round = {number}"))
        session.call(store.store, arrivals[9:])
    session.close()
    archive.prune(held, held.rounds()[0], lambda count: None)
    store.close_round(database, held.studies[0], 1)
print(json.dumps([sent[0].plan.to_json().decode(), [[one.hex() for one in reports] for reports in sent]]))
"""
ASK = """
import sys, veilband as vb
analyst = vb.Analyst.join(sys.argv[1], home=sys.argv[2])
for result in (analyst.query(), analyst.query("b", by="round")):
    str(result), result.to_document()
    print(result.reports, len(result.answer.periods))
"""


@pytest.mark.parametrize("database", DATABASES)
def test_a_collector_of_the_first_release_opens_whole(tmp_path, monkeypatch, database):
    def command(*words):
        done = CliRunner().invoke(collector, [*words, str(tmp_path)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    def counts(**keys):
        return [(period.estimates.reports, period.waiting) for period in analyst.query(**keys).periods]

    monkeypatch.chdir(tmp_path.parent)
    with ExitStack() as stack:
        url = stack.enter_context(fresh_postgres()) if database == "postgres" else ""
        content, sent = json.loads(released_python(WRITE, tmp_path, url))
        plan, sent = Plan.from_json(content), [list(map(bytes.fromhex, reports)) for reports in sent]
        tallies = [vb.Tally.of(decode(plan, reports)) for reports in sent]
        services = Services(tmp_path, Deployment(*(Folder.open(tmp_path, party, {}) for party in PARTIES)))
        folder = services.folders["collector"]
        assert kept_tally(folder) == sum(tallies)
        assert json.loads(command("recount", "--format", "json"))["reports"] == 52
        exported = ReportFile(command("export", "-o", str(tmp_path / "all.parquet")).strip()).tallies()
        assert exported == {("old", number): tally for number, tally in enumerate(tallies)}

        # Analysts may have seen every old report, so 20 new ones must come before the estimates move.
        services.clock.set(date(2027, 3, 3))
        stack.callback(services.kill)
        services.start()
        analyst = wire.join(services.invite("analyst")[0])
        assert (counts(), counts(by="round")) == ([(52, 0)], [(30, 0), (4, 0), (18, 0)])
        stock(folder, plan, 2, noisy_reports(plan, 19))
        assert counts(by="round")[2] == (18, 19)

        # Only the round whose slots are gone stays barred.
        again = [stock(folder, plan, at, sent[at][:1], [bytes([at, 0] * 8)])[0].state for at in range(3)]
        assert again == ["refused", "repeat", "repeat"]
        assert wire.join(services.invite()[0]).report(1) == ["stored"]

        with services.roster() as roster:
            document = plan.study.to_document()
            rounds, about = document["rounds"] | {"end": "2027-03-05"}, {"title": "Renamed"}
            amended = vb.Study.from_document(document | {"rounds": rounds, "about": about})
            roster.registry.amend(roster.registry.named("old"), amended, services.clock())
        if database == "sqlite":
            asked = released_python(ASK, services.invite("analyst")[0], tmp_path / "analyst")
            assert asked.split() == ["52", "1", "52", "5"]

        services.close()
        command("prune")
        assert services.sql("collector", "SELECT count(*) FROM reports") == [(0,)]
        assert json.loads(command("recount", "--format", "json"))["reports"] == 72
        assert counts() == [(72, 0)]

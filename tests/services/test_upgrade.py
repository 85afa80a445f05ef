"""An authority that the first release ran is upgraded, and that release's devices go on with it."""

import csv
import json
from contextlib import ExitStack
from datetime import date

import pytest

from tests.deployment import DATABASES, Services, fresh_postgres
from tests.released import released_python
from tests.services.wire import join, offer_for
from veilband import Device, Outcome
from veilband.deployment import Deployment
from veilband.protocol import problems
from veilband.protocol.messages import Spend, new_draw_tag
from veilband.service.settings import PARTIES, Folder

COMMON = """
import datetime, json, pathlib, shutil, sys
import veilband as vb
folder = pathlib.Path(sys.argv[1])
today = datetime.date.today()
def report(home, days_ago):
    return vb.Device(folder / home).report({"x": 7}, today - datetime.timedelta(days_ago)).name
"""
BEFORE = """
from veilband.authority.roster import open_roster
from veilband.deployment import Deployment
from veilband.stats.planner import plan_for
start = today - datetime.timedelta(11)
rounds = {"every": "day", "start": start, "end": today, "per_device": 12}
attributes = [{"name": name, "edges": [5]} for name in "xy"]
study = vb.Study.from_document({"name": "old", "epsilon": 0.5, "rounds": rounds, "attributes": attributes})
site = Deployment.create(folder, plan_for(study), **json.loads(sys.argv[2]))
with open_roster(site.authority) as roster:
    labels = ["ann", "idle", "waiting", "revoked"]
    invited = dict(zip(labels, roster.invite(roster.registry.named(None), "device", labels)))
    roster.revoke("revoked")
with site.running():
    for label in ("ann", "idle"):
        vb.Device.join(invited[label], 1, folder / label)
    shutil.copytree(folder / "ann", folder / "backup")
    assert [report("ann", days_ago) for days_ago in (1, 11)] == ["SENT"] * 2
assert report("ann", 2) == "QUEUED"
print(json.dumps(invited))
"""
AFTER = """
vb.Device.join(sys.argv[2], 1, folder / "waiting")
vb.Device(folder / "ann").sync()
print(json.dumps([report("ann", 2), report("ann", 3), report("idle", 0), report("waiting", 0)]))
"""


@pytest.mark.parametrize("database", DATABASES)
def test_participants_and_their_devices_outlive_the_upgrade(tmp_path, database, command):
    def authority(word, *words):
        return command("authority", word, tmp_path, *words)

    with ExitStack() as stack:
        urls = {
            f"{party}_database": stack.enter_context(fresh_postgres())
            for party in PARTIES
            if database == "postgres"
        }
        invited = json.loads(released_python(COMMON + BEFORE, tmp_path, json.dumps(urls)))
        services = Services(tmp_path, Deployment(*(Folder.open(tmp_path, party, {}) for party in PARTIES)))
        stack.callback(services.kill)
        services.start()

        listed = json.loads(authority("status", "--participants", "--format", "json").stdout)["participants"]
        assert [(one["label"], one["state"], one["rounds"], one["consent"]) for one in listed] == [
            ("ann", "joined", 2, 0),
            ("idle", "joined", 0, 0),
            ("revoked", "revoked", 0, None),
            ("waiting", "invited", 0, None),
        ]
        assert offer_for(invited["revoked"]) == problems.UNKNOWN_INVITATION
        again = authority("invite", "--role", "device", "--label", "waiting", "--label", "new")
        assert [bool(row["invitation"]) for row in csv.DictReader(again.stdout.splitlines())] == [False, True]
        assert "reissue" in again.stderr

        outcomes = json.loads(released_python(COMMON + AFTER, tmp_path, invited["waiting"]))
        assert outcomes == ["ALREADY_REPORTED", "SENT", "SENT", "SENT"]
        assert join(services.invite("analyst")[0]).count() == 6

        start = date.fromisoformat(
            json.loads(offer_for(services.invite()[0]).plan)["study"]["rounds"]["start"]
        )
        assert Device(tmp_path / "backup").report({"x": 7}, start) == Outcome.ALREADY_REPORTED
        text = authority("reissue", "ann").stdout
        assert offer_for(text).standing.spent == tuple(Spend(number, 10) for number in (0, 8, 9, 10))
        assert join(text, level=10).ticket(10, draw=new_draw_tag()) == problems.ALREADY_REPORTED

"""Uploads through real services that are killed again and again. Every report must count exactly once.

    python -m benchmarks.chaos [--database postgres|sqlite] [--uploads 100000] [--kills 24]

PostgreSQL gets two authorities, two collectors and a scratch server, which is crashed halfway. SQLite gets
one of each, and halfway both are killed together. Every fault strikes while requests are in flight. The
wearers run the device's own exchanges, and never send a report again once it is acknowledged.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import uvloop

from tests.deployment import deployed, start
from tests.helpers import make_study, run
from tests.operations.cluster import own_cluster
from tests.operations.stock import kept_tally, noisy_reports
from veilband.cli.output import show_table
from veilband.deployment import free_url
from veilband.privacy.reports import decode
from veilband.protocol import exchanges, messages
from veilband.protocol.exchanges import Pause, Reply, Unreachable
from veilband.protocol.invitation import Invitation
from veilband.protocol.problems import Refused
from veilband.stats.planner import plan_for
from veilband.stats.tally import Tally

ROUNDS = 4
CLIENTS = 64
LONGEST_RUN = 1800


def open_study(rounds):
    """Every device reports in each of these rounds, and all of them are open."""
    today = datetime.now(UTC).date()
    calendar = {"start": today - timedelta(rounds - 1), "end": today, "grace_days": rounds + 1}
    calendar |= {"every": "day", "per_device": rounds}
    return make_study((5, 4, 6, 3, 8, 2), epsilon=4.0, levels=["1/3", "2/3", 1], rounds=calendar)


def deploy(path, study, database, stack):
    """Services that are not started yet, and their scratch PostgreSQL server if they have one."""
    cluster = stack.enter_context(own_cluster()) if database == "postgres" else None
    urls = {f"{name}_database": cluster.create(name) for name in ("authority", "collector") if cluster}
    return stack.enter_context(deployed(path, study, started=False, **urls)), cluster


class Replica:
    def __init__(self, folder, log):
        self.folder, self.log = folder, log
        self.url = f"http://{folder.settings.listen}"
        self.workers = start(folder, log=log)

    def kill(self):
        for process in self.workers.processes:
            process.kill()
        self.workers.stop()

    def revive(self):
        self.workers = start(self.folder, log=self.log)
        self.workers.await_ready()


def start_replicas(services, count, stack):
    replicas, log = [], services.path / "log"
    for _ in range(count):
        for party, folder in services.folders.items():
            changes = {"authority_url": replicas[-1].url} if party == "collector" else {}
            replicas.append(
                Replica(folder.changed(listen=free_url().removeprefix("http://"), **changes), log)
            )
            stack.callback(replicas[-1].kill)
    for replica in replicas:
        replica.workers.await_ready()
    return replicas


class Fleet:
    """Wearers, behind a load balancer that picks a replica at random and never learns which are down."""

    def __init__(self, services, replicas, plan, uploads):
        self.services, self.replicas, self.plan = services, replicas, plan
        self.invitations = [Invitation.decode(text) for text in services.invite("device", uploads // ROUNDS)]
        self.reports = iter(noisy_reports(plan, uploads))
        self.acknowledged = {}
        self.allowed = self.begun = 0
        self.events = Counter()

    async def wear(self, session, waiting):
        for invitation in waiting:
            credential = messages.new_credential()
            enrolment = await self.insist(session, exchanges.enrol, invitation, credential, 0)
            for number in range(ROUNDS):
                while self.begun >= self.allowed:
                    await asyncio.sleep(0.01)
                self.begun += 1
                report, urls = next(self.reports), (self.services.authority_url, self.services.collector_url)
                draw = exchanges.Draw(number, report, messages.new_draw_tag(), None)
                await self.insist(session, exchanges.upload, urls[0], credential, urls[1], draw)
                self.acknowledged[enrolment.participant, number] = report

    async def insist(self, session, exchange, *arguments):
        """Run an exchange until it succeeds, as a device's queue does. Any lasting refusal is a failure."""
        while True:
            steps = exchange(*arguments)
            try:
                step = next(steps)
                while True:
                    if isinstance(step, Pause):
                        step = steps.send(await asyncio.sleep(step.seconds))
                    elif reply := await self.send(session, step):
                        step = steps.send(reply)
                    else:
                        step = steps.throw(Unreachable("no reply"))
            except StopIteration as end:
                return end.value
            except Refused as refusal:
                assert refusal.problem.retry, refusal
            except Unreachable:
                pass

    async def send(self, session, request):
        replica = random.choice([one for one in self.replicas if one.folder.settings.url == request.url])
        headers = request.credential and {"Authorization": f"Bearer {request.credential}"}
        try:
            async with session.post(replica.url + request.path, data=request.body, headers=headers) as reply:
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError):
            self.events["requests without a reply"] += 1
            return None
        assert reply.status != 500, body
        self.events["refusals to retry"] += reply.status != 200
        self.events["stored, but the reply was lost"] += b'"repeat"' in body
        return Reply(reply.status, body, reply.headers.get("Retry-After", ""))

    async def endure(self, faults):
        """Let the uploads through a stretch at a time, with one fault in each stretch."""
        total = len(self.invitations) * ROUNDS
        async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as tasks:
            waiting = iter(self.invitations)
            for _ in range(CLIENTS):
                tasks.create_task(self.wear(session, waiting))
            for count, fault in enumerate(faults, 1):
                self.allowed, earlier = total * count // len(faults), self.allowed
                moment = earlier + random.uniform(0.1, 0.5) * (self.allowed - earlier)
                while len(self.acknowledged) < moment:
                    await asyncio.sleep(0.001)
                # Otherwise a fault would always come just after a reply, and never between a commit and one.
                await asyncio.sleep(random.uniform(0, 0.03))
                await asyncio.to_thread(fault)


def bounce(*replicas):
    def fault():
        for replica in replicas:
            replica.kill()
        for replica in replicas:
            replica.revive()

    return fault


def check(services, plan, acknowledged):
    """Each acknowledged report is in its slot, nothing else is stored, and the tallies count just those."""
    with services.roster() as roster:
        slot = roster.registry.named(None).slot
    expected = {slot(number, int(who[1:], 16)): report for (who, number), report in acknowledged.items()}
    stored = services.sql("collector", "SELECT slot, report FROM reports")
    assert len(stored) == len(acknowledged), f"{len(stored):,} stored, {len(acknowledged):,} acknowledged"
    assert dict(stored) == expected
    assert kept_tally(services.folders["collector"]) == Tally.of(decode(plan, list(acknowledged.values())))
    recounted = json.loads(run("collector", "recount", services.path, "--format", "json").stdout)
    assert (recounted["agree"], recounted["reports"]) == (True, len(acknowledged))
    return recounted["reports"]


def chaos(path, database, uploads, kills):
    with ExitStack() as stack:
        plan = plan_for(open_study(ROUNDS))
        services, cluster = deploy(path, plan.study, database, stack)
        replicas = start_replicas(services, 2 if cluster else 1, stack)
        faults = [bounce(replicas[-1 - turn % len(replicas)]) for turn in range(kills)]
        faults.insert(
            kills // 2, (lambda: (cluster.crash(), cluster.start())) if cluster else bounce(*replicas)
        )
        fleet, started = Fleet(services, replicas, plan, uploads), time.monotonic()
        uvloop.run(asyncio.wait_for(fleet.endure(faults), LONGEST_RUN))
        return {
            "seconds": round(time.monotonic() - started),
            "kills": kills,
            "database crashes": 1,
            **fleet.events,
            "acknowledged": len(fleet.acknowledged),
            "counted": check(services, plan, fleet.acknowledged),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument("--uploads", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=24)
    with tempfile.TemporaryDirectory() as scratch:
        figures = chaos(Path(scratch), **vars(parser.parse_args()))
    show_table([{"what": what, "count": count} for what, count in figures.items()], ["what", "count"])


if __name__ == "__main__":
    main()

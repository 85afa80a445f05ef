"""What the services cost, as ratios within one run.

    python -m benchmarks.services [--postgres URL] [--scale 0.1 | --beside CHECKOUT]

CPU time is that of both services and of the database, which must be on this machine. The load comes from
this process, over 64 connections to loopback, and is not counted. The study has six attributes and four
levels. Every request is authenticated, validated and committed durably, as in production.
"""

import argparse
import asyncio
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import aiohttp
import msgspec
import numpy as np
import psutil
import uvloop

import veilband as vb
from benchmarks.beside import compare
from tests.deployment import deployed
from tests.helpers import make_study
from tests.services import wire
from veilband.cli.output import show_table
from veilband.collector.store import Arrival, store
from veilband.collector.studies import store_study
from veilband.protocol import coordination, messages
from veilband.protocol.invitation import Invitation
from veilband.service.database import Database

CONNECTIONS = 64
REPEATS = 5
SIZES = (5, 4, 6, 3, 8, 2)
WEIGHTS = (1 / 6, 1 / 3, 2 / 3, 1)
STUDY = make_study(SIZES, name="large", epsilon=4.0, levels=["1/3", "2/3", 1])

EMPTY_SERVER = """
import socket, sys, uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

async def empty(request):
    await request.body()
    return Response()

app = Starlette(routes=[Route("/", empty, methods=["POST"])])
config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_keep_alive=600)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""


@contextmanager
def empty_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", EMPTY_SERVER, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/", process.pid
            finally:
                process.terminate()


def cpu_seconds(pids):
    seconds = {}
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            seconds[pid] = sum(psutil.Process(pid).cpu_times()[:2])
    return seconds


def service_pids(services, database):
    pids = [process.pid for workers in services.workers.values() for process in workers.processes]
    if database == "postgres":
        backends = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() OR datname IS NULL"
        pids += [row.pid for party in services.workers for row in services.sql(party, backends)]
    return pids


def drive(job, items, connections=CONNECTIONS):
    """Call `job(post, item)` for each item, from that many clients at once."""

    async def everyone():
        async with aiohttp.ClientSession() as session:

            async def post(url, message, credential=None):
                headers = credential and {"Authorization": f"Bearer {credential}"}
                async with session.post(url, data=msgspec.json.encode(message), headers=headers) as response:
                    content = await response.read()
                assert response.status == 200, content
                return content

            async def client():
                for item in waiting:
                    await job(post, item)

            waiting = iter(items)
            await asyncio.gather(*(client() for _ in range(connections)))

    uvloop.run(everyone())


def cost(pids, job, items, connections=CONNECTIONS):
    """CPU microseconds for each item."""
    before = cpu_seconds(pids())
    drive(job, items, connections)
    spent = sum(seconds - before.get(pid, 0) for pid, seconds in cpu_seconds(pids()).items())
    return 1e6 * spent / len(items)


def noisy_reports(study, count):
    generator = np.random.default_rng(1)
    table = {f"a{at}": generator.integers(size, size=count) for at, size in enumerate(SIZES)}
    return vb.randomize(study, table, weights=generator.choice(WEIGHTS, count))


def fill(services, study, count):
    """Store reports with the collector's own code, their slots spread evenly."""
    parts = -(-count // 50_000)
    with Database(services.folders["collector"]) as database:
        for part in range(parts):
            reports = noisy_reports(study, count // parts)
            stored = store_study(database, reports.plan.to_json())
            width = 2**128 // parts
            slots = ((part * width + secrets.randbelow(width)).to_bytes(16) for _ in range(len(reports)))
            with database.writing() as connection:
                store(connection, [Arrival(stored, 0, *pair) for pair in zip(slots, reports, strict=True)])


class Wearers:
    """The steps of a device, as jobs for `drive`."""

    def __init__(self, services):
        self.services = services
        self.request = messages.TicketRequest("upload", services.collector_url, wire.DEVICE, 0)
        self.envelopes = []

    def invited(self, count):
        codes = [Invitation.decode(text).code for text in self.services.invite("device", count, STUDY.name)]
        reports = noisy_reports(STUDY, count)
        levels = [reports.plan.questions[number].level for number in reports.questions]
        return list(zip((messages.new_credential() for _ in codes), codes, levels, reports, strict=True))

    async def enrol(self, post, wearer):
        credential, code, level, _ = wearer
        request = messages.EnrolmentRequest(code, level)
        await post(self.services.authority_url + messages.ENROLMENTS, request, credential)

    async def seal(self, post, wearer):
        request = msgspec.structs.replace(self.request, draw=messages.new_draw_tag(), level=wearer[2])
        content = await post(self.services.authority_url + messages.TICKETS, request, wearer[0])
        self.envelopes.append(wire.sealed(msgspec.json.decode(content, type=messages.Ticket), wearer[3]))

    async def upload(self, post, envelopes):
        content = await post(self.services.collector_url + messages.REPORTS, messages.Upload(envelopes))
        assert content.count(b'"stored"') == len(envelopes), content[:200]

    async def report(self, post, wearer):
        await self.seal(post, wearer)
        await self.upload(post, [self.envelopes.pop()])


def inviting(services):
    """A job for `drive`: a study's own system invites one new participant to a trial with two arms."""
    arms = ["control", "coaching"]
    services.add_study(STUDY.changed(name="trial", groups=[{"name": "arm", "categories": arms}]))
    (credential,) = services.invite("coordinator", study="trial")

    async def invite(post, number):
        request = coordination.InviteRequest(secrets.token_hex(8), {"arm": arms[number % 2]})
        await post(services.authority_url + coordination.INVITE, request, credential)

    return invite


def measure(database, scale):
    with ExitStack() as stack:
        url, empty_pid = stack.enter_context(empty_server())
        services = stack.enter_context(
            deployed(Path(stack.enter_context(tempfile.TemporaryDirectory())), STUDY, database)
        )
        wearers = Wearers(services)

        def empty():
            return cost(lambda: [empty_pid], lambda post, _: post(url, {}), range(10_000))

        def ours(job, items, connections=CONNECTIONS):
            return cost(lambda: service_pids(services, database), job, items, connections)

        def row(path, pairs, against="an empty POST"):
            ratio = statistics.median(mine / theirs for mine, theirs in pairs)
            mine, theirs = map(statistics.median, zip(*pairs, strict=True))
            return {
                "database": database,
                "path": path,
                "µs": mine,
                "against": against,
                "its µs": theirs,
                "ratio": ratio,
            }

        empty()
        invite, invitations, enrolments, singles, batches = inviting(services), [], [], [], []
        for _ in range(REPEATS):
            group, baseline = wearers.invited(5000), empty()
            invitations.append((ours(invite, range(5000)), baseline))
            enrolments.append((ours(wearers.enrol, group), baseline))
            singles.append((ours(wearers.report, group), baseline))
        yield row("invitation", invitations)
        yield row("enrolment", enrolments)
        yield row("ticket + upload", singles)

        some, many = int(2_000_000 * scale), int(10_000_000 * scale)
        fill(services, STUDY, some)
        for _ in range(REPEATS):
            group = wearers.invited(20_000)
            drive(wearers.enrol, group)
            drive(wearers.seal, group)
            uploads = [[wearers.envelopes.pop() for _ in range(1000)] for _ in range(20)]
            batches.append((ours(wearers.upload, uploads, connections=4) / 1000, empty()))
        yield row(f"envelope in a batch of 1,000, {some:,} stored", batches)

        small = STUDY.changed(name="small")
        services.add_study(small)
        fill(services, small, 10_000)
        fill(services, STUDY, many - some)
        analysts = [wire.join(services.invite("analyst", study=study.name)[0]) for study in (STUDY, small)]
        times = [tuple(map(query_time, analysts)) for _ in range(10 * REPEATS)]
        yield row(f"query, {many:,} stored (wall time)", times, against="10,000 stored")


def query_time(analyst):
    started = time.perf_counter()
    assert analyst.count() >= 10_000
    return 1e6 * (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--postgres", metavar="URL", help="a local server, on which databases may be created")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of stored reports")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="compare a ticket and upload alone")
    options = parser.parse_args()
    if options.postgres:
        os.environ["VEILBAND_TEST_POSTGRES"] = options.postgres
    rows = []
    for database in ("sqlite", "postgres") if options.postgres else ("sqlite",):
        rows += [compare(options.beside, database)] if options.beside else measure(database, options.scale)
    show_table(rows, list(rows[0]))


if __name__ == "__main__":
    main()

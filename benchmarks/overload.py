"""Twice the load that the services can sustain. Memory must stay flat, and they must recover by themselves.

    python -m benchmarks.overload [--seconds 300] [--database postgres|sqlite]

A job is a ticket and then an upload of one report. The sustainable rate is measured first. Then jobs arrive
on a timetable at twice that rate, whatever the replies, and lastly at half of it. The services and a
scratch database share one core, and the load has another. A job that finds no free connection is dropped,
and counted. Memory is the services' own: on SQLite it includes page caches, which fill up to 64 MB each.
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter, deque
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import psutil
import uvloop

from benchmarks.chaos import deploy, open_study
from tests.helpers import run
from tests.operations.stock import noisy_reports
from tests.services import wire
from veilband.cli.output import show_table
from veilband.protocol import messages
from veilband.protocol.invitation import Invitation
from veilband.stats.planner import plan_for

DEVICES = 40_000
ROUNDS = 60
CONNECTIONS = 9000
"""To each service: more than it admits, so that it has to refuse."""
SUSTAINED_IN_FLIGHT = 512
CALM_SECONDS = 20
MOST_GROWTH = 1.1

read_ticket = msgspec.json.Decoder(messages.Ticket).decode


class Line(asyncio.Protocol):
    """The least HTTP that will do: a library's client is too slow to outrun the services."""

    def __init__(self, pool):
        self.pool, self.received, self.then = pool, b"", None

    def connection_made(self, transport):
        self.transport = transport
        self.pool.idle.append(self)

    def data_received(self, data):
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        if body and len(body) == int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
            then, self.then, self.received = self.then, None, b""
            self.pool.idle.append(self)
            then(int(head[9:12]), body)

    def connection_lost(self, error):
        if self.then:
            self.then("no reply", b"")


class Pool:
    def __init__(self, url):
        self.place, self.idle = urlsplit(url), deque()

    async def open(self):
        connect = partial(asyncio.get_running_loop().create_connection, partial(Line, self))
        self.idle = deque(line for line in self.idle if not line.transport.is_closing())
        while len(self.idle) < CONNECTIONS:
            await connect(self.place.hostname, self.place.port)

    def post(self, path, message, then, credential=""):
        while self.idle and self.idle[0].transport.is_closing():
            self.idle.popleft()
        if not self.idle:
            return then("no free connection", b"")
        line, body = self.idle.popleft(), msgspec.json.encode(message)
        head = f"POST {path} HTTP/1.1\r\nhost: load\r\nauthorization: Bearer {credential}\r\n"
        line.then = then
        return line.transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)


class Load:
    def __init__(self, services, plan):
        self.services = services
        self.authority, self.collector = Pool(services.authority_url), Pool(services.collector_url)
        self.credentials = [messages.new_credential() for _ in range(DEVICES)]
        self.reports = cycle(noisy_reports(plan, 10_000))
        self.jobs, self.in_flight = count(), 0
        self.outcomes, self.waits = Counter(), []

    async def enrol(self):
        invitations = self.services.invite("device", DEVICES)
        await self.authority.open()
        for text, credential in zip(invitations, self.credentials, strict=True):
            self.in_flight += 1
            request = messages.EnrolmentRequest(Invitation.decode(text).code, 0)
            self.authority.post(messages.ENROLMENTS, request, partial(self.end, None), credential)
            await self.until_in_flight(SUSTAINED_IN_FLIGHT)
        await self.until_in_flight(0)
        assert self.outcomes.pop(200) == DEVICES

    def begin(self):
        number, device = divmod(next(self.jobs), DEVICES)
        request = messages.TicketRequest("upload", self.services.collector_url, wire.DEVICE, number % ROUNDS)
        self.in_flight += 1
        then = partial(self.upload, time.monotonic())
        self.authority.post(messages.TICKETS, request, then, self.credentials[device])

    def upload(self, began, status, body):
        if status != 200:
            return self.end(began, status, body)
        envelopes = [wire.sealed(read_ticket(body), next(self.reports))]
        return self.collector.post(messages.REPORTS, messages.Upload(envelopes), partial(self.end, began))

    def end(self, began, status, body):
        self.in_flight -= 1
        self.outcomes["stored" if b'"stored"' in body else status] += 1
        if status == 200 and began:
            self.waits.append(time.monotonic() - began)

    async def until_in_flight(self, most):
        while self.in_flight > most:
            await asyncio.sleep(0.001)

    async def seconds(self, length, rate=None):
        """Figures for each second, of jobs at this rate, or else as fast as they are served."""
        processes = [psutil.Process(one.processes[0].pid) for one in self.services.workers.values()]
        started, begun, rows = time.monotonic(), 0, []
        while len(rows) < length:
            self.waits, before, begun_before = [], self.outcomes.copy(), begun
            used = cpu_seconds(processes)
            while (elapsed := time.monotonic() - started) < len(rows) + 1:
                for _ in range(int(rate * elapsed) - begun if rate else SUSTAINED_IN_FLIGHT - self.in_flight):
                    self.begin()
                    begun += 1
                await asyncio.sleep(0.002)
            rows.append(
                {
                    "offered": begun - begun_before,
                    "outcomes": self.outcomes - before,
                    "wait": max(self.waits, default=0),
                    "CPU": cpu_seconds(processes) - used,
                    "MB": sum(process.memory_info().rss for process in processes) / 1e6,
                }
            )
        return rows


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def per_second(rows, *outcomes):
    return statistics.fmean(sum(row["outcomes"][outcome] for outcome in outcomes) for row in rows)


def summary(phase, rows):
    return {
        "phase": phase,
        "offered/s": round(statistics.fmean(row["offered"] for row in rows)),
        "served/s": round(per_second(rows, "stored", 200)),
        "503/s": round(per_second(rows, 503)),
        "dropped/s": round(per_second(rows, "no free connection")),
        "longest wait s": max(row["wait"] for row in rows),
        "cores used": round(statistics.fmean(row["CPU"] for row in rows), 2),
        "peak MB": max(row["MB"] for row in rows),
    }


async def overload(load, seconds):
    await load.enrol()
    await load.collector.open()
    sustained = (await load.seconds(CALM_SECONDS))[2:]
    rate = per_second(sustained, "stored")
    during, after = await load.seconds(seconds, 2 * rate), await load.seconds(CALM_SECONDS, rate / 2)
    await load.until_in_flight(0)
    fifths = [during[at * seconds // 5 : (at + 1) * seconds // 5] for at in range(5)]
    rows = [summary(f"2×, fifth {at}", fifth) for at, fifth in enumerate(fifths, 1)]
    troubled = [
        at for at, row in enumerate(after, 1) if row["wait"] > 1 or set(row["outcomes"]) - {"stored", 200}
    ]
    recovery = max(troubled, default=0)
    show_table([summary("sustained", sustained), *rows, summary("½×", after[recovery:] or after)], [*rows[0]])
    return rows[-1]["peak MB"] / rows[1]["peak MB"], recovery


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * CONNECTIONS + 1000,) * 2)
    plan, cores = plan_for(open_study(ROUNDS)), sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        services, _ = deploy(Path(scratch), plan.study, options.database, stack)
        services.start()
        os.sched_setaffinity(0, cores[-1:])
        load = Load(services, plan)
        growth, recovery = uvloop.run(overload(load, options.seconds))
        counted = json.loads(run("collector", "recount", scratch, "--format", "json").stdout)["reports"]
    print(f"Memory in the last fifth over the second: {growth:.2f}. Recovered in {recovery} s.")
    print(f"Counted: {counted:,}. Outcomes: {dict(load.outcomes)}.")
    exact = counted == load.outcomes["stored"] and not load.outcomes[500]
    sys.exit(not (exact and growth <= MOST_GROWTH and recovery < CALM_SECONDS / 2))


if __name__ == "__main__":
    main()

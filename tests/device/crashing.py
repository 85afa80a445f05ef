"""A program that reports from many processes: all at once, or each killed at one more step than the last.

    python crashing.py race|kill HOME FIRST_DAY DAYS LOG

Each day is a round. Every noisy report that any process seals is added to LOG, with the round.
"""

import datetime as dt
import os
import signal
import sys
import traceback
from pathlib import Path

import msgspec

import veilband.privacy.randomize  # noqa: F401
from veilband.device.home import opened
from veilband.device.ledger import Ledger
from veilband.device.preview import preview_values
from veilband.device.reporting import send
from veilband.protocol import messages
from veilband.protocol.client import Client
from veilband.protocol.exchanges import run
from veilband.protocol.sealing import Direction, unseal

mode, home, first_day, days, log = sys.argv[1:]


class Mortal:
    """A transport that logs the noisy reports it carries, and kills its process after some steps."""

    pause = Client().pause

    def __init__(self, number, steps_to_live):
        self.number, self.steps_to_live, self.steps = number, steps_to_live, 0

    def step(self, *_):
        self.steps += 1
        if self.steps == self.steps_to_live:
            os.kill(os.getpid(), signal.SIGKILL)

    def send(self, request):
        if request.path == messages.REPORTS:
            (envelope,) = msgspec.json.decode(request.body, type=messages.Upload).envelopes
            key = msgspec.json.decode(self.reply.body, type=messages.Ticket).key
            with Path(log).open("a") as file:
                file.write(f"{self.number} {unseal(envelope, key, Direction.REPORT).hex()}\n")
        self.step()
        self.reply = Client().send(request)
        self.step()
        return self.reply


def reporter(number, steps_to_live=None):
    """Fork a process that reports a round. Each SQL statement, request and reply is a step."""
    if pid := os.fork():
        return pid
    try:
        with opened(Path(home)) as connection:
            transport = Mortal(number, steps_to_live)
            connection.set_trace_callback(transport.step)
            ledger = Ledger(connection, dt.date.fromisoformat(first_day) + dt.timedelta(number))
            (member,) = ledger.memberships().values()
            preview = preview_values(ledger, member, {"steps": os.getpid() % 25_000})
            (done,) = run(send(ledger, member, preview), transport)
        os.write(1, f"{number} {done.outcome}\n".encode())
    except BaseException:
        traceback.print_exc()
    os._exit(0)


for number in range(int(days)):
    if mode == "race":
        for pid in [reporter(number) for _ in range(4)]:
            os.waitpid(pid, 0)
    else:
        if os.waitpid(reporter(number, steps_to_live=number + 1), 0)[1]:
            os.write(1, f"{number} killed\n".encode())
        os.waitpid(reporter(number), 0)

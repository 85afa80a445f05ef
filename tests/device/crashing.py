"""A program that reports from many processes: all at once, or each killed at one more step than the last.

    python crashing.py race|kill HOME FIRST_DAY DAYS LOG

Each day is a round. Every noisy report that any process seals is added to LOG, with the round.
"""

import datetime as dt
import os
import signal
import sqlite3
import sys
import traceback

import veilband.privacy.randomize  # noqa: F401
from veilband import Device
from veilband.protocol import exchanges
from veilband.protocol.client import Client

mode, home, first_day, days, log = sys.argv[1:]
exchanges._device_info()


def reporter(number, steps_to_live=None):
    """Fork a process that reports a round. Each SQL statement, request and reply is a step."""
    if pid := os.fork():
        return pid
    connect, send, seal = sqlite3.connect, Client._send, exchanges.seal
    steps = 0

    def step(*_):
        nonlocal steps
        if (steps := steps + 1) == steps_to_live:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(step)
        return connection

    def logged(*parts):
        with open(log, "a") as file:  # noqa: PTH123
            file.write(f"{number} {parts[-1].hex()}\n")
        return seal(*parts)

    sqlite3.connect, exchanges.seal = traced, logged
    Client._send = lambda client, request: (step(), send(client, request), step())[1]
    try:
        day = dt.date.fromisoformat(first_day) + dt.timedelta(number)
        outcome = Device(home, clock=lambda: day).report({"steps": os.getpid() % 25_000})
        os.write(1, f"{number} {outcome}\n".encode())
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

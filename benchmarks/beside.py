"""What a ticket and an upload cost here, beside another checkout, in one run.

Each checkout runs its own services under its own benchmark's load, in a process of its own. They take
turns, so that both meet the same machine.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

# One turn's ratio varies by a seventh on a shared machine, so the mean of these varies by about 2%.
TURNS = 45

# It uses only names that `benchmarks.services` has had since the first release.
_PROGRAM = """
import sys, tempfile
from pathlib import Path

import numpy as np
from benchmarks.services import STUDY, Wearers, cost, deployed, drive, empty_server, service_pids

database = sys.argv[1]
with tempfile.TemporaryDirectory() as folder, deployed(Path(folder), STUDY, database) as services:
    wearers = Wearers(services)
    with empty_server() as (url, pid):
        for _ in sys.stdin:
            drive(wearers.enrol, group := wearers.invited(1280))
            ours = cost(lambda: service_pids(services, database), wearers.report, group)
            print([ours, cost(lambda: [pid], lambda post, _: post(url, {}), range(1280))], flush=True)
"""


def compare(other, database):
    """The mean CPU microseconds of both checkouts, and of an empty POST."""
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, database],
                    cwd=checkout,
                    env=os.environ | {"PYTHONPATH": str(checkout / "src")},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                )
            )
            for checkout in (Path(__file__).parent.parent, other.resolve())
        ]
        _, *turns = [[_take_turn(process) for process in processes] for _ in range(1 + TURNS)]
    (here, empty), (there, _) = np.mean(turns, axis=0).tolist()
    return {
        "database": database,
        "µs here": here,
        "µs there": there,
        "µs an empty POST": empty,
        "here / there": here / there,
        "here / empty": here / empty,
    }


def _take_turn(process):
    process.stdin.write(b"\n")
    return json.loads(process.stdout.readline())

"""The cost of one Python process."""

import json
import subprocess
import sys
from typing import NamedTuple

# A child starts with its parent's peak memory, so a small process in between does the measuring.
_BETWEEN = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([wall, used.ru_utime + used.ru_stime, peak / 1e6, output]))
"""


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def measure(*arguments, cwd=None):
    """Run Python with these arguments."""
    command = [sys.executable, "-c", _BETWEEN, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*json.loads(done.stdout))

"""Time and peak memory of `recount`, `export` and `prune`, at two sizes.

    python -m benchmarks.archive [--postgres URL] [--reports 500000 5000000]

Each command runs in a process of its own on one closed round of a study with six attributes. The
database is a scratch one, and is deleted. Exits with 1 if a command takes more than 500 MB.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import measure
from tests.deployment import deployed
from tests.helpers import make_study
from tests.operations.stock import noisy_reports, stock
from veilband.cli.output import show_table
from veilband.stats.planner import plan_for

MOST_MEGABYTES = 500
PART = 100_000
ROUNDS = {"every": "day", "start": "2020-01-01", "end": "2020-01-01"}
PLAN = plan_for(make_study((5, 4, 6, 3, 8, 2), epsilon=4.0, levels=["1/3", "2/3", 1], rounds=ROUNDS))
STEPS = (
    ("recount", "recount"),
    ("export", "export"),
    ("prune", "prune"),
    ("recount of the archive", "recount"),
)


def fill(folder, count):
    """The slots rise, which only makes the filling quick."""
    for start in range(0, count, PART):
        slots = [at.to_bytes(16) for at in range(start, min(start + PART, count))]
        stock(folder, PLAN, 0, noisy_reports(PLAN, len(slots)), slots)


def costs(database, count):
    with (
        tempfile.TemporaryDirectory() as scratch,
        deployed(Path(scratch), PLAN.study, database, started=False) as services,
    ):
        fill(services.folders["collector"], count)
        for step, name in STEPS:
            cost = measure("-m", "veilband", "collector", name, scratch, cwd=scratch)
            yield {
                "database": database,
                "reports": count,
                "command": step,
                "seconds": cost.wall_seconds,
                "CPU µs a report": 1e6 * cost.cpu_seconds / count,
                "peak MB": cost.peak_mb,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--postgres", metavar="URL", help="a server on which databases may be created")
    parser.add_argument("--reports", type=int, nargs="+", default=[500_000, 5_000_000], metavar="N")
    options = parser.parse_args()
    if options.postgres:
        os.environ["VEILBAND_TEST_POSTGRES"] = options.postgres
    database = "postgres" if options.postgres else "sqlite"
    rows = [row for count in options.reports for row in costs(database, count)]
    show_table(rows, list(rows[0]))
    sys.exit(any(row["peak MB"] > MOST_MEGABYTES for row in rows))


if __name__ == "__main__":
    main()

"""What queries cost as the reports grow, and what the heaviest ones do to uploads.

    python -m benchmarks.queries [--postgres URL] [--scale 0.1] [--only growth|heaviest]

Growth: `Analyst.query` on a closed study of six attributes, 256 combinations of groups and 52 rounds, with 10
million reports against 10,000. It is the median wall time, with the two asked in turn.

Heaviest: the slowest of a steady stream of single uploads while a query at each limit is answered, against
the slowest in as long a time without one. Each is the median of three turns.
"""

import argparse
import itertools
import os
import secrets
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from multiprocessing import get_context
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import msgspec
import psutil

import veilband as vb
from tests.deployment import deployed
from tests.helpers import make_study
from tests.operations.stock import noisy_reports, stock
from tests.services import wire
from veilband.cli.output import show_table
from veilband.protocol import messages
from veilband.protocol.queries import Query
from veilband.protocol.sealing import Direction

SIZES = (5, 4, 6, 3, 8, 2)
YEAR = {"every": "week", "start": date(2024, 1, 1), "end": date(2024, 12, 29)}
DECADE = {"every": "day", "start": date(2014, 1, 1), "end": date(2023, 12, 31)}
GROUPS = [{"name": f"g{at}", "categories": list("abcd")} for at in range(4)]
GROWTH = {
    "default": {},
    "among one group": {"among": {"g0": "a"}},
    "by round": {"by": "round"},
    "by round, among one group": {"by": "round", "among": {"g0": "a"}},
    "from February on": {"start": date(2024, 2, 1)},
}
PAUSE_SECONDS = 0.02


def fill(services, study, count):
    """Evenly over the rounds, in random strata. The slots rise, which only makes the filling quick."""
    plan, slots, generator = services.add_study(study), itertools.count(), secrets.SystemRandom()
    for number in range(study.round_count):
        reports = noisy_reports(plan, count // study.round_count)
        strata = [byte % study.strata for byte in generator.randbytes(len(reports))]
        rising = [next(slots).to_bytes(16) for _ in strata]
        stock(services.folders["collector"], plan, number, reports, rising, strata)


def timed(function, *arguments, **keys):
    started = time.perf_counter()
    function(*arguments, **keys)
    return time.perf_counter() - started


def growth(services, scale):
    analysts = []
    for name, count in (("large", int(10_000_000 * scale)), ("small", 10_000)):
        levels = ["1/3", "2/3", 1]
        fill(
            services,
            make_study(SIZES, name=name, epsilon=4.0, levels=levels, rounds=YEAR, groups=GROUPS),
            count,
        )
        analysts.append(vb.Analyst.join(*services.invite("analyst", study=name), services.path / name))
        while analysts[-1].query((), ()).waiting:
            pass
    for label, keys in GROWTH.items():
        turns = [[timed(analyst.query, **keys) for analyst in analysts] for _ in range(9)]
        large, small = map(statistics.median, zip(*turns, strict=True))
        yield {"query": label, "ms": 1e3 * large, "ms with 10,000": 1e3 * small, "ratio": large / small}


def heavy_cases():
    """A name, a study, its number of reports, and the query."""
    pairs = [[f"a{at}", f"a{other}"] for at in range(8) for other in range(at)]
    yield "most shares", make_study((64,) * 8, name="wide", crosstabs=pairs[:24], levels=[1]), 50_000, {}
    yield "most periods", make_study(SIZES, name="long", rounds=DECADE, levels=[1]), 100_000, {"by": "round"}
    # Half of its attributes have the most categories, and the others pair up to the most cells.
    pairs = [[f"a{32 + at}", f"a{32 + (at + step) % 32}"] for step in (1, 2) for at in range(32)]
    levels = [f"{at}/32" for at in range(2, 33)]
    largest = make_study(
        (1024,) * 32 + (64,) * 32, name="limits", epsilon=8.0, crosstabs=pairs, levels=levels
    )
    yield (
        "study at the limits",
        largest,
        50_000,
        {"crosstabs": tuple(map(tuple, pairs[:20])), "attributes": tuple(f"a{at}" for at in range(32))},
    )


def ask(analyst, keys):
    """A query's seconds and its reply's length. Opening the reply is work for the analyst's machine."""
    envelope = wire.sealed(
        analyst.ticket(), msgspec.json.encode(Query(version=2, tally=True, **keys)), Direction.QUERY
    )
    started = time.perf_counter()
    status, _, body = wire.fetch(analyst.collector_url, messages.QUERIES, msgspec.json.encode(envelope))
    assert status == 200, body
    return time.perf_counter() - started, len(body)


def slowest_upload(services, devices, going_on):
    times = []
    while going_on():
        times.append(timed(wire.upload, services.collector_url, next(devices).envelope()))
        time.sleep(PAUSE_SECONDS)
    return max(times)


def heaviest(services):
    devices = (
        wire.join(text) for _ in itertools.count() for text in services.invite(count=500, study="test")
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
        for label, study, count, keys in heavy_cases():
            fill(services, study, count)
            services.stop("collector")
            services.start("collector")
            analyst, turns = wire.join(*services.invite("analyst", study=study.name)), []
            while analyst.query(attributes=(), crosstabs=()).periods[0].waiting:
                pass
            elsewhere.submit(ask, analyst, {"attributes": (), "crosstabs": ()}).result()
            worker = psutil.Process(services.workers["collector"].processes[0].pid)
            peak, family = 0, [worker, *worker.children()]
            for _ in range(3):
                answer = elsewhere.submit(ask, analyst, keys)

                def answering(answer=answer, processes=family):
                    nonlocal peak
                    peak = max(peak, sum(process.memory_info().rss for process in processes))
                    return not answer.done()

                busy = slowest_upload(services, devices, answering)
                seconds, length = answer.result()
                end = time.perf_counter() + seconds
                idle = slowest_upload(services, devices, lambda end=end: time.perf_counter() < end)
                turns.append((seconds, busy, idle))
            seconds, busy, idle = map(statistics.median, zip(*turns, strict=True))
            yield {
                "query": label,
                "seconds": seconds,
                "reply MB": length / 1e6,
                "collector's peak MB": peak / 1e6,
                "slowest upload ms": 1e3 * busy,
                "when idle": 1e3 * idle,
                "ratio": busy / idle,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--postgres", metavar="URL", help="a server on which databases may be created")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the 10 million reports")
    parser.add_argument("--only", choices=["growth", "heaviest"])
    options = parser.parse_args()
    if options.postgres:
        os.environ["VEILBAND_TEST_POSTGRES"] = options.postgres
    database = "postgres" if options.postgres else "sqlite"
    with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch), database=database) as services:
        for name, part in {"growth": growth(services, options.scale), "heaviest": heaviest(services)}.items():
            if options.only in (None, name):
                rows = list(part)
                show_table(rows, list(rows[0]))


if __name__ == "__main__":
    main()

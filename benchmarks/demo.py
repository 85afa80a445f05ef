"""What a report costs in `veilband demo`, in empty HTTP round trips measured in the same run.

    python -m benchmarks.demo --study ../shared/studies/brfss.toml --data ../shared/data/brfss_2000.csv

The demo's time is the whole command's wall time, start-up included, over its reports. A wearer makes two
requests to join, and two for each report, of which a study without rounds has one.
The empty server is Starlette on uvicorn.
"""

import argparse
import http.client
import json
import statistics
import time
from urllib.parse import urlsplit

from benchmarks.measuring import measure
from benchmarks.services import empty_server
from veilband.cli.output import show_table
from veilband.lab.demo_client import LANES, run_together
from veilband.protocol.exchanges import Request


def one_at_a_time(url, count):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    for _ in range(count):
        connection.request("POST", "/")
        connection.getresponse().read()
    connection.close()


def as_the_demo_does(url, count):
    waiting = iter(range(count))

    def lane():
        for _ in waiting:
            assert (yield Request(url.rstrip("/"), "/", b"", None, 0)).status == 200

    run_together(lane)


def round_trips(client, url, count):
    """Microseconds for each, three times over."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        client(url, count)
        times.append(1e6 * (time.perf_counter() - started) / count)
    return times


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--study", help="left out with --data, for the simulated cohort")
    parser.add_argument("--data")
    parser.add_argument("--requests", type=int, default=3000, help="in each timing of the empty server")
    options = parser.parse_args()
    files = [f"--{name}={path}" for name in ("study", "data") if (path := getattr(options, name))]
    clients = {
        "one at a time, kept alive": one_at_a_time,
        f"the demo's client, {LANES} at once": as_the_demo_does,
    }
    with empty_server() as (url, _):
        one_at_a_time(url, 100)
        before = {name: round_trips(client, url, options.requests) for name, client in clients.items()}
        cost = measure("-m", "veilband", "demo", *files, "--format=json")
        after = {name: round_trips(client, url, options.requests) for name, client in clients.items()}
    reports = json.loads(cost.output)["reports"]
    each, cpu = (1e6 * seconds / reports for seconds in (cost.wall_seconds, cost.cpu_seconds))
    print(
        f"{reports:,} reports in {cost.wall_seconds:.1f} s: {each:.0f} µs each, {cpu:.0f} µs of CPU in all\n"
    )
    trips = {name: statistics.median(before[name] + after[name]) for name in clients}
    rows = [{"empty round trip": name, "µs": trip, "a report": each / trip} for name, trip in trips.items()]
    show_table(rows, list(rows[0]))


if __name__ == "__main__":
    main()

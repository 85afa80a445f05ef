"""`vb.randomize` then `vb.estimate`, in users per CPU second, beside the fastest peer in the same run.

Both sides start from true values in memory and take their best of five runs. Our first run also plans.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import polars as pl

import veilband as vb
from veilband.privacy.entropy import Noise

SIZES = (5, 4, 6, 3, 8, 2)
FOUR_LEVELS = ["1/6", "1/3", "2/3", 1]
WORDS = np.array(
    ["never", "rarely", "sometimes", "often", "most days", "every day", "twice a day", "constantly"]
)
REPEATS = 5
rng = np.random.default_rng()


def cpu_seconds(work):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return times


def case(users, sizes=SIZES, values="integers", frame=dict, **keys):
    """A study, a table and one weight a row."""
    attributes, columns = [], {}
    for position, size in enumerate(sizes):
        name, codes = f"a{position}", rng.choice(size, users, p=rng.dirichlet(np.full(size, 3.0)))
        if values == "floats":
            attributes.append({"name": name, "edges": list(range(1, max(size - 1, 2)))})
            columns[name] = np.where(codes == size - 1, np.nan, codes + rng.random(users))
        else:
            labels = WORDS[:size] if values == "text" else np.arange(size)
            attributes.append({"name": name, "categories": labels.tolist(), "required": True})
            columns[name] = labels[codes]
    study = vb.Study.from_document({"name": "speed", "epsilon": 4, "attributes": attributes} | keys)
    return study, frame(columns), rng.choice([float(level) for level in study.levels], users)


def cases(users):
    """Each case's name, the peer's method, and how to make it."""
    for epsilon in (1, 4, 6):
        yield f"6 attributes, 4 levels, ε = {epsilon}", "direct", {"levels": FOUR_LEVELS, "epsilon": epsilon}
    yield "default levels", "direct", {}
    yield "30 attributes, default levels", "direct", {"sizes": SIZES * 5}
    yield "projection, default levels", "direct", {"mechanism": "projection"}
    for library, frame in (("NumPy", dict), ("pandas", pd.DataFrame), ("Polars", pl.DataFrame)):
        for values in ("integers", "floats", "text")[frame is dict :]:
            yield f"{library} {values}, default levels", "direct", {"values": values, "frame": frame}
    for size in (8, 256, 1024):
        yield f"one attribute, k = {size:,}, ε = 1", "subset", {"sizes": (size,), "epsilon": 1}
    for small in (1000, 20_000, 10 * users):
        yield f"{small:,} users, 4 levels", "direct", {"levels": FOUR_LEVELS, "users": small}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", default=".venv-peers/bin/python", help="the Python of the peers' environment"
    )
    parser.add_argument("--users", type=int, default=2_000_000)
    parser.add_argument("--only", default="", help="run only the cases whose name holds this text")
    options = parser.parse_args()
    print(
        "| case | ours, ns a user | peer, ns a user | ratio | ratio of our first run |\n|---|---|---|---|---|"
    )
    for name, method, keys in cases(options.users):
        if options.only in name:
            print(
                f"| {name} | {compare(options.peers, method, *case(**{'users': options.users} | keys))} |",
                flush=True,
            )
    _, table, weights = case(options.users, levels=FOUR_LEVELS)
    one_pass = min(cpu_seconds(lambda: [column.max() for column in (*table.values(), weights)]))
    noise = min(cpu_seconds(lambda: Noise.fresh().words(options.users, 8)))
    per_user = 1e9 / options.users
    print(
        f"\nLimit: a pass over six integer columns and the weights takes {one_pass * per_user:.1f} ns a user,"
    )
    print(f"and eight bytes of the cipher stream take {noise * per_user:.1f} ns.")


def compare(peers, method, study, table, weights):
    times = cpu_seconds(lambda: vb.estimate(study, vb.randomize(study, table, weights)).rows())
    ours, first = min(times) / len(weights), times[0] / len(weights)
    command = [peers, Path(__file__).with_name("peer_speed.py"), method, study.epsilon, *study.sizes]
    peer = float(
        subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    return f"{ours * 1e9:,.0f} | {peer * 1e9:,.0f} | {peer / ours:.1f}× | {peer / first:.1f}×"


if __name__ == "__main__":
    main()

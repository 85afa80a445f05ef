"""`vb.randomize` then `vb.estimate`, in users per CPU second, beside the fastest peer in the same run.

Both sides start from true values in memory and take their best of five runs. Our first run also plans.
The peer gets as many users as we do, up to 2 million; its subset selection is slow, and gets fewer.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import polars as pl

import veilband as vb
from veilband.privacy.entropy import Noise

SIZES = (5, 4, 6, 3, 8, 2)
GROUPS = {"arm": 2, "site": 4}
FOUR_LEVELS = ["1/6", "1/3", "2/3", 1]
WORDS = np.array(
    ["never", "rarely", "sometimes", "often", "most days", "every day", "twice a day", "constantly"]
)
REPEATS = 5
TURNS = 3
MOST_PEER_USERS = 2_000_000
rng = np.random.default_rng(0)


def cpu_seconds(work, repeats=REPEATS):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return times


def case(users, sizes=SIZES, values="integers", frame=dict, trial=False, **keys):
    """A study, a table and one weight a row. A `trial` has two public groups and a mean."""
    attributes, columns = [], {}
    for position, size in enumerate(sizes):
        name, codes = f"a{position}", rng.choice(size, users, p=rng.dirichlet(np.full(size, 3.0)))
        if values == "floats":
            attributes.append({"name": name, "edges": list(range(1, max(size - 1, 2)))})
            columns[name] = np.where(codes == size - 1, np.nan, codes + rng.random(users))
        else:
            labels = {"text": WORDS, "long text": np.char.add("I feel like this ", WORDS)}.get(values)
            labels = np.arange(size) if labels is None else labels[:size]
            attributes.append({"name": name, "categories": labels.tolist(), "required": True})
            columns[name] = labels[codes]
    if trial:
        attributes[0] = {
            "name": "a0",
            "edges": list(range(1, sizes[0])),
            "mean_range": [0, sizes[0]],
            "required": True,
        }
        keys["groups"] = [{"name": name, "categories": list(range(size))} for name, size in GROUPS.items()]
        columns["a0"] = columns["a0"] + rng.random(users)
        columns |= {name: rng.integers(size, size=users) for name, size in GROUPS.items()}
    study = vb.Study.from_document({"name": "speed", "epsilon": 4, "attributes": attributes} | keys)
    return study, frame(columns), rng.choice([float(level) for level in study.levels], users)


def cases(users):
    """How to make each case, by its name."""
    found = {
        "default levels": {},
        "1,000 users, default levels": {"users": 1000},
        "two groups and a mean, default levels": {"trial": True},
        "20,000 users, default levels": {"users": 20_000},
        f"{10 * users:,} users, default levels": {"users": 10 * users},
        "30 attributes, default levels": {"sizes": SIZES * 5},
        "projection, default levels": {"mechanism": "projection"},
    }
    for epsilon in (1, 4, 6):
        found[f"4 levels, ε = {epsilon}"] = {"levels": FOUR_LEVELS, "epsilon": epsilon}
    for library, frame in (("NumPy", dict), ("pandas", pd.DataFrame), ("Polars", pl.DataFrame)):
        for values in ("integers", "floats", "text")[frame is dict :]:
            found[f"{library} {values}, default levels"] = {"values": values, "frame": frame}
    found["pandas long text, default levels"] = {"values": "long text", "frame": pd.DataFrame}
    found["pandas objects, default levels"] = {"values": "text", "frame": partial(pd.DataFrame, dtype=object)}
    for size in (8, 256, 1024):
        found[f"one attribute, k = {size:,}, ε = 1"] = {"sizes": (size,), "epsilon": 1}
    return {name: {"users": users} | keys for name, keys in found.items()}


def our_seconds(keys):
    """Each run's CPU seconds a user, with whichever Veilband this process has imported."""
    study, table, weights = case(**keys)
    repeats = max(REPEATS, 50_000 // len(weights))
    times = cpu_seconds(lambda: vb.estimate(study, vb.randomize(study, table, weights)).rows(), repeats)
    return [seconds / len(weights) for seconds in times]


def in_checkout(folder, name, users):
    """`our_seconds` in a process of its own, with the code of a checkout. None if that lacks a feature."""
    command = [sys.executable, __file__, "--users", str(users), "--case", name]
    source = Path(folder, "src").resolve(strict=True)
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)}))


@cache
def peer_seconds(python, users, sizes, epsilon):
    method = "direct" if len(sizes) > 1 else "subset"
    most = MOST_PEER_USERS if method == "direct" else MOST_PEER_USERS // max(*sizes, 20)
    command = [python, Path(__file__).with_name("peer_speed.py"), method, min(users, most), epsilon, *sizes]
    return min(float(subprocess.check_output(list(map(str, command)))) for _ in range(TURNS))


def compare(name, keys, options):
    # A shared machine has slow spells that outlast a process, so the checkouts take turns.
    checkouts = [Path(__file__).parent.parent, *[options.beside] * bool(options.beside)]
    turns = [[in_checkout(folder, name, options.users) for folder in checkouts] for _ in range(TURNS)]
    here, *others = zip(*turns, strict=True)
    ours, first = np.min(here), np.median([times[0] for times in here])
    peer = peer_seconds(options.peers, keys["users"], keys.get("sizes", SIZES), keys.get("epsilon", 4))
    cells = [
        name,
        f"{ours * 1e9:,.1f}",
        f"{peer * 1e9:,.0f}",
        f"{peer / ours:.2f}×",
        f"{peer / first:.2f}×",
    ]
    cells += [f"{ours / np.min(other):.2f}×" if all(other) else "-" for other in others]
    return cells


def show_floor(users):
    _, table, weights = case(users, levels=FOUR_LEVELS)
    one_pass = min(cpu_seconds(lambda: [column.max() for column in (*table.values(), weights)]))
    noise = min(cpu_seconds(lambda: Noise.fresh().words(users, 8)))
    print(f"\nA pass over six integer columns and the weights takes {one_pass * 1e9 / users:.1f} ns a user,")
    print(f"and eight bytes of the cipher stream take {noise * 1e9 / users:.1f} ns.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", default=".venv-peers/bin/python", help="the Python of the peers' environment"
    )
    parser.add_argument("--users", type=int, default=2_000_000)
    parser.add_argument("--only", default="", help="run only the cases whose name this pattern finds")
    parser.add_argument("--beside", metavar="FOLDER", help="another checkout, to time in the same run")
    parser.add_argument("--case", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        try:
            print(json.dumps(our_seconds(cases(options.users)[options.case])))
        except vb.VeilbandError as error:
            print(error, file=sys.stderr)
            print("null")
        return
    header = ["case", "ours, ns a user", "peer, ns a user", "ratio", "ratio of our first run"]
    header += [f"our time against {options.beside}"] if options.beside else []
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, keys in cases(options.users).items():
        if re.search(options.only, name):
            print(f"| {' | '.join(compare(name, keys, options))} |", flush=True)
    show_floor(options.users)


if __name__ == "__main__":
    main()

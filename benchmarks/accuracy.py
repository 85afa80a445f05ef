"""Squared error beside a peer's on the same people, and how the intervals and the worst links behave.

Prints the tables of docs/accuracy.md. The first part needs the real data sets, in the folder `--data`.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from veilband import Study
from veilband.privacy.entropy import Noise
from veilband.privacy.randomize import randomize_codes
from veilband.sources.tables.codes import table_codes
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.planner import plan_for
from veilband.stats.sizing import Sizing
from veilband.stats.tally import Tally

HERE = Path(__file__).parent
REAL = {"brfss": "brfss_2000.csv", "lifesnaps": "lifesnaps_daily.csv"}
OUR_RUNS = 3
PARTS = np.geomspace(0.08, 0.6, 6)
rng = np.random.default_rng(0)


def independent(levels, codes):
    return levels


def hiding(position, category, part=0.5):
    """Some of the people in one category move to the strictest level."""
    return lambda levels, codes: levels * ~((codes[position] == category) & (rng.random(len(levels)) < part))


def opposed(part):
    """Some of the first category move to the strictest level, and some of the second leave it."""

    def link(levels, codes):
        leaving = (codes[0] == 1) & (rng.random(len(levels)) < 2 * part)
        return np.where(leaving, levels.clip(1), hiding(0, 0, part)(levels, codes))

    return link


def graded(levels, codes):
    """The higher the first attribute, the likelier a step down to the next stricter level."""
    return levels - ((levels > 0) & (rng.random(len(levels)) < codes[0] / codes[0].max()))


def people(study, population, count, link, mix=None):
    """Rows drawn with replacement, and their levels."""
    picks = rng.integers(len(population[0]), size=count)
    codes = [column[picks] for column in population]
    levels = rng.choice(len(study.levels), count, p=mix and np.divide(mix, sum(mix)))
    return link(levels, codes).astype(np.uint8), codes


def shares(study, codes):
    return np.concatenate(
        [np.bincount(c, minlength=k) / len(c) for c, k in zip(codes, study.sizes, strict=True)]
    )


def tally(study, levels, codes):
    return Tally.of(randomize_codes(plan_for(study), levels, codes, Noise(rng.bytes(32))))


def figures(found, **options):
    """Estimate, unbiased, low and high, each for every category."""
    rows = [share for each in estimate_tally(found, Asked(**options)).attributes for share in each.shares]
    return np.array([(row.estimate, row.unbiased, row.low, row.high) for row in rows], float).T


def by_attribute(study, values):
    return np.add.reduceat(values, np.cumsum([0, *study.sizes[:-1]]), axis=-1)


def made_up(sizes, **keys):
    """A study of bands, and a population whose attributes all follow one hidden trait."""
    attributes = [
        {"name": f"a{at}", "edges": list(range(1, k)), "required": True} for at, k in enumerate(sizes)
    ]
    chance = np.random.default_rng(sizes)
    trait, population = chance.normal(size=200_000), []
    for size in sizes:
        values = trait * chance.uniform(-1, 1) + chance.normal(size=len(trait))
        cuts = np.quantile(values, chance.dirichlet(np.full(size, 2.0)).cumsum()[:-1])
        population.append(cuts.searchsorted(values).astype(np.uint16))
    return Study.from_document({"name": "made up", "epsilon": 1, "attributes": attributes} | keys), population


def real(folder):
    for name, file in REAL.items():
        study = Study.load(folder / "studies" / f"{name}.toml")
        yield name, study, table_codes(study, folder / "data" / file)


def suite(folder):
    for (name, study, population), epsilon in product(real(folder), (1, 2, 4, 8)):
        for kind, link in ("independent", independent), ("linked", hiding(0, 0)):
            yield (
                f"{name}, ε = {epsilon}, {kind}",
                study.changed(epsilon=epsilon),
                population,
                100_000,
                link,
                None,
            )


def others():
    """Other schemas, sizes, mixes and links."""
    schemas = [
        ("6 mixed", made_up((5, 4, 6, 3, 8, 2)), 50_000, None),
        ("8 binary", made_up((2,) * 8, levels=["1/4", "1/2", 1]), 50_000, (1, 2, 3, 4)),
        ("3 wide", made_up((24, 60, 10), levels=["2/3", 1]), 20_000, (3, 1, 1)),
        ("2 small", made_up((3, 4), levels=[1]), 3_000, None),
    ]
    links = {"independent": independent, "graded": graded, "hiding": hiding(-1, 1, 0.3)}
    for (name, (study, population), count, mix), epsilon, kind in product(schemas, (2, 6), links):
        yield (
            f"{name}, ε = {epsilon}, {kind}",
            study.changed(epsilon=epsilon),
            population,
            count,
            links[kind],
            mix,
        )


def errors(peer, file, study, population, count, link, mix):
    """One trial's squared errors: ours, ours assuming independence, then the baselines."""
    levels, codes = people(study, population, count, link, mix)
    np.save(file, np.column_stack([levels, *codes]))
    budgets = [float(study.budget(level)) for level in range(len(study.levels))]
    print(
        json.dumps({"file": str(file), "sizes": study.sizes, "budgets": budgets}), file=peer.stdin, flush=True
    )
    baselines, projection, runs = (
        json.loads(peer.stdout.readline()),
        study.changed(mechanism="projection"),
        [],
    )
    for _ in range(OUR_RUNS):
        found = tally(study, levels, codes)
        textbook = figures(tally(projection, levels, codes))[1]
        runs.append([figures(found)[0], figures(found, assume_independent=True)[0], *baselines, textbook])
    return ((np.array(runs) - shares(study, codes)) ** 2).mean(axis=0).sum(axis=1)


def compare(scenarios, python, trials):
    """Each scenario, and then the geometric means for each kind of weights, with their ranges."""
    columns = ("by size", "by precision", "textbook", "assuming")
    heading("scenario", "error × 1,000", *columns)
    gains, command = defaultdict(list), [python, HERE / "accuracy_peer.py"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        for name, *scenario in scenarios:
            found = np.array([errors(peer, Path(folder) / "rows.npy", *scenario) for _ in range(trials)])
            ours, assuming, *baselines = found.mean(axis=0)
            gain = [*(baseline / ours for baseline in baselines), baselines[1] / assuming]
            gains[name.rpartition(", ")[2]].append(gain)
            row(name, f"{1000 * ours:.3g}", *gain)
    heading("weights", *columns)
    for kind, found in (gains | {"all": np.concatenate(list(gains.values()))}).items():
        spans = zip(
            np.exp(np.log(found).mean(axis=0)), np.min(found, axis=0), np.max(found, axis=0), strict=True
        )
        row(kind, *(f"{mean:.2f} ({least:.2g} to {most:.3g})" for mean, least, most in spans))


def intervals(folder, trials):
    """Coverage, and width beside `plan`'s, over both studies, three budgets and both kinds of weights."""
    heading("mechanism", "people", "mean coverage", "least", "width over plan")
    studies = list(real(folder))
    for mechanism, count in product(("subset", "projection"), (500, 20_000)):
        coverage, planned = [], []
        for (_, base, population), epsilon, link in product(studies, (1, 4, 8), (independent, hiding(0, 0))):
            study, truth = base.changed(mechanism=mechanism, epsilon=epsilon), shares(base, population)
            runs = [figures(tally(study, *people(study, population, count, link))) for _ in range(trials)]
            _, _, low, high = np.transpose(runs, (1, 0, 2))
            held = ((low <= truth) & (truth <= high)).mean(axis=0)
            coverage += list(by_attribute(study, held) / study.sizes)
            if link is independent:
                half = by_attribute(study, (high - low).mean(axis=0) / 2) / study.sizes
                sizing = Sizing(plan_for(study))
                planned += list(half / [sizing.margin(each, count) for each in sizing.targets])
        against_plan = f"{min(planned):.2f} to {max(planned):.2f}"
        row(mechanism, f"{count:,}", f"{np.mean(coverage):.1%}", f"{min(coverage):.1%}", against_plan)


def over_unbiased(study, link, trials):
    """Our error over the unbiased estimate's, on the first attribute of a population with even shares."""
    population, total = [np.arange(60, dtype=np.uint16) % size for size in study.sizes], np.zeros(2)
    for _ in range(trials):
        levels, codes = people(study, population, 20_000, link)
        found = figures(tally(study, levels, codes), attributes=[0])[:2]
        total += ((found - shares(study, codes)[: study.sizes[0]]) ** 2).sum(axis=1)
    return total[0] / total[1]


def worst_links(trials):
    """As a link grows through the sizes that are hardest to tell from noise."""
    heading("weights", "categories", "no link", "worst link in one category", "worst link in two")
    for levels, size in product((["1/3", "2/3", 1], [1]), (2, 3, 6)):
        study, _ = made_up((size, 2, 2, 2, 2, 2), levels=levels, epsilon=3)
        links = [independent], [hiding(0, 0, part) for part in PARTS], [opposed(part) for part in PARTS]
        worst = (max(over_unbiased(study, link, trials) for link in kind) for kind in links)
        row(", ".join(map(str, study.levels)), size, *worst)


def heading(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the Python that has the peers")
    parser.add_argument("--data", type=Path, default=HERE.parent.parent / "shared")
    parser.add_argument(
        "--trials", type=int, default=24, help="with the peer; the other parts take 40 times as many"
    )
    parser.add_argument("--only", choices=["suite", "others", "links", "intervals"])
    arguments = parser.parse_args()
    parts = {
        "suite": lambda: compare(suite(arguments.data), arguments.peers, arguments.trials),
        "others": lambda: compare(others(), arguments.peers, arguments.trials),
        "links": lambda: worst_links(40 * arguments.trials),
        "intervals": lambda: intervals(arguments.data, 40 * arguments.trials),
    }
    for part in [arguments.only] if arguments.only else parts:
        parts[part]()

"""What a study pays for privacy in its figures: margins, coverage, means, gaps and power.

Prints tables of docs/accuracy.md. It needs the real data sets, in the folder `--data`.
"""

import argparse
import os
from itertools import product
from math import exp
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd

from benchmarks.accuracy import heading, real, row
from veilband import Result, Study, VeilbandError
from veilband.privacy.entropy import Noise
from veilband.privacy.randomize import randomize_codes
from veilband.stats.outcomes import mean_outcome, share_outcome
from veilband.stats.planner import plan_for
from veilband.stats.power import Comparison, participants_to_detect
from veilband.stats.sizing import level_mix
from veilband.stats.tally import Tally
from veilband.study.attribute import SCALE

WEIGHT = {"name": "weight", "edges": [140, 170, 200], "required": True}
OTHERS = [
    {"name": "genhlth", "categories": ["excellent", "very good", "good", "fair", "poor"], "required": True},
    {"name": "smoke100", "categories": [0, 1], "required": True},
    {"name": "exerany", "categories": [0, 1], "required": True},
]
SEX = {"name": "gender", "categories": ["f", "m"]}
MEN, WOMEN = {"gender": "m"}, {"gender": "f"}
rng = np.random.default_rng(0)


def study_of(attributes, **keys):
    return Study.from_document({"name": "trial", "epsilon": 4, "attributes": attributes} | keys)


def coded(study, table):
    """Each row's codes, and its stratum."""

    def column(each, code):
        values, found = table[each.column], table[each.column].drop_duplicates()
        return values.map(dict(zip(found, map(code, found), strict=True))).to_numpy(np.uint32)

    means = [study.attributes[at] for at in study.means]
    codes = [column(each, each.code) for each in study.attributes]
    codes += [column(each, each.scale_code) for each in means]
    return codes, column(study.groups[0], study.groups[0].code) if study.groups else None


def result_of(study, population, rows, levels):
    codes, strata = population
    picked = None if strata is None else strata[rows]
    reports = randomize_codes(
        plan_for(study), levels, [each[rows] for each in codes], Noise(rng.bytes(32)), picked
    )
    return Result.of(Tally.of(reports))


def strictest_or_least(study, strict):
    return np.where(strict, 0, len(study.levels) - 1).astype(np.uint8)


def halves(table, each):
    """The rows of so many women and so many men."""
    return np.concatenate([rng.choice(np.flatnonzero(table.gender == sex), each) for sex in "fm"])


def holds(figure, truth):
    return figure.low <= truth <= figure.high


def two_arms(folder, trials):
    """500 men and 500 women at ε = 4, a tenth at the strictest level: the gap in weighing 170 lb or more."""
    heading("design", "margin, points", "coverage", "mean error, points")
    table = pd.read_csv(folder / "data" / "brfss_2000.csv")
    women, men = (table.weight >= 170).groupby(table.gender).mean()
    first = WEIGHT | {"priority": 16}
    designs = {
        "sex as a fifth attribute, with a cross-tab": study_of(
            [WEIGHT, *OTHERS, SEX | {"required": True}], crosstabs=[["weight", "gender"]]
        ),
        "sex as a public group": study_of([WEIGHT, *OTHERS], groups=[SEX]),
        'and `lowest_weight = "1/2"`': study_of([WEIGHT, *OTHERS], groups=[SEX], lowest_weight="1/2"),
        "and `priority = 16`": study_of([first, *OTHERS], groups=[SEX], lowest_weight="1/2"),
    }
    for name, study in designs.items():
        population, found = coded(study, table), []
        for _ in range(trials):
            levels = strictest_or_least(study, rng.random(1000) < 0.1)
            result = result_of(study, population, halves(table, 500), levels)
            share = result.share
            gap = share("weight", at_least=170, among=MEN) - share("weight", at_least=170, among=WOMEN)
            found.append(((gap.high - gap.low) / 2, holds(gap, men - women), gap.estimate - (men - women)))
        margin, coverage, bias = np.mean(found, axis=0)
        row(name, f"±{100 * margin:.1f}", f"{coverage:.1%}", f"{100 * bias:+.1f}")
    row("no noise", f"±{196 * np.sqrt((men * (1 - men) + women * (1 - women)) / 500):.1f}", "", "")


def coverage(folder, trials):
    """300 people a group. Under a link, heavy men and light women choose the strictest level more often."""
    kinds = ("share", "rare share", "mean", "difference", "of means", "ratio", "odds ratio")
    heading("mechanism", "ε", "weights", *kinds, "p < 0.05, no effect")
    table = pd.read_csv(folder / "data" / "brfss_2000.csv")
    table.loc[::10, "weight"] = np.nan
    by_sex = table.dropna(subset="weight").groupby("gender").weight
    (women, men), (light, heavy) = (
        by_sex.agg(lambda w: (w >= 170).mean()),
        by_sex.agg(lambda w: w.clip(80, 320).mean()),
    )
    rare = (table.genhlth[table.gender == "m"] == "poor").mean()
    odds = men / (1 - men) / (women / (1 - women))
    truths = (men, rare, heavy, men - women, heavy - light, men / women, odds)
    apart = ((table.weight >= 170) == (table.gender == "m")).to_numpy()
    attributes = [WEIGHT | {"required": False, "mean_range": [80, 320]}, OTHERS[0]]
    for mechanism, epsilon, linked in product(("subset", "projection"), (2, 4, 10), (False, True)):
        study = study_of(attributes, groups=[SEX], mechanism=mechanism, epsilon=epsilon, lowest_weight="1/4")
        (codes, strata), found = coded(study, table), []
        for _ in range(trials):
            rows = halves(table, 300)
            levels = strictest_or_least(study, rng.random(600) < (0.2 * apart[rows] if linked else 0.1))
            real_arms = result_of(study, (codes, strata), rows, levels)
            a, b = (real_arms.share("weight", at_least=170, among=sex) for sex in (MEN, WOMEN))
            mean, other = (real_arms.mean("weight", among=sex) for sex in (MEN, WOMEN))
            poor = real_arms.share("genhlth", categories=["poor"], among=MEN)
            figures = (a, poor, mean, a - b, mean - other, a / b, (a / (1 - a)) / (b / (1 - b)))
            drawn = result_of(study, (codes, rng.permutation(strata)), rows, levels)
            none = drawn.share("weight", at_least=170, among=MEN) - drawn.share(
                "weight", at_least=170, among=WOMEN
            )
            found.append([*map(holds, figures, truths), none.p_value < 0.05])
        rates = (f"{rate:.1%}" for rate in np.mean(found, axis=0))
        row(mechanism, epsilon, "linked" if linked else "independent", *rates)


def means(folder, trials):
    """Our squared error over the exact one of Duchi's or the piecewise mechanism, whichever is less."""
    steps = pd.read_csv(folder / "data" / "lifesnaps_daily.csv").steps.dropna()
    weights = pd.read_csv(folder / "data" / "brfss_2000.csv").weight
    sets = {
        "steps": (steps, [0, 25000]),
        "body weight": (weights, [80, 320]),
        "even": (pd.Series(range(1001)), [0, 1000]),
    }
    heading("ε", "grid points", *sets)
    for epsilon in 0.5, 1, 1.5, 2, 3, 4, 6, 8:
        ratios = []
        for values, (low, high) in sets.values():
            study = study_of([{"name": "x", "mean_range": [low, high], "required": True}], epsilon=epsilon)
            plan, place = plan_for(study), (values.clip(low, high).to_numpy() - low) / (high - low)
            (question,), randomiser = plan.questions, plan.randomiser(0)
            # Each report's own estimate, from the real randomiser. A mean's error is theirs over the people.
            rows = rng.integers(len(place), size=500 * trials)
            codes = [np.zeros(len(rows), np.uint8), np.rint(place[rows] * SCALE).astype(np.uint32)]
            sent = randomize_codes(plan, codes[0], codes, Noise(rng.bytes(32))).answers[0].view("<u2")
            estimates = 0.5 + (sent / (question.grid - 1) - 0.5).sum(axis=1) / (randomiser.p - randomiser.q)
            squares, root = np.mean((2 * place - 1) ** 2), exp(epsilon / 2)
            duchi = ((exp(epsilon) + 1) / (exp(epsilon) - 1)) ** 2 - squares
            piecewise = squares / (root - 1) + (root + 3) / (3 * (root - 1) ** 2)
            ratios.append(float(4 * np.mean((estimates - place[rows]) ** 2) / min(duchi, piecewise)))
        row(epsilon, question.grid, *ratios)


def thin_level(folder, trials):
    """Beside intervals that pay all of each level's variance. "Hidden" puts the strictest in one category."""
    heading(
        "study",
        "people",
        "ε",
        "strictest",
        "narrower by",
        "least coverage",
        "hidden: narrower by",
        "least coverage",
    )
    for (name, base, codes), (count, epsilon, part) in product(
        real(folder), [(1000, 2, 0.05), (1000, 2, 0.5), (20_000, 2, 0.05)]
    ):
        study, cells = base.changed(epsilon=epsilon), []
        truth = np.concatenate([np.bincount(each) / len(each) for each in codes])
        for hidden in False, True:
            widths, held = np.zeros(2), 0
            for _ in range(trials):
                rows = rng.integers(len(codes[0]), size=count)
                chances = part / truth[0] * (codes[0][rows] == 0) if hidden else part
                levels = strictest_or_least(study, rng.random(count) < chances)
                reports = randomize_codes(
                    plan_for(study), levels, [each[rows] for each in codes], Noise(rng.bytes(32))
                )
                ours = pd.DataFrame(Result.of(Tally.of(reports)).rows())
                with patch("veilband.stats.intervals.capped", lambda by_size, _: by_size[None]):
                    plain = pd.DataFrame(Result.of(Tally.of(reports)).rows())
                widths += [(each.high - each.low).mean() for each in (plain, ours)]
                held += ((ours.low <= truth) & (truth <= ours.high)).to_numpy()
            cells += [float(widths[0] / widths[1]), f"{held.min() / trials:.1%}"]
        row(name, f"{count:,}", epsilon, f"{part:.0%}", *cells)


def gaps(folder, trials):
    """In a cross-tab of 1,000 people at ε = 4: the gap between those from 65 and those under 30."""
    heading("share", "weights", "true gap, points", "in rows", "as a figure")
    table = pd.read_csv(folder / "data" / "brfss_2000.csv")
    outcomes = {"general_health": ["excellent", "very good"], "insured": ["1"]}
    for (name, categories), (mix, lowest) in product(outcomes.items(), {"all 1": 3, "even": 0}.items()):
        study = Study.load(folder / "studies" / "brfss.toml").changed(crosstabs=[[name, "age"]])
        counted = table[study.attributes[study.position(name)].column].astype(str).isin(categories)
        population, found = coded(study, table), []
        for _ in range(trials):
            levels = rng.integers(lowest, 4, 1000).astype(np.uint8)
            result = result_of(study, population, rng.integers(len(table), size=1000), levels)
            rows = [each for each in result.within_rows() if each["category"] in categories]
            in_rows = sum(
                each["estimate"] * {">=65": 1, "<30": -1}.get(each["given"]["age"], 0) for each in rows
            )
            try:
                old, young = (
                    result.share(name, categories=categories, among={"age": age}) for age in (">=65", "<30")
                )
            except VeilbandError:
                found.append((in_rows, np.nan))
            else:
                found.append((in_rows, (old - young).estimate))
        truth = counted[table.age >= 65].mean() - counted[table.age < 30].mean()
        in_rows, as_figure = 100 * np.transpose(found)
        # A ratio of two noisy sums has heavy tails, so a figure is summed up by its median.
        row(name, mix, f"{100 * truth:.1f}", f"{in_rows.mean():.1f}", f"{np.nanmedian(as_figure):.1f}")


def power(folder, trials):
    """How often real trials find the gap between the sexes, with the people that `plan` asks for."""
    heading("figure", "mechanism", "levels", "participants for 80%", "found")
    table = pd.read_csv(folder / "data" / "brfss_2000.csv")
    attributes = [{"name": "weight", "edges": [140, 170, 200], "mean_range": [80, 320]}, *OTHERS]
    mixes = {"a tenth at 1/4": [1, *[0] * 14, 9], "evenly over 16": [1] * 16}
    for kind, mechanism, mix in product(("share", "mean"), ("subset", "projection"), mixes):
        study = study_of(attributes, groups=[SEX], mechanism=mechanism)
        if kind == "share":
            outcome, values = share_outcome(study, 2, categories=[1]), table.smoke100
        else:
            outcome, values = mean_outcome(study, 0), table.weight.clip(80, 320)
        women, men = values.groupby(table.gender).mean()
        comparison = Comparison(
            outcome=outcome,
            between="gender",
            difference=men - women,
            baseline=women,
            deviation=None if kind == "share" else values.groupby(table.gender).std().mean(),
            mix=mixes[mix],
        )
        people, population, found = (
            participants_to_detect(plan_for(study), comparison),
            coded(study, table),
            0,
        )
        for _ in range(trials):
            levels = rng.choice(16, people // 2 * 2, p=level_mix(study, mixes[mix])).astype(np.uint8)
            result = result_of(study, population, halves(table, people // 2), levels)
            a, b = (
                result.share("smoke100", categories=[1], among=sex)
                if kind == "share"
                else result.mean("weight", among=sex)
                for sex in (MEN, WOMEN)
            )
            found += (a - b).p_value < 0.05
        row(kind, mechanism, mix, f"{people:,}", f"{found / trials:.1%}")


PARTS = {
    "two-arms": two_arms,
    "coverage": coverage,
    "means": means,
    "thin-level": thin_level,
    "gaps": gaps,
    "power": power,
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", choices=list(PARTS))
    arguments = parser.parse_args()
    for name, part in PARTS.items():
        if arguments.only in (None, name):
            part(arguments.data, arguments.trials)

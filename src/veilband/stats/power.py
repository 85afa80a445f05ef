"""How likely a study is to detect a difference between two groups or two periods.

The figures' own code runs on the tally that the study is expected to give, so the two cannot drift apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from statistics import NormalDist

import numpy as np

from veilband.errors import DataError
from veilband.privacy.plan import CERTAIN, Plan
from veilband.stats.figures import Figure
from veilband.stats.measurements import Sample, measure
from veilband.stats.outcomes import Outcome
from veilband.stats.sizing import check_participants, fewest, level_mix
from veilband.stats.tails import normal_reach
from veilband.stats.tally import Tally
from veilband.stats.variance import Floats, coverage_of
from veilband.study import Study
from veilband.study.attribute import match_key
from veilband.text import quoted

PERIOD = "period"

_NORMAL_SCORES = np.array([NormalDist().inv_cdf((at + 0.5) / 200) for at in range(200)])


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What is to be detected. A mean's amounts are in its own unit, and a share's are parts of 1."""

    outcome: Outcome
    between: str
    """A public group, two of whose equally large categories are compared, or `PERIOD` for two rounds."""
    difference: float
    baseline: float | None = None
    """On the side that the difference is added to. By default the two sides lie around the middle."""
    deviation: float | None = None
    """For a mean, the standard deviation of the values. By default that of values spread evenly."""
    missing: float = 0.0
    """The part of the people without a value."""
    mix: Sequence[float] | None = None
    confidence: float = 0.95
    assume_independent: bool = False


def default_between(study: Study) -> str:
    if not study.groups and study.round_count < 2:
        raise DataError(
            f"The study {quoted(study.name)} has nothing to compare. Give it [[groups]], or several rounds."
        )
    return study.groups[0].name if study.groups else PERIOD


def power(plan: Plan, comparison: Comparison, participants: int) -> float:
    """The chance that the difference's interval leaves out 0, with so many participants in all."""
    check_participants(participants)
    study, repeats = plan.study, plan.study.repeats
    if match_key(comparison.between) == PERIOD:
        if study.round_count < 2:
            raise DataError(f"The study {quoted(study.name)} has one period, so no two can be compared.")
        reports, pooled = participants * repeats / study.round_count, 1
    else:
        # A trial compares its arms in one wave. Other rounds are pooled.
        pooled = 1 if study.rounds and study.rounds.waves else repeats
        reports = participants * pooled / study.group(comparison.between).size
    lower, higher = _sides(study, comparison)
    people = np.rint(reports * level_mix(study, comparison.mix))
    if not people.any():
        return 0.0
    one, other = (_expected(plan, comparison, side, people, pooled) for side in (higher, lower))
    return (one - other.beside(one)).chance_above_zero()


def participants_to_detect(plan: Plan, comparison: Comparison, wanted: float = 0.8) -> int | None:
    """The fewest participants in all that give this power, or None if no number does."""
    if not 0.5 <= wanted < 1:
        raise DataError("Give a power of at least 0.5 and below 1, such as 0.8.")
    return fewest(lambda participants: power(plan, comparison, participants) >= wanted)


def _sides(study: Study, comparison: Comparison) -> list[float]:
    """The two true figures, as places in the outcome's range, the lower one first."""
    (start, end), difference = comparison.outcome.range, comparison.difference
    first = (start + end - difference) / 2 if comparison.baseline is None else comparison.baseline
    if not (difference and start <= first <= end and start <= first + difference <= end):
        hint = "" if comparison.outcome.counted is None else " A difference of 0.1 is 10 points."
        raise DataError(
            f"Give a difference other than 0 that keeps both figures from {start:g} to {end:g}.{hint}"
        )
    attribute = study.attribute_at(comparison.outcome.position)
    if not 0 <= comparison.missing < 1 or (comparison.missing and attribute.required):
        allowed = "0, as it is required" if attribute.required else "from 0 to below 1, such as 0.1"
        raise DataError(f"The part without a value of {quoted(attribute.name)} must be {allowed}.")
    with_value = set(range(len(attribute.with_value)))
    if comparison.outcome.counted is not None and not comparison.outcome.counted < with_value:
        raise DataError("For power, name some of the categories that hold a value, and not all of them.")
    if comparison.deviation is not None and not 0 < comparison.deviation <= (end - start) / 2:
        raise DataError(
            f"Give a standard deviation above 0 and at most {(end - start) / 2:g}, half the range."
        )
    return sorted((side - start) / (end - start) for side in (first, first + difference))


def _expected(plan: Plan, comparison: Comparison, truth: float, people: Floats, rounds_pooled: int) -> Figure:
    """The figure from a tally in which every count is its expectation."""
    outcome, counts = comparison.outcome, {}
    covering = coverage_of(plan)(outcome.target).numbers
    places, unasked = _places(comparison, truth), people.copy()
    for number in covering:
        question, randomiser = plan.questions[number], plan.randomiser(number)
        cells = _cell_shares(*outcome.scores(plan, number), places, comparison.missing)
        support = randomiser.q + (randomiser.p - randomiser.q) * cells
        counts[number] = people[question.level] * question.chance / CERTAIN * np.append(support, 1.0)
        unasked[question.level] -= counts[number][-1]
    # The rest of a level's reports count only by their number, so one of its other questions holds them all.
    others = {each.level: number for number, each in enumerate(plan.questions) if number not in counts}
    counts |= {number: unasked[level : level + 1] for level, number in others.items()}
    tally, reach = Tally(plan, {0: counts}), normal_reach(comparison.confidence)
    sample = Sample(tally, rounds_pooled, (), reach, comparison.assume_independent)
    return measure(sample, replace(outcome, range=(0.0, 1.0)))[0]


def _places(comparison: Comparison, truth: float) -> Floats:
    """Where people's values lie in the outcome's range: for a mean, normal but for the clipping."""
    if comparison.outcome.counted is not None:
        return np.array([truth])
    start, end = comparison.outcome.range
    spread = 1 / sqrt(12) if comparison.deviation is None else comparison.deviation / (end - start)
    places: Floats = (truth + spread * _NORMAL_SCORES).clip(0, 1)
    # Clipping moves the mean toward the middle, and a pull toward the nearer end undoes that.
    if miss := truth - places.mean():
        nearer = float(miss > 0)
        places += (nearer - places) * miss / (nearer - places.mean())
    return places


def _cell_shares(values: Floats, members: Floats, places: Floats, missing: float) -> Floats:
    """How people are spread over a question's cells, once each place is rounded to the cells' values."""
    points, owners = np.unique(values[members > 0], return_inverse=True)
    rounded = np.array([np.interp(places, points, row).mean() for row in np.eye(len(points))])
    shares: Floats = (1 - members) * missing / max((1 - members).sum(), 1)
    shares[members > 0] = (1 - missing) * (rounded / np.bincount(owners))[owners]
    return shares

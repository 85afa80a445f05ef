"""How wide the intervals will be, and how many participants a margin needs.

Shares are taken to be even, which gives the widest intervals on average, and everyone is taken to report.
"""

from collections.abc import Iterator, Sequence
from math import ceil, inf, sqrt

import msgspec
import numpy as np

from veilband.errors import VeilbandError
from veilband.privacy.plan import Plan
from veilband.stats.tails import normal_reach
from veilband.stats.variance import Floats, coverage_of
from veilband.study import Study, limits

_WHOLE_RANGE = 0.5


class Margin(msgspec.Struct, frozen=True):
    """The half-width of a category's interval, as a share: 0.03 is 3 points."""

    attributes: tuple[str, ...]
    overall: float
    per_round: float


class Need(msgspec.Struct, frozen=True):
    """A number of participants, or None if no number is enough."""

    attributes: tuple[str, ...]
    overall: int | None
    per_round: int | None


def margins(
    plan: Plan,
    participants: int,
    mix: Sequence[float] | None = None,
    *,
    confidence: float = 0.95,
    assume_independent: bool = False,
) -> tuple[Margin, ...]:
    """The margin to expect for each target, with all rounds pooled and in one round."""
    if not 1 <= participants <= limits.EXPECTED_USERS:
        raise VeilbandError(f"Give a number of participants from 1 to {limits.EXPECTED_USERS:,}.")
    reach = normal_reach(confidence)
    return tuple(
        Margin(names, *(min(_WHOLE_RANGE, reach * sqrt(each / participants + floor)) for each in variances))
        for names, variances, floor in _variances(plan, mix, assume_independent)
    )


def participants_needed(
    plan: Plan,
    margin: float,
    mix: Sequence[float] | None = None,
    *,
    confidence: float = 0.95,
    assume_independent: bool = False,
) -> tuple[Need, ...]:
    """The fewest participants that give each target this margin, with all rounds pooled and in one round."""
    if not 0 < margin < _WHOLE_RANGE:
        raise VeilbandError("Give a margin above 0 and below 0.5, such as 0.03 for ±3 points.")
    allowed = (margin / normal_reach(confidence)) ** 2
    return tuple(
        Need(names, *(_fewest(each, allowed - floor) for each in variances))
        for names, variances, floor in _variances(plan, mix, assume_independent)
    )


def level_mix(study: Study, mix: Sequence[float] | None) -> Floats:
    """The share of people at each level, from a number for each on any scale. None is an even mix."""
    amounts = np.ones(len(study.levels)) if mix is None else np.array(mix, np.float64)
    if amounts.shape != (len(study.levels),) or not (amounts.min() >= 0 and 0 < sum(amounts.tolist()) < inf):
        raise VeilbandError(
            f"A mix of levels needs a number for each of the study's {len(study.levels)} levels: "
            "none negative, and not all 0."
        )
    shares: Floats = amounts / amounts.sum()
    return shares


def _fewest(variance: float, allowed: float) -> int | None:
    return ceil(variance / allowed) if allowed * limits.EXPECTED_USERS >= variance else None


def _variances(
    plan: Plan, mix: Sequence[float] | None, assume_independent: bool
) -> Iterator[tuple[tuple[str, ...], tuple[float, float], float]]:
    """Each target's names, its variance with one participant (overall, per round), and the matrix term."""
    study = plan.study
    people = level_mix(study, mix)
    repeats = min(study.per_device, study.round_count)
    for target in study.targets:
        coverage, even = coverage_of(plan)(target), 1 / study.cells(target)
        # In units of the sampling variance. A wearer's repeats average out noise, but not who was sampled.
        one_report = 1 / (coverage.by_level @ (coverage.chances * coverage.precision))
        by_level = np.array([(one_report + repeats - 1) / repeats, one_report * study.round_count / repeats])
        pooled = 1 / ((1 / by_level) @ people) if assume_independent else by_level @ people
        overall, per_round = (even * (1 - even) * pooled).tolist()
        floor = even * (1 - even) * coverage.distortion
        yield tuple(study.attributes[at].name for at in target), (overall, per_round), floor

"""From tallies to an answer, and back to the tallies that it carries."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from veilband.privacy.plan import Plan
from veilband.stats.estimates import POOLED, Answer, Counted, Period
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.tally import Counts, Tally
from veilband.study import Study


def period_of(
    tally: Tally, asked: Asked, *, label: str = "all", rounds: Sequence[int] = (), **fields: Any
) -> Period:
    """`rounds` are those that the tally pools. `fields` are the period's others, such as its days."""
    estimates = estimate_tally(tally, asked, len(rounds))
    packed = None if asked.tally == "none" else _packed(tally, asked)
    return Period(label=label, estimates=estimates, rounds=tuple(rounds), tally=packed, **fields)


def answer_of(plan: Plan, asked: Asked, periods: Sequence[Period], study: Study | None = None) -> Answer:
    """`study` is the plan's study as it has been amended."""
    return Answer(
        study=(study or plan.study).to_document(),
        confidence=float(asked.confidence),
        assume_independent=bool(asked.assume_independent),
        periods=tuple(periods),
        among=asked.among,
        questions=() if asked.tally == "none" else plan.questions,
    )


def questions_needed(plan: Plan, asked: Asked) -> Collection[int]:
    """The questions whose support travels: those about a named attribute, its mean, or a named cross-tab."""
    if asked.attributes is None:
        return range(len(plan.questions))
    study = plan.study
    named = {*asked.attributes, *(at for each in asked.crosstabs or () for at in each)}
    named |= {study.mean_position(at) for at in study.means if at in named}
    return {
        number for number, question in enumerate(plan.questions) if named.intersection(question.attributes)
    }


def _packed(tally: Tally, asked: Asked) -> tuple[Counted, ...]:
    needed = questions_needed(tally.plan, asked)
    strata = {POOLED: tally.counts} if asked.tally == "pooled" else tally.strata
    return tuple(
        Counted(stratum, number, int(counts[-1]), tuple(counts[:-1].tolist()) if number in needed else ())
        for stratum, questions in strata.items()
        for number, counts in questions.items()
    )


def unpacked(plan: Plan, counted: Sequence[Counted]) -> Tally:
    """A question whose support did not travel has only its last count, the number of answers."""
    strata: dict[int, dict[int, Counts]] = {}
    for each in counted:
        strata.setdefault(each.stratum, {})[each.question] = np.array([*each.support, each.answers], np.int64)
    return Tally(plan, strata)

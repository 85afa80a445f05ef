"""Asking the collector for what a comparison needs, and choosing a wave."""

from typing import Any

from veilband.analyst.analyst import Analyst
from veilband.errors import DataError
from veilband.results.compare import Comparison
from veilband.results.measures import Measure, between_periods, split_named
from veilband.results.result import Result
from veilband.study.attribute import match_key
from veilband.text import quoted, suggestion


def compare(
    analyst: Analyst,
    measure: Measure,
    between: str,
    *,
    reference: str | None = None,
    by: str = "round",
    wave: str | None = None,
    **asked: Any,
) -> Comparison:
    """Groups are compared in one wave, or in the pooled rounds of a study without waves.

    `asked` holds further arguments of `Analyst.query`.
    """
    study, between = analyst.study, split_named(analyst.study, between)
    over_time, waves = between_periods(study, between), bool(study.rounds and study.rounds.waves)
    if over_time and study.round_count < 2:
        raise DataError("The study has only one round, so it has no periods to compare. Name a group.")
    if wave is not None and (over_time or not waves):
        raise DataError("A wave can be named only to compare groups, in a study that has waves.")
    measure.outcome(study)  # A wrong edge or category is named even before any report has come.
    by = by if over_time else "round" if waves else "all"
    result = analyst.query([measure.attribute], by=by, **asked)
    return Comparison(
        one_wave(result, wave) if waves and not over_time else result, measure, between, reference
    )


def one_wave(result: Result, wave: str | None) -> Result:
    """The wave of that name or number, or else the latest with estimates."""
    periods = result.answer.periods
    if wave is None:
        return result.only((result.reported or periods[:1])[-1])
    for period in periods:
        if match_key(wave) in (period.label, period.label.split()[-1]):
            return result.only(period)
    raise DataError(f"There is no wave {quoted(wave)}. {suggestion(wave, [each.label for each in periods])}")

"""Answering a query from the tallies. No report is read, so the time does not grow with their number."""

from dataclasses import replace
from statistics import fmean

import msgspec
import sqlalchemy as sa

from veilband.collector import tallies
from veilband.collector.closing import count_closed
from veilband.collector.release import count_waiting, release_closed
from veilband.collector.studies import StoredStudy, close_study
from veilband.errors import DataError
from veilband.privacy.plan import Plan
from veilband.protocol.joining import as_amended
from veilband.protocol.messages import StudyStanding
from veilband.protocol.problems import BAD_QUERY, Refused
from veilband.protocol.queries import Query, Selection, select
from veilband.service.database import Database
from veilband.stats.answers import answer_of, period_of, questions_needed
from veilband.stats.estimates import Answer, Period
from veilband.stats.estimator import Asked
from veilband.stats.tally import Tally
from veilband.study import Study

MOST_SENT = 1_000_000
"""Counts in the tallies that travel in one answer."""
MOST_APART = 1_000_000
"""Counts in the periods' tallies. Past this, they are read with their strata pooled."""
MOST_READ = 2_000_000_000
"""Counts in the stored tallies that one query adds up."""

# What a stored row costs to read, and a question to send, beside their counts and in the same unit.
_ROW_COST = 1000
_QUESTION_COST = 4


def answer_query(
    database: Database, stored: StoredStudy, query: Query, standing: StudyStanding, now: float
) -> Answer:
    study = as_amended(stored.plan_json, standing.amended)
    try:
        selection = select(query, study)
    except DataError as error:
        raise Refused(BAD_QUERY.saying(str(error))) from None
    if standing.closed:
        close_study(database, stored)
    release_closed(database, stored, count_closed(study, standing, now))
    strata, counts = len(selection.strata), sum(stored.pages.sizes.values())
    by_stratum = strata == 1 or len(selection.periods) * strata * counts <= MOST_APART
    asked = _asked(stored.plan, query, selection, by_stratum)
    with database.reading() as connection:
        periods = _periods(connection, stored, study, selection, asked, by_stratum)
    if query.version == 1:
        # An analyst of the first release can read neither amended wording nor a distribution without shares.
        study, periods = replace(stored.plan.study, rounds=study.rounds), list(map(_described_only, periods))
    return answer_of(stored.plan, asked, periods, study)


def _asked(plan: Plan, query: Query, selection: Selection, by_stratum: bool) -> Asked:
    """With as much of the tally as an answer has room for."""
    asked = Asked(
        confidence=query.confidence,
        assume_independent=query.assume_independent,
        attributes=selection.attributes,
        crosstabs=selection.crosstabs,
        among=selection.among,
        by_period=query.by != "all",
        tally="none",
    )
    if not (query.tally and (needed := questions_needed(plan, asked))):
        return asked
    counts = sum(plan.randomiser(number).cells for number in needed) + _QUESTION_COST * len(plan.questions)
    sent = counts * len(selection.periods)
    if by_stratum and sent * len(selection.strata) <= MOST_SENT:
        return replace(asked, tally="by-stratum")
    return replace(asked, tally="pooled") if sent <= MOST_SENT else asked


def _periods(
    connection: sa.Connection,
    stored: StoredStudy,
    study: Study,
    selection: Selection,
    asked: Asked,
    by_stratum: bool,
) -> list[Period]:
    calendar = study.rounds
    strata = selection.strata if by_stratum or selection.among else None
    everything = selection.periods == (range(study.round_count),)
    span = range(selection.periods[0].start, selection.periods[-1].stop)
    _check_reading(connection, stored, tallies.Scope(None if everything else span, strata))
    # Of all strata, so that a group's figures are the same whether or not the query named it.
    tallied = tallies.tallied_rounds(connection, stored, None)
    waiting = count_waiting(connection, stored, selection.strata if selection.among else None)
    periods = []
    for rounds in selection.periods:
        pooled = [number for number in rounds if number in tallied]
        scope = tallies.Scope(None if everything else rounds, strata)
        tally = tallies.read(connection, stored, scope, by_stratum) if pooled else Tally(stored.plan)
        periods.append(
            period_of(
                tally,
                asked,
                label=calendar.label(rounds[0]) if calendar and asked.by_period else "all",
                first_day=calendar.first_day(rounds[0]).isoformat() if calendar else None,
                last_day=calendar.last_day(rounds[-1]).isoformat() if calendar else None,
                rounds=pooled if tally.strata else (),
                waiting=sum(waiting.get(number, 0) for number in rounds),
            )
        )
    return periods


def _check_reading(connection: sa.Connection, stored: StoredStudy, scope: tallies.Scope) -> None:
    row_cost = _ROW_COST + fmean(stored.pages.sizes.values())
    if tallies.count_rows(connection, stored, scope) * row_cost > MOST_READ:
        advice = "Ask for a shorter range of dates, or for all rounds as one period."
        raise Refused(BAD_QUERY.saying(f"The answer would add up too many tallies. {advice}"))


def _described_only(period: Period) -> Period:
    found = period.estimates
    kept = {
        part: tuple(each for each in getattr(found, part) if each.shares)
        for part in ("attributes", "crosstabs")
    }
    return msgspec.structs.replace(period, estimates=msgspec.structs.replace(found, **kept))

"""Answering a query from the tallies. No report is read, so the time does not grow with their number."""

from functools import cache, partial

from veilband.collector.store import read_tally
from veilband.collector.studies import StoredStudy
from veilband.errors import DataError
from veilband.protocol.problems import BAD_QUERY, Refused
from veilband.protocol.queries import Query, select
from veilband.service.database import Database
from veilband.stats.estimates import Answer, Period
from veilband.stats.estimator import estimate_tally
from veilband.stats.tally import Tally


def answer_query(database: Database, stored: StoredStudy, query: Query) -> Answer:
    study = stored.plan.study
    try:
        selection = select(query, study)
    except DataError as error:
        raise Refused(BAD_QUERY.saying(str(error))) from None
    estimate = partial(
        estimate_tally,
        confidence=query.confidence,
        assume_independent=query.assume_independent,
        attributes=selection.attributes,
        crosstabs=selection.crosstabs,
    )
    without_reports = cache(partial(estimate, Tally(stored.plan)))
    periods = []
    with database.reading() as connection:
        for rounds in selection.periods:
            tally, rounds_pooled = read_tally(connection, stored, rounds)
            estimates = estimate(tally, rounds_pooled=rounds_pooled) if rounds_pooled else without_reports()
            first = study.rounds.first_day(rounds[0]).isoformat() if study.rounds else None
            last = study.rounds.last_day(rounds[-1]).isoformat() if study.rounds else None
            label = first if first and query.by != "all" else "all"
            periods.append(Period(label=label, first_day=first, last_day=last, estimates=estimates))
    return Answer(
        study=study.to_document(),
        confidence=query.confidence,
        assume_independent=query.assume_independent,
        periods=tuple(periods),
    )

"""Reporting all the rounds that an export can speak for."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from veilband.device.export_values import ExportValues
from veilband.device.ledger import Ledger, Membership
from veilband.device.outcome import Outcome, RoundOutcome
from veilband.device.reporting import deliver, outcome_of, round_of, spend, standing
from veilband.protocol.exchanges import Exchange
from veilband.sources.exports.days import Day


def report_days(
    ledger: Ledger,
    member: Membership,
    values: ExportValues,
    days: Sequence[Day],
    made: dt.date,
    date: dt.date | None,
) -> Exchange[list[RoundOutcome]]:
    """Spend every due round that is complete, then send the queue. With nothing to do, say why not."""
    values.check(days)
    numbers = member.schedule or (0,)
    if date is not None:
        number = round_of(member, date)
        if isinstance(number, RoundOutcome):
            return [number]
        numbers = (number,)
    horizon = min(made, ledger.today)
    account = ledger.spending().account(member.key)
    idle = []
    for number in numbers:
        found = standing(ledger, member, account, number)
        if found is None:
            first, last = _period(member, number, days, horizon, date)
            if last < horizon:
                found = spend(ledger, member.key, number, values.codes(days, first, last))
            else:
                reason = f"It needs an export made after {last}, and this one was made on {horizon}."
                found = outcome_of(member, number, Outcome.NOT_DUE, reason)
        idle.append(found)
    if delivered := (yield from deliver(ledger, member, None if date is None else numbers)):
        source = f"The export was made on {horizon}, and any earlier day that it lacks has no value."
        return [replace(each, reason=each.reason or source) for each in delivered]
    return [next((found for found in idle if found.outcome is Outcome.NOT_DUE), idle[-1])]


def _period(
    member: Membership, number: int, days: Sequence[Day], horizon: dt.date, date: dt.date | None
) -> tuple[dt.date, dt.date]:
    if rounds := member.study.rounds:
        return rounds.first_day(number), rounds.last_day(number)
    # The records choose only which day is read. The one round is reported either way.
    day = date or max((day.date for day in days if day.date < horizon), default=horizon - dt.timedelta(1))
    return day, day

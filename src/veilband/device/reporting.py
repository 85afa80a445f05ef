"""Reporting a round: spend and save in one transaction, then send what was saved until it is acknowledged."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from veilband.device.ledger import Ledger, Membership
from veilband.device.membership import MEMBERSHIP_OVER, is_outage, try_check_in
from veilband.device.outcome import Outcome, RoundOutcome, outcome_of, why_not_due
from veilband.device.preview import Preview
from veilband.device.schedule import has_begun, has_closed, has_ended
from veilband.device.spending import Settled
from veilband.homes import StudyKey
from veilband.protocol import problems
from veilband.protocol.exchanges import Draw, Exchange, Unreachable, upload
from veilband.protocol.joining import dates_at
from veilband.protocol.messages import new_draw_tag
from veilband.protocol.problems import Refused

_OUTCOMES = {"sent": Outcome.SENT, "carried": Outcome.ALREADY_REPORTED, "expired": Outcome.EXPIRED}
_NEVER_TAKEN = (problems.ROUNDS_USED.type, problems.STUDY_CLOSED.type, problems.LEFT.type)


def send(
    ledger: Ledger, member: Membership, preview: Preview, keep_for_reissue: bool = False
) -> Exchange[list[RoundOutcome]]:
    """Spend the previewed rounds that are still due, and send the queue. With nothing to do, say why not.

    A dead credential is an error that spends nothing. An app that cannot give the values again later has them
    queued first, with `keep_for_reissue`.
    """
    stopping = (problems.LEFT,) if keep_for_reissue else MEMBERSHIP_OVER
    # By the authority's clock, the latest date that it can be anywhere. Without an answer, ours must do.
    latest_day = ledger.today
    if preview.rounds and (heard := (yield from try_check_in(ledger, member, stopping))):
        member, (_, latest_day) = heard, dates_at(heard.latest.now)
    found = [preview.idle] if preview.idle else []
    for each in preview.rounds:
        if has_begun(member.calendar, each.number, latest_day):
            found.append(spend(ledger, member.key, each.number, each.codes))
        else:
            reason = "By the authority's clock the round has not begun. Check this device's date."
            found.append(outcome_of(member, each.number, Outcome.NOT_DUE, reason))
    delivered = yield from deliver(ledger, member, preview.only)
    if preview.made_on:
        source = f"The export was made on {preview.made_on}, and any earlier day that it lacks has no value."
        delivered = [replace(each, reason=each.reason or source) for each in delivered]
    by_round = {each.first_day: _not_queued(each) for each in found if preview.rounds or not delivered}
    by_round |= {each.first_day: each for each in delivered}
    *outcomes, last = (by_round[day] for day in sorted(by_round, key=str))
    reminder = "" if preview.only is None else _still_due(ledger, member)
    return [*outcomes, replace(last, reason=f"{last.reason} {reminder}".strip())]


def sync(ledger: Ledger, member: Membership) -> Exchange[list[RoundOutcome]]:
    """Send what outages left queued, and hear what has changed."""
    outcomes = yield from deliver(ledger, member)
    if all(each.outcome is not Outcome.QUEUED for each in outcomes):
        # Nothing waits on it, and the next report will say what is wrong.
        yield from try_check_in(ledger, member, stopping=())
    return outcomes


def spend(ledger: Ledger, key: StudyKey, number: int, codes: Sequence[int]) -> RoundOutcome:
    """The only place where a device draws noise: once a round, and with the home locked."""
    # Imported here so that `sync` does not load NumPy.
    from veilband.privacy.randomize import randomize_one

    with ledger.transaction():
        member = ledger.member(key)
        if found := why_not_due(member, ledger.spending().account(key), number, ledger.today):
            return found
        draw = Draw(number, randomize_one(member.plan, member.level, codes), new_draw_tag(), member.level)
        ledger.spend(key, draw, member.study.budget(member.level))
    return outcome_of(member, number, Outcome.QUEUED)


def deliver(
    ledger: Ledger, member: Membership, numbers: Collection[int] | None = None
) -> Exchange[list[RoundOutcome]]:
    """Send a study's queued reports, or those of some rounds. An outage leaves the rest untried.

    A lasting refusal, such as of a revoked credential, is raised, and the reports stay queued.
    """
    outcomes, outage = [], ""
    for draw in ledger.queued(member.key):
        if numbers is not None and draw.round not in numbers:
            continue
        if not outage:
            try:
                outcomes.append((yield from _deliver_one(ledger, member, draw)))
            except (Refused, Unreachable) as error:
                if not is_outage(error):
                    raise
                outage = str(error)
        if outage:
            outcomes.append(outcome_of(member, draw.round, Outcome.QUEUED, outage))
    return outcomes


def _deliver_one(ledger: Ledger, member: Membership, draw: Draw) -> Exchange[RoundOutcome]:
    settled: Settled = "sent"
    reason = ""
    try:
        yield from upload(member.key.authority, member.credential, member.collector, draw)
    except Refused as error:
        refusal = error.problem.type
        too_late = refusal == problems.ROUND_CLOSED.type
        # Dropping a report cannot be undone, so one machine's clock is never enough for it.
        if too_late and not has_closed(member.calendar, draw.round, ledger.today):
            reason = "The services say that the round has closed, and this device's date says not. Check it."
            return outcome_of(member, draw.round, Outcome.QUEUED, reason)
        if refusal == problems.ALREADY_REPORTED.type:
            settled, reason = "carried", "Another device, or a copy of this home, reported it first."
        elif too_late or refusal in _NEVER_TAKEN:
            settled, reason = "expired", str(error)
        else:
            raise
    with ledger.transaction():
        first = ledger.settle(member.key, draw.round, settled)
    outcome = Outcome.ALREADY_REPORTED if settled == "sent" and not first else _OUTCOMES[settled]
    return outcome_of(member, draw.round, outcome, reason)


def _not_queued(found: RoundOutcome) -> RoundOutcome:
    """A report that was queued, and that delivery no longer found, was sent by another process."""
    return replace(found, outcome=Outcome.ALREADY_REPORTED) if found.outcome is Outcome.QUEUED else found


def _still_due(ledger: Ledger, member: Membership) -> str:
    """Names the rounds that are over and can still be reported, which asking for today's would never find."""
    calendar, account = member.calendar, ledger.spending().account(member.key)
    dates = [
        str(calendar.first_day(number))
        for number in member.schedule
        if calendar
        and has_ended(calendar, number, ledger.today)
        and not why_not_due(member, account, number, ledger.today)
    ]
    return f"Still due, each with its own date and values: {', '.join(dates)}." if dates else ""

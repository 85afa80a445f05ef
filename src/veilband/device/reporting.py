"""Reporting a round: spend and save in one transaction, then send what was saved until it is acknowledged."""

import datetime as dt
from collections.abc import Collection, Sequence

from veilband.device.ledger import Ledger, Membership
from veilband.device.outcome import Outcome, RoundOutcome
from veilband.device.schedule import dates_of, has_begun, has_closed
from veilband.device.spending import Account
from veilband.errors import VeilbandError
from veilband.homes import StudyKey
from veilband.protocol.exchanges import Exchange, Unreachable, upload
from veilband.protocol.problems import ROUND_CLOSED, ROUNDS_USED, Refused
from veilband.text import quoted

_CLOSED = "The round takes no more reports."
_TOO_LATE = (ROUND_CLOSED.type, ROUNDS_USED.type)


def round_of(member: Membership, day: dt.date) -> int | RoundOutcome:
    """The round that describes a day, or the outcome if there is none."""
    if (rounds := member.study.rounds) is None:
        return 0
    if (number := rounds.containing(day)) is not None:
        return number
    reason = f"The study runs from {rounds.start} to {rounds.end}."
    return RoundOutcome(member.key.name, day, day, Outcome.NOT_DUE, reason)


def report(ledger: Ledger, member: Membership, number: int, codes: Sequence[int]) -> Exchange[RoundOutcome]:
    """One round, from checked category codes. If the round is spent, they are not looked at."""
    found = spend(ledger, member.key, number, codes)
    if found.outcome is not Outcome.QUEUED:
        return found
    delivered = yield from deliver(ledger, member, [number])
    return delivered[0] if delivered else outcome_of(member, number, Outcome.ALREADY_REPORTED)


def spend(ledger: Ledger, key: StudyKey, number: int, codes: Sequence[int]) -> RoundOutcome:
    """The only place where a device draws noise: once a round, and with the home locked."""
    # Imported here so that `sync` does not load NumPy.
    from veilband.privacy.randomize import randomize_one

    with ledger.transaction():
        member, account = ledger.memberships().get(key), ledger.spending().account(key)
        if member is None:
            raise VeilbandError(f"This home has left {quoted(key.name)}, so nothing was reported.")
        if (found := standing(ledger, member, account, number)) is not None:
            return found
        amount = member.study.budget(member.level)
        if account.spent + amount > account.total:
            return outcome_of(member, number, Outcome.NOT_DUE, "The study's total is spent.")
        ledger.spend(key, number, amount, randomize_one(member.plan, member.level, codes))
    return outcome_of(member, number, Outcome.QUEUED)


def standing(ledger: Ledger, member: Membership, account: Account, number: int) -> RoundOutcome | None:
    """Why a round takes no new report. None if it is due."""
    state = account.rounds.get(number)
    if state == "spend":
        return outcome_of(member, number, Outcome.QUEUED)
    if state == "expired":
        return outcome_of(member, number, Outcome.EXPIRED, "Its report was dropped from the queue.")
    if state is not None:
        return outcome_of(member, number, Outcome.ALREADY_REPORTED)
    if has_closed(member.study, number, ledger.today):
        return outcome_of(member, number, Outcome.EXPIRED, _CLOSED)
    if number not in member.schedule:
        return outcome_of(
            member, number, Outcome.NOT_DUE, "It is not a round that was drawn for this device."
        )
    if not has_begun(member.study, number, ledger.today):
        return outcome_of(member, number, Outcome.NOT_DUE, "The round has not begun.")
    return None


def deliver(
    ledger: Ledger, member: Membership, numbers: Collection[int] | None = None
) -> Exchange[list[RoundOutcome]]:
    """Send a study's queued reports, or those of some rounds. An outage leaves the rest untried.

    A lasting refusal, such as of a revoked credential, is raised, and the reports stay queued.
    """
    outcomes, outage = [], ""
    for number, noisy in ledger.queued(member.key).items():
        if numbers is not None and number not in numbers:
            continue
        if not outage:
            try:
                yield from upload(member.key.authority, member.credential, member.collector, number, noisy)
            except (Refused, Unreachable) as error:
                if isinstance(error, Unreachable) or error.problem.retry:
                    outage = str(error)
                elif error.problem.type in _TOO_LATE:
                    outcomes.append(_settled(ledger, member, number, str(error)))
                else:
                    raise
            else:
                outcomes.append(_settled(ledger, member, number))
        # The device's own clock may be wrong, so it drops a report only when no service can be asked.
        if outage and has_closed(member.study, number, ledger.today):
            outcomes.append(_settled(ledger, member, number, _CLOSED))
        elif outage:
            outcomes.append(outcome_of(member, number, Outcome.QUEUED, outage))
    return outcomes


def outcome_of(member: Membership, number: int, outcome: Outcome, reason: str = "") -> RoundOutcome:
    first, last = dates_of(member.study, number)
    return RoundOutcome(member.key.name, first, last, outcome, reason)


def _settled(ledger: Ledger, member: Membership, number: int, why_expired: str = "") -> RoundOutcome:
    with ledger.transaction():
        first = ledger.settle(member.key, number, "expired" if why_expired else "sent")
    if why_expired:
        return outcome_of(member, number, Outcome.EXPIRED, why_expired)
    return outcome_of(member, number, Outcome.SENT if first else Outcome.ALREADY_REPORTED)

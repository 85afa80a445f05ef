"""A membership after joining: hearing what has changed, moving to a stricter level, and leaving.

The wearer's own changes take effect at once, with or without a network. The authority is told when it can be.
"""

from collections.abc import Collection

from msgspec.structs import replace

from veilband.device.choices import Allowance, Choice, setting_name
from veilband.device.ledger import Departure, Ledger, Membership
from veilband.device.terms import spent_elsewhere
from veilband.errors import VeilbandError
from veilband.protocol.exchanges import Exchange, Unreachable, read_standing
from veilband.protocol.joining import as_amended
from veilband.protocol.messages import Standing
from veilband.protocol.problems import LEFT, UNKNOWN_CREDENTIAL, Problem, Refused
from veilband.text import quoted

MEMBERSHIP_OVER = (UNKNOWN_CREDENTIAL, LEFT)


def check_in(ledger: Ledger, member: Membership) -> Exchange[Membership]:
    """Give the authority the level, and hear of amendments, the study's end and other devices' reports."""
    standing = yield from read_standing(member.key.authority, member.credential, member.level)
    with ledger.transaction():
        member = _take_in(ledger, ledger.member(member.key), standing)
    if standing.left:
        raise Refused(LEFT)
    return member


def try_check_in(
    ledger: Ledger, member: Membership, stopping: Collection[Problem] = MEMBERSHIP_OVER
) -> Exchange[Membership | None]:
    """None if it fails, unless by one of the `stopping` problems."""
    try:
        return (yield from check_in(ledger, member))
    except (Refused, Unreachable) as error:
        if isinstance(error, Refused) and any(error.problem.type == each.type for each in stopping):
            raise
        return None


def stricter_choices(ledger: Ledger, member: Membership) -> tuple[Choice, ...]:
    return tuple(choice for choice in _allowance(ledger, member).menu() if choice.level < member.level)


def tighten(ledger: Ledger, member: Membership, level: int) -> Exchange[Membership]:
    """Use a stricter level for every report from now on. One that is queued already goes as it is."""
    with ledger.transaction():
        member = ledger.member(member.key)
        if level > member.level:
            name, weight = setting_name(member.study, member.level), member.study.levels[member.level]
            raise VeilbandError(
                f"This home takes part in {quoted(member.key.name)} with the setting {quoted(name)}, "
                f"which is the weight {weight}, and that stands. It can only become more private."
            )
        member = _tightened(ledger, member, level)
    return (yield from try_check_in(ledger, member, stopping=())) or member


def leave(ledger: Ledger, member: Membership, tell: bool = True) -> Exchange[bool]:
    """Delete the membership and its queue, and say whether the authority has been told."""
    departure = Departure(member.key, member.credential, member.ca) if tell else None
    with ledger.transaction():
        ledger.leave(member.key, departure)
    return departure is not None and (yield from tell_departure(ledger, departure))


def tell_departure(ledger: Ledger, departure: Departure) -> Exchange[bool]:
    """Try to tell the authority. The credential is forgotten once it has heard, or will never listen."""
    try:
        yield from read_standing(departure.key.authority, departure.credential, leave=True)
    except (Unreachable, Refused) as error:
        if is_outage(error):
            return False
    with ledger.transaction():
        ledger.forget_departure(departure.credential)
    return True


def is_outage(error: Unreachable | Refused) -> bool:
    return isinstance(error, Unreachable) or error.problem.retry


def _take_in(ledger: Ledger, member: Membership, standing: Standing) -> Membership:
    """Nothing here can add a round, raise a level or reopen a study, whatever the authority says."""
    before, news = member.latest, standing.study
    wording = news if news.revision > before.revision else before
    study = as_amended(member.plan_json, wording.amended)
    ledger.carry(member.key, spent_elsewhere(study, standing, ledger.spending().account(member.key)))
    if standing.level is not None and standing.level < member.level:
        member = _tightened(ledger, member, standing.level)
    latest = replace(wording, now=news.now, closed=before.closed or news.closed)
    member = replace(member, latest=latest, joined=standing.joined or member.joined)
    ledger.save(member)
    if standing.left:
        ledger.leave(member.key)
    elif latest.closed and not before.closed:
        ledger.close(member.key)
    return member


def _tightened(ledger: Ledger, member: Membership, level: int) -> Membership:
    if level < member.level:
        total = min(_allowance(ledger, member).total(level), ledger.spending().account(member.key).total)
        member = replace(member, level=level)
        ledger.tighten(member, total)
    return member


def _allowance(ledger: Ledger, member: Membership) -> Allowance:
    spending = ledger.spending()
    account, elsewhere = spending.account(member.key), spending.total(but=member.key)
    reports = member.study.per_device - len(account.rounds)
    return Allowance(member.study, reports, account.spent, elsewhere, spending.cap, member.level)

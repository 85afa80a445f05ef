"""Joining a study in two steps: `look` at the offer, and `accept` it once the wearer has agreed."""

import datetime as dt
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

from veilband.device.choices import Weight, level_for
from veilband.device.consent import Consent
from veilband.device.ledger import Ledger, Membership
from veilband.device.membership import tighten, try_check_in
from veilband.device.schedule import draw, preferred_rounds
from veilband.device.terms import Proposal, Terms, propose
from veilband.errors import VeilbandError
from veilband.protocol.exchanges import Exchange, Unreachable, enrol
from veilband.protocol.invitation import Invitation
from veilband.protocol.joining import dates_at, fingerprint, open_invitation
from veilband.study import Study

Choose = Callable[[Consent], Weight]
Agree = Callable[[Terms], bool]


def membership_by(ledger: Ledger, invitation: Invitation) -> Membership | None:
    """The membership that this very invitation gave the home."""
    wanted = fingerprint(invitation)
    return next((member for member in ledger.memberships().values() if member.invitation == wanted), None)


def look(
    ledger: Ledger, invitation: Invitation, page_host: str | None = None, cap: Fraction | None = None
) -> Exchange[Proposal]:
    """What joining would mean, under the home's cap or a new one. The invitation stays unused."""
    opened = yield from open_invitation(
        invitation, "device", ledger.saved_credential(fingerprint(invitation))
    )
    return propose(ledger, opened, page_host, cap)


def accept(
    ledger: Ledger, proposal: Proposal, level: int, cap: Fraction | None = None, ca: str | None = None
) -> Exchange[Membership]:
    """Use the invitation. After any failure, it is safe to look and accept again."""
    opened, study, key = proposal.opened, proposal.study, proposal.key
    invitation, standing = opened.invitation, opened.offer.standing
    level, used = proposal.terms(level).level, fingerprint(invitation)
    with ledger.transaction():
        credential = ledger.begin_join(used, opened.credential)
    enrolment = yield from enrol(invitation, credential, level, standing.study.revision, _day(ledger, study))
    joined = enrolment.joined or ledger.today

    with ledger.transaction():
        # Reckoned again, since another process may have joined or reported while the wearer read.
        proposal = propose(ledger, opened, proposal.page_host, cap)
        terms, earlier = proposal.terms(level), ledger.memberships().get(key)
        calendar = study.rounds and study.rounds.of_wearer(joined)
        earliest, latest = dates_at(standing.study.now)
        preferred = preferred_rounds(calendar, min(ledger.today, latest), max(ledger.today, earliest))
        spent = {*ledger.spending().account(key).rounds, *proposal.carried}
        member = Membership(
            key=key,
            plan_json=opened.offer.plan,
            level=terms.level,
            # A member keeps its draw, so that a reissue cannot steer it to other rounds.
            schedule=draw([earlier.schedule] if earlier else preferred, terms.reports, spent),
            participant=opened.offer.participant,
            collector=opened.offer.collector_url,
            ca=ca,
            credential=credential,
            invitation=used,
            joined=joined,
            agreed=standing.study,
            latest=standing.study,
        )
        ledger.finish_join(member, invitation.pin.hex(), terms.total)
        ledger.carry(key, proposal.carried)
        if cap is not None:
            ledger.set_cap(cap)
    return member


def join(
    ledger: Ledger,
    invitation: Invitation,
    weight: Weight | Choose,
    agree: Agree | None = None,
    cap: Fraction | None = None,
    ca: str | None = None,
) -> Exchange[Membership]:
    """Both steps, for a caller whose answers are at hand."""
    if invitation.role == "device" and (member := membership_by(ledger, invitation)):
        level = member.level if callable(weight) else level_for(member.study, weight)
        return (yield from _join_again(ledger, invitation, member, level, cap))
    proposal = yield from look(ledger, invitation, cap=cap)
    terms = proposal.terms(
        level_for(proposal.study, weight(proposal.consent) if callable(weight) else weight)
    )
    if agree is not None and not agree(terms):
        raise VeilbandError("You did not agree, so the invitation was not used. It is still good.")
    return (yield from accept(ledger, proposal, terms.level, cap, ca))


def _day(ledger: Ledger, study: Study) -> dt.date | None:
    """The wearer's date hints at their time zone, so it is given only where waves count from it."""
    return ledger.today if study.rounds and study.rounds.waves else None


def _join_again(
    ledger: Ledger, invitation: Invitation, member: Membership, level: int, cap: Fraction | None
) -> Exchange[Membership]:
    if level != member.level:
        member = yield from tighten(ledger, member, level)
    if cap is not None:
        with ledger.transaction():
            ledger.set_cap(cap)
    # An authority that was restored from a backup may have forgotten the credential. This mends that.
    with suppress(Unreachable):
        yield from enrol(
            invitation, member.credential, member.level, member.agreed.revision, _day(ledger, member.study)
        )
        member = (yield from try_check_in(ledger, member)) or member
    return member

"""Joining a study: look, reckon, ask the wearer, and only then use the invitation."""

from collections.abc import Callable
from fractions import Fraction
from hashlib import sha256
from typing import SupportsFloat

from veilband.device.ledger import Ledger, Membership
from veilband.device.schedule import draw, rounds_left
from veilband.device.spending import Spending
from veilband.device.terms import Terms, terms_for
from veilband.errors import VeilbandError
from veilband.homes import StudyKey
from veilband.protocol.exchanges import Exchange, enrol, read_offer
from veilband.protocol.invitation import Invitation
from veilband.text import quoted

Weight = SupportsFloat | str
Consent = Callable[[Terms], bool]


def join(
    ledger: Ledger,
    invitation: Invitation,
    weight: Weight,
    consent: Consent | None = None,
    cap: Fraction | None = None,
    ca: str | None = None,
) -> Exchange[Membership]:
    """Take part in a study. After any failure, it is safe to run this again with the same invitation."""
    if invitation.role != "device":
        raise VeilbandError("This invitation is an analyst's. Use it with `veilband analyst join`.")
    # The whole invitation, so that a saved credential never goes to another authority.
    digest = sha256(invitation.code + invitation.pin + invitation.authority_url.encode()).hexdigest()
    for member in ledger.memberships().values():
        if member.invitation == digest:
            return _joined_already(ledger, member, weight, cap)

    offer = yield from read_offer(invitation, ledger.saved_credential(digest))
    study = invitation.plan_in(offer).study
    key, chosen = StudyKey(invitation.authority_url, study.name), study.level_for(weight)
    before = _position(ledger, key, cap)
    terms = terms_for(invitation, offer, study, chosen, *before, ledger.today)
    if consent is not None and not consent(terms):
        raise VeilbandError("You did not agree, so the invitation was not used. It is still good.")

    with ledger.transaction():
        credential = ledger.begin_join(digest)
    yield from enrol(invitation, credential, terms.level)

    with ledger.transaction():
        spending, earlier = _position(ledger, key, cap)
        if (spending, earlier) != before:
            # Another process has joined or reported meanwhile.
            terms = terms_for(invitation, offer, study, terms.level, spending, earlier, ledger.today)
        # A member keeps its draw, so that a reissue cannot steer it to other rounds.
        rounds = earlier.schedule if earlier else rounds_left(study, ledger.today)
        spent = {*spending.account(key).rounds, *offer.spent_rounds}
        member = Membership(
            key=key,
            plan_json=offer.plan,
            level=terms.level,
            schedule=draw([number for number in rounds if number not in spent], terms.reports),
            participant=offer.participant,
            collector=offer.collector_url,
            ca=ca,
            credential=credential,
            invitation=digest,
        )
        ledger.finish_join(member, invitation.pin.hex(), terms.total, terms.carried)
        if cap is not None:
            ledger.set_cap(cap)
    return member


def _position(ledger: Ledger, key: StudyKey, cap: Fraction | None) -> tuple[Spending, Membership | None]:
    """The spending under the cap that is asked for, and the home's present membership of the study."""
    spending = ledger.spending()
    return spending if cap is None else Spending(cap, spending.accounts), ledger.memberships().get(key)


def _joined_already(ledger: Ledger, member: Membership, weight: Weight, cap: Fraction | None) -> Membership:
    study = member.study
    if study.level_for(weight) != member.level:
        raise VeilbandError(
            f"This home has joined {quoted(study.name)} with the weight {study.levels[member.level]}, "
            "and that stands. To choose another, leave the study and ask its lead for a new invitation."
        )
    if cap is not None:
        with ledger.transaction():
            ledger.set_cap(cap)
    return member

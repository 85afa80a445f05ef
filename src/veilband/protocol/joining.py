"""The steps of joining that a device and an analyst share: read the offer, save a credential, then enrol."""

import datetime as dt
from functools import lru_cache
from hashlib import sha256

import msgspec

from veilband.errors import StudyError, VeilbandError
from veilband.protocol.exchanges import Exchange, read_offer
from veilband.protocol.invitation import Invitation, read_plan
from veilband.protocol.messages import Offer, Role, Secret, new_credential
from veilband.study import Study
from veilband.study.amendment import changes

_OTHER_ROLE = {
    "device": "This invitation is an analyst's. Use it with `veilband analyst join`.",
    "analyst": "This invitation is for a device, and has not been used. Ask the study lead for one made "
    "with --role analyst, or use it with `veilband device join`.",
}


class Opened(Secret, frozen=True):
    """An invitation that has been looked at and not yet used."""

    invitation: Invitation
    offer: Offer
    study: Study
    """As it now reads, with any amendment."""
    credential: str
    """Save it before enrolling: if the reply is lost, only this credential can use the invitation again."""


def fingerprint(invitation: Invitation) -> str:
    """A home's name for an invitation. It covers the URL, so a credential never goes to another authority."""
    return sha256(invitation.code + invitation.pin + invitation.authority_url.encode()).hexdigest()


def open_invitation(invitation: Invitation, role: Role, saved: str | None) -> Exchange[Opened]:
    """Read and check an offer. `saved` is the credential of an earlier try with the same fingerprint."""
    if invitation.role != role:
        raise VeilbandError(_OTHER_ROLE[role])
    known = saved or invitation.link_credential
    offer = yield from read_offer(invitation, known)
    invitation.plan_in(offer)
    return Opened(
        invitation, offer, as_amended(offer.plan, offer.standing.study.amended), known or new_credential()
    )


@lru_cache(maxsize=16)
def as_amended(plan: bytes, amended: bytes | None) -> Study:
    """A pinned plan's study in the authority's latest wording, if that changes no budget and no meaning."""
    pinned = read_plan(plan).study
    if amended is None:
        return pinned
    try:
        study = Study.from_document(msgspec.json.decode(amended))
        changes(pinned, study)
    except (StudyError, msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise StudyError(f"The authority's amendment is refused, so tell the study lead: {error}") from None
    return study


def dates_at(now: float) -> tuple[dt.date, dt.date]:
    """The earliest and the latest local date on Earth, at a time that the authority gave."""
    try:
        moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=now)
        return (moment - dt.timedelta(hours=12)).date(), (moment + dt.timedelta(hours=14)).date()
    except OverflowError:
        raise VeilbandError("The authority's clock shows no possible date. Tell the study lead.") from None

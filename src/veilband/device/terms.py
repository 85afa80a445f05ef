"""The terms of joining a study: the device's own reckoning, which no server's word can raise."""

import datetime as dt
from fractions import Fraction

import msgspec

from veilband.device.consent import consent_text
from veilband.device.ledger import Membership
from veilband.device.schedule import rounds_left
from veilband.device.spending import Account, Spending, figure
from veilband.errors import VeilbandError
from veilband.homes import StudyKey
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import Offer
from veilband.study import Study
from veilband.text import quoted


class Terms(msgspec.Struct, frozen=True):
    """What a wearer is asked to agree to. `text` says it in plain words."""

    study: Study
    authority_url: str
    collector_url: str
    level: int
    epsilon: Fraction
    """The personal budget ε_i, which one report spends."""
    total: Fraction
    """The most that the study can take, with what it has taken already."""
    home_total: Fraction
    """The same, over all the home's studies."""
    cap: Fraction
    reports: int
    """How many more reports the study may have."""
    carried: tuple[int, ...]
    """Rounds that the wearer's earlier devices spent, and this home has not."""

    @property
    def weight(self) -> Fraction:
        return self.study.levels[self.level]

    @property
    def text(self) -> str:
        return consent_text(self)


def terms_for(
    invitation: Invitation,
    offer: Offer,
    study: Study,
    chosen: int,
    spending: Spending,
    member: Membership | None,
    today: dt.date,
) -> Terms:
    """The terms of an offer at the level chosen. Refused if they break the pin, the level or the cap."""
    key = StudyKey(invitation.authority_url, study.name)
    account = spending.account(key)
    _check_standing(invitation, offer, study, account, member)
    if member is None and not rounds_left(study, today):
        raise VeilbandError(f"The study {quoted(study.name)} has ended. If not, check this device's date.")
    level = _level(offer, study, min(chosen, member.level) if member else chosen)
    unspent = study.per_device - len(account.rounds)
    carried = tuple(sorted(set(offer.spent_rounds) - account.rounds.keys()))[:unspent]
    epsilon = study.budget(level)
    total = account.spent + unspent * epsilon
    home_total = spending.total(but=key) + total
    if home_total > spending.cap:
        room = spending.cap - home_total + unspent * epsilon
        fitting = [weight for at, weight in enumerate(study.levels) if unspent * study.budget(at) <= room]
        lower = (
            f"Choose a weight of {fitting[-1]} or less, leave" if fitting and offer.level is None else "Leave"
        )
        raise VeilbandError(
            f"The study {quoted(study.name)} would take up to ε = {figure(total)}, and bring this home's "
            f"total to {figure(home_total)}, past its cap of {figure(spending.cap)}. "
            f"{lower} another study, or raise the cap with --cap (cap= in Python)."
        )
    return Terms(
        study=study,
        authority_url=invitation.authority_url,
        collector_url=offer.collector_url,
        level=level,
        epsilon=epsilon,
        total=total,
        home_total=home_total,
        cap=spending.cap,
        reports=unspent - len(carried),
        carried=carried,
    )


def _check_standing(
    invitation: Invitation, offer: Offer, study: Study, account: Account, member: Membership | None
) -> None:
    if (member or account.rounds) and account.pin != invitation.pin.hex():
        raise VeilbandError(
            f"The study {quoted(study.name)} is not the one that this home joined under that name. "
            "A study may not change, so ask the study lead to give the new one a name of its own."
        )
    if member and member.participant != offer.participant:
        raise VeilbandError(
            f"This home already takes part in {quoted(study.name)}, so the invitation was not used. "
            "If it is for someone else, give them a home of their own. Otherwise leave the study first."
        )
    level_fits = offer.level is None or 0 <= offer.level < len(study.levels)
    if not level_fits or not all(0 <= number < study.round_count for number in offer.spent_rounds):
        raise VeilbandError("The authority's offer does not fit its own study. Tell the study lead.")


def _level(offer: Offer, study: Study, highest: int) -> int:
    if offer.level is not None and offer.level > highest:
        raise VeilbandError(
            f"The authority says that you joined {quoted(study.name)} with the weight "
            f"{study.levels[offer.level]}, which is less private than your {study.levels[highest]}. "
            "If you did choose that weight before, join with it. If not, tell the study lead."
        )
    return highest if offer.level is None else offer.level

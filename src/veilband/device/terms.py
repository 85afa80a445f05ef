"""The terms of joining a study: the device's own reckoning, which no server's word can raise."""

import datetime as dt
from fractions import Fraction
from typing import Literal

from msgspec.structs import asdict

from veilband.device.choices import Allowance, Choice
from veilband.device.consent import Consent, Hosts, consent_for
from veilband.device.ledger import Ledger
from veilband.device.schedule import rounds_left
from veilband.device.spending import Account, figure
from veilband.errors import VeilbandError
from veilband.homes import StudyKey
from veilband.protocol.joining import Opened, dates_at
from veilband.protocol.messages import Secret, Standing
from veilband.study import Study
from veilband.text import quoted

Reason = Literal["ended", "left", "clock", "cap", "other-participant", "changed-study"]


class CannotJoin(VeilbandError):
    """The device itself declines an invitation. `reason` lets an app say why in its own words."""

    def __init__(self, message: str, reason: Reason = "ended") -> None:
        super().__init__(message)
        self.reason = reason


class Proposal(Secret, frozen=True):
    """An offer beside what the home has spent. Nothing is used or saved until it is accepted."""

    opened: Opened
    allowance: Allowance
    carried: dict[int, Fraction]
    """What the wearer's other devices spent on rounds that this home has not."""
    page_host: str | None

    @property
    def study(self) -> Study:
        return self.opened.study

    @property
    def key(self) -> StudyKey:
        return StudyKey(self.opened.invitation.authority_url, self.study.name)

    @property
    def returning(self) -> bool:
        """Whether the wearer has joined before, here or on another device."""
        return self.allowance.kept is not None

    @property
    def consent(self) -> Consent:
        """The text with its menu."""
        return self.consent_to(None)

    def consent_to(self, level: int | None) -> Consent:
        choices = self.allowance.menu() if level is None else self.allowance.choices([level])
        hosts = Hosts(self.key.authority, self.opened.offer.collector_url, self.page_host)
        return consent_for(self.allowance, choices, hosts, self.opened.invitation.from_link)

    def terms(self, level: int) -> "Terms":
        """The terms at a level, or at the stricter one that the wearer had. Refused if they pass the cap."""
        allowance, study = self.allowance, self.study
        level = level if allowance.kept is None else min(level, allowance.kept)
        (choice,) = allowance.choices([level])
        total, home_total = choice.total, allowance.elsewhere + choice.total
        if not choice.allowed:
            fitting = [weight for at, weight in enumerate(study.levels) if allowance.fits(at)]
            advice = f"Choose a weight of {fitting[-1]} or less, leave" if fitting else "Leave"
            raise CannotJoin(
                f"The study {quoted(study.name)} would take up to ε = {figure(total)}, and bring this home's "
                f"total to {figure(home_total)}, past its cap of {figure(allowance.cap)}. "
                f"{advice} another study, or raise the cap with --cap (cap= in Python).",
                "cap",
            )
        cap, reports = allowance.cap, allowance.reports
        return Terms(
            **asdict(choice), proposal=self, study=study, home_total=home_total, cap=cap, reports=reports
        )


class Terms(Choice, frozen=True):
    """What a wearer is asked to agree to. `text` says it in plain words."""

    proposal: Proposal
    study: Study
    home_total: Fraction
    """The total, over all the home's studies."""
    cap: Fraction
    reports: int
    """How many more reports the study may have."""

    @property
    def text(self) -> str:
        return self.proposal.consent_to(self.level).text


def propose(ledger: Ledger, opened: Opened, page_host: str | None, cap: Fraction | None) -> Proposal:
    """Refused if the offer breaks the pin, is another participant's, or has nothing left to report."""
    study, standing = opened.study, opened.offer.standing
    key = StudyKey(opened.invitation.authority_url, study.name)
    spending, member = ledger.spending(), ledger.memberships().get(key)
    account = spending.account(key)
    if (member or account.rounds) and account.pin != opened.invitation.pin.hex():
        raise CannotJoin(
            f"The study {quoted(study.name)} is not the one that this home joined under that name. "
            "Its plan may not change, so ask the study lead to give the new one a name of its own.",
            "changed-study",
        )
    if member and member.participant != opened.offer.participant:
        raise CannotJoin(
            f"This home already takes part in {quoted(study.name)}, so the invitation was not used. "
            "If it is for someone else, give them a home of their own. Otherwise leave the study first.",
            "other-participant",
        )
    if standing.left:
        raise CannotJoin(
            f"You have left {quoted(study.name)}. To come back, ask for a new invitation.", "left"
        )
    if standing.study.closed:
        raise CannotJoin(f"The study {quoted(study.name)} has ended.")
    if member is None:
        _check_dates(study, standing, ledger.today)
    carried = spent_elsewhere(study, standing, account)
    levels = [level for level in (standing.level, member.level if member else None) if level is not None]
    allowance = Allowance(
        study=study,
        reports=study.per_device - len(account.rounds) - len(carried),
        spent=sum(carried.values(), account.spent),
        elsewhere=spending.total(but=key),
        cap=spending.cap if cap is None else cap,
        kept=min(levels, default=None),
    )
    return Proposal(opened, allowance, carried, page_host)


def spent_elsewhere(study: Study, standing: Standing, account: Account) -> dict[int, Fraction]:
    """The rounds that the authority adds to an account, with their cost. It can never remove one."""
    levels = {standing.level or 0, *(spend.level for spend in standing.spent)}
    rounds = {spend.round: spend.level for spend in standing.spent}
    if not all(level in range(len(study.levels)) for level in levels) or not all(
        number in range(study.round_count) for number in rounds
    ):
        raise VeilbandError("What the authority says of you does not fit its own study. Tell the study lead.")
    added = sorted(rounds.keys() - account.rounds.keys())[: study.per_device - len(account.rounds)]
    return {number: study.budget(rounds[number]) for number in added}


def _check_dates(study: Study, standing: Standing, today: dt.date) -> None:
    if (rounds := study.rounds) is None:
        return
    earliest, latest = dates_at(standing.study.now)
    day, joined = max(today, earliest), standing.joined
    first_wave = rounds.waves and joined is None
    over = day > rounds.end if first_wave else not rounds_left(rounds.of_wearer(joined or day), day)
    # Waves count from the joining day for good, so both clocks must give it.
    if (over or first_wave) and not earliest <= today <= latest:
        theirs = earliest if today < earliest else latest
        raise CannotJoin(
            f"This device says that today is {today}, and the authority says {theirs}. "
            f"{'By one of these the study has ended. ' if over else ''}"
            "Correct this device's date and join again. If it is right, tell the study lead.",
            "clock",
        )
    if over:
        raise CannotJoin(
            f"{'Enrolment in the' if first_wave else 'The'} study {quoted(study.name)} has ended."
        )

"""The screens from a link to a membership: the study, what is sent, the risks, the setting, and agreeing."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from veilband.device import joining
from veilband.device.choices import setting_name
from veilband.device.consent import Section
from veilband.device.terms import CannotJoin, Proposal
from veilband.page.inside import wording
from veilband.page.inside.occasion import Occasion
from veilband.page.inside.overview import overview
from veilband.page.inside.screens import Button, Details, Facts, Options, Points, Screen, Text, back_to
from veilband.protocol.exchanges import Exchange
from veilband.text import counted

_STAGES = 5


def look(now: Occasion) -> Exchange["Joining"]:
    proposal = yield from joining.look(now.ledger, now.invitation, urlsplit(now.page_url).netloc)
    suggested = [choice.level for choice in proposal.consent.choices if choice.suggested]
    if not suggested:
        raise CannotJoin("No setting fits the cap.", "cap")
    return Joining(proposal, suggested[0])


@dataclass(repr=False)
class Joining:
    """Its methods are the actions of its buttons. Nothing is used or saved before `agree`."""

    proposal: Proposal
    level: int

    def first(self, now: Occasion) -> Screen:
        """Someone who agreed to this very wording before is not walked through it again."""
        proposal, standing = self.proposal, self.proposal.opened.offer.standing
        if not proposal.returning or standing.consent != standing.study.revision:
            return self.about(now)
        made = proposal.study.per_device - proposal.allowance.reports
        blocks = [
            Text(
                "You have joined this study before. Your place is kept, and you can go on from this browser."
            ),
            Facts(
                [
                    ("Privacy setting", setting_name(proposal.study, self.level), ""),
                    ("Reports made", str(made), ""),
                ]
            ),
            Text("If this is not you, someone else has used your link. Tell the study team.", "quiet"),
            Details("What you agreed to", wording.whole(proposal.consent_to(self.level))),
        ]
        return Screen("Welcome back", blocks, [Button("Continue", "agree", look="primary")])

    def about(self, now: Occasion) -> Screen:
        blocks = wording.sections(self.proposal.consent.sections, ("about", "asks"))
        if self.proposal.returning:
            blocks.insert(0, Text("Welcome back. Please read this again, as it has changed.", "notice"))
        return Screen("You are invited to a study", blocks, [_next("sends")], stage=(1, _STAGES))

    def sends(self, now: Occasion) -> Screen:
        section = self._section("sends")
        blocks = [Points(section.points)]
        return Screen(section.heading, blocks, [_next("risks")], stage=(2, _STAGES), back=back_to("about"))

    def risks(self, now: Occasion) -> Screen:
        section = self._section("risks")
        blocks = [Points(section.points)]
        return Screen(section.heading, blocks, [_next("setting")], stage=(3, _STAGES), back=back_to("sends"))

    def setting(self, now: Occasion) -> Screen:
        consent, section = self.proposal.consent, self._section("setting")
        choices = wording.options(consent.choices)
        blocks = [
            *map(Text, section.points),
            Options("level", "Choose one", value=str(self.level), options=choices),
        ]
        if len(choices) < len(consent.choices):
            blocks.append(
                Text("Less private settings would pass your privacy limit, and are left out.", "quiet")
            )
        return Screen(section.heading, blocks, [_next("terms")], stage=(4, _STAGES), back=back_to("risks"))

    def terms(self, now: Occasion) -> Screen:
        self.level = int(now.fields["level"])
        consent, study = self.proposal.consent_to(self.level), self.proposal.study
        summary = [
            ("Study", study.title, ""),
            ("Privacy setting", consent.choices[0].name, ""),
            ("You send", f"At most {counted(self.proposal.allowance.reports, 'report')}", ""),
        ]
        blocks = [
            Facts(summary),
            *wording.sections(consent.sections, ("rights",)),
            Details("Technical details", [Points(consent.details)]),
        ]
        buttons = [
            Button("I agree, and join", "agree", look="primary", doing="Joining…"),
            Button("No, thank you", "decline"),
        ]
        return Screen(
            "Do you agree to take part?", blocks, buttons, stage=(5, _STAGES), back=back_to("setting")
        )

    def decline(self, now: Occasion) -> Screen:
        text = Text("You can close this page. If you change your mind, your link still works.")
        return Screen("You have not joined", [text], [Button("Read about the study again", "about")])

    def agree(self, now: Occasion) -> Exchange[Screen]:
        member = yield from joining.accept(now.ledger, self.proposal, self.level)
        news = (
            ""
            if self.proposal.returning
            else "You have joined. Keep your link: it brings you back on any device."
        )
        return overview(now, member, news)

    def _section(self, key: str) -> Section:
        return next(each for each in self.proposal.consent.sections if each.key == key)


def _next(action: str) -> Button:
    return Button("Continue", action, look="primary")


def shared_browser() -> Screen:
    text = (
        "Someone takes part in this study from this browser, with another link. If that is you, go on "
        "with that link: joining twice would reveal more about you."
    )
    return Screen(
        "Is this link for someone else?",
        [Text(text)],
        [Button("Yes, it is for someone else", "someone_else")],
    )

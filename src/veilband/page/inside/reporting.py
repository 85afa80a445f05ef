"""The screens of one report: where the values come from, the values, the check, and sending."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from veilband.device import reporting
from veilband.device.consent import category_wording, date_wording
from veilband.device.from_export import preview_export
from veilband.device.ledger import Membership
from veilband.device.outcome import Outcome
from veilband.device.preview import Preview, RoundPreview, TrueValue, preview_values
from veilband.device.status import RoundStatus
from veilband.device.values import measured
from veilband.page.inside import answers, wording
from veilband.page.inside.export import PickedExport, picking
from veilband.page.inside.occasion import Occasion
from veilband.page.inside.overview import in_state, overview, status
from veilband.page.inside.screens import Block, Button, Facts, Option, Options, Screen, Text, back_to
from veilband.progress import Progress
from veilband.protocol.exchanges import Exchange
from veilband.study import MISSING, Attribute, Study

if TYPE_CHECKING:
    from veilband.sources.exports.read import Export

_SOURCES = (
    Option("typing", "Type the numbers", "Read them from your health app, or give your best guess."),
    Option("export", "Use a health file", "Export it from Apple Health, Fitbit, Garmin or another app."),
)
_NOT_DUE = (
    "That report is no longer due, so no other was made. It may have been sent from another tab or device."
)


class Reporting:
    """Its methods are the actions of its buttons. It holds true values, and lives in memory only."""

    def __init__(self, picked: Path, progress: Progress) -> None:
        self._new_pick = partial(PickedExport, picked, progress)
        self._picked = self._new_pick()
        self._export: Export | None = None
        self._values: dict[str, str] = {}
        self._round: RoundStatus | None = None
        self._preview: Preview | None = None
        self._can_export = False

    def method(self, now: Occasion, member: Membership) -> Screen:
        if not (due := in_state(status(now.ledger, member), "due")):
            return overview(now, member, _NOT_DUE)
        self._round, self._export, last = due[0], None, due[0].last_day
        self._can_export = bool(measured(member.study)) and (last is None or last < now.ledger.today)
        if not self._can_export:
            return self.values(now, member)
        field = Options("source", "Either way, they stay on this device", value="typing", options=_SOURCES)
        buttons = [Button("Continue", "source", look="primary")]
        return Screen("How will you give your numbers?", [field], buttons, back=back_to("overview"))

    def source(self, now: Occasion, member: Membership) -> Screen:
        return self.values(now, member) if now.fields.get("source") == "typing" else picking()

    def pick(self, now: Occasion, member: Membership) -> Screen:
        self._picked = self._new_pick()
        return self.read(now, member)

    def read(self, now: Occasion, member: Membership) -> Screen:
        if isinstance(found := self._picked.read(now), Screen):
            return found
        self._export = found
        return self.values(now, member) if self._asked(member.study) else self.check(now, member)

    def values(self, now: Occasion, member: Membership, check: bool = False) -> Screen:
        assert self._round
        fields = answers.fields_for(member.study, self._asked(member.study), self._values, check)
        dates = wording.period(self._round.first_day, self._round.last_day)
        lead = "The file does not hold these." if self._export else dates and f"About {dates}."
        return Screen(
            "Your answers",
            [Text(f"{lead} They stay on this device.".strip()), *fields],
            [Button("Continue", "check", look="primary")],
            back=back_to("source" if self._export else "method" if self._can_export else "overview"),
        )

    def check(self, now: Occasion, member: Membership) -> Screen:
        assert self._round
        study, asked = member.study, self._asked(member.study)
        self._values = answers.read(study, asked, now.fields)
        if any(field.error for field in answers.fields_for(study, asked, self._values, check=True)):
            return self.values(now, member, check=True)
        if self._export:
            preview = preview_export(now.ledger, member, self._export, self._values)
        else:
            preview = preview_values(now.ledger, member, self._values, self._round.first_day)
        if not preview.rounds:
            return self._nothing_due(now, member)
        self._preview, count = preview, len(preview.rounds)
        blocks: list[Block] = [_facts(study, each, bool(self._export)) for each in preview.rounds]
        blocks.append(
            Text(
                "Your true values stay here. This device adds random noise first, so any answer in the "
                "report may be false. A sent report cannot be changed.",
                "notice",
            )
        )
        send = Button(
            "Send my report" if count == 1 else f"Send {count} reports",
            "send",
            look="primary",
            doing="Sending…",
        )
        return Screen("Check before you send", blocks, [send], back=back_to("values" if asked else "source"))

    def send(self, now: Occasion, member: Membership) -> Exchange[Screen]:
        assert self._preview
        results = yield from reporting.send(now.ledger, member, self._preview)
        self._preview, self._export, self._values, self._picked = None, None, {}, self._new_pick()
        unsent = [each for each in results if each.outcome not in (Outcome.SENT, Outcome.QUEUED)]
        news = unsent and (_NOT_DUE if unsent[0].outcome is Outcome.ALREADY_REPORTED else unsent[0].reason)
        sent = sum(each.outcome is Outcome.SENT for each in results)
        return overview(now, now.ledger.member(member.key), news or "", sent)

    def _asked(self, study: Study) -> list[Attribute]:
        return [each for each in study.attributes if not self._export or each not in measured(study)]

    def _nothing_due(self, now: Occasion, member: Membership) -> Screen:
        due = in_state(status(now.ledger, member), "due")
        if not (due and due[0].last_day and self._export and self._export.made_on):
            return overview(now, member, _NOT_DUE)
        made, last = date_wording(self._export.made_on), date_wording(due[0].last_day)
        advice = (
            f"That file is too old, so nothing was sent. It was made on {made}, and this report needs one "
            f"made after {last}. Export it again, or go back and type your numbers."
        )
        return picking(Text(advice, "notice problem"))


def _facts(study: Study, preview: RoundPreview, from_export: bool) -> Facts:
    rows = [_row(*pair) for pair in zip(study.attributes, preview.answers, strict=True)]
    if from_export:
        days = ", ".join(f"{day.day}\N{NO-BREAK SPACE}{day:%b}" for day in preview.days)
        rows.append(("Days used", str(len(preview.days)), days or "The file has nothing for these dates."))
    return Facts(rows, wording.period(preview.first_day, preview.last_day))


def _row(attribute: Attribute, answer: TrueValue) -> tuple[str, str, str]:
    if not answer.value:
        return answer.title, "No value", "" if answer.category == MISSING else "One is drawn at random."
    if attribute.choices:
        return answer.title, answer.category, ""
    if not attribute.has_categories:
        return answer.title, answer.value, f"Counted as {answer.category}"
    return answer.title, category_wording(attribute, answer.category), f"Your number: {answer.value}"

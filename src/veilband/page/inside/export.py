"""Picking an export and reading it, with the questions that a file may leave open."""

from __future__ import annotations

import datetime as dt
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from veilband.errors import DataError
from veilband.page.inside.occasion import Occasion
from veilband.page.inside.screens import (
    Block,
    Button,
    Details,
    Entry,
    Heading,
    Option,
    Options,
    Picker,
    Points,
    Screen,
    Text,
    back_to,
)
from veilband.progress import Progress
from veilband.sources.exports.directions import DIRECTIONS

if TYPE_CHECKING:
    from veilband.sources.exports.read import Export

READING = "Reading your file, on this device. A large one can take a few minutes. To stop, reload the page."

_ADVICE = "Nothing was sent. Choose the whole file as your app gave it, export it again, or go back and type."


def picking(*problem: Block) -> Screen:
    blocks = [
        *problem,
        Text("It is read on this device, and never uploaded. If it came in parts, choose them all."),
        Picker(Button("Choose the file", "pick", doing=READING)),
        Heading("How to get the file"),
        *(Details(vendor, [Points(steps, numbered=True)]) for vendor, steps in DIRECTIONS.items()),
    ]
    return Screen("Choose your health file", blocks, back=back_to("method"))


class PickedExport:
    """The files that the browser has mounted in a folder."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._choices: dict[str, Any] = {}
        self._export: Export | None = None

    def read(self, now: Occasion) -> Export | Screen:
        """The export with its date, or the screen that must come first."""
        # The readers bring NumPy, which a visit should not wait for at its start.
        from veilband.sources.exports.choices import ChoiceNeeded
        from veilband.sources.exports.read import load_export

        self._choices |= {name: now.fields[name] for name in ("person", "date_order") if now.fields.get(name)}
        files = list(self._folder.iterdir())
        try:
            self._export = self._export or load_export(
                files[0] if len(files) == 1 else self._folder,
                progress=self._progress,
                **self._choices,
            )
        except ChoiceNeeded as needed:
            options = [Option(answer, answer) for answer in needed.answers]
            return _question(Options(needed.option, needed.question, options=options), READING)
        except DataError as error:
            return _unusable(
                str(error).replace(f"{self._folder}/", "").replace(str(self._folder), "Your choice")
            )
        except (OSError, MemoryError):
            return _unusable(
                "This browser could not read all of the file. A computer may manage a larger one."
            )
        if self._export.made_on:
            return self._export
        with suppress(ValueError):
            if (made_on := dt.date.fromisoformat(now.fields.get("made_on", ""))) <= now.ledger.today:
                return replace(self._export, made_on=made_on)
        hint = "The file does not say. If it holds only some dates, give the day after the last of them."
        error_text = "Give a date that is not in the future." if "made_on" in now.fields else ""
        return _question(
            Entry("made_on", "On which day did you export it?", hint, error=error_text, kind="date")
        )


def _unusable(message: str) -> Screen:
    """A reader's message starts with the cause. What follows is for those who want it."""
    cause, _, rest = message.partition(". ")
    notice = Text(f"{cause.removesuffix('.')}. {_ADVICE}", "notice problem")
    return picking(notice, Details("More about this", [Text(rest)])) if rest else picking(notice)


def _question(field: Block, doing: str = "One moment…") -> Screen:
    buttons = [Button("Continue", "read", look="primary", doing=doing)]
    return Screen("One question about your file", [field], buttons, back=back_to("source"))

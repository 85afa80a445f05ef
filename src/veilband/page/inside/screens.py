"""What a screen is made of. The page draws these, and shows every string as plain text."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct


class Block(Struct, frozen=True, tag=True):
    pass


class Button(Block, frozen=True):
    label: str
    action: str
    look: Literal["", "primary", "plain", "danger", "back"] = ""
    """Enter presses the primary one."""
    doing: str = "One moment…"
    """Shown while its action runs."""


class Text(Block, frozen=True):
    text: str
    look: Literal["", "quiet", "notice", "notice wait", "notice problem"] = ""


class Heading(Block, frozen=True):
    text: str


class Points(Block, frozen=True):
    items: Sequence[str]
    numbered: bool = False


class Facts(Block, frozen=True):
    rows: Sequence[tuple[str, str, str]]
    """Each has a label, a value and a note."""
    title: str = ""


class Details(Block, frozen=True):
    summary: str
    blocks: Sequence[Block]


class Meter(Block, frozen=True):
    label: str
    fraction: float


class Field(Block, frozen=True):
    name: str
    label: str
    hint: str = ""
    value: str = ""
    error: str = ""


class Entry(Field, frozen=True):
    kind: Literal["number", "date", "text"] = "text"
    unit: str = ""


class Option(Struct, frozen=True):
    value: str
    label: str
    text: str = ""
    tag: str = ""


class Options(Field, frozen=True):
    options: Sequence[Option] = ()


class Picker(Block, frozen=True):
    """Choosing files presses the button."""

    button: Button


class Screen(Struct, frozen=True):
    title: str
    blocks: Sequence[Block]
    buttons: Sequence[Button] = ()
    """They follow the blocks."""
    study: str = ""
    stage: tuple[int, int] | None = None
    """Which step this is, and of how many."""
    mark: Literal["", "done", "wait", "problem"] = ""
    back: Button | None = None
    when_online: Button | None = None
    """Pressed when the connection returns."""
    download: tuple[str, str] | None = None
    """The name and text of a calendar file to save."""


def back_to(action: str) -> Button:
    return Button("Back", action, look="back")

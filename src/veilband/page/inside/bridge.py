"""Python's end of the worker. It runs a visit's exchanges a step at a time, with JSON each way."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from veilband.page.inside.screens import Screen
from veilband.page.inside.visit import Press, Visit
from veilband.progress import Progress
from veilband.protocol.exchanges import Exchange, Pause, Reply, Request, Unreachable


class Answered(Struct):
    status: int
    body: str
    retry_after: str


class Resume(Struct, tag=True):
    reply: Answered | Literal["failed", "late"] | None
    """None after a pause."""


class Post(Struct):
    url: str
    body: str
    credential: str | None
    most_bytes: int


class Step(Struct):
    """What the page does next, in this order."""

    save: str | None
    services: list[str]
    """Once they are known, the only origins that the page may call."""
    post: Post | None = None
    pause: float | None = None
    screen: Screen | None = None


class Bridge:
    _exchange: Exchange[Screen]
    _waiting_for: Request | Pause

    def __init__(self, picked: str, progress: Progress) -> None:
        self._visit = Visit(Path(picked), progress)
        self._narrowed = False

    def answer(self, text: str) -> str:
        try:
            self._waiting_for = wanted = self._advance(msgspec.json.decode(text, type=Press | Resume))
        except StopIteration as end:
            wanted = end.value
        step = Step(self._visit.saved.changes(), [] if self._narrowed else self._visit.origins)
        self._narrowed = bool(self._visit.origins)
        if isinstance(wanted, Request):
            step.post = Post(
                wanted.url + wanted.path, wanted.body.decode(), wanted.credential, wanted.most_bytes
            )
        elif isinstance(wanted, Pause):
            step.pause = wanted.seconds
        else:
            step.screen = wanted
        return msgspec.json.encode(step).decode()

    def _advance(self, message: Press | Resume) -> Request | Pause:
        if isinstance(message, Press):
            self._exchange = self._visit.press(message)
        elif isinstance(reply := message.reply, Answered):
            return self._exchange.send(Reply(reply.status, reply.body.encode(), reply.retry_after))
        elif isinstance(self._waiting_for, Request):
            failure = Unreachable(f"{self._waiting_for.url} gave no answer.", retry=reply != "late")
            return self._exchange.throw(failure)
        return next(self._exchange)

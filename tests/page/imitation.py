"""The page's Python, driven as page.js drives it but without a browser, for the many screens and errors."""

import json
import shutil
from dataclasses import dataclass, field

from veilband.page.inside.bridge import Bridge
from veilband.protocol.client import Client
from veilband.protocol.exchanges import Request, Unreachable


@dataclass
class Storage:
    """What the tabs of one browser share."""

    saved: str = ""
    offline: bool = False
    sent: list = field(default_factory=list)


class Imitation:
    def __init__(self, folder, today, storage=None):
        self.picked, self.today, self.storage = folder / "picked", today, storage or Storage()

    def open(self, url):
        self._url, self._bridge = url, Bridge(str(self.picked), lambda done, total: None)
        return self._act("open", {})

    def press(self, label, **filled):
        """The next screen's title. Fields are given by the first word of their label, or by name."""
        parts = list(_parts(self.screen))
        [action] = {part["action"] for part in parts if part["type"] == "Button" and part["label"] == label}
        fields = {
            part["name"]: filled.get(part["name"], filled.get(part["label"].split()[0], part["value"]))
            for part in parts
            if part["type"] in ("Entry", "Options")
        }
        return self._act(action, {name: value for name, value in fields.items() if value is not None})

    def pick(self, *paths):
        shutil.rmtree(self.picked, ignore_errors=True)
        self.picked.mkdir()
        for path in paths:
            shutil.copy(path, self.picked)
        return self.press("Choose the file")

    def text(self):
        return json.dumps(self.screen, ensure_ascii=False).replace("\N{NO-BREAK SPACE}", " ")

    def _act(self, action, fields):
        message = {"type": "Press", "action": action, "fields": fields, "url": self._url}
        message |= {"today": self.today.timetuple()[:3], "saved": self.storage.saved}
        while True:
            step = json.loads(self._bridge.answer(json.dumps(message)))
            self.storage.saved = step["save"] or self.storage.saved
            if step["screen"]:
                self.screen = step["screen"]
                return self.screen["title"]
            message = {"type": "Resume", "reply": step["post"] and self._post(**step["post"])}

    def _post(self, url, body, credential, most_bytes):
        if self.storage.offline:
            return "failed"
        self.storage.sent.append((url, json.loads(body)))
        try:
            reply = Client().send(Request(url, "", body.encode(), credential, most_bytes))
        except Unreachable:
            return "failed"
        return {"status": reply.status, "body": reply.body.decode(), "retry_after": reply.retry_after}


def _parts(value):
    if isinstance(value, dict) and "type" in value:
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _parts(child)

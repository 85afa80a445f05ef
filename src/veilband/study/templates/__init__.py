"""Commented studies to start from: one frame, filled with a topic's attributes or a table's."""

import json
from datetime import date, timedelta
from importlib.resources import files
from string import Template


def template_text(topic: str, today: date) -> str:
    """The study file for "activity", "sleep" or "heart"."""
    return study_text(topic, _read(f"{topic}.toml"), today)


def study_text(name: str, attributes: str, today: date, single: bool = False) -> str:
    """A study file around the TOML of its attributes. A `single` one needs `lowest_weight` to have levels."""
    return Template(_read("frame.txt")).substitute(
        name=toml_value(name),
        attributes=attributes.strip(),
        optional="" if single else "# ",
        start=today,
        end=today + timedelta(weeks=12, days=-1),
    )


def toml_value(value: object) -> str:
    """Text, a number or a list of them, all of which TOML spells as JSON does."""
    return json.dumps(value, ensure_ascii=False)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")

"""The fields in which a participant types values, and reading them back."""

from collections.abc import Mapping, Sequence

from veilband.device.values import checked_value, measured
from veilband.errors import DataError
from veilband.page.inside.screens import Entry, Field, Option, Options
from veilband.sources.exports.days import HIGHEST
from veilband.study import MISSING, Attribute, Study
from veilband.study.attribute import match_key

_HINTS = {"sleep_minutes": "In minutes: 7 hours is 420. "}


def read(study: Study, asked: Sequence[Attribute], fields: Mapping[str, str]) -> dict[str, str]:
    """What is filled in, by attribute."""
    return {each.name: fields.get(_field_name(study, each), "").strip() for each in asked}


def fields_for(
    study: Study, asked: Sequence[Attribute], values: Mapping[str, str], check: bool
) -> list[Field]:
    """With `check`, each field whose value fits no category says so."""
    return [_field(study, each, values.get(each.name, ""), check) for each in asked]


def _field(study: Study, attribute: Attribute, value: str, check: bool) -> Field:
    name, wrong = _field_name(study, attribute), check and not _fits(attribute, value)
    if attribute.choices:
        options = [Option(str(choice), str(choice)) for choice in attribute.choices]
        options += [] if attribute.required else [Option(MISSING, "Prefer not to say")]
        return Options(name, attribute.title, "", value, "Choose one of these." if wrong else "", options)
    hint, limits = "Leave it empty if you do not know.", ""
    if attribute in measured(study):
        measure = match_key(attribute.name)
        daily = "Your average for a day. " if study.rounds and study.rounds.every != "day" else ""
        hint, limits = f"{daily}{_HINTS.get(measure, '')}{hint}", f" from 0 to {HIGHEST[measure]}"
    error = f"Type a number{limits} in digits only, such as 72 or 72.5." if wrong else ""
    return Entry(name, attribute.title, hint, value, error, "number", attribute.unit)


def _field_name(study: Study, attribute: Attribute) -> str:
    # Not the attribute's own name, which could hide a property of the form.
    return f"value-{study.position(attribute.name)}"


def _fits(attribute: Attribute, value: str) -> bool:
    try:
        checked_value(attribute, value)
    except DataError:
        return False
    return True

"""Checking the values that a wearer or an app gives.

Whether a report is sent is visible, so a lack of records must never be an error. A required attribute that
is measured and has no value gets a uniformly drawn category.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from veilband.errors import DataError
from veilband.sources.exports.days import HIGHEST, MEASURES, is_possible
from veilband.study import Attribute, Study
from veilband.study.attribute import match_key
from veilband.text import quoted


def measured(study: Study) -> tuple[Attribute, ...]:
    """The attributes that an export can feed."""
    return tuple(filter(_is_measure, study.attributes))


def checked_values(study: Study, values: Mapping[str, object]) -> dict[str, object]:
    """A value for each attribute, by its exact name, and None where there is none."""
    given = study.by_position(values)
    for at, attribute in enumerate(study.attributes):
        # Leaving out any other required attribute is a mistake in the call, and not a gap in the records.
        if at not in given and not _is_measure(attribute):
            attribute.code(None)
    return {each.name: checked_value(each, given.get(at)) for at, each in enumerate(study.attributes)}


def checked_value(attribute: Attribute, value: object) -> object:
    """The value if it fits, or None if it stands for no value."""
    if attribute.choices:
        return value if attribute.code(value) < len(attribute.choices) else None
    if math.isnan(number := replace(attribute, required=False).number(value)):
        return None
    measure, is_band = match_key(attribute.name), match_key(str(value)) in attribute.categories
    if measure in MEASURES and not is_band and not is_possible(measure, number):
        raise DataError(
            f"{quoted(attribute.name)} cannot be {quoted(value)}. "
            f"Give a number from 0 to {HIGHEST[measure]}, or no value."
        )
    return value


def _is_measure(attribute: Attribute) -> bool:
    return match_key(attribute.name) in MEASURES and not attribute.choices

"""The study file's keys, checked strictly. A device checks the study that it is offered by the same rules."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from fractions import Fraction
from itertools import pairwise
from typing import Any, TypeVar, get_args

from veilband.errors import StudyError
from veilband.study import limits
from veilband.study.attribute import MISSING, Attribute, match_key
from veilband.study.rounds import Period, Rounds
from veilband.text import quoted, suggestion

WEIGHT_SLACK = 1e-9

_FRACTION = re.compile(r"\d{1,20}\s*/\s*\d{1,20}|\d{0,20}\.?\d{1,25}(e-?\d{1,2})?", re.ASCII | re.IGNORECASE)
_PROJECTION_KEYS = ("rows", "seed")
_OPTIONAL_KEYS = ("mechanism", "expected_users", "levels", "crosstabs", "rounds", *_PROJECTION_KEYS)
_YEARS = (1970, 2200)

_Word = TypeVar("_Word", bound=str)


def parse_fraction(value: object) -> Fraction | None:
    """A non-negative number or text such as "1/3", exactly as it is written."""
    with suppress(ValueError, ZeroDivisionError):
        if _FRACTION.fullmatch(text := str(value).strip()):
            return Fraction("".join(text.split()))
    return None


def read_document(document: object) -> dict[str, Any]:
    """The fields of a `Study`."""
    keys = _table(document, "the study", ("name", "epsilon", "attributes"), _OPTIONAL_KEYS)
    mechanism = _choice(keys.get("mechanism", "subset"), "mechanism", ("subset", "projection"))
    for key in _PROJECTION_KEYS:
        if key in keys and mechanism != "projection":
            raise StudyError(f'{key} is only for mechanism = "projection". Remove it, or set the mechanism.')
    epsilon = _number(keys["epsilon"], "epsilon")
    if not limits.EPSILON[0] <= epsilon <= limits.EPSILON[1]:
        raise _wrong("epsilon", "from {} to {}".format(*limits.EPSILON), keys["epsilon"])
    entries = _list(keys["attributes"], "attributes", 1, limits.ATTRIBUTES)
    attributes = tuple(_attribute(entry, number) for number, entry in enumerate(entries, 1))
    _distinct((match_key(attribute.name) for attribute in attributes), "the attribute name")
    users, rows, seed = (keys.get(key) for key in ("expected_users", "rows", "seed"))
    return {
        "name": _name(keys["name"], "name"),
        "epsilon": epsilon,
        "mechanism": mechanism,
        "attributes": attributes,
        "levels": _levels(keys.get("levels"), len(attributes)),
        "crosstabs": _crosstabs(keys.get("crosstabs", []), attributes),
        "rounds": _rounds(keys["rounds"]) if "rounds" in keys else None,
        "expected_users": None
        if users is None
        else _whole(users, "expected_users", 1, limits.EXPECTED_USERS),
        "rows": None if rows is None else _whole(rows, "rows", 1, limits.PROJECTION_ROWS),
        "seed": None if seed is None else _name(seed, "seed"),
    }


def write_document(fields: Mapping[str, Any]) -> dict[str, object]:
    """The inverse of `read_document`."""
    attributes, rounds = fields["attributes"], fields["rounds"]
    document = {key: fields[key] for key in ("name", "epsilon", *_OPTIONAL_KEYS)} | {
        "levels": [str(level) for level in fields["levels"]],
        "crosstabs": [[attributes[at].name for at in crosstab] for crosstab in fields["crosstabs"]],
        "rounds": rounds and vars(rounds) | {"start": str(rounds.start), "end": str(rounds.end)},
        "attributes": [
            {"name": each.name, "column": each.column, "required": each.required}
            | ({"edges": list(each.edges)} if each.edges else {"categories": list(each.choices)})
            for each in attributes
        ],
    }
    return {key: value for key, value in document.items() if value is not None}


def _attribute(entry: object, number: int) -> Attribute:
    name = entry.get("name") if isinstance(entry, Mapping) else None
    place = f"attribute {quoted(name) if isinstance(name, str) else number}"
    keys = _table(entry, place, ("name",), ("column", "edges", "categories", "required"))
    name = _name(name, f"the name of attribute {number}")
    required = keys.get("required", False)
    if not isinstance(required, bool):
        raise _wrong(f"required in {place}", "true or false", required)
    if ("edges" in keys) == ("categories" in keys):
        raise StudyError(f"{place} needs either edges or categories. Give exactly one of them.")
    attribute = Attribute(
        name=name,
        column=_name(keys.get("column", name), f"column in {place}"),
        edges=_edges(keys["edges"], place) if "edges" in keys else (),
        choices=_choices(keys["categories"], place, required) if "categories" in keys else (),
        required=required,
    )
    if not 2 <= attribute.size <= limits.CATEGORIES:
        wanted = f'from 2 to {limits.CATEGORIES}, counting "{MISSING}"'
        raise _wrong(f"the number of categories in {place}", wanted, attribute.size)
    return attribute


def _edges(value: object, place: str) -> tuple[float, ...]:
    entries = _list(value, f"edges in {place}", 1, limits.CATEGORIES - 1)
    edges = tuple(_number(entry, f"an edge in {place}") for entry in entries)
    for low, high in pairwise(edges):
        if low >= high:
            raise StudyError(f"edges in {place} must rise, but {high:g} follows {low:g}. Put them in order.")
    return edges


def _choices(value: object, place: str, required: bool) -> tuple[str | int, ...]:
    choices: list[str | int] = []
    for entry in _list(value, f"categories in {place}", 1, limits.CATEGORIES):
        if isinstance(entry, str):
            choices.append(_name(entry, f"a category in {place}"))
        elif type(entry) is int and abs(entry) < 2**53:
            choices.append(entry)
        else:
            raise _wrong(f"a category in {place}", "text or a whole number of at most 15 digits", entry)
    keys = [match_key(str(choice)) for choice in choices]
    _distinct(keys, f"in {place}, the category")
    if MISSING in keys and not required:
        raise StudyError(f'{place} gets a "{MISSING}" category by itself. Remove it, or set required = true.')
    return tuple(choices)


def _levels(value: object, attribute_count: int) -> tuple[Fraction, ...]:
    strictest = Fraction(1, attribute_count)
    if value is None:
        return (strictest, *(each for step in range(1, 21) if (each := Fraction(step, 20)) > strictest))
    levels = []
    for entry in _list(value, "levels", 1, limits.LEVELS):
        level = parse_fraction(entry)
        if level is None or not strictest - WEIGHT_SLACK <= level <= 1:
            wanted = f'a number or a fraction such as "2/3", from {strictest} (one over the attributes) to 1'
            raise _wrong("a level", wanted, entry)
        levels.append(strictest if level <= strictest + WEIGHT_SLACK else level)
    _distinct(levels, "the level")
    if len(levels := sorted({strictest, *levels})) > limits.LEVELS:
        raise _wrong("the number of levels", f"at most {limits.LEVELS}, counting {strictest}", len(levels))
    return tuple(levels)


def _crosstabs(value: object, attributes: Sequence[Attribute]) -> tuple[tuple[int, ...], ...]:
    names = [attribute.name for attribute in attributes]
    crosstabs = []
    for number, entry in enumerate(_list(value, "crosstabs", 0, limits.CROSSTABS), 1):
        place = f"cross-tab {number}"
        members = [_choice(name, f"an attribute in {place}", names) for name in _list(entry, place, 2, 12)]
        _distinct(members, f"in {place}, the attribute")
        crosstab = tuple(map(names.index, members))
        if (cells := math.prod(attributes[at].size for at in crosstab)) > limits.CELLS:
            raise _wrong(f"the number of cells in {place}", f"at most {limits.CELLS}", cells)
        crosstabs.append(crosstab)
    _distinct((" × ".join(names[at] for at in sorted(each)) for each in crosstabs), "the cross-tab")
    return tuple(crosstabs)


def _rounds(value: object) -> Rounds:
    keys = _table(value, "[rounds]", ("every", "start", "end"), ("per_device", "grace_days"))
    rounds = Rounds(
        every=_choice(keys["every"], "rounds.every", get_args(Period)),
        start=_date(keys["start"], "rounds.start"),
        end=_date(keys["end"], "rounds.end"),
        per_device=_whole(keys.get("per_device", Rounds.per_device), "rounds.per_device", 1, limits.ROUNDS),
        grace_days=_whole(
            keys.get("grace_days", Rounds.grace_days), "rounds.grace_days", 0, limits.GRACE_DAYS
        ),
    )
    if rounds.end < rounds.start:
        raise _wrong("rounds.end", f"on or after the start, {rounds.start}", rounds.end)
    if rounds.count > limits.ROUNDS:
        raise _wrong("the number of rounds", f"at most {limits.ROUNDS}", rounds.count)
    return rounds


def _table(value: object, place: str, needed: Sequence[str], optional: Sequence[str]) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise _wrong(place, "a table of keys", value)
    known = [*needed, *optional]
    for key in value:
        if key not in known:
            # In TOML, a key written below a [section] belongs to that section.
            misplaced = key in ("epsilon", *_OPTIONAL_KEYS)
            advice = "Move it above the first [section]." if misplaced else suggestion(key, known)
            raise StudyError(f"{place} has an unknown key {quoted(key)}. {advice}")
    for key in needed:
        if key not in value:
            raise StudyError(f"{place} lacks the key {quoted(key)}. Add it.")
    return value


def _list(value: object, place: str, least: int, most: int) -> Sequence[object]:
    if not isinstance(value, list | tuple):
        raise _wrong(place, "a list", value)
    if not least <= len(value) <= most:
        raise _wrong(f"the number of entries in {place}", f"from {least} to {most}", len(value))
    return value


def _name(value: object, place: str) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= limits.NAME_LENGTH:
        raise _wrong(place, f"text of 1 to {limits.NAME_LENGTH} characters", value)
    # Names appear in the consent text, which a line break or a change of direction could disguise.
    if not value.isprintable() and any(map(_is_control, value)):
        raise _wrong(place, "text without control characters", value)
    return value.strip()


def _is_control(char: str) -> bool:
    return unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(char) in (
        "LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI",
    )  # fmt: skip


def _choice(value: object, place: str, options: Sequence[_Word]) -> _Word:
    for option in options:
        if isinstance(value, str) and match_key(value) == match_key(option):
            return option
    raise StudyError(f"{place} cannot be {quoted(value)}. {suggestion(value, options)}")


def _number(value: object, place: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise _wrong(place, "a finite number, without quotes", value)
    return float(value)


def _whole(value: object, place: str, least: int, most: int) -> int:
    if not (number := _number(value, place)).is_integer() or not least <= number <= most:
        raise _wrong(place, f"a whole number from {least} to {most:,}", value)
    return int(number)


def _date(value: object, place: str) -> date:
    if isinstance(value, str):
        with suppress(ValueError):
            value = date.fromisoformat(value)
    if isinstance(value, datetime) or not isinstance(value, date) or not _YEARS[0] <= value.year <= _YEARS[1]:
        raise _wrong(place, "a date such as 2027-03-01, in the years {} to {}".format(*_YEARS), value)
    return value


def _distinct(values: Iterable[Hashable], what: str) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise StudyError(f"{what} {quoted(value)} appears twice. Keep one of them.")
        seen.add(value)


def _wrong(place: str, wanted: str, value: object) -> StudyError:
    return StudyError(f"{place} must be {wanted}, not {quoted(value)}.")

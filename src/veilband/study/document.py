"""The study file's keys, checked strictly. A device checks the study that it is offered by the same rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any, get_args

from veilband.errors import StudyError
from veilband.mechanisms import MECHANISMS, MOST_ROWS
from veilband.study import keys as check
from veilband.study import limits
from veilband.study.about import About
from veilband.study.attribute import MISSING, Attribute, match_key
from veilband.study.keys import parse_fraction, wrong
from veilband.study.rounds import Period, Rounds
from veilband.text import quoted

WEIGHT_SLACK = 1e-9

_OPTIONAL_KEYS = (
    "mechanism", "expected_users", "levels", "crosstabs", "rounds", "rows", "seed",
    "lowest_weight", "about", "groups",
)  # fmt: skip
_TOP_KEYS = ("epsilon", *_OPTIONAL_KEYS)
_GROUP_KEYS = ("column", "edges", "categories", "label", "unit")
_ATTRIBUTE_KEYS = (*_GROUP_KEYS, "required", "mean_range", "priority")
_VERSION_2_KEYS = {"lowest_weight", "about", "groups", "waves", "label", "unit", "mean_range", "priority"}


def read_document(document: object) -> dict[str, Any]:
    """The fields of a `Study`."""
    keys = check.table(document, "the study", ("name", "epsilon", "attributes"), _OPTIONAL_KEYS)
    mechanism = check.choice(keys.get("mechanism", "subset"), "mechanism", list(MECHANISMS))
    for other, entry in MECHANISMS.items():
        for key in entry.keys:
            if key in keys and key not in MECHANISMS[mechanism].keys:
                raise StudyError(f'{key} is only for mechanism = "{other}". Remove it, or set the mechanism.')
    entries = check.entries(keys["attributes"], "attributes", 1, limits.ATTRIBUTES)
    attributes = tuple(_attribute(entry, number) for number, entry in enumerate(entries, 1))
    check.distinct((match_key(attribute.name) for attribute in attributes), "the attribute name")

    def whole(key: str, most: int) -> int | None:
        return None if keys.get(key) is None else check.whole(keys[key], key, 1, most)

    return {
        "name": check.name(keys["name"], "name"),
        "epsilon": check.number(keys["epsilon"], "epsilon", limits.EPSILON),
        "mechanism": mechanism,
        "attributes": attributes,
        "levels": _levels(keys.get("levels"), _lowest_weight(keys.get("lowest_weight"), len(attributes))),
        "crosstabs": _crosstabs(keys.get("crosstabs", []), attributes),
        "rounds": _rounds(keys["rounds"]) if "rounds" in keys else None,
        "expected_users": whole("expected_users", limits.EXPECTED_USERS),
        "rows": whole("rows", MOST_ROWS),
        "seed": None if keys.get("seed") is None else check.name(keys["seed"], "seed"),
        "about": _about(keys.get("about", {})),
        "groups": _groups(keys.get("groups", []), attributes),
    }


def write_document(fields: Mapping[str, Any]) -> dict[str, object]:
    """The inverse of `read_document`. Keys that format version 1 lacks are written only if used."""
    attributes, rounds, lowest = fields["attributes"], fields["rounds"], fields["levels"][0]
    document = {key: fields.get(key) for key in ("name", *_TOP_KEYS)} | {
        "levels": [str(level) for level in fields["levels"]],
        "crosstabs": [[attributes[at].name for at in crosstab] for crosstab in fields["crosstabs"]],
        "rounds": rounds and _written_rounds(rounds),
        "lowest_weight": None if lowest * len(attributes) == 1 else str(lowest),
        "about": {key: text for key, text in vars(fields["about"]).items() if text} or None,
        "groups": [_written(group, _GROUP_KEYS) for group in fields["groups"]] or None,
        "attributes": [_written(attribute, _ATTRIBUTE_KEYS) for attribute in attributes],
    }
    return _present(document)


def version_of(document: Mapping[str, Any]) -> int:
    """The earliest version of the study file that has all the keys of a written document."""
    tables = (document, document.get("rounds", {}), *document["attributes"])
    return 1 if all(map(_VERSION_2_KEYS.isdisjoint, tables)) else 2


def _present(document: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in document.items() if value is not None}


def _written(attribute: Attribute, keys: Sequence[str]) -> dict[str, object]:
    document = {
        "name": attribute.name,
        "column": attribute.column,
        "required": attribute.required,
        "edges": list(attribute.edges) or None,
        "categories": list(attribute.choices) or None,
        "label": attribute.label or None,
        "unit": attribute.unit or None,
        "mean_range": attribute.mean_range and list(attribute.mean_range),
        "priority": None if attribute.priority == 1 else attribute.priority,
    }
    return _present({key: value for key, value in document.items() if key in ("name", *keys)})


def _written_rounds(rounds: Rounds) -> dict[str, object]:
    changes = {"start": str(rounds.start), "end": str(rounds.end), "waves": list(rounds.waves) or None}
    return _present(vars(rounds) | changes)


def _attribute(entry: object, number: int, kind: str = "attribute") -> Attribute:
    name = entry.get("name") if isinstance(entry, Mapping) else None
    place = f"{kind} {quoted(name) if isinstance(name, str) else number}"
    keys = check.table(
        entry, place, ("name",), _GROUP_KEYS if kind == "group" else _ATTRIBUTE_KEYS, _TOP_KEYS
    )
    name = check.name(name, f"the name of {kind} {number}")
    required = keys.get("required", kind == "group")
    if not isinstance(required, bool):
        raise wrong(f"required in {place}", "true or false", required)
    if "mean_range" in keys and "categories" in keys:
        raise StudyError(f"{place} has categories, which have no mean. Use edges, or remove mean_range.")
    if ("edges" in keys or "mean_range" in keys) == ("categories" in keys):
        raise StudyError(f"{place} needs either edges or categories. Give exactly one of them.")
    attribute = Attribute(
        name=name,
        column=check.name(keys.get("column", name), f"column in {place}"),
        edges=_rising(keys["edges"], f"edges in {place}", 1, limits.CATEGORIES - 1)
        if "edges" in keys
        else (),
        choices=_choices(keys["categories"], place, required) if "categories" in keys else (),
        required=required,
        label=check.name(keys["label"], f"label in {place}") if "label" in keys else "",
        unit=check.name(keys["unit"], f"unit in {place}") if "unit" in keys else "",
        mean_range=_mean_range(keys["mean_range"], place) if "mean_range" in keys else None,
        priority=check.number(keys.get("priority", 1), f"priority in {place}", limits.PRIORITY),
    )
    if attribute.has_categories and not 2 <= attribute.size <= limits.CATEGORIES:
        wanted = f"from 2 to {limits.CATEGORIES}" + f', counting "{MISSING}"' * (not required)
        raise wrong(f"the number of categories in {place}", wanted, attribute.size)
    return attribute


def _groups(value: object, attributes: Sequence[Attribute]) -> tuple[Attribute, ...]:
    entries = check.entries(value, "groups", 0, limits.GROUPS)
    groups = tuple(_attribute(entry, number, "group") for number, entry in enumerate(entries, 1))
    check.distinct((match_key(each.name) for each in (*attributes, *groups)), "the attribute or group name")
    if any(match_key(group.name) == "period" for group in groups):
        raise StudyError("A group cannot be called 'period', which names rounds and waves. Rename it.")
    if (strata := math.prod(group.size for group in groups)) > limits.STRATA:
        raise wrong("the number of combinations of groups", f"at most {limits.STRATA}", strata)
    return groups


def _about(value: object) -> About:
    keys = check.table(value, "[about]", (), tuple(vars(About())), _TOP_KEYS)
    return About(**{key: check.paragraph(text, f"about.{key}") for key, text in keys.items()})


def _rising(value: object, place: str, least: int, most: int) -> tuple[float, ...]:
    numbers = tuple(
        check.number(entry, f"each of the {place}") for entry in check.entries(value, place, least, most)
    )
    for low, high in pairwise(numbers):
        if low >= high:
            raise StudyError(f"{place} must rise, but {high:g} follows {low:g}. Put them in order.")
    return numbers


def _mean_range(value: object, place: str) -> tuple[float, float]:
    low, high = _rising(value, f"ends of mean_range in {place}", 2, 2)
    if not high - low >= 1 / limits.MEAN_RANGE or max(-low, high) > limits.MEAN_RANGE:
        wanted = f"within ±{limits.MEAN_RANGE:g}, and at least {1 / limits.MEAN_RANGE:g} wide"
        raise wrong(f"mean_range in {place}", wanted, value)
    return low, high


def _choices(value: object, place: str, required: bool) -> tuple[str | int, ...]:
    choices: list[str | int] = []
    for entry in check.entries(value, f"categories in {place}", 1, limits.CATEGORIES):
        if isinstance(entry, str):
            choices.append(check.name(entry, f"a category in {place}"))
        elif type(entry) is int and abs(entry) < 2**53:
            choices.append(entry)
        else:
            raise wrong(f"a category in {place}", "text or a whole number of at most 15 digits", entry)
    keys = [match_key(str(choice)) for choice in choices]
    check.distinct(keys, f"in {place}, the category")
    if MISSING in keys and not required:
        raise StudyError(f'{place} gets a "{MISSING}" category by itself. Remove it, or set required = true.')
    return tuple(choices)


def _lowest_weight(value: object, attribute_count: int) -> Fraction:
    default = Fraction(1, attribute_count)
    weight = default if value is None else parse_fraction(value)
    if weight is None or not limits.LOWEST_WEIGHT <= weight <= 1:
        wanted = f'a number or a fraction such as "1/2", from {limits.LOWEST_WEIGHT} to 1'
        raise wrong("lowest_weight", wanted, value)
    return default if abs(weight - default) <= WEIGHT_SLACK else weight


def _levels(value: object, strictest: Fraction) -> tuple[Fraction, ...]:
    if value is None:
        return (strictest, *(each for step in range(1, 21) if (each := Fraction(step, 20)) > strictest))
    return _listed_levels(tuple(map(str, check.entries(value, "levels", 1, limits.LEVELS))), strictest)


@lru_cache(maxsize=64)
def _listed_levels(entries: tuple[str, ...], strictest: Fraction) -> tuple[Fraction, ...]:
    """Cached, since every result reads its study again, and exact fractions are most of that work."""
    levels = []
    for entry in entries:
        level = parse_fraction(entry)
        if level is None or not strictest - WEIGHT_SLACK <= level <= 1:
            wanted = (
                f'a number or a fraction such as "2/3", from {strictest} '
                "(lowest_weight, which is one over the attributes unless you set it) to 1"
            )
            raise wrong("a level", wanted, entry)
        levels.append(strictest if level <= strictest + WEIGHT_SLACK else level)
    check.distinct(levels, "the level")
    if len(levels := sorted({strictest, *levels})) > limits.LEVELS:
        raise wrong("the number of levels", f"at most {limits.LEVELS}, counting {strictest}", len(levels))
    return tuple(levels)


def _crosstabs(value: object, attributes: Sequence[Attribute]) -> tuple[tuple[int, ...], ...]:
    names = [attribute.name for attribute in attributes]
    crosstabs = []
    for number, entry in enumerate(check.entries(value, "crosstabs", 0, limits.CROSSTABS), 1):
        place = f"cross-tab {number}"
        members = [
            check.choice(name, f"an attribute in {place}", names)
            for name in check.entries(entry, place, 2, 12)
        ]
        check.distinct(members, f"in {place}, the attribute")
        crosstab = tuple(map(names.index, members))
        for at in crosstab:
            if not attributes[at].has_categories:
                raise StudyError(f"{place} holds {quoted(names[at])}, which has only a mean. Give it edges.")
        if (cells := math.prod(attributes[at].size for at in crosstab)) > limits.CELLS:
            raise wrong(f"the number of cells in {place}", f"at most {limits.CELLS}", cells)
        crosstabs.append(crosstab)
    check.distinct((" × ".join(names[at] for at in sorted(each)) for each in crosstabs), "the cross-tab")
    return tuple(crosstabs)


def _rounds(value: object) -> Rounds:
    optional = ("per_device", "grace_days", "waves")
    keys = check.table(value, "[rounds]", ("every", "start", "end"), optional, _TOP_KEYS)
    rounds = Rounds(
        every=check.choice(keys["every"], "rounds.every", get_args(Period)),
        start=check.day(keys["start"], "rounds.start"),
        end=check.day(keys["end"], "rounds.end"),
        per_device=check.whole(keys.get("per_device", 1), "rounds.per_device", 1, limits.ROUNDS),
        grace_days=check.whole(
            keys.get("grace_days", Rounds.grace_days), "rounds.grace_days", 0, limits.GRACE_DAYS
        ),
    )
    if rounds.end < rounds.start:
        raise wrong("rounds.end", f"on or after the start, {rounds.start}", rounds.end)
    if "waves" in keys:
        offsets = _rising(keys["waves"], "rounds.waves", 1, limits.WAVES)
        waves = tuple(check.whole(offset, "a wave in rounds.waves", 0, limits.ROUNDS) for offset in offsets)
        if keys.get("per_device", len(waves)) != len(waves):
            raise StudyError("Every wave is reported, so rounds.waves sets per_device. Remove per_device.")
        rounds = replace(rounds, waves=waves, per_device=len(waves))
    if rounds.count > limits.ROUNDS:
        raise wrong("the number of rounds", f"at most {limits.ROUNDS}", rounds.count)
    return rounds

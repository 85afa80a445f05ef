"""The arguments of `Analyst.query`, as people give them, in the forms that a query holds."""

from collections.abc import Iterable
from datetime import date
from typing import get_args

from veilband.errors import DataError
from veilband.protocol.queries import Grouping
from veilband.study import Study
from veilband.study.attribute import match_key
from veilband.text import quoted, suggestion

Names = str | Iterable[str]
Day = date | str | None


def _each(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def attribute_names(study: Study, given: object) -> tuple[str, ...]:
    """The study's own names for attributes given one by one, or in one text with commas."""
    names = [name for each in _each(given) for name in _split(study, str(each))]
    return tuple(dict.fromkeys(study.attribute(name).name for name in names))


def _split(study: Study, text: str) -> list[str]:
    # A name may hold commas itself, so the longest run of parts that is a name wins.
    parts, known = text.split(","), {match_key(attribute.name) for attribute in study.attributes}
    most_parts, names = 1 + max(name.count(",") for name in known), []
    while parts:
        runs = range(min(most_parts, len(parts)), 1, -1)
        length = next((run for run in runs if match_key(",".join(parts[:run])) in known), 1)
        names.append(",".join(parts[:length]))
        del parts[:length]
    return names


def crosstab_names(study: Study, given: object) -> tuple[tuple[str, ...], ...]:
    groups = tuple(attribute_names(study, each) for each in _each(given))
    # A plain list of names is one cross-tab.
    return (sum(groups, ()),) if groups and all(len(group) == 1 for group in groups) else groups


def grouping(study: Study, by: object) -> Grouping:
    groupings: dict[str, Grouping] = {name: name for name in get_args(Grouping)}
    if study.rounds and study.rounds.waves:
        groupings["wave"] = "round"
    elif study.rounds and study.rounds.every == "day":
        groupings["day"] = "round"
    if (key := match_key(str(by))) not in groupings:
        raise DataError(f"This study cannot be grouped by {quoted(by)}. {suggestion(by, list(groupings))}")
    return groupings[key]

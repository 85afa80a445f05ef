"""From the arguments of `Analyst.query`, as people give them, to a query."""

from collections.abc import Iterable, Mapping
from datetime import date
from numbers import Real
from typing import get_args

from veilband.errors import DataError
from veilband.privacy.plan import PLAN_VERSION
from veilband.protocol.queries import Grouping, Query, categories_among
from veilband.study import Study
from veilband.study.attribute import match_key
from veilband.study.rounds import as_date
from veilband.text import quoted, suggestion

Names = str | Iterable[str]
Day = date | str | None


def query_from(
    study: Study,
    attributes: Names | None,
    crosstabs: str | Iterable[Names] | None,
    start: Day,
    end: Day,
    by: str,
    confidence: float,
    assume_independent: bool,
    among: Mapping[str, object] | None,
    figures: bool,
) -> Query:
    if not isinstance(confidence, Real):
        raise DataError(f"The confidence {quoted(confidence)} is not a number. Give one such as 0.95.")
    if assume_independent not in (True, False):
        raise DataError(f"assume_independent cannot be {quoted(assume_independent)}. Give True or False.")
    if not isinstance(among, Mapping | None):
        raise DataError(
            'Give `among` as categories by the names of their groups, such as {"arm": "control"}.'
        )
    return Query(
        attributes=None if attributes is None else _names(study, attributes),
        crosstabs=None if crosstabs is None else _crosstabs(study, crosstabs),
        start=None if start is None else as_date(start, "start"),
        end=None if end is None else as_date(end, "end"),
        by=_grouping(study, by),
        confidence=float(confidence),
        assume_independent=bool(assume_independent),
        among={name: tuple(categories) for name, categories in categories_among(among or {}, study).items()},
        tally=bool(figures),
        version=PLAN_VERSION,
    )


def _each(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _names(study: Study, given: object) -> tuple[str, ...]:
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


def _crosstabs(study: Study, given: object) -> tuple[tuple[str, ...], ...]:
    groups = tuple(_names(study, each) for each in _each(given))
    # A plain list of names is one cross-tab.
    return (sum(groups, ()),) if groups and all(len(group) == 1 for group in groups) else groups


def _grouping(study: Study, by: object) -> Grouping:
    groupings: dict[str, Grouping] = {name: name for name in get_args(Grouping)}
    if study.rounds and study.rounds.waves:
        groupings["wave"] = "round"
    elif study.rounds and study.rounds.every == "day":
        groupings["day"] = "round"
    if (key := match_key(str(by))) not in groupings:
        raise DataError(f"This study cannot be grouped by {quoted(by)}. {suggestion(by, list(groupings))}")
    return groupings[key]

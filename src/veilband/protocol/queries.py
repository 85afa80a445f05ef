"""A query, and what it selects from a study. Both the analyst and the collector check it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Literal

import msgspec

from veilband.errors import DataError
from veilband.study import Rounds, Study
from veilband.study.study import AttributeSet, checked_among
from veilband.text import listed, quoted

# Over all the periods of one answer. They bound its memory, its time and its length, from the study alone.
MOST_SHARES = 500_000
MOST_DISTRIBUTIONS = 25_000
MOST_BYTES = 80_000_000

_SHARE_BYTES = 130

Grouping = Literal["all", "round", "week", "month"]


class TooLarge(DataError):
    """The answer to a query would pass a limit."""


class Query(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An empty list asks for none. Leaving one out asks for all, unless the other list names something."""

    attributes: tuple[str, ...] | None = None
    crosstabs: tuple[tuple[str, ...], ...] | None = None
    start: date | None = None
    end: date | None = None
    """Inclusive. A round is taken whole if any of its days is in the range."""
    by: Grouping = "all"
    """A round belongs to the week or month of its first day. Weeks begin on the study's first day."""
    confidence: float = 0.95
    assume_independent: bool = False
    among: dict[str, str | tuple[str, ...]] = {}
    """Only the participants who, in each of these public groups, have the category or one from the list."""
    tally: bool = False
    """Send the counts behind the estimates too, as far as they fit."""
    version: int = 1
    """The newest format of study and answer that the analyst reads."""


@dataclass(frozen=True)
class Selection:
    attributes: tuple[int, ...]
    crosstabs: tuple[AttributeSet, ...]
    periods: tuple[range, ...]
    """The rounds that each period pools."""
    among: dict[str, list[str]]
    strata: list[int]


def select(query: Query, study: Study) -> Selection:
    """What a query asks of a study, in the study's order."""
    if not 0 < query.confidence < 1:
        raise DataError("The confidence must lie between 0 and 1. Give a number such as 0.95.")
    attributes, crosstabs = tuple(range(len(study.attributes))), study.crosstabs
    if query.attributes is not None or query.crosstabs:
        attributes = tuple(sorted({study.position(name) for name in query.attributes or ()}))
    if query.crosstabs is not None or query.attributes:
        named = {_crosstab(names, study) for names in query.crosstabs or ()}
        crosstabs = tuple(each for each in study.crosstabs if each in named)
    among = categories_among(query.among, study)
    periods = _periods(query, study.rounds)
    selection = Selection(attributes, crosstabs, periods, among, study.strata_among(among))
    _check_size(selection, study)
    return selection


def _check_size(selection: Selection, study: Study) -> None:
    label_bytes = [len(msgspec.json.encode(each.categories)) / each.size for each in study.attributes]
    targets = [*((at,) for at in selection.attributes), *selection.crosstabs]
    shares = length = 0.0
    for target in targets:
        # With the shares within rows and columns, a category has up to two shares and a cell up to five.
        own = study.cells(target) * (2 if len(target) == 1 else 5)
        shares += own
        length += own * (_SHARE_BYTES + sum(label_bytes[at] for at in target))
        # Each row or column also names its attributes.
        names = sum(len(study.attributes[at].name.encode()) for at in target)
        length += 4 * names * (1 + study.cells(target) // min(study.sizes[at] for at in target))
    for amount, most, unit in (
        (shares, MOST_SHARES, "shares"),
        (len(targets), MOST_DISTRIBUTIONS, "distributions"),
        (length, MOST_BYTES, "bytes"),
    ):
        if (total := round(amount * len(selection.periods))) > most:
            shorter = ", a shorter range of dates or longer periods" * (len(selection.periods) > 1)
            raise TooLarge(
                f"The answer would hold {total:,} {unit}, and the limit is {most:,}. "
                f"Name fewer attributes or cross-tabs{shorter}."
            )


def categories_among(given: Mapping[str, object] | None, study: Study) -> dict[str, list[str]]:
    """Groups and their categories, as the study spells and orders them."""
    named = {}
    for name, labels in checked_among(given).items():
        if (group := study.group(name)) in named:
            raise DataError(
                f"The group {quoted(group.name)} is named twice. Give its categories as one list."
            )
        named[group] = [group.categories[code] for code in sorted(group.categories_named(labels))]
    return {group.name: named[group] for group in study.groups if group in named}


def _crosstab(names: tuple[str, ...], study: Study) -> AttributeSet:
    positions = sorted(map(study.position, names))
    for group in study.crosstabs:
        if sorted(group) == positions:
            return group
    declared = [",".join(study.attributes[at].name for at in group) for group in study.crosstabs]
    advice = f"Choose from {listed(declared)}." if declared else "Cross-tabs are declared in the study file."
    raise DataError(f"The study has no cross-tab of {listed(names)}. {advice}")


def _periods(query: Query, rounds: Rounds | None) -> tuple[range, ...]:
    if rounds is None:
        if query.start or query.end or query.by in ("week", "month"):
            raise DataError("The study has no rounds, so its reports have no dates. Ask without dates.")
        return (range(1),)
    if rounds.waves:
        if query.start or query.end or query.by in ("week", "month"):
            raise DataError(
                "The study's waves count from each participant's joining, so its reports have no dates. "
                "Ask without dates, and group by round to see each wave."
            )
        waves = range(rounds.count)
        return (waves,) if query.by == "all" else tuple(waves[at : at + 1] for at in waves)
    if query.start and query.end and query.start > query.end:
        raise DataError(f"The range starts on {query.start}, after its end on {query.end}. Swap the dates.")
    first = rounds.containing(max(query.start or date.min, rounds.start))
    last = rounds.containing(min(query.end or date.max, rounds.end))
    if first is None or last is None:
        raise DataError(f"The study runs from {rounds.start} to {rounds.end}. Give dates that overlap it.")
    if query.by == "all":
        return (range(first, last + 1),)
    if query.by == "week" and rounds.every == "month":
        raise DataError("The study's rounds are months, which cannot be split into weeks. Group by month.")
    calendar = rounds if query.by == "round" else Rounds(query.by, rounds.start, rounds.end)
    runs = groupby(range(first, last + 1), lambda number: calendar.containing(rounds.first_day(number)))
    return tuple(range(run[0], run[-1] + 1) for run in (list(numbers) for _, numbers in runs))

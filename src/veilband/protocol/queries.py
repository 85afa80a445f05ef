"""A query, and what it selects from a study. Both the analyst and the collector check it."""

from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Literal

import msgspec

from veilband.errors import DataError
from veilband.study import Rounds, Study
from veilband.study.study import AttributeSet
from veilband.text import listed

MOST_SHARES = 500_000
"""Over all the periods of one answer."""

Grouping = Literal["all", "round", "week", "month"]


class Query(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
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


@dataclass(frozen=True)
class Selection:
    attributes: tuple[int, ...]
    crosstabs: tuple[AttributeSet, ...]
    periods: tuple[range, ...]
    """The rounds that each period pools."""


def select(query: Query, study: Study) -> Selection:
    """What a query asks of a study, in the study's order."""
    if not 0 < query.confidence < 1:
        raise DataError("The confidence must lie between 0 and 1. Give a number such as 0.95.")
    attributes, crosstabs = tuple(range(len(study.attributes))), study.crosstabs
    if query.attributes is not None or query.crosstabs:
        attributes = tuple(sorted({study.position(name) for name in query.attributes or ()}))
    if query.crosstabs is not None or query.attributes:
        named = {_crosstab(names, study) for names in query.crosstabs or ()}
        crosstabs = tuple(group for group in study.crosstabs if group in named)
    periods = _periods(query, study.rounds)
    # With the shares within groups, a category has up to two shares and a cell up to five.
    shares = 2 * sum(study.sizes[position] for position in attributes) + 5 * sum(map(study.cells, crosstabs))
    if len(periods) > 1 and shares * len(periods) > MOST_SHARES:
        raise DataError(
            f"The answer would hold {shares * len(periods):,} shares, and the limit is {MOST_SHARES:,}. "
            "Name fewer attributes, a shorter range of dates or longer periods."
        )
    return Selection(attributes, crosstabs, periods)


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

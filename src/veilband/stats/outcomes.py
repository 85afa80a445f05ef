"""What a figure is the mean of: a number from 0 to 1 for each person, among some people."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from veilband.errors import DataError
from veilband.privacy.plan import Plan
from veilband.privacy.rounding import band_ends
from veilband.stats.variance import Floats
from veilband.study import Attribute, Study
from veilband.study.attribute import SCALE, match_key
from veilband.study.study import AttributeSet, checked_among
from veilband.text import listed, quoted, suggestion


@dataclass(frozen=True)
class Outcome:
    position: int
    """Of the attribute, or of its mean."""
    counted: frozenset[int] | None
    """The categories that count as 1. None for a mean, where each grid point counts as its place."""
    range: tuple[float, float]
    """What 0 and 1 stand for."""
    given: tuple[tuple[int, frozenset[int]], ...] = ()
    """Other attributes, each with the categories that a person must be in."""

    @property
    def target(self) -> AttributeSet:
        return (self.position, *(position for position, _ in self.given))

    def scores(self, plan: Plan, number: int) -> tuple[Floats, Floats]:
        """For each cell of a question: its value where it takes part in the figure, and 1 where it does."""
        study, asked, shape = plan.study, plan.questions[number].attributes, plan.shapes[number]
        codes = dict(zip(asked, np.indices(shape).reshape(len(shape), -1), strict=True))
        own, attribute = codes[self.position], study.attribute_at(self.position)
        missing = len(attribute.with_value)
        if self.counted is not None:
            # The share without a value can only be one of everybody.
            values = np.isin(own, list(self.counted)).astype(np.float64)
            members = (own < missing) | (missing in self.counted)
        elif (bands := codes.get(study.band_position(self.position))) is not None:
            low, high = band_ends(attribute).take(bands, axis=1) / SCALE
            values, members = low + (high - low) * own / own.max(), bands < missing
        else:
            grid = plan.questions[number].grid
            values, members = own / (grid - 1), own < grid
        for position, categories in self.given:
            members &= np.isin(codes[position], list(categories))
        return values * members, members.astype(np.float64)


def share_outcome(
    study: Study,
    position: int,
    *,
    at_least: object = None,
    below: object = None,
    categories: object = None,
    given: Mapping[int, object] | None = None,
) -> Outcome:
    """`at_least` and `below` together name the bands between them."""
    attribute = study.attributes[position]
    if not attribute.has_categories:
        raise DataError(f"{quoted(attribute.name)} has no bands, so it has no shares. Ask for its mean.")
    if (categories is None) == (at_least is None and below is None):
        ways = "at_least, below or categories" if attribute.edges else "categories"
        raise DataError(f"Say which share of {quoted(attribute.name)} you want, with {ways} alone.")
    if categories is not None:
        counted = attribute.categories_named(categories)
    else:
        first = 0 if at_least is None else _band_from(attribute, at_least)
        last = len(attribute.edges) + 1 if below is None else _band_from(attribute, below)
        if not (counted := set(range(first, last))):
            raise DataError(f"No value is at least {quoted(at_least)} and below {quoted(below)}. Swap them.")
    return Outcome(position, frozenset(counted), (0.0, 1.0), _conditions(study, position, given or {}))


def mean_outcome(study: Study, position: int, given: Mapping[int, object] | None = None) -> Outcome:
    attribute = study.attributes[position]
    if attribute.mean_range is None:
        raise DataError(
            f"The study has no mean of {quoted(attribute.name)}. A mean needs mean_range in the study file, "
            "before any report is made."
        )
    return Outcome(
        study.mean_position(position), None, attribute.mean_range, _conditions(study, position, given or {})
    )


def split_among(study: Study, among: Mapping[str, object] | None) -> tuple[list[int], dict[int, object]]:
    """The strata of the public groups that `among` names, and its categories of attributes by position."""
    groups, given = {}, {}
    names = [each.name for each in (*study.groups, *study.attributes)]
    keys = list(map(match_key, names))
    for name, labels in checked_among(among).items():
        if (key := match_key(str(name))) not in keys:
            raise DataError(f"The study has no group or attribute {quoted(name)}. {suggestion(name, names)}")
        if keys.index(key) < len(study.groups):
            groups[name] = labels
        else:
            given[study.position(name)] = labels
    return study.strata_among(groups), given


def _band_from(attribute: Attribute, edge: object) -> int:
    """The band that begins at an edge."""
    if not attribute.edges:
        raise DataError(
            f"{quoted(attribute.name)} has no edges. Name categories: {listed(attribute.categories)}."
        )
    if edge not in attribute.edges:
        edges = [int(each) if each.is_integer() else each for each in attribute.edges]
        raise DataError(
            f"{quoted(edge)} is not an edge of {quoted(attribute.name)}, and reports say nothing of values "
            f"within a band. Choose from {listed(edges)}."
        )
    return attribute.edges.index(edge) + 1


def _conditions(
    study: Study, position: int, given: Mapping[int, object]
) -> tuple[tuple[int, frozenset[int]], ...]:
    if given and (position in given or not any({position, *given} <= set(each) for each in study.crosstabs)):
        name, *others = (study.attributes[at].name for at in (position, *given))
        raise DataError(
            f"No cross-tab joins {quoted(name)} with {listed(others)}, so no report tells of both. "
            "Cross-tabs and public groups are declared in the study file, before any report is made."
        )
    return tuple((at, frozenset(study.attributes[at].categories_named(given[at]))) for at in sorted(given))

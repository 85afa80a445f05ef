"""A study: what is asked, of which budget, and when."""

from __future__ import annotations

import os
import secrets
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import SupportsFloat

from veilband.errors import DataError, StudyError
from veilband.mechanisms import MECHANISMS
from veilband.study import limits
from veilband.study.about import About
from veilband.study.attribute import OFF_SCALE, SCALE, Attribute, match_key
from veilband.study.document import WEIGHT_SLACK, read_document, write_document
from veilband.study.keys import parse_fraction
from veilband.study.rounds import Rounds
from veilband.text import quoted, suggestion

AttributeSet = tuple[int, ...]
"""Attributes by their positions in the study. In the cells of a set, the last one varies fastest.

Positions past the last attribute stand for the means, in the order of `Study.means`.
"""


@dataclass(frozen=True)
class Study:
    """A validated study. Make one with `load` or `from_document`."""

    name: str
    epsilon: float
    mechanism: str
    attributes: tuple[Attribute, ...]
    levels: tuple[Fraction, ...]
    crosstabs: tuple[AttributeSet, ...]
    rounds: Rounds | None
    expected_users: int | None
    rows: int | None
    seed: str | None
    about: About
    groups: tuple[Attribute, ...]
    """The public groups. One combination of their categories is a stratum."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Study:
        """Read a study's TOML file."""
        import tomllib

        try:
            with Path(path).open("rb") as file:
                content = file.read(limits.FILE_BYTES + 1)
            if len(content) > limits.FILE_BYTES:
                raise StudyError(f"a study file may hold at most {limits.FILE_BYTES // 2**20} MB.")
            return cls.from_document(tomllib.loads(content.decode("utf-8-sig")))
        except OSError as error:
            problem = f"{error.strerror}. Check the path, or start a study with `veilband new`."
        except UnicodeDecodeError:
            problem = "this is not UTF-8 text. Save the file as UTF-8."
        except RecursionError:
            problem = "this is nested too deeply to be a study."
        except ValueError as error:
            problem = f"this is not valid TOML: {error}. Correct that line."
        except StudyError as error:
            problem = str(error)
        raise StudyError(f"{path}: {problem}")

    @classmethod
    def from_document(cls, document: Mapping[str, object]) -> Study:
        """Validate a mapping with the keys of a study file."""
        return cls(**read_document(document))

    def to_document(self) -> dict[str, object]:
        """The study as JSON values, with every default spelled out so that its meaning cannot drift."""
        return write_document(vars(self))

    def changed(self, **keys: object) -> Study:
        """A validated copy with other values for some keys, such as `epsilon` or `mechanism`."""
        document = self.to_document()
        if keys.get("mechanism", self.mechanism) != self.mechanism:
            document = {key: document[key] for key in document if key not in MECHANISMS[self.mechanism].keys}
        if lowest := parse_fraction(keys.get("lowest_weight")):
            document["levels"] = [str(level) for level in sorted({lowest, *self.levels}) if level >= lowest]
        return Study.from_document(document | keys)

    @property
    def title(self) -> str:
        return self.about.title or self.name

    @property
    def lowest_weight(self) -> Fraction:
        return self.levels[0]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of categories of each attribute."""
        return tuple(attribute.size for attribute in self.attributes)

    @cached_property
    def targets(self) -> tuple[AttributeSet, ...]:
        """The distributions to estimate: each attribute that has categories, then each cross-tab."""
        return (*((at,) for at, each in enumerate(self.attributes) if each.has_categories), *self.crosstabs)

    @cached_property
    def means(self) -> tuple[int, ...]:
        """The positions of the attributes that have a mean."""
        return tuple(at for at, attribute in enumerate(self.attributes) if attribute.mean_range)

    @cached_property
    def mean_targets(self) -> tuple[AttributeSet, ...]:
        """Each mean alone, and then in its attribute's place in each cross-tab."""
        return tuple(
            tuple(self.mean_position(at) if at == position else at for at in target)
            for position in self.means
            for target in ((position,), *self.crosstabs)
            if position in target
        )

    @cached_property
    def code_bounds(self) -> tuple[int, ...]:
        """How many codes each position has."""
        return (*self.sizes, *(OFF_SCALE + (not self.attributes[at].required) for at in self.means))

    def shape(self, positions: AttributeSet, grid: int = 0) -> tuple[int, ...]:
        """The cells along each position, if a mean has `grid` points and then one cell for no value.

        Beside its own attribute, a mean has only its part of the points, which then span one band.
        """

        def size(position: int) -> int:
            if position < len(self.sizes):
                return self.sizes[position]
            attribute = self.attribute_at(position)
            if self.band_position(position) in positions:
                return 1 + max(1, (grid - 1) // (len(attribute.edges) + 1))
            return grid + (not attribute.required)

        return tuple(map(size, positions))

    def band_position(self, mean_position: int) -> int:
        """The inverse of `mean_position`."""
        return self.means[mean_position - len(self.attributes)]

    def mean_position(self, position: int) -> int:
        """The position that stands for an attribute's mean, in codes and in questions."""
        return len(self.attributes) + self.means.index(position)

    def holds_mean(self, positions: AttributeSet) -> bool:
        return max(positions) >= len(self.attributes)

    def attribute_at(self, position: int) -> Attribute:
        """The attribute at a position, or the one whose mean stands there."""
        return self.attributes[position if position < len(self.attributes) else self.band_position(position)]

    @property
    def strata(self) -> int:
        """How many combinations of public groups there are. Without groups, everyone is in stratum 0."""
        return prod(group.size for group in self.groups)

    def group(self, name: object) -> Attribute:
        for group in self.groups:
            if match_key(group.name) == match_key(str(name)):
                return group
        names = [group.name for group in self.groups]
        advice = suggestion(name, names) if names else "Public groups are declared in the study file."
        raise DataError(f"The study {quoted(self.name)} has no group {quoted(name)}. {advice}")

    def stratum(self, values: Mapping[str, object]) -> int:
        """A participant's stratum, from a value for each group's name. The last group varies fastest."""
        given, number = {self.group(name): value for name, value in values.items()}, 0
        for group in self.groups:
            number = number * group.size + group.code(given.get(group))
        return number

    def stratum_categories(self, stratum: int) -> dict[str, str]:
        """Each group's category in a stratum."""
        codes = self._stratum_codes[stratum]
        return {group.name: group.categories[code] for group, code in zip(self.groups, codes, strict=True)}

    def strata_among(self, among: Mapping[str, object]) -> list[int]:
        """The strata in which each named group has that category, or one from that list."""
        strata = list(range(self.strata))
        for name, labels in among.items():
            group = self.group(name)
            codes, at = group.categories_named(labels), self.groups.index(group)
            strata = [stratum for stratum in strata if self._stratum_codes[stratum][at] in codes]
        return strata

    @property
    def round_count(self) -> int:
        return self.rounds.count if self.rounds else 1

    @property
    def per_device(self) -> int:
        return self.rounds.per_device if self.rounds else 1

    @property
    def repeats(self) -> int:
        """How many reports a wearer sends who sends all that the study allows."""
        return min(self.per_device, self.round_count)

    def cells(self, positions: AttributeSet, grid: int = 0) -> int:
        return prod(self.shape(positions, grid))

    def position(self, name: str) -> int:
        """Where the attribute of that name stands."""
        if (position := self._positions.get(match_key(str(name)))) is None:
            names = [attribute.name for attribute in self.attributes]
            raise DataError(
                f"The study {quoted(self.name)} has no attribute {quoted(name)}. {suggestion(name, names)}"
            )
        return position

    def attribute(self, name: str) -> Attribute:
        return self.attributes[self.position(name)]

    def budget(self, level: int) -> Fraction:
        """A level's personal budget ε_i, exactly."""
        return self._budgets[level]

    @cached_property
    def weight_edges(self) -> tuple[float, ...]:
        """The least weight of each level, then the first weight that is too large."""
        return (*(float(level) - WEIGHT_SLACK for level in self.levels), 1 + WEIGHT_SLACK)

    def level_for(self, weight: SupportsFloat | str) -> int:
        """The level that a weight rounds down to. Text such as "1/2" is a weight too."""
        number = parse_fraction(weight)
        level = -1 if number is None else bisect_right(self.weight_edges, float(number)) - 1
        if not 0 <= level < len(self.levels):
            raise DataError(
                f"The weight {quoted(weight)} does not fit the study {quoted(self.name)}. "
                f"Give a number from {self.levels[0]} (the most private) to 1."
            )
        return level

    def by_position(self, values: Mapping[str, object]) -> dict[int, object]:
        """Values that were given by attribute name."""
        if not isinstance(values, Mapping):
            raise DataError('Give values by attribute name, such as {"steps": 8200}.')
        given: dict[int, object] = {}
        for name, value in values.items():
            if (position := self.position(name)) in given:
                raise DataError(f"The attribute {quoted(name)} is given twice. Give it once.")
            given[position] = value
        return given

    def codes(self, values: Mapping[str, object], draw_absent: bool = False) -> tuple[int, ...]:
        """One wearer's category codes and then scale codes, from values by attribute name.

        An attribute that is left out has no value. If it is required, that is an error, or with `draw_absent`
        it gets a uniformly drawn code.
        """
        given = self.by_position(values)
        drawn = [
            draw_absent and each.required and given.get(at) is None for at, each in enumerate(self.attributes)
        ]
        categories = (
            secrets.randbelow(each.size) if drawn[at] else each.code(given.get(at))
            for at, each in enumerate(self.attributes)
        )
        scales = (
            secrets.randbelow(SCALE + 1) if drawn[at] else self.attributes[at].scale_code(given.get(at))
            for at in self.means
        )
        return (*categories, *scales)

    @cached_property
    def _stratum_codes(self) -> list[tuple[int, ...]]:
        return list(product(*(range(group.size) for group in self.groups)))

    @cached_property
    def _budgets(self) -> tuple[Fraction, ...]:
        return tuple(level * Fraction(repr(self.epsilon)) for level in self.levels)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {match_key(attribute.name): at for at, attribute in enumerate(self.attributes)}


def checked_among(among: Mapping[str, object] | None) -> Mapping[str, object]:
    if not isinstance(among, Mapping | None):
        raise DataError('Give `among` as categories by name, such as {"arm": "control"}.')
    return among or {}

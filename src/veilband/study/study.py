"""A study: what is asked, of which budget, and when."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Literal, SupportsFloat

from veilband.errors import DataError, StudyError
from veilband.study import limits
from veilband.study.attribute import Attribute, match_key
from veilband.study.document import WEIGHT_SLACK, parse_fraction, read_document, write_document
from veilband.study.rounds import Rounds
from veilband.text import quoted, suggestion

Group = tuple[int, ...]
"""Attributes by their positions in the study. In a group's cells the last attribute varies fastest."""


@dataclass(frozen=True)
class Study:
    """A validated study. Make one with `load` or `from_document`."""

    name: str
    epsilon: float
    mechanism: Literal["subset", "projection"]
    attributes: tuple[Attribute, ...]
    levels: tuple[Fraction, ...]
    crosstabs: tuple[Group, ...]
    rounds: Rounds | None
    expected_users: int | None
    rows: int | None
    seed: str | None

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
        if keys.get("mechanism") == "subset":
            document = {key: value for key, value in document.items() if key not in ("rows", "seed")}
        return Study.from_document(document | keys)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of categories of each attribute."""
        return tuple(attribute.size for attribute in self.attributes)

    @property
    def targets(self) -> tuple[Group, ...]:
        """What the study estimates: each attribute, then each cross-tab."""
        return (*((position,) for position in range(len(self.attributes))), *self.crosstabs)

    @property
    def round_count(self) -> int:
        return self.rounds.count if self.rounds else 1

    @property
    def per_device(self) -> int:
        return self.rounds.per_device if self.rounds else 1

    def cells(self, group: Group) -> int:
        return prod(self.sizes[position] for position in group)

    def position(self, name: str) -> int:
        """Where the attribute of that name stands."""
        if (position := self._positions.get(match_key(str(name)))) is None:
            names = [attribute.name for attribute in self.attributes]
            raise DataError(
                f"The study {quoted(self.name)} has no attribute {quoted(name)}. {suggestion(name, names)}"
            )
        return position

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

    def codes(self, values: Mapping[str, object]) -> tuple[int, ...]:
        """One wearer's category codes, from values by attribute name. One left out has no value."""
        if not isinstance(values, Mapping):
            raise DataError('Give values by attribute name, such as {"steps": 8200}.')
        given: dict[int, object] = {}
        for name, value in values.items():
            if (position := self.position(name)) in given:
                raise DataError(f"The attribute {quoted(name)} is given twice. Give it once.")
            given[position] = value
        return tuple(attribute.code(given.get(at)) for at, attribute in enumerate(self.attributes))

    @cached_property
    def _budgets(self) -> tuple[Fraction, ...]:
        return tuple(level * Fraction(repr(self.epsilon)) for level in self.levels)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {match_key(attribute.name): at for at, attribute in enumerate(self.attributes)}

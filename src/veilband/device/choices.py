"""A study's levels as named privacy settings, and what each would cost a home."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import SupportsFloat

import msgspec

from veilband.device.spending import DEFAULT_CAP
from veilband.errors import DataError
from veilband.privacy.odds import best_guess
from veilband.study import Study
from veilband.study.attribute import match_key
from veilband.text import listed, quoted

Weight = SupportsFloat | str
"""A number, text such as "1/2", or the name of a setting."""

_MENUS = (
    ("Standard",),
    ("Most private", "Least private"),
    ("Most private", "Balanced", "Least private"),
    ("Most private", "More private", "Less private", "Least private"),
    ("Most private", "More private", "Balanced", "Less private", "Least private"),
)


class Choice(msgspec.Struct, frozen=True):
    level: int
    name: str
    meaning: str
    """How well the best guess could do, in everyday words."""
    suggested: bool
    allowed: bool
    """False if it would pass the home's cap."""
    weight: Fraction
    epsilon: Fraction
    """The personal budget ε_i, which one report spends."""
    total: Fraction
    """The most that the study can take, with what it has taken already."""


class Allowance(msgspec.Struct, frozen=True):
    """What a study has taken from a wearer and may still take, before a level is chosen."""

    study: Study
    reports: int
    """How many more reports it may have."""
    spent: Fraction = Fraction(0)
    elsewhere: Fraction = Fraction(0)
    """The total of the home's other studies."""
    cap: Fraction = DEFAULT_CAP
    kept: int | None = None
    """The level of a wearer who has joined before. No less strict one is on offer."""

    def total(self, level: int) -> Fraction:
        return self.spent + self.reports * self.study.budget(level)

    def fits(self, level: int) -> bool:
        return self.elsewhere + self.total(level) <= self.cap

    def menu(self) -> tuple[Choice, ...]:
        """The settings on offer, strictest first. The middle one is suggested, or the nearest that fits."""
        levels = list(_named_levels(self.study))
        middle = levels[(len(levels) - 1) // 2]
        if self.kept is not None:
            levels, middle = [*(level for level in levels if level < self.kept), self.kept], self.kept
        suggested = max((level for level in levels if level <= middle and self.fits(level)), default=None)
        return self.choices(levels, suggested)

    def choices(self, levels: Iterable[int], suggested: int | None = None) -> tuple[Choice, ...]:
        return tuple(
            Choice(
                level=level,
                name=setting_name(self.study, level),
                meaning=_meaning(self.total(level)),
                suggested=level == suggested,
                allowed=self.fits(level),
                weight=self.study.levels[level],
                epsilon=self.study.budget(level),
                total=self.total(level),
            )
            for level in levels
        )


def setting_name(study: Study, level: int) -> str:
    return _named_levels(study).get(level, "Custom")


def level_for(study: Study, weight: Weight) -> int:
    """The level that has this name, or that this weight rounds down to."""
    if isinstance(weight, str):
        names = _named_levels(study)
        for level, name in names.items():
            if match_key(name) == match_key(weight.replace("-", " ")):
                return level
        if weight[:1].isalpha():
            raise DataError(
                f"The study {quoted(study.name)} has no setting {quoted(weight)}. Choose from "
                f"{listed(list(names.values()))}, or give a weight from {study.levels[0]} to 1."
            )
    return study.level_for(weight)


def _named_levels(study: Study) -> dict[int, str]:
    """Every level, or five that are evenly spread if the study has more."""
    last = len(study.levels) - 1
    names = _MENUS[min(last, len(_MENUS) - 1)]
    return {at * last // max(len(names) - 1, 1): name for at, name in enumerate(names)}


def _meaning(total: Fraction) -> str:
    times = math.ceil(100 * best_guess(total))
    return (
        f"They guess right at most {times} times in 100."
        if times < 100
        else "They may nearly always guess right."
    )

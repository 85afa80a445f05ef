"""An attribute, and the rule that turns one value into its category code."""

import math
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from veilband.errors import DataError
from veilband.study.spelling import Spelling, readings
from veilband.text import listed, quoted, suggestion

MISSING = "missing"

SCALE_BITS = 24
SCALE = 1 << SCALE_BITS
"""For a mean, a value's place in its range is a whole number from 0 to this: its scale code."""
OFF_SCALE = SCALE + 1
"""The scale code of no value."""

# How spreadsheets, R, pandas, Stata and databases spell an empty cell. A declared category wins over these.
NO_VALUE = frozenset({"", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", MISSING})


def match_key(text: str) -> str:
    """The form in which names and categories are compared: case and outer spaces do not matter."""
    return unicodedata.normalize("NFC", text.strip().casefold())


@dataclass(frozen=True)
class Attribute:
    """One thing that a study asks about. It has `choices`, or else `edges`, a `mean_range` or both.

    A public group is described the same way, and is always required.
    """

    name: str
    column: str
    edges: tuple[float, ...] = ()
    choices: tuple[str | int, ...] = ()
    required: bool = False
    label: str = ""
    unit: str = ""
    mean_range: tuple[float, float] | None = None
    priority: float = 1.0

    @property
    def title(self) -> str:
        """What people call it."""
        return self.label or self.name

    @property
    def has_categories(self) -> bool:
        """False if only its mean is estimated. Its one band then holds every value."""
        return bool(self.edges or self.choices)

    @cached_property
    def with_value(self) -> tuple[str, ...]:
        """The labels of its categories, but for "missing"."""
        if self.edges:
            edges = [repr(edge).removesuffix(".0") for edge in self.edges]
            return f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges)), f">={edges[-1]}"
        return tuple(map(str, self.choices)) or ("any value",)

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """The label of each category. A category's code is its position here."""
        return self.with_value if self.required else (*self.with_value, MISSING)

    @property
    def size(self) -> int:
        return len(self.categories)

    def code(self, value: object, spelling: Spelling | None = None) -> int:
        """The category of one value. A value that fits none is an error, and never "missing"."""
        if not self.choices:
            number = self.number(value, spelling)
            return self.size - 1 if math.isnan(number) else bisect_right(self.edges, number)
        key = _key(value)
        if key in self._choice_codes:
            return self._choice_codes[key]
        if self._is_absent(key):
            return self.size - 1
        # A column with gaps holds 1 as 1.0, or as 1,0.
        numbers = readings(key).values() if isinstance(value, str) else [_real_number(value)]
        keys = {str(int(number)) for number in numbers if number.is_integer() and abs(number) < 2**53}
        keys.add({"false": "0", "true": "1"}.get(key, key))
        if len(found := keys & self._choice_codes.keys()) == 1:
            return self._choice_codes[found.pop()]
        raise self._misfit(value)

    def number(self, value: object, spelling: Spelling | None = None) -> float:
        """One value of a numeric attribute, or NaN for no value. `spelling` is that of its column."""
        key = _key(value)
        if self._is_absent(key):
            return math.nan
        if isinstance(value, str):
            large = max(map(abs, (*self.edges, *(self.mean_range or ())))) >= 1000
            number = (spelling or Spelling()).number(value, self._meaning, large)
        else:
            number = _real_number(value)
        if math.isnan(number := self._band_starts.get(key, number)):
            raise self._misfit(value)
        return number

    def scale_code(self, value: object) -> int:
        """The place of one value in `mean_range`, to which it is clipped."""
        return OFF_SCALE if math.isnan(number := self.number(value)) else self._meaning(number)[1]

    def categories_named(self, labels: object) -> set[int]:
        """The codes of one category or a list of them, named as results show them."""
        several = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
        if not (codes := set(map(self._category, several))):
            raise DataError(f"Name at least one category of {quoted(self.name)}: {listed(self.categories)}.")
        return codes

    def _category(self, label: object) -> int:
        for code, known in enumerate(self.categories):
            if match_key(known) == match_key(str(label)):
                return code
        with suppress(DataError):
            if self.choices and (code := self.code(label)) < len(self.choices):
                return code
        raise DataError(
            f"{quoted(self.name)} has no category {quoted(label)}. {suggestion(label, self.categories)}"
        )

    @cached_property
    def _choice_codes(self) -> dict[str, int]:
        return {match_key(str(choice)): code for code, choice in enumerate(self.choices)}

    @cached_property
    def _band_starts(self) -> dict[str, float]:
        """A band's own label stands for a number in it, unless a mean needs the number itself."""
        starts = () if self.mean_range else (math.nextafter(self.edges[0], -math.inf), *self.edges)
        return dict(zip(self.categories, starts, strict=False))

    def _meaning(self, number: float) -> tuple[int, int]:
        """A number's band, and its scale code if there is a mean."""
        low, high = self.mean_range or (0, math.inf)
        place = (min(max(number, low), high) - low) / (high - low)
        return bisect_right(self.edges, number), round(place * SCALE)

    def _is_absent(self, key: str) -> bool:
        if key in NO_VALUE and self.required:
            raise DataError(f"{quoted(self.name)} is required but has no value. {self._allowed}")
        return key in NO_VALUE

    def _misfit(self, value: object) -> DataError:
        return DataError(f"{quoted(value)} fits no category of {quoted(self.name)}. {self._allowed}")

    @property
    def _allowed(self) -> str:
        values = f"one of {listed(self.choices)}" if self.choices else "a finite number"
        return f"Give {values}{'' if self.required else ', or no value'}."


def _key(value: object) -> str:
    return "" if value is None else match_key(str(value))


def _real_number(value: object) -> float:
    """NaN unless it prints as a finite number. A narrow float counts as it is, not as it prints."""
    if "." not in (found := readings(str(value))):
        return math.nan
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)  # type: ignore[arg-type]
    return found["."]

"""An attribute, and the rule that turns one value into its category code."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from veilband.errors import DataError
from veilband.text import listed, quoted, suggestion

MISSING = "missing"

SCALE_BITS = 24
SCALE = 1 << SCALE_BITS
"""For a mean, a value's place in its range is a whole number from 0 to this: its scale code."""
OFF_SCALE = SCALE + 1
"""The scale code of no value."""

# How spreadsheets, R, pandas and databases spell an empty cell. A declared category wins over these.
NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", MISSING})

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)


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
    def categories(self) -> tuple[str, ...]:
        """The label of each category. A category's code is its position here."""
        if self.edges:
            edges = [repr(edge).removesuffix(".0") for edge in self.edges]
            labels = [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges))]
            labels.append(f">={edges[-1]}")
        else:
            labels = [str(choice) for choice in self.choices] or ["any value"]
        return tuple(labels) if self.required else (*labels, MISSING)

    @property
    def size(self) -> int:
        return len(self.categories)

    def code(self, value: object) -> int:
        """The category of one value. A value that fits none is an error, and never "missing"."""
        key = "" if value is None else match_key(str(value))
        if key in self._choice_codes:
            return self._choice_codes[key]
        if key in NO_VALUE:
            if self.required:
                raise DataError(f"{quoted(self.name)} is required but has no value. {self._allowed}")
            return self.size - 1
        if _NUMBER.fullmatch(key) and math.isfinite(number := _exact_number(value, key)):
            if not self.choices:
                return bisect_right(self.edges, number)
            # A column with gaps holds 1 as 1.0.
            key = str(int(number)) if number.is_integer() and abs(number) < 2**53 else key
        key = {"false": "0", "true": "1"}.get(key, key)
        if key in self._choice_codes:
            return self._choice_codes[key]
        raise DataError(f"{quoted(value)} fits no category of {quoted(self.name)}. {self._allowed}")

    def scale_code(self, value: object) -> int:
        """The place of one value in `mean_range`, to which it is clipped."""
        assert self.mean_range is not None
        if self.code(value) > len(self.edges):
            return OFF_SCALE
        low, high = self.mean_range
        number = _exact_number(value, match_key(str(value)))
        return round((min(max(number, low), high) - low) / (high - low) * SCALE)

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

    @property
    def _allowed(self) -> str:
        values = f"one of {listed(self.choices)}" if self.choices else "a finite number"
        return f"Give {values}{'' if self.required else ', or no value'}."


def _exact_number(value: object, spelling: str) -> float:
    # A narrow float prints shorter than it is, and whole columns are compared by their real values.
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)  # type: ignore[arg-type]
    return float(spelling)

"""An attribute, and the rule that turns one value into its category code."""

import math
import re
import unicodedata
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from veilband.errors import DataError
from veilband.text import listed, quoted

MISSING = "missing"

# How spreadsheets, R, pandas and databases spell an empty cell. A declared category wins over these.
NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", MISSING})

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)


def match_key(text: str) -> str:
    """The form in which names and categories are compared: case and outer spaces do not matter."""
    return unicodedata.normalize("NFC", text.strip().casefold())


@dataclass(frozen=True)
class Attribute:
    """One thing that a study asks about. It has either `edges` or `choices`."""

    name: str
    column: str
    edges: tuple[float, ...] = ()
    choices: tuple[str | int, ...] = ()
    required: bool = False

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """The label of each category. A category's code is its position here."""
        if self.edges:
            edges = [repr(edge).removesuffix(".0") for edge in self.edges]
            labels = [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges))]
            labels.append(f">={edges[-1]}")
        else:
            labels = [str(choice) for choice in self.choices]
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
            if self.edges:
                return bisect_right(self.edges, number)
            # A column with gaps holds 1 as 1.0.
            key = str(int(number)) if number.is_integer() and abs(number) < 2**53 else key
        key = {"false": "0", "true": "1"}.get(key, key)
        if key in self._choice_codes:
            return self._choice_codes[key]
        raise DataError(f"{quoted(value)} fits no category of {quoted(self.name)}. {self._allowed}")

    @cached_property
    def _choice_codes(self) -> dict[str, int]:
        return {match_key(str(choice)): code for code, choice in enumerate(self.choices)}

    @property
    def _allowed(self) -> str:
        values = "a finite number" if self.edges else f"one of {listed(self.choices)}"
        return f"Give {values}{'' if self.required else ', or no value'}."


def _exact_number(value: object, spelling: str) -> float:
    # A narrow float prints shorter than it is, and whole columns are compared by their real values.
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)  # type: ignore[arg-type]
    return float(spelling)

"""How one banded column spells its numbers."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.sources.numbers import ambiguous, readings
from veilband.study import Attribute
from veilband.text import quoted

_MARK_NAMES = {".": "point", ",": "comma"}
_BLANKS: dict[object, str] = dict.fromkeys(["", "NA", "N/A", "n/a", "null", "NULL", None], "nan")


@dataclass
class Spelling:
    """The first number that gives its decimal mark away settles the column.

    Until then 1.234 and 8,200 are read only if both readings fall in one band, or if `file_mark`
    (the mark that the rest of the file uses) and the size of the edges agree on one.
    """

    attribute: Attribute
    file_mark: str | None = None
    in_file: bool = False
    mark: str | None = None

    def settle(self, values: Iterable[object]) -> None:
        if self.mark is None:
            marked = (text for text in values if isinstance(text, str) and ("." in text or "," in text))
            self.mark = next((min(found) for found in map(readings, marked) if len(found) == 1), None)

    def value(self, text: str) -> str | float:
        """The number that a text spells, or else the text."""
        found = readings(text)
        if not found:
            return text
        if self.mark is None and len({self.attribute.code(number) for number in found.values()}) > 1:
            self.mark = self._likely_mark(text, sorted(found.values()))
        if self.mark is None:
            return next(iter(found.values()))
        if self.mark not in found:
            raise DataError(
                f"{quoted(text)} does not go with the decimal {_MARK_NAMES[self.mark]} of the numbers "
                "above it. Spell all numbers of the column in one way."
            )
        return found[self.mark]

    def plain_numbers(self, values: list[object]) -> NDArray[np.float64] | None:
        """A block of texts at once, with NaN for its gaps, if none needs a closer look."""
        with suppress(TypeError, ValueError):
            joined = "\0".join(map(_BLANKS.get, values, values))  # type: ignore[arg-type]
            doubtful = "." in joined and self.mark != "."
            if joined.isascii() and "_" not in joined and not doubtful:
                texts = (joined.replace(",", ".") if self.mark == "," else joined).split("\0")
                if len(texts) == len(values):
                    return np.fromiter(map(float, texts), np.float64, len(texts))
        return None

    def _likely_mark(self, text: str, numbers: list[float]) -> str:
        if not self.in_file and "." in text:
            return "."  # As Python reads it.
        large = max(map(abs, self.attribute.edges)) >= 1000
        if self.file_mark and (self.file_mark not in text) == large:
            return self.file_mark
        raise ambiguous(text, numbers)

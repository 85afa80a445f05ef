"""`Attribute.code` and `Attribute.scale_code` for whole blocks of one column."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.sources.tables.columns import Column, as_numbers, factorise
from veilband.study import Attribute
from veilband.study.attribute import OFF_SCALE, SCALE
from veilband.study.spelling import Spelling

Codes = NDArray[np.unsignedinteger]

# Up to this many edges, comparing with each is faster than a binary search.
_MOST_COMPARES = 200


class Coder:
    """Codes the blocks of one column in turn. A value that fits no category gets `attribute.size`."""

    def __init__(self, attribute: Attribute, decimal_mark: str | None) -> None:
        self.attribute = attribute
        self.spelling = Spelling(decimal_mark)
        self._code_type = np.min_scalar_type(attribute.size)
        self._cached = lru_cache(2**12, typed=True)(self._by_rule)

    def __call__(self, column: Column) -> list[Codes]:
        """The category codes, and then the scale codes if the attribute has a mean."""
        attribute = self.attribute
        if attribute.choices:
            values, indices = factorise(column)
            found = self._each(values)
            if values[-1] is not None and found == list(range(len(found))):
                return [indices.astype(self._code_type)]
            return [np.array(found, self._code_type).take(indices)]
        if (numbers := as_numbers(column)) is None:
            values, indices = factorise(column)
            numbers = self._numbers(values).take(indices)
        codes = bands(attribute.edges, numbers).astype(self._code_type, copy=False)
        if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
            # NaN is in the first band so far. Arithmetic, because gaps fall at random and masks branch.
            codes += np.isnan(numbers).view(np.uint8) * codes.dtype.type(len(attribute.with_value))
            codes[np.isinf(numbers)] = attribute.size
        return [codes, _scale_codes(numbers, *attribute.mean_range)] if attribute.mean_range else [codes]

    def _numbers(self, values: list[Any]) -> NDArray[np.float64]:
        self.spelling.settle(values)
        numbers = np.array(list(map(self.spelling.plain_number, values)))
        others = np.flatnonzero(np.isnan(numbers))
        numbers[others] = self._each([values[at] for at in others.tolist()])
        return numbers

    def _each(self, values: list[Any]) -> list[float]:
        try:
            return list(map(self._cached, values))
        except TypeError:  # Some value has no hash.
            return list(map(self._by_rule, values))

    def _by_rule(self, value: object) -> float:
        """The code of a choice, or else the number. Infinity stands for a number that fits no category."""
        attribute = self.attribute
        try:
            return attribute.code(value) if attribute.choices else attribute.number(value, self.spelling)
        except DataError:
            return attribute.size if attribute.choices else np.inf


def bands(edges: Sequence[float], numbers: NDArray[np.number]) -> Codes:
    """Count the edges at or below each number, as `bisect_right` does. NaN counts none."""
    floats = np.ascontiguousarray(numbers, np.float64)
    if len(edges) > _MOST_COMPARES:
        return np.searchsorted(edges, np.fmax(floats, -np.inf), "right").astype(np.uint16)
    found = np.zeros(len(floats), np.uint8)
    for edge in edges:
        found += (floats >= edge).view(np.uint8)
    return found


def _scale_codes(numbers: NDArray[np.number], low: float, high: float) -> Codes:
    places = np.asarray(numbers, np.float64).clip(low, high)
    places -= low
    places /= high - low
    places *= SCALE
    # `fmin` passes over NaN.
    codes: Codes = np.fmin(np.rint(places, out=places), OFF_SCALE, out=places).astype(np.uint32)
    return codes

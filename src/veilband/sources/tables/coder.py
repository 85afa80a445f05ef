"""`Attribute.code` for whole blocks of one column."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.sources.numbers import possible_numbers
from veilband.sources.tables.bands import bands
from veilband.sources.tables.columns import Column, as_numbers, factorise
from veilband.study import Attribute
from veilband.study.spelling import Spelling

Codes = NDArray[np.unsignedinteger]


class Coder:
    """Codes the blocks of one column in turn. A value that fits no category gets the code `misfit`."""

    def __init__(self, attribute: Attribute, decimal_mark: str | None) -> None:
        self.attribute = attribute
        self.misfit = attribute.size
        self._spelling = Spelling(decimal_mark)
        self._cached = lru_cache(2**12, typed=True)(self._code_or_misfit)

    def __call__(self, column: Column) -> Codes:
        if self.attribute.edges and (numbers := as_numbers(column)) is not None:
            return self._of_numbers(numbers)
        values, indices = factorise(column)
        codes = self._of_values(values)
        unchanged = values[-1] is not None and np.array_equal(codes, np.arange(len(codes)))
        return indices.astype(codes.dtype) if unchanged else codes.take(indices)

    def code(self, value: object) -> int:
        """One value's code, or the error that says why it has none."""
        if isinstance(value, str) and self.attribute.edges:
            number = self._spelling.number(value, self.attribute.edges)
            return self.attribute.code(value if number is None else number)
        try:
            return self.attribute.code(value)
        except DataError:
            # With decimal commas, the category 1 is saved as 1,0.
            if isinstance(value, str) and "," in value and len(found := possible_numbers(value, set())) == 1:
                with suppress(DataError):
                    return self.attribute.code(found[0])
            raise

    def _of_numbers(self, numbers: NDArray[Any]) -> Codes:
        codes = bands(self.attribute.edges, numbers)
        if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
            # NaN is in the first band so far. Arithmetic, because gaps fall at random and masks branch.
            codes += np.isnan(numbers).view(np.uint8) * codes.dtype.type(self._cached(None))
            codes[np.isinf(numbers)] = self.misfit
        return codes

    def _of_values(self, values: list[Any]) -> Codes:
        numbers = np.full(len(values), np.nan)
        if self.attribute.edges:
            self._spelling.settle(values)
            numbers[:] = list(map(self._spelling.plain_number, values))
        codes = bands(self.attribute.edges, numbers).astype(np.min_scalar_type(self.misfit))
        for at in np.flatnonzero(~np.isfinite(numbers)).tolist():
            try:
                codes[at] = self._cached(values[at])
            except TypeError:
                codes[at] = self._code_or_misfit(values[at])
        return codes

    def _code_or_misfit(self, value: object) -> int:
        try:
            return self.code(value)
        except DataError:
            return self.misfit

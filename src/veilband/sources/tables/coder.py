"""`Attribute.code` for whole blocks of one column."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.sources.numbers import possible_numbers
from veilband.sources.tables.bands import Bands
from veilband.sources.tables.recall import Codes, Keys, Recall, fixed_width_keys
from veilband.sources.tables.spelling import Spelling
from veilband.study import Attribute

_REMEMBERED = 2**15
_SAMPLE = 2048
_NUMBERS = {int, float, type(None), np.int64, np.float64}


class Coder:
    """Codes the blocks of one column in turn. A value that fits no category gets `misfit` or more."""

    def __init__(self, attribute: Attribute, spelling: Spelling) -> None:
        self.attribute = attribute
        self.misfit = attribute.size
        self.numeric = all(isinstance(choice, int) for choice in attribute.choices)
        """Whether 1 and 1.0 are the same here, and so are NaN and no value."""
        self._spelling = spelling
        self._bands = Bands(attribute.edges)
        self._gap = self.misfit if attribute.required else self.misfit - 1
        self._texts = _Texts(self._code_or_misfit)
        self._remembered = lru_cache(_REMEMBERED, typed=True)(self._code_or_misfit)
        self._recalls: dict[Hashable, Recall] = {}
        self._pinned: dict[int, object] = {}
        self._first_of_run = _first_of_run(attribute.choices)

    def code(self, value: object) -> int:
        """One value's code, or the error that says why it has none."""
        if isinstance(value, str) and self.attribute.edges:
            return self.attribute.code(self._spelling.value(value))
        try:
            return self.attribute.code(value)
        except DataError:
            # With decimal commas, the category 1 is saved as 1,0.
            if isinstance(value, str) and "," in value and len(found := possible_numbers(value, set())) == 1:
                with suppress(DataError):
                    return self.attribute.code(found[0])
            raise

    def of_list(self, values: list[Any]) -> Codes:
        """Python values of any types."""
        if self.attribute.edges:
            if set(map(type, values)) <= _NUMBERS:
                with suppress(OverflowError):
                    return self._of_floats(np.fromiter(values, np.float64, len(values)))
            self._spelling.settle(values)
            if (numbers := self._spelling.plain_numbers(values)) is not None:
                codes = self._bands(numbers).astype(np.uint16)
                gaps = np.flatnonzero(~np.isfinite(numbers))
                codes[gaps] = self._one_by_one([values[at] for at in gaps.tolist()])
                return codes
        return self._one_by_one(values)

    def of_objects(self, values: list[Any] | NDArray[np.object_]) -> Codes:
        """Python values that may be a few objects many times over, which are then told apart by address."""
        if len(values) < _SAMPLE or len(np.unique(_addresses(_objects(values[:_SAMPLE])))) > _SAMPLE // 2:
            return self.of_list(values if isinstance(values, list) else values.tolist())
        objects = _objects(values)
        if len(self._pinned) > _REMEMBERED:
            self._pinned.clear()
            self._recalls.clear()

        def pinned(rows: NDArray[np.intp]) -> list[Any]:
            # An address stands for its object only while that object lives.
            picked: list[Any] = objects[rows].tolist()
            self._pinned.update(zip(map(id, picked), picked, strict=True))
            return picked

        return self.of_keys("address", [_addresses(objects)], pinned)

    def of_array(self, values: NDArray[Any]) -> Codes:
        """A NumPy array of any type."""
        kind = values.dtype.kind
        if kind in "OT":
            return self.of_objects(values.astype(object, copy=False))
        if kind in "iuf" and self.attribute.edges:
            numbers = np.ascontiguousarray(values, np.float64)
            return self._of_floats(numbers) if kind == "f" else self._bands(numbers)
        values = stored = np.ascontiguousarray(values)
        if kind in "iu" and self._first_of_run is not None and np.can_cast(values.dtype, np.int64):
            steps = values.astype(np.int64, copy=False)
            steps = steps - self._first_of_run if self._first_of_run else steps
            # Seen as unsigned, a negative number is a huge one.
            if steps.view(np.uint64).max() < len(self.attribute.choices):
                return steps.astype(np.uint8 if self.misfit <= 256 else np.uint16)
        if kind == "U" and (letters := values.view(np.uint32).reshape(len(values), -1)).max() < 256:
            stored = letters.astype(np.uint8)
        keys = fixed_width_keys(stored)
        return self.of_keys((values.dtype, stored.dtype), keys, lambda rows: _values(values[rows]))

    def of_keys(self, form: Hashable, keys: Keys, pick: Callable[[NDArray[np.intp]], list[Any]]) -> Codes:
        """Rows known by their keys, which compare only within one `form`. `pick` gives some rows' values."""
        if (form := (form, len(keys))) not in self._recalls:
            self._recalls[form] = Recall(len(keys))
        return self._recalls[form](keys, lambda rows: self.of_list(pick(rows)))

    def _of_floats(self, numbers: NDArray[np.float64]) -> Codes:
        codes = self._bands(numbers)
        if not np.isfinite(numbers).all():
            codes += np.isnan(numbers).view(np.uint8) * codes.dtype.type(self._gap)
            codes[np.isinf(numbers)] = self.misfit
        return codes

    def _one_by_one(self, values: list[Any]) -> Codes:
        # Each way takes more types than the last: text, whatever has a hash, anything.
        for code in (self._texts.__getitem__, self._remembered):
            with suppress(TypeError):
                return np.fromiter(map(code, values), np.uint16, len(values))
        return np.fromiter(map(self._code_or_misfit, values), np.uint16, len(values))

    def _code_or_misfit(self, value: object) -> int:
        try:
            return self.code(value)
        except DataError:
            return self.misfit


class _Texts(dict[object, int]):
    """The codes of texts and gaps. Numbers stay out, since a dict takes True, 1 and 1.0 for one key."""

    def __init__(self, code: Callable[[object], int]) -> None:
        self._code = code

    def __missing__(self, value: object) -> int:
        if not (isinstance(value, str) or value is None or (isinstance(value, float) and value != value)):
            raise TypeError
        if len(self) >= _REMEMBERED:
            self.clear()
        self[value] = code = self._code(value)
        return code


def _first_of_run(choices: tuple[str | int, ...]) -> int | None:
    """The first category, if they are whole numbers that count up by one."""
    if choices and isinstance(first := choices[0], int) and choices == (*range(first, first + len(choices)),):
        return first
    return None


def _objects(values: list[Any] | NDArray[np.object_]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values)) if isinstance(values, list) else values


def _addresses(objects: NDArray[np.object_]) -> NDArray[np.uint64]:
    return np.frombuffer(objects.tobytes(), np.uintp).astype(np.uint64, copy=False)


def _values(array: NDArray[Any]) -> list[Any]:
    # `tolist` is quicker, but it would turn some dates into numbers.
    return array.tolist() if array.dtype.kind in "biuU" else list(array)

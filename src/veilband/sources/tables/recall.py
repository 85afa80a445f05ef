"""Codes remembered by the bytes of their values, so that a column's few distinct values are coded once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.unsignedinteger]
Keys = Sequence[NDArray[np.uint64]]
"""A few words for each row. Rows with equal words hold equal values."""

_SLOT_BITS = 16
_FIRST_ROWS = 2048
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Recall:
    """A hash table that whole arrays look up at once. A slot holds the last key that fell in it."""

    def __init__(self, words: int) -> None:
        self._keys = np.zeros((words, 2**_SLOT_BITS), np.uint64)
        self._codes = np.zeros(2**_SLOT_BITS, np.uint16)
        # Zeros fall in slot 0, so this is the only empty slot that a key could match.
        self._keys[0, 0] = 1
        self._empty = True

    def __call__(self, keys: Keys, code_rows: Callable[[NDArray[np.intp]], Codes]) -> Codes:
        """The code of each row. `code_rows` works out those of the rows at some positions."""
        if self._empty and len(keys[0]) > _FIRST_ROWS:
            self([word[:_FIRST_ROWS] for word in keys], code_rows)  # Spares sorting a whole block.
        self._empty = False
        slots = _slots(keys)
        unknown = self._unknown(keys, slots)
        if not len(unknown):
            return self._codes.take(slots)
        samples = unknown[np.unique(slots[unknown].astype(np.uint16), return_index=True)[1]]
        self._codes[slots[samples]] = code_rows(samples)
        self._keys[:, slots[samples]] = [word[samples] for word in keys]
        codes = self._codes.take(slots)
        if len(displaced := self._unknown(keys, slots)):
            codes[displaced] = code_rows(displaced)
        return codes

    def _unknown(self, keys: Keys, slots: NDArray[np.intp]) -> NDArray[np.intp]:
        differs = self._keys[0].take(slots) != keys[0]
        for known, word in zip(self._keys[1:], keys[1:], strict=True):
            differs |= known.take(slots) != word
        return np.flatnonzero(differs)


def _slots(keys: Keys) -> NDArray[np.intp]:
    mixed = keys[0] * _SPREAD
    for word in keys[1:]:
        mixed += word
        mixed *= _SPREAD
    mixed >>= 64 - _SLOT_BITS
    return mixed.view(np.int64)


def fixed_width_keys(values: NDArray[Any]) -> Keys:
    """The keys of the rows of a contiguous array."""
    rows, width = len(values), values.nbytes // len(values)
    if width in (1, 2, 4, 8):
        return [values.reshape(-1).view(f"u{width}").astype(np.uint64, copy=False)]
    if width < 8:
        padded = np.append(values.view(np.uint8), np.zeros(8, np.uint8))
        return [np.ndarray(rows, "<u8", padded, 0, (width,)) << 8 * (8 - width)]
    starts = [*range(0, width - 8, 8), width - 8]
    return [np.ndarray(rows, np.uint64, values, start, (width,)).copy() for start in starts]


def text_keys(text: NDArray[np.uint8], starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> Keys:
    """The keys of pieces of UTF-8 text. Each is padded with 0xFF, a byte that UTF-8 never uses."""
    words = max(-(-int(lengths.max()) // 8), 1)
    # NumPy gathers only aligned words quickly, and in one of eight shifted copies every piece is aligned.
    stride = len(text) // 8 + words
    copies = np.empty((8, 8 * stride), np.uint8)
    for shift, copy in enumerate(copies):
        copy[: len(text[shift:])] = text[shift:]
    stored = copies.view(np.uint64).ravel()
    places = starts & 7
    places *= stride
    places += starts >> 3
    padding = np.triu(np.full((8 * words + 1, 8 * words), 0xFF, np.uint8)).view(np.uint64).T
    return [stored[word:].take(places) | padding[word].take(lengths) for word in range(words)]

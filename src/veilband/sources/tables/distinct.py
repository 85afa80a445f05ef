"""The distinct values of a NumPy array, several times faster than `np.unique`, which sorts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEW_VALUES = 16

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)

Words = NDArray[np.unsignedinteger]


def distinct_rows(array: NDArray[Any]) -> tuple[list[int], NDArray[np.integer]]:
    """A row for each value, and for every row the index of one among those that has its value."""
    words = _words(array)
    firsts, indices, unmatched = [0], np.zeros(len(array), np.uint8), np.ones(len(array), np.bool_)
    # While the values are few, comparing with each in turn is the quickest.
    while len(firsts) <= _FEW_VALUES:
        unmatched &= (words != words[:, firsts[-1], None]).any(axis=0)
        if not unmatched.any():
            return firsts, indices
        indices += unmatched.view(np.uint8)
        firsts.append(int(unmatched.argmax()))
    return _by_hash_table(words)


def _by_hash_table(words: Words) -> tuple[list[int], NDArray[np.intp]]:
    """Each slot keeps one row. A row that meets another value there stands for itself."""
    rows, bits = np.arange(words.shape[1]), words.shape[1].bit_length()
    hashes = np.zeros(len(rows), np.uint64)
    for word in words:
        hashes = (hashes ^ word) * _GOLDEN_RATIO
    slots = (hashes >> (64 - bits)).astype(np.intp)
    table = np.empty(2**bits, np.intp)
    table[slots] = rows
    met = table.take(slots)
    alike = np.where((words.take(met, axis=1) == words).all(axis=0), met, rows)
    kept = np.flatnonzero(alike == rows)
    table[kept] = np.arange(len(kept))
    return kept.tolist(), table.take(alike)


def _words(array: NDArray[Any]) -> Words:
    """A column for each value, with its bytes as whole numbers. These compare fast, and NaN equals NaN."""
    stored = np.ascontiguousarray(array)
    if array.dtype.kind == "U":  # Four bytes a letter, where most alphabets need one or two.
        letters = stored.view(np.uint32)
        stored = letters.astype(np.min_scalar_type(letters.max()))
    rows = stored.view(np.uint8).reshape(len(array), -1)
    length = rows.shape[1]
    width = max(each for each in (1, 2, 4, 8) if each <= length)
    starts = [*range(0, length - width, width), length - width]
    return np.array([rows[:, start : start + width].view(f"u{width}")[:, 0] for start in starts])

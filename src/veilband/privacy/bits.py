"""Rows of packed bits. Bit `i` of a row is bit `i % 8` of byte `i // 8`."""

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.entropy import Bytes, Numbers

_BYTE_MAX = 255
_BYTES_IN_CACHE = 1 << 15


def bit_of(cells: Numbers) -> Bytes:
    """Each cell's bit within its byte."""
    return (np.uint32(1) << (cells & 7).astype(np.uint32)).astype(np.uint8)


def has_bit(rows: Bytes, cell: int) -> NDArray[np.bool_]:
    return (rows[:, cell // 8] >> cell % 8 & 1).astype(np.bool_)


def column_counts(rows: Bytes, bits: int) -> NDArray[np.int64]:
    """How many rows have each of the first `bits` bits set."""
    row_bits = 8 * rows.shape[1]
    counts = np.zeros(row_bits, np.int64)
    step = _BYTE_MAX * max(1, _BYTES_IN_CACHE // (_BYTE_MAX * rows.shape[1]))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        unpacked = np.unpackbits(block.reshape(-1), bitorder="little").reshape(-1, row_bits)
        cut = len(block) - len(block) % _BYTE_MAX
        # A sum of 255 bits fits in a byte, and bytes add many at a time.
        counts += unpacked[cut:].sum(axis=0, dtype=np.uint8)
        if cut:
            sums = unpacked[:cut].reshape(_BYTE_MAX, -1).sum(axis=0, dtype=np.uint8)
            counts += sums.reshape(-1, row_bits).sum(axis=0, dtype=np.int64)
    return counts[:bits]

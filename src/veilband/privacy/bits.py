"""Rows of packed bits. Bit `i` of a row is bit `i % 8` of byte `i // 8`."""

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.entropy import Bytes

_BYTE_MAX = 255
_BYTES_IN_CACHE = 1 << 15


def column_counts(rows: Bytes, bits: int) -> NDArray[np.int64]:
    """How many rows have each of the first `bits` bits set."""
    width = rows.shape[1]
    counts = np.zeros(8 * width, np.int64)
    step = _BYTE_MAX * max(1, _BYTES_IN_CACHE // (_BYTE_MAX * width))
    for start in range(0, len(rows), step):
        block = np.unpackbits(rows[start : start + step].reshape(-1), bitorder="little")
        if len(block) == 8 * width * step:
            # Sums of 255 bits fit in a byte, and bytes add many at a time.
            block = block.reshape(_BYTE_MAX, -1).sum(axis=0, dtype=np.uint8)
        counts += block.reshape(-1, 8 * width).sum(axis=0, dtype=np.int64)
    return counts[:bits]

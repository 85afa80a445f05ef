"""Which band each number falls in."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Up to here, comparing with every edge is faster than a binary search.
_MOST_COMPARES = 200


def bands(edges: Sequence[float], numbers: NDArray[np.number]) -> NDArray[np.unsignedinteger]:
    """Count the edges at or below each number, as `bisect_right` does. NaN counts none."""
    floats = np.ascontiguousarray(numbers, np.float64)
    if len(edges) > _MOST_COMPARES:
        return np.searchsorted(edges, np.fmax(floats, -np.inf), "right").astype(np.uint16)
    found = np.zeros(len(floats), np.uint8)
    for edge in edges:
        found += (floats >= edge).view(np.uint8)
    return found

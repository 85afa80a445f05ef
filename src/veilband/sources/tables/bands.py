"""Which band each number falls in, faster than a binary search."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MOST_COMPARES = 10
_GRID = 2**13


class Bands:
    """Counts the edges at or below each number, as `bisect_right` does. NaN counts none."""

    def __init__(self, edges: Sequence[float]) -> None:
        self._edges = np.array(edges, np.float64)
        self._below: NDArray[np.uint16] | None = None
        if len(edges) > _MOST_COMPARES:
            self._scale = min(_GRID / (edges[-1] - edges[0]), 1e300)
            cells = self._cells(self._edges)
            if np.diff(cells).all():
                self._below = np.searchsorted(cells, np.arange(_GRID + 1)).astype(np.uint16)
                self._next = np.append(self._edges, np.nan)[self._below]

    def __call__(self, numbers: NDArray[np.float64]) -> NDArray[np.unsignedinteger]:
        if len(self._edges) <= _MOST_COMPARES:
            bands = np.zeros(len(numbers), np.uint8)
            for edge in self._edges:
                bands += (numbers >= edge).view(np.uint8)
            return bands
        if self._below is None:
            return np.searchsorted(self._edges, np.fmax(numbers, -np.inf), "right").astype(np.uint16)
        # A grid cell holds at most one edge. Rounding never reorders numbers, so one compare is exact.
        cells = self._cells(numbers)
        return self._below.take(cells) + (numbers >= self._next.take(cells))

    def _cells(self, numbers: NDArray[np.float64]) -> NDArray[np.intp]:
        with np.errstate(over="ignore"):
            places = (numbers - self._edges[0]) * self._scale
        cells: NDArray[np.intp] = np.fmin(np.fmax(places, 0, out=places), _GRID, out=places).astype(np.intp)
        return cells

"""Uniform sets around one given member, in bytes that do not show which member that was.

A set has one spelling. A small set is its members in rising order, two bytes each, low byte first.
A larger set is a bit for each cell.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.bits import bit_of, column_counts, has_bit
from veilband.privacy.entropy import Bytes, Noise, Numbers

LARGEST_LIST = 32

_FEW_CELLS = 16
_MANY_PER_CELL = 1024


@dataclass(frozen=True)
class MemberLists:
    cells: int
    size: int

    @property
    def width(self) -> int:
        return 2 * self.size

    def around(self, anchors: Numbers, noise: Noise) -> Bytes:
        members = [anchors]
        for taken in range(1, self.size):
            # A rank among the cells still free becomes a cell by stepping over each member below it.
            cell = noise.below(len(anchors), self.cells - taken)
            for member in members:
                cell += cell >= member
            for place, member in enumerate(members):
                members[place], cell = np.minimum(member, cell), np.maximum(member, cell)
            members.append(cell)
        sets = np.empty((len(anchors), self.size), "<u2")
        for place, member in enumerate(members):
            sets[:, place] = member
        return sets.view(np.uint8)

    def valid(self, sets: Bytes) -> NDArray[np.bool_]:
        members = sets.view("<u2")
        in_range = members[:, -1] < self.cells
        return in_range if self.size == 1 else in_range & (members[:, 1:] > members[:, :-1]).all(axis=1)

    def count(self, sets: Bytes) -> NDArray[np.int64]:
        members = sets.view("<u2").reshape(-1)
        if self.cells > _FEW_CELLS or len(members) < _MANY_PER_CELL * self.cells:
            return np.bincount(members, minlength=self.cells)
        # Comparing runs many members at a time, which `bincount` cannot.
        return np.array([np.count_nonzero(members == cell) for cell in range(self.cells)], np.int64)

    def hold(self, sets: Bytes, cell: int) -> NDArray[np.bool_]:
        return np.asarray(np.logical_or.reduce([members == cell for members in sets.view("<u2").T]))


@dataclass(frozen=True)
class BitMasks:
    cells: int
    size: int

    @property
    def width(self) -> int:
        return -(-self.cells // 8)

    def around(self, anchors: Numbers, noise: Noise) -> Bytes:
        # No step below prefers one cell to another, the anchor aside, so every set is equally likely.
        words = self._rough_masks(len(anchors), noise)
        masks = words.view(np.uint8)
        flat = masks.reshape(-1)
        starts = np.arange(0, flat.size, masks.shape[1])
        flat[starts + (anchors >> 3)] |= bit_of(anchors)
        lacking = self.size - np.einsum("ij->i", np.bitwise_count(words), dtype=np.int16)
        for adding in (True, False):
            rows = np.flatnonzero(lacking > 0 if adding else lacking < 0)
            self._flip(flat, starts[rows], anchors[rows], abs(lacking[rows]), adding, noise)
        return np.ascontiguousarray(masks[:, : self.width])

    def valid(self, sets: Bytes) -> NDArray[np.bool_]:
        spare_bits = 0xFF & (0xFF << (self.cells - 8 * (self.width - 1)))
        right_size: NDArray[np.bool_] = np.bitwise_count(sets).sum(axis=1) == self.size
        return right_size & ~(sets[:, -1] & spare_bits).astype(np.bool_)

    def count(self, sets: Bytes) -> NDArray[np.int64]:
        return column_counts(sets, self.cells)

    def hold(self, sets: Bytes, cell: int) -> NDArray[np.bool_]:
        return has_bit(sets, cell)

    def _rough_masks(self, count: int, noise: Noise) -> Numbers:
        """Independent bits, each set with chance `density / 2**digits`. That affects only the speed."""
        per_row = -(-self.cells // 64)
        digits = self.cells.bit_length() // 2 + 1
        density = (self.size - 1) * 2**digits // self.cells
        # From the lowest binary digit up: `|` takes a bit's chance c to (1 + c) / 2, and `&` to c / 2.
        words = np.zeros(count * per_row, "<u8")
        for digit in range(digits):
            if density >> digit & 1:
                words |= noise.words(len(words), 8)
            elif density % (1 << digit):
                words &= noise.words(len(words), 8)
        masks = words.reshape(count, per_row)
        masks[:, -1] >>= 64 * per_row - self.cells
        return masks

    def _flip(
        self,
        flat: Bytes,
        starts: NDArray[np.intp],
        anchors: Numbers,
        left: NDArray[np.int16],
        adding: bool,
        noise: Noise,
    ) -> None:
        """Set, or clear, `left` uniformly chosen bits of each mask, never clearing its anchor."""
        while len(left):
            # A few tries between two looks for finished masks: looking costs more than trying.
            for _ in range(4):
                cells = noise.below(len(left), self.cells)
                places, bits = starts + (cells >> 3), bit_of(cells)
                found = flat.take(places)
                wanted = (found & bits == 0) if adding else (found & bits != 0) & (cells != anchors)
                wanted &= left > 0
                flat[places] = found ^ (bits * wanted)
                left -= wanted
            rows = np.flatnonzero(left > 0)
            starts, anchors, left = starts.take(rows), anchors.take(rows), left.take(rows)


def sets_of(cells: int, size: int) -> MemberLists | BitMasks:
    return MemberLists(cells, size) if size <= LARGEST_LIST else BitMasks(cells, size)

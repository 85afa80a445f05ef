"""Millions of timed records from several devices, kept small and counted once."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilband.errors import DataError

# Always name the type: in a browser, NumPy's own integers have 32 bits, too few for sums of Unix times.
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

MOST_SOURCES = 1000
# Records are filed by periods of about 18 hours, so that a start and a length take two bytes each.
PERIOD = 2**16
_OFFSET_UNIT = 900
UNKNOWN_OFFSET = 127 * _OFFSET_UNIT

_ROW = np.dtype([("start", "u2"), ("length", "u2"), ("source", "u2"), ("offset", "i1"), ("amount", "f4")])
_BATCH_BYTES = 2**15 * _ROW.itemsize
_LAST_INSTANT = 2**37
_INSTANT_LENGTH = 0.001


class Rank(IntEnum):
    """Whose word counts first for a stretch of time."""

    WATCH = 0
    OTHER = 1
    PHONE = 2
    IN_BED = 3


class Batch(NamedTuple):
    """Records in Unix seconds. Those that are not `own` are neighbours, which another batch counts."""

    start: Integers
    end: Integers
    offset: Integers
    amount: Floats
    precedence: Integers
    own: NDArray[np.bool_]


class Timeline:
    """The records of one measure, at 11 bytes each."""

    def __init__(self) -> None:
        self._sources: dict[tuple[Rank, str], int] = {}
        self._volumes = np.zeros(MOST_SOURCES)
        self._periods: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._unfiled, self._unfiled_periods = bytearray(), bytearray()
        self._tidy_sizes: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._periods or self._unfiled)

    def source(self, name: str = "", rank: Rank = Rank.OTHER) -> int:
        """The number by which `add` knows a device or an app."""
        number = self._sources.setdefault((rank, name), len(self._sources))
        if number >= MOST_SOURCES:
            raise DataError(f"The export names over {MOST_SOURCES:,} devices. Give one wearer's export.")
        return number

    def add(
        self, start: ArrayLike, end: ArrayLike, offset: ArrayLike, amount: ArrayLike, source: ArrayLike
    ) -> None:
        """Keep the records, except those that run backwards, or for longer than a period."""
        start = np.asarray(start, np.int64)
        length = np.asarray(end, np.int64) - start
        rows = np.empty(len(start), _ROW)
        rows["start"], rows["length"], rows["source"], rows["amount"] = start % PERIOD, length, source, amount
        rows["offset"] = np.asarray(offset, np.int64) // _OFFSET_UNIT
        kept = np.flatnonzero((length >= 0) & (length < PERIOD) & (start > PERIOD) & (start < _LAST_INSTANT))
        self._unfiled += rows.take(kept).tobytes()
        self._unfiled_periods += (start[kept] // PERIOD).tobytes()
        if len(self._unfiled) > 4 * _BATCH_BYTES:
            self._file()

    def _file(self) -> None:
        """Sort many rows into their periods at once, since an export need not be in order of time."""
        period_of = np.frombuffer(self._unfiled_periods, np.int64)
        order = np.argsort(period_of, kind="stable")
        rows = np.frombuffer(self._unfiled, _ROW).take(order)
        self._unfiled, self._unfiled_periods = bytearray(), bytearray()
        self._volumes += np.bincount(rows["source"], rows["amount"], MOST_SOURCES)
        periods, firsts = np.unique(period_of[order], return_index=True)
        packed, cuts = rows.tobytes(), (np.append(firsts, len(rows)) * _ROW.itemsize).tolist()
        for period, first, last in zip(periods.tolist(), cuts, cuts[1:], strict=False):
            filed = self._periods[period]
            filed += packed[first:last]
            if len(filed) > _BATCH_BYTES and len(filed) > 2 * self._tidy_sizes.get(period, 0):
                filed[:] = self._distinct([period])[0].tobytes()
                self._tidy_sizes[period] = len(filed)

    def batches(self, offset_at: Callable[[int], int]) -> Iterator[Batch]:
        """Every record once, by start, in batches that hold all that overlaps their own records."""
        self._file()
        ranks = np.array([rank for rank, _ in self._sources])
        precedence = np.argsort(np.lexsort((-self._volumes[: len(ranks)], ranks)))
        for periods in self._groups():
            rows, start = self._distinct([periods[0] - 1, *periods, periods[-1] + 1])
            offset = rows["offset"].astype(np.int64) * _OFFSET_UNIT
            unknown = offset == UNKNOWN_OFFSET
            slots, slot_of = np.unique(start[unknown] // _OFFSET_UNIT * _OFFSET_UNIT, return_inverse=True)
            offset[unknown] = np.array([offset_at(slot) for slot in slots.tolist()])[slot_of]
            own = (start >= periods[0] * PERIOD) & (start < (periods[-1] + 1) * PERIOD)
            amount = rows["amount"].astype(np.float64)
            yield Batch(start, start + rows["length"], offset, amount, precedence[rows["source"]], own)

    def _groups(self) -> Iterator[list[int]]:
        group: list[int] = []
        size = 0
        for period in sorted(self._periods):
            group.append(period)
            if (size := size + len(self._periods[period])) >= _BATCH_BYTES:
                yield group
                group, size = [], 0
        if group:
            yield group

    def _distinct(self, periods: list[int]) -> tuple[NDArray[np.void], Integers]:
        """Rows and their starts. Of what one source says about one stretch of time, the most stands."""
        filed = [self._periods.get(period, b"") for period in periods]
        rows = np.frombuffer(b"".join(filed), _ROW)
        counts = [len(part) // _ROW.itemsize for part in filed]
        start = np.repeat(np.array(periods, np.int64), counts) * PERIOD + rows["start"]
        key = (start * PERIOD + rows["length"]) * MOST_SOURCES + rows["source"]
        order = np.lexsort((rows["amount"], key))
        rows, key = rows.take(order), key[order]
        # Two entries at one instant, as typed by hand, are two unless they are equal.
        differ = (np.diff(key) != 0) | ((rows["length"][1:] == 0) & (np.diff(rows["amount"]) != 0))
        kept = np.flatnonzero(np.append(differ, True))
        return rows.take(kept), start[order[kept]]


def uncovered_shares(start: Integers, end: Integers, layer: Integers) -> Floats:
    """The share of each record's time that no record of a lower layer covers."""
    shares = np.ones(len(start))
    layers = np.flatnonzero(np.bincount(layer))
    if len(layers) < 2:
        return shares
    edges, places = np.unique([start, np.maximum(end, start + _INSTANT_LENGTH)], return_inverse=True)
    places = places.reshape(2, -1)
    free = np.diff(edges, prepend=edges[0])
    for number in layers:
        rows = layer == number
        first, last = places[:, rows]
        so_far = np.cumsum(free)
        shares[rows] = (so_far[last] - so_far[first]) / (edges[last] - edges[first])
        depth = np.cumsum(np.bincount(first, minlength=len(edges)) - np.bincount(last, minlength=len(edges)))
        free[1:][depth[:-1] > 0] = 0
    return shares


def past_earlier(start: Integers, end: Integers, layer: Integers) -> Integers:
    """Starts, given in order, moved past the time that earlier records of the same layer hold."""
    moved = start.copy()
    for number in np.flatnonzero(np.bincount(layer)):
        rows = np.flatnonzero(layer == number)
        moved[rows[1:]] = np.maximum(start[rows[1:]], np.maximum.accumulate(end[rows[:-1]]))
    return np.minimum(moved, end)

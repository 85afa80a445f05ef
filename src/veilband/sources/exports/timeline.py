"""Millions of timed records from several devices, kept small and counted once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilband.errors import DataError

# Always name the type: in a browser, NumPy's own integers have 32 bits, too few for sums of Unix times.
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

MOST_SOURCES = 1000
_OFFSET_UNIT = 900
UNKNOWN_OFFSET = 127 * _OFFSET_UNIT

_ROW = np.dtype([("start", "u4"), ("length", "u2"), ("source", "u2"), ("offset", "i1"), ("amount", "f4")])
_LONGEST = 2**16  # About 18 hours.
_PERIOD = 2**20  # About 12 days, which are worked on at a time.
_INSTANT_LENGTH = 0.001


class Rank(IntEnum):
    """Which source counts first where several cover the same time."""

    WATCH = 0
    OTHER = 1
    PHONE = 2
    IN_BED = 3


# A start, an end, an offset from UTC, an amount, and its source's name and rank.
Row = tuple[int, int, int, float, str, Rank]


class Batch(NamedTuple):
    """Records in Unix seconds. Those that are not `own` are neighbours, which another batch counts."""

    start: Integers
    end: Integers
    offset: Integers
    amount: Floats
    precedence: Integers
    own: NDArray[np.bool_]


class Timeline:
    """The records of one measure, at 13 bytes each."""

    def __init__(self) -> None:
        self._sources: dict[tuple[Rank, str], int] = {}
        self._volumes = np.zeros(MOST_SOURCES)
        self._periods: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._size_limits: defaultdict[int, int] = defaultdict(lambda: 2**20)

    def source(self, name: str = "", rank: Rank = Rank.OTHER) -> int:
        """The number by which `add` knows a device or an app."""
        number = self._sources.setdefault((rank, name), len(self._sources))
        if number >= MOST_SOURCES:
            raise DataError(f"The export names over {MOST_SOURCES:,} devices. Give one wearer's export.")
        return number

    def add_rows(self, rows: Iterable[Row]) -> None:
        remaining = iter(rows)
        while columns := list(zip(*islice(remaining, 10_000), strict=True)):
            start, end, offset, amount, names, ranks = columns
            self.add(start, end, offset, amount, list(map(self.source, names, ranks)))

    def add(
        self, start: ArrayLike, end: ArrayLike, offset: ArrayLike, amount: ArrayLike, source: ArrayLike
    ) -> None:
        """Keep the records, except those that run backwards or for over 18 hours."""
        start = np.asarray(start, np.int64)
        length = np.asarray(end, np.int64) - start
        rows = np.empty(len(start), _ROW)
        rows["start"], rows["length"], rows["source"], rows["amount"] = start, length, source, amount
        rows["offset"] = np.asarray(offset, np.int64) // _OFFSET_UNIT
        kept = np.flatnonzero((length >= 0) & (length < _LONGEST) & (start > _LONGEST) & (start < 2**32))
        rows = rows.take(kept[np.argsort(start[kept])])
        self._volumes += np.bincount(rows["source"], rows["amount"], MOST_SOURCES)
        periods, firsts = np.unique(rows["start"] // _PERIOD, return_index=True)
        packed, cuts = rows.tobytes(), (np.append(firsts, len(rows)) * _ROW.itemsize).tolist()
        for period, first, last in zip(periods.tolist(), cuts, cuts[1:], strict=False):
            stored = self._periods[period]
            stored += packed[first:last]
            if len(stored) > self._size_limits[period]:
                stored[:] = _distinct(np.frombuffer(bytes(stored), _ROW)).tobytes()
                self._size_limits[period] += 2 * len(stored)

    def batches(self, offset_at: Callable[[int], int]) -> Iterator[Batch]:
        """Every record once, by start, in batches that hold all that overlaps their own records."""
        ranks = np.array([rank for rank, _ in self._sources])
        precedence = np.argsort(np.lexsort((-self._volumes[: len(ranks)], ranks)))
        for period in sorted(self._periods):
            rows = np.frombuffer(b"".join(self._periods.get(period + step, b"") for step in (-1, 0, 1)), _ROW)
            since = rows["start"].astype(np.int64) - period * _PERIOD
            rows = _distinct(rows[(since > -2 * _LONGEST) & (since < _PERIOD + 2 * _LONGEST)])
            start, offset = rows["start"].astype(np.int64), rows["offset"].astype(np.int64) * _OFFSET_UNIT
            unknown = offset == UNKNOWN_OFFSET
            hours, hour_of = np.unique(start[unknown] // 3600 * 3600, return_inverse=True)
            offset[unknown] = np.array([offset_at(hour) for hour in hours.tolist()])[hour_of]
            amount, own = rows["amount"].astype(np.float64), start // _PERIOD == period
            yield Batch(start, start + rows["length"], offset, amount, precedence[rows["source"]], own)


def _distinct(rows: NDArray[np.void]) -> NDArray[np.void]:
    """Rows by start. Where one source repeats a stretch of time, its largest amount is kept."""
    key = (rows["start"].astype(np.int64) * _LONGEST + rows["length"]) * MOST_SOURCES + rows["source"]
    order = np.lexsort((rows["amount"], key))
    rows, key = rows.take(order), key[order]
    # Two entries at one instant, as typed by hand, are two unless they are equal.
    differ = (np.diff(key) != 0) | ((rows["length"][1:] == 0) & (np.diff(rows["amount"]) != 0))
    return rows.compress(np.append(differ, True))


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

"""A uniform shuffle of more rows than fit in memory.

The database gives reports in the order of their slots or of their arrival. The authority knows both orders,
so a file that kept either would tell it whose each report is.
"""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from veilband.privacy.entropy import Bytes, Noise

_PILE_BYTES = 2**24
_PILE_ROWS = 2**19


def shuffled(parts: Iterable[Bytes], length: int, scratch: Path) -> Iterator[Bytes]:
    """Deal each row of `length` bytes to a random pile, then shuffle each pile."""
    generator = np.random.default_rng()  # only for the piles' sizes, which are no secret
    with tempfile.TemporaryFile(dir=scratch) as spill:
        sizes = []
        for part in parts:
            spill.write(_reordered(part).data)
            sizes.append(len(part))
        # A shuffled part, cut into stretches of random lengths, is that part dealt a row at a time.
        left = np.array(sizes, np.int64)
        starts = left.cumsum() - left
        for piles_left in range(-(-sum(sizes) // min(_PILE_ROWS, _PILE_BYTES // length)), 0, -1):
            dealt = generator.binomial(left, 1 / piles_left)
            stretches = []
            for start, rows in zip(starts.tolist(), dealt.tolist(), strict=True):
                spill.seek(start * length)
                stretches.append(spill.read(rows * length))
            starts, left = starts + dealt, left - dealt
            pile = np.frombuffer(b"".join(stretches), np.uint8).reshape(-1, length)
            yield _reordered(pile)


def _reordered(rows: Bytes) -> Bytes:
    return rows.take(Noise.fresh().words(len(rows), 8).argsort(), axis=0)

"""A coded table that a simulation can go through many times, in little memory."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from veilband.sources.tables.coder import Codes
from veilband.sources.tables.counts import TrueCounts
from veilband.study import Study

Block = Sequence[Codes]
"""Some rows of `table_codes`."""
Part = tuple[int, int] | None
"""The rows in one category of one public group, by their positions. None is every row."""

# Each question costs the randomiser a fixed time for each block, and each row some hundred bytes at most.
BLOCK_ROWS = 2**16


class Population:
    """The blocks are kept in `file`, and the truth about each of the `parts` beside it."""

    def __init__(
        self, study: Study, batches: Iterable[Block], parts: Sequence[Part], file: IO[bytes]
    ) -> None:
        self._study, self._file, self._blocks = study, file, 0
        self.truth = {part: TrueCounts(study) for part in parts}
        for block in _even_blocks(batches):
            pickle.dump(block, file)
            self._blocks += 1
            for part, counts in self.truth.items():
                counts.add(self._within(part, block))

    def everyone(self, part: Part) -> Iterator[Block]:
        self._file.seek(0)
        for _ in range(self._blocks):
            yield self._within(part, pickle.load(self._file))

    def drawn(self, part: Part, wanted: int, random: np.random.Generator) -> Iterator[Block]:
        """So many rows, with replacement."""
        rows_left = self.truth[part].rows
        for block in self.everyone(part):
            size = len(block[0])
            count = int(random.binomial(wanted, size / max(rows_left, 1)))
            wanted, rows_left = wanted - count, rows_left - size
            for start in range(0, count, BLOCK_ROWS):
                picks = random.integers(size, size=min(BLOCK_ROWS, count - start))
                yield [column.take(picks) for column in block]

    def _within(self, part: Part, block: Block) -> Block:
        if part is None:
            return block
        group, category = part
        rows = np.flatnonzero(block[len(self._study.code_bounds) + group] == category)
        return [column.take(rows) for column in block]


def _even_blocks(batches: Iterable[Block]) -> Iterator[Block]:
    """The same rows in blocks of `BLOCK_ROWS`, but for the last."""
    pending: Block = ()
    for batch in batches:
        pending = list(map(np.concatenate, zip(pending, batch, strict=True))) if pending else batch
        while len(pending[0]) > BLOCK_ROWS:
            yield [column[:BLOCK_ROWS] for column in pending]
            pending = [column[BLOCK_ROWS:] for column in pending]
    yield pending

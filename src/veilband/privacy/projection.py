"""Random projection: send one sampled sign of the value's projected codeword, by randomised response."""

from fractions import Fraction
from hashlib import sha256
from math import ceil, log
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from veilband.mechanisms import MOST_ROWS
from veilband.privacy.bits import bit_of, column_counts, has_bit
from veilband.privacy.entropy import Bytes, Noise, Numbers
from veilband.privacy.odds import COIN_SIDES, coin_threshold, exp_below
from veilband.privacy.randomiser import Randomiser
from veilband.study import Study
from veilband.study.study import AttributeSet

_SIGNS_IN_BLOCK = 128
_BLOCKS_AT_ONCE = 1 << 14
_FAILURE_CHANCE = 0.05
_DEFAULT_USERS = 10**6


class Projection(Randomiser):
    """An answer is `2 * row + sign` in four bytes, low byte first.

    The matrix Φ has `size` rows and `cells` columns, and is never stored. A set bit is a positive entry.
    """

    width = 4
    q = 0.5

    def __init__(self, cells: int, size: int, budget: Fraction, seed: str, target: int) -> None:
        self.cells = cells
        self.size = size
        self.threshold = coin_threshold(exp_below(budget))
        self.p = self.threshold / COIN_SIDES
        self.least_support = 1 - self.p
        self.terms = (0.25 / (self.p - self.q) ** 2, 0.0)
        self.distortion = 1 / size
        self._key = sha256(b"veilband/1/phi/" + seed.encode()).digest()
        self._target = target

    @classmethod
    def for_question(cls, study: Study, level: int, attributes: AttributeSet, cells: int, size: int) -> Self:
        target = (*study.targets, *study.mean_targets).index(attributes)
        return cls(cells, size, study.budget(level), study.seed or study.name, target)

    @classmethod
    def best_size(cls, study: Study, level: int, cells: int) -> tuple[int, tuple[float, float]]:
        """The rows that the Johnson-Lindenstrauss lemma needs, to distort no more than the noise does."""
        users = study.expected_users or _DEFAULT_USERS
        squared_error = log(2 * cells / _FAILURE_CHANCE) / (study.epsilon**2 * users)
        rows = min(ceil(log(cells + 1) * log(2 / _FAILURE_CHANCE) / squared_error), MOST_ROWS)
        odds = exp_below(study.budget(level))
        return study.rows or rows, (float(((odds + 1) / (odds - 1)) ** 2), 0.0)

    def _randomize(self, values: Numbers, noise: Noise) -> Bytes:
        count = len(values)
        rows = noise.below(count, self.size) if self.size > 1 else np.zeros(count, np.uint32)
        blocks = self._blocks(rows, values // _SIGNS_IN_BLOCK)
        positive = blocks.take(np.arange(0, 16 * count, 16) + (values >> 3 & 15)) & bit_of(values) != 0
        # The only step that lets the true value out: its sign, kept by a coin and otherwise flipped.
        sent = positive == noise.coins(count, self.threshold)
        answers: Numbers = rows.astype("<u4")
        answers <<= 1
        answers |= sent
        return answers.view(np.uint8).reshape(count, self.width)

    @property
    def likelihood_ratio(self) -> Fraction:
        odds = Fraction(self.threshold, COIN_SIDES - self.threshold)
        return max(odds, 1 / odds)

    def valid(self, answers: Bytes) -> NDArray[np.bool_]:
        rows: Numbers = answers.view("<u4")[:, 0] >> 1
        return rows < self.size

    def support(self, answers: Bytes) -> NDArray[np.int64]:
        """An answer supports each cell whose sign in its row is the one sent."""
        numbers = answers.view("<u4")[:, 0]
        counts = np.zeros(self.cells, np.int64)
        step = _BLOCKS_AT_ONCE * _SIGNS_IN_BLOCK // max(self.cells, _SIGNS_IN_BLOCK)
        for start in range(0, len(numbers), step):
            part = numbers[start : start + step]
            all_ones_if_negative = (part.astype(np.uint8) & 1) - np.uint8(1)
            counts += column_counts(self.signs(part >> 1) ^ all_ones_if_negative[:, None], self.cells)
        return counts

    def supports(self, answers: Bytes, cell: int) -> NDArray[np.bool_]:
        rows, sent = np.divmod(answers.view("<u4")[:, 0], 2)
        found: NDArray[np.bool_] = has_bit(self.signs(rows), cell) == sent
        return found

    def signs(self, rows: Numbers) -> Bytes:
        """Those rows of Φ, as packed bits."""
        per_row = -(-self.cells // _SIGNS_IN_BLOCK)
        blocks = self._blocks(rows[:, None], np.arange(per_row, dtype=np.uint32))
        return blocks.reshape(len(rows), 16 * per_row)[:, : -(-self.cells // 8)]

    def _blocks(self, rows: Numbers, positions: Numbers) -> Bytes:
        # AES serves as a public hash of (row, block position, target). Nothing here is secret.
        inputs = np.zeros((*np.broadcast_shapes(rows.shape, positions.shape), 4), "<u4")
        inputs[..., 0], inputs[..., 1], inputs[..., 2] = rows, positions, self._target
        cipher = Cipher(algorithms.AES256(self._key), modes.ECB()).encryptor()
        return np.frombuffer(cipher.update(inputs.data.cast("B")), np.uint8)


RANDOMISER = Projection

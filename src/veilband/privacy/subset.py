"""Subset selection: send `size` of the `cells` values, the true one more often than chance."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.entropy import Bytes, Noise, Numbers
from veilband.privacy.odds import COIN_SIDES, coin_threshold, exp_below
from veilband.privacy.sets import sets_of


class Subset:
    """The randomiser of one question. `p` and `q` are the chances that the true cell, or another, is sent."""

    def __init__(self, cells: int, size: int, budget: Fraction) -> None:
        self.cells = cells
        self.size = size
        self.threshold = coin_threshold((exp_below(budget) - 1) * size / cells)
        self._sets = sets_of(cells, size)
        self.width = self._sets.width
        truthful = self.threshold / COIN_SIDES
        self.p = truthful + (1 - truthful) * size / cells
        self.q = (size - self.p) / (cells - 1)

    def randomize(self, values: Numbers, noise: Noise) -> Bytes:
        # The only step that reads the true value: a coin keeps it, or else any cell takes its place.
        truthful = noise.coins(len(values), self.threshold)
        decoys = noise.below(len(values), self.cells)
        return self._sets.around(decoys ^ ((decoys ^ values) * truthful), noise)

    def valid(self, answers: Bytes) -> NDArray[np.bool_]:
        return self._sets.valid(answers)

    def support(self, answers: Bytes) -> NDArray[np.int64]:
        return self._sets.count(answers)

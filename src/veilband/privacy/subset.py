"""Subset selection: send `size` of the `cells` values, the true one more often than chance."""

from fractions import Fraction
from math import ceil, floor
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.entropy import Bytes, Noise, Numbers
from veilband.privacy.odds import COIN_SIDES, coin_threshold, exp_below
from veilband.privacy.randomiser import Randomiser
from veilband.privacy.sets import sets_of
from veilband.study import Study
from veilband.study.study import AttributeSet


class Subset(Randomiser):
    """An answer is a set of cells, and supports its members."""

    def __init__(self, cells: int, size: int, budget: Fraction) -> None:
        self.cells = cells
        self.size = size
        self.threshold = coin_threshold((exp_below(budget) - 1) * size / cells)
        self._sets = sets_of(cells, size)
        self.width = self._sets.width
        truthful = self.threshold / COIN_SIDES
        self.p = truthful + (1 - truthful) * size / cells
        self.q = self.least_support = (size - self.p) / (cells - 1)
        self.terms = _terms(cells, size, self.p)

    @classmethod
    def for_question(cls, study: Study, level: int, attributes: AttributeSet, cells: int, size: int) -> Self:
        return cls(cells, size, study.budget(level))

    @classmethod
    def best_size(cls, study: Study, level: int, cells: int) -> tuple[int, tuple[float, float]]:
        odds = float(exp_below(study.budget(level)))
        near = cells / (odds + 1)
        options = {
            size: _terms(cells, size, size * odds / (size * odds + cells - size))
            for size in (max(1, floor(near)), ceil(near))
        }
        return min(options.items(), key=lambda option: cells * option[1][0] + option[1][1])

    def _randomize(self, values: Numbers, noise: Noise) -> Bytes:
        truthful = noise.coins(len(values), self.threshold).nonzero()[0]
        anchors = noise.below(len(values), self.cells)
        # The only step that reads the true value: where the coin says so, it takes the random cell's place.
        anchors[truthful] = values[truthful]
        return self._sets.around(anchors, noise)

    @property
    def likelihood_ratio(self) -> Fraction:
        return 1 + Fraction(self.threshold, COIN_SIDES - self.threshold) * self.cells / self.size

    def valid(self, answers: Bytes) -> NDArray[np.bool_]:
        return self._sets.valid(answers)

    def support(self, answers: Bytes) -> NDArray[np.int64]:
        return self._sets.count(answers)

    def supports(self, answers: Bytes, cell: int) -> NDArray[np.bool_]:
        return self._sets.hold(answers, cell)


RANDOMISER = Subset


def _terms(cells: int, size: int, p: float) -> tuple[float, float]:
    q = (size - p) / (cells - 1)
    lift = p - q
    pair_lift = (size - 1) * lift / (cells - 2) if size > 1 else 0.0
    false_pair = ((size - 1) * q - pair_lift) / (cells - 1)
    return (q - false_pair) / (lift * lift), (lift - 2 * pair_lift) / (lift * lift)

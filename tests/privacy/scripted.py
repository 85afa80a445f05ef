"""Runs the real randomisers on every possible outcome of their coins and draws, to get exact laws."""

from collections import Counter
from fractions import Fraction

import numpy as np

from veilband.privacy.odds import COIN_SIDES


class _Unscripted(Exception):
    """The code asked for one more random value. `args[0]` maps each possible value to its chance."""


class _Script:
    def __init__(self, values, question_words, large_draws):
        self._values = iter(values)
        self._large_draws = large_draws
        self._question_words = question_words

    def _next(self, chances, dtype):
        for value in self._values:
            return np.array([value], dtype)
        raise _Unscripted(chances)

    def coins(self, count, threshold):
        chance = Fraction(threshold, COIN_SIDES)
        return self._next({True: chance, False: 1 - chance}, bool)

    def below(self, count, bound):
        if bound in self._large_draws:
            return self._next(self._large_draws[bound], np.uint32)
        return self._next(dict.fromkeys(range(bound), Fraction(1, bound)), np.uint16)

    def words(self, count, width):
        return self._next(self._question_words, np.uint16)


class _MaskScript(_Script):
    """A mask's sampler tries cells until it is done, so it has no last outcome. But a second try of a cell
    changes nothing, so it is enough to run every order in which the cells can first come up."""

    def __init__(self, values, cells):
        self._values, self._cells, self._untried = iter(values), cells, set(range(cells))

    def below(self, count, bound):
        assert bound == self._cells
        cell = self._next(
            dict.fromkeys(self._untried or [0], Fraction(1, len(self._untried) or 1)), np.uint16
        )
        self._untried.discard(int(cell[0]))
        return cell

    def words(self, count, width):
        """A mask keeps the highest bits of a word."""
        words = (bits << 64 - self._cells for bits in range(2**self._cells))
        return self._next(dict.fromkeys(words, Fraction(1, 2**self._cells)), np.uint64)


def exact_law(draw, question_words=None, large_draws=()):
    """The chance of each result of `draw(noise)`, which handles one row."""
    return _law(draw, lambda values: _Script(values, question_words, large_draws))


def exact_law_of_masks(draw, cells):
    return _law(draw, lambda values: _MaskScript(values, cells))


def _law(draw, script):
    law, pending = Counter(), [((), Fraction(1))]
    while pending:
        values, chance = pending.pop()
        try:
            law[draw(script(values))] += chance
        except _Unscripted as fork:
            pending += [((*values, value), chance * share) for value, share in fork.args[0].items()]
    assert sum(law.values()) == 1
    return law


def worst_ratio(laws):
    outputs = set().union(*laws)
    assert all(law.keys() == outputs for law in laws), "some output rules a record out"
    return max(max(law[y] for law in laws) / min(law[y] for law in laws) for y in outputs)

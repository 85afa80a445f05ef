"""Runs the real randomisers on every possible outcome of their coins and draws, to get exact laws."""

from collections import Counter
from fractions import Fraction

import numpy as np

from veilband.privacy.odds import COIN_SIDES


class _Unscripted(Exception):
    """The code asked for one more random value. `args[0]` maps each possible value to its chance."""


class _Script:
    def __init__(self, values, question_words):
        self._values = iter(values)
        self._question_words = question_words

    def _next(self, chances, dtype):
        for value in self._values:
            return np.array([value], dtype)
        raise _Unscripted(chances)

    def coins(self, count, threshold):
        chance = Fraction(threshold, COIN_SIDES)
        return self._next({True: chance, False: 1 - chance}, bool)

    def below(self, count, bound):
        return self._next(dict.fromkeys(range(bound), Fraction(1, bound)), np.uint16)

    def words(self, count, width):
        return self._next(self._question_words, np.uint16)


def exact_law(draw, question_words=None):
    """The chance of each result of `draw(noise)`, which handles one row."""
    law, pending = Counter(), [((), Fraction(1))]
    while pending:
        values, chance = pending.pop()
        try:
            law[draw(_Script(values, question_words))] += chance
        except _Unscripted as fork:
            pending += [((*values, value), chance * share) for value, share in fork.args[0].items()]
    assert sum(law.values()) == 1
    return law


def worst_ratio(laws):
    outputs = set().union(*laws)
    assert all(law.keys() == outputs for law in laws), "some output rules a record out"
    return max(max(law[y] for law in laws) / min(law[y] for law in laws) for y in outputs)

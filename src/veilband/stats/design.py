"""Which sets of attributes one level should be asked about, and how often (an A-optimal design).

Two machines must reach the same plan. So the arithmetic here is only what IEEE 754 rounds exactly
(no logarithm, power or matrix product), sums run in a fixed order, and the first of equals wins.
"""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import combinations
from math import fsum

import numpy as np

from veilband.stats.variance import Floats
from veilband.study import limits
from veilband.study.study import AttributeSet

Chances = dict[AttributeSet, float]
Cells = Callable[[AttributeSet], int]
Cost = Callable[[int], float]
"""The variance of an answer to a question with so many cells, in units of the sampling variance."""

_SEARCHES = 8
_STEPS = 24
_LEAST_GAIN = 1.01
_LEAST_USE = 0.2
_FEW_SETS = 8
_MOST_PAIRS = 32
_LEAST_PAIR_WORTH = 0.7
_COST_OF_PAIRS = 1.04


def design(cells: Cells, weights: Mapping[AttributeSet, float], cost: Cost, with_pairs: bool) -> Chances:
    """Sets to ask, with their chances, so that the targets' weighted variances have about the least sum."""
    problem = _Problem(cells, weights, cost)
    chances = dict.fromkeys((tuple(sorted(target)) for target in weights), 1.0)
    for _ in range(_SEARCHES):
        chances, prices = problem.settle(chances)
        found = problem.new_sets(chances, prices)
        if not found and len(chances) <= _FEW_SETS:
            # With few sets, one badly chosen costs much, and a closer search is cheap.
            found = problem.neighbours(chances, prices)
        if not found:
            break
        chances |= dict.fromkeys(found, 1 / len(chances))
    # Dropping a set unsettles the others, and settling them may show one more to drop.
    chances, prices = problem.settle(problem.settle(chances)[0])
    return problem.add_pairs(chances, prices) if with_pairs and max(map(len, chances)) > 1 else chances


class _Problem:
    def __init__(self, cells: Cells, weights: Mapping[AttributeSet, float], cost: Cost) -> None:
        self._cells = cache(cells)
        self._cost = cost
        self._gain = cache(lambda asked: 1 / cost(self._cells(asked)))
        self._targets = list(weights)
        self._weights = np.array(list(weights.values()))
        self._alone = {target[0]: at for at, target in enumerate(self._targets) if len(target) == 1}
        self._crosstabs = [(at, set(target)) for at, target in enumerate(self._targets) if len(target) > 1]

    def settle(self, chances: Chances, fixed: Chances | None = None) -> tuple[Chances, list[float]]:
        """Better chances for these sets, less those of little use, and each target's price.

        A price is the error's gradient in the target's precision, scaled so that a set in use is worth 1.
        The sets in `fixed` are asked too, and keep their chances.
        """
        fixed = fixed or {}
        given, free = self._precision(fixed), 1 - fsum(fixed.values())
        covered = list(map(self._covered, chances))
        targets = np.array([target for each in covered for target in each])
        owners = np.repeat(np.arange(len(covered)), [len(each) for each in covered])
        gains = np.array(list(map(self._gain, chances)))[owners]
        amounts = np.array(list(chances.values()))
        # Where no target has two sets, one step is exact.
        for _ in range(_STEPS if fixed or len(targets) > len(self._targets) else 1):
            precision = given + np.bincount(targets, amounts[owners] * gains)
            amounts *= np.sqrt(
                np.bincount(owners, (self._weights / (precision * precision))[targets] * gains)
            )
            amounts *= free / fsum(amounts.tolist())
        supplied = amounts[owners] * gains
        precision = given + np.bincount(targets, supplied)
        np.maximum.at(given, targets, supplied)
        useful = np.bincount(owners, supplied >= _LEAST_USE * given[targets])
        errors = self._weights / precision
        kept = {
            asked: amount for asked, amount, use in zip(chances, amounts.tolist(), useful, strict=True) if use
        }
        return kept | fixed, (errors / precision / fsum(errors.tolist())).tolist()

    def new_sets(self, chances: Chances, prices: list[float]) -> list[AttributeSet]:
        """Sets that would lower the error. Each grows from the uncovered target with the highest price."""
        found = []
        free = list(self._alone)
        left = sorted(range(len(prices)), key=lambda at: -prices[at] * self._gain(self._targets[at]))
        while left:
            asked, worth = self._grown(self._targets[left[0]], free, prices)
            if worth > _LEAST_GAIN and asked not in chances:
                found.append(asked)
            covered = self._covered(asked)
            left = [target for target in left if target not in covered]
            free = [position for position in free if position not in asked]
        return found

    def neighbours(self, chances: Chances, prices: list[float]) -> list[AttributeSet]:
        """Sets that would lower the error, each regrown from one in use that has lost an attribute."""
        everyone = list(self._alone)
        seeds = dict.fromkeys(
            seed for asked in chances for seed in combinations(asked, len(asked) - 1) if seed
        )
        grown = dict(self._grown(seed, everyone, prices) for seed in seeds)
        return [asked for asked, worth in grown.items() if worth > _LEAST_GAIN and asked not in chances]

    def add_pairs(self, chances: Chances, prices: list[float]) -> Chances:
        """Also ask the pairs that no set holds, if they are few and nearly as good as the best sets.

        A pair's table shows how a link between level and one attribute passes on to the other.
        """
        asked = {pair for asked in chances for pair in combinations(asked, 2)}
        pairs = [
            pair
            for pair in combinations(self._alone, 2)
            if pair not in asked
            and self._cells(pair) <= limits.CELLS
            and sum(prices[self._alone[at]] for at in pair) * self._gain(pair) >= _LEAST_PAIR_WORTH
        ]
        if 0 < len(pairs) <= _MOST_PAIRS:
            for parts in 2, 6:
                # The sets in use keep this many parts each, on average, to a pair's one.
                mixed, _ = self.settle(chances, dict.fromkeys(pairs, 1 / (len(pairs) + parts * len(chances))))
                if self._error(mixed) <= _COST_OF_PAIRS * self._error(chances):
                    return mixed
        return chances

    def _precision(self, chances: Chances) -> Floats:
        precision = np.zeros(len(self._targets))
        for asked, chance in chances.items():
            precision[self._covered(asked)] += chance * self._gain(asked)
        return precision

    def _error(self, chances: Chances) -> float:
        return fsum((self._weights / self._precision(chances)).tolist())

    def _grown(self, seed: AttributeSet, free: list[int], prices: list[float]) -> tuple[AttributeSet, float]:
        """The seed with attributes added for as long as one raises its worth, and that worth."""
        cost = self._cost
        asked, cells = list(seed), self._cells(seed)
        while True:
            value, offers = 0.0, {at: prices[self._alone[at]] for at in free if at not in asked}
            for target in self._covered(tuple(asked)):
                value += prices[target]
            for target, members in self._crosstabs:
                if len(lacking := members.difference(asked)) == 1:
                    position = lacking.pop()
                    offers[position] = offers.get(position, prices[self._alone[position]]) + prices[target]
            worth, best, best_rate = value / cost(cells), None, 0.0
            for position, offer in offers.items():
                if (more := self._cells((*asked, position))) <= limits.CELLS:
                    # Gain for the room taken: several small attributes may beat one large one.
                    room = (more**16 // cells**16).bit_length()  # a logarithm, in integers
                    rate = ((value + offer) / cost(more) - worth) / room
                    if rate > best_rate:
                        best, best_rate = position, rate
            if best is None:
                return tuple(sorted(asked)), worth
            asked.append(best)
            cells = self._cells(tuple(asked))

    def _covered(self, asked: AttributeSet) -> list[int]:
        """The numbers of the targets that lie inside a set."""
        crosstabs = [target for target, members in self._crosstabs if members.issubset(asked)]
        return [self._alone[at] for at in asked] + crosstabs

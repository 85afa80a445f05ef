"""Which groups of attributes one level should be asked about, and how often (an A-optimal design).

Two machines must reach the same plan. So the arithmetic here is only what IEEE 754 rounds exactly
(no logarithm, power or matrix product), sums run in a fixed order, and the first of equals wins.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from math import fsum

import numpy as np

from veilband.stats.variance import Floats
from veilband.study import Study, limits
from veilband.study.study import Group

Chances = dict[Group, float]
Cost = Callable[[int], float]
"""The variance of an answer to a question with so many cells, in units of the sampling variance."""

_SEARCHES = 8
_STEPS = 24
_LEAST_GAIN = 1.01
_LEAST_USE = 0.2
_FEW_GROUPS = 8
_MOST_PAIRS = 32
_LEAST_PAIR_WORTH = 0.7
_COST_OF_PAIRS = 1.04


def design(study: Study, cost: Cost, with_pairs: bool) -> Chances:
    """Groups with their chances, so that the targets' variances have a sum close to the least possible."""
    problem = _Problem(study, cost)
    chances = dict.fromkeys((tuple(sorted(target)) for target in study.targets), 1.0)
    for _ in range(_SEARCHES):
        chances, prices = problem.settle(chances)
        found = problem.new_groups(chances, prices)
        if not found and len(chances) <= _FEW_GROUPS:
            # With few groups, one badly chosen costs much, and a closer search is cheap.
            found = problem.neighbours(chances, prices)
        if not found:
            break
        chances |= dict.fromkeys(found, 1 / len(chances))
    # Dropping a group unsettles the others, and settling them may show one more to drop.
    chances, prices = problem.settle(problem.settle(chances)[0])
    return problem.add_pairs(chances, prices) if with_pairs and max(map(len, chances)) > 1 else chances


class _Problem:
    def __init__(self, study: Study, cost: Cost) -> None:
        self._study = study
        self._cost = cost
        self._gain = cache(lambda group: 1 / cost(study.cells(group)))
        self._targets = study.targets
        self._spreads = np.array([1 - 1 / study.cells(target) for target in self._targets])
        self._room = [(size**16).bit_length() for size in study.sizes]  # a logarithm, in integers
        self._crosstabs = [(at, set(target)) for at, target in enumerate(self._targets) if len(target) > 1]

    def settle(self, chances: Chances, fixed: Chances | None = None) -> tuple[Chances, list[float]]:
        """Better chances for these groups, less those of little use, and each target's price.

        A price is what more precision for the target is worth, where the best use of a report is worth 1.
        The groups in `fixed` are asked too, and keep their chances.
        """
        fixed = fixed or {}
        given, free = self._precision(fixed), 1 - fsum(fixed.values())
        covered = list(map(self._covered, chances))
        targets = np.array([target for each in covered for target in each])
        groups = np.repeat(np.arange(len(covered)), [len(each) for each in covered])
        gains = np.array(list(map(self._gain, chances)))[groups]
        shares = np.array(list(chances.values()))
        # Where no target has two groups, one step is exact.
        for _ in range(_STEPS if fixed or len(targets) > len(self._targets) else 1):
            precision = given + np.bincount(targets, shares[groups] * gains)
            shares *= np.sqrt(np.bincount(groups, (self._spreads / (precision * precision))[targets] * gains))
            shares *= free / fsum(shares.tolist())
        supplied = shares[groups] * gains
        precision = given + np.bincount(targets, supplied)
        np.maximum.at(given, targets, supplied)
        useful = np.bincount(groups, supplied >= _LEAST_USE * given[targets])
        errors = self._spreads / precision
        kept = {
            group: share for group, share, use in zip(chances, shares.tolist(), useful, strict=True) if use
        }
        return kept | fixed, (errors / precision / fsum(errors.tolist())).tolist()

    def new_groups(self, chances: Chances, prices: list[float]) -> list[Group]:
        """Groups worth more than they cost. Each grows from the dearest target that the others left out."""
        found = []
        free = list(range(len(self._study.attributes)))
        left = sorted(range(len(prices)), key=lambda at: -prices[at] * self._gain(self._targets[at]))
        while left:
            group, worth = self._grown(self._targets[left[0]], free, prices)
            if worth > _LEAST_GAIN and group not in chances:
                found.append(group)
            covered = self._covered(group)
            left = [target for target in left if target not in covered]
            free = [position for position in free if position not in group]
        return found

    def neighbours(self, chances: Chances, prices: list[float]) -> list[Group]:
        """Groups worth more than they cost, each regrown from one in use that has lost an attribute."""
        everyone = list(range(len(self._study.attributes)))
        seeds = dict.fromkeys(
            seed for group in chances for seed in combinations(group, len(group) - 1) if seed
        )
        grown = dict(self._grown(seed, everyone, prices) for seed in seeds)
        return [group for group, worth in grown.items() if worth > _LEAST_GAIN and group not in chances]

    def add_pairs(self, chances: Chances, prices: list[float]) -> Chances:
        """Also ask the pairs that no group holds, if they are few and nearly as good as the best groups.

        A pair's table shows how a link between level and one attribute passes on to the other.
        """
        asked = {pair for group in chances for pair in combinations(group, 2)}
        pairs = [
            pair
            for pair in combinations(range(len(self._study.attributes)), 2)
            if pair not in asked
            and self._study.cells(pair) <= limits.CELLS
            and (prices[pair[0]] + prices[pair[1]]) * self._gain(pair) >= _LEAST_PAIR_WORTH
        ]
        if 0 < len(pairs) <= _MOST_PAIRS:
            for parts in 2, 6:
                # The groups in use keep this many parts each, on average, to a pair's one.
                mixed, _ = self.settle(chances, dict.fromkeys(pairs, 1 / (len(pairs) + parts * len(chances))))
                if self._error(mixed) <= _COST_OF_PAIRS * self._error(chances):
                    return mixed
        return chances

    def _precision(self, chances: Chances) -> Floats:
        precision = np.zeros(len(self._targets))
        for group, chance in chances.items():
            precision[self._covered(group)] += chance * self._gain(group)
        return precision

    def _error(self, chances: Chances) -> float:
        return fsum((self._spreads / self._precision(chances)).tolist())

    def _grown(self, seed: Group, free: list[int], prices: list[float]) -> tuple[Group, float]:
        """The seed with attributes added for as long as one raises its worth, and that worth."""
        sizes, cost = self._study.sizes, self._cost
        group, cells = list(seed), self._study.cells(seed)
        while True:
            value, offers = 0.0, {position: prices[position] for position in free if position not in group}
            for target in self._covered(tuple(group)):
                value += prices[target]
            for target, members in self._crosstabs:
                if len(lacking := members.difference(group)) == 1:
                    position = lacking.pop()
                    offers[position] = offers.get(position, prices[position]) + prices[target]
            worth, best, best_rate = value / cost(cells), None, 0.0
            for position, offer in offers.items():
                if (more := cells * sizes[position]) <= limits.CELLS:
                    # Gain for the room taken: several small attributes may beat one large one.
                    rate = ((value + offer) / cost(more) - worth) / self._room[position]
                    if rate > best_rate:
                        best, best_rate = position, rate
            if best is None:
                return tuple(sorted(group)), worth
            group.append(best)
            cells *= sizes[best]

    def _covered(self, group: Group) -> list[int]:
        """The numbers of the targets that lie inside a group. An attribute's is its position."""
        return [*group] + [target for target, members in self._crosstabs if members.issubset(group)]

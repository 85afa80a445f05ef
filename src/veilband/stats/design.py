"""Which groups of attributes one level should be asked about, and how often (an A-optimal design).

Two machines must reach the same plan. So the arithmetic here is only what IEEE 754 rounds exactly
(no logarithm, power or matrix product), sums run in a fixed order, and the first of equals wins.
"""

from collections.abc import Callable
from itertools import combinations
from math import fsum

import numpy as np

from veilband.study import Study, limits
from veilband.study.study import Group

Cost = Callable[[int], float]
"""The variance of an answer to a question with so many cells, in units of the sampling variance."""

_SEARCHES = 8
_STEPS = 24
_LEAST_GAIN = 1.01
_LEAST_USE = 0.2
_MOST_PAIRS = 32
_LEAST_PAIR_WORTH = 0.7
_LOSS_FOR_PAIRS = 0.03


def design(study: Study, cost: Cost, with_pairs: bool) -> dict[Group, float]:
    """Groups with their chances, so that the targets' variances have a sum close to the least possible."""
    problem = _Problem(study, cost)
    chances = dict.fromkeys((tuple(sorted(target)) for target in study.targets), 1.0)
    for _ in range(_SEARCHES):
        chances, prices = problem.settle(chances)
        found = [group for group in problem.worthwhile_groups(prices) if group not in chances]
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
        self._targets = study.targets
        self._spreads = np.array([1 - 1 / study.cells(target) for target in self._targets])
        self._room = [(size**16).bit_length() for size in study.sizes]  # a logarithm, in integers
        self._crosstabs = [(at, set(target)) for at, target in enumerate(self._targets) if len(target) > 1]

    def settle(self, chances: dict[Group, float]) -> tuple[dict[Group, float], list[float]]:
        """Better chances for these groups, less those of little use, and each target's price.

        A price is what more precision for the target is worth, where the best use of a report is worth 1.
        """
        covered = [self._covered(group) for group in chances]
        targets = np.array([target for each in covered for target in each])
        groups = np.repeat(np.arange(len(covered)), [len(each) for each in covered])
        gains = np.array([1 / self._cost(self._study.cells(group)) for group in chances])[groups]
        shares = np.array(list(chances.values()))
        # Where no target has two groups, one step is exact.
        for _ in range(_STEPS if len(targets) > len(self._targets) else 1):
            precision = np.bincount(targets, shares[groups] * gains)
            shares *= np.sqrt(np.bincount(groups, (self._spreads / (precision * precision))[targets] * gains))
        shares /= shares.cumsum()[-1]
        supplied = shares[groups] * gains
        precision = np.bincount(targets, supplied)
        most = np.zeros(len(precision))
        np.maximum.at(most, targets, supplied)
        useful = np.bincount(groups, supplied >= _LEAST_USE * most[targets])
        errors = self._spreads / precision
        kept = {
            group: share for group, share, use in zip(chances, shares.tolist(), useful, strict=True) if use
        }
        return kept, (errors / precision / errors.cumsum()[-1]).tolist()

    def worthwhile_groups(self, prices: list[float]) -> list[Group]:
        """Groups worth more than they cost. Each grows from the dearest target that the others left out."""
        found = []
        free = list(range(len(self._study.attributes)))
        left = sorted(
            range(len(prices)), key=lambda at: -prices[at] / self._cost(self._study.cells(self._targets[at]))
        )
        while left:
            group, worth = self._grown(self._targets[left[0]], free, prices)
            if worth > _LEAST_GAIN:
                found.append(group)
            covered = self._covered(group)
            left = [target for target in left if target not in covered]
            free = [position for position in free if position not in group]
        return found

    def add_pairs(self, chances: dict[Group, float], prices: list[float]) -> dict[Group, float]:
        """Also ask the pairs that no group holds, if they are few and nearly as good as the best groups.

        A pair's table shows how a link between level and one attribute passes on to the other.
        """
        asked = {pair for group in chances for pair in combinations(group, 2)}
        losses = {}
        for pair in combinations(range(len(self._study.attributes)), 2):
            if pair not in asked and (cells := self._study.cells(pair)) <= limits.CELLS:
                worth = (prices[pair[0]] + prices[pair[1]]) / self._cost(cells)
                if worth >= _LEAST_PAIR_WORTH:
                    losses[pair] = 1 - worth
        if not 0 < len(losses) <= _MOST_PAIRS:
            return chances
        most = 1 / (len(losses) + 2 * len(chances))
        each = _LOSS_FOR_PAIRS / max(fsum(losses.values()), _LOSS_FOR_PAIRS / most)
        rest = 1 - each * len(losses)
        return {group: chance * rest for group, chance in chances.items()} | dict.fromkeys(losses, each)

    def _grown(self, seed: Group, free: list[int], prices: list[float]) -> tuple[Group, float]:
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
        return [*group, *(target for target, members in self._crosstabs if members.issubset(group))]

"""From a budget to an integer coin, always rounding toward more noise."""

from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from functools import lru_cache
from math import exp

COIN_SIDES = 2**32


@lru_cache(maxsize=1024)
def exp_below(budget: Fraction) -> Fraction:
    """A rational number just below e to the budget."""
    context = Context(prec=40, rounding=ROUND_FLOOR)
    # `exp` rounds to the nearest whatever the context says, so one step down is certainly below.
    return Fraction(context.next_minus(context.exp(context.divide(budget.numerator, budget.denominator))))


def coin_threshold(odds: Fraction) -> int:
    """The largest threshold whose coin has at most these odds of being true."""
    return COIN_SIDES * odds.numerator // (odds.numerator + odds.denominator)


def best_guess(budget: Fraction) -> float:
    """How often, at most, reports of this total budget show which of two equally likely records is true."""
    return 1 / (1 + exp(-budget))

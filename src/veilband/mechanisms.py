"""The mechanisms that a study can name. Each one's randomiser is in the module of its name in `privacy`."""

from collections.abc import Callable
from typing import NamedTuple

MOST_ROWS = 2**31


class Mechanism(NamedTuple):
    """What can be said of a mechanism without running it."""

    keys: tuple[str, ...]
    """The keys of a study file that only it takes."""
    largest_size: Callable[[int], int]
    """The largest `size` of a question with so many cells."""
    joint: bool
    """Whether a question may join any attributes and speak for each, or else asks one target alone."""
    method: str
    """A sentence for a paper."""


MECHANISMS = {
    "subset": Mechanism(
        keys=(),
        largest_size=lambda cells: cells - 1,
        joint=True,
        method="Each report described one attribute or set of attributes, drawn independently of the data, "
        "and was randomised by subset selection (Ye and Barg, 2018).",
    ),
    "projection": Mechanism(
        keys=("rows", "seed"),
        largest_size=lambda cells: MOST_ROWS,
        joint=False,
        method="Each report described one attribute, drawn independently of the data, as one coordinate of a "
        "random projection of its unary encoding under randomised response (Bassily and Smith, 2015).",
    ),
}

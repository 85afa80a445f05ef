"""The one contract that every mechanism keeps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from fractions import Fraction
from importlib import import_module
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.privacy.entropy import Bytes, Noise, Numbers
from veilband.study import Study
from veilband.study.study import AttributeSet


class Randomiser(ABC):
    """Turns the true cell of one question into a noisy answer.

    Preconditions, which `Plan` checks: `1 <= size <= largest_size(cells)` and `cells <= limits.CELLS`.
    Privacy: no answer is more than `likelihood_ratio` times likelier under one cell than under another, and
    that ratio is at most e to the level's budget. Use: an answer *supports* some cells, the true one with
    chance `p` and each other one with chance `q`.
    """

    cells: int
    size: int
    width: int
    """The bytes of an answer."""
    threshold: int
    """Of the one coin that decides whether the answer follows the true cell."""
    p: float
    q: float
    least_support: float
    """The least chance that an honest answer supports a given cell, whatever public numbers it rests on."""
    terms: tuple[float, float]
    """`a` and `b` in the covariance of an answer's estimate, which docs/estimator.md derives."""
    distortion: float = 0.0
    """A variance that all answers share, so that it stays however many there are."""

    @classmethod
    @abstractmethod
    def for_question(cls, study: Study, level: int, attributes: AttributeSet, cells: int, size: int) -> Self:
        """Its coin must come from `study.budget(level)` alone, so that no plan can weaken it."""

    @classmethod
    @abstractmethod
    def best_size(cls, study: Study, level: int, cells: int) -> tuple[int, tuple[float, float]]:
        """The size that a planner should choose, and its terms, in arithmetic that every machine shares."""

    def randomize(self, values: Numbers, noise: Noise) -> Bytes:
        """A row of `width` bytes for each true cell."""
        check_codes(values, self.cells)
        return self._randomize(values, noise)

    @abstractmethod
    def _randomize(self, values: Numbers, noise: Noise) -> Bytes: ...

    @property
    @abstractmethod
    def likelihood_ratio(self) -> Fraction:
        """As PROOF.md derives it, from the threshold that the coin really uses."""

    @abstractmethod
    def valid(self, answers: Bytes) -> NDArray[np.bool_]:
        """Which answers `randomize` could have given. Each answer has one spelling."""

    @abstractmethod
    def support(self, answers: Bytes) -> NDArray[np.int64]:
        """How many of some valid answers support each cell."""

    @abstractmethod
    def supports(self, answers: Bytes, cell: int) -> NDArray[np.bool_]:
        """Which of some valid answers support one cell."""


def randomiser_of(study: Study) -> type[Randomiser]:
    found: type[Randomiser] = import_module(f"veilband.privacy.{study.mechanism}").RANDOMISER
    return found


def check_codes(codes: Numbers, bound: int) -> None:
    """Refuse all but whole numbers from 0 to `bound - 1`. The message leaves out the private value."""
    kind = codes.dtype.kind
    if kind not in "iu" or (len(codes) and (codes.max() >= bound or (kind == "i" and codes.min() < 0))):
        raise DataError(f"A code is not a whole number from 0 to {bound - 1}, so nothing was randomised.")

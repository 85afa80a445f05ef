"""How a plan's counts are laid out in the database. This is part of its format.

A page holds the counts of some consecutive questions, so that a usual study's tally is a single row.
"""

from collections.abc import Mapping

import numpy as np

from veilband.errors import ReportError
from veilband.privacy.plan import Plan
from veilband.stats.tally import Counts

_PAGE_COUNTS = 1024
_TYPES = {width: np.dtype(code) for width, code in {1: "u1", 2: "<u2", 4: "<u4", 8: "<i8"}.items()}


class Pages:
    def __init__(self, plan: Plan) -> None:
        self._name = plan.study.name
        self.sizes: dict[int, int] = {}
        self._places: list[tuple[int, slice]] = []
        self._questions: dict[int, list[tuple[int, slice]]] = {}
        page = 0
        for question in range(len(plan.questions)):
            start, length = self.sizes.get(page, 0), plan.randomiser(question).cells + 1
            if start and start + length > _PAGE_COUNTS:
                page, start = page + 1, 0
            self.sizes[page] = start + length
            self._places.append((page, slice(start, start + length)))
            self._questions.setdefault(page, []).append((question, slice(start, start + length)))

    def from_questions(self, questions: Mapping[int, Counts]) -> dict[int, Counts]:
        pages: dict[int, Counts] = {}
        for question, counts in questions.items():
            page, place = self._places[question]
            if page not in pages:
                pages[page] = np.zeros(self.sizes[page], np.int64)
            pages[page][place] = counts
        return pages

    def to_questions(self, pages: Mapping[int, Counts]) -> dict[int, Counts]:
        """Those that were answered."""
        return {
            question: counts[place]
            for page, counts in pages.items()
            for question, place in self._questions[page]
            if counts[place.stop - 1]
        }

    def decode(self, page: int, *contents: bytes) -> Counts:
        """The sum of some stored copies of a page, which are all of one length."""
        width, rest = divmod(len(contents[0]), self.sizes.get(page, len(contents[0]) + 1))
        if rest or width not in _TYPES:
            raise ReportError(
                f"A tally of the study {self._name!r} is damaged. Run `veilband collector recount --repair`."
            )
        copies = np.frombuffer(b"".join(contents), _TYPES[width]).reshape(len(contents), -1)
        total: Counts = copies.sum(axis=0, dtype=np.int64)
        return total


def encode(counts: Counts) -> bytes:
    """Each count in as few of 1, 2, 4 or 8 bytes as the largest needs, low byte first."""
    return counts.astype(_TYPES[np.min_scalar_type(counts.max()).itemsize]).tobytes()

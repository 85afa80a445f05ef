"""A plan: the questions that each level may be asked. No plan can weaken a wearer's privacy."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from veilband.errors import StudyError
from veilband.study import Study, limits
from veilband.study.study import Group

if TYPE_CHECKING:
    from veilband.privacy.projection import Projection
    from veilband.privacy.subset import Subset

SHARE_BITS = 12
WHOLE_SHARE = 1 << SHARE_BITS
MOST_QUESTIONS = 8192
PLAN_VERSION = 1


class Question(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    level: int
    attributes: Group
    size: int
    """How many cells a subset holds, or how many rows a projection has."""
    share: int
    """The chance that a report of this level answers this question, out of `WHOLE_SHARE`."""


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    study: dict[str, object]
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class Plan:
    """A study with its questions. A report names its question by its position in `questions`."""

    study: Study
    questions: tuple[Question, ...]
    _randomisers: dict[int, Subset | Projection] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if len(self.questions) > MOST_QUESTIONS:
            raise StudyError(f"A plan may have at most {MOST_QUESTIONS} questions.")
        shares = [0] * len(self.study.levels)
        for number, question in enumerate(self.questions):
            if not self._fits(question):
                raise StudyError(f"Question {number} of the plan does not fit the study.")
            shares[question.level] += question.share
        if any(total != WHOLE_SHARE for total in shares):
            raise StudyError(f"The shares of each level's questions must add up to {WHOLE_SHARE}.")

    def _fits(self, question: Question) -> bool:
        study, group = self.study, question.attributes
        if not (0 <= question.level < len(study.levels) and question.share > 0):
            return False
        if study.mechanism == "projection":
            return group in study.targets and 1 <= question.size <= limits.PROJECTION_ROWS
        known = len(set(group)) == len(group) and all(0 <= at < len(study.attributes) for at in group)
        return known and 1 <= question.size < study.cells(group) <= limits.CELLS

    def to_json(self) -> bytes:
        """The form that is registered, stored and pinned."""
        return msgspec.json.encode(_Stored(PLAN_VERSION, self.study.to_document(), self.questions))

    @classmethod
    def from_json(cls, content: bytes | str) -> Plan:
        """Read a plan, checking the study and every question."""
        try:
            stored = msgspec.json.decode(content, type=_Stored)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise StudyError(f"The plan cannot be read ({error}). It may need a newer Veilband.") from None
        if stored.version != PLAN_VERSION:
            raise StudyError(f"The plan has format version {stored.version}. Upgrade Veilband to read it.")
        return cls(Study.from_document(stored.study), stored.questions)

    def randomiser(self, number: int) -> Subset | Projection:
        """A question's randomiser. Its coin comes from the level's budget, never from the plan's author."""
        if number not in self._randomisers:
            # Imported here so that reading a plan does not load NumPy.
            from veilband.privacy.projection import Projection
            from veilband.privacy.subset import Subset

            study, question = self.study, self.questions[number]
            shape = (study.cells(question.attributes), question.size, study.budget(question.level))
            self._randomisers[number] = (
                Subset(*shape)
                if study.mechanism == "subset"
                else Projection(*shape, study.seed or study.name, study.targets.index(question.attributes))
            )
        return self._randomisers[number]

    @cached_property
    def report_length(self) -> int:
        """The length of every encoded report: the question's two bytes, and room for the longest answer."""
        return 2 + max(self.randomiser(number).width for number in range(len(self.questions)))

    @cached_property
    def lottery(self) -> bytes:
        """For each level in turn, each question's number as often as its share: two bytes, low byte first."""
        by_level = sorted(enumerate(self.questions), key=lambda entry: entry[1].level)
        return b"".join(number.to_bytes(2, "little") * question.share for number, question in by_level)

"""A plan: the questions that each level may be asked. No plan can weaken a wearer's privacy."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import msgspec

from veilband.errors import StudyError
from veilband.mechanisms import MECHANISMS
from veilband.study import Study, limits
from veilband.study.document import version_of
from veilband.study.study import AttributeSet

if TYPE_CHECKING:
    from veilband.privacy.randomiser import Randomiser

CHANCE_BITS = 12
CERTAIN = 1 << CHANCE_BITS
MOST_QUESTIONS = 8192
PLAN_VERSION = 2


class Question(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    level: int
    attributes: AttributeSet
    size: int
    """How many cells a subset holds, or how many rows a projection has."""
    chance: int = msgspec.field(name="share")
    """That a report of this level answers this question, out of `CERTAIN`. Its stored name is fixed."""
    grid: int = 0
    """How many points each mean among the attributes is rounded to."""


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    study: dict[str, object]
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class Plan:
    """A study with its questions. A report names its question by its position in `questions`."""

    study: Study
    questions: tuple[Question, ...]
    _randomisers: dict[int, Randomiser] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if len(self.questions) > MOST_QUESTIONS:
            raise StudyError(
                f"The study needs {len(self.questions):,} questions over all its levels, and a plan may "
                f"have at most {MOST_QUESTIONS:,}. Offer fewer levels, or drop some means or cross-tabs."
            )
        chances = [0] * len(self.study.levels)
        for number, question in enumerate(self.questions):
            if not self._fits(question):
                raise StudyError(f"Question {number} of the plan does not fit the study.")
            chances[question.level] += question.chance
        if any(total != CERTAIN for total in chances):
            raise StudyError(f"The chances of each level's questions must add up to {CERTAIN}.")

    def __hash__(self) -> int:
        """Coarse on purpose: caches hash a plan at every call, and equality tells plans apart."""
        return hash((self.study.name, self.study.epsilon, len(self.questions)))

    def _fits(self, question: Question) -> bool:
        study, asked, mechanism = self.study, question.attributes, MECHANISMS[self.study.mechanism]
        return (
            0 <= question.level < len(study.levels)
            and question.chance > 0
            and 0 < len(set(asked)) == len(asked)
            and 0 <= min(asked) <= max(asked) < len(study.code_bounds)
            and (mechanism.joint or asked in study.targets or asked in study.mean_targets)
            and (2 <= question.grid <= limits.GRID if study.holds_mean(asked) else question.grid == 0)
            and (cells := study.cells(asked, question.grid)) <= limits.CELLS
            and 1 <= question.size <= mechanism.largest_size(cells)
        )

    def to_json(self) -> bytes:
        """The form that is registered, stored and pinned. Its version is the earliest that can hold it."""
        document = self.study.to_document()
        return msgspec.json.encode(_Stored(version_of(document), document, self.questions))

    @classmethod
    def from_json(cls, content: bytes | str) -> Plan:
        """Read a plan, checking the study and every question."""
        try:
            stored = msgspec.json.decode(content, type=_Stored)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise StudyError(f"The plan cannot be read ({error}). It may need a newer Veilband.") from None
        if not 1 <= stored.version <= PLAN_VERSION:
            raise StudyError(f"The plan has format version {stored.version}. Upgrade Veilband to read it.")
        return cls(Study.from_document(stored.study), stored.questions)

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """For each question, the cells along each of its attributes."""
        return [self.study.shape(question.attributes, question.grid) for question in self.questions]

    def randomiser(self, number: int) -> Randomiser:
        """A question's randomiser. Its coin comes from the level's budget, never from the plan's author."""
        if number not in self._randomisers:
            # Imported here so that reading a plan does not load NumPy.
            from veilband.privacy.randomiser import randomiser_of

            question = self.questions[number]
            self._randomisers[number] = randomiser_of(self.study).for_question(
                self.study, question.level, question.attributes, prod(self.shapes[number]), question.size
            )
        return self._randomisers[number]

    @cached_property
    def report_length(self) -> int:
        """The length of every encoded report: the question's two bytes, and room for the longest answer."""
        return 2 + max(self.randomiser(number).width for number in range(len(self.questions)))

    @cached_property
    def lottery(self) -> bytes:
        """Level by level, each question's number as often as its chance: two bytes, low byte first."""
        by_level = sorted(enumerate(self.questions), key=lambda entry: entry[1].level)
        return b"".join(number.to_bytes(2, "little") * question.chance for number, question in by_level)

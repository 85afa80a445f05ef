"""What only the wearer can settle: whose rows to read, and which way round the dates are."""

from collections.abc import Sequence
from typing import Literal

from veilband.errors import DataError
from veilband.study.attribute import match_key
from veilband.text import listed, quoted


class ChoiceNeeded(DataError):
    """Read again with one of `answers` as the keyword `option`. A screen can put `question` to the wearer."""

    def __init__(
        self, message: str, option: Literal["person", "date_order"], question: str, answers: Sequence[str]
    ) -> None:
        super().__init__(message)
        self.option, self.question, self.answers = option, question, answers


class People:
    """The people in an export's tables, of whom one is read."""

    def __init__(self, chosen: str | None) -> None:
        self._chosen = chosen
        self._seen: set[str] = set()

    def rows_to_read(self, people: Sequence[str]) -> list[bool]:
        self._seen.update(filter(None, people))
        if self._chosen is None or not any(people):
            return [True] * len(people)
        return [_key(person) == _key(self._chosen) for person in people]

    def check(self, source: str) -> None:
        """Make sure that the days are one person's."""
        keys, known = set(map(_key, self._seen)), sorted(self._seen)
        if self._chosen is None and len(keys) > 1:
            message = f"{source} holds {len(keys)} people. Say which with --person ID: {listed(known)}."
            raise ChoiceNeeded(message, "person", "This file holds several people. Which are you?", known)
        if self._chosen is not None and keys and _key(self._chosen) not in keys:
            raise DataError(f"{source} has no person {quoted(self._chosen)}. Choose from {listed(known)}.")


def _key(person: str) -> str:
    """A data frame may have saved the Id as a decimal number."""
    return match_key(person).removesuffix(".0")

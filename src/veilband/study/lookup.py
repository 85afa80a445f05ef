"""Finding a study by the name that a user gave."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from veilband.errors import VeilbandError
from veilband.study.attribute import match_key
from veilband.text import listed, quoted, suggestion

T = TypeVar("T")


def find_study(known: Iterable[T], wanted: str | None, names: Callable[[T], Sequence[str]], holder: str) -> T:
    """The study that has the wanted name, or else the only one.

    `names` gives a study's name, and then any longer one that tells it from its namesakes. `holder` is who
    keeps the studies, such as "The collector".
    """
    named = [(study, names(study)) for study in known]
    if not named:
        raise VeilbandError(f"{holder} holds no study yet.")
    found = [study for study, its in named if wanted is None or match_key(str(wanted)) in map(match_key, its)]
    if len(found) == 1:
        return found[0]
    short = [match_key(its[0]) for _, its in named]
    choices = sorted(its[0] if short.count(match_key(its[0])) == 1 else its[-1] for _, its in named)
    if not found:
        raise VeilbandError(f"{holder} holds no study {quoted(wanted)}. {suggestion(wanted, choices)}")
    raise VeilbandError(
        f"{holder} holds several studies. Name one with --study (in Python, study=): {listed(choices)}."
    )

"""What may change in a running study: its wording, and its end, to a later day."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from veilband.errors import StudyError
from veilband.study.study import Study
from veilband.text import quoted

_WORDING = ("label", "unit", "column")


class Change(NamedTuple):
    key: str
    """Such as about.purpose, rounds.end or attributes.steps.label."""
    old: str
    new: str
    """Either is empty where the key is absent."""


def changes(old: Study, new: Study) -> list[Change]:
    """How `new` amends `old`. It is refused if it alters a budget or the meaning of a report."""
    before, after = (dict(_flattened(study.to_document())) for study in (old, new))
    found = []
    for path in before | after:
        was, now, key = before.get(path, ""), after.get(path, ""), ".".join(path)
        if was == now:
            continue
        if path == ("rounds", "end") and str(now) < str(was):
            raise StudyError(
                f"rounds.end can only move later than {was}. To end a study early, close it instead."
            )
        if path[0] != "about" and path != ("rounds", "end") and not (len(path) == 3 and path[2] in _WORDING):
            raise StudyError(
                f"{key} cannot change in a running study, from {quoted(was)} to {quoted(now)}: budgets and "
                "stored reports rest on it. Only [about], labels, units, columns and a later rounds.end can. "
                "For anything else, add a study under a new name."
            )
        found.append(Change(key, str(was), str(now)))
    return found


def _flattened(document: Mapping[str, object]) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each value with its path. What other keys follow from comes first, so that an error names the cause."""
    for kind in ("attributes", "groups"):
        entries = document.get(kind, [])
        assert isinstance(entries, list)
        yield (kind,), [entry["name"] for entry in entries]
        for entry in entries:
            yield from (((kind, entry["name"], key), value) for key, value in entry.items())
    yield ("lowest_weight",), document.get("lowest_weight", "1/d")
    rounds = document.get("rounds")
    yield ("rounds",), "present" if rounds else "absent"
    yield ("rounds", "waves"), rounds.get("waves", []) if isinstance(rounds, Mapping) else []
    for key, value in document.items():
        if isinstance(value, Mapping):
            yield from (((key, inner), each) for inner, each in value.items())
        elif key not in ("attributes", "groups"):
            yield (key,), value

"""What a device's home and an analyst's share: where they are, and how one of their studies is named."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from veilband.errors import VeilbandError
from veilband.study.attribute import match_key
from veilband.text import listed, quoted, suggestion

Home = str | os.PathLike[str] | None


class StudyKey(NamedTuple):
    """What makes a study the same one to a home, whatever else a server changes."""

    authority: str
    name: str

    @property
    def full_name(self) -> str:
        """Tells apart studies of one name that different authorities run."""
        return f"{self.name}@{self.authority}"


def home_folder(home: Home, party: Literal["device", "analyst"]) -> Path:
    if home is not None:
        return Path(home).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("veilband", appauthor=False) / party


def choose_study(joined: Collection[StudyKey], wanted: str | None, folder: Path) -> StudyKey:
    """The joined study with that name or full name, or else the only one."""
    found = [
        key
        for key in joined
        if wanted is None or match_key(str(wanted)) in (match_key(key.name), match_key(key.full_name))
    ]
    if len(found) == 1:
        return found[0]
    names = [match_key(key.name) for key in joined]
    choices = sorted(key.name if names.count(match_key(key.name)) == 1 else key.full_name for key in joined)
    if not found:
        raise VeilbandError(f"{folder} holds no study {quoted(wanted)}. {suggestion(wanted, choices)}")
    raise VeilbandError(
        f"{folder} holds several studies. Name one with --study (in Python, study=): {listed(choices)}."
    )

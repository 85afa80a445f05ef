"""What a device's home and an analyst's share: where they are, and how one of their studies is named."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from veilband.study.lookup import find_study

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
    return find_study(joined, wanted, lambda key: [key.name, key.full_name], str(folder))

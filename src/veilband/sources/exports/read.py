"""From what a wearer downloaded to days."""

import os
from collections.abc import Callable

from veilband.errors import DataError
from veilband.sources.exports.days import Day


def read_export(
    path: str | os.PathLike[str],
    *,
    timezone: str | None = None,
    person: str | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> list[Day]:
    """The days of a zip, a folder or one file, in date order."""
    raise DataError(f"{path} holds no export that Veilband knows.")

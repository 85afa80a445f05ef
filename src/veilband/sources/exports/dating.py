"""The day on which an export was made, from inside it or from the name that its vendor gave it.

A date that a name takes from the records, as steps-2027-03-01.json does, is never used: whether a round is
reported can be seen, so it must not depend on where the records end.
"""

import datetime as dt
import re
from contextlib import suppress
from typing import NamedTuple

from veilband.errors import DataError
from veilband.sources.exports.files import File
from veilband.sources.exports.times import parse_time

# Of a period that the wearer asked for, the last day stands in: the export reaches that far.
_DATED_NAME = re.compile(
    r"""takeout-(\d{8})t(\d{6}z)
    | (?:com\.samsung\.[\w.]+\.|samsunghealth_[^/]*_)(\d{8})\d{6}
    | fitbit_export_(\d{8})
    | _(?:daily[a-z]+|sleep[a-z]*day)_\d{8}_(\d{8})
    | my_whoop_data_(\d{4})_(\d\d)_(\d\d)
    | oura_[\d-]{10}_([\d-]{10})_trends
    | \b(?:activity|sleep)_(\d{13}|\d{10})\b
    | \bdata_[a-z]+_(\d{10})\b
    | \b(\d{8})_\d+_mifitness""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


class Dates(NamedTuple):
    """When a file was exported, and the last day that it can hold. Only the vendor's own word sets that."""

    made_on: dt.date | None
    last_day: dt.date = dt.date.max


def dates_of(file: File, zone: dt.tzinfo | None) -> Dates:
    if time := file.exported_at:
        # A wearer abroad has two dates at once.
        dates = [time.date(), time.astimezone(zone).date() if zone and time.tzinfo else time.date()]
        return Dates(min(dates), max(dates))
    # The file's own name comes first, then those of the archives and folders around it.
    for match in reversed(list(_DATED_NAME.finditer(file.name))):
        with suppress(DataError):
            time = parse_time("".join(filter(None, match.groups())), "day-first")
            date = (time.astimezone(zone) if time.tzinfo else time).date()
            return Dates(date, date)
    return Dates(file.packed_on)

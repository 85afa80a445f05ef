"""The day on which an export was made, from the names that vendors give their downloads.

A date that a name takes from the records, as steps-2027-03-01.json does, is never used: whether a round is
reported can be seen, so it must not depend on where the records end.
"""

import datetime as dt
import re
from contextlib import suppress

from veilband.errors import DataError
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


def date_in_name(path: str, zone: dt.tzinfo | None) -> dt.date | None:
    """The wearer's date in a file's name, or else in that of the nearest archive or folder around it."""
    for match in reversed(list(_DATED_NAME.finditer(path))):
        with suppress(DataError):
            time = parse_time("".join(filter(None, match.groups())), "day-first")
            return (time.astimezone(zone) if time.tzinfo else time).date()
    return None

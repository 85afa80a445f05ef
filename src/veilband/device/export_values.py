"""From a wearer's export to a round's values.

Whether a round is reported is visible, so it must not depend on what the export holds. How far an export
reaches is therefore judged by when it was made, never by where its records end, and no day's values can
make a round fail.
"""

import datetime as dt
import os
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from veilband.errors import DataError
from veilband.sources.exports.days import MEASURES, Day
from veilband.study import Attribute, Study
from veilband.study.attribute import match_key
from veilband.text import listed, quoted

# Tools that leave a zip's dates out write 1980.
_EARLIEST_REAL_YEAR = 2000


@dataclass(frozen=True)
class ExportValues:
    """Where each attribute's value comes from: the export's measure of that name, or else the caller."""

    study: Study
    given: Mapping[str, object]
    measured: tuple[Attribute, ...]

    @classmethod
    def of(cls, study: Study, given: Mapping[str, object]) -> "ExportValues":
        """Check the given values, before the export is read."""
        named = {study.position(name) for name in given}
        fed = {at: each for at, each in enumerate(study.attributes) if match_key(each.name) in MEASURES}
        if not fed:
            raise DataError(
                f"The study {quoted(study.name)} asks for none of what an export gives ({listed(MEASURES)}). "
                "Report without the export, giving each value with --set."
            )
        measured = tuple(attribute for at, attribute in fed.items() if at not in named)
        for attribute in measured:
            # Otherwise the study's author could learn a value from whether it fitted.
            if not attribute.edges:
                raise DataError(
                    f"{quoted(attribute.name)} has categories and not bands, so an export cannot feed it. "
                    "Give its value with --set."
                )
        study.codes({**given, **{attribute.name: 0 for attribute in measured}})
        return cls(study, given, measured)

    def check(self, days: Sequence[Day]) -> None:
        for attribute in self.measured:
            if attribute.required and not _series(attribute, days):
                raise DataError(
                    f"The study requires {quoted(attribute.name)}, which this export does not measure. "
                    "Give its value with --set."
                )

    def codes(self, days: Sequence[Day], first: dt.date, last: dt.date) -> tuple[int, ...]:
        """The category codes of a period."""
        means = {attribute.name: _mean(attribute, days, first, last) for attribute in self.measured}
        return self.study.codes({**self.given, **means})


def made_on(export: Path, zone: dt.tzinfo | None) -> dt.date:
    """The day on which an export was made, by the dates of its files. Those inside a zip survive copying."""
    if export.is_dir():
        files = [Path(folder, name) for folder, _, names in os.walk(export) for name in names]
        shown = [file for file in files if file.is_file() and not file.name.startswith(".")]
        return max((made_on(file, zone) for file in shown), default=dt.date.min)
    saved = dt.datetime.fromtimestamp(export.stat().st_mtime, zone).date()
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(export) as archive:
        packed = dt.date(*max(member.date_time for member in archive.infolist())[:3])
        if packed.year >= _EARLIEST_REAL_YEAR:
            return min(packed, saved)
    return saved


def _series(attribute: Attribute, days: Sequence[Day]) -> dict[dt.date, float]:
    measure = match_key(attribute.name)
    return {day.date: value for day in days if (value := getattr(day, measure)) is not None}


def _mean(attribute: Attribute, days: Sequence[Day], first: dt.date, last: dt.date) -> float | None:
    series = _series(attribute, days)
    if inside := [value for date, value in series.items() if first <= date <= last]:
        return fmean(inside)
    if not attribute.required:
        return None
    # There is no "missing" to send, and sending nothing would show the gap. The nearest day stands in.
    return series[min(series, key=lambda date: max(first - date, date - last))]

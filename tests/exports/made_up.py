"""Small made-up exports, and a short way to read them."""

import io
import zipfile
from pathlib import Path

from veilband.sources.exports.read import read_export

CASES = Path(__file__).parent / "cases"


def days(path, **options):
    """Steps, sleep minutes and resting heart rate, by ISO date."""
    return {
        day.date.isoformat(): (day.steps, day.sleep_minutes, day.resting_heart_rate)
        for day in read_export(path, **options)
    }


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()

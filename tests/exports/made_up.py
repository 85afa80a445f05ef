"""Small made-up exports, and a short way to read them."""

import io
import tarfile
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


def tarred(files, mode="w:gz", mtime=0):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        for name, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), mtime
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


def saved(folder, files):
    """Write files, given as text or bytes by name, and return the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def health_data(*records, prolog=""):
    body = "\n".join(records)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{prolog}<HealthData>\n{body}\n</HealthData>\n'


def record(kind, start, end, value, source="Watch", more=""):
    """An Apple record. Times are like "01 08:00", in March 2024 at UTC+1."""
    return (
        f'<Record type="HK{kind}" sourceName="{source}" {more} startDate="2024-03-{start}:00 +0100" '
        f'endDate="2024-03-{end}:00 +0100" value="{value}"/>'
    )


def walk(start, end, steps, source="Watch", more=""):
    return record("QuantityTypeIdentifierStepCount", start, end, steps, source, more)

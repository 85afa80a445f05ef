"""Each folder in cases/ is a tiny export with one quirk, beside its right reading."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.exports.made_up import CASES, days, tarred, zipped


def check(case, export):
    options = json.loads((case / "options.json").read_text()) if (case / "options.json").exists() else {}
    expected = {
        day["date"]: (day.get("steps"), day.get("sleep_minutes"), day.get("resting_heart_rate"))
        for day in json.loads((case / "expected.json").read_text())["days"]
    }
    assert days(export, **options) == expected


def export_files(case):
    notes = ("README.md", "expected.json", "options.json")
    return [path for path in case.rglob("*") if path.is_file() and path.name not in notes]


@pytest.fixture(params=sorted(path for path in CASES.iterdir() if path.is_dir()), ids=lambda path: path.name)
def case(request) -> Path:
    return request.param


def test_as_a_folder(case):
    check(case, case)


def test_under_other_names(case, tmp_path):
    """Only a series that has the very shape of others needs its name."""
    for number, file in enumerate(export_files(case)):
        needs_name = re.match(r"steps-|aggregates_steps|daily_resting", file.name)
        shutil.copy(file, tmp_path / (file.name if needs_name else f"téléchargement {number}"))
    check(case, tmp_path)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_as_an_archive_in_a_zip_with_what_macos_adds(case, tmp_path, pack):
    files = {f"Données/{file.relative_to(case)}": file.read_bytes() for file in export_files(case)}
    litter = {f"__MACOSX/._{name}": b"\0\5\26\7" for name in files} | {".DS_Store": b"\0\0\0\1Bud1"}
    (tmp_path / "download").write_bytes(
        zipped({"part 1": pack(files | litter), "read me.txt": b"Your steps"})
    )
    check(case, tmp_path / "download")


def test_downloaded_twice(case, tmp_path):
    shutil.copytree(case, tmp_path / "first")
    shutil.copytree(case, tmp_path / "second")
    check(case, tmp_path)

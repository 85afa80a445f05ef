import random
import zipfile
from contextlib import suppress

import pytest

from tests.exports.made_up import days, health_data, saved, walk, zipped
from veilband.errors import DataError
from veilband.sources.exports import files
from veilband.sources.exports.read import read_export

EXPORT = health_data(walk("01 08:00", "01 08:40", 3200))
READING = {"2024-03-01": (3200, None, None)}


def test_a_zip_that_swells_is_refused_before_it_is_expanded(tmp_path):
    bomb = zipped({"export.xml": EXPORT + " " * 51_000_000})
    for content in (bomb, zipped({"inner.zip": bomb}, zipfile.ZIP_STORED)):
        with pytest.raises(DataError, match="expands past the limit: 20 GB, 500 times its size"):
            days(saved(tmp_path, {"export.zip": content}))


@pytest.mark.parametrize(("limit", "value"), [("MOST_EXPANDED", 2500), ("MOST_FILES", 12)])
def test_the_limits_hold_for_all_the_zips_inside_one_together(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    inner = zipped({"export.xml": EXPORT})
    assert days(saved(tmp_path, {"a.zip": zipped({"1.zip": inner})})) == READING
    with pytest.raises(DataError, match=r"a\.zip/\d\.zip expands past the limit"):
        days(saved(tmp_path, {"a.zip": zipped({f"{number}.zip": inner for number in range(7)})}))


def test_nesting_is_limited(tmp_path):
    content = zipped({"b.zip": zipped({"c.zip": zipped({"export.xml": EXPORT})})})
    assert days(saved(tmp_path, {"a.zip": content})) == READING
    with pytest.raises(DataError, match="a zip inside 3 others"):
        days(saved(tmp_path, {"a.zip": zipped({"more.zip": content})}))


def test_a_compression_that_cannot_be_bounded_is_refused(tmp_path):
    with pytest.raises(DataError, match="Unpack the zip"):
        days(saved(tmp_path, {"a.zip": zipped({"export.xml": EXPORT}, zipfile.ZIP_BZIP2)}))


def test_a_cut_or_damaged_zip_is_refused_or_read_right(tmp_path):
    content = zipped({"export.xml": EXPORT})
    with pytest.raises(DataError, match=r"a\.zip is damaged or cut short\. Download"):
        days(saved(tmp_path, {"a.zip": content[:-30]}))
    generator = random.Random(0)
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] = generator.randrange(256)
        with suppress(DataError):
            assert days(saved(tmp_path, {"a.zip": bytes(damaged)})) == READING


def test_vendors_in_one_folder_give_the_most_that_one_of_them_saw(tmp_path):
    fitbit = "ActivityDate,TotalSteps\n3/1/2024,3000\n3/2/2024,500\n"
    found = days(saved(tmp_path, {"export.xml": EXPORT, "daily.csv": fitbit, "photo.jpg": b"\xff\xd8\xff\0"}))
    assert found == READING | {"2024-03-02": (500, None, None)}


def test_progress_rises_to_the_size_on_disk(tmp_path):
    large = health_data(*[walk("01 08:00", "01 08:40", count) for count in range(10_000)])
    saved(tmp_path, {"a.zip": zipped({"b.zip": zipped({"export.xml": large})}), "b.txt": "notes"})
    calls = []
    read_export(tmp_path, progress=lambda *call: calls.append(call))
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert calls[-1] == (size, size)
    assert len({done for done, _ in calls}) > 4
    assert calls == sorted(calls)

import gzip
import random
import zipfile
from contextlib import suppress

import pytest

from tests.exports.made_up import days, health_data, saved, tarred, walk, zipped
from veilband.errors import DataError
from veilband.sources.exports import files
from veilband.sources.exports.read import load_export, read_export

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


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_is_read_and_dated_and_a_cut_one_is_refused(tmp_path, mode):
    content = tarred({"a/" * 200 + "export.xml": EXPORT}, mode, mtime=1_710_936_000)
    assert days(saved(tmp_path, {"a.tgz": content})) == READING
    assert str(load_export(tmp_path).made_on) in ("2024-03-20", "2024-03-21")
    with pytest.raises(DataError, match="damaged or cut short"):
        days(saved(tmp_path, {"a.tgz": content[: -4 if "gz" in mode else 1600]}))


def test_a_damaged_tgz_is_refused_or_read_right(tmp_path):
    content = tarred({"export.xml": EXPORT})
    for position in range(len(content)):
        with suppress(DataError):
            assert (
                days(saved(tmp_path, {"a": content[:position] + b"\x55" + content[position + 1 :]}))
                == READING
            )


def test_the_limits_hold_for_a_tgz(tmp_path, monkeypatch):
    def refused(content, message):
        with pytest.raises(DataError, match=message):
            days(saved(tmp_path, {"a.tgz": content}))

    refused(tarred({"export.xml": EXPORT, "padding": bytes(51_000_000)}), "expands past the limit")
    refused(tarred({"x" * 2_000_000: EXPORT}), "data outside its files")
    refused(tarred({"export.xml": EXPORT}) + gzip.compress(bytes(2_000_000)), "data outside its files")
    refused(tarred({"a": zipped({"b": tarred({"c": tarred({"export.xml": EXPORT})})})}), "inside 3 others")
    monkeypatch.setattr(files, "MOST_FILES", 5)
    refused(tarred({str(number): "" for number in range(6)}), "expands past the limit")


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.rds", gzip.compress(b"X\n\0\0\0\3\0\4\3\1" + bytes(range(256))), "an R data file"),
        ("a.pdf", b"%PDF-1.7\n\xe2\xe3\xcf\xd3", "a PDF document"),
        ("a.xlsx", zipped({"xl/workbook.xml": "<workbook/>"}), "a workbook"),
        (
            "a.zip",
            zipped({"a.csv": "x"}).replace(b"\x14\0\0\0\x08\0", b"\x14\0\1\0\x08\0"),
            "a zip with a password",
        ),
    ],
    ids=["rds", "pdf", "xlsx", "password"],
)
def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path, name, content, kind):
    with pytest.raises(DataError, match=rf"{name} is {kind}[ -\[\]-~]*$"):
        days(saved(tmp_path, {name: content}) / name)

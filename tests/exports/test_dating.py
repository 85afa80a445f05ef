import datetime as dt
import math
import zipfile

import pytest

from tests.exports.made_up import health_data, saved, walk, zipped
from veilband.errors import DataError
from veilband.sources.exports.days import is_possible
from veilband.sources.exports.read import Export, load_export

TABLE = "ActivityDate,TotalSteps\n3/1/2024,3000\n"
EXPORT_DATE = '<ExportDate value="2024-03-20 23:30:00 -0800"/>'


def made_on(folder, files, timezone="America/Lima"):
    return str(load_export(saved(folder, files), timezone=timezone).made_on)


def packed(name, content, *date):
    return zipped({zipfile.ZipInfo(name, (*date, 12, 0, 0)): content})


@pytest.mark.parametrize(
    "name",
    [
        "takeout-20240321T020000Z-001/Fitbit/a.csv",
        "com.samsung.shealth.step_daily_trend.20240320120000.csv",
        "fitbit_export_20240320 (1).csv",
        "P1_dailyActivity_20240301_20240320.csv",
        "my_whoop_data_2024_03_20/sleeps.csv",
        "oura_2024-01-01_2024-03-20_trends.csv",
        "ACTIVITY/ACTIVITY_1710986400000.csv",
        "data_ANN_1710986400/sleep.csv",
        "20240320_1000001_MiFitness_hlth_center_aggregated_fitness_data.csv",
    ],
)
def test_a_vendors_name_for_a_download_dates_it_in_the_wearers_zone(tmp_path, name):
    assert made_on(tmp_path, {name: TABLE}) == "2024-03-20"


@pytest.mark.parametrize("name", ["daily.csv", "steps-2024-03-01.csv", "fitbit_export_20241399.csv"])
def test_neither_the_records_nor_the_time_of_saving_date_a_file(tmp_path, name):
    assert made_on(tmp_path, {name: TABLE}) == "None"


def test_an_archive_is_dated_by_the_entries_that_are_read(tmp_path):
    inner = packed("daily.csv", TABLE, 2024, 3, 20)
    files = {"a.zip": packed("inner.zip", inner, 2026, 1, 1), "b.zip": packed("notes", "Hello", 2026, 1, 1)}
    assert made_on(tmp_path, files) == "2024-03-20"
    assert made_on(tmp_path, {"a.zip": packed("daily.csv", TABLE, 1980, 1, 1)}) == "None"


def test_an_old_export_that_was_zipped_again_keeps_its_date(tmp_path):
    apple = health_data(EXPORT_DATE, walk("01 08:00", "01 08:40", 3200))
    files = {"a.zip": packed("export.xml", apple, 2026, 1, 1)}
    files["b.zip"] = packed("fitbit_export_20240310.csv", TABLE, 2026, 1, 1)
    assert made_on(tmp_path, files) == "2024-03-20"


def test_an_export_without_records_still_has_its_date(tmp_path):
    saved(tmp_path, {"export.xml": health_data(EXPORT_DATE)})
    assert load_export(tmp_path) == Export([], dt.date(2024, 3, 20), ["Apple Health"], 0)


def test_values_that_no_body_has():
    assert all(is_possible("steps", value) for value in (0, 300_000))
    assert not any(is_possible("steps", value) for value in (-5, 300_001, math.nan, math.inf))
    assert not is_possible("sleep_minutes", 1441)
    assert not is_possible("resting_heart_rate", 255)


@pytest.mark.parametrize(
    ("name", "vendor"),
    [
        ("Takeout/Fitbit/Your Profile/Badges.csv", "Fitbit"),
        ("Takeout/Google Health/Your Profile/Badges.csv", "Fitbit"),
        ("Takeout/Fit/Activities/Badges.csv", "Google Fit"),
        ("DI_CONNECT/DI-Connect-User/Badges.csv", "Garmin"),
        ("com.samsung.health.user_profile.20240320120000.csv", "Samsung Health"),
    ],
)
def test_the_download_of_a_tracker_never_worn_is_an_export_without_days(tmp_path, name, vendor):
    download, stray = tmp_path / "download.zip", tmp_path / name
    download.write_bytes(packed(name, "badge\nwelcome\n", 2024, 3, 20))
    assert load_export(download) == Export([], dt.date(2024, 3, 20), [vendor], 0)
    stray.parent.mkdir(parents=True, exist_ok=True)
    stray.write_text("badge\nwelcome\n")
    with pytest.raises(DataError, match="holds no steps"):
        load_export(stray)

"""Apple writes every time with the offset of the moment of export. These are the wearer's own days."""

import os
import time

import pytest

from tests.exports.made_up import days, health_data, saved

JUNE_AT_HOME, JUNE_IN_TOKYO = "2024-06-10 09:00:00 +0200", "2024-06-10 06:00:00 +0900"
# Both are 23:20 on 15 January in Amsterdam.
LATE, LATE_FROM_TOKYO = "2024-01-16 00:20:00 +0200", "2024-01-16 07:20:00 +0900"


def entry(tag, stamp, zone=None, more=""):
    metadata = f'<MetadataEntry key="HKTimeZone" value="{zone}"/>' if zone else ""
    return f'<{tag} {more} startDate="{stamp}" endDate="{stamp}" value="100">{metadata}</{tag}>'


def walk(stamp, zone=None):
    return entry("Record", stamp, zone, 'type="HKQuantityTypeIdentifierStepCount"')


def workout(stamp, zone):
    return entry("Workout", stamp, zone)


@pytest.fixture
def dates(tmp_path):
    def read(exported, *records, machine="UTC", **options):
        saved(tmp_path, {"export.xml": health_data(f'<ExportDate value="{exported}"/>', *records)})
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(os.environ, "TZ", machine)
            time.tzset()
            return [date[5:] for date in days(tmp_path, **options)]

    yield read
    time.tzset()


def test_the_wearers_zone_undoes_an_export_made_abroad(dates):
    assert dates(JUNE_IN_TOKYO, walk(LATE_FROM_TOKYO), timezone="Europe/Amsterdam") == ["01-15"]


@pytest.mark.parametrize("fault", ["", "<Broken a=b>"])
def test_a_records_own_zone_comes_first(dates, fault):
    assert dates(JUNE_AT_HOME, walk(LATE, "Asia/Tokyo"), fault, timezone="Europe/Amsterdam") == ["01-16"]


def test_an_offset_unlike_the_exports_is_true(dates):
    assert dates(JUNE_AT_HOME, walk(LATE_FROM_TOKYO), timezone="Europe/Amsterdam") == ["01-16"]


def test_the_exports_usual_zone_serves_if_it_was_made_there(dates):
    usual = workout("2024-05-01 12:00:00 +0200", "Europe/Amsterdam")
    assert dates(JUNE_AT_HOME, walk(LATE), usual) == ["01-15"]
    assert dates(JUNE_IN_TOKYO, walk(LATE_FROM_TOKYO), usual) == ["01-16"]


def test_the_machines_zone_serves_if_it_was_made_there(dates):
    assert dates(JUNE_AT_HOME, walk(LATE), machine="Europe/Amsterdam") == ["01-15"]
    assert dates(JUNE_AT_HOME, walk(LATE), machine="America/Lima") == ["01-16"]


def test_a_zone_named_within_a_day_serves_wherever_it_was_made(dates):
    near = workout("2024-01-15 20:00:00 +0900", "Europe/Amsterdam")
    assert dates(JUNE_IN_TOKYO, walk(LATE_FROM_TOKYO), near, machine="Asia/Tokyo") == ["01-15"]


@pytest.mark.parametrize("zone", ["UTC", "Etc/UTC", "No/Where", "../x"])
def test_a_zone_that_names_no_place_is_passed_over(dates, zone):
    assert dates(JUNE_AT_HOME, walk("2024-06-02 00:20:00 +0200", zone)) == ["06-02"]


def test_the_day_of_the_export_is_kept_abroad_and_the_next_is_not(dates):
    walks = [walk(f"2024-06-{day} 05:00:00 +0900", "Asia/Tokyo") for day in (10, 11)]
    assert dates(JUNE_IN_TOKYO, *walks, timezone="Europe/Amsterdam") == ["06-10"]

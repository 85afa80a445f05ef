import json

import pytest

from benchmarks.export_formats import WRITERS, midnights
from tests.exports.made_up import days, saved
from veilband.errors import DataError
from veilband.sources.exports import csv_tables
from veilband.sources.exports.choices import ChoiceNeeded
from veilband.sources.exports.directions import DIRECTIONS
from veilband.sources.exports.read import VENDORS, load_export


@pytest.fixture
def read(tmp_path):
    return lambda *lines, name="a.csv", **options: days(saved(tmp_path, {name: "\n".join(lines)}), **options)


def only(steps=None, sleep=None, rate=None):
    return {"2024-03-02": (steps, sleep, rate)}


@pytest.mark.parametrize("name", WRITERS)
def test_a_generated_export_of_many_batches(tmp_path, monkeypatch, name):
    monkeypatch.setattr(csv_tables, "_ROWS_AT_A_TIME", 333)
    values = WRITERS[name](tmp_path, midnights(15))
    assert list(days(tmp_path, timezone="UTC").values()) == [values] * 15


def test_every_vendor_has_directions():
    assert set(DIRECTIONS) ^ set(VENDORS) == {"Any other device", "a plain table"}


@pytest.mark.parametrize("extra", ["note", "Calories Burned", "Total Sleep Duration", "Calories In"])
def test_a_plain_table_keeps_all_its_measures_beside_a_vendors_column(read, extra):
    found = read(f"Date;Steps;Sleep minutes;resting_heart_rate;{extra}", "02.03.2024;8.200;412;61,5;1")
    assert found == only(8200, 412, 61.5)


def test_a_plain_table_of_several_people_asks_which(read):
    lines = "id,date,steps", "A,2024-03-02,5", "B,2024-03-02,9", "B,2024-03-02,9"
    with pytest.raises(ChoiceNeeded) as asked:
        read(*lines)
    assert (asked.value.option, asked.value.answers) == ("person", ["A", "B"])
    assert read(*lines, person="B") == only(9)


def test_parts_of_a_day_are_not_taken_for_days(read):
    with pytest.raises(DataError, match="holds no steps"):
        read("date,time,steps", "2024-03-02,08:00,50")
    with pytest.raises(DataError, match="one row for each day"):
        read("date,steps", "2024-03-02 08:00,50", "2024-03-02 09:00,60")


def test_a_day_after_the_date_in_a_vendors_name_is_no_day(tmp_path):
    saved(
        tmp_path, {"fitbit_export_20240302.csv": "Date,Steps,Calories Burned\n2024-03-02,5,1\n2035-01-01,9,1"}
    )
    assert (days(tmp_path), load_export(tmp_path).future_days) == (only(5), 1)
    assert len(days(saved(tmp_path, {"later.csv": "date,steps\n2024-04-01,7"}))) == 2


@pytest.mark.parametrize(
    "header", ["Datum,Kalorien (kcal),Schrittzahl", "Date,Calories (kcal),Nombre de pas"]
)
def test_google_fit_in_other_languages(read, header):
    assert read(header, "2024-03-02,1980.4,5200") == only(5200)


def test_a_google_fit_session_takes_its_offset_from_its_name_and_its_stages_from_inside(read):
    def part(kind, start, end):
        return {
            "fitnessActivity": kind,
            "startTime": f"2024-03-01T{start}:00Z",
            "endTime": f"2024-03-01T{end}:00Z",
        }

    session, name = part("sleep", "14:00", "21:00"), "2024-03-01T23_00_00+09_00_SCHLAF.json"
    assert read(json.dumps(session), name=name, timezone="UTC") == only(sleep=420)
    session["segment"] = [part("sleep.light", "14:00", "20:00"), part("sleep.awake", "20:00", "21:00")]
    assert read(json.dumps(session), name=name, timezone="UTC") == only(sleep=360)


@pytest.mark.parametrize(
    "header",
    [
        'von,bis,"leicht (s)","tief (s)","rem (s)","wach (s)",Aufwachen',
        'de,à,"léger (s)","profond (s)","paradoxal (s)","éveillé (s)","Duration to sleep (s)"',
    ],
)
def test_withings_sleep_in_other_languages(read, header):
    row = "2024-03-01T23:20:00-07:00,2024-03-02T06:50:00-07:00,14400,7200,4200,1200,2"
    assert read(header, row) == only(sleep=430)


def test_zepps_naps_add_to_the_night(read):
    naps = '"[{""start"":""2024-03-02 13:00:00+0000"", ""end"":""2024-03-02 13:40:00+0000""}]"'
    header = "date,deepSleepTime,shallowSleepTime,naps"
    assert read(header, f"2024-03-02,100,300,{naps}") == only(sleep=440)
    assert read(header, "2024-03-02,100,300,[]") == only(sleep=400)
    assert read(header, "2024-03-02,1000,1000,") == only()


def test_a_sleep_that_ouras_wearer_deleted_does_not_count(read):
    assert read(
        "type;bedtime_start;bedtime_end;total_sleep_duration;lowest_heart_rate",
        "long_sleep;2024-03-01T23:00:00-08:00;2024-03-02T07:00:00-08:00;25800;52",
        "deleted;2024-03-02T13:00:00-08:00;2024-03-02T14:00:00-08:00;1800;60",
    ) == only(sleep=430, rate=52)


def test_a_night_logged_in_two_parts_has_one_date(read):
    assert read(
        "Sleep onset,Wake onset,Asleep duration (min)",
        "2024-03-01 22:00,2024-03-01 23:50,100",
        "2024-03-02 00:30,2024-03-02 06:00,300",
    ) == only(sleep=400)


def test_mi_fitness_gives_the_resting_rate_and_names_a_broken_report(read):
    header, row = "Tag,Key,Time,Value", 'daily_report,heart_rate,1709337600,"{""avg_hr"":80,""avg_rhr"":57}"'
    assert read(header, row) == only(rate=57)
    with pytest.raises(DataError, match=r"line 2, column Value: .* is not a report"):
        read(header, row.replace("}", ""))


def test_a_log_with_a_wrong_start_does_not_swallow_the_others(read):
    assert read(
        "Sleep onset,Wake onset,Asleep duration (min)",
        "2024-03-01 23:00,2024-03-02 06:00,400",
        "2001-01-01 00:00,2024-03-02 15:00,30",
    ) == only(sleep=430)


def test_google_fit_in_a_language_that_is_not_listed(read):
    header = "Dátum,Kalória (kcal),Kardiópontok,Sebesség (m/s),{},Gyaloglás (ms)"
    assert read(header.format("Lépésszám"), "2024-03-02,1980.4,12,0.3,5200,2900000") == only(5200)
    with pytest.raises(DataError, match="holds no steps"):
        read(header.format("Testsúly (kg)"), "2024-03-02,1980.4,12,0.3,80,2900000")

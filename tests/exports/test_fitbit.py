import csv
import datetime as dt
import json

import pytest

from tests.exports.made_up import days, saved
from tests.helpers import shared
from veilband.errors import DataError

WALK = {"03/01/24 12:00:00": 95, "03/01/24 13:30:00": 42}
ACTIVITIES = "Activities\nDate,Calories Burned,Steps\n"
SLEEP = "Sleep\nStart Time,End Time,Minutes Asleep\n"


def series(values):
    return json.dumps([{"dateTime": time, "value": str(value)} for time, value in values.items()])


def logs(*nights):
    return json.dumps(
        [
            {"dateOfSleep": f"2024-03-{end[:2]}", "minutesAsleep": asleep}
            | {"startTime": f"2024-03-{start}.000", "endTime": f"2024-03-{end}.000"}
            for start, end, asleep in nights
        ]
    )


def only(position, found):
    return {date[5:]: values[position] for date, values in found.items()}


def test_files_that_look_like_steps_are_left_out(tmp_path):
    names = ("distance", "calories", "altitude", "sedentary_minutes", "something_new")
    files = {f"{name}-2024-03-01.json": series({"03/01/24 15:00:00": 33}) for name in names}
    files["heart_rate-2024-03-01.json"] = '[{"dateTime": "03/01/24 00:00:05", "value": {"bpm": 70}}]'
    files["steps_2024-03-01.csv"] = "timestamp,steps,data source\n2024-03-01T12:00:00Z,95,Charge 6\n"
    files["steps-2024-03-01.json"] = series(WALK)
    assert days(saved(tmp_path, files), timezone="UTC") == {"2024-03-01": (137, None, None)}


@pytest.mark.parametrize(
    "values", [{"03/01/24 12:00:00": value} for value in (6740, 1.21, 20, 95)] + [{"03/01/24 00:00:00": 33}]
)
def test_a_series_of_unknown_name_is_not_taken_for_steps(tmp_path, values):
    with pytest.raises(DataError, match="holds no steps"):
        days(saved(tmp_path, {"data.json": series(values)}))


def test_a_minute_in_two_files_counts_once_and_an_unworn_day_has_no_value(tmp_path):
    later = {"03/01/24 13:30:00": 42, "03/02/24 09:00:00": 0}
    files = {"steps-2024-02-01.json": series(WALK), "steps-2024-03-01.json": series(later)}
    files["steps-2024-04-01.json"] = "[]"
    assert only(0, days(saved(tmp_path, files), timezone="UTC")) == {"03-01": 137, "03-02": None}


def test_the_profile_gives_the_zone_unless_the_wearer_does(tmp_path):
    profile = "id,stride_length_walking,timezone\nA1,70,Australia/Sydney\n"
    saved(tmp_path, {"A/steps-2024-03-01.json": series(WALK), "Z/Profil.csv": profile})
    assert only(0, days(tmp_path)) == {"03-01": 95, "03-02": 42}
    assert only(0, days(tmp_path, timezone="Europe/Oslo")) == {"03-01": 137}


def test_the_zone_follows_summer_time(tmp_path):
    saved(tmp_path, {"steps.json": series({"03/30/24 22:30:00": 1, "03/31/24 22:30:00": 2})})
    assert only(0, days(tmp_path, timezone="Europe/Oslo")) == {"03-30": 1, "04-01": 2}


def test_naps_add_and_repeated_or_overlapping_logs_count_once(tmp_path):
    night = ("01T23:00:30", "02T07:00:30", 420)
    files = {
        "sleep-2024-02-01.json": logs(night, ("02T01:00:00", "02T03:00:00", 110)),
        "sleep-2024-03-01.json": logs(
            night, ("02T06:00:30", "02T08:00:30", 100), ("02T14:00:00", "02T14:40:00", 35)
        ),
        "fitbit_export.csv": f"{SLEEP}2024-03-01 11:00PM,2024-03-02 7:00AM,420\n",
    }
    assert only(1, days(saved(tmp_path, files))) == {"03-02": 420 + 50 + 35}


@pytest.mark.parametrize("content", ["", series(WALK)[:-9], "[" * 100_000, '{"steps": 1}'], ids=len)
def test_a_damaged_month_is_not_passed_over(tmp_path, content):
    with pytest.raises(DataError, match=r"steps-2024-04-01\.json is damaged"):
        days(saved(tmp_path, {"steps-2024-03-01.json": series(WALK), "steps-2024-04-01.json": content}))


def test_a_file_too_large_to_hold_is_refused(tmp_path):
    with (tmp_path / "steps-2024-03-01.json").open("wb") as file:
        file.truncate(51_000_000)
    with pytest.raises(DataError, match="larger than 50 MB"):
        days(tmp_path)


def test_an_account_csv_with_all_its_sections(tmp_path):
    text = (
        'Foods\nDate,Calories In\n"13-03-2024","1,900"\n\n'
        f'{ACTIVITIES}"02-03-2024","2,410","12,480"\n"02-03-2024","2,410","12,480"\n"04-03-2024","1,500","0"\n'
        'Total,"6,320","24,960"\n\n'
        f'{SLEEP}"01-03-2024 11:00 pm","02-03-2024 12:30 am","80"\n\n'
        'Food Log 20240302\nDaily Totals\n"","Calories","0"\n"","Fat","0 g"\n'
    )
    assert days(saved(tmp_path, {"export.csv": text})) == {
        "2024-03-02": (12480, 80, None),
        "2024-03-04": (None, None, None),
    }


@pytest.mark.parametrize(
    "row",
    [
        "2024-03-12;2.410;12.480",
        "12.03.2024;2 410;12\u202f480",
        "45363;2410;12480,0",
        "12 Mar 2024;;1.248E+04",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_account_csv_saved_by_a_spreadsheet(tmp_path, row, encoding):
    text = f"sep=;\r\nActivities;;\r\nDATE;CALORIES BURNED;STEPS\r\n;;\r\n{row}\r\n"
    assert only(0, days(saved(tmp_path, {"export.csv": text.encode(encoding)}))) == {"03-12": 12480}


def test_dates_that_could_be_either_way_round_are_asked_about(tmp_path):
    saved(tmp_path, {"export.csv": f"{ACTIVITIES}03-04-2024,1,500\n"})
    with pytest.raises(DataError, match=r"export\.csv: '03-04-2024' may put.*--date-order"):
        days(tmp_path)
    assert only(0, days(tmp_path, date_order="month-first")) == {"03-04": 500}
    assert only(0, days(tmp_path, date_order="day-first")) == {"04-03": 500}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2024-03-02,1,lots", "line 4, column Steps: 'lots' is not a number"),
        ("2024-02-30,1,5", "line 4, column Date: '2024-02-30' is not a date"),
        ("week,two,begins", "line 4, column Date: 'week' is not a date"),
        ("2024-03-02,1", "line 4: the header has 3 cells"),
        ("2024-03-02,2,410,12,480", "line 4: the header has 3 cells"),
    ],
)
def test_a_wrong_row_is_named(tmp_path, row, message):
    with pytest.raises(DataError, match=message):
        days(saved(tmp_path, {"export.csv": f"{ACTIVITIES}2024-03-01,1,500\n{row}\n"}))


def test_a_table_of_several_peoples_steps_is_not_an_export(tmp_path):
    with pytest.raises(DataError, match="line 3, column steps: an earlier row gives 2024-03-01 another"):
        days(saved(tmp_path, {"study.csv": "who,date,steps\nA,2024-03-01,5\nB,2024-03-01,9\n"}))


def test_fitabase_files_of_one_person_each(tmp_path):
    header = "ActivityDate,TotalSteps,RestingHeartRate\n"
    files = {f"P{n}_dailyActivity_20240301_20240331.csv": f"{header}3/4/2024,{n}00,6{n}\n" for n in (1, 2)}
    saved(tmp_path, files)
    with pytest.raises(DataError, match=r"2 people\. Say which with --person ID: 'P1', 'P2'"):
        days(tmp_path)
    with pytest.raises(DataError, match="no person 'P3'"):
        days(tmp_path, person="P3")
    assert days(tmp_path, person="p2") == {"2024-03-04": (200, None, 62)}


def real_column(name, date_column, column):
    found = {}
    with shared(f"data/{name}").open() as file:
        for row in csv.DictReader(file):
            month, day, year = map(int, row[date_column].split()[0].split("/"))
            found.setdefault(row["Id"], {})[str(dt.date(year, month, day))] = int(row[column]) or None
    return found


def test_real_fitabase_tables_for_every_person():
    steps = real_column("dailyActivity_merged.csv", "ActivityDate", "TotalSteps")
    sleep = real_column("sleepDay_merged.csv", "SleepDay", "TotalMinutesAsleep")
    assert len(steps) == 33
    for person, walked in steps.items():
        slept = sleep.get(person, {})
        expected = {date: (walked.get(date), slept.get(date), None) for date in walked | slept}
        assert days(shared("data"), person=person) == expected
    with pytest.raises(DataError, match="holds 24 people"):
        days(shared("data/sleepDay_merged.csv"))


def test_takeouts_csv_adds_the_days_that_its_json_lacks(tmp_path):
    files = {
        "steps-2024-03-01.json": series(WALK),
        "steps_2024-03-01.csv": "timestamp,steps\n2024-03-01T12:00:00Z,95\n2024-03-02T12:00:00Z,60\n",
        "sleep-2024-03-01.json": logs(("01T23:00:00", "02T07:00:00", 420)),
        "UserSleeps.csv": "sleep_start,sleep_end,end_utc_offset,minutes_asleep\n"
        + "".join(f"2024-03-0{day} 13:00+0000,2024-03-0{day} 21:00+0000,+10:00,440\n" for day in (1, 2)),
    }
    assert days(saved(tmp_path, files), timezone="Australia/Brisbane") == {
        "2024-03-01": (137, None, None),
        "2024-03-02": (60, 420, None),
        "2024-03-03": (None, 440, None),
    }


def test_the_newest_algorithms_night_stands_though_it_is_shorter(tmp_path):
    rows = ["08:00,10:30,140,sleep_session_v1", "08:10,09:50,90,sleep_session_v2"]
    text = "sleep_start,sleep_end,minutes_asleep,algorithm_version\n" + "\n".join(
        f"2024-03-01 {row.replace(',', ',2024-03-01 ', 1)}" for row in rows
    )
    assert only(1, days(saved(tmp_path, {"a.csv": text}), timezone="UTC")) == {"03-01": 90}


def test_a_workouts_live_pace_is_not_added_and_a_rates_label_outlives_another_zone(tmp_path):
    files = {
        "steps_2024-03-01.csv": "timestamp,steps,data source\n2024-03-01T12:00:00Z,95,Versa 4\n",
        "live_pace_2024-03-01.csv": "timestamp,steps,distance millimeters,data source\n"
        "2024-03-01T12:00:07Z,2,1430,Versa 4\n",
        "daily_resting_heart_rate.csv": "timestamp,beats per minute\n2024-02-29T19:00:00-05:00,61\n",
    }
    assert days(saved(tmp_path, files), timezone="UTC") == {"2024-03-01": (95, None, 61)}

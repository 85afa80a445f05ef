import pytest

from tests.exports.made_up import days, saved
from veilband.errors import DataError

SPAN = "start_time,end_time,time_offset"


def table(name, header, *rows):
    text = f"\ufeffcom.samsung.{name},6300001,6\n{header}\n" + "".join(f"{row},\n" for row in rows)
    return {f"com.samsung.{name}.20240320120000.csv": text}


def trend(*rows):
    return table("shealth.step_daily_trend", "source_type,count,day_time", *rows)


def prefixed(kind, names):
    return ",".join(f"com.samsung.health.{kind}.{name}" for name in names.split(","))


def span(start, end, offset="UTC+0900"):
    return f"2024-03-{start}:00.000,2024-03-{end}:00.000,{offset}"


def test_the_merged_total_comes_first_and_the_other_tables_fill_in(tmp_path):
    files = trend("-2,8200,1709251200000", "-2,8200,1709251200000", "0,9000,1709251200000")
    files |= table(
        "shealth.tracker.pedometer_day_summary",
        "step_count,day_time",
        *("9100,1709251200000", "4000,1709337600000", "4300,1709337600000"),
    )
    files |= table(
        "shealth.tracker.pedometer_step_count",
        prefixed("step_count", f"{SPAN},count,deviceuuid"),
        *(f"{span('02 23:00', '02 23:01')},{steps}" for steps in ("90,watch", "80,phone")),
    )
    files |= table(
        "shealth.exercise", prefixed("exercise", f"{SPAN},count"), f"{span('03 01:00', '03 02:00')},7000"
    )
    files |= table("shealth.floors_day_summary", "count,day_time", "12,1709510400000")
    assert days(saved(tmp_path, files)) == {
        "2024-03-01": (8200, None, None),
        "2024-03-02": (4300, None, None),
        "2024-03-03": (90, None, None),
    }


@pytest.mark.parametrize(
    "day",
    ["2024-03-01 00:00:00.000", "1709251200000.0", "1.7092512E+12", "1709251200", "1709218800000", "45352"],
)
def test_a_day_as_text_or_as_a_number(tmp_path, day):
    found = days(saved(tmp_path, trend(f"-2.0,8200,{day}")), timezone="America/New_York")
    assert found == {"2024-03-01": (8200, None, None)}


def test_a_day_that_a_spreadsheet_has_rounded_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"line 3, column day_time: .* last digits a spreadsheet has dropped"):
        days(saved(tmp_path, trend("-2,8200,1.71E+12")))


def test_a_session_counts_only_where_there_are_no_stages(tmp_path):
    stages = [f"{span('01 14:30', '01 17:30')},40002", f"{span('01 17:30', '01 18:00')},40001"]
    files = table("health.sleep_stage", f"{SPAN},stage", *stages, *stages)
    sessions = [f"90,{span('01 14:00', '01 18:00')}", f"0,{span('02 05:00', '02 05:30')}"]
    sessions += [f"75,{span('02 14:00', '02 22:00')}"]
    files |= table("shealth.sleep", f"efficiency,{prefixed('sleep', SPAN)}", *sessions)
    files |= table("shealth.sleep_combined", SPAN, span("04 14:00", "04 22:00"))
    assert days(saved(tmp_path, files)) == {"2024-03-02": (None, 210, None), "2024-03-03": (None, 360, None)}


@pytest.mark.parametrize(("offset", "date"), [("UTC-0330", "01"), ("UTC+0545", "02"), ("", "01")])
def test_the_offset_dates_the_waking_and_without_one_the_zone_does(tmp_path, offset, date):
    saved(
        tmp_path,
        table("health.sleep_stage", f"{SPAN},stage", f"{span('02 02:00', '02 03:00', offset)},40003"),
    )
    assert days(tmp_path, timezone="America/Lima") == {f"2024-03-{date}": (None, 60, None)}


def test_a_night_saved_as_two_sessions_has_one_date(tmp_path):
    sessions = [f"0,{span('01 13:00', '01 14:50')}", f"0,{span('01 15:30', '01 21:00')}"]
    saved(tmp_path, table("shealth.sleep", f"efficiency,{SPAN}", *sessions))
    assert days(tmp_path) == {"2024-03-02": (None, 110 + 330, None)}


@pytest.mark.parametrize(("efficiencies", "minutes"), [("0.0,75", 360), ("50,75", 240), ("0,", 480)])
def test_the_original_efficiency_stands_in_for_a_zero(tmp_path, efficiencies, minutes):
    row = f"{efficiencies},{span('01 14:00', '01 22:00')}"
    saved(tmp_path, table("shealth.sleep", f"efficiency,original_efficiency,{SPAN}", row))
    assert days(tmp_path) == {"2024-03-02": (None, minutes, None)}

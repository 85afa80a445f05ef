import datetime as dt
import json
import random
from contextlib import suppress

import pytest

from benchmarks.export_formats import FIT_EPOCH
from benchmarks.export_formats import fit_file as fit
from benchmarks.export_formats import fit_message as message
from tests.exports.made_up import days, saved, zipped
from veilband.errors import DataError

WALKING, RUNNING, CYCLING = 6, 1, 2
HOURS_AHEAD = -8


def at(local):
    """The FIT timestamp of a time like "01 08:00", in March 2024."""
    time = dt.datetime.fromisoformat(f"2024-03-{local}+00:00")
    return int(time.timestamp()) - HOURS_AHEAD * 3600 - FIT_EPOCH


def info(local):
    return message(103, (253, "I", at(local)), (0, "I", at(local) + HOURS_AHEAD * 3600))


def total(local, steps, activity=WALKING):
    return message(55, (253, "I", at(local)), (5, "B", activity), (3, "I", steps))


def short_total(local, steps):
    """As watches write most of them: 16 bits of time, and the activity packed with its intensity."""
    return message(55, (3, "I", steps), (26, "H", at(local) % 2**16), (24, "B", WALKING | 3 << 5))


def steps(folder, **files):
    return {
        date[-2:]: count for date, (count, _, _) in days(saved(folder, files), timezone="Asia/Tokyo").items()
    }


def test_short_timestamps_roll_over_and_totals_start_again_each_day(tmp_path):
    times = ["01 09:00", "01 22:00", "02 08:00", "02 23:00", "03 10:00"]
    totals = map(short_total, times, [1000, 6000, 300, 7000, 50])
    assert steps(tmp_path, a=fit(info("01 00:00"), *totals)) == {"01": 6000, "02": 7000, "03": 50}


def test_a_message_slightly_out_of_order_does_not_jump_ahead(tmp_path):
    content = fit(info("01 12:00"), short_total("01 11:59", 100), short_total("01 13:00", 200))
    assert steps(tmp_path, a=content) == {"01": 200}


def test_the_total_at_midnight_closes_the_day_before(tmp_path):
    totals = map(total, ["01 00:00", "01 20:00", "02 00:00", "02 09:00"], [0, 3000, 3100, 40])
    content = fit(info("01 00:00"), *totals)
    assert steps(tmp_path, a=content) == {"01": 3100, "02": 40}


def test_a_day_in_several_files_and_on_two_watches(tmp_path):
    morning = fit(info("01 00:00"), total("01 09:00", 1500), total("01 10:00", 2000, RUNNING))
    evening = fit(info("01 12:00"), total("01 20:00", 6200), total("01 21:00", 9000, CYCLING))
    other = fit(info("01 00:00"), total("01 20:00", 7000), serial=2)
    run = fit(info("01 00:00"), total("01 10:00", 50_000), kind=4)
    assert steps(tmp_path, a=evening, b=morning, c=other, d=run) == {"01": 8200}


def test_without_an_offset_the_zone_serves(tmp_path):
    assert steps(tmp_path, a=fit(total("01 20:00", 500))) == {"02": 500}


def test_sleep_levels_take_their_offset_from_a_monitoring_file(tmp_path):
    start = message(21, (253, "I", at("01 23:00")), (0, "B", 74), (1, "B", 0))
    ends = {"01 23:10": 1, "02 02:00": 2, "02 02:15": 1, "02 05:00": 3, "02 05:05": 0, "02 08:00": 4}
    levels = [message(275, (253, "I", at(end)), (0, "B", level)) for end, level in ends.items()]
    rate = message(211, (253, "I", at("02 20:00")), (0, "B", 58), (1, "B", 61))
    saved(
        tmp_path, {"a_SLEEP.fit": fit(start, *levels, kind=49), "b_WELLNESS.fit": fit(info("02 00:00"), rate)}
    )
    assert days(tmp_path, timezone="Asia/Tokyo") == {"2024-03-02": (None, 170 + 165 + 175, 61)}


def test_an_activity_alone_is_not_a_day(tmp_path):
    with pytest.raises(DataError, match="take the wellness files"):
        steps(tmp_path, a=fit(kind=4))


def test_damage_is_refused(tmp_path):
    content = fit(info("01 00:00"), total("01 09:00", 1500), short_total("01 10:00", 1600))
    for damaged in (content[:-9], content[:-5] + b"\x77" + content[-4:]):
        with pytest.raises(DataError, match="damaged or cut short"):
            steps(tmp_path, a=damaged)
    generator = random.Random(0)
    for _ in range(200):
        damaged = bytearray(content)
        damaged[generator.randrange(len(content))] = generator.randrange(256)
        with suppress(DataError):
            assert steps(tmp_path, a=bytes(damaged)) == {"01": 1600}


def summaries(counts):
    return json.dumps(
        [{"calendarDate": f"2024-03-{day}", "totalSteps": count} for day, count in counts.items()]
    )


def test_the_json_and_the_fit_files_fill_each_others_gaps(tmp_path):
    watch = {
        f"{day}.fit": fit(info(f"{day} 00:00"), total(f"{day} 20:00", 500)) for day in ("01", "03", "04")
    }
    found = steps(tmp_path, a=zipped(watch), b=summaries({"01": 520, "02": 7000, "03": 0}))
    assert found == {"01": 520, "02": 7000, "03": 500, "04": 500}


def test_a_fit_file_is_decoded_only_if_the_json_lacks_its_days(tmp_path):
    cut_short = fit(info("01 00:00"), total("01 09:00", 100), total("01 20:00", 500))[:-9]
    week = {f"0{day}": 520 for day in range(1, 8)}
    account = {"A/files.zip": zipped({"1.fit": cut_short}), "B/days.json": summaries(week)}
    assert steps(tmp_path, export=zipped(account)) == week
    with pytest.raises(DataError, match="cut short"):
        steps(tmp_path, export=zipped(account | {"B/days.json": summaries(week | {"01": 0})}))


def test_an_older_exports_dates_and_a_damaged_summary(tmp_path):
    older = json.dumps([{"calendarDate": {"date": "Mar 2, 2024 12:00:00 AM"}, "totalSteps": 900}])
    assert steps(tmp_path, a=older) == {"02": 900}
    with pytest.raises(DataError, match=r"UDSFile_2024\.json is damaged"):
        days(saved(tmp_path, {"UDSFile_2024.json": "[{"}))

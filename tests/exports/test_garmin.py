import datetime as dt
import random
import struct
from contextlib import suppress

import pytest
from fitdecode.utils import compute_crc

from tests.exports.made_up import days, saved
from veilband.errors import DataError

WALKING, RUNNING, CYCLING = 6, 1, 2
BASE_TYPES = {"B": 0x02, "H": 0x84, "I": 0x86}
HOURS_AHEAD = -8


def at(local):
    """The FIT timestamp of a time like "01 08:00", in March 2024."""
    time = dt.datetime.fromisoformat(f"2024-03-{local}+00:00")
    return int(time.timestamp()) - HOURS_AHEAD * 3600 - 631_065_600


def message(number, *fields):
    """A definition and its data. A field is its number, its struct code and its value."""
    definition = b"".join(bytes([key, struct.calcsize(code), BASE_TYPES[code]]) for key, code, _ in fields)
    data = b"".join(struct.pack(f"<{code}", value) for _, code, value in fields)
    return struct.pack("<BxxHB", 0x40, number, len(fields)) + definition + b"\0" + data


def fit(*messages, kind=32, serial=1):
    body = message(0, (0, "B", kind), (3, "I", serial)) + b"".join(messages)
    content = struct.pack("<BBHI4s", 12, 0x20, 2100, len(body), b".FIT") + body
    return content + struct.pack("<H", compute_crc(content))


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

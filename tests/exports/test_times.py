import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilband.errors import DataError
from veilband.sources.exports.times import find_zone, offset_at, parse_time, settle_order

TIMES = st.datetimes(dt.datetime.fromisoformat("2000-01-01"), dt.datetime.fromisoformat("2060-01-01"))
SPELLINGS = [
    ("%Y-%m-%d %H:%M", "month-first"),
    ("%Y-%m-%d %I:%M%p", "day-first"),
    ("%Y/%m/%d %H:%M:00.000", "day-first"),
    ("%Y年%m月%d日 %H:%M", "day-first"),
    ("%d.%m.%Y, %H.%M", "day-first"),
    ("%m/%d/%y %I:%M:00 %p", "month-first"),
    ("%d-%b-%y %H:%M", "month-first"),
    ("%A, %B %d, %Y %I:%M %p", "day-first"),
    ("%Y%m%d%H%M00", "day-first"),
]


@given(time=TIMES, spelling=st.sampled_from(SPELLINGS))
def test_a_spelled_time_reads_back(time, spelling):
    assert parse_time(time.strftime(spelling[0]), spelling[1]) == time.replace(second=0, microsecond=0)


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("45352,75", "2024-03-01 18:00"),
        ("20240301", "2024-03-01"),
        ("1709316000", "2024-03-01 18:00Z"),
        ("1,709,316,000,000", "2024-03-01 18:00Z"),
        ("1st March 2024 6:00 p.m. GMT+2", "2024-03-01 18:00+02:00"),
    ],
)
def test_numbers_and_zones(text, time):
    assert parse_time(text, "day-first") == dt.datetime.fromisoformat(time)


@given(st.text("0123456789-/.: +ETZampr", max_size=26))
def test_anything_else_is_a_clear_error(text):
    try:
        assert parse_time(text, "day-first").year >= 1900
    except DataError as error:
        assert text.upper().strip()[:1] in str(error).upper()


@pytest.mark.parametrize(
    ("texts", "usual", "order"),
    [
        (["01/02/2024", "13/02/2024"], "month-first", "day-first"),
        (["1/2/24 8:00", "1/13/24 8:00"], None, "month-first"),
        (["01/03/2024", "02/03/2024", "03/03/2024"], "month-first", "day-first"),
        (["03-01-2024", "03-02-2024"], None, "month-first"),
        (["01.02.2024"], "month-first", "day-first"),
        (["01/02/2024", "05/02/2024"], "month-first", "month-first"),
    ],
)
def test_the_order_of_day_and_month(texts, usual, order):
    assert settle_order(texts, None, usual, "a.csv") == order


def test_an_order_that_is_mixed_or_unknown_is_an_error():
    with pytest.raises(DataError, match="'13/02/2024' puts the day first but '02/14/2024' the month"):
        settle_order(["13/02/2024", "02/14/2024"], "day-first", None, "a.csv")
    with pytest.raises(DataError, match="--date-order"):
        settle_order(["01/02/2024", "05/02/2024"], None, None, "a.csv")


@pytest.mark.parametrize(("name", "hours"), [("asia/tokyo", 9), ("UTC", 0), ("+05:30", 5.5), ("UTC-8", -8)])
def test_zones(name, hours):
    assert offset_at(1709316000, find_zone(name)) == hours * 3600


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("Oslo", "Europe/Oslo"),
        ("Europe/Olso", "Europe/Oslo"),
        ("", "Give a name"),
        ("+99", "Give"),
        ("../x", "Give"),
    ],
)
def test_an_unknown_zone_gets_advice(name, advice):
    with pytest.raises(DataError, match=advice):
        find_zone(name)

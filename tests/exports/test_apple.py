import datetime as dt
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.exports import MIXES, write_apple_export
from tests.exports.made_up import days, health_data, record, saved, walk
from veilband.errors import DataError
from veilband.sources.exports import timeline
from veilband.sources.exports.vendors import apple_xml

MORNING, EVENING = walk("01 08:00", "01 08:40", 3200), walk("01 17:00", "01 17:50", 5000)


@pytest.fixture
def read(tmp_path):
    return lambda *records, **keys: days(saved(tmp_path, {"export.xml": health_data(*records, **keys)}))


def steps(count):
    return {"2024-03-01": (count, None, None)}


def sleep(start, end, stage="AsleepCore", source="Watch"):
    value = f"HKCategoryValueSleepAnalysis{stage}"
    return record("CategoryTypeIdentifierSleepAnalysis", start, end, value, source)


def minutes(found):
    return {date[-2:]: asleep for date, (_, asleep, _) in found.items()}


def rate(start, end, value):
    return record("QuantityTypeIdentifierRestingHeartRate", start, end, value)


def device(model, address, software="10.3"):
    parts = f"model:{model}, hardware:{model}6,1, software:{software}"
    return f'device="&lt;&lt;HKDevice: 0x{address}&gt;, {parts}&gt;"'


def test_the_phone_fills_the_watchs_gaps_though_it_counted_more(read):
    phone = [walk("01 08:20", "01 09:00", 9000, "iPhone"), walk("01 12:00", "01 12:10", 700, "iPhone")]
    assert read(*phone, MORNING) == steps(3200 + 4500 + 700)


def test_a_renamed_watch_is_known_by_its_device(read):
    phone = walk("01 08:00", "01 08:40", 4000, "Watchful", device("iPhone", 1))
    assert read(phone, walk("01 08:00", "01 08:40", 3200, "Tom", device("Watch", 2))) == steps(3200)


def test_a_band_comes_before_the_phone(read):
    assert read(
        walk("01 08:00", "01 08:40", 900, "Telephone"), walk("01 08:00", "01 08:40", 800, "Zepp")
    ) == steps(800)


def test_changing_device_strings_are_one_source(read):
    walks = [
        ("08:00", "08:40", "a", "10.3"),
        ("08:00", "08:40", "b", "10.4"),
        ("08:30", "08:50", "c", "10.5"),
    ]
    records = [
        walk(f"01 {start}", f"01 {end}", 100, more=device("Watch", *rest)) for start, end, *rest in walks
    ]
    assert read(*records) == steps(200)


def test_a_watch_that_counted_nothing_leaves_a_gap(read):
    assert read(walk("01 08:00", "01 09:00", 0), walk("01 08:00", "01 09:00", 500, "iPhone")) == steps(500)


def test_an_apps_total_for_the_day_is_not_added_to_the_walks(read):
    assert read(MORNING, EVENING, walk("01 00:00", "02 00:00", 8100, "Band")) == steps(8200)
    assert read(MORNING, walk("01 00:00", "01 23:59", 8100, "Band")) == steps(8100)


def test_entries_at_an_instant(read):
    typed = [walk("01 12:00", "01 12:00", count, "Health") for count in (10, 20, 20)]
    assert read(*typed, walk("01 08:10", "01 08:10", 99, "iPhone"), MORNING) == steps(3230)


@pytest.mark.parametrize("nothing", ["0", "", "nan", "N/A", "-1", "inf", "2147483647"])
def test_placeholders_are_no_value(read, nothing):
    assert read(walk("01 08:00", "01 09:00", nothing), rate("01 00:00", "01 23:00", nothing)) == steps(None)


def test_steps_in_a_workouts_statistics_or_a_comment_do_not_count(read):
    workout = f"<Workout>{EVENING.replace('<Record', '<WorkoutStatistics')}</Workout>"
    assert read(MORNING, workout, f"<!-- {EVENING} -->") == steps(3200)
    assert read(MORNING, workout, f"<!-- {EVENING} -->", "<Broken a=b>") == steps(3200)


def test_sleep_counts_once_and_the_watch_knows_when_the_wearer_woke(read):
    watch = [sleep("01 23:00", "02 03:00"), sleep("02 01:00", "02 02:00", "AsleepDeep")]
    watch += [sleep("02 03:00", "02 03:30", "Awake"), sleep("02 03:30", "02 06:00")]
    assert minutes(read(*watch, *watch, sleep("01 22:50", "02 06:20", "Asleep", "Ring"))) == {"02": 390 + 30}


def test_a_night_with_a_break_is_one_and_a_nap_is_its_own(read):
    night = [sleep("01 22:00", "01 23:50"), sleep("02 00:30", "02 06:00")]
    naps = [sleep("01 19:00", "01 19:30"), sleep("02 14:00", "02 14:20")]
    assert minutes(read(*night, *naps)) == {"01": 30, "02": 110 + 330 + 20}


def test_time_in_bed_joins_a_night_but_is_no_sleep(read):
    in_bed = sleep("01 21:00", "02 07:00", "InBed", "iPhone")
    assert minutes(read(in_bed, sleep("01 21:30", "01 23:00"), sleep("02 02:00", "02 06:00"))) == {"02": 330}
    assert read(in_bed, MORNING) == steps(3200)


def test_sleep_over_a_change_of_clocks_has_its_true_length(read):
    night = sleep("30 23:00", "31 07:00").replace("07:00:00 +0100", "07:00:00 +0200")
    assert minutes(read(night)) == {"31": 420}


def test_resting_heart_rates_give_their_mean_without_repeats(read):
    found = read(*[rate("01 23:58", "02 23:00", value) for value in (60, 60, 63, 0)])
    assert found == {"2024-03-02": (None, None, 61.5)}


@pytest.mark.parametrize(
    "fault",
    [
        'note="Ben & Jerry"',
        'note="&#11; &nbsp; \x01 \x00 \uffff"',
        'note="<<HKDevice: 0x1>, name:Watch>"',
        'note="the "good" one"',
        'unit="count" unit="count"',
        'Health Mate App Version="2.6.0"',
    ],
)
def test_a_malformed_record_is_read_and_so_is_the_next(read, fault):
    assert read(walk("01 08:00", "01 08:40", 3200, more=fault), EVENING) == steps(8200)


@pytest.mark.parametrize(
    "fault",
    [
        '<Record type="HKOther" value="never closed/>',
        "<Workout>",
        "</Correlation>",
        "<a>" * 5000,
        "<!-- open",
    ],
    ids=lambda fault: fault[:14],
)
def test_a_fault_between_records_loses_none(read, fault):
    assert read(MORNING, fault, EVENING) == steps(8200)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_saved_again_by_an_editor(tmp_path, encoding):
    text = health_data(walk("01 08:00", "01 08:40", 3200, "Zoë"), EVENING).replace('"', "'") + "<!-- end -->"
    assert days(saved(tmp_path, {"导出.xml": text.replace("\n", "\r\n").encode(encoding)})) == steps(8200)


@pytest.mark.parametrize(
    "stamp", ["2024-03-01T23:30:00-08:00", "20240301233000-0800", "2024-03-01 11:30:00\u202fPM -0800"]
)
def test_other_spellings_of_time(read, stamp):
    late = walk("01 08:00", "01 08:00", 5).replace("2024-03-01 08:00:00 +0100", stamp)
    assert read(late, EVENING) == steps(5005)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (MORNING.replace("3200", "many"), "record that starts 2024-03-01 08:00.*'many' is not a number"),
        (MORNING.replace("03-01", "13-41"), "'2024-13-41 08:00:00 .0100' is not a date"),
        (MORNING.replace('"Watch"', '"Watch'), "damaged.*2024-03-01 08:00"),
        (MORNING.replace('StepCount"', "StepCount"), "damaged.*2024-03-01 08:00"),
    ],
)
def test_a_step_record_beyond_repair_is_named(read, broken, message):
    with pytest.raises(DataError, match=message):
        read(broken, EVENING)


@pytest.mark.parametrize("kept", [70, 250, -15])
def test_a_cut_download_is_refused(tmp_path, kept):
    with pytest.raises(DataError, match="cut short"):
        days(saved(tmp_path, {"export.xml": health_data(MORNING, EVENING)[:kept]}))


def test_entities_are_refused_and_an_outside_dtd_is_not_loaded(read, tmp_path_factory):
    folder = saved(tmp_path_factory.mktemp("outside"), {"number": "7", "dtd": '<!ENTITY n "7">'})
    growing = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    for entities in (f'<!ENTITY e0 "1">{growing}', f'<!ENTITY n SYSTEM "{(folder / "number").as_uri()}">'):
        with pytest.raises(DataError, match="declares XML entities"):
            read(MORNING, prolog=f"<!DOCTYPE HealthData [{entities}]>")
    with pytest.raises(DataError, match="'&n;' is not a number"):
        read(
            walk("01 08:00", "01 09:00", "&n;"),
            prolog=f'<!DOCTYPE HealthData SYSTEM "{(folder / "dtd").as_uri()}">',
        )


def test_endless_tags_and_sources_are_refused(read):
    with pytest.raises(DataError, match="a tag of over 8 MB"):
        read(walk("01 08:00", "01 09:00", "1" * 2**24))
    with pytest.raises(DataError, match="over 1,000 devices"):
        read(*[walk("01 08:00", "01 09:00", 1, f"App {number}") for number in range(1001)])


@pytest.mark.parametrize("mix", MIXES)
def test_a_generated_export_of_many_blocks_and_batches(tmp_path, monkeypatch, mix):
    monkeypatch.setattr(timeline, "_PERIOD", 2**17)
    truth = write_apple_export(tmp_path / "export.xml", 3, mix)
    assert {date: count for date, (count, _, _) in days(tmp_path).items()} == truth


def stamp(minute):
    return f"{1 + minute // 1440:02} {minute // 60 % 24:02}:{minute % 60:02}"


SPANS = st.lists(st.tuples(st.integers(0, 5000), st.integers(1, 600)), max_size=6, unique=True)


@given(watch=SPANS, band=SPANS, phone=SPANS, order=st.integers())
def test_overlap_agrees_with_counting_minute_by_minute(tmp_path_factory, watch, band, phone, order):
    records, covered, expected = [walk("09 08:00", "09 08:01", 1)], set(), Counter({9: 1})
    for pace, source, spans in ((1, "Watch", watch), (2, "Band", band), (3, "iPhone", phone)):
        for start, length in spans:
            span = stamp(start), stamp(start + length)
            records += [walk(*span, pace * length, source), sleep(*span, source=source)]
            expected[1 + start // 1440] += pace * len(set(range(start, start + length)) - covered)
        covered.update(minute for start, length in spans for minute in range(start, start + length))
    records *= 2
    random.Random(order).shuffle(records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timeline, "_PERIOD", 2**17)
        patch.setattr(apple_xml, "_BLOCK", 500)
        found = days(saved(tmp_path_factory.mktemp("export"), {"export.xml": health_data(*records)}))
    assert {
        dt.date.fromisoformat(date).day: count for date, (count, _, _) in found.items() if count
    } == +expected
    assert sum(asleep or 0 for _, asleep, _ in found.values()) == len(covered)

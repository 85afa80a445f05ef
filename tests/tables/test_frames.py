import math
from bisect import bisect_right
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.studies import GENDER, STEPS, study_of
from veilband.errors import DataError
from veilband.sources.tables import codes as codes_module
from veilband.sources.tables.coder import bands
from veilband.sources.tables.codes import table_codes
from veilband.sources.tables.columns import factorise
from veilband.sources.tables.distinct import distinct_rows

ATTRIBUTES = [
    {"edges": [0, 0.1, 1, 2.5]},
    {"edges": [0, 0.1, 1], "required": True},
    {"edges": [step / 10 for step in range(-5, 30)]},
    {"edges": [0, 1e-9, *range(1, 300)]},
    {"edges": [1], "mean_range": [0.1, 2.7]},
    {"mean_range": [-1, 300], "required": True},
    {"categories": [0, 1, 2]},
    {"categories": [-1, 0, 1], "required": True},
    {"categories": [2, 255, 0, 1]},
    {"categories": list(range(256))},
    {"categories": ["a", "NA", "true", "1", "\u00e9t\u00e9", "eight ch", "longer than two words", "x" * 40]},
]
TEXTS = [
    *[
        "a",
        " A ",
        "na",
        "",
        "1",
        "1.0",
        "01",
        "0.1",
        "2.500",
        "1e0",
        "TRUE",
        "\u00c9t\u00e9",
        "e\u0301te\u0301",
    ],
    *[
        "eight ch",
        "eight cha",
        "longer than two words",
        "longer than two wordz",
        "x" * 40,
        "inf",
        "1_0",
        "\u4e00",
    ],
]
VALUES = {
    "text": st.sampled_from(TEXTS),
    "int": st.sampled_from([-1, 0, 1, 2, 3, 255, 256, 257, 2**32, -(2**63)]),
    "float": st.sampled_from([-0.0, 0.1, 0.09999999999999999, 1.0, 2.0, 2.5, 255.0, math.nan, math.inf]),
    "bool": st.booleans(),
}
ARROW = {"text": pa.string(), "int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}


def forms(values, kind):
    """The same values as each library holds them."""
    arrow = pa.array(values, ARROW[kind])
    padded = pa.concat_arrays([arrow[-1:]] * 3 + [arrow])
    yield from (values, tuple(values), np.array(values, object), pd.Series(values, dtype=object))
    yield from (arrow, padded[3:], pa.chunked_array([arrow[:1], arrow[:0], arrow[1:]]))
    yield from (pl.from_arrow(arrow), pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)))
    yield arrow.dictionary_encode()
    for nulls in ("mask", "encode"):
        yield pa.chunked_array([part.dictionary_encode(nulls) for part in (arrow[:1], arrow[:0], arrow[1:])])
    yield pd.Series(values, dtype={"text": "string[python]", "int": "Int64", "bool": "boolean"}.get(kind))
    filled = np.array([{"text": "?"}.get(kind, True) if value is None else value for value in values])
    yield np.ma.array(filled, mask=[value is None for value in values])
    if None not in values:
        yield from (filled, np.repeat(filled, 2)[::2], filled.astype(filled.dtype.newbyteorder()))
    if kind == "text":
        yield from (arrow.cast(pa.large_string()), arrow.cast(pa.string_view()))
        yield from (pl.from_arrow(arrow).cast(type_) for type_ in (pl.Categorical, pl.Enum([*TEXTS, "?"])))
        yield pd.Categorical(values, categories=[*TEXTS, "?"])


def fits(attribute, value):
    try:
        attribute.code(value)
    except DataError:
        return False
    return True


def check(study, column, values):
    attribute = study.attributes[0]
    if misfits := [at for at, value in enumerate(values) if not fits(attribute, value)]:
        with pytest.raises(DataError, match=rf"\(index {misfits[0]}\), column 'x': .* Give "):
            table_codes(study, {"x": column})
    else:
        found = table_codes(study, {"x": column})
        assert list(zip(*found, strict=True)) == [study.codes({"x": value}) for value in values]
        assert found[0].dtype == (np.uint8 if attribute.size <= 256 else np.uint16)


@pytest.mark.parametrize("kind", VALUES)
@settings(max_examples=40)
@given(keys=st.sampled_from(ATTRIBUTES), data=st.data())
def test_every_form_of_a_column_agrees_with_the_rule_for_one_value(kind, keys, data):
    study = study_of({"name": "x"} | keys)
    drawn = data.draw(st.lists(VALUES[kind] | st.none(), min_size=1, max_size=10))
    fitting = [value for value in drawn if fits(study.attributes[0], value)]
    for values in filter(None, [drawn, fitting]):
        for column in forms(values, kind):
            check(study, column, values)


@given(st.sampled_from(ATTRIBUTES), st.lists(st.one_of(*VALUES.values(), st.none()), min_size=1, max_size=8))
def test_mixed_python_values_agree_with_the_rule(keys, values):
    study = study_of({"name": "x"} | keys)
    values = [*values, Decimal("1.0"), 10**400, [1], pd.NA, np.float32(0.1)]
    for chosen in (values, [value for value in values if fits(study.attributes[0], value)], [1, 1.0, True]):
        check(study, chosen, chosen)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "u8", "f2", "f4", "g"])
@pytest.mark.parametrize("keys", ATTRIBUTES[::2])
def test_narrow_and_wide_numbers_agree_with_the_rule(dtype, keys):
    study = study_of({"name": "x"} | keys)
    for numbers in ([1, 1, 1], [0, 1, 2], [1, 0.1, 0.7, 127]):
        array = np.array(numbers).astype(dtype)
        columns = [array]
        if dtype != "g":
            chunks = (pa.DictionaryArray.from_arrays([0], pa.array(one)) for one in array[:, None])
            columns += [pa.array(array), pa.chunked_array(chunks)]
        for column in columns:
            check(study, column, list(array))


@pytest.mark.parametrize("kind", ["text", "int"])
def test_many_categories_over_many_blocks(monkeypatch, kind):
    monkeypatch.setattr(codes_module, "BLOCK_ROWS", 2500)
    random = np.random.default_rng(1)
    numbers = random.choice(10**9, 1000, replace=False).tolist()
    choices = (
        numbers
        if kind == "int"
        else [f"c{number}"[: 6 + number % 5] + str(at) for at, number in enumerate(numbers)]
    )
    expected = random.integers(0, 1001, 6000)
    values = np.array([*choices, None], object)[expected].tolist()
    study = study_of({"name": "x", "categories": choices})
    for column in (
        values,
        pa.array(values),
        pl.Series(values),
        np.array([str(value or "") for value in values]),
    ):
        assert np.array_equal(table_codes(study, {"x": column})[0], expected)
    with pytest.raises(DataError, match=r"row 6001 \(index 6000\)"):
        table_codes(study, {"x": [*values, "other"]})


@pytest.mark.parametrize("pairs", [1, 2000])
def test_bytes_left_under_an_arrow_null_are_no_value(pairs):
    _, offsets, text = pa.array(["male", "male"] * pairs).buffers()
    column = pa.Array.from_buffers(pa.string(), 2 * pairs, [pa.py_buffer(b"\x55" * pairs), offsets, text])
    assert table_codes(study_of(GENDER), {"gender": column})[0].tolist() == [1, 2] * pairs


@settings(max_examples=25)
@given(st.sampled_from(ATTRIBUTES), st.lists(VALUES["text"] | st.none(), min_size=1, max_size=5))
def test_a_long_column_of_arrow_text_agrees_with_the_rule(keys, drawn):
    study = study_of({"name": "x"} | keys)
    for few in filter(None, [drawn, [value for value in drawn if fits(study.attributes[0], value)]]):
        values = few * (2100 // len(few))
        chunks = pa.chunked_array([["before", *values[:7]], [], values[7:]], pa.string())[1:]
        for column in (chunks, pd.Series(values, dtype="string[pyarrow]")):
            check(study, column, values)


@given(st.lists(st.text("a\0ÿ", max_size=17) | st.none(), min_size=1, max_size=12), st.integers(0, 9))
def test_arrow_texts_that_differ_anywhere_are_told_apart(texts, skipped):
    for kind in pa.string(), pa.large_string():
        values, indices = factorise(pa.array(["before"] * skipped + texts + ["after"], kind)[skipped:-1])
        assert [values[at] or "" for at in indices] == [text or "" for text in texts]


@given(
    st.lists(
        st.integers(0, 60).map(lambda number: f"{'é' * (number % 12)}{number}"), min_size=1, max_size=200
    )
)
def test_each_row_gets_its_own_value_however_many_share_a_slot(texts):
    for array in (np.array(texts), np.array([len(text) << 58 | ord(text[-1]) for text in texts])):
        rows, indices = distinct_rows(array)
        assert np.array_equal(array[rows][indices], array)


@given(st.lists(st.floats(-1e299, 1e299) | st.floats(0, 1), min_size=1, max_size=40, unique=True).map(sorted))
@pytest.mark.parametrize("more", [[], np.linspace(2e299, 3e299, 300).tolist()])
def test_bands_agree_with_bisection_beside_every_edge(more, edges):
    edges = edges + more
    numbers = np.concatenate(
        [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), [-1e308, 1e308]]
    )
    assert bands(edges, numbers).tolist() == [bisect_right(edges, number) for number in numbers]
    assert bands(edges, np.array([np.nan])).tolist() == [0]


COLUMNS = {" Gender": ["male", None, None], 7: [1, 2, 3], "STEPS": [8200, None, 5]}
NAMED = {str(name): values for name, values in COLUMNS.items()}


@pytest.mark.parametrize(
    "make",
    [
        lambda: COLUMNS,
        lambda: pd.DataFrame(COLUMNS, index=[5, 3, 1]),
        lambda: pd.DataFrame(COLUMNS).set_index(" Gender"),
        lambda: pd.DataFrame(NAMED).to_records(),
        lambda: pl.DataFrame(NAMED),
        lambda: pl.LazyFrame(NAMED),
        lambda: pa.table(NAMED),
        lambda: pa.record_batch(NAMED),
        lambda: pa.table(NAMED).to_reader(max_chunksize=2),
    ],
)
def test_every_kind_of_table_keeps_its_rows_without_values(make):
    assert [codes.tolist() for codes in table_codes(study_of(STEPS, GENDER), make())] == [
        [1, 3, 0],
        [1, 2, 2],
    ]


def test_two_attributes_may_share_a_column():
    study = study_of(STEPS, {"name": "walked", "column": "Steps", "edges": [6]})
    assert [codes.tolist() for codes in table_codes(study, pl.LazyFrame(NAMED))] == [[1, 3, 0], [1, 2, 0]]


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_table(make):
    (codes,) = table_codes(study_of(STEPS), make({"steps": []}))
    assert (codes.shape, codes.dtype) == ((0,), np.uint8)


@pytest.mark.parametrize(
    ("text", "code"), [("8,200", 1), ("12 480", 2), ("640,5", 0), (".", 3), ("<5000", 0)]
)
def test_a_table_and_a_device_read_a_value_alike(text, code):
    study = study_of(STEPS)
    assert table_codes(study, {"steps": [text]})[0][0] == study.codes({"steps": text})[0] == code


def test_a_mean_needs_the_number_itself():
    study = study_of(STEPS | {"edges": [10_000], "mean_range": [0, 25_000]})
    assert study.codes({"steps": "8,200"}) == study.codes({"steps": 8200})
    for text, message in [("8.200", "may mean 8.2 or 8200"), ("<10000", "fits no category")]:
        for read, values in [(study.codes, text), (lambda table: table_codes(study, table), [text])]:
            with pytest.raises(DataError, match=message):
                read({"steps": values})


def test_text_that_a_library_left_with_decimal_commas():
    assert table_codes(study_of(STEPS), {"steps": ["8.200", "640,5", None]})[0].tolist() == [1, 0, 3]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([{"steps": 1}], "A list is not a table"),
        (None, "is not a table"),
        (pd.Series([1]), "A Series is not a table"),
        (pa.chunked_array([[1]]), "is not a table"),
        ({}, "no column 'steps'"),
        ({"steps": 8200, "gender": "male"}, "must be a list or a flat array"),
        ({"steps": np.zeros((2, 2)), "gender": [None] * 2}, "must be a list or a flat array"),
        ({"steps": [1, 2], "gender": ["male"]}, "'steps' has 2 but 'gender' has 1"),
        (pd.DataFrame([[1, 2, "male"]], columns=["steps", "steps", "gender"]), "2 columns named"),
        ({"steps": ["8.200"], "gender": ["male"]}, "may mean"),
        ({"steps": np.array(["2027-01-01"], "M8[ns]"), "gender": ["male"]}, "fits no category"),
        (
            pl.LazyFrame({"steps": ["x"], "gender": ["male"]}).cast({"steps": pl.Int8}),
            "Polars cannot compute",
        ),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(DataError, match=message):
        table_codes(study_of(STEPS, GENDER), table)

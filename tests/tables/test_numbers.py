import pytest

from veilband.errors import DataError
from veilband.sources.exports.cells import amounts
from veilband.study.spelling import Spelling, decimal_marks, possible_numbers, readings


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("8200", 8200),
        (" 61,5 ", 61.5),
        ("0,125", 0.125),
        ("1234.567", 1234.567),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1.234.567", 1234567),
        ("1\u202f234,5", 1234.5),
        ("12\u00a0480", 12480),
        ("12'480", 12480),
        ("1,23,456", 123456),
        ("\u22121,5E+03", -1500),
        ("\uff16\uff11\uff0e\uff15", 61.5),
    ],
)
def test_a_number_that_gives_its_spelling_away(text, number):
    assert possible_numbers(text, set()) == [number]


@pytest.mark.parametrize(
    "text", ["", "x", "1,2,3", "1 2", "10\u00b2", "1_000", "inf", "1e999", "1.2.2024", "5%"]
)
def test_other_text_is_no_number(text):
    assert readings(text) == {}
    with pytest.raises(DataError, match="not a number"):
        amounts([text or "x"], 100, str)


@pytest.mark.parametrize(("column", "number"), [(["61,5"], 8.2), (["61.5"], 8200), (["1,000,000"], 8200)])
def test_the_column_settles_a_doubtful_number(column, number):
    assert possible_numbers("8,200", decimal_marks(["8,200", "640", *column])) == [number]


@pytest.mark.parametrize("column", [["640", "12,480"], ["61,5", "61.5"]])
def test_an_unsettled_number_keeps_both_meanings(column):
    assert possible_numbers("8,200", decimal_marks(column)) == [8.2, 8200]


def test_an_unsettled_number_is_refused():
    with pytest.raises(DataError, match=r"may mean 8\.2 or 8200"):
        Spelling(usual_mark=None).number("8,200", float, large=True)

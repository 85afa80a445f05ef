import pytest

from veilband.errors import DataError
from veilband.sources.delimited import LONGEST_LINE
from veilband.sources.tables.reader import read_texts


@pytest.fixture
def records(tmp_path):
    def read(content):
        (path := tmp_path / "people.csv").write_bytes(content)
        table = read_texts(path, ["label"])
        named = {
            name.lower(): at for at, name in enumerate(table.header) if name.lower() in ("label", "email")
        }
        return [(line, {name: cells[at] for name, at in named.items()}) for line, cells in table.rows]

    return read


def test_records_carry_the_line_on_which_they_start(records):
    content = b'Participants\n\nLabel ;note\nAnn;"two\nlines"\n;\n Bo ;;\n'
    assert records(content) == [(4, {"label": "Ann"}), (7, {"label": "Bo"})]


def test_a_title_that_is_also_a_name_is_not_the_header(records):
    assert records(b"Label,,\nid,label,email\n1,Ann,a\n") == [(3, {"label": "Ann", "email": "a"})]


def test_a_value_that_is_also_a_name_is_not_the_header(records):
    assert records(b",label\n0,label\n") == [(2, {"label": "label"})]


def test_in_one_column_nothing_separates(records):
    assert [cells["label"] for _, cells in records(b'label\nLee, Ann\n\n  \n""\nA;B\n')] == [
        "Lee, Ann",
        "",
        "A;B",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"lable,email\nAnn,a\n", "no column 'label'. Did you mean 'lable'"),
        (b"label,LABEL\na,b\n", "2 columns named 'label'"),
        (b"label,email\nAnn\n", "line 2: the header has 2 cells but this row has 1"),
        (b"label,email,\nLee,Ann,a,\n", "line 2: the header has 2 cells but this row has 4"),
        (b'label,email\nAnn,"a\nBo,b\n', "line 2: this is not valid CSV"),
        (b"label\nZo\xeb\n", "not UTF-8 or UTF-16 text after 'Zo'"),
        (b"x" * LONGEST_LINE, "a line of over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(records, content, message):
    with pytest.raises(DataError, match=f"people.csv.*{message}"):
        records(content)


def test_a_whole_table_as_text_keeps_every_column_that_holds_something(tmp_path):
    (path := tmp_path / "people.csv").write_text("Roster\n\nLabel;note;Note;;\n Ann ;a;b;007;\n\nBo;;;;\n")
    table = read_texts(path, ["label"])
    assert table.header == ["Label", "note (column 2)", "Note (column 3)", "(column 4)"]
    assert (table.rows, table.positions) == (
        [(4, ["Ann", "a", "b", "007"]), (6, ["Bo", "", "", ""])],
        {"label": 0},
    )
